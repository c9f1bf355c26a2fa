//! The CPU's data cache, as the NPU sees it. It is as unkind as [ours](crate::cache), but for RAM that
//! is QEMU's: those bytes stand for what the CPU sees, and this keeps what the DRAM holds.

use std::collections::HashMap;

use crate::{BusError, Host, Maintenance};

const LINE: usize = 64;

struct Line {
    /// What the DRAM holds, and the NPU sees.
    memory: [u8; LINE],
    /// The line as it was when it was last fetched or cleaned. If the CPU's differs, it is dirty.
    fetched: [u8; LINE],
}

pub(super) struct Cache {
    is_coherent: bool,
    /// It starts at the first access to the NPU, so that memory tests before then cost it nothing.
    pub has_started: bool,
    /// By address. Any other line counts as dirty, over DRAM that holds the opposite.
    lines: HashMap<u64, Line>,
}

impl Line {
    fn dirty(seen: [u8; LINE]) -> Self {
        let memory = seen.map(|byte| !byte);
        Self { memory, fetched: memory }
    }
}

fn seen_by_cpu(host: &mut impl Host, line: u64) -> Result<[u8; LINE], BusError> {
    let mut bytes = [0; LINE];
    host.dma_read(line, &mut bytes).map(|()| bytes)
}

/// The pieces of a transfer, as the address of a line, the offset in it, and the length.
fn pieces(address: u64, bytes: usize) -> impl Iterator<Item = (u64, usize, usize)> {
    let (size, end) = (LINE as u64, address + bytes as u64);
    (address / size * size..end).step_by(LINE).map(move |line| {
        let start = line.max(address);
        (line, crate::cast::index(start - line), crate::cast::index(end.min(line + size) - start))
    })
}

impl Cache {
    pub(super) fn new(is_coherent: bool) -> Self {
        Self { is_coherent, has_started: false, lines: HashMap::new() }
    }

    pub(super) fn start(&mut self) {
        self.has_started = !self.is_coherent;
    }

    pub(super) fn maintain(&mut self, host: &mut impl Host, step: Maintenance, address: u64) {
        let is_in_reach = self.has_started && address <= u32::MAX.into();
        let Some(Ok(seen)) = is_in_reach.then(|| seen_by_cpu(host, address)) else { return };
        let line = self.lines.entry(address).or_insert_with(|| Line::dirty(seen));
        if step != Maintenance::Invalidate && seen != line.fetched {
            *line = Line { memory: seen, fetched: seen };
        } else if step != Maintenance::Clean && seen != line.memory {
            line.fetched = line.memory;
            // It was read a moment ago, so it is RAM.
            let _ = host.dma_write(address, &line.memory);
        }
    }

    pub(super) fn npu_reads(
        &self,
        host: &mut impl Host,
        address: u64,
        length: usize,
    ) -> Result<Vec<u8>, BusError> {
        let mut bytes = Vec::with_capacity(length);
        for (line, offset, length) in pieces(address, length) {
            let memory = match self.lines.get(&line) {
                Some(line) => line.memory,
                None if self.is_coherent => seen_by_cpu(host, line)?,
                None => Line::dirty(seen_by_cpu(host, line)?).memory,
            };
            bytes.extend(&memory[offset..][..length]);
        }
        Ok(bytes)
    }

    pub(super) fn npu_writes(
        &mut self,
        host: &mut impl Host,
        address: u64,
        mut bytes: &[u8],
    ) -> Result<(), BusError> {
        if self.is_coherent {
            return host.dma_write(address, bytes);
        }
        for (line, offset, length) in pieces(address, bytes.len()) {
            let seen = seen_by_cpu(host, line)?;
            let line = self.lines.entry(line).or_insert_with(|| Line::dirty(seen));
            line.memory[offset..][..length].copy_from_slice(&bytes[..length]);
            bytes = &bytes[length..];
            // A dirty line is evicted on top of the result.
            if seen != line.fetched {
                line.memory = seen;
            }
        }
        Ok(())
    }
}
