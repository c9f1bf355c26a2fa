//! The cell test: passes of March C-, shared out between the cores.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use firstlight_boot::without_interrupts;
use firstlight_logic::memtest::{self, Errors};
use spin::mutex::SpinMutex;

use crate::cores::{self, Running};
use crate::memory::{Dram, Window};
use crate::prelude::*;
use crate::time::{self, Duration, Instant};

/// Memory is taken in pieces of this size.
const PIECE: u64 = 64 << 10;
/// How many of them a quick pass takes: 8 MiB.
const QUICK_PIECES: u64 = 128;
pub const TIME_FOR_A_PIECE: Duration = Duration::from_secs(2);
/// The longest that the log stays silent.
pub const PROGRESS: Duration = Duration::from_secs(3);
/// How many bad cells are examined, and how far around each a word that disturbs it is looked for.
const EXAMINED: usize = 4;
const AROUND: u64 = 2 * PIECE;

/// The pieces that this run tests.
pub fn sample(t: &Context<'_>, free: &[Range<u64>]) -> memtest::Sample {
    memtest::Sample::new(free, PIECE, if t.options().full { u64::MAX } else { QUICK_PIECES })
}

/// How long a cell has to keep its value.
pub fn pause_time(t: &Context<'_>) -> Duration {
    Duration::from_millis(if t.options().full { 1000 } else { 100 })
}

pub fn pause(t: &Context<'_>) {
    t.allow(pause_time(t) + TIME_FOR_A_PIECE);
    time::sleep(pause_time(t));
}

/// Logs how many reads were wrong, and in what way the first few cells are bad.
pub fn conclude(t: &Context<'_>, dram: &mut Dram<'_>, errors: &Errors) {
    t.metric("wrong_reads", errors.count(), "");
    for (bit, count) in errors.by_bit() {
        t.metric(&format!("bit{bit}_wrong"), count, "");
    }
    for bad in errors.examples().iter().take(EXAMINED) {
        t.allow(TIME_FOR_A_PIECE);
        let at = bad.reading.address;
        let Some(free) = dram.ranges().into_iter().find(|range| range.contains(&at)) else {
            continue;
        };
        let around = free.start.max(at.saturating_sub(AROUND))..free.end.min(at + AROUND);
        if let Some(cell) = memtest::examine(dram, bad.reading, around, |_| pause(t)) {
            t.error(cell.describe(dram.pins));
        }
    }
}

/// One pass. Each core takes the next piece that nobody has.
struct Pass {
    number: u32,
    pieces: memtest::Sample,
    next: AtomicU64,
    errors: SpinMutex<Errors>,
}

impl Pass {
    /// Tests one piece, and returns its size, unless there are no more.
    fn step(&self) -> Option<u64> {
        let piece =
            self.pieces.get(self.next.fetch_add(1, Relaxed)).filter(|_| !cores::recalled())?;
        // SAFETY: it is part of the test's DRAM. The harness recalls the cores before it unmaps that.
        let (mut window, mut errors) = (unsafe { Window::new(piece.clone()) }, Errors::default());
        memtest::march(&mut window, piece.clone(), self.number, &mut errors);
        if errors.count() != 0 {
            without_interrupts(|| self.errors.lock().merge(&errors));
        }
        Some(piece.end - piece.start)
    }
}

/// All the passes so far.
struct Soak<'a> {
    t: &'a Context<'a>,
    errors: Errors,
    /// The bytes that each core has tested, by its number.
    tested: Vec<u64>,
    hottest: Option<i32>,
    speak_at: Instant,
}

