//! Choosing tests, and what the harness does when one goes wrong. `image/` has those tests.

use std::sync::LazyLock;

use crate::support::{Ran, assert_has, build_bare_metal, run};

pub static IMAGE: LazyLock<String> = LazyLock::new(|| build_bare_metal("misbehaving-image"));

pub fn misbehave(arguments: &str) -> Ran {
    run(&format!("--image '{}' {arguments}", *IMAGE))
}

#[test]
fn an_abort_fails_one_test_and_the_run_goes_on() {
    for level in 1..=3 {
        let ran = misbehave(&format!("--only ext.abort.* --el {level}")).exits(1);
        for (test, says) in [
            (
                "fault",
                "data abort on a write: translation fault at level 1, ESR 0x96000045, FAR 0xdead0000, PC 0x402",
            ),
            ("format", "half a line\npanicked at"),
            ("memory", "memory allocation of 6291456 bytes failed"),
            ("overrun", "overrun: still running at its time limit, PC 0x402"),
            ("panic", "holding 3145728 bytes ok 99 ext.forged"),
            ("stack", "stack overflow: data abort on a write"),
            ("then_dependant", "needs ext.abort.panic"),
        ] {
            assert_has(ran.message(&format!("ext.abort.{test}")), says);
        }
        assert_eq!(ran.with("fail").len(), 6);
        assert_eq!(ran.with("pass"), ["ext.abort.then_healthy"]);
    }
}

#[test]
fn a_trap_to_a_higher_level_fails_the_test() {
    for (level, call) in [(2, "hvc"), (3, "smc")] {
        let ran = misbehave(&format!("--only ext.trap.{call} --el {level}")).exits(1);
        assert_has(
            ran.message(&format!("ext.trap.{call}")),
            &format!("{} #0x7", call.to_uppercase()),
        );
    }
}

#[test]
fn another_core_is_recalled_after_an_abort_and_survives_its_own() {
    let ran = misbehave("--only ext.cores.* --smp 2").exits(1);
    assert!(ran.message("ext.cores.abandon").ends_with("with another core at work"));
    assert_has(
        ran.message("ext.cores.overflow"),
        "core 1 (MPIDR 0x1): data abort on a write: translation fault",
    );
}

#[test]
fn an_abandoned_job_is_stopped() {
    let ran = misbehave("--only ext.dma.* --require *").exits(1);
    assert_eq!(ran.with("fail"), ["ext.dma.abandon"]);
}

#[test]
fn a_hang_or_a_reset_gives_no_verdict_and_names_the_test() {
    let hang = misbehave("--only ext.stop.hang --timeout 3").exits(3);
    assert_has(&hang.stdout, "ran out while ext.stop.hang was running");
    let reset = misbehave("--only ext.stop.reset").exits(3);
    assert_has(&reset.stdout, "reset or switched off while ext.stop.reset was running");
}

#[test]
fn only_brings_what_is_needed_and_skip_holds_back_what_needs_it() {
    let ran = run("--only ddr.data_bus --only cpu.t?mer").exits(0);
    assert_eq!(
        ran.with("pass"),
        [
            "power.rails",
            "clock.plls",
            "clock.gates",
            "cpu.timer",
            "ddr.train",
            "ddr.size",
            "ddr.data_bus"
        ]
    );
    let ran = run("--only ddr.data_bus --skip clock.*").exits(3);
    assert_eq!(
        ran.with("skip"),
        ["clock.plls", "clock.gates", "ddr.train", "ddr.size", "ddr.data_bus"]
    );
    assert_has(&run("--skip *").exits(3).stdout, "no test ran");
}
