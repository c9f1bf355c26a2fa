use super::*;
use crate::Stage;

fn entry(name: &'static str, needs: &'static [&'static str]) -> Entry<'static> {
    let rank =
        Stage::built_in_rank(name).or_else(|| Some(Stage::new("pcie").after("ddr").rank_of(name)));
    of(Registration { name, rank, needs, needed_by: &[], only_by_name: false, only_in_full: false })
}

fn of(test: Registration<'static>) -> Entry<'static> {
    Entry {
        test: Box::leak(Box::new(test)),
        name: test.name,
        is_absent: false,
        device: 0,
        relies_on: 0,
    }
}

fn suite() -> [Entry<'static>; 6] {
    [
        entry("npu.dma", &["ddr.bus"]),
        entry("ddr.bus", &["ddr.train"]),
        entry("cpu.timer", &[]),
        entry("ddr.train", &["power.rails"]),
        entry("cpu.identity", &[]),
        entry("power.rails", &[]),
    ]
}

fn run(suite: &[Entry], bootargs: &str, failing: &str, absent: &str) -> Vec<String> {
    let (options, _) = Options::parse(["", bootargs]);
    let mut plan = Plan::new(suite, &options).unwrap();
    let mut lines = Vec::new();
    for index in plan.order().to_vec() {
        let name = suite[index].name;
        if name == absent {
            continue;
        }
        match plan.admit(index) {
            Ok(()) => lines.push(name.to_string()),
            Err(held) => lines.push(format!("{name}: {held}")),
        }
        if name == failing {
            plan.failed(index);
        }
    }
    lines
}

#[test]
fn a_test_can_say_that_another_needs_it() {
    let vendor = of(Registration { needed_by: &["npu.any"], ..*entry("npu.vendor", &[]).test });
    let suite = [entry("npu.any", &[]), vendor];
    assert_eq!(run(&suite, "firstlight.only=npu.any", "", ""), ["npu.vendor", "npu.any"]);
    assert_eq!(run(&suite, "", "npu.vendor", ""), ["npu.vendor", "npu.any: needs npu.vendor"]);
    let error = Plan::new(&suite[1..], &Options::default()).unwrap_err().to_string();
    assert_eq!(error, "npu.vendor is needed by npu.any, which is not a test");
}

#[test]
fn order_comes_from_stage_needs_and_name_not_from_registration() {
    let expected = ["power.rails", "cpu.identity", "cpu.timer", "ddr.train", "ddr.bus", "npu.dma"];
    let mut suite = suite();
    for _ in 0..suite.len() {
        suite.rotate_left(1);
        assert_eq!(run(&suite, "", "", ""), expected);
    }
}

#[test]
fn only_brings_in_what_is_needed() {
    let lines = run(&suite(), "firstlight.only=*.bus", "", "");
    assert_eq!(lines, ["power.rails", "ddr.train", "ddr.bus"]);
}

#[test]
fn a_failure_is_named_all_the_way_down() {
    let lines = run(&suite(), "firstlight.only=npu.*", "ddr.train", "");
    assert_eq!(lines[2..], ["ddr.bus: needs ddr.train", "npu.dma: needs ddr.train"]);
}

#[test]
fn a_test_without_hardware_passes_no_failure_on() {
    let lines = run(&suite(), "firstlight.only=npu.*", "power.rails", "ddr.train");
    assert_eq!(lines, ["power.rails", "ddr.bus", "npu.dma"]);
}

#[test]
fn skip_holds_back_dependants_and_force_lets_them_run() {
    let skip = "firstlight.only=npu.* firstlight.skip=ddr.train";
    let lines = run(&suite(), skip, "", "");
    assert_eq!(lines[1..3], ["ddr.train: left out by the skip option", "ddr.bus: needs ddr.train"]);
    let lines = run(&suite(), &format!("{skip} firstlight.force=ddr.bus"), "", "");
    assert_eq!(lines[2..], ["ddr.bus", "npu.dma"]);
}

#[test]
fn a_suite_that_cannot_be_planned_is_refused() {
    let options = Options::default();
    for (suite, expected) in [
        (
            vec![
                entry("pcie.a", &[]),
                of(Registration { rank: Some(1), ..*entry("pcie.b", &[]).test }),
            ],
            PlanError::DuplicateStage("pcie"),
        ),
        (
            vec![entry("cpu.x", &[]), on(0, "cpu.x.ddr0", entry("cpu.x", &[]))],
            PlanError::Duplicate("cpu.x"),
        ),
        (vec![entry("cpu.x", &[]); 2], PlanError::Duplicate("cpu.x")),
        (vec![entry("cpu.x", &["cpu.y"])], PlanError::UnknownNeed("cpu.x", "cpu.y")),
        (vec![entry("cpu.x", &["cpu.x"])], PlanError::Order("cpu.x")),
        (vec![entry("cpu.x", &["ddr.y"]), entry("ddr.y", &[])], PlanError::Order("cpu.x")),
    ] {
        assert_eq!(Plan::new(&suite, &options).unwrap_err(), expected);
    }
    let (options, _) = Options::parse(["", "firstlight.force=cpu.*,dram.*"]);
    let suite = suite();
    let error = Plan::new(&suite, &options).unwrap_err();
    assert_eq!(error.to_string(), "force 'dram.*' matches no test");
}

fn on(device: u32, name: &'static str, test: Entry<'static>) -> Entry<'static> {
    Entry { name, device: 1 << device, relies_on: 1 << device, ..test }
}

#[test]
fn each_device_is_tested_and_holds_back_only_what_relies_on_it() {
    let [train, bus] = [entry("ddr.train", &[]), entry("ddr.bus", &["ddr.train"])];
    let suite = [
        Entry { relies_on: 0b01, ..entry("pcie.link", &["ddr.bus"]) },
        on(1, "ddr.bus.ddr1", bus),
        on(0, "ddr.bus.ddr0", bus),
        on(1, "ddr.train.ddr1", train),
        on(0, "ddr.train.ddr0", train),
    ];
    let only = |globs: &str| run(&suite, &format!("firstlight.only={globs}"), "", "").join(" ");
    assert_eq!(only("ddr.train"), "ddr.train.ddr0 ddr.train.ddr1");
    assert_eq!(only("ddr.bus.ddr1"), "ddr.train.ddr1 ddr.bus.ddr1");
    assert_eq!(only("pcie.*"), "ddr.train.ddr0 ddr.bus.ddr0 pcie.link");
    let lines = run(&suite, "", "ddr.train.ddr1", "");
    assert_eq!(
        lines[1..],
        ["ddr.bus.ddr0", "ddr.train.ddr1", "ddr.bus.ddr1: needs ddr.train.ddr1", "pcie.link"]
    );
    let lines = run(&suite, "firstlight.skip=ddr.train firstlight.force=ddr.bus", "", "");
    assert_eq!(lines.iter().filter(|line| line.contains("left out")).count(), 2);
    assert_eq!(lines.iter().filter(|line| line.contains("needs")).count(), 0);
}

#[test]
fn a_test_that_the_board_does_not_have_can_be_needed_and_skipped() {
    let suite =
        [Entry { is_absent: true, ..entry("ddr.both", &[]) }, entry("npu.dma", &["ddr.both"])];
    assert_eq!(run(&suite, "firstlight.skip=ddr.both", "", ""), ["npu.dma"]);
}

#[test]
fn after_a_reset_only_what_the_rest_needs_runs_again() {
    use Mark::{Fail, Hung, Pass};
    let suite = suite();
    let runs = |bootargs, marks: &[Mark], absent: &str| {
        let (options, _) = Options::parse(["", bootargs]);
        let plan = Plan::new(&suite, &options).unwrap();
        let runs = plan.after_reset(marks, &|index| suite[index].name == absent);
        let names = plan.order().iter().zip(runs).filter(|it| it.1).map(|it| suite[*it.0].name);
        Vec::from_iter(names).join(" ")
    };
    assert_eq!(runs("", &[Pass, Fail, Hung], ""), "power.rails ddr.train ddr.bus npu.dma");
    assert_eq!(runs("", &[Pass, Pass, Pass, Pass, Hung], ""), "");
    assert_eq!(
        runs("firstlight.force=npu.*", &[Pass, Pass, Pass, Pass, Hung], ""),
        "power.rails ddr.train npu.dma"
    );
    assert_eq!(runs("", &[Pass, Hung], "ddr.train"), "power.rails cpu.timer ddr.bus npu.dma");
    assert_eq!(runs("firstlight.skip=ddr.train", &[Pass, Hung], ""), "cpu.timer");
}
