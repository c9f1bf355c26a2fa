//! The GICv2. The `arm-gic` crate's driver for it cannot route an SPI to a core.

use core::ops::Range;

use firstlight_platform::Interrupt;
use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::register_structs;
use tock_registers::registers::{ReadOnly, ReadWrite, WriteOnly};

use super::{Controller, PRIORITY, SPECIAL};
use crate::cpu_address;
use crate::hal::{Result, map_registers};

register_structs! {
    Distributor {
        (0x000 => control: ReadWrite<u32>),
        (0x004 => kind: ReadOnly<u32>),
        (0x008 => _identity),
        (0x080 => group: [ReadWrite<u32>; 32]),
        (0x100 => set_enable: [ReadWrite<u32>; 32]),
        (0x180 => clear_enable: [ReadWrite<u32>; 32]),
        (0x200 => set_pending: [ReadWrite<u32>; 32]),
        (0x280 => clear_pending: [ReadWrite<u32>; 32]),
        (0x300 => _active),
        (0x400 => priority: [ReadWrite<u8>; 1024]),
        (0x800 => targets: [ReadWrite<u8>; 1024]),
        (0xc00 => configuration: [ReadWrite<u32>; 64]),
        (0xd00 => @END),
    },
    CpuInterface {
        (0x00 => control: ReadWrite<u32>),
        (0x04 => priority_mask: ReadWrite<u32>),
        (0x08 => _binary_point),
        (0x0c => acknowledge: ReadOnly<u32>),
        (0x10 => end: WriteOnly<u32>),
        (0x14 => @END),
    }
}

/// In both control registers: group 0 for Secure software, group 1 for Non-secure software.
const ENABLE_OWN_GROUP: u32 = 1;

pub struct GicV2 {
    distributor: &'static Distributor,
    cpu: &'static CpuInterface,
    secure: bool,
}

// SAFETY: the registers are at the same addresses for every core.
unsafe impl Send for GicV2 {}

impl GicV2 {
    pub fn new(distributor: &Range<u64>, cpu_interface: &Range<u64>, secure: bool) -> Result<Self> {
        // SAFETY: the device tree says that a GICv2 is there.
        let (distributor, cpu): (&Distributor, &CpuInterface) = unsafe {
            (
                map_registers(cpu_address(distributor.start))?,
                map_registers(cpu_address(cpu_interface.start))?,
            )
        };
        let words = (distributor.kind.get() & 0x1f) as usize + 1;
        distributor.clear_enable[..words].iter().for_each(|word| word.set(!0));
        distributor.control.set(ENABLE_OWN_GROUP);
        cpu.priority_mask.set(0xff);
        // The other bits hold the loader's choice of bypass, and EOImode, which has to be 0.
        cpu.control.set(cpu.control.get() & 0x1e0 | ENABLE_OWN_GROUP);
        Ok(Self { distributor, cpu, secure })
    }
}

impl Controller for GicV2 {
    fn enable(&mut self, Interrupt { id, edge }: Interrupt) -> Result<()> {
        let (gic, index) = (self.distributor, id as usize);
        let (word, bit) = (index / 32, 1 << (id % 32));
        if self.secure {
            gic.group[word].set(gic.group[word].get() & !bit);
        }
        gic.priority[index].set(PRIORITY);
        // The first targets are banked, and read as the mask of the core that asks.
        gic.targets[index].set(gic.targets[0].get());
        let (configuration, edge_bit) = (&gic.configuration[index / 16], 2 << (id % 16 * 2));
        configuration.set(configuration.get() & !edge_bit | if edge { edge_bit } else { 0 });
        gic.clear_pending[word].set(bit);
        gic.set_enable[word].set(bit);
        match gic.set_enable[word].get() & bit {
            0 => Err(alloc::format!(
                "the GIC does not let INTID {id} be enabled: it is absent, or Secure"
            )
            .into()),
            _ => Ok(()),
        }
    }

    fn disable(&mut self, id: u32) {
        self.distributor.clear_enable[id as usize / 32].set(1 << (id % 32));
    }

    fn is_pending(&self, id: u32) -> bool {
        self.distributor.set_pending[id as usize / 32].get() >> (id % 32) & 1 != 0
    }

    fn take(&mut self, handle: &mut dyn FnMut(&mut dyn Controller, u32)) {
        let acknowledged = self.cpu.acknowledge.get();
        let id = acknowledged & 0x3ff;
        if id < SPECIAL {
            handle(self, id);
            self.cpu.end.set(acknowledged);
        }
    }
}
