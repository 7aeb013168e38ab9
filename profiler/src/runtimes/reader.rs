//! Reads structures from a running process, in blocks, since related fields lie close together.

use bytemuck::Pod;
use foldhash::HashMap;
use profiler_common::runtimes::Heap;

const BLOCK_BYTES: usize = 1024;
const MOST_BLOCKS: usize = 512;

/// It remembers what it has read, so it must not outlive one job.
pub struct Reader<'a> {
    heap: &'a mut dyn Heap,
    blocks: HashMap<u64, Option<Box<[u8; BLOCK_BYTES]>>>,
}

impl<'a> Reader<'a> {
    pub fn new(heap: &'a mut dyn Heap) -> Self {
        Self { heap, blocks: HashMap::default() }
    }

    /// Makes the next reads see the process as it is then.
    pub fn forget(&mut self) {
        self.blocks.clear();
    }

    pub fn get<T: Pod>(&mut self, address: u64, offset: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.read(address.wrapping_add(offset), bytemuck::bytes_of_mut(&mut value)).then_some(value)
    }

    pub fn word(&mut self, address: u64, offset: u64) -> Option<u64> {
        self.get(address, offset)
    }

    /// The caller bounds `length`.
    pub fn bytes(&mut self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes).then_some(bytes)
    }

    /// The bytes from `address` on, for as long as they can be read.
    pub fn stream(&mut self, address: u64) -> impl Iterator<Item = u8> {
        (0..).map_while(move |offset| self.get(address, offset))
    }

    pub fn c_string(&mut self, address: u64, longest: usize) -> Option<String> {
        let start = address as usize % BLOCK_BYTES;
        let mut bytes = self.bytes(address, longest.min(BLOCK_BYTES - start))?;
        if !bytes.contains(&0) {
            bytes = self.bytes(address, longest)?;
        }
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
    }

    fn block(&mut self, start: u64) -> Option<&[u8; BLOCK_BYTES]> {
        if self.blocks.len() >= MOST_BLOCKS {
            self.forget();
        }
        let fetch = || {
            let mut block = Box::new([0; BLOCK_BYTES]);
            self.heap.read(start, &mut *block).then_some(block)
        };
        self.blocks.entry(start).or_insert_with(fetch).as_deref()
    }
}

impl Heap for Reader<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        let offset = address as usize % BLOCK_BYTES;
        if offset + bytes.len() > BLOCK_BYTES {
            return self.heap.read(address, bytes);
        }
        let block = self.block(address - offset as u64);
        block.map(|block| bytes.copy_from_slice(&block[offset..][..bytes.len()])).is_some()
    }
}
