//! A pass says what it covered, and what was asked for and not done is no pass.

use crate::rig::Rig;
use crate::support::{Ran, STOCK_QEMU, assert_has, bounded, run};

#[track_caller]
fn assert_incomplete(ran: Ran, why: &str) {
    let ran = ran.exits(3);
    assert_has(&ran.log, &format!("# incomplete {why}"));
    assert_has(&ran.log, "# end INCOMPLETE ");
    assert_has(ran.json["reason"].as_str().unwrap(), why);
}

#[test]
fn a_glob_that_ran_no_test_gives_no_verdict_unless_something_failed() {
    let no_npu = format!("--qemu {STOCK_QEMU} --only cpu.timer,matmul.npu_tile");
    assert_incomplete(run(&no_npu), "'matmul.npu_tile' was asked for, and none of its tests ran");
    assert_incomplete(run("--only cpu.timer,cpu.simd --skip cpu.simd"), "'cpu.simd' was asked for");
    run(&format!("{no_npu} --require matmul.npu_tile")).exits(1);
    run("--only clock.plls --fault power.rail_dead").exits(1);
    let semihosting = bounded(&Rig::new("--only cpu.timer,npu.identity").line).output().unwrap();
    assert_eq!(semihosting.status.code(), Some(3));
}

#[test]
fn a_board_without_memory_to_test_does_not_pass() {
    let boot = |arguments: &str, nodes: &str| {
        let rig = Rig::new(&format!("--el 3 --quick {arguments}"));
        rig.with_own_tree(nodes).boot()
    };
    let no_memory = "memory@40000000 { /delete-property/ reg; };";
    assert_incomplete(boot("", no_memory), "the device tree has no memory");
    boot("--skip ddr.*", no_memory).exits(0);
    boot("--only cpu.timer", no_memory).exits(0);
    let expecting = boot("--only cpu.timer --expect-memory 1M", no_memory).exits(1);
    assert_eq!(expecting.with("fail"), ["ddr.size"]);

    let unreadable = "reserved-memory { #address-cells = <2>; #size-cells = <2>; ranges;
        shm@43000000 { reg = <0 0x43000000 0x1000>; }; };";
    let ran = boot("", unreadable);
    assert_has(&ran.log, "# coverage memory tested=0 ");
    assert_incomplete(ran, "shm@43000000 cannot be read");
}

#[test]
fn memory_in_which_uefi_has_found_errors_fails_the_board() {
    let faulty = "reserved-memory { #address-cells = <2>; #size-cells = <2>; ranges;
        uefi-unusable@43000000 { reg = <0 0x43000000 0 0x100000>; }; };";
    let ran = Rig::new("--el 3 --only ddr.size").with_own_tree(faulty).boot().exits(1);
    assert_has(&ran.log, "UEFI has found errors in 0x43000000 to 0x430fffff");
    assert_has(&ran.log, "there are 127 MiB of the 128 MiB");
}

#[test]
fn only_usable_memory_is_tested_and_all_of_it_is_counted_as_present() {
    let usable = "memory@40000000 { linux,usable-memory = <0 0x44000000 0 0x2000000>; };
        chosen { linux,usable-memory-range = <0 0x45000000 0 0x2000000>; };";
    let ran = Rig::new("--el 3 --only ddr.cells").with_own_tree(usable).boot().exits(0);
    assert_has(&ran.log, &format!("# coverage memory tested={} present={}", 16 << 20, 128 << 20));
    assert_has(ran.message("ddr.cells"), "0x46000000-0x48000000, outside linux,usable-memory");
}

#[test]
fn a_board_with_less_than_is_expected_fails() {
    run("--only cpu.timer --smp 2 --expect-memory 256MiB --expect-cores 2").exits(0);
    let ran = run("--only cpu.timer --smp 2 --expect-memory 1G --expect-cores 3").exits(1);
    assert_eq!(ran.with("fail"), ["cpu.cores", "ddr.size"]);
    assert_has(ran.message("cpu.cores"), "has 2 of the 3 cores that are expected");
    assert_has(ran.message("ddr.size"), "256 MiB of the 1024 MiB that are expected");
    assert_incomplete(
        run("--only cpu.timer --expect-memory 1G --skip ddr.*"),
        "ddr.size did not check",
    );
    assert_incomplete(run("--only cpu.timer --el 3 --smp 2 --expect-cores 2"), "fewer cores ran");
    assert_has(&run("--expect-memory 2Q").exits(2).stderr, "a size such as");
}

#[test]
fn a_test_of_every_core_is_not_ok_on_fewer() {
    let ghost = "cpus { cpu@7 { device_type = \"cpu\"; reg = <7>; enable-method = \"psci\"; }; };";
    let tests = ["clock.cores", "pmu.cores", "pmu.together", "matmul.cpu_neon", "matmul.sustained"];
    let rig = Rig::new("--smp 2 --only clock.*,pmu.*,matmul.cpu_neon,matmul.sustained");
    let ran = rig.with_nodes(ghost).boot();
    for test in tests {
        assert_eq!(ran.message(test), "only 2 of 3 cores can be started", "{test}");
    }
    assert_has(&ran.log, "# coverage cores tested=2 present=3");
    assert_incomplete(ran, "core 2 (MPIDR 0x7) does not start");
}

#[test]
fn each_device_with_a_driver_that_no_test_was_about_is_named() {
    let untested = |ran: Ran| {
        let log = ran.exits(0).log;
        Vec::from_iter(
            log.lines().filter_map(|line| line.strip_prefix("# untested ")).map(String::from),
        )
    };
    let mut names = untested(run("--only power.*"));
    names.sort();
    assert_eq!(
        names,
        ["clock-controller@b001000", "ddr-controller@b002000", "npu@b100000", "watchdog@b003000"]
    );
    let seconds = "ddr@c000000 { compatible = \"firstlight,ddr\"; };
        serial@c001000 { compatible = \"ns16550a\"; reg = <0 0xc001000 0 0x100>; };";
    let rig = Rig::with_models("--only npu.identity,ddr.train.ddr0").with_nodes(seconds);
    assert_eq!(untested(rig.boot()), ["watchdog@b003000", "ddr@c000000", "serial@c001000"]);
}