impl Soak<'_> {
    fn temperature(&mut self) -> impl fmt::Display + use<> {
        let now =
            self.t.power().and_then(|mut power| power.temperature()).ok().map(|now| now.celsius);
        self.hottest = self.hottest.max(now);
        fmt::from_fn(move |f| now.map_or(Ok(()), |celsius| write!(f, ", at {celsius} C")))
    }

    /// Logs new addresses as they are found, since bad memory may hang the board at any time.
    fn collect(&mut self, pass: &Pass) {
        let known = self.errors.examples().len();
        self.errors.merge(&without_interrupts(|| core::mem::take(&mut *pass.errors.lock())));
        for index in known..self.errors.examples().len() {
            let (bad, temperature) = (self.errors.examples()[index], self.temperature());
            self.t.error(format_args!("{bad} (pass {}{temperature})", pass.number));
        }
    }

    fn pass(&mut self, number: u32, free: &[Range<u64>]) -> Outcome {
        let (t, full) = (self.t, self.t.options().full);
        let pieces = sample(t, free);
        let pass = Arc::new(Pass {
            number,
            pieces,
            next: AtomicU64::new(0),
            errors: SpinMutex::default(),
        });
        let mut helpers: Vec<(usize, Running<u64>)> = Vec::new();
        for core in cores::others().iter().filter(|_| full) {
            let shared = Arc::clone(&pass);
            t.allow(TIME_FOR_A_PIECE);
            // A core that does not start is for cpu.cores to report. The others take its share.
            let running = core.spawn(move || core::iter::from_fn(|| shared.step()).sum());
            helpers.extend(running.map(|running| (core.number, running)));
        }
        let mut tenths = 0;
        loop {
            t.allow(TIME_FOR_A_PIECE);
            let Some(bytes) = pass.step() else { break };
            self.tested[cores::boot_number()] += bytes;
            self.collect(&pass);
            let percent = (100 * pass.next.load(Relaxed) / pass.pieces.count()).min(100);
            if Instant::now() >= self.speak_at || (full && number == 1 && percent / 10 > tenths) {
                (tenths, self.speak_at) = (percent / 10, Instant::after(PROGRESS));
                let (count, temperature) = (self.errors.count(), self.temperature());
                t.progress(format_args!(
                    "pass {number}: {percent} %, {count} wrong reads{temperature}"
                ));
            }
        }
        for (core, running) in helpers {
            t.allow(2 * TIME_FOR_A_PIECE);
            self.tested[core] += running.join(TIME_FOR_A_PIECE)?;
        }
        self.collect(&pass);
        self.temperature();
        Ok(())
    }
}

pub fn cells(t: &Context<'_>) -> Outcome {
    let (mut dram, options) = (t.dram()?, t.options());
    let free = dram.ranges();
    for claim in dram.left_out() {
        t.info(format_args!(
            "not tested: {:#x}-{:#x}, {}",
            claim.range.start, claim.range.end, claim.owner
        ));
    }
    let end = options.duration.map(|seconds| Instant::after(Duration::from_secs(seconds.into())));
    let most = options.repeat.unwrap_or(if end.is_some() { u32::MAX } else { 1 });
    let tested = alloc::vec![0; cores::others().len() + 1];
    let mut soak = Soak {
        t,
        errors: Errors::default(),
        tested,
        hottest: None,
        speak_at: Instant::after(PROGRESS),
    };
    let (mut passes, mut intact) = (0, true);
    while passes == 0 || (passes < most && end.is_none_or(|end| Instant::now() < end)) {
        passes += 1;
        soak.pass(passes, &free)?;
        if let (true, Err(why)) = (intact, t.check_image()) {
            t.error(format_args!("{why} (pass {passes})"));
            intact = false;
        }
    }

    t.metric("passes", passes, "");
    t.metric("free", free.iter().map(|range| range.end - range.start).sum::<u64>(), "B");
    t.metric("tested", soak.tested.iter().sum::<u64>(), "B");
    for (core, &bytes) in soak.tested.iter().enumerate().filter(|_| options.full) {
        t.metric(&format!("core{core}_tested"), bytes, "B");
    }
    soak.hottest.inspect(|&celsius| t.metric("hottest", celsius, "C"));
    conclude(t, &mut dram, &soak.errors);
    ensure!(soak.errors.count() == 0, "in {passes} passes: {}", soak.errors.describe(dram.pins));
    Ok(())
}
