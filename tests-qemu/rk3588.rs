//! The RK3588's driver, on our model of that chip with the ROCK 5B's own device tree.

use std::fs;
use std::process::Command;

use firstlight_emulator::faults::CATALOGUE;
use firstlight_emulator::rk3588::NPU_OFF_LIMITS;

use crate::causes::assert_each_error_has_a_typed_cause;
use crate::infer::{infer, staged};
use crate::rig::Rig;
use crate::support::{ROOT, Ran, assert_has, call, run, succeed};

/// A fault | the test that fails first | what that says.
const CASES: &str = "\
hot:sensor=big0 | power.rk3588_sensors | sensor big0: the chip is at 118 C
sensor_dead | power.rk3588_sensors | sensor npu: it gives no reading
i2c_stuck | npu.rk3588_rail | i2c@fea90000 does not get through a transfer
regulator_absent | npu.rk3588_rail | nothing on i2c@fea90000 answers at 0x42
regulator_wrong | npu.rk3588_rail | has the ID 0x88
rail_off | npu.rk3588_rail | rail vdd_npu_s0 is switched off
rail_low:mv=674 | npu.rk3588_rail | is low: 668 mV
rail_high:mv=957 | npu.rk3588_rail | is high: 956 mV
pll_unlocked | npu.rk3588_domains | PLL gpll did not lock
domain_dead:domain=npu2 | npu.rk3588_domains | power domain 11 did not settle
idle_stuck | npu.rk3588_domains | the bus of power domain 10 stays idle
gate_stuck | npu.rk3588_clocks | NPU core 1: the gate of clock npu1 is stuck closed
reset_stuck:core=0 | npu.rk3588_clocks | NPU core 0: its reset cannot be switched
wrong_version | npu.rk3588_identity.npu1 | its version is 0x46495247
iommu_stuck | npu.rk3588_identity.npu1 | its IOMMU cannot be switched off
irq_lost | npu.rk3588_interrupt.npu1 | never took INTID 143
irq_stuck | npu.rk3588_interrupt.npu1 | INTID 143 is still raised
job_hang | npu.rk3588_interrupt.npu1 | a job had not ended after 500000 us
dma_error:direction=write | npu.rk3588_interrupt.npu1 | a bus error on a write
dma_overrun | npu.rk3588_interrupt.npu1 | outside
dma_address:bit=25 | npu.rk3588_job_dma.npu1 | once bit 25 of its buffers' addresses changes
mac_stuck:core=2,channel=5,kernel=9 | npu.rk3588_macs.npu2 | NPU core 2: MAC row 5, column 9
reset_ignored | npu.rk3588_recovery.npu1 | after a stalled job and a reset, it still does not work
slow_silicon | npu.rk3588_speed.npu0 | it is right at 198 MHz, and wrong at 600 MHz";

fn rk3588(arguments: &str) -> Ran {
    run(&format!("--machine rk3588 {arguments}"))
}

/// The flag that the manual gives for this chip.
fn require() -> String {
    let manual = fs::read_to_string(ROOT.join("docs/rk3588.md")).unwrap();
    manual.lines().find(|line| line.starts_with("  --require")).unwrap().into()
}

/// The machine, with this source added to the root of the ROCK 5B's tree.
fn with_changed_tree(nodes: &str) -> (Rig, String) {
    // This fetches the tree.
    rk3588("--only cpu.simd").exits(0);
    let mut rig = Rig::with_models("--machine rk3588");
    let own = succeed(Command::new("dtc").args(["-q", "-O", "dts", rig.value("-dtb")]));
    let [source, tree] = ["tree.dts", "tree.dtb"].map(|name| rig.path(name));
    fs::write(&source, format!("{own}/ {{ {nodes} }};")).unwrap();
    succeed(Command::new("dtc").args(["-q", "-O", "dtb", "-o"]).args([&tree, &source]));
    (rig, format!("--dtb {}", tree.display()))
}

#[test]
fn a_whole_run_passes_and_the_npu_comes_after_ddr_in_order() {
    let ran = rk3588(&format!("--quick --expect-cores 8 {}", require())).exits(0);
    let names = Vec::from_iter(ran.tests().iter().map(|test| test["name"].as_str().unwrap()));
    let first = names.iter().position(|name| name.starts_with("npu.")).unwrap();
    assert_eq!(names[first..][..3], ["npu.rk3588_rail", "npu.rk3588_domains", "npu.rk3588_clocks"]);
    for test in ["clock.cores", "ddr.stress", "matmul.engine.npu2", "matmul.engine_interrupt.npu1"]
    {
        assert_eq!(ran.test(test)["status"], "pass");
    }
    assert_eq!(ran.metric("npu.rk3588_clocks", "set_rate"), Some(198_000_000));
    assert!(ran.metric("matmul.engine.npu0", "cycles").is_some());
    assert_eq!(ran.metric("matmul.engine.npu0", "npu_cycles"), None);
    assert_has(&ran.log, "has not yet run on silicon");
}

#[test]
fn it_starts_from_whatever_a_loader_has_left() {
    for (seed, already_on, was_paging) in [(1, 4, 0), (2, 0, 0), (3, 4, 1)] {
        let ran = rk3588(&format!("--seed {seed} --only power.*,npu.rk3588_macs.npu1")).exits(0);
        assert_eq!(ran.metric("npu.rk3588_domains", "already_on"), Some(already_on));
        assert_eq!(ran.metric("npu.rk3588_identity.npu1", "core1_was_paging"), Some(was_paging));
    }
}

