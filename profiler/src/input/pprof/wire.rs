//! Splits pprof's one big message into its entries, which stay undecoded until they are needed.

use anyhow::{Result, anyhow, bail, ensure};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::input::limits;
use crate::pprof::proto::{Header, field};
use crate::text;

/// Field numbers up to this one pass for pprof, which leaves `profile.proto` room to grow.
const HIGHEST_FIELD: u32 = 31;

struct Field<'a> {
    number: u32,
    /// The whole field, with its key and length.
    whole: &'a [u8],
    content: &'a [u8],
}

enum Fault {
    CutShort,
    Malformed,
}

fn next_field<'a>(rest: &mut &'a [u8]) -> Result<Field<'a>, Fault> {
    let start = *rest;
    let fault = |rest: &[u8]| if rest.is_empty() { Fault::CutShort } else { Fault::Malformed };
    let (number, wire_type) = decode_key(rest).map_err(|_| Fault::Malformed)?;
    let length = match (wire_type, number) {
        (WireType::LengthDelimited, _) => decode_varint(rest).map_err(|_| fault(rest))?,
        (WireType::Varint, 7..) => decode_varint(rest).map(|_| 0).map_err(|_| fault(rest))?,
        _ => return Err(Fault::Malformed),
    };
    let length = usize::try_from(length).map_err(|_| Fault::CutShort)?;
    let content = rest.split_off(..length).ok_or(Fault::CutShort)?;
    Ok(Field { number, whole: &start[..start.len() - rest.len()], content })
}

/// Splits a message before the run of fields with this `number` that ends it. Many entries end
/// alike, so that part need be decoded only once. A damaged message is not split.
pub fn split_ending(message: &[u8], number: u32) -> (&[u8], &[u8]) {
    let (mut rest, mut ending) = (message, message.len());
    while !rest.is_empty() {
        let skipped = decode_key(&mut rest).and_then(|(found, wire_type)| {
            skip_field(wire_type, found, &mut rest, DecodeContext::default()).map(|()| found)
        });
        match skipped {
            Ok(found) if found == number => {}
            Ok(_) => ending = rest.len(),
            Err(_) => return (message, &[]),
        }
    }
    message.split_at(message.len() - ending)
}

/// Whether a file that begins with `head` is pprof, uncompressed.
pub fn starts(head: &[u8]) -> bool {
    // Text can pass for a few fields, but it has no small numbers.
    let is_binary = head.iter().any(|&byte| byte < b'\t');
    let mut rest = head;
    while is_binary && !rest.is_empty() {
        match next_field(&mut rest) {
            Ok(field) if field.number <= HIGHEST_FIELD => {}
            Err(Fault::CutShort) => break,
            _ => return false,
        }
    }
    is_binary
}

#[derive(Default)]
pub struct Entries<'a> {
    bytes: &'a [u8],
    pub header: Header,
    pub strings: Vec<&'a [u8]>,
    pub mappings: Vec<&'a [u8]>,
    pub functions: Vec<&'a [u8]>,
    pub locations: Vec<&'a [u8]>,
}

impl<'a> Entries<'a> {
    pub fn split(bytes: &'a [u8]) -> Result<Self> {
        let mut entries = Self { bytes, ..Self::default() };
        let (mut rest, mut count, mut header_bytes) = (bytes, 0, 0);
        while !rest.is_empty() {
            let offset = bytes.len() - rest.len();
            let Field { number, whole, content } =
                next_field(&mut rest).map_err(|fault| match fault {
                    Fault::CutShort => anyhow!("the pprof data is cut short after byte {offset}"),
                    Fault::Malformed => anyhow!("the pprof data is damaged at byte {offset}"),
                })?;
            match number {
                field::SAMPLE => {}
                field::STRING => entries.strings.push(content),
                field::MAPPING => entries.mappings.push(content),
                field::FUNCTION => entries.functions.push(content),
                field::LOCATION => entries.locations.push(content),
                _ => header_bytes += whole.len(),
            }
            if content.len().max(header_bytes) > limits::ENTRY_BYTES {
                bail!("the entry at byte {offset} is larger than the limit of 1 MiB");
            }
            if !(field::SAMPLE..=field::STRING).contains(&number) {
                entries.header.merge(whole)?;
            }
            count += usize::from(number != field::SAMPLE);
            ensure!(count <= limits::ENTRIES, "more than the limit of {} entries", limits::ENTRIES);
        }
        Ok(entries)
    }

    pub fn samples(&self) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.bytes;
        std::iter::from_fn(move || next_field(&mut rest).ok())
            .filter(|entry| entry.number == field::SAMPLE)
            .map(|entry| entry.content)
    }

    pub fn bytes_of(&self, index: i64) -> Result<&'a [u8]> {
        let text = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        text.copied().ok_or_else(|| anyhow!("the pprof data has no string {index}"))
    }

    /// Reads a label's key or a number. A long string is neither, and reads as empty.
    pub fn word(&self, index: i64) -> Result<&'a str> {
        let short = Some(self.bytes_of(index)?).filter(|bytes| bytes.len() <= 32);
        Ok(short.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default())
    }

    pub fn text(&self, index: i64) -> Result<String> {
        Ok(text::from_bytes(self.bytes_of(index)?).into_owned())
    }
}
