//! The overflow interrupt, on the boot core. It extends 32-bit counters, and can arm one counter with
//! an action: to sample, to stop a run, or to find out how exact the interrupt is.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use firstlight_boot::this_core::{affinity, is_boot_core};
use firstlight_boot::{Interrupted, without_interrupts};
use firstlight_platform::{Board, Interrupt};
use spin::mutex::SpinMutex;
use tock_registers::interfaces::{Readable, Writeable};

use super::registers::*;
use super::sampler::Sampler;
use super::stop_after::StopAfter;
use super::{Counter, Event, Levels, NoPmu, Uncounted};
use crate::cause::{Describe, Writer, pmu as cause};
use crate::config::PMU_INTERRUPT;
use crate::interrupts;
use crate::time::{Duration, wait_until};

/// How many instructions an interrupt may be late.
pub(crate) const MAX_SKID: u64 = 100_000;
/// A level may linger after its flag is cleared. One that stays for this many times is not the PMU's.
const MAX_SPURIOUS: u32 = 100;

/// Why overflow interrupts cannot be had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NoInterrupt {
    NoPmu(NoPmu),
    Uncounted(Uncounted),
    NoLine,
    NoRoom,
    OtherCore,
    /// The interrupt with this INTID never came.
    Silent(u32),
    Missed(Counter),
}
firstlight_protocol::error_with_cause!(NoInterrupt);

impl From<NoPmu> for NoInterrupt {
    fn from(why: NoPmu) -> Self {
        Self::NoPmu(why)
    }
}

impl From<Uncounted> for NoInterrupt {
    fn from(why: Uncounted) -> Self {
        Self::Uncounted(why)
    }
}

impl Describe for NoInterrupt {
    fn describe(&self, writer: &mut Writer<'_>) {
        const NO_ROOM: &str = "a first-silicon build has no room for it";
        let reason = match self {
            // It is the only error there, and this leaves the others out of the image.
            _ if !crate::config::PMU_INTERRUPT => NO_ROOM,
            Self::NoPmu(why) => return why.describe(writer),
            Self::Uncounted(why) => return why.describe(writer),
            &Self::Silent(intid) => return cause::InterruptSilent { intid }.describe(writer),
            Self::Missed(counter) => {
                return cause::InterruptMissed { counter, instructions: MAX_SKID }.describe(writer);
            }
            Self::NoLine => "the device tree gives the PMU no interrupt on a GIC",
            Self::NoRoom => NO_ROOM,
            Self::OtherCore => "only the boot core takes interrupts",
        };
        cause::InterruptUnavailable { reason }.describe(writer);
    }
}

/// What an overflow of the armed counter does.
pub(crate) enum Action {
    /// Notes where the first came, and what the counter read by then.
    Mark(Option<(Interrupted, u64)>),
    Sample(Sampler),
    Stop(StopAfter),
}

/// A counter whose overflow has an action.
pub(crate) struct Armed {
    pub counter: Counter,
    pub action: Action,
}

struct State {
    line: Option<Interrupt>,
    /// Whether the line works, once it has been tried.
    connected: Option<bool>,
    spurious: u32,
    armed: Option<Armed>,
}

// A sampler is taken out before the tests' heap is freed, and leaves stale pointers behind.
#[unsafe(link_section = ".data.unscanned")]
static STATE: SpinMutex<State> =
    SpinMutex::new(State { line: None, connected: None, spurious: 0, armed: None });
/// The upper halves of the boot core's 32-bit counters.
static UPPER: [AtomicU32; 31] = [const { AtomicU32::new(0) }; _];

fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    without_interrupts(|| work(&mut STATE.lock()))
}

/// Finds the line. The PMU is not touched until a test needs it, so that a hang there is named.
pub(crate) fn discover(board: Board<'_>) {
    if PMU_INTERRUPT && board.gic().is_some() {
        let line = board.pmu_interrupt(affinity());
        with_state(|state| state.line = line);
    }
}

