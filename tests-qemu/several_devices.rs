//! Chips with several devices in one role. `port.rs` has more, on the example's chip.

use crate::rig::Rig;
use crate::support::{Ran, assert_has};
use crate::{harness, manual};

/// Two controllers of 64 KiB each, of which the second has its DRAM at this offset.
fn two_controllers(offset: u32, fake: &str) -> Ran {
    let node = |name: &str, offset: u32| {
        format!(
            "{name} {{ compatible = \"test,self-training-ddr\"; reg = <0 0xb000000 0 8>, <2 {offset} 0 0x10000>; }};"
        )
    };
    let rig = Rig::new(&format!("--image '{}' --only ddr.* --quick", *harness::IMAGE));
    let nodes = node("first", 0) + &node("second", offset);
    rig.with_nodes(&nodes).with_fake("self-training-ddr", fake).boot()
}

#[test]
fn controllers_that_pass_alone_fail_if_they_reach_the_same_cells() {
    let ran = two_controllers(0x10000, "48:0:1").exits(0);
    assert_eq!(ran.test("ddr.controllers")["status"], "pass");
    assert_has(&ran.stdout, "128 KiB of 128 KiB of memory");
    let ran = two_controllers(0x10000, "48:0:1:64").exits(1);
    assert_eq!(ran.with("fail"), ["ddr.controllers"]);
    assert_eq!(ran.test("ddr.controllers")["causes"][0]["kind"], "mirror");
}

#[test]
fn controllers_that_interleave_one_range_count_it_once() {
    assert_has(&two_controllers(0, "48:0:1").exits(0).stdout, "64 KiB of 64 KiB of memory");
}

#[test]
fn a_test_of_hardware_without_a_driver_runs_for_each_node_or_names_the_rest() {
    // The page at 0x4000 has the fuses, and the one at 0x2000 reads 0.
    let nodes = String::from_iter([0xb00_4000, 0xb00_2000].map(|address| {
        format!("fuses@{address:x} {{ compatible = \"acme,fuses\"; reg = <0 {address:#x} 0 4>; }};")
    }));
    let boot = |test: &str| {
        let rig = Rig::new(&format!("--image '{}' --only {test}", *manual::IMAGE));
        rig.with_nodes(&nodes).with_fake("acme", "").boot()
    };
    let ran = boot("otp.lot").exits(1);
    assert_eq!((ran.with("fail"), ran.with("pass")), (vec!["otp.lot.dev0"], vec!["otp.lot.dev1"]));
    let untested = boot("ext.fuses").json["untested"].to_string();
    assert_eq!(untested.matches("fuses@").count(), 1, "{untested}");
}

#[test]
fn each_power_and_clock_controller_is_tested_and_numbered_by_its_address() {
    // The pages of `fakes/acme.c` read 803, 400001 and, at 0x3000, 1.
    let devices =
        [("voltage-monitor", 3), ("voltage-monitor", 0), ("clock-meter", 1), ("clock-meter", 3)];
    let nodes = String::from_iter(devices.map(|(device, page)| {
        let address = 0xb00_0000 + page * 0x1000;
        format!("{device}@{address:x} {{ compatible = \"acme,{device}\"; reg = <0 {address:#x} 0 4>; }};")
    }));
    let rig = Rig::new(&format!("--image '{}' --only power.voltages,clock.rates", *manual::IMAGE));
    let ran = rig.with_nodes(&nodes).with_fake("acme", "").boot().exits(1);
    assert_eq!(ran.with("pass"), ["power.voltages.power0", "clock.rates.clock0"]);
    assert_eq!(ran.with("fail"), ["power.voltages.power1", "clock.rates.clock1"]);
    assert_has(ran.message("power.voltages.power1"), "on voltage-monitor@b003000");
}
