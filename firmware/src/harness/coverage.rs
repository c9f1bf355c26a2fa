//! The last lines of a log: what the run covered, and what it was asked for and did not do.

use core::cell::Cell;
use core::fmt::Arguments;

use firstlight_platform::{Device, bytes_in};
use firstlight_protocol::checkpoint::Covered;
use firstlight_protocol::log::Line;
use firstlight_protocol::options::Options;
use firstlight_protocol::plan::Plan;
use firstlight_protocol::{DeviceRole, glob};
use firstlight_uarts::Choice;

use super::instances::Instance;
use super::slot::{MemoryCoverage, Slot};
use super::{Devices, Part, SpecialTests, uart};
use crate::{config, console, cores, hal};

fn memories(devices: &Devices) -> impl Iterator<Item = &Cell<MemoryCoverage>> {
    devices.slots.iter().map(|slot| &slot.memory).chain([&devices.memory])
}

/// The sum over the DDR controllers. Those that share one range, by interleaving it, count once.
fn total_memory(devices: &Devices) -> MemoryCoverage {
    if !config::SEVERAL_DEVICES {
        return devices.given_memory().get();
    }
    if memories(devices).all(|memory| memory.get().present.is_none()) {
        return MemoryCoverage::default();
    }
    // Only a controller's driver knows its DRAM. For one that no test used, the tree has to do.
    let of_controller = |slot: &Slot| {
        let listed = || slot.node.regs().skip(1).flatten();
        let (start, bytes) =
            (listed().map(|it| it.start).min(), listed().map(|it| it.end - it.start).sum());
        let as_listed =
            MemoryCoverage { start: start.unwrap_or(0), present: Some(bytes), free: 0, tested: 0 };
        Some(slot.memory.get()).filter(|it| it.present.is_some()).unwrap_or(as_listed)
    };
    let known = || {
        let controllers = devices.each(devices.in_role(DeviceRole::Ddr)).map(of_controller);
        controllers.chain([devices.memory.get()]).filter(|it| it.present.is_some()).enumerate()
    };
    let mut total = MemoryCoverage::default();
    for (at, one) in known() {
        let is_better = |(other_at, other): (usize, MemoryCoverage)| {
            other.start == one.start
                && (other.tested, other.free, other_at) > (one.tested, one.free, at)
        };
        if !known().any(is_better) {
            total.present = Some(total.present.unwrap_or(0) + one.present.unwrap_or(0));
            total.free += one.free;
            total.tested += one.tested;
        }
    }
    total
}

/// Forgets what the shell's earlier commands have covered.
pub(crate) fn begin(devices: &Devices) {
    memories(devices).for_each(|memory| _ = memory.take());
    devices.has_sized_memory.set(false);
    cores::forget_use();
}

#[inline(always)]
fn covered(memory: MemoryCoverage, devices: &Devices) -> Covered {
    let present_bytes = memory.present.unwrap_or_else(|| bytes_in(&devices.board.memory()));
    Covered { tested_bytes: memory.tested, present_bytes, cores: cores::count_used() }
}

/// What this boot has tested so far.
pub(crate) fn so_far(devices: &Devices) -> Covered {
    covered(total_memory(devices), devices)
}

/// Logs the lines, with what `earlier` boots of the run have tested. Returns whether all that was
/// asked for was done.
#[inline(never)]
pub(crate) fn conclude(
    plan: &Plan<'_>,
    instances: &[Instance],
    devices: &Devices,
    options: &Options<'_>,
    special: &SpecialTests,
    earlier: Option<Covered>,
) -> bool {
    let memory = total_memory(devices);
    let own = covered(memory, devices);
    let Covered { tested_bytes, present_bytes, cores: tested } =
        earlier.filter(|_| config::RESUMES).map_or(own, |earlier| own.with(earlier));
    console::write(Line::Coverage { what: "memory", tested: tested_bytes, present: present_bytes });
    let present = devices.board.cores().len().max(1) as u64;
    console::write(Line::Coverage { what: "cores", tested, present });
    name_untested_devices(plan, instances, devices, options);

    let mut complete = true;
    let mut incomplete = |why: Arguments<'_>| {
        complete = false;
        console::write(Line::Incomplete(why));
    };
    let is_about_dram = |&index: &usize| {
        let test = instances[index].test;
        glob::matches(special.test_memory, test.plan.name)
            && test.parts.contains(&Part::Dram)
            && !plan.is_left_out(index)
    };
    let was_wanted = memory.present.is_some() || plan.order().iter().any(is_about_dram);
    for claim in devices.claims.iter().filter(|claim| was_wanted && claim.unreadable) {
        let owner = claim.owner;
        incomplete(format_args!(
            "{owner} cannot be read, so memory that it may reserve is untested"
        ));
    }
    if was_wanted && devices.lacks(Part::Dram).is_some() {
        incomplete(format_args!("the device tree has no memory"));
    } else if memory.present.is_some() && memory.free == 0 {
        incomplete(format_args!("no memory is free to test"));
    }
    if let Some(core) = cores::first_lost() {
        incomplete(format_args!("{core} does not start"));
    }
    let size_test = special.checks_memory_size;
    if options.expect_memory.is_some() && !devices.has_sized_memory.get() {
        incomplete(format_args!("{size_test} did not check the expected memory"));
    }
    if config::LATER_TESTS
        && options.npu_mhz.is_some()
        && !plan.has_run_any(special.raises_npu_clock)
    {
        incomplete(format_args!("a faster clock was asked for, and no RK3588's NPU was given it"));
    }
    if options.expect_cores.is_some_and(|expected| tested < expected.into()) {
        incomplete(format_args!("fewer cores ran than were expected"));
    }
    for glob in options.only.iter().filter(|glob| !plan.has_run_any(glob)) {
        incomplete(format_args!("'{glob}' was asked for, and none of its tests ran"));
    }
    complete
}

/// Names each device that has a driver or a test, unless a test that ran is about it or the log goes through it.
fn name_untested_devices(
    plan: &Plan<'_>,
    instances: &[Instance],
    devices: &Devices,
    options: &Options<'_>,
) {
    let chosen = options.console.and_then(|text| Choice::from_option(text).ok());
    let is_console = uart::recognise(chosen, &devices.board);
    let is_tested = |node: &Device<'static>| {
        let is_about = |&Instance { test, given }: &Instance| {
            // A test that only takes buffers from DRAM is not about its controller.
            let mut parts = test.parts.iter().filter(|&&part| part != Part::Dram);
            parts.any(|&part| match devices.each(given).find(|slot| slot.is(part)) {
                Some(slot) => slot.node == *node,
                None => is_first_compatible(devices, part, node),
            })
        };
        plan.order().iter().any(|&index| plan.has_run(index) && is_about(&instances[index]))
    };
    devices.board.for_each(|node| {
        let has_driver = hal::roles_of(node).any(|_| true) || Choice::from_node(node).is_ok();
        let is_named = |part: &Part| matches!(part, Part::Compatible(it) if node.is_compatible(it));
        let has_test = config::SEVERAL_DEVICES
            && instances.iter().any(|it| it.test.parts.iter().any(is_named));
        if (has_driver || has_test) && !is_tested(node) && !is_console(node) {
            console::write(Line::Untested(format_args!("{}", node.name())));
        }
    });
}

/// Whether `node` is the one that a test of a `compatible` string finds, where that has no role.
fn is_first_compatible(devices: &Devices, part: Part, node: &Device<'static>) -> bool {
    let Part::Compatible(compatible) = part else { return false };
    devices.board.find(|node| node.is_compatible(compatible)).as_ref() == Some(node)
}
