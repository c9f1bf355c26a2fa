//! The board's devices. The harness owns them, switches them on in order, and lends them to tests.

use alloc::vec::Vec;
use core::cell::{Cell, RefMut};

use firstlight_boot::{Handover, layout};
use firstlight_platform::{Board, Claim, Device};
use firstlight_protocol::{DeviceRole, MAX_DEVICES};

use super::integrity::{Integrity, addresses};
use super::part::{Lack, Part};
use super::slot::{AnyDriver, MemoryCoverage, RoleTrait, Slot};
use super::{FIRSTLIGHT_TESTS, Test};
use crate::cause::harness::{DriverInUse, OnDevice};
use crate::config;
use crate::hal::{self, Clocks, Power, Powered, Result, Role};
use crate::time::{Duration, wait_until};

const STOP_TIMEOUT: Duration = Duration::from_millis(10);

pub(crate) struct Devices {
    pub board: Board<'static>,
    pub handover: Handover,
    /// The DDR controllers for whose DRAM all that the loader left in the caches has been written back.
    pub cleaned_from_caches: Cell<u64>,
    /// In the order of the device tree.
    pub(super) slots: Vec<Slot>,
    /// The slots that the running test gets when it asks for a role, with a bit for each.
    pub given: u64,
    /// The memory that no test may write to.
    pub claims: Vec<Claim<'static>>,
    /// For a board without a DDR controller.
    pub(super) memory: Cell<MemoryCoverage>,
    /// Whether a test has had the size of all the DRAM.
    pub has_sized_memory: Cell<bool>,
    pub integrity: Integrity,
    /// The node whose driver the running test took last.
    pub last_lent: Cell<Option<&'static str>>,
}

/// A power domain, or the output of a clock controller.
pub(super) struct Supply<'a> {
    pub provider: &'a Slot,
    pub id: usize,
}

impl Devices {
    pub(crate) fn discover(board: Board<'static>, handover: Handover) -> Self {
        let device_tree = handover.device_tree;
        let mut slots = Vec::<Slot>::new();
        board.for_each(|node| {
            let first = if config::SEVERAL_DEVICES { slots.len() } else { 0 };
            for slot in hal::roles_of(node).filter_map(|role| Slot::new(node, Some(role))) {
                // In each role, the driver for the most specific `compatible` string comes first.
                let is_new = slots.iter().skip(first).all(|other| other.role != slot.role);
                if is_new && slots.len() < MAX_DEVICES {
                    slots.push(slot);
                }
            }
            let asks_for_it = |test: &Test| {
                matches!(test.parts, [Part::Compatible(it), ..] if node.is_compatible(it))
                    && test.for_each == Some(DeviceRole::Other)
            };
            let has_room = config::SEVERAL_DEVICES && slots.len() == first && first < MAX_DEVICES;
            if has_room && FIRSTLIGHT_TESTS.iter().any(asks_for_it) {
                slots.extend(Slot::new(node, None));
            }
        });
        let mut claims = config::reserved_memory(&board);
        for (owner, range) in
            [("the image", layout::image()), ("the device tree", addresses(device_tree))]
        {
            claims.push(Claim::new(range.start as u64..range.end as u64, owner));
        }
        Self {
            board,
            handover,
            cleaned_from_caches: Cell::new(0),
            slots,
            given: 0,
            claims,
            memory: Cell::default(),
            has_sized_memory: Cell::new(false),
            integrity: Integrity::new(device_tree),
            last_lent: Cell::new(None),
        }
    }

    /// The slots that are `wanted`, with a bit for each.
    pub(super) fn bits(&self, wanted: &dyn Fn(&Slot) -> bool) -> u64 {
        self.slots.iter().rfold(0, |bits, slot| bits << 1 | u64::from(wanted(slot)))
    }

    pub(super) fn in_role(&self, role: DeviceRole) -> u64 {
        self.bits(&|slot| slot.role == role)
    }

    pub(super) fn each(&self, bits: u64) -> impl Iterator<Item = &Slot> {
        self.slots
            .iter()
            .enumerate()
            .filter(move |(at, _)| bits >> at & 1 != 0)
            .map(|(_, slot)| slot)
    }

    /// The device that the running test gets in a role.
    pub(super) fn given(&self, role: DeviceRole) -> Option<&Slot> {
        self.each(self.given).find(|slot| slot.role == role)
    }

    /// What is known of the DRAM that the running test gets.
    pub(super) fn given_memory(&self) -> &Cell<MemoryCoverage> {
        self.given(DeviceRole::Ddr).map_or(&self.memory, |slot| &slot.memory)
    }

    pub(crate) fn lacks(&self, part: Part) -> Option<Lack> {
        let present = match part {
            Part::Gic => self.board.gic().is_some(),
            Part::Compatible(compatible) => {
                self.board.find(|node| node.is_compatible(compatible)).is_some()
            }
            _ => {
                self.slots.iter().any(|slot| slot.is(part))
                    || (part == Part::Dram && !self.board.memory().is_empty())
            }
        };
        (!present).then_some(Lack(part))
    }

