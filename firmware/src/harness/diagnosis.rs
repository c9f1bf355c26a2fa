//! After a test has failed, looks for a cause outside it: in power, clocks, or the DRAM of its buffers.

use core::ops::Range;

use firstlight_boot::abort::Exception;
use firstlight_memtest::{self as memtest, Errors};
use firstlight_platform::Device;
use firstlight_protocol::DeviceRole;
use firstlight_protocol::syndrome::Syndrome;

use super::Devices;
use crate::cause::Cause;
use crate::cause::clock::PllLostLock;
use crate::cause::ddr::BadUnderBuffers;
use crate::cause::harness::{DeviceSError, DeviceSilent, Domain};
use crate::hal::{Clocks, DomainState, Power, Result};
use crate::memory::Dram;
use crate::time::keep_alive;

/// Passes each finding to `report`. `exception` is what ended the test, if one did.
pub(crate) fn check_supplies(
    devices: &Devices,
    exception: Option<Exception>,
    report: &dyn Fn(Cause),
) -> Result<()> {
    let syndrome = Syndrome(exception.map_or(0, |exception| exception.esr));
    if let (Syndrome::SERROR, Some(node)) = (syndrome.class(), devices.last_lent.get()) {
        report(DeviceSError { device: node }.into());
    }
    let mut has_lost_clock = false;
    for slot in devices
        .slots
        .iter()
        .filter(|slot| slot.role == DeviceRole::Clocks && slot.has_passed_a_test)
    {
        let mut clocks = devices.lend::<dyn Clocks>(slot)?;
        for output in 0..clocks.outputs().len() {
            if clocks.has_lost_lock(output) {
                report(PllLostLock { clock: clocks.outputs()[output].name }.into());
                has_lost_clock = true;
            }
        }
    }
    let address = exception.map(|exception| exception.far);
    let Some(address) = address.filter(|_| syndrome.is_bus_error()) else { return Ok(()) };
    let holds_it =
        |node: &Device<'_>| node.regs().flatten().any(|window| window.contains(&address));
    let Some(node) = devices.board.find(holds_it) else { return Ok(()) };
    let domain = devices
        .supply_of(&node, DeviceRole::Power)
        .filter(|domain| domain.provider.has_passed_a_test);
    let state =
        domain.and_then(|it| devices.lend::<dyn Power>(it.provider).ok()?.domain_state(it.id).ok());
    let domain = match state {
        Some(DomainState::Unsettled) => Domain::Unsettled,
        Some(DomainState::Isolated) => Domain::Isolated,
        Some(DomainState::InReset) => Domain::InReset,
        Some(DomainState::Running) if has_lost_clock => Domain::LostClock,
        Some(DomainState::Running) => Domain::Running,
        None => Domain::Unknown,
    };
    report(DeviceSilent { device: node.name(), address, domain }.into());
    Ok(())
}

/// Tests the cells that a test's buffers were in, since this run may not have swept them.
pub(crate) fn check_dram(mut dram: Dram<'_>, spans: &[Range<usize>], report: &dyn Fn(Cause)) {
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
    if let Some(&first) = errors.examples().first() {
        let lines = &errors.by_line(dram.pins);
        report(BadUnderBuffers { count: errors.count(), lines, word: first.into() }.into());
    }
}
