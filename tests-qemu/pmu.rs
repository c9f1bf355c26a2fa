//! The PMU's tests and its API: on healthy cores, and on ones that are broken or set up wrongly.

use crate::harness::misbehave;
use crate::patches::{NOP, patched};
use crate::rig::Rig;
use crate::support::{Ran, STOCK_QEMU, assert_has, run};

/// Two cores that run `setup` at EL3, with their number in x1, and then enter the image at EL1.
/// `vectors` handles what traps to EL3.
fn behind_firmware(arguments: &str, setup: &str, vectors: &str) -> Ran {
    let rom = format!(
        "mrs x1, mpidr_el1\nmsr vmpidr_el2, x1\nand x1, x1, #0xff\nmov x0, #0x800\nmsr vbar_el3, x0
        mov x0, #0x430\nmsr scr_el3, x0\n{setup}\nmov x4, #0x40200000\ncbz x1, 1f
        ldr x2, =0x40180000\n0: wfe\nldr x4, [x2]\ncbz x4, 0b
        1: mov x0, #0x3c5\nmsr spsr_el3, x0\nmsr elr_el3, x4\nmov x0, #0x40000000\neret\n.ltorg
        .org 0xc00\n{vectors}"
    );
    let table =
        "cpus { cpu@1 { enable-method = \"spin-table\"; cpu-release-addr = <0 0x40180000>; }; };";
    let rig = Rig::new(&format!("--el 3 --smp 2 {arguments}"));
    rig.with_rom(&rom, 0x4020_0000).with_nodes(table).boot()
}

#[test]
fn interrupts_and_sums_are_exact_by_both_counters() {
    for (cpu, skips) in [("max", &[][..]), ("cortex-a53", &["pmu.agree", "pmu.el0_grant"])] {
        let ran = run(&format!("--cpu {cpu} --smp 4 --only pmu.*")).exits(0);
        assert_eq!(ran.with("skip"), skips);
        assert_eq!(ran.metric("pmu.interrupt", "inst_retired_skid"), Some(0));
        assert_eq!(ran.metric("pmu.interrupt", "pmicntr_skid"), skips.is_empty().then_some(0));
        assert_eq!(ran.metric("pmu.together", "instructions"), Some(4 * 100_081));
        // Each core's loop takes 100 us, so they did overlap.
        assert!(ran.metric("pmu.together", "start_spread").unwrap() < 30_000);
        assert_eq!(ran.metric("pmu.cycles", "core3"), Some(40_001));
        assert!(
            ran.metric("pmu.cycles", "core3_rate").unwrap().abs_diff(1_000_000_000) < 2_000_000
        );
        assert_has(ran.message("pmu.detect"), "CPI means nothing");
    }
}

#[test]
fn a_register_that_ignores_writes_fails_the_test_that_is_about_it() {
    for ([op1, n, m, op2], test, says) in [
        ([3, 9, 12, 0], "detect", "PMCCNTR_EL0 does not advance: PMCR_EL0.E is 0"),
        ([3, 9, 12, 1], "detect", "its bit in PMCNTENSET_EL0 is 0"),
        ([3, 9, 6, 0], "detect", "PMICNTR_EL0 does not advance: its filter is 0xc0000008"),
        ([3, 9, 12, 2], "stop", "PMCNTENCLR_EL0 stopped PMCCNTR_EL0 at"),
        ([3, 9, 12, 3], "overflow", "PMOVSCLR_EL0 does not clear the flag"),
        ([3, 9, 12, 5], "events", "PMEVCNTR0_EL0 came to"),
        ([3, 9, 13, 1], "agree", "PMEVCNTR0_EL0 does not advance"),
        ([3, 9, 13, 2], "wide", "after 3 wraps the count is"),
        ([3, 9, 13, 4], "reset", "after PMZR_EL0, PMCCNTR_EL0 reads 12345, not 0"),
        ([3, 14, 15, 7], "filter", "filtered to Nowhere, PMCCNTR_EL0 counted"),
        ([3, 9, 14, 0], "el0_enable", "should be readable and writable at EL0, and is trapped"),
        ([0, 9, 14, 4], "el0_grant", "should be read-only at EL0, and is read as zero"),
        ([0, 9, 14, 1], "interrupt", "the PMU's interrupt, INTID 23, never came"),
    ] {
        let msr = 0xd518_0000 | op1 << 16 | n << 12 | m << 8 | op2 << 5;
        let ignored = |word| if word & !0x1f == msr { NOP } else { word };
        let ran = patched(&format!("--only pmu.{test} --force pmu.*"), ignored).exits(1);
        assert_eq!(ran.test(&format!("pmu.{test}"))["status"], "fail");
        assert_has(ran.message(&format!("pmu.{test}")), says);
    }
}