/// Enables the line, and tries it once by setting a flag. The PMU has to be enabled.
pub(crate) fn connect() -> Result<(), NoInterrupt> {
    if !PMU_INTERRUPT {
        return Err(NoInterrupt::NoRoom);
    } else if !is_boot_core() {
        return Err(NoInterrupt::OtherCore);
    }
    let (line, known) = with_state(|state| (state.line, state.connected));
    let line = line.ok_or(NoInterrupt::NoLine)?;
    let works = known.unwrap_or_else(|| {
        let flag = Counter::Cycles.mask();
        let came = interrupts::enable(line).is_ok() && {
            PMINTENSET_EL1.set(flag);
            PMOVSSET_EL0.set(flag);
            wait_until(Duration::from_micros(200), || !Counter::Cycles.has_overflowed())
        };
        PMINTENCLR_EL1.set(flag);
        with_state(|state| *state.connected.insert(came))
    });
    works.then_some(()).ok_or(NoInterrupt::Silent(line.id))
}

/// Sets all 64 bits of a stopped counter.
pub(crate) fn write_extended(counter: Counter, value: u64) {
    counter.write(value);
    if let Counter::Event(number) = counter {
        UPPER[usize::from(number)].store((value >> 32) as u32, Relaxed);
    }
}

/// All 64 bits of a stopped counter, with a wrap that the handler has not seen.
pub(crate) fn read_extended(counter: Counter) -> u64 {
    without_interrupts(|| match counter {
        Counter::Event(number) if counter.is_narrow() => {
            let upper = UPPER[usize::from(number)].load(Relaxed);
            u64::from(upper.wrapping_add(counter.has_overflowed().into())) << 32 | counter.read()
        }
        _ => counter.read(),
    })
}

/// The counter that is armed on this core.
pub(crate) fn taken() -> Option<Counter> {
    let armed = || with_state(|state| state.armed.as_ref().map(|armed| armed.counter));
    (PMU_INTERRUPT && is_boot_core()).then(armed).flatten()
}

/// Arms a counter of instructions, or the cycle counter, with an action. Once it is started, it overflows
/// after `count`.
#[inline(never)]
pub(crate) fn arm(counter: Counter, count: u64, action: Action) {
    counter.prepare(Event::INST_RETIRED, Levels::El0AndEl1, 0);
    write_extended(counter, count.wrapping_neg());
    with_state(|state| state.armed = Some(Armed { counter, action }));
    PMINTENSET_EL1.set(counter.mask());
}

/// Stops the counter that was armed, if one was, and returns it with its action.
#[inline(never)]
pub(crate) fn disarm() -> Option<Armed> {
    with_state(|state| {
        state.armed.take().inspect(|Armed { counter, .. }| {
            counter.stop();
            PMINTENCLR_EL1.set(counter.mask());
        })
    })
}

/// Handles the interrupt `id`, if it is the PMU's.
pub(crate) fn handle(id: u32, at: Interrupted) -> bool {
    let mut state = STATE.lock();
    if !PMU_INTERRUPT || state.line.is_none_or(|line| line.id != id) {
        return false;
    }
    // Nothing counts while an action does its work.
    let control = PMCR_EL0.get();
    PMCR_EL0.set(control & !Control::E::SET.value);
    let flags = PMOVSCLR_EL0.get() & PMINTENSET_EL1.get();
    PMOVSCLR_EL0.set(flags);
    for (number, upper) in UPPER.iter().enumerate() {
        upper.store(upper.load(Relaxed).wrapping_add((flags >> number & 1) as u32), Relaxed);
    }
    let armed = state.armed.as_mut().filter(|armed| flags & armed.counter.mask() != 0);
    if let Some(Armed { counter, action }) = armed {
        match action {
            Action::Mark(mark) => _ = mark.get_or_insert((at, counter.read())),
            Action::Sample(sampler) => counter.write(sampler.take(at).wrapping_neg()),
            Action::Stop(stop_after) => stop_after.check(read_extended(*counter), at),
        }
    }
    PMCR_EL0.set(control);
    state.spurious = if flags == 0 { state.spurious + 1 } else { 0 };
    state.spurious < MAX_SPURIOUS
}
