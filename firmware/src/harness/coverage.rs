//! The last lines of a log: what the run covered, and what it was asked for and did not do.

use core::fmt::Arguments;

use firstlight_platform::{Device, bytes_in};
use firstlight_protocol::glob;
use firstlight_protocol::log::Line;
use firstlight_protocol::options::Options;
use firstlight_protocol::plan::Plan;
use firstlight_uarts::Choice;

use super::{Devices, FIRSTLIGHT_TESTS, Part, SpecialTests, Test, uart};
use crate::{console, cores, hal};

/// What a run has learnt about DRAM.
#[derive(Clone, Copy, Default)]
pub(crate) struct MemoryCoverage {
    /// How many bytes there are, once a test has asked for any.
    pub present: Option<u64>,
    /// How many of those are free.
    pub free: u64,
    /// The distinct bytes whose cells were tested.
    pub tested: u64,
}

/// Forgets what the shell's earlier commands have covered.
pub(crate) fn begin(devices: &Devices) {
    devices.memory_coverage.take();
    cores::forget_use();
}

/// Logs the lines. Returns whether all that was asked for was done.
#[inline(never)]
pub(crate) fn conclude(
    plan: &Plan<'_>,
    devices: &Devices,
    options: &Options<'_>,
    special: &SpecialTests,
) -> bool {
    let memory = devices.memory_coverage.get();
    let present = memory.present.unwrap_or_else(|| bytes_in(&devices.board.memory()));
    console::write(Line::Coverage { what: "memory", tested: memory.tested, present });
    let (tested, present) = (cores::count_used(), devices.board.cores().len().max(1) as u64);
    console::write(Line::Coverage { what: "cores", tested, present });
    name_untested_devices(plan, devices, options);

    let mut complete = true;
    let mut incomplete = |why: Arguments<'_>| {
        complete = false;
        console::write(Line::Incomplete(why));
    };
    let is_about_dram = |&index: &usize| {
        let test = &FIRSTLIGHT_TESTS[index];
        glob::matches(special.test_memory, test.name)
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
    if options.expect_memory.is_some() && !plan.has_run_any(size_test) {
        incomplete(format_args!("{size_test} did not check the expected memory"));
    }
    if options.expect_cores.is_some_and(|expected| tested < expected.into()) {
        incomplete(format_args!("fewer cores ran than were expected"));
    }
    for glob in options.only.iter().filter(|glob| !plan.has_run_any(glob)) {
        incomplete(format_args!("'{glob}' was asked for, and none of its tests ran"));
    }
    complete
}

/// Names each device that has a driver, unless a test that ran is about it or the log goes through it.
fn name_untested_devices(plan: &Plan<'_>, devices: &Devices, options: &Options<'_>) {
    let chosen = options.console.and_then(|text| Choice::from_option(text).ok());
    let is_console = uart::recognise(chosen, &devices.board);
    let is_tested = |node: &Device<'static>| {
        let is_about = |test: &Test| test.parts.iter().any(|&part| devices.is(part, node));
        plan.order().iter().any(|&index| plan.has_run(index) && is_about(&FIRSTLIGHT_TESTS[index]))
    };
    devices.board.for_each(|node| {
        let has_driver = hal::roles_of(node).any(|_| true) || Choice::from_node(node).is_ok();
        if has_driver && !is_tested(node) && !is_console(node) {
            console::write(Line::Untested(format_args!("{}", node.name())));
        }
    });
}
