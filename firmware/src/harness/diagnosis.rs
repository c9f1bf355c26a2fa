//! After a test has failed, looks for a cause outside it: in power, clocks, or the DRAM of its buffers.

use core::fmt::Arguments;
use core::ops::Range;

use firstlight_boot::abort::Exception;
use firstlight_memtest::{self as memtest, Errors};
use firstlight_platform::Device;
use firstlight_protocol::syndrome::Syndrome;

use super::Devices;
use crate::hal::{DomainState, Result};
use crate::memory::Dram;
use crate::time::keep_alive;

/// Passes each finding to `say`. `exception` is what ended the test, if one did.
pub fn check_supplies(
    devices: &Devices,
    exception: Option<Exception>,
    say: &dyn Fn(Arguments<'_>),
) -> Result<()> {
    let syndrome = Syndrome(exception.map_or(0, |exception| exception.esr));
    if let (Syndrome::SERROR, Some(node)) = (syndrome.class(), devices.last_lent.get()) {
        say(format_args!("the SError came while {node} was the device last taken up"));
    }
    let mut has_lost_clock = false;
    if devices.clocks.proven {
        let mut clocks = devices.lend(&devices.clocks)?;
        for output in 0..clocks.outputs().len() {
            if clocks.has_lost_lock(output) {
                say(format_args!("PLL {} has lost its lock", clocks.outputs()[output].name));
                has_lost_clock = true;
            }
        }
    }
    let address = exception.map(|exception| exception.far);
    let Some(address) = address.filter(|_| syndrome.is_bus_error()) else { return Ok(()) };
    let holds_it =
        |node: &Device<'_>| node.regs().flatten().any(|window| window.contains(&address));
    let Some(node) = devices.board.find(holds_it) else { return Ok(()) };
    let domain = devices.power.id_of(&node, "power-domains").filter(|_| devices.power.proven);
    let state = domain.and_then(|id| devices.lend(&devices.power).ok()?.domain_state(id).ok());
    let why = match state {
        Some(DomainState::Unsettled) => "its power domain is off, or has not settled",
        Some(DomainState::Isolated) => "its power domain is still isolated",
        Some(DomainState::InReset) => "its power domain is in reset",
        Some(DomainState::Running) if has_lost_clock => "its power domain is running",
        Some(DomainState::Running) => {
            "its power domain is running, so it is absent, unclocked or not initialised, or the device tree is wrong"
        }
        None => "it is absent, unpowered, unclocked or in reset, or the device tree is wrong",
    };
    say(format_args!("{} does not answer at {address:#x}: {why}", node.name()));
    Ok(())
}

/// Tests the cells that a test's buffers were in, since this run may not have swept them.
pub fn check_dram(mut dram: Dram<'_>, spans: &[Range<usize>], say: &dyn Fn(Arguments<'_>)) {
    const PIECE: usize = 1 << 20;
    let mut errors = Errors::default();
    for span in spans {
        for start in span.clone().step_by(PIECE) {
            keep_alive();
            memtest::march(
                &mut dram,
                start as u64..span.end.min(start + PIECE) as u64,
                0,
                &mut errors,
            );
        }
    }
    if let Some(first) = errors.examples().first() {
        say(format_args!(
            "the DRAM under its buffers is bad, with {}: {first}",
            errors.describe(dram.pins)
        ));
    }
}
