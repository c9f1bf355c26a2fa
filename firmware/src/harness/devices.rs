//! The board's devices. The harness owns them, switches them on in order, and lends them to tests.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell, RefMut};

use firstlight_boot::{Handover, layout};
use firstlight_platform::{Board, Claim, Device};

use super::coverage::MemoryCoverage;
use super::integrity::{Integrity, addresses};

use crate::cause::harness::{DriverInUse, OnDevice};
use crate::hal::{
    self, Clocks, Constructor, DdrController, MatmulEngine, Power, Powered, Result, Role,
};

/// Hardware that a test can be about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// A device with a [`Power`] driver.
    Power,
    /// A device with a [`Clocks`] driver.
    Clocks,
    /// A device with a [`DdrController`] driver.
    DdrController,
    /// DRAM: a controller's, or a `/memory` node.
    Dram,
    /// A device with a [`MatmulEngine`] driver.
    MatmulEngine,
    /// A GICv2 or GICv3.
    Gic,
    /// A device with this `compatible` string.
    Compatible(&'static str),
}

/// The board lacks a part.
#[derive(Clone, Copy, thiserror::Error)]
pub(crate) struct Lack(Part);
firstlight_boot::debug_as_display!(Lack);

impl core::fmt::Display for Lack {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("the device tree has no ")?;
        f.write_str(match self.0 {
            Part::Power => "power controller with a driver",
            Part::Clocks => "clock controller with a driver",
            Part::DdrController => "DDR controller with a driver",
            Part::Dram => "memory",
            Part::MatmulEngine => "accelerator with a driver",
            Part::Gic => "GIC",
            Part::Compatible(compatible) => compatible,
        })
    }
}

/// The first device of one role, if there is any, and its driver once a test has asked for it.
pub(crate) struct Slot<T: ?Sized> {
    part: Part,
    found: Option<(Device<'static>, Constructor<T>)>,
    driver: RefCell<Option<Box<T>>>,
    /// Whether it has been through a test that passed, and so is safe to touch.
    pub proven: bool,
}

impl<T: ?Sized> Slot<T> {
    fn find(board: Board<'static>, part: Part, pick: fn(Role) -> Option<Constructor<T>>) -> Self {
        let found = board
            .find_map(|node| hal::roles_of(node).find_map(pick).map(|new| (node.clone(), new)));
        Self { part, found, driver: RefCell::new(None), proven: false }
    }

    pub(crate) fn node(&self) -> core::result::Result<&Device<'static>, Lack> {
        self.found.as_ref().map(|(node, _)| node).ok_or(Lack(self.part))
    }

    /// The ID that `consumer` has in this provider, by its `property`.
    pub(crate) fn id_of(&self, consumer: &Device<'_>, property: &str) -> Option<usize> {
        let (mut cells, phandle) =
            (consumer.cells(property), self.node().ok()?.cells("phandle").next()?);
        (cells.next()? == phandle).then(|| cells.next().unwrap_or(0) as usize)
    }

    fn forget(&mut self) {
        core::mem::forget(core::mem::take(&mut self.driver));
    }
}

pub(crate) struct Devices {
    pub board: Board<'static>,
    pub handover: Handover,
    /// Whether what the loader left in the caches has been written back.
    pub caches_are_clean: Cell<bool>,
    pub power: Slot<dyn Power>,
    pub clocks: Slot<dyn Clocks>,
    pub ddr: Slot<dyn DdrController>,
    pub engine: Slot<dyn MatmulEngine>,
    /// The memory that no test may write to.
    pub claims: Vec<Claim<'static>>,
    pub memory_coverage: Cell<MemoryCoverage>,
    pub integrity: Integrity,
    /// The node whose driver the running test took last.
    pub last_lent: Cell<Option<&'static str>>,
}

impl Devices {
    pub(crate) fn discover(board: Board<'static>, handover: Handover) -> Self {
        let device_tree = handover.device_tree;
        macro_rules! slot {
            ($part:ident, $role:ident) => {
                Slot::find(board, Part::$part, |role| {
                    if let Role::$role(new) = role { Some(new) } else { None }
                })
            };
        }
        let mut claims = crate::config::reserved_memory(&board);
        for (owner, range) in
            [("the image", layout::image()), ("the device tree", addresses(device_tree))]
        {
            claims.push(Claim::new(range.start as u64..range.end as u64, owner));
        }
        Self {
            board,
            handover,
            caches_are_clean: Cell::new(false),
            power: slot!(Power, Power),
            clocks: slot!(Clocks, Clocks),
            ddr: slot!(DdrController, Ddr),
            engine: slot!(MatmulEngine, Matmul),
            claims,
            memory_coverage: Cell::default(),
            integrity: Integrity::new(device_tree),
            last_lent: Cell::new(None),
        }
    }

