//! One device in one role, and its driver once a test has asked for that.

use alloc::boxed::Box;
use core::cell::{Cell, RefCell};

use firstlight_platform::Device;
use firstlight_protocol::DeviceRole;

use super::Part;
use crate::hal::{Clocks, DdrController, MatmulEngine, Power, Powered, Result, Role};

/// What a run has learnt about one controller's DRAM, or that of `/memory`.
#[derive(Clone, Copy, Default)]
pub(super) struct MemoryCoverage {
    /// Its first address.
    pub start: u64,
    /// How many bytes there are, once a test has asked for any.
    pub present: Option<u64>,
    /// How many of those are free.
    pub free: u64,
    /// The distinct bytes whose cells were tested.
    pub tested: u64,
}

pub(super) struct Slot {
    pub node: Device<'static>,
    pub role: DeviceRole,
    constructor: Option<Role>,
    pub driver: RefCell<Option<AnyDriver>>,
    /// Whether it has been through a test that passed, and so is safe to touch.
    pub has_passed_a_test: bool,
    /// For a DDR controller.
    pub memory: Cell<MemoryCoverage>,
}

/// The trait of a role, as a `dyn` type.
pub(super) trait RoleTrait {
    /// What a board without such a device lacks.
    const PART: Part;
    const ROLE: DeviceRole;
    fn of(driver: &mut AnyDriver) -> Option<&mut Self>;
}

macro_rules! roles {
    ($($role:ident: $constructor:ident, $part:ident, $driver:ty;)*) => {
        pub(super) enum AnyDriver {
            $($role(Box<$driver>),)*
        }

        $(impl RoleTrait for $driver {
            const PART: Part = Part::$part;
            const ROLE: DeviceRole = DeviceRole::$role;

            fn of(driver: &mut AnyDriver) -> Option<&mut Self> {
                if let AnyDriver::$role(driver) = driver { Some(&mut **driver) } else { None }
            }
        })*

        impl Slot {
            /// `None` for a console or a watchdog, which serve the harness and have no tests.
            pub(super) fn new(node: &Device<'static>, constructor: Option<Role>) -> Option<Self> {
                let role = match constructor {
                    $(Some(Role::$constructor(_)) => DeviceRole::$role,)*
                    None => DeviceRole::Other,
                    _ => return None,
                };
                let (node, driver, memory) = (node.clone(), RefCell::new(None), Cell::default());
                Some(Self { node, role, constructor, driver, has_passed_a_test: false, memory })
            }

            pub(super) fn new_driver(&self, device: &Powered<'_>) -> Result<AnyDriver> {
                match self.constructor {
                    $(Some(Role::$constructor(new)) => new(device).map(AnyDriver::$role),)*
                    _ => unreachable!(),
                }
            }
        }
    };
}

roles! {
    Power: Power, Power, dyn Power;
    Clocks: Clocks, Clocks, dyn Clocks;
    Ddr: Ddr, DdrController, dyn DdrController;
    Accelerator: Matmul, MatmulEngine, dyn MatmulEngine;
}

impl Slot {
    /// Whether it is one of the devices that `part` stands for.
    pub(super) fn is(&self, part: Part) -> bool {
        match part {
            Part::Compatible(compatible) => self.node.is_compatible(compatible),
            _ => part.role() == Some(self.role),
        }
    }

    /// The ID that `consumer` has in this power or clock controller, if this is its provider.
    pub(super) fn id_of(&self, consumer: &Device<'_>) -> Option<usize> {
        let mut cells = consumer.cells(match self.role {
            DeviceRole::Power => "power-domains",
            DeviceRole::Clocks => "clocks",
            _ => return None,
        });
        let phandle = self.node.cells("phandle").next()?;
        (cells.next()? == phandle).then(|| cells.next().unwrap_or(0) as usize)
    }
}