#[test]
fn each_fault_is_named_by_the_first_test_to_fail() {
    let cases = Vec::from_iter(CASES.lines().map(|line| Vec::from_iter(line.split(" | "))));
    assert_eq!(cases.len(), CATALOGUE.iter().filter(|kind| kind.is_for_rk3588()).count());
    for (seed, case) in cases.iter().enumerate() {
        let [fault, test, says] = case[..] else { panic!("{case:?}") };
        let flags = if fault == "slow_silicon" { "--npu-mhz 600" } else { "" };
        let ran =
            rk3588(&format!("--seed {seed} --fault rk3588.{fault} --only {test} {flags}")).exits(1);
        assert_eq!(ran.with("fail")[0], test, "{fault}");
        assert_has(ran.message(test), says);
        assert_each_error_has_a_typed_cause(ran.test(test));
    }
    assert_has(&call("run --fault rk3588.rail_off").exits(2).stderr, "needs --machine rk3588");
    assert_has(
        &call("run --machine rk3588 --fault npu.irq_lost").exits(2).stderr,
        "begin with 'rk3588.'",
    );
}

#[test]
fn skipping_the_npu_touches_none_of_its_blocks_and_a_silent_sensor_costs_no_other_test() {
    let off_limits = |arguments| {
        rk3588("--only cpu.simd").exits(0);
        let mut rig = Rig::with_models(&format!("--machine rk3588 {arguments}"));
        *rig.value("-device") += &format!(" {NPU_OFF_LIMITS}");
        rig.boot()
    };
    let ran = off_limits("--quick --skip npu.* --fault rk3588.sensor_dead").exits(1);
    assert_eq!(ran.with("fail"), ["power.rk3588_sensors"]);
    assert_eq!(ran.test("ddr.stress")["status"], "pass");
    off_limits("--quick --only ddr.stress").exits(0);
    assert_has(&off_limits("--only npu.rk3588_rail").exits(3).stderr, "are off limits");
}

#[test]
fn a_core_that_is_not_up_is_not_touched() {
    let ran = rk3588("--only matmul.engine.npu0 --skip npu.* --force matmul.*").exits(1);
    assert_has(ran.message("matmul.engine.npu0"), "so it was not touched");
}

#[test]
fn a_faster_clock_needs_the_rail_and_is_lowered_before_a_reset() {
    // The model hangs if a core is reset at the fast clock, as this one is when its job never ends.
    let ran = rk3588(
        "--npu-mhz 800 --only matmul.engine.npu0 --fault rk3588.job_hang:core=0,chance=2 --seed 8",
    );
    let ran = ran.exits(1);
    assert_eq!(ran.metric("npu.rk3588_speed.npu2", "core2_rate"), Some(784_000_000));
    assert_has(ran.message("matmul.engine.npu0"), "a job had not ended");
    let ran = rk3588("--npu-mhz 1000 --only matmul.engine.npu0").exits(1);
    assert_has(ran.message("npu.rk3588_speed.npu0"), "set to 800 mV, and 1000 MHz takes 850 mV");
    assert_eq!(ran.test("matmul.engine.npu0")["status"], "pass");
    assert_has(
        &run("--npu-mhz 600 --only cpu.simd").exits(3).stdout,
        "a faster clock was asked for",
    );
}

const WITHOUT_THE_NPU: &str = r#"npu@fdab0000 { status = "disabled"; };
    /delete-node/ npu@fdac0000; /delete-node/ npu@fdad0000;"#;

#[test]
fn without_its_node_the_npus_tests_skip_and_the_manuals_line_fails() {
    let (_rig, tree) = with_changed_tree(WITHOUT_THE_NPU);
    let flags = format!("{tree} --quick --only power.*,npu.*,matmul.engine,model.layers");
    let ran = rk3588(&format!("{flags} {}", require())).exits(1);
    assert_has(&ran.log, "npu.rk3588_rail # SKIP the NPU's node is missing or disabled");
    assert!(ran.with("pass").iter().all(|name| !name.starts_with("npu.")));
    assert_eq!(ran.test("model.layers")["status"], "pass");
}

#[test]
fn the_vendors_one_node_gives_all_three_cores() {
    let (_rig, tree) = with_changed_tree(&format!(
        r#"{WITHOUT_THE_NPU} rknpu {{
            compatible = "rockchip,rk3588-rknpu";
            reg = <0 0xfdab0000 0 0x10000>, <0 0xfdac0000 0 0x10000>, <0 0xfdad0000 0 0x10000>;
            interrupts = <0 110 4 0>, <0 111 4 0>, <0 112 4 0>;
            rknpu-supply = <&{{/i2c@fea90000/regulator@42}}>;
        }};"#
    ));
    let flags = format!("{tree} --only npu.rk3588_*,matmul.engine_interrupt");
    let ran = rk3588(&flags).exits(0);
    assert_eq!(ran.metric("npu.rk3588_rail", "set_point"), Some(800));
    let ran = rk3588(&format!("{flags} --fault rk3588.mac_stuck:core=2")).exits(1);
    assert_eq!(ran.with("fail"), ["npu.rk3588_macs"]);
    assert_has(ran.message("npu.rk3588_macs"), "NPU core 2: MAC row 3, column 7");
}

#[test]
fn a_model_gives_litert_s_bytes_and_a_bad_mac_changes_them() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = format!("{} --machine rk3588", staged());
    let ran = infer(folder.path(), &arguments).exits(0);
    assert_has(&ran.log, "npu@fdab0000 does the products of convolutions");
    let ran = infer(folder.path(), &format!("{arguments} --fault rk3588.mac_stuck")).exits(1);
    assert_eq!(ran.with("fail"), ["model.infer.npu1"]);
}