#[test]
fn a_workload_that_is_not_what_the_test_expects_fails_it() {
    let mov = |value: u32| 0xd280_0000 | value << 5;
    for (test, right, wrong, says) in [
        ("profile", 60_000, 50_000, "three parts of four have 71."),
        ("count", 50_000, 50_001, "100001 instructions was counted as 100003"),
        ("cores", 1000, 999, "core 0 counted a loop of 2001 instructions as 1999"),
        ("together", 2500, 2499, "100081 instructions as 100041"),
        ("cycles", 20_000, 300, "601 cycles in 20000 rounds"),
    ] {
        let change =
            |word| if word & !0x1f == mov(right) { mov(wrong) | word & 0x1f } else { word };
        let ran = patched(&format!("--only pmu.{test}"), change).exits(1);
        assert_has(ran.message(&format!("pmu.{test}")), says);
    }
}

#[test]
fn what_a_higher_level_prohibits_or_traps_is_named() {
    // MDCR_EL3: EnPM2 alone; then with SPME, and on the second core SCCD; then TPM.
    let ran = behind_firmware("--only pmu.detect", "mov x0, #0x80\nmsr mdcr_el3, x0", "").exits(1);
    assert_has(ran.message("pmu.detect"), "MDCR_EL3.SPME has to be 1");

    let setup = "ldr x0, =0x20080\norr x0, x0, x1, lsl #23\nmsr mdcr_el3, x0";
    let ran = behind_firmware("--only pmu.cycles", setup, "").exits(1);
    assert_eq!(ran.metric("pmu.cycles", "core0"), Some(40_001));
    assert_has(ran.message("pmu.cycles"), "core 1: PMCCNTR_EL0 does not advance, though");
    assert_has(ran.message("pmu.cycles"), "MDCR_EL3.SCCD");

    let undefined =
        "msr tpidr_el3, x0\nmrs x0, elr_el3\nmsr elr_el1, x0\nmrs x0, spsr_el3\nmsr spsr_el1, x0
        mov x0, #(1 << 25)\nmsr esr_el1, x0\nmrs x0, vbar_el1\nmsr elr_el3, x0
        mov x0, #0x3c5\nmsr spsr_el3, x0\nmrs x0, tpidr_el3\neret";
    let setup = "mov x0, #0x40\nmsr mdcr_el3, x0";
    let ran = behind_firmware("--only pmu.detect,matmul.cpu_sdot", setup, undefined).exits(1);
    assert_eq!(ran.with("fail"), ["pmu.detect"]);
    assert_has(ran.message("pmu.detect"), "clear MDCR_EL3.TPM");
    assert_has(ran.message("matmul.cpu_sdot"), "unavailable: PMCR_EL0 traps");
}

#[test]
fn mixed_cores_are_summed_apart() {
    // Non-secure EL1, where the second core says that it is a Cortex-A55.
    let setup = "mov x0, #0x531\nmsr scr_el3, x0\nmov x0, #(1 << 31)\nmsr hcr_el2, x0\nmov x0, #3
        msr cnthctl_el2, x0\nldr x0, =0x412fd050\ncbz x1, 2f\nmsr vpidr_el2, x0\n2:";
    let ran = behind_firmware("--cpu cortex-a76 --only pmu.together", setup, "").exits(0);
    assert_eq!(ran.metric("pmu.together", "kinds"), Some(2));
    assert_eq!(ran.metric("pmu.together", "instructions"), Some(2 * 100_081));
    assert_has(ran.message("pmu.together"), "1 x Cortex-A76");
    assert_has(
        ran.message("pmu.together"),
        "1 x Cortex-A55 r2p0, MIDR_EL1 0x412fd050: 100081 instr",
    );
}

#[test]
fn an_interrupt_on_the_wrong_line_fails_only_the_tests_that_need_it() {
    let rig =
        Rig::new("--cpu cortex-a53 --only pmu.*").with_nodes("pmu { interrupts = <1 6 4>; };");
    let ran = rig.boot().exits(1);
    assert_eq!(ran.with("fail"), ["pmu.interrupt", "pmu.profile"]);
    assert_has(ran.message("pmu.interrupt"), "INTID 22, never came");
    assert_has(ran.message("pmu.detect"), "32 bits, which cannot be extended");
}

#[test]
fn a_stock_qemu_skips_what_its_defects_rule_out() {
    let ran = run(&format!("--qemu {STOCK_QEMU} --smp 2 --only pmu.*")).exits(0);
    assert_eq!(ran.with("skip"), ["pmu.agree", "pmu.interrupt", "pmu.el0_grant", "pmu.together"]);
    assert_has(ran.message("pmu.interrupt"), "an event counter's overflow does not interrupt");
    assert_has(ran.message("pmu.together"), "counts the other cores' instructions");
    assert_has(ran.message("pmu.profile"), "sampled on PMCCNTR_EL0");
    let ran = run(&format!("--qemu {STOCK_QEMU} --only cpu.* --stop-after 100")).exits(3);
    assert_has(
        &ran.stdout,
        "stop_after cannot be followed: PMEVCNTR5_EL0 overflowed, and raised no",
    );
}

