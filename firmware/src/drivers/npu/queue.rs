//! Shares the NPU between clients. They take turns, each reaches only its own regions, and
//! none finds anything of another's on the chip.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ptr::with_exposed_provenance_mut;

use aarch64_cpu::asm::barrier::{SY, dsb};
use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::npu::Status;
use tock_registers::interfaces::Readable;

use super::running::RunningJob;
use super::{JobError, Npu, Terms};
use crate::dma::Loan;
use crate::hal::JobCounts;
use crate::memory::{Memory, cpu_address};

/// A chain of jobs. They may pass data on in SRAM, so nothing runs between them.
struct Request<'a> {
    jobs: VecDeque<&'a [Encoded]>,
    terms: Terms,
}

/// One user of the NPU: its regions, and its requests that have not begun.
pub struct Client<'a> {
    regions: Vec<Loan<'a>>,
    waiting: VecDeque<Request<'a>>,
}

impl<'a> Client<'a> {
    /// A client whose programs see these buffers as regions 0, 1 and so on.
    pub fn new(regions: impl IntoIterator<Item = Loan<'a>>) -> Self {
        Self { regions: Vec::from_iter(regions), waiting: VecDeque::new() }
    }
}

/// How a request ended.
#[derive(Debug)]
pub struct Finished {
    /// The index of its client.
    pub client: usize,
    /// The counts of all its jobs, or why one failed.
    pub result: Result<JobCounts, JobError>,
}

/// The request whose turn it is.
struct Turn<'a> {
    client: usize,
    rest: Request<'a>,
    counts: JobCounts,
    /// Its job on the NPU, or why that did not start.
    running: Result<RunningJob, JobError>,
}

/// The NPU, shared by `N` clients. It holds their buffers. If it is dropped, it stops the NPU and
/// wipes it.
pub struct Queue<'a, const N: usize> {
    npu: &'a mut Npu,
    clients: [Client<'a>; N],
    turn: Option<Turn<'a>>,
    /// The client whose data may be in SRAM. Before the first turn, it is anybody's.
    owner: Option<usize>,
    /// How much of ICCM the owner's programs have filled.
    program_bytes: usize,
}

impl<'a, const N: usize> Queue<'a, N> {
    /// An empty queue.
    pub fn new(npu: &'a mut Npu, clients: [Client<'a>; N]) -> Self {
        npu.stop_leaked_job();
        Self { npu, clients, turn: None, owner: None, program_bytes: 0 }
    }

    /// Adds a chain of jobs for the client with this index, and starts it if the NPU is free.
    ///
    /// # Panics
    ///
    /// If `client` is not below `N`.
    pub fn submit(
        &mut self,
        client: usize,
        jobs: impl IntoIterator<Item = &'a [Encoded]>,
        terms: Terms,
    ) {
        self.clients[client].waiting.push_back(Request { jobs: VecDeque::from_iter(jobs), terms });
        defmt::println!("client {=usize} queued a request", client);
        if self.turn.is_none() {
            self.begin_turn(client);
        }
    }

    /// Waits until a request has ended, and starts the next. `None` if the queue is empty.
    pub fn wait(&mut self) -> Option<Finished> {
        while self.turn.is_some() {
            if let Some(finished) = self.advance() {
                return Some(finished);
            }
        }
        None
    }

    /// As [`wait`](Self::wait), but gives `None` at once if no request has ended.
    pub fn poll(&mut self) -> Option<Finished> {
        match &self.turn.as_ref()?.running {
            Ok(running) if !self.npu.is_due(running) => None,
            _ => self.advance(),
        }
    }

    /// Finishes the running job and starts the next, of the same request if that has more.
    fn advance(&mut self) -> Option<Finished> {
        let Turn { client, mut rest, counts, running } = self.turn.take()?;
        let result =
            running.and_then(|running| self.npu.finish(running)).map(|last| counts.then(last));
        if let (&Ok(counts), Some(job)) = (&result, rest.jobs.pop_front()) {
            let running = self.submit_job(job, rest.terms);
            self.turn = Some(Turn { client, rest, counts, running });
            return None;
        }
        self.begin_turn(client + 1);
        Some(Finished { client, result })
    }

    /// Gives the NPU to the first client from `first` on, and round again, that has a request.
    fn begin_turn(&mut self, first: usize) {
        let mut order = (first..first + N).map(|client| client % N);
        let next =
            order.find_map(|client| Some((client, self.clients[client].waiting.pop_front()?)));
        self.turn = next.map(|(client, mut rest)| {
            defmt::println!("client {=usize} has its turn", client);
            let job = rest.jobs.pop_front().unwrap_or_default();
            let running = self.switch_to(client).and_then(|()| self.submit_job(job, rest.terms));
            Turn { client, rest, counts: JobCounts::default(), running }
        });
    }

    /// Gives the NPU this client's regions, and leaves nothing of another's in it.
    fn switch_to(&mut self, client: usize) -> Result<(), JobError> {
        // A job that neither STOP nor a reset has ended could write to SRAM after the wipe.
        let status = self.npu.registers.STATUS.get();
        if Status::BUSY.is_set(status) {
            return Err(JobError::Busy(status));
        }
        if self.owner.replace(client) != Some(client) {
            self.wipe();
        }
        self.npu.bind(&self.clients[client].regions)
    }

    fn submit_job(&mut self, job: &[Encoded], terms: Terms) -> Result<RunningJob, JobError> {
        self.program_bytes = self.program_bytes.max(size_of_val(job));
        self.npu.submit_job(job, terms)
    }

    /// Zeroes SRAM, and the programs in ICCM. The CPU does it, so it counts in no job's cycles, and
    /// does not depend on engines that may just have failed.
    fn wipe(&mut self) {
        let Npu { iccm, sram, .. } = &mut *self.npu;
        let programs = iccm.range().take(core::mem::take(&mut self.program_bytes));
        programs.step_by(8).for_each(|address| iccm.write(address, 0));
        let range = sram.range();
        let first = with_exposed_provenance_mut::<u64>(cpu_address(range.start));
        for word in 0..cpu_address(range.end - range.start) / size_of::<u64>() {
            // SAFETY: it is an aligned word of SRAM, which stays mapped. `Window::write` would
            // check that for each word, and take several times as long.
            unsafe { first.add(word).write_volatile(0) };
        }
        // The windows need not keep in order with the registers that start the next job.
        dsb(SY);
    }
}

impl<const N: usize> Drop for Queue<'_, N> {
    fn drop(&mut self) {
        if let Some(Turn { running: Ok(running), .. }) = self.turn.take() {
            self.npu.cancel(running);
        }
        if self.owner.is_some() {
            self.wipe();
        }
    }
}
