//! The GICv3, on the `arm-gic` crate.

use core::ops::Range;
use core::ptr::{self, NonNull};

use arm_gic::gicv3::{
    GicCpuInterface, GicDistributor, GicRedistributor, GicRedistributorIterator, Group,
    SecureIntGroup,
};
use arm_gic::{IntId, InterruptGroup, Trigger, UniqueMmioPointer};
use firstlight_boot::cores::affinity;
use firstlight_boot::mmu::{self, Kind};
use firstlight_platform::Interrupt;

use super::{Controller, PRIORITY, SPECIAL};
use crate::cpu_range;
use crate::hal::Result;

pub struct GicV3 {
    distributor: GicDistributor<'static>,
    redistributor: GicRedistributor<'static>,
    group: Group,
    /// The address of GICD_ISPENDR0, which the crate does not read.
    pending: usize,
}

fn map<T>(range: &Range<u64>) -> Result<NonNull<T>> {
    mmu::map(cpu_range(range), Kind::Device)?;
    Ok(NonNull::new(ptr::with_exposed_provenance_mut(cpu_range(range).start))
        .ok_or("a GIC at address 0")?)
}

impl GicV3 {
    pub fn new(
        distributor: &Range<u64>,
        redistributors: &Range<u64>,
        secure: bool,
    ) -> Result<Self> {
        let pending = cpu_range(distributor).start + 0x200;
        // SAFETY: the device tree says that a GICv3 is there, and nothing else in the image uses it.
        let (mut distributor, mut redistributors) = unsafe {
            (
                GicDistributor::new(UniqueMmioPointer::new(map(distributor)?)),
                GicRedistributorIterator::new(map(redistributors)?)?,
            )
        };
        let own = redistributors.find(|one| one.typer().core_mpidr() == affinity());
        let mut redistributor = own.ok_or("the GIC has no redistributor for this core")?;
        GicCpuInterface::enable_system_register_el1();
        if secure {
            // Out of reset, the redistributors of a GIC-600 or GIC-700 are off.
            redistributor.power_on();
        }
        // Its only error is that the loader has woken it already.
        let _ = redistributor.mark_core_awake();
        redistributor.configure_default_settings();
        distributor.enable_all_interrupts(false);
        distributor.configure_default_settings();
        if secure {
            distributor.enable_group1_secure(true);
        }
        // SAFETY: clears EOImode, so that ending an interrupt also deactivates it.
        unsafe {
            core::arch::asm!("msr icc_ctlr_el1, xzr", options(nomem, nostack, preserves_flags))
        };
        GicCpuInterface::set_priority_mask(0xff);
        GicCpuInterface::enable_group1(true);
        let group = if secure { Group::Secure(SecureIntGroup::Group1S) } else { Group::Group1NS };
        Ok(Self { distributor, redistributor, group, pending })
    }
}

impl Controller for GicV3 {
    fn enable(&mut self, Interrupt { id, edge }: Interrupt) -> Result<()> {
        let (id, trigger) =
            (IntId::try_from(id)?, if edge { Trigger::Edge } else { Trigger::Level });
        macro_rules! enable_in {
            ($part:expr) => {{
                $part.set_group(id, self.group)?;
                $part.set_interrupt_priority(id, PRIORITY)?;
                $part.set_trigger(id, trigger)?;
                Ok($part.enable_interrupt(id, true)?)
            }};
        }
        if id.is_private() {
            enable_in!(self.redistributor)
        } else {
            self.distributor.set_routing(id, Some(affinity()))?;
            enable_in!(self.distributor)
        }
    }

    fn disable(&mut self, id: u32) {
        // Every ID below SPECIAL is valid, in one part or the other.
        let _ = IntId::try_from(id).map(|id| match id.is_private() {
            true => self.redistributor.enable_interrupt(id, false),
            false => self.distributor.enable_interrupt(id, false),
        });
    }

    fn is_pending(&self, id: u32) -> bool {
        let word = ptr::with_exposed_provenance::<u32>(self.pending + id as usize / 32 * 4);
        // SAFETY: it is in the mapped distributor for any INTID below 1024, and a read has no effect.
        let word = unsafe { word.read_volatile() };
        word >> (id % 32) & 1 != 0
    }

    fn take(&mut self, handle: &mut dyn FnMut(&mut dyn Controller, u32)) {
        GicCpuInterface::handle_interrupt(InterruptGroup::Group1, |id| {
            if id.raw_value() < SPECIAL {
                handle(self, id.raw_value());
            }
        });
    }
}
