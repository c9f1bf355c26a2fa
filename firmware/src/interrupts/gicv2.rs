//! The GICv2. The `arm-gic` crate's driver for it cannot route an SPI to a core.

use alloc::boxed::Box;
use core::ops::Range;
use core::sync::atomic::{AtomicU8, Ordering::SeqCst};

use aarch64_cpu::asm::barrier::{SY, dsb};
use firstlight_platform::Interrupt;
use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::register_structs;

use super::doorbell::{self, Doorbell};
use super::register::Register;
use super::{Controller, PRIORITY, SPECIAL, not_enabled};
use crate::config;
use crate::memory::{cpu_address, map_registers};
use crate::outcome::Result;

register_structs! {
    Distributor {
        (0x000 => control: Register<u32>),
        (0x004 => kind: Register<u32>),
        (0x008 => _identity),
        (0x080 => group: [Register<u32>; 32]),
        (0x100 => set_enable: [Register<u32>; 32]),
        (0x180 => clear_enable: [Register<u32>; 32]),
        (0x200 => set_pending: [Register<u32>; 32]),
        (0x280 => clear_pending: [Register<u32>; 32]),
        (0x300 => _set_active),
        (0x380 => clear_active: [Register<u32>; 32]),
        (0x400 => priority: [Register<u8>; 1024]),
        (0x800 => targets: [Register<u8>; 1024]),
        (0xc00 => configuration: [Register<u32>; 64]),
        (0xd00 => _implementation),
        (0xf00 => software_interrupt: Register<u32>),
        (0xf04 => @END),
    },
    CpuInterface {
        (0x00 => control: Register<u32>),
        (0x04 => priority_mask: Register<u32>),
        (0x08 => _binary_point),
        (0x0c => acknowledge: Register<u32>),
        (0x10 => end: Register<u32>),
        (0x14 => @END),
    }
}

/// In both control registers: group 0 for Secure software, group 1 for Non-secure software.
const ENABLE_OWN_GROUP: u32 = 1;

#[derive(Clone, Copy)]
pub(crate) struct GicV2 {
    distributor: &'static Distributor,
    cpu: &'static CpuInterface,
    secure: bool,
}

// SAFETY: the registers are at the same addresses for every core.
unsafe impl Send for GicV2 {}

impl GicV2 {
    pub(crate) fn new(
        distributor: &Range<u64>,
        cpu_interface: &Range<u64>,
        secure: bool,
    ) -> Result<Self> {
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
        let gic = Self { distributor, cpu, secure };
        gic.enable_cpu_interface(0xff);
        Ok(gic)
    }

    /// Each core reaches its own at the same address.
    fn enable_cpu_interface(&self, priority_mask: u32) {
        self.cpu.priority_mask.set(priority_mask);
        // The other bits hold the loader's choice of bypass, and EOImode, which has to be 0.
        self.cpu.control.set(self.cpu.control.get() & 0x1e0 | ENABLE_OWN_GROUP);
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
        gic.clear_active[word].set(bit);
        gic.set_enable[word].set(bit);
        match gic.set_enable[word].get() & bit {
            0 => Err(not_enabled(id)),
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

    fn doorbell(&self, _: u64) -> Option<Box<dyn Doorbell>> {
        config::OTHER_CORES
            .then(|| Box::new(CoreDoorbell { gic: *self, target: AtomicU8::new(0) }) as _)
    }
}

struct CoreDoorbell {
    gic: GicV2,
    /// The core's bit among the targets, which only the core itself can read.
    target: AtomicU8,
}

// SAFETY: the registers that it changes are banked for each core, or take a single write.
unsafe impl Sync for CoreDoorbell {}

impl Doorbell for CoreDoorbell {
    fn install(&self) -> Result<()> {
        let mut gic = self.gic;
        gic.distributor.clear_enable[0].set(!0);
        gic.enable_cpu_interface(0);
        self.target.store(gic.distributor.targets[0].get(), SeqCst);
        gic.enable(Interrupt { id: doorbell::SGI, edge: true })
    }

    fn ring(&self) {
        let targets = u32::from(self.target.load(SeqCst)) << 16;
        dsb(SY);
        self.gic.distributor.software_interrupt.set(targets | doorbell::SGI);
    }

    fn listen(&self, on: bool) {
        self.gic.cpu.priority_mask.set(if on { 0xff } else { 0 });
        dsb(SY);
    }

    fn answer(&self) -> bool {
        let (mut gic, mut came) = (self.gic, false);
        gic.take(&mut |_, id| came = id == doorbell::SGI);
        came
    }
}
