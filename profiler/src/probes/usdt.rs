//! Reads the USDT probes that a file declares in its `.note.stapsdt` section.

use anyhow::{Context, Result, ensure};
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection};

use super::Site;
use super::binary::Binary;
use super::nearest::unknown;
use super::scope::Scope;
use crate::arch::Probing;
use crate::binaries::elf::{self, Elf};
use crate::text::printable;

const NOTE_TYPE: u32 = 3;
const MOST_NOTES: usize = 1 << 16;
const MOST_SITES: usize = 4096;

/// One site of a probe. The addresses are ELF addresses.
#[derive(Debug, PartialEq, Eq)]
pub struct Note {
    /// As in `provider:name`.
    pub name: String,
    pub address: u64,
    /// The counter by which the program sees that the probe is in use.
    pub semaphore: Option<u64>,
}

pub fn notes(file: &[u8]) -> Vec<Note> {
    let read = || {
        let Elf::Elf64(elf) = elf::parse(file)? else { return None };
        let base = elf.section_by_name(".stapsdt.base").map(|section| section.address());
        let section = elf.section_by_name(".note.stapsdt")?;
        let notes = section.elf_section_header().notes(elf.endian(), file).ok()??;
        let notes = (notes.map_while(Result::ok).take(MOST_NOTES))
            .filter(|note| note.name() == b"stapsdt" && note.n_type(elf.endian()) == NOTE_TYPE);
        Some(notes.filter_map(|note| parse(note.desc(), base)).collect())
    };
    read().unwrap_or_default()
}

/// `base` is where `.stapsdt.base` is now. Prelinking moves it, and leaves the notes as they were.
pub fn parse(description: &[u8], base: Option<u64>) -> Option<Note> {
    let (addresses, strings) = description.split_first_chunk::<24>()?;
    let [address, linked_base, semaphore]: [u64; 3] = bytemuck::cast(*addresses);
    let shift = base.filter(|_| linked_base != 0).map_or(0, |it| it.wrapping_sub(linked_base));
    let provider = elf::string_at(strings, 0)?;
    let name = elf::string_at(strings, provider.len() + 1)?;
    Some(Note {
        name: String::from_utf8_lossy(&[provider, b":", name].concat()).into_owned(),
        address: address.wrapping_add(shift),
        semaphore: (semaphore != 0).then(|| semaphore.wrapping_add(shift)),
    })
}

/// The linker can leave the notes of code that it discards.
pub(super) fn live_notes(binary: &Binary) -> Vec<Note> {
    let mut notes = notes(binary.code.bytes());
    notes.retain(|note| binary.code_from(note.address).is_some());
    notes
}

pub(super) fn sites(provider: &str, probe: &str, scope: &Scope) -> Result<Vec<Site>> {
    let (wanted, mut sites, mut known) = (format!("{provider}:{probe}"), Vec::new(), Vec::new());
    for binary in &scope.binaries {
        let mut notes = live_notes(binary);
        known.extend(notes.extract_if(.., |note| note.name != wanted).map(|note| note.name));
        notes.sort_unstable_by_key(|note| note.address);
        notes.dedup_by_key(|note| note.address);
        for note in notes {
            sites.push(site(binary, &note)?);
        }
    }
    if sites.is_empty() {
        let problem = format!("there is no USDT probe {wanted} in {}", scope.description);
        return Err(unknown(&problem, &wanted, known, &scope.listing));
    }
    ensure!(sites.len() <= MOST_SITES, "{} has more than {MOST_SITES} sites", printable(&wanted));
    Ok(sites)
}

fn site(binary: &Binary, note: &Note) -> Result<Site> {
    let corrupt = |problem| {
        let (name, path) = (printable(&note.name), binary.shown_path());
        format!("the USDT probe {name} in {path} is corrupt: {problem}; rebuild the file")
    };
    let instruction = (binary.instruction_at(note.address))
        .filter(|it| it.is_nop && it.probing != Probing::Refused)
        .with_context(|| corrupt("it is not on a nop"))?;
    let offset_of = |semaphore: u64| {
        let is_data = binary.code_from(semaphore).is_none();
        let offset = binary.code.offset_of(semaphore).filter(|it| is_data && it % 2 == 0);
        offset.with_context(|| corrupt("its semaphore is not in the file's data"))
    };
    let semaphore_offset = note.semaphore.map_or(Ok(0), offset_of)?;
    Ok(Site { semaphore_offset, ..binary.site(&instruction)? })
}
