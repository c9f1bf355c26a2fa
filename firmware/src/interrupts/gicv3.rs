//! The GICv3. The `arm-gic` crate's driver waits without deadlines, and always reads GICR_WAKER.

mod registers;

use alloc::boxed::Box;
use core::ops::Range;

use firstlight_boot::mmu::{self, Kind};
use firstlight_boot::this_core::affinity;
use firstlight_platform::{Interrupt, Redistributors};
use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};

use self::registers::*;
use super::doorbell::{self, Doorbell};
use super::register::Register;
use super::{Controller, FIRST_SHARED, PRIORITY, SPECIAL, WRITE_TIMEOUT, not_enabled};
use crate::cause::harness::GicUnusable;
use crate::config;
use crate::memory::{cpu_address, cpu_range, map_registers};
use crate::outcome::Result;
use crate::time::wait_for;

/// GICR_IIDR of the GIC-600, GIC-600AE and GIC-700, less their revisions.
const WITH_POWER_CONTROL: [u32; 3] = [0x0200_043b, 0x0300_043b, 0x0400_043b];

pub(crate) struct GicV3 {
    distributor: &'static Distributor,
    redistributors: Redistributors,
    own: CoreInterface,
}

// SAFETY: the registers are at the same addresses for every core.
unsafe impl Send for GicV3 {}

/// One core's part of the GIC.
struct CoreInterface {
    redistributor: &'static Redistributor,
    affinity: u64,
    has_waker: bool,
    /// Whether the image was entered at EL3, so that no firmware may have switched it on.
    from_reset: bool,
    /// Whether interrupts go in Secure group 1, and not in Non-secure group 1.
    secure: bool,
}

// SAFETY: other cores only ring it as a doorbell, which takes none of its registers.
unsafe impl Sync for CoreInterface {}
// SAFETY: as for `GicV3`.
unsafe impl Send for CoreInterface {}

impl CoreInterface {
    /// Finds a core's redistributor. The regions are mapped.
    fn find(all: &Redistributors, affinity: u64, from_reset: bool, secure: bool) -> Option<Self> {
        const FRAME: u64 = 64 << 10;
        let packed = affinity >> 8 & 0xff00_0000 | affinity & 0xff_ffff;
        for region in &all.regions {
            let mut at = region.start;
            while at.is_multiple_of(FRAME) && at != 0 && region.end.saturating_sub(at) >= 2 * FRAME
            {
                // SAFETY: the device tree says that a redistributor is there, and it is aligned.
                let redistributor: &Redistributor =
                    unsafe { &*core::ptr::with_exposed_provenance(cpu_address(at)) };
                let kind = redistributor.kind.extract();
                if u64::from(redistributor.affinity.get()) == packed {
                    return Some(Self {
                        redistributor,
                        affinity,
                        has_waker: all.has_waker,
                        from_reset,
                        secure,
                    });
                } else if kind.is_set(RedistributorType::LAST) {
                    break;
                }
                let size =
                    if kind.is_set(RedistributorType::VLPIS) { 4 * FRAME } else { 2 * FRAME };
                at = at.saturating_add(all.stride.unwrap_or(size));
            }
        }
        None
    }

    /// Runs on its own core. Leaves every interrupt of the core off, and its priority mask closed.
    fn initialise(&self) -> Result<()> {
        let gicr = self.redistributor;
        // Out of reset, these are off.
        if self.from_reset && WITH_POWER_CONTROL.contains(&(gicr.identity.get() & 0xff00_0fff)) {
            gicr.power.write(Power::POWER_DOWN::CLEAR);
            wait_for("GICR_PWRR", &gicr.power, Power::POWER_DOWN::CLEAR, WRITE_TIMEOUT)?;
        }
        if self.has_waker && gicr.waker.is_set(Waker::CHILDREN_ASLEEP) {
            gicr.waker.modify(Waker::PROCESSOR_SLEEP::CLEAR);
            wait_for("GICR_WAKER", &gicr.waker, Waker::CHILDREN_ASLEEP::CLEAR, WRITE_TIMEOUT)?;
        }
        gicr.private.clear_enable[0].set(!0);
        let settled = RedistributorControl::WRITE_PENDING::CLEAR;
        wait_for("GICR_CTLR", &gicr.control, settled, WRITE_TIMEOUT)?;
        cpu_interface::initialise();
        Ok(())
    }

