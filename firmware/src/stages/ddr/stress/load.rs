//! The cores' part of the stress test.
//!
//! Each core has blocks of its own, all over memory. One is empty, and each other holds a pattern. The
//! core copies the next block into the empty one, checking it on the way, and that leaves another
//! empty. So a block is read a whole lap after it was written, when no cache has it any more.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use firstlight_boot::{cache, without_interrupts};
use firstlight_memtest::wires::Pattern;
use firstlight_memtest::{Errors, Pieces};
use firstlight_platform::bytes_in;
use spin::mutex::SpinMutex;

use crate::cores;
use crate::memory::streams::{Stream, Table, stream};
use crate::memory::{cpu_address, cpu_range};
use crate::stages::ddr::diagnosis;
use crate::time::{self, Duration, Instant};

/// About how many blocks the working set is cut into.
const BLOCKS: u64 = 512;
/// But no block takes long enough to be mistaken for a hang.
const LARGEST_BLOCK: u64 = 64 << 20;
/// The laps of a run that is given no limit.
const SHORT_LAPS: u32 = 2;
/// After this many blocks, a core spends a page on turning the bus around.
const BLOCKS_FOR_TURNS: usize = 16;
/// All cores rest together for the last part of each period, and then start together: a step in the load.
const PERIOD: Duration = Duration::from_micros(4000);
const REST: Duration = Duration::from_micros(250);
/// A core looks at the time after this many bytes, which take far less than a rest.
const BYTES_AT_A_TIME: u64 = 64 << 10;

/// The errors of one block.
pub(super) struct Finding {
    pub errors: Errors,
    pub pattern: Pattern,
}

/// What the cores share.
pub(super) struct Load {
    patterns: Vec<(Pattern, Table)>,
    /// Where each block starts, in a random order.
    blocks: Vec<u64>,
    block_bytes: u64,
    /// Whether the caches could hold a good part of the blocks, so that each has to be evicted.
    is_small: bool,
    laps: u32,
    began: Instant,
    end: Option<Instant>,
    is_stopped: AtomicBool,
    steps: AtomicU64,
    checked: AtomicU64,
    findings: SpinMutex<Vec<Finding>>,
}

impl Load {
    /// Takes at least `wanted` bytes from all over `free`, or all of it.
    pub(super) fn new(
        free: &[Range<u64>],
        wanted: u64,
        beyond_caches: u64,
        laps: Option<u32>,
        time: Option<Duration>,
    ) -> Self {
        let wanted = wanted.min(bytes_in(free));
        let block_bytes = 1 << (wanted / BLOCKS).clamp(Table::BYTES, LARGEST_BLOCK).ilog2();
        let count = wanted.div_ceil(block_bytes);
        let pieces = Pieces::new(free, block_bytes, 2 * count + 1, 0);
        let whole = (0..)
            .map_while(|index| pieces.get(index))
            .filter(|it| it.end - it.start == block_bytes);
        let mut blocks = Vec::from_iter(whole.map(|piece| piece.start));
        fastrand::Rng::with_seed(0).shuffle(&mut blocks);
        blocks.truncate(count.try_into().unwrap_or(usize::MAX));
        Self {
            patterns: Pattern::all().into_iter().map(|it| (it, Table::of(it))).collect(),
            is_small: blocks.len() as u64 * block_bytes < beyond_caches / 2,
            blocks,
            block_bytes,
            laps: laps.unwrap_or(if time.is_some() { u32::MAX } else { SHORT_LAPS }),
            began: Instant::now(),
            end: time.map(Instant::after),
            is_stopped: AtomicBool::new(false),
            steps: AtomicU64::new(0),
            checked: AtomicU64::new(0),
            findings: SpinMutex::default(),
        }
    }

    /// The patterns, by turns.
    pub(super) fn table(&self, turn: usize) -> &Table {
        &self.patterns[turn % self.patterns.len()].1
    }

    /// Each needs two blocks.
    pub(super) fn most_workers(&self) -> usize {
        self.blocks.len() / 2
    }

    pub(super) fn bytes(&self) -> u64 {
        self.blocks.len() as u64 * self.block_bytes
    }

    /// The bytes that have been read and compared.
    pub(super) fn checked(&self) -> u64 {
        self.checked.load(Relaxed)
    }

    /// How near it is to its last lap or to the end of its time, whichever is nearer.
    pub(super) fn percent(&self) -> u64 {
        let all = self.bytes().saturating_mul(u64::from(self.laps) + 1);
        let time = self.end.map_or(u64::MAX, |end| time::nanos(end.0.saturating_sub(self.began.0)));
        let share = |done: u64, all: u64| done / (all / 100).max(1);
        share(self.checked(), all).max(share(self.began.elapsed_nanos(), time)).min(100)
    }