    pub(crate) fn lacks(&self, part: Part) -> Option<Lack> {
        let present = match part {
            Part::Power => self.power.found.is_some(),
            Part::Clocks => self.clocks.found.is_some(),
            Part::DdrController => self.ddr.found.is_some(),
            Part::Dram => self.ddr.found.is_some() || !self.board.memory().is_empty(),
            Part::MatmulEngine => self.engine.found.is_some(),
            Part::Gic => self.board.gic().is_some(),
            Part::Compatible(compatible) => {
                self.board.find(|node| node.is_compatible(compatible)).is_some()
            }
        };
        (!present).then_some(Lack(part))
    }

    /// Whether `node` is the device that the tests of a part use.
    pub(crate) fn is(&self, part: Part, node: &Device<'static>) -> bool {
        let is_node = |found: &Device<'static>| found == node;
        match part {
            Part::Power => self.power.node().is_ok_and(is_node),
            Part::Clocks => self.clocks.node().is_ok_and(is_node),
            Part::DdrController => self.ddr.node().is_ok_and(is_node),
            Part::MatmulEngine => self.engine.node().is_ok_and(is_node),
            Part::Dram | Part::Gic => false,
            Part::Compatible(compatible) => {
                let first = || self.board.find(|node| node.is_compatible(compatible));
                node.is_compatible(compatible) && first().as_ref().is_some_and(is_node)
            }
        }
    }

    /// Power, then the clock, then isolation and reset. A supply without a driver is taken to be on.
    pub(crate) fn switch_on<'a>(&self, node: &'a Device<'static>) -> Result<Powered<'a>> {
        self.sequence(node).map_err(|why| match why.is::<hal::Unsupported>() {
            true => why,
            false => OnDevice { device: node.name(), cause: &why }.into(),
        })
    }

    fn sequence<'a>(&self, node: &'a Device<'static>) -> Result<Powered<'a>> {
        let domain = self.power.id_of(node, "power-domains");
        if let Some(domain) = domain {
            self.lend(&self.power)?.power_domain(domain)?;
        }
        if let Some(output) = self.clocks.id_of(node, "clocks") {
            self.lend(&self.clocks)?.ungate(output)?;
        }
        let mut reset = None;
        if let Some(domain) = domain {
            let mut power = self.lend(&self.power)?;
            power.release_domain(domain)?;
            reset = power.reset_line(domain);
        }
        Ok(Powered { board: self.board, node, reset })
    }

    /// The slot's driver, made now if this is its first use.
    pub(crate) fn lend<'a, T: ?Sized>(&self, slot: &'a Slot<T>) -> Result<RefMut<'a, T>> {
        let (node, new) = slot.found.as_ref().ok_or(Lack(slot.part))?;
        let in_use = |_| DriverInUse { device: node.name() };
        let mut driver = slot.driver.try_borrow_mut().map_err(in_use)?;
        let powered = driver.is_none().then(|| self.switch_on(node)).transpose()?;
        self.last_lent.set(Some(node.name()));
        if let Some(powered) = powered {
            *driver = Some(new(&powered)?);
        }
        Ok(RefMut::map(driver, |driver| &mut **driver.as_mut().expect("it has been made")))
    }

    /// Notes that a test has passed.
    pub(crate) fn passed(&mut self) {
        self.power.proven |= self.power.driver.get_mut().is_some();
        self.clocks.proven |= self.clocks.driver.get_mut().is_some();
    }

    /// Has the accelerator's driver, if there is one, stop its DMA.
    pub(crate) fn stop_engine(&mut self) {
        if let Some(engine) = self.engine.driver.get_mut() {
            engine.stop();
        }
    }

    /// Stops the DMA of any device: by a new driver if it is an accelerator, or else by its reset.
    pub(crate) fn stop_dma_of(&self, node: &Device<'static>) -> Result<()> {
        let device = self.switch_on(node)?;
        let accelerator = hal::roles_of(node)
            .find_map(|role| if let Role::Matmul(new) = role { Some(new) } else { None });
        if let Some(new) = accelerator {
            return new(&device).map(|mut engine| engine.stop());
        }
        // A reset of the DDR controller would lose its training.
        let domain = |node| self.power.id_of(node, "power-domains");
        let resets_ddr = self.ddr.node().is_ok_and(|ddr| domain(ddr) == domain(node));
        let reset = device.reset.filter(|_| !resets_ddr);
        reset.ok_or_else(|| alloc::format!("{} has no reset of its own", node.name()))?.pulse()
    }

    /// Lets go of every driver without dropping it. The next test that needs one gets a new one.
    pub(crate) fn forget_drivers(&mut self) {
        self.power.forget();
        self.clocks.forget();
        self.ddr.forget();
        self.engine.forget();
    }
}
