//! Causes in the reference oscillator, the PLLs and the clock gates.

use super::harness::Wait;

built_in! {
    ClockRate<'a> { "clock " {clock: &'a str} " runs at " {hz: u64} " Hz, expected " {expected_hz: u64} " Hz" }

    OscillatorStopped (oscillator, stopped) {
        "the reference oscillator is not running, since the meter never finished: " {wait: Wait}
    }
    OscillatorWrongRate<'a> (oscillator, wrong_rate) {
        {rate: ClockRate<'a>} ": the oscillator or CNTFRQ_EL0 is wrong"
    }
    TimerMisstated (timer, misstated) {
        "the device tree gives the timer's frequency as " {stated_hz: u64}
        " Hz, but the reference oscillator agrees with the " {cntfrq_hz: u64} " Hz in CNTFRQ_EL0"
    }
    PllNoLock<'a> (pll, no_lock) { "PLL " {clock: &'a str} " did not lock: " {wait: Wait} }
    PllLostLock<'a> (pll, lost_lock) { "PLL " {clock: &'a str} " has lost its lock" }
    PllLockedWhileOff<'a> (pll, locked_while_off) {
        "PLL " {clock: &'a str} " is off, and a bit of its STATUS says otherwise: it reads " {status: u32 as hex}
    }
    PllWrongRate<'a> (pll, wrong_rate) {
        {rate: ClockRate<'a>} ": its PLL or divider is wrong, or it is being throttled"
    }
    PllNoSetting<'a> (pll, no_setting) {
        "no multiplier and divider make " {hz: u64} " Hz for PLL " {clock: &'a str}
    }
    NoSuchOutput (pll, absent) { "there is no clock output " {output: usize} }
    GateStuckOpen<'a> (clock_gate, stuck_open) { "the gate of clock " {clock: &'a str} " is stuck open" }
    GateStuckClosed<'a> (clock_gate, stuck_closed) {
        "the gate of clock " {clock: &'a str} " is stuck closed, or its PLL has stopped"
    }
}
