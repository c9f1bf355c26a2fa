//! The power management unit: the NPU's domains, and the idle requests that cut their buses off.

use firstlight_platform::Board;

use super::{bits, block, write_masked};
use crate::cause::harness::Wait;
use crate::cause::power::DomainUnsettled;
use crate::cause::rk3588::{DomainMemoryStuck, StillIdle};
use crate::hal::prelude::*;
use crate::time::sleep;

const TIMEOUT: Duration = Duration::from_millis(10);
/// From the switches being on until the memory may be switched.
const CHAIN_TIME: Duration = Duration::from_micros(60);
/// The domain that all cores are in, by its number in the device tree.
const NPU: usize = 8;
/// Its bit in the power gate and in the gate status.
const NPU_BIT: u32 = 1 << 1;

register_structs! {
    pub(crate) Pmu {
        (0x000 => _before_idle),
        (0x10c => idle_request: ReadWrite<u32>),
        (0x110 => _before_acknowledged),
        (0x118 => idle_acknowledged: ReadOnly<u32>),
        (0x11c => _before_state),
        (0x120 => is_idle: ReadOnly<u32>),
        (0x124 => _before_gate),
        (0x14c => power_gate: ReadWrite<u32>),
        (0x150 => _before_status),
        (0x180 => is_gated: ReadOnly<u32>),
        (0x184 => _before_memory),
        (0x1a0 => memory_gate: ReadWrite<u32>),
        (0x1a4 => _before_chain),
        (0x1f0 => is_chain_on: ReadOnly<u32>),
        (0x1f4 => _before_memory_status),
        (0x1f8 => is_memory_off: ReadOnly<u32>),
        (0x1fc => _before_repair),
        (0x290 => is_repaired: ReadOnly<u32>),
        (0x294 => @END),
    }
}

/// The domain of one core, and its bits. Core 0's, NPUTOP, is the parent of the other two.
struct Domain {
    id: usize,
    gate: u32,
    memory: u32,
    repaired: u32,
    idle: u32,
}

impl Domain {
    fn of(core: usize) -> Self {
        let [gate, memory, repaired, idle] = [3, 11, 2, 1].map(|first| 1 << (first + core));
        Self { id: NPU + 1 + core, gate, memory, repaired, idle }
    }
}

fn wait(
    name: &'static str,
    register: &ReadOnly<u32>,
    mask: u32,
    is_set: bool,
) -> core::result::Result<(), Wait> {
    wait_for(name, register, bits(mask, is_set), TIMEOUT).map_err(|timeout| timeout.0)
}

impl Pmu {
    pub(crate) fn of(board: Board<'static>) -> Result<&'static Self> {
        // SAFETY: such a node has this layout.
        unsafe { block(board, "rockchip,rk3588-pmu") }
    }

    /// Switches on the domain that all cores are in. Returns whether it was on already.
    pub(crate) fn power_npu(&self) -> Result<bool> {
        let was_on = self.is_gated.get() & NPU_BIT == 0;
        if !was_on {
            write_masked(&self.power_gate, bits(NPU_BIT, false));
            wait("PWR_GATE_STS", &self.is_gated, NPU_BIT, false)
                .map_err(|wait| DomainUnsettled { domain: NPU, wait })?;
        }
        Ok(was_on)
    }

    /// Switches on a core's domain, whose parents are on. Returns whether it was on already.
    pub(crate) fn power_core(&self, core: usize) -> Result<bool> {
        let domain = Domain::of(core);
        let was_on = self.is_repaired.get() & domain.repaired != 0;
        if !was_on {
            let was_memory_on = self.is_memory_off.get() & domain.memory == 0;
            write_masked(&self.power_gate, bits(domain.gate, false));
            let unsettled = |wait| DomainUnsettled { domain: domain.id, wait };
            if was_memory_on {
                wait("PWR_CHAIN_STS", &self.is_chain_on, domain.memory, true).map_err(unsettled)?;
                self.restart_memory(&domain)
                    .map_err(|wait| DomainMemoryStuck { domain: domain.id, wait })?;
            }
            wait("BISR_STS", &self.is_repaired, domain.repaired, true).map_err(unsettled)?;
        }
        Ok(was_on)
    }

    /// A memory that stayed on while its domain was off has to be switched off and on.
    fn restart_memory(&self, domain: &Domain) -> core::result::Result<(), Wait> {
        sleep(CHAIN_TIME);
        [true, false].into_iter().try_for_each(|is_off| {
            write_masked(&self.memory_gate, bits(domain.gate, is_off));
            wait("PWR_MEM_STS", &self.is_memory_off, domain.memory, is_off)
        })
    }

    /// Connects a core that is on to the bus.
    pub(crate) fn release_idle(&self, core: usize) -> Result<()> {
        let Domain { id, idle, .. } = Domain::of(core);
        write_masked(&self.idle_request, bits(idle, false));
        wait("BUS_IDLE_ACK", &self.idle_acknowledged, idle, false)
            .and_then(|()| wait("BUS_IDLE_STS", &self.is_idle, idle, false))
            .map_err(|wait| StillIdle { domain: id, wait }.into())
    }

    /// Whether a core and its parents are on, and connected to the bus.
    pub(super) fn is_up(&self, core: usize) -> bool {
        let is_up = |it: Domain| {
            self.is_repaired.get() & it.repaired != 0 && self.is_idle.get() & it.idle == 0
        };
        self.is_gated.get() & NPU_BIT == 0 && is_up(Domain::of(0)) && is_up(Domain::of(core))
    }
}
