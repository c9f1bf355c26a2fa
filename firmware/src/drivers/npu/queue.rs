//! Shares the NPU between clients. They take turns, and each reaches only its own regions.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use firstlight_hsi::instruction::Encoded;

use super::flight::Flight;
use super::{JobError, Npu, Terms};
use crate::dma::Loan;
use crate::hal::JobCounts;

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
    flight: Result<Flight, JobError>,
}

/// The NPU, shared by `N` clients. It holds their buffers, and stops the NPU if it is dropped.
pub struct Queue<'a, const N: usize> {
    npu: &'a mut Npu,
    clients: [Client<'a>; N],
    turn: Option<Turn<'a>>,
}

impl<'a, const N: usize> Queue<'a, N> {
    /// An empty queue.
    pub fn new(npu: &'a mut Npu, clients: [Client<'a>; N]) -> Self {
        Self { npu, clients, turn: None }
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
        match &self.turn.as_ref()?.flight {
            Ok(flight) if !self.npu.is_due(flight) => None,
            _ => self.advance(),
        }
    }

    /// Lands the running job and starts the next, of the same request if that has more.
    fn advance(&mut self) -> Option<Finished> {
        let Turn { client, mut rest, counts, flight } = self.turn.take()?;
        let result = flight.and_then(|flight| self.npu.land(flight)).map(|last| counts.then(last));
        if let (&Ok(counts), Some(job)) = (&result, rest.jobs.pop_front()) {
            let flight = self.npu.launch(job, rest.terms);
            self.turn = Some(Turn { client, rest, counts, flight });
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
            let bound = self.npu.bind(&self.clients[client].regions);
            let flight = bound.and_then(|()| self.npu.launch(job, rest.terms));
            Turn { client, rest, counts: JobCounts::default(), flight }
        });
    }
}

impl<const N: usize> Drop for Queue<'_, N> {
    fn drop(&mut self) {
        if let Some(Turn { flight: Ok(flight), .. }) = self.turn.take() {
            self.npu.abandon(flight);
        }
    }
}
