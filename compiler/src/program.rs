//! Builds a program from instructions in their plain order, and works out the events between them.
//!
//! Each engine then runs as far ahead as its buffers allow, which is all that double buffering is.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use firstlight_hsi::instruction::{
    Encoded, Engine, Events, INSTRUCTION_BYTES, Instruction, Operation, OutOfRange, Transfer,
};
use firstlight_hsi::{ICCM_BYTES, SRAM_BANKS, SRAM_BYTES};

use crate::Error;

/// Buffers get a bank each, so that the engines do not have to take turns.
pub(crate) const BANK: u32 = SRAM_BYTES / SRAM_BANKS;
const JOB: usize = ICCM_BYTES as usize / INSTRUCTION_BYTES;
const MAX_LENGTH: usize = 1_000_000;

/// Instructions for the NPU.
#[derive(Clone, Debug)]
pub struct Program(Vec<Encoded>);

impl Program {
    /// Its pieces that fit ICCM. Each has to finish before the next starts, with SRAM kept.
    pub fn jobs(&self) -> impl Iterator<Item = &[Encoded]> {
        self.0.chunks(JOB)
    }
}

/// The last instruction of each engine.
type Latest = [Option<usize>; Engine::ALL.len()];

#[derive(Default)]
pub(crate) struct Builder {
    instructions: Vec<Instruction>,
    /// For each buffer, by its address: what has written it, and what has used it in any way.
    buffers: BTreeMap<u32, (Latest, Latest)>,
}

impl Builder {
    /// Adds an instruction that `reads` and `writes` the buffers that start at these addresses.
    pub fn push(
        &mut self,
        operation: Operation,
        reads: &[u32],
        writes: Option<u32>,
    ) -> Result<(), Error> {
        let (index, engine) = (self.instructions.len(), operation.opcode().engine as usize);
        if index == MAX_LENGTH {
            return Err(Error::Length);
        }
        let mut after = Latest::default();
        for (buffer, is_write) in
            reads.iter().map(|&buffer| (buffer, false)).chain(writes.map(|buffer| (buffer, true)))
        {
            let (written, used) = self.buffers.entry(buffer).or_default();
            let earlier = if is_write { *used } else { *written };
            after = core::array::from_fn(|other| after[other].max(earlier[other]));
            used[engine] = Some(index);
            if is_write {
                written[engine] = Some(index);
            }
        }
        // An engine keeps its own order, and an earlier job has finished.
        after[engine] = None;
        let mut waits =
            after.into_iter().flatten().filter(|other| other / JOB == index / JOB).map(|other| {
                let event = u32::try_from(other % JOB + 1).expect("a job is short");
                self.instructions[other].events.signal = event;
                event
            });
        let [wait, wait2, wait3] = core::array::from_fn(|_| waits.next().unwrap_or(0));
        self.instructions
            .push(Instruction { operation, events: Events { signal: 0, wait, wait2, wait3 } });
        Ok(())
    }

    /// Loads into the buffer that starts at the transfer's SRAM address.
    pub fn load(&mut self, transfer: Transfer) -> Result<(), Error> {
        self.push(Operation::Load(transfer), &[], Some(transfer.sram))
    }

    /// Stores from the buffer that starts at the transfer's SRAM address.
    pub fn store(&mut self, transfer: Transfer) -> Result<(), Error> {
        self.push(Operation::Store(transfer), &[transfer.sram], None)
    }

    pub fn finish(self) -> Result<Program, OutOfRange> {
        self.instructions.iter().map(Instruction::encode).collect::<Result<_, _>>().map(Program)
    }
}

/// Buffers that remember what was loaded into them. The one unused for longest is the next to go.
pub(crate) struct Cache(Vec<(u32, Option<Transfer>)>);

impl Cache {
    pub fn new(buffers: impl Iterator<Item = u32>) -> Self {
        Self(buffers.map(|address| (address, None)).collect())
    }

    /// The address of a buffer with what this transfer loads, whatever SRAM address it names.
    pub fn fetch(&mut self, builder: &mut Builder, transfer: Transfer) -> Result<u32, Error> {
        let held = self.0.iter().position(|(_, content)| *content == Some(transfer));
        let (sram, _) = self.0.remove(held.unwrap_or(0));
        self.0.push((sram, Some(transfer)));
        if held.is_none() {
            builder.load(Transfer { sram, ..transfer })?;
        }
        Ok(sram)
    }
}

/// One run of bytes.
pub(crate) fn run(region: u32, offset: u32, sram: u32, bytes: u32) -> Transfer {
    Transfer { region, offset, sram, bytes, ..Transfer::default() }
}

/// A box in a tensor of height, width and bytes a place, which is dense in SRAM. Each of `y`, `x` and
/// `bytes` is a start and a length.
pub(crate) fn tile(
    region: u32,
    sram: u32,
    [width, depth]: [u32; 2],
    [y, x, bytes]: [(u32, u32); 3],
) -> Transfer {
    Transfer {
        x: x.1,
        y: y.1,
        ddr_x: depth,
        ddr_y: width * depth,
        sram_x: bytes.1,
        sram_y: x.1 * bytes.1,
        ..run(region, (y.0 * width + x.0) * depth + bytes.0, sram, bytes.1)
    }
}

/// A start and a length.
pub(crate) type Piece = (u32, u32);

/// Where a box of lines, places and channels lies in SRAM.
#[derive(Clone, Copy)]
pub(crate) struct View {
    pub at: u32,
    /// The bytes from one line to the next, and from one place to the next.
    pub line: u32,
    pub place: u32,
}

impl View {
    /// With no gaps, for this many places a line and channels a place.
    pub fn dense(at: u32, places: u32, channels: u32) -> Self {
        Self { at, line: places * channels, place: channels }
    }

    /// The box that starts this many lines, places and channels further on.
    pub fn skip(self, [lines, places, channels]: [u32; 3]) -> Self {
        Self { at: self.at + lines * self.line + places * self.place + channels, ..self }
    }
}

/// The step over `places` of `bytes` each. One that is never taken may be too long to encode.
pub(crate) fn step(count: u32, places: u32, bytes: u32) -> u32 {
    if count > 1 { places * bytes } else { 0 }
}