    /// How many blocks the cores have worked on.
    pub(super) fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// Waits out the rest, if it is time for that.
    fn rest(&self) {
        let (Instant(now), period) = (Instant::now(), time::ticks(PERIOD));
        let left = period - now.saturating_sub(self.began.0) % period;
        while left <= time::ticks(REST) && Instant::now() < Instant(now + left) {
            time::idle_briefly();
        }
    }

    /// Ends the load at once. Returns whether this call did that.
    pub(super) fn stop(&self) -> bool {
        !self.is_stopped.swap(true, Relaxed)
    }

    pub(super) fn take_findings(&self) -> Vec<Finding> {
        without_interrupts(|| core::mem::take(&mut *self.findings.lock()))
    }

    /// Keeps what the boot core has not yet logged, in little room.
    fn add(&self, finding: Finding) {
        without_interrupts(|| match &mut *self.findings.lock() {
            findings if findings.len() < 16 => findings.push(finding),
            findings => findings[15].errors.merge(&finding.errors),
        });
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Fill,
    Copy {
        lap: u32,
    },
    /// Checks what the last lap wrote, and leaves nothing in the caches.
    Drain,
    Done,
}

/// One core's share.
pub(super) struct Worker {
    load: Arc<Load>,
    /// The start of each full block, and the index of its pattern.
    full: Vec<(u64, usize)>,
    empty: u64,
    phase: Phase,
    /// The index of the next full block.
    next: usize,
}

impl Worker {
    /// The share with this `number`, of `count` shares.
    ///
    /// # Safety
    ///
    /// The load's blocks stay mapped, and no Rust object lives in them. No other worker has this number.
    pub(super) unsafe fn new(load: &Arc<Load>, number: usize, count: usize) -> Self {
        let blocks = load.blocks.iter().copied().zip((0..load.patterns.len()).cycle());
        let mut full = Vec::from_iter(blocks.skip(number).step_by(count));
        let (empty, _) = full.pop().expect("each worker has two blocks");
        Self { load: Arc::clone(load), full, empty, phase: Phase::Fill, next: 0 }
    }

    fn evict(&self, start: u64) {
        cache::clean_and_invalidate(cpu_range(&(start..start + self.load.block_bytes)));
    }

    fn stream(&self, how: Stream, range: Range<u64>, pattern: usize) {
        let ((pattern, table), mut errors) = (&self.load.patterns[pattern], Errors::default());
        for start in range.clone().step_by(cpu_address(BYTES_AT_A_TIME)) {
            let how = match how {
                Stream::CopyTo(to) => Stream::CopyTo(to + (start - range.start)),
                other => other,
            };
            self.load.rest();
            // SAFETY: the ranges are in this worker's blocks.
            unsafe {
                stream(how, start..range.end.min(start + BYTES_AT_A_TIME), table, &mut errors)
            };
        }
        if !matches!(how, Stream::Fill) {
            self.load.checked.fetch_add(range.end - range.start, Relaxed);
        }
        if errors.count() != 0 {
            diagnosis::note_pages(&errors, &range);
            self.load.add(Finding { errors, pattern: *pattern });
        }
    }

    /// Works on one block. Returns false once there is nothing left to do.
    pub(super) fn step(&mut self) -> bool {
        if self.phase == Phase::Done || cores::recalled() {
            return false;
        }
        let ((start, pattern), load) = (self.full[self.next], &*self.load);
        let (block, is_stopped) = (start..start + load.block_bytes, load.is_stopped.load(Relaxed));
        match self.phase {
            _ if is_stopped => {}
            Phase::Fill => self.stream(Stream::Fill, block, pattern),
            Phase::Copy { .. } => {
                if self.next.is_multiple_of(BLOCKS_FOR_TURNS) {
                    self.stream(Stream::Turn, self.empty..self.empty + Table::BYTES, pattern);
                }
                self.stream(Stream::CopyTo(self.empty), block, pattern);
                self.full[self.next].0 = core::mem::replace(&mut self.empty, start);
            }
            Phase::Drain | Phase::Done => self.stream(Stream::Check, block, pattern),
        }
        if load.is_small || self.phase == Phase::Drain {
            self.evict(self.full[self.next].0);
        }
        load.steps.fetch_add(1, Relaxed);
        self.next = (self.next + 1) % self.full.len();
        let has_time = || !is_stopped && load.end.is_none_or(|end| Instant::now() < end);
        self.phase = match self.phase {
            phase if self.next != 0 => phase,
            Phase::Fill => Phase::Copy { lap: 1 },
            Phase::Copy { lap } if lap < load.laps && has_time() => Phase::Copy { lap: lap + 1 },
            Phase::Copy { .. } => Phase::Drain,
            Phase::Drain | Phase::Done => {
                self.evict(self.empty);
                Phase::Done
            }
        };
        cores::give_way();
        true
    }
}