    /// The power domain or the clock of a node, if its controller has a driver.
    pub(super) fn supply_of(&self, node: &Device<'_>, role: DeviceRole) -> Option<Supply<'_>> {
        let mut providers = self.slots.iter().filter(|slot| slot.role == role);
        providers.find_map(|provider| Some(Supply { provider, id: provider.id_of(node)? }))
    }

    /// Power, then the clock, then isolation and reset. A supply without a driver is taken to be on.
    pub(crate) fn switch_on<'a>(&self, node: &'a Device<'static>) -> Result<Powered<'a>> {
        self.sequence(node).map_err(|why| match why.is::<hal::Unsupported>() {
            true => why,
            false => OnDevice { device: node.name(), cause: &why }.into(),
        })
    }

    fn sequence<'a>(&self, node: &'a Device<'static>) -> Result<Powered<'a>> {
        let domain = self.supply_of(node, DeviceRole::Power);
        if let Some(Supply { provider, id }) = domain {
            self.lend::<dyn Power>(provider)?.power_domain(id)?;
        }
        if let Some(Supply { provider, id }) = self.supply_of(node, DeviceRole::Clocks) {
            self.lend::<dyn Clocks>(provider)?.ungate(id)?;
        }
        let mut reset = None;
        if let Some(Supply { provider, id }) = domain {
            let mut power = self.lend::<dyn Power>(provider)?;
            power.release_domain(id)?;
            reset = power.reset_line(id);
        }
        Ok(Powered { board: self.board, node, reset })
    }

    /// The slot's driver, made now if this is its first use.
    fn lend_any<'a>(&self, slot: &'a Slot) -> Result<RefMut<'a, Option<AnyDriver>>> {
        let in_use = |_| DriverInUse { device: slot.node.name() };
        let mut driver = slot.driver.try_borrow_mut().map_err(in_use)?;
        let powered = driver.is_none().then(|| self.switch_on(&slot.node)).transpose()?;
        self.last_lent.set(Some(slot.node.name()));
        if let Some(powered) = powered {
            *driver = Some(slot.new_driver(&powered)?);
        }
        Ok(driver)
    }

    /// The driver of a slot whose role is that of `T`.
    pub(super) fn lend<'a, T: RoleTrait + ?Sized>(&self, slot: &'a Slot) -> Result<RefMut<'a, T>> {
        let driver = self.lend_any(slot)?;
        Ok(RefMut::map(driver, |it| it.as_mut().and_then(T::of).expect("it has that role")))
    }

    /// The driver that the running test gets in the role of `T`.
    pub(super) fn lend_given<T: RoleTrait + ?Sized>(&self) -> Result<RefMut<'_, T>> {
        self.lend(self.given(T::ROLE).ok_or(Lack(T::PART))?)
    }

    /// Notes that a test has passed.
    pub(crate) fn passed(&mut self) {
        for slot in &mut self.slots {
            slot.has_passed_a_test |= slot.driver.get_mut().is_some();
        }
    }

    /// Has each accelerator that has a driver, and is `wanted`, stop its DMA. Returns the node of one
    /// that goes on all the same.
    pub(crate) fn stop_engines(
        &mut self,
        wanted: &dyn Fn(&Device<'static>) -> bool,
    ) -> Option<&'static str> {
        let mut busy = None;
        for Slot { node, driver, .. } in &mut self.slots {
            if let Some(AnyDriver::Accelerator(engine)) = driver.get_mut()
                && wanted(node)
            {
                engine.stop();
                if config::STOPS_ANY_DMA && !wait_until(STOP_TIMEOUT, || engine.is_idle()) {
                    busy = Some(node.name());
                }
            }
        }
        busy
    }

    /// Stops the DMA of any device: by a new driver if it is an accelerator, or else by its reset.
    pub(crate) fn stop_dma_of(&self, node: &Device<'static>) -> Result<()> {
        let device = self.switch_on(node)?;
        let accelerator = hal::roles_of(node)
            .find_map(|role| if let Role::Matmul(new) = role { Some(new) } else { None });
        if let Some(new) = accelerator {
            return new(&device).map(|mut engine| engine.stop());
        }
        // A reset of a DDR controller would lose its training.
        let resets_ddr = self.supply_of(node, DeviceRole::Power).is_some_and(|domain| {
            let mut controllers = self.each(self.in_role(DeviceRole::Ddr));
            controllers.any(|ddr| domain.provider.id_of(&ddr.node) == Some(domain.id))
        });
        let reset = device.reset.filter(|_| !resets_ddr);
        reset.ok_or_else(|| alloc::format!("{} has no reset of its own", node.name()))?.pulse()
    }

    /// Lets go of every driver without dropping it. The next test that needs one gets a new one.
    pub(crate) fn forget_drivers(&mut self) {
        for slot in &mut self.slots {
            core::mem::forget(core::mem::take(&mut slot.driver));
        }
    }
}
