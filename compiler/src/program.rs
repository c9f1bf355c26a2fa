//! Builds a program from instructions in sequential order, and adds the events between them.
//!
//! An instruction waits only for the earlier ones that use its buffers. Each engine then runs as far
//! ahead as its buffers allow, which gives double buffering without further scheduling.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{Encoded, Engine, Events, Instruction, Operation, Transfer};
use firstlight_hsi::{Geometry, LAST_EVENT};

use crate::error::Error;
use crate::estimate::Estimate;

/// Instructions for the NPU.
#[derive(Clone, Debug)]
pub struct Program {
    /// Apart, because the firmware's heap has no room to grow one list of a megabyte.
    jobs: Vec<Vec<Encoded>>,
    geometry: Geometry,
    /// What the cost model expects it to take.
    pub(crate) estimated_cycles: u64,
}

impl Program {
    /// Its pieces that fit ICCM. Each has to finish before the next starts, with SRAM kept.
    pub fn jobs(&self) -> impl Iterator<Item = &[Encoded]> {
        self.jobs.iter().map(Vec::as_slice)
    }

    /// The geometry that it was compiled for.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }
}

/// For each engine, an instruction of the job by its event, or 0. The event of the instruction at
/// index i is i + 1.
type PerEngine = [u32; Engine::ALL.len()];

/// The latest instructions that have used a buffer.
#[derive(Default)]
struct Buffer {
    address: u32,
    written: PerEngine,
    used: PerEngine,
}

pub(crate) struct Builder {
    geometry: Geometry,
    max_instructions: usize,
    /// The jobs that are full. They have finished before `job` starts, so nothing waits for them.
    encoded: Vec<Vec<Encoded>>,
    job: Vec<Instruction>,
    /// The buffers that `job` uses, sorted by address.
    buffers: Vec<Buffer>,
    estimate: Estimate,
    /// Whether only the cycles are wanted, and no instructions are kept.
    is_trial: bool,
}

impl Builder {
    pub(crate) fn new(geometry: Geometry, max_instructions: usize) -> Self {
        Self {
            geometry,
            max_instructions,
            encoded: Vec::new(),
            job: Vec::new(),
            buffers: Vec::new(),
            estimate: Estimate::default(),
            is_trial: false,
        }
    }

    /// An empty builder whose program has no instructions, but their estimated cycles.
    pub(crate) fn for_trial(&self) -> Self {
        Self { is_trial: true, ..Self::new(self.geometry, self.max_instructions) }
    }

    /// Adds an instruction that `reads` and `writes` the buffers that start at these addresses.
    pub(crate) fn push(
        &mut self,
        operation: Operation,
        reads: &[u32],
        writes: Option<u32>,
    ) -> Result<(), Error> {
        // Each instruction of a job needs a place in ICCM, and an event.
        let job_length = self.geometry.iccm_instructions().min(LAST_EVENT as usize);
        if self.encoded.len() * job_length + self.job.len() == self.max_instructions {
            return Err(Error::Length);
        } else if self.job.len() == job_length {
            self.end_job()?;
        }
        let event = u32::try_from(self.job.len() + 1).expect("a job is short");
        let (engine, mut after) = (operation.opcode().engine as usize, PerEngine::default());
        for (number, &address) in reads.iter().chain(&writes).enumerate() {
            let (buffer, is_write) = (self.buffer(address), number == reads.len());
            let earlier = if is_write { buffer.used } else { buffer.written };
            after = core::array::from_fn(|other| after[other].max(earlier[other]));
            buffer.used[engine] = event;
            if is_write {
                buffer.written[engine] = event;
            }
        }
        // An engine keeps its own instructions in order.
        after[engine] = 0;
        let mut waits = after.into_iter().filter(|&earlier| earlier != 0).inspect(|&earlier| {
            self.job[earlier as usize - 1].events.signal = earlier;
        });
        let [wait, wait2, wait3] = core::array::from_fn(|_| waits.next().unwrap_or(0));
        let events = Events { signal: 0, wait, wait2, wait3 };
        self.estimate.add(
            &operation,
            events,
            &mut reads.iter().copied().chain(writes),
            self.geometry,
        );
        self.job.push(Instruction { operation, events });
        Ok(())
    }

    /// Loads into the buffer at `sram`.
    pub(crate) fn load(&mut self, transfer: Transfer, sram: u32) -> Result<(), Error> {
        self.push(Operation::Load(Transfer { sram, ..transfer }), &[], Some(sram))
    }

    /// Stores from the buffer at `sram`.
    pub(crate) fn store(&mut self, transfer: Transfer, sram: u32) -> Result<(), Error> {
        self.push(Operation::Store(Transfer { sram, ..transfer }), &[sram], None)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.encoded.is_empty() && self.job.is_empty()
    }

    /// Returns the program, and starts a new one.
    pub(crate) fn finish(&mut self) -> Result<Program, Error> {
        self.end_job()?;
        let estimated_cycles = core::mem::take(&mut self.estimate).cycles();
        Ok(Program {
            jobs: core::mem::take(&mut self.encoded),
            geometry: self.geometry,
            estimated_cycles,
        })
    }

    fn buffer(&mut self, address: u32) -> &mut Buffer {
        let index = self.buffers.partition_point(|buffer| buffer.address < address);
        if self.buffers.get(index).is_none_or(|buffer| buffer.address != address) {
            self.buffers.insert(index, Buffer { address, ..Buffer::default() });
        }
        &mut self.buffers[index]
    }

    fn end_job(&mut self) -> Result<(), Error> {
        let kept = if self.is_trial { &[] } else { &self.job[..] };
        let mut encoded = Vec::with_capacity(kept.len());
        for instruction in kept {
            encoded.push(instruction.encode()?);
        }
        if !self.job.is_empty() {
            self.encoded.push(encoded);
        }
        self.estimate.end_job();
        self.job.clear();
        self.buffers.clear();
        Ok(())
    }
}
