//! How a driver joins the image, and what its constructor is given.

use alloc::boxed::Box;
use alloc::rc::Rc;

use firstlight_boot::mmu::{self, Kind};
use firstlight_platform::Board;
use firstlight_protocol::DeviceRole;
use firstlight_protocol::manifest;

use super::{
    Clocks, Console, DdrController, Device, Interrupt, MatmulEngine, Power, ResetLine, Result,
    Watchdog,
};
use crate::cause::harness as cause;
use crate::cause::{Describe, Writer};
use crate::memory::{Window, cpu_range, map_registers};

/// Makes a driver for a device that is ready to be touched.
pub type Constructor<T> = fn(&Powered<'_>) -> Result<Box<T>>;

/// Which trait a driver offers.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each variant is named after its trait")]
pub enum Role {
    Console(Constructor<dyn Console>),
    Power(Constructor<dyn Power>),
    Clocks(Constructor<dyn Clocks>),
    Ddr(Constructor<dyn DdrController>),
    Matmul(Constructor<dyn MatmulEngine>),
    Watchdog(Constructor<dyn Watchdog>),
}

/// A driver, as [`register_driver!`](crate::register_driver) takes it.
pub struct Driver {
    /// The device-tree `compatible` strings that it serves.
    pub compatible: &'static [&'static str],
    /// What it makes of such a device.
    pub role: Role,
}

impl Role {
    /// The address of the constructor.
    pub(crate) fn code(self) -> *const () {
        match self {
            Self::Console(new) => new as _,
            Self::Power(new) => new as _,
            Self::Clocks(new) => new as _,
            Self::Ddr(new) => new as _,
            Self::Matmul(new) => new as _,
            Self::Watchdog(new) => new as _,
        }
    }
}

impl Driver {
    /// Its line of the ELF file's manifest.
    #[doc(hidden)]
    pub const fn manifest<const N: usize>(&self) -> manifest::Writer<N> {
        let role = match self.role {
            Role::Power(_) => DeviceRole::Power,
            Role::Clocks(_) => DeviceRole::Clocks,
            Role::Ddr(_) => DeviceRole::Ddr,
            Role::Matmul(_) => DeviceRole::Accelerator,
            Role::Console(_) | Role::Watchdog(_) => DeviceRole::Other,
        };
        let line = manifest::Writer::EMPTY.fields(manifest::ROLE, &[role.label()]);
        line.fields(manifest::COMPATIBLE, self.compatible).end()
    }
}

#[doc(hidden)]
#[linkme::distributed_slice]
pub static FIRSTLIGHT_DRIVERS: [Driver];

/// Adds a [`Driver`](crate::hal::Driver) to the image, from any crate. Its constructor runs when a
/// test first asks for that role, and again after a test was abandoned.
///
/// ```no_run
/// use firstlight_firmware::hal::prelude::*;
///
/// register_structs! {
///     Registers {
///         (0x0 => running: ReadOnly<u32>),
///         (0x4 => restart: WriteOnly<u32>),
///         (0x8 => @END),
///     }
/// }
///
/// struct Dog(&'static Registers);
///
/// register_driver!(&["acme,watchdog"], Role::Watchdog(new));
///
/// fn new(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
///     // SAFETY: the node is compatible with this layout.
///     Ok(Box::new(Dog(unsafe { device.registers(0)? })))
/// }
///
/// impl Watchdog for Dog {
///     fn is_running(&self) -> bool {
///         self.0.running.get() != 0
///     }
///
///     fn feed(&self) {
///         self.0.restart.set(1);
///     }
/// }
/// ```
#[macro_export]
macro_rules! register_driver {
    ($compatible:expr, $role:expr) => {
        const _: () = {
            #[$crate::private::linkme::distributed_slice($crate::hal::FIRSTLIGHT_DRIVERS)]
            #[linkme(crate = $crate::private::linkme)]
            static DRIVER: $crate::hal::Driver =
                $crate::hal::Driver { compatible: $compatible, role: $role };

            #[used]
            #[unsafe(link_section = ".firstlight.manifest")]
            static MANIFEST: [u8; DRIVER.manifest::<0>().length] = DRIVER.manifest().bytes;
        };
    };
}

/// What the drivers for a device offer, from its most specific `compatible` string on.
pub(crate) fn roles_of(device: &Device<'static>) -> impl Iterator<Item = Role> + use<> {
    device.strings("compatible").flat_map(|compatible| {
        let drivers =
            FIRSTLIGHT_DRIVERS.iter().filter(move |driver| driver.compatible.contains(&compatible));
        drivers.map(|driver| driver.role)
    })
}

/// A device whose power domain and clock are on. Only the harness makes one, so no driver exists
/// before its hardware can answer.
pub struct Powered<'a> {
    pub(crate) board: Board<'static>,
    /// Its node in the device tree.
    pub node: &'a Device<'static>,
    /// Its reset, if software can apply that.
    pub reset: Option<Rc<dyn ResetLine>>,
}

/// A node lacks something that its driver needs.
pub struct BadNode(cause::BadNode<'static>);
firstlight_protocol::error_with_cause!(BadNode);

impl Describe for BadNode {
    fn describe(&self, writer: &mut Writer<'_>) {
        self.0.describe(writer);
    }
}

impl Powered<'_> {
    /// The error for a property that is missing or makes no sense.
    pub fn lacks(&self, property: &'static str) -> BadNode {
        BadNode(cause::BadNode { node: self.node.name(), property })
    }

    /// Maps one entry of `reg` as a block of registers.
    ///
    /// # Safety
    ///
    /// `T` is the layout of that block, and is made of `tock-registers` types.
    pub unsafe fn registers<T>(&self, index: usize) -> Result<&'static T> {
        let start = cpu_range(&self.node.reg(index).ok_or(self.lacks("reg"))?).start;
        // SAFETY: as the caller says; the device tree gives the address.
        unsafe { map_registers(start) }
    }

    /// Maps one entry of `reg` as the device's own memory.
    ///
    /// # Safety
    ///
    /// It is only memory: no write there can start DMA, and no Rust object lives in it.
    pub unsafe fn window(&self, index: usize) -> Result<Window<'static>> {
        let range = self.node.reg(index).ok_or(self.lacks("reg"))?;
        mmu::map(cpu_range(&range), Kind::Device)?;
        // SAFETY: it is mapped for good, and `map` has refused any part of the image.
        Ok(unsafe { Window::new(range) })
    }

    /// One of the device's interrupts, if it goes to the GIC.
    pub fn interrupt(&self, index: usize) -> Option<Interrupt> {
        self.board.interrupt(self.node, index)
    }
}