#[test]
fn a_counter_that_was_set_up_wrongly_gets_its_diagnosis() {
    for (cpu, counter) in [("max", "PMICNTR_EL0"), ("cortex-a53", "PMEVCNTR0_EL0")] {
        let ran = misbehave(&format!("--cpu {cpu} --only ext.pmu.wrong.*")).exits(1);
        for (test, says) in [
            ("nested", format!("{counter} does not advance: its bit in PMCNTENSET_EL0 is 0")),
            ("disabled", format!("{counter} does not advance: PMCR_EL0.E is 0")),
            ("filter", "PMEVCNTR2_EL0 does not advance: its filter is 0x80000008".into()),
            ("event", "the PMU does not offer event 0x10".into()),
        ] {
            assert_has(ran.message(&format!("ext.pmu.wrong.{test}")), &says);
        }
    }
}

#[test]
fn nine_billion_instructions_survive_a_counter_of_32_bits() {
    let count = |cpu| {
        let ran = misbehave(&format!("--cpu {cpu} --only ext.pmu.long")).exits(0);
        ran.metric("ext.pmu.long", "instructions").unwrap() - 9_000_000 * 1002
    };
    // The call, and on the narrow counter two interrupts.
    assert!(count("max") < 10);
    assert!((10..2000).contains(&count("cortex-a53")));
}

#[test]
fn repeats_give_the_least_the_median_and_the_greatest() {
    let ran = misbehave("--only ext.pmu.repeat").exits(0);
    let rounds = |metric| ran.metric("ext.pmu.repeat", metric).unwrap() / 1002;
    assert_eq!(["minimum", "median", "maximum", "cpu_cycles"].map(rounds), [10, 30, 50, 30]);
}

#[test]
fn where_instructions_take_real_time_a_benchmark_has_five_runs_and_other_events() {
    let mut rig = Rig::new("--only matmul.cpu_smmla");
    rig.remove("shift=0");
    let (ran, test) = (rig.boot().exits(0), "matmul.cpu_smmla");
    assert_eq!(ran.metric(test, "runs"), Some(5));
    assert!(ran.metric(test, "cycles").unwrap() <= ran.metric(test, "cycles_median").unwrap());
    assert_eq!(ran.test(test)["units"]["cycles_spread"], "%");
    assert_eq!(ran.metric(test, "stall_backend"), Some(0));
    assert_has(ran.message(test), "instructions unavailable: the PMU does not offer event 0x08");
}

/// The offset of the PC at which a run stopped.
fn stopped_at(ran: &Ran, test: &str) -> u64 {
    let (_, rest) = ran.message(test).split_once("image+0x").unwrap();
    u64::from_str_radix(rest.split_once(')').unwrap().0, 16).unwrap()
}

#[test]
fn a_run_stops_on_the_very_instruction_with_a_backtrace() {
    let stop = |flags: &str, count: u64| misbehave(&format!("{flags} --stop-after {count}"));
    let [first, next, narrow] = [("max", 1000), ("max", 1001), ("cortex-a53", 1000)]
        .map(|(cpu, count)| stop(&format!("--cpu {cpu} --only ext.pmu.sled*"), count).exits(3));
    let at = stopped_at(&first, "ext.pmu.sled");
    assert_eq!([&next, &narrow].map(|ran| stopped_at(ran, "ext.pmu.sled")), [at + 4, at]);
    assert_has(
        first.message("ext.pmu.sled"),
        "after 1000 instructions, 1000 of them in this test: PC",
    );
    let trace = first.test("ext.pmu.sled")["locations"].to_string();
    let places = ["pmu::sled", "pmu::calls_sled", "Suite::step", "entry::start"]
        .map(|it| trace.find(it).expect(&trace));
    assert!(places.is_sorted(), "{trace}");
    assert_eq!(first.tests().len(), 1);

    // The count goes on from test to test.
    let whole = stop("--only ext.pmu.sled", 1 << 40).exits(0);
    let (_, rest) = whole.log.split_once("not reached: the tests took ").unwrap();
    let took: u64 = rest.split(' ').next().unwrap().parse().unwrap();
    let second = stop("--only ext.pmu.sled*", took + 1000).exits(3);
    assert_eq!(stopped_at(&second, "ext.pmu.sled_again"), at);

    let far = stop("--cpu cortex-a53 --only ext.pmu.long", 5_000_000_000).exits(3);
    assert_has(far.message("ext.pmu.long"), "stopped after 5000000000 instructions");
    assert_has(&far.stdout, "is in misbehaving_image::pmu::rounds");
}
