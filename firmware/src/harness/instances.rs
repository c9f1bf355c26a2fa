//! Matches the registered tests with the board's devices. Where a role has several devices, a test
//! of that role becomes one instance for each, such as `ddr.train.ddr1`.

use alloc::format;
use alloc::vec::Vec;

use firstlight_platform::Device;
use firstlight_protocol::DeviceRole;
use firstlight_protocol::plan::Entry;

use super::slot::Slot;
use super::{Devices, FIRSTLIGHT_TESTS, Part, Test};
use crate::config;

/// A test, on the devices that it gets.
#[derive(Clone, Copy)]
pub(crate) struct Instance {
    pub test: &'static Test,
    /// Its name in the log.
    pub name: &'static str,
    /// The bit of the slot that it is about, if there are several in that role, or else 0.
    pub device: u64,
    /// The bits of the slots that it gets when it asks for a role.
    pub given: u64,
}

/// The lowest of these bits: the first of those slots in the device tree.
fn first(bits: u64) -> u64 {
    bits & bits.wrapping_neg()
}

/// A device's number among its `peers`. The numbers follow the addresses of the registers, since the
/// order of a tree's nodes is up to whoever made it.
fn number(devices: &Devices, at: usize, peers: u64) -> usize {
    let key = |at: usize| (devices.slots[at].node.reg(0).map_or(u64::MAX, |reg| reg.start), at);
    (0..devices.slots.len())
        .filter(|&other| peers >> other & 1 != 0 && key(other) < key(at))
        .count()
}

/// Whether a DDR controller lists, after its registers, memory that a device's DMA reaches.
fn is_in_reach(controller: &Slot, device: &Device<'_>) -> bool {
    let reach = device.dma_reach();
    let mut windows = controller.node.regs().skip(1).flatten();
    windows.any(|window| reach.iter().any(|it| it.start < window.end && window.start < it.end))
}

/// The slots that a test of the slot `subject` gets: that one, those that supply it, and in any
/// other role the first.
fn given(devices: &Devices, test: &Test, subject: Option<usize>) -> u64 {
    if !config::SEVERAL_DEVICES {
        return u64::MAX;
    }
    let node = subject.map(|at| &devices.slots[at].node);
    let serves = |slot: &Slot| {
        node.is_some_and(|node| match slot.role {
            DeviceRole::Ddr => config::DMA_RANGES && is_in_reach(slot, node),
            _ => slot.id_of(node).is_some(),
        })
    };
    let (own, suppliers) = (subject.map_or(0, |at| 1 << at), devices.bits(&serves));
    DeviceRole::ALL.into_iter().fold(0, |given, role| {
        let all = devices.in_role(role);
        let choice = [all & own, all & suppliers].into_iter().find(|&bits| bits != 0);
        let is_all = role == DeviceRole::Ddr && test.uses_all_dram;
        given | if is_all { all } else { first(choice.unwrap_or(all)) }
    })
}

/// The slots that a test is about.
fn subjects(devices: &Devices, test: &Test) -> u64 {
    match (test.for_each, test.parts.iter().find(|&&part| part != Part::Gic)) {
        (Some(DeviceRole::Other), Some(&part)) => devices.bits(&|slot| slot.is(part)),
        (Some(role), _) => devices.in_role(role),
        // A test that has not asked for each node without a driver may look only for the first.
        (None, Some(&part)) => {
            devices.bits(&|slot| slot.is(part) && slot.role != DeviceRole::Other)
        }
        (None, None) => 0,
    }
}

/// Every instance that the board gives rise to. The names are made once, and stay.
pub(super) fn all(devices: &Devices) -> Vec<Instance> {
    let mut instances = Vec::with_capacity(FIRSTLIGHT_TESTS.len());
    for test in FIRSTLIGHT_TESTS.iter() {
        let subjects = if config::SEVERAL_DEVICES { subjects(devices, test) } else { 0 };
        // A node may have two roles, and then a test of its `compatible` string runs for the first.
        let peers = devices.each(subjects).next().map_or(0, |slot| match slot.role {
            DeviceRole::Other => subjects & devices.in_role(slot.role),
            role => devices.in_role(role),
        });
        if !config::SEVERAL_DEVICES || peers.count_ones() < 2 {
            let subject = (subjects != 0).then(|| subjects.trailing_zeros() as usize);
            let given = given(devices, test, subject);
            instances.push(Instance { test, name: test.name, device: 0, given });
            continue;
        }
        for (at, slot) in devices.slots.iter().enumerate() {
            if (subjects & peers) >> at & 1 != 0 {
                let name =
                    format!("{}.{}{}", test.name, slot.role.label(), number(devices, at, peers));
                let given = given(devices, test, Some(at));
                instances.push(Instance { test, name: name.leak(), device: 1 << at, given });
            }
        }
    }
    instances
}

impl Instance {
    /// What the scheduler has to know about it.
    pub(super) fn entry(&self, devices: &Devices) -> Entry<'static> {
        let Self { test, name, device, given } = *self;
        // The tree does not say which controller has the rails or the PLLs behind a device, so a test
        // relies on them all, unless it is about one of them.
        let with_supplies = || {
            let supplies =
                [DeviceRole::Power, DeviceRole::Clocks].map(|role| devices.in_role(role));
            // The same goes for devices without a driver, other than this one's peers.
            let others = devices.in_role(DeviceRole::Other) & !subjects(devices, test);
            supplies
                .into_iter()
                .filter(|all| all & device == 0)
                .fold(given | others, |bits, all| bits | all)
        };
        Entry {
            name,
            test: test.name,
            rank: test.rank.unwrap_or_default(),
            needs: test.needs,
            needed_by: test.needed_by,
            only_by_name: test.only_by_name,
            is_absent: test.is_across_controllers
                && !(config::SEVERAL_DEVICES && devices.in_role(DeviceRole::Ddr).count_ones() > 1),
            device,
            relies_on: if config::SEVERAL_DEVICES { with_supplies() } else { given },
        }
    }
}
