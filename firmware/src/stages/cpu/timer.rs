//! The core's timer, and its interrupt. That is the physical timer, but for after entry at EL1: the
//! boot protocol then grants only the virtual one, and a trap of the other may never return.

use aarch64_cpu::registers::{
    CNTP_CTL_EL0, CNTP_CVAL_EL0, CNTPCT_EL0, CNTV_CTL_EL0, Readable, Writeable,
};
use firstlight_boot::without_interrupts;
use firstlight_platform::Gic;

use crate::Stop;
use crate::cause::cpu as cause;
use crate::interrupts::{self, Listener};
use crate::prelude::*;
use crate::time::{self, Duration, Instant, alarm};

const DELAY_MICROS: u64 = 200;
const DELAY: Duration = Duration::from_micros(DELAY_MICROS);
/// An emulator or a hypervisor on a busy host may be this late.
const TIMEOUT: Duration = Duration::from_millis(250);

/// A timer that has been set to fire once after `DELAY`.
struct Countdown {
    start: Instant,
    is_physical: bool,
}

impl Countdown {
    fn physical(interrupt: bool) -> Self {
        let start = Instant::now();
        CNTP_CVAL_EL0.set(time::read_counter(|| CNTPCT_EL0.get()) + time::ticks(DELAY));
        CNTP_CTL_EL0
            .write(CNTP_CTL_EL0::ENABLE::SET + CNTP_CTL_EL0::IMASK.val((!interrupt).into()));
        Self { start, is_physical: true }
    }

    /// Also returns a way to ask whether its interrupt has come.
    fn of_the_virtual_timer() -> (Self, fn() -> bool) {
        let start = Instant::now();
        (Self { start, is_physical: false }, alarm::ring_once_at(Instant::after(DELAY)))
    }

    /// The value of its control register.
    fn control(&self) -> u64 {
        if self.is_physical { CNTP_CTL_EL0.get() } else { CNTV_CTL_EL0.get() }
    }

    /// Waits for `event` to happen, which must not be early. Returns how late it was, in nanoseconds.
    /// It does not sleep, since that would use the virtual timer.
    fn expect(&self, event: &str, happened: &dyn Fn() -> bool) -> Result<u64, Stop> {
        let deadline = Instant::deadline(TIMEOUT);
        while !happened() && Instant::now() < deadline {
            time::keep_alive();
            time::idle_briefly();
        }
        let (in_time, waited_ns, read) = (happened(), self.start.elapsed_nanos(), self.control());
        let register = if self.is_physical { "CNTP_CTL_EL0" } else { "CNTV_CTL_EL0" };
        let due_us = DELAY_MICROS;
        ensure!(in_time, cause::TimerLate { event, due_us, waited_ns, register, read });
        ensure!(waited_ns >= 1000 * due_us, cause::TimerEarly { event, due_us, waited_ns });
        Ok(waited_ns - 1000 * due_us)
    }
}

impl Drop for Countdown {
    fn drop(&mut self) {
        if self.is_physical { CNTP_CTL_EL0.set(0) } else { alarm::restore() }
    }
}

register_test!(Test::new("cpu.timer", timer).about("Checks that the core's timer fires on time"));

fn timer(t: &Context<'_>) -> Outcome {
    t.metric("frequency", time::frequency(), "Hz");
    without_interrupts(|| {
        let countdown = match t.entry_level() {
            1 => Countdown::of_the_virtual_timer().0,
            _ => Countdown::physical(false),
        };
        let has_fired = || CNTP_CTL_EL0::ISTATUS.is_set(countdown.control());
        countdown.expect("the timer's ISTATUS", &has_fired).map(drop)
    })
}

register_test!(
    Test::new("cpu.interrupt", interrupt)
        .about("Takes the timer's interrupt through the GIC")
        .on(&[Part::Gic])
        .needs(&["cpu.timer"])
);

fn interrupt(t: &Context<'_>) -> Outcome {
    const EVENT: &str = "the timer's interrupt";
    let (board, is_physical) = (t.board(), t.entry_level() != 1);
    let Some(line) = (if is_physical { board.physical_timer() } else { board.virtual_timer() })
    else {
        skip!("the device tree gives the timer no interrupt on the GIC");
    };
    let version: u32 = if matches!(board.gic(), Some(Gic::V2 { .. })) { 2 } else { 3 };
    t.info(format_args!("GICv{version}, INTID {}", line.id));
    let latency = if is_physical {
        let listener = Listener::new(line)?;
        Countdown::physical(true).expect(EVENT, &|| listener.has_arrived())?
    } else {
        interrupts::enable(line)?;
        let (countdown, has_fired) = Countdown::of_the_virtual_timer();
        countdown.expect(EVENT, &has_fired)?
    };
    t.metric("latency", latency, "ns");
    Ok(())
}
