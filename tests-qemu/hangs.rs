//! `--watchdog`, with which a hang fails one test, and `--boots`.

use std::fs;
use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::cable::{attend, plug_in};
use crate::harness::{IMAGE, misbehave};
use crate::rig::Rig;
use crate::support::{Ran, STOCK_QEMU, assert_has, call, firstlight, judged, run, succeed};

/// The tests before and after the misbehaving image's hang.
const AROUND_A_HANG: &str = "--only cpu.exceptions,ext.hang,ext.later --watchdog";
const VERSION: &str = "TAP version 13";

static HUNG: LazyLock<Ran> =
    LazyLock::new(|| run("--quick --watchdog --fault npu.bus_hang").exits(1));

fn check(log: &str) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, log).unwrap();
    judged(firstlight().arg("check").arg(file.path()))
}

#[track_caller]
fn assert_carried_on(ran: Ran) -> Ran {
    let ran = ran.exits(1);
    assert_eq!((ran.with("fail"), &ran.json["resets"]), (vec!["ext.hang"], &json!(1)));
    assert_eq!(ran.with("pass"), ["cpu.exceptions", "ext.later"]);
    ran
}

#[test]
fn the_test_that_hung_fails_by_name_what_needs_it_is_skipped_and_the_rest_runs() {
    let ran = &*HUNG;
    assert_eq!(ran.with("fail"), ["npu.identity"]);
    assert_eq!(
        ran.test("npu.identity")["causes"],
        json!([{"part": "test", "kind": "hang", "evidence": {}}])
    );
    assert_eq!(ran.message("npu.dma"), "needs npu.identity");
    assert_eq!(ran.test("matmul.cpu_neon")["status"], "pass");
    assert_has(&ran.stdout, "# the run carried on after 1 reset\n");
    // One report has what each boot measured and covered, and no test has run twice.
    assert!(
        ran.metric("ddr.train", "lane0_width").is_some()
            && ran.metric("matmul.cpu_neon", "macs").is_some()
    );
    assert_eq!(ran.json["coverage"]["memory"], json!({"tested": 8 << 20, "present": 256 << 20}));
    assert_eq!(ran.log.matches("# start ddr.cells").count(), 1);
    assert_eq!(check(&ran.log).exits(1).json, ran.json);
}

#[test]
fn no_part_of_such_a_log_passes_and_its_last_boot_stands_alone() {
    let second = HUNG.log.rfind(VERSION).unwrap();
    assert_eq!(check(&HUNG.log[second..]).exits(1).with("fail"), ["npu.identity"]);
    check(&HUNG.log[..second]).exits(3);
    let cut = check(&HUNG.log[..second + HUNG.log[second..].find("ok 9 ").unwrap()]).exits(3);
    assert_eq!((cut.with("fail"), cut.with("pass").len()), (vec!["npu.identity"], 47));
}

#[test]
fn a_good_board_passes_and_one_without_a_watchdog_does_not() {
    let ran = run("--watchdog --only cpu.watchdog,ddr.retention --quick").exits(0);
    assert_has(&ran.log, "# note watchdog@b003000 will reset the board after a hang");
    let ran = Rig::new("--watchdog --only cpu.simd").boot().exits(3);
    assert_has(&ran.stdout, "a watchdog was asked for, and none can be started");
    assert_has(&call("run --watchdog --machine raspi3b").exits(2).stderr, "QEMU's model resets");
}

#[test]
fn after_each_of_several_hangs_the_bring_up_is_done_again_and_an_earlier_failure_stays() {
    let flags = "--watchdog --quick --only power.*,npu.*,matmul.npu_* --skip npu.registers --force npu.*,matmul.*";
    let ran = run(&format!("{flags} --fault npu.bus_hang:chance=1 --fault power.hot")).exits(1);
    let hung = ran.tests().iter().filter(|test| test["causes"][0]["kind"] == "hang").count();
    assert!(hung >= 2 && ran.json["resets"] == hung, "{}", ran.stdout);
    assert!(ran.log.matches("# start ddr.train").count() >= hung);
    assert_eq!(ran.log.matches("# start power.temperature").count(), 1);
    assert_eq!(ran.test("power.temperature")["causes"][0]["kind"], "hot");
}

#[test]
fn a_watchdog_that_always_bites_ends_in_a_verdict() {
    // QEMU's Raspberry Pi resets as soon as its watchdog is started, which `run` knows and refuses.
    let mut rig = Rig::with_models("--machine raspi3b --only cpu.simd");
    rig.line.retain(|word| word != "-no-reboot");
    *rig.value("-append") += " firstlight.watchdog=1";
    let ran = rig.boot().exits(3);
    assert_has(&ran.log, "after 32 resets, the watchdog is not started again");
    assert_has(&ran.stdout, "32 of the board's resets came outside any test");
}