    fn enable_in(&self, lines: &Lines, Interrupt { id, edge }: Interrupt) -> Result<()> {
        let (index, word, bit) = (id as usize, id as usize / 32, 1 << (id % 32));
        let change = |register: &Register<u32>, bit: u32, set: bool| {
            register.set(register.get() & !bit | if set { bit } else { 0 })
        };
        change(&lines.group[word], bit, !self.secure);
        if self.secure {
            change(&lines.group_modifier[word], bit, true);
        }
        lines.priority[index].set(PRIORITY);
        change(&lines.configuration[index / 16], 2 << (id % 16 * 2), edge);
        lines.clear_pending[word].set(bit);
        lines.clear_active[word].set(bit);
        lines.set_enable[word].set(bit);
        if lines.set_enable[word].get() & bit == 0 { Err(not_enabled(id)) } else { Ok(()) }
    }
}

impl GicV3 {
    pub(crate) fn new(
        distributor: &Range<u64>,
        redistributors: Redistributors,
        from_reset: bool,
    ) -> Result<Self> {
        use DistributorControl::*;
        // SAFETY: the device tree says that a GICv3 is there.
        let distributor: &Distributor = unsafe { map_registers(cpu_address(distributor.start))? };
        for region in &redistributors.regions {
            mmu::map(cpu_range(region), Kind::Device)?;
        }
        let control = &distributor.control;
        let settle = || wait_for("GICD_CTLR", control, WRITE_PENDING::CLEAR, WRITE_TIMEOUT);
        let secure = from_reset && !control.is_set(ONE_SECURITY_STATE);
        // Affinity routing may be switched on only while no group is enabled.
        if !control.is_set(AFFINITY_ROUTING) {
            control.modify(GROUPS::CLEAR);
            settle()?;
            control.modify(AFFINITY_ROUTING::SET);
            settle()?;
        }
        let words = (distributor.kind.get() & 0x1f) as usize + 1;
        distributor.shared.clear_enable[1..words].iter().for_each(|word| word.set(!0));
        settle()?;
        control.modify(if secure { SECURE_GROUP_1::SET } else { NON_SECURE_GROUP_1::SET });
        settle()?;
        let own = CoreInterface::find(&redistributors, affinity(), from_reset, secure);
        let own =
            own.ok_or(GicUnusable { reason: "the GIC has no redistributor for this core" })?;
        own.initialise()?;
        cpu_interface::let_interrupts_through(true);
        Ok(Self { distributor, redistributors, own })
    }

    fn lines_of(&self, id: u32) -> &'static Lines {
        if id < FIRST_SHARED { &self.own.redistributor.private } else { &self.distributor.shared }
    }
}

impl Controller for GicV3 {
    fn enable(&mut self, interrupt: Interrupt) -> Result<()> {
        if interrupt.id >= FIRST_SHARED {
            self.distributor.route[interrupt.id as usize].set(self.own.affinity);
        }
        self.own.enable_in(self.lines_of(interrupt.id), interrupt)
    }

    fn disable(&mut self, id: u32) {
        self.lines_of(id).clear_enable[id as usize / 32].set(1 << (id % 32));
    }

    fn is_pending(&self, id: u32) -> bool {
        self.distributor.shared.set_pending[id as usize / 32].get() >> (id % 32) & 1 != 0
    }

    fn take(&mut self, handle: &mut dyn FnMut(&mut dyn Controller, u32)) {
        let id = cpu_interface::acknowledge();
        if id < SPECIAL {
            handle(self, id);
            cpu_interface::end(id);
        }
    }

    fn doorbell(&self, affinity: u64) -> Option<Box<dyn Doorbell>> {
        let all = config::OTHER_CORES.then_some(&self.redistributors)?;
        Some(Box::new(CoreInterface::find(all, affinity, self.own.from_reset, self.own.secure)?))
    }
}

impl Doorbell for CoreInterface {
    fn install(&self) -> Result<()> {
        self.initialise()?;
        self.enable_in(&self.redistributor.private, Interrupt { id: doorbell::SGI, edge: true })
    }

    fn ring(&self) {
        cpu_interface::send(doorbell::SGI, self.affinity);
    }

    fn listen(&self, on: bool) {
        cpu_interface::let_interrupts_through(on);
    }

    fn answer(&self) -> bool {
        let id = cpu_interface::acknowledge();
        (id < SPECIAL).then(|| cpu_interface::end(id));
        id == doorbell::SGI
    }
}
