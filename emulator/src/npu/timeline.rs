//! Turns each change in what a job's engines are doing into trace events.

use firstlight_hsi::Geometry;
use firstlight_hsi::instruction::Operation;

use super::clock::JobClock;
use super::dma;
use super::job::{Activity, Counters, Job, State};
use super::program::{ENGINES, Work};
use crate::trace::{Events, Track};

/// A stretch of time in which an engine does one thing for one instruction.
#[derive(Clone, Copy, PartialEq)]
struct Slice {
    index: usize,
    activity: Activity,
}

#[derive(Default)]
pub(crate) struct Timeline {
    geometry: Geometry,
    pub events: Events,
    jobs: u64,
    in_job: bool,
    /// The slice that is open on each engine's track.
    open: [Option<Slice>; ENGINES],
}

impl Timeline {
    pub(super) fn new(geometry: Geometry) -> Self {
        Self { geometry, ..Self::default() }
    }

    pub(super) fn start(&mut self, job: &Job, now: u64) {
        (self.jobs, self.in_job) = (self.jobs + 1, true);
        let args = format_args!(r#""instructions":{}"#, job.steps.len());
        self.events.begin(Track::JOBS, now, format_args!("job {}", self.jobs), args);
    }

    /// Records what has changed since the last call, at the time of the job's present cycle.
    pub(super) fn observe(&mut self, job: &Job, clock: JobClock) {
        if !self.in_job {
            return;
        }
        let time = clock.time_of(job.cycle).unwrap_or(u64::MAX);
        let doing = std::array::from_fn(|engine| {
            let slice = Slice { index: job.oldest(engine)?, activity: job.activity(engine)? };
            (job.state == State::Busy).then_some(slice)
        });
        let was = std::mem::replace(&mut self.open, doing);
        let changed = || (0..ENGINES).filter(|&engine| was[engine] != doing[engine]);
        // Every end comes first, since the bus may pass from one engine to another.
        for Slice { index, activity } in changed().filter_map(|engine| was[engine]) {
            let (step, args) = (&job.steps[index], format_args!(r#""end_cycle":{}"#, job.cycle));
            self.events.end(Track(step.engine), time, args);
            if activity == Activity::Busy && step.is_dma() {
                self.events.end(Track::DDR_BUS, time, args);
            }
        }
        for Slice { index, activity } in changed().filter_map(|engine| doing[engine]) {
            self.begin_slice(job, index, activity, time);
        }
        match job.state {
            State::Busy | State::Halted | State::Handover => {}
            State::Done => self.end_job(job, "done", time),
            State::Idle => self.end_job(job, "stopped", time),
            State::Faulted(fault) => {
                self.end_job(job, &format!("fault {:?} at {}", fault.code, fault.index), time);
            }
        }
    }

    fn begin_slice(&mut self, job: &Job, index: usize, activity: Activity, time: u64) {
        let step = &job.steps[index];
        let name = match activity {
            Activity::Busy => step.work.opcode().mnemonic,
            Activity::DmaStall => "DMA stall",
            Activity::BankStall => "bank stall",
            Activity::SyncStall => "sync stall",
        };
        let assembly = step.work.opcode().disassemble(&step.encoded, self.geometry);
        let place = format_args!(r#""job":{},"index":{index},"cycle":{}"#, self.jobs, job.cycle);
        let args = format_args!(r#"{place},"assembly":"{assembly}""#);
        self.events.begin(Track(step.engine), time, format_args!("{name}"), args);

        let (verb, transfer) = match (activity, &step.work) {
            (Activity::Busy, Work::BuiltIn(Operation::Load(transfer))) => ("read", transfer),
            (Activity::Busy, Work::BuiltIn(Operation::Store(transfer))) => ("write", transfer),
            _ => return,
        };
        let address = job.regions[transfer.region as usize].base + u64::from(transfer.offset);
        let bytes = dma::total_bytes(transfer);
        let args = format_args!(r#"{place},"address":"{address:#x}","bytes":{bytes}"#);
        self.events.begin(Track::DDR_BUS, time, format_args!("{verb}"), args);
    }

    fn end_job(&mut self, job: &Job, result: &str, time: u64) {
        let (Counters { macs, loaded_bytes, stored_bytes, .. }, cycles) =
            (&job.counters, job.cycle);
        let args = format_args!(
            r#""result":"{result}","cycles":{cycles},"macs":{macs},"loaded_bytes":{loaded_bytes},"stored_bytes":{stored_bytes}"#
        );
        self.events.end(Track::JOBS, time, args);
        self.in_job = false;
    }
}