#[test]
fn a_board_that_loses_its_record_is_given_up() {
    let (mut board, port) = plug_in();
    let first_boot = HUNG.log[..HUNG.log.rfind(VERSION).unwrap()].repeat(8);
    let ran = attend(&format!("monitor {port} --timeout 600"), |_| {
        std::thread::spawn(move || (board.write_all(first_boot.as_bytes()), board))
    });
    let ran = ran.exits(3);
    assert_has(&ran.stdout, "the board was reset while npu.identity was running");
    assert_has(&ran.stderr, "its record does not survive");
}

#[test]
fn a_checkpoint_that_is_damaged_or_of_another_run_is_refused() {
    let record = HUNG.log.lines().rev().find_map(|it| it.strip_prefix("# checkpoint ")).unwrap();
    for (record, says) in
        [(record.to_string(), "of another image"), (record.replace('h', "p"), "undamaged")]
    {
        let mut rig = Rig::with_models("--watchdog --only cpu.simd");
        *rig.value("-append") += &format!(" firstlight.resume={record}");
        assert_has(&rig.boot().exits(3).stdout, says);
    }
}

#[test]
fn it_works_with_several_cores_at_el3_and_through_u_boot() {
    for machine in ["--smp 2", "--el 3", "--machine u-boot"] {
        assert_carried_on(misbehave(&format!("{AROUND_A_HANG} {machine}")));
    }
}

#[test]
fn qemus_models_of_the_imx_and_the_sbsa_watchdog_end_the_hang() {
    assert_carried_on(misbehave(&format!("{AROUND_A_HANG} --machine imx8mp-evk")));

    let mut rig = Rig::new(&format!("--image '{}' {AROUND_A_HANG}", *IMAGE));
    let [source, tree] = ["sbsa.dts", "sbsa.dtb"].map(|name| rig.path(name));
    let nodes = r#"/dts-v1/; / {
        #address-cells = <2>; #size-cells = <2>;
        chosen { stdout-path = "/serial@60000000"; };
        serial@60000000 { compatible = "arm,pl011"; reg = <0 0x60000000 0 0x1000>; };
        watchdog@50011000 { compatible = "arm,sbsa-gwdt"; reg = <0 0x50011000 0 0x1000>, <0 0x50010000 0 0x1000>; };
    };"#;
    fs::write(&source, nodes).unwrap();
    succeed(Command::new("dtc").args(["-q", "-o"]).args([&tree, &source]));
    let machine = "-machine sbsa-ref -smp 1 -nodefaults -nic none -global VGA.romfile= -icount shift=0,sleep=off -display none -serial stdio -semihosting";
    let [kernel, append] =
        ["-kernel", "-append"].map(|option| [option.into(), rig.value(option).clone()]);
    let words = [STOCK_QEMU].into_iter().chain(machine.split(' ')).map(String::from);
    rig.line = words.chain(kernel).chain(append).collect();
    assert_carried_on(rig.with("-dtb", tree.display()).boot());
}

#[test]
fn so_do_fakes_of_the_raspberry_pis_and_designwares() {
    for (fake, compatible, time) in [
        ("pi", r#""brcm,bcm2835-pm""#, "reset after 15 s"),
        ("designware", r#""rockchip,rk3588-wdt", "snps,dw-wdt""#, "reset after 11 s"),
    ] {
        let node = format!(
            "watchdog@b800000 {{ compatible = {compatible}; reg = <0 0xb800000 0 0x1000>; }};"
        );
        let rig = Rig::new(&format!("--image '{}' {AROUND_A_HANG}", *IMAGE)).with_nodes(&node);
        assert_has(&assert_carried_on(rig.with_fake("resetting", fake).boot()).stderr, time);
    }
}

#[test]
fn boots_says_how_often_each_test_failed() {
    let ran = run("--boots 12 --only power.* --fault power.brownout:chance=40").exits(1);
    let failed = ran.log.matches("not ok 2 power.supply").count();
    assert!((1..12).contains(&failed), "the fault has to come and go: {failed}");
    let runs = &ran.json["runs"];
    assert_eq!([&runs["count"], &runs["failed"], &runs["passed"]], [12, failed, 12 - failed]);
    assert_eq!(runs["tests"]["power.supply"], json!({"ran": 12, "failed": failed, "cut_off": 0}));
    assert_eq!(runs["tests"]["power.rails"]["failed"], 0);
    assert_has(&ran.stdout, &format!("power.supply failed in {failed} of 12 runs"));
    assert_eq!(check(&ran.log).exits(1).json, ran.json);

    let hung = run("--boots 2 --watchdog --only npu.identity --fault npu.bus_hang").exits(1);
    assert_eq!((&hung.json["boots"], &hung.json["runs"]["failed"]), (&json!(4), &json!(2)));
}
