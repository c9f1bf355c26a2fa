//! Safe code cannot corrupt memory. `image/src/soundness.rs` has the tests that try.

use firstlight_emulator::map;

use crate::harness::{IMAGE, misbehave};
use crate::rig::Rig;
use crate::support::{Ran, assert_has};

#[test]
fn a_forgotten_job_reaches_no_later_test_read_or_job() {
    let ran = misbehave("--only ext.forget.* --require *").exits(1);
    assert_eq!(ran.with("fail"), ["ext.forget.then_read"]);
    assert_has(ran.message("ext.forget.then_read"), "the buffer is still lent to a device");
}

/// Aborts a test while a second device, with these properties, has its buffer.
fn abandon_other_dma(properties: &str) -> Ran {
    let reg =
        [map::NPU, map::ICCM, map::SRAM].map(|it| format!("{} {}", it.start, it.end - it.start));
    let reg = reg.join(" ");
    let node = format!("bus {{ copier {{ reg = /bits/ 64 <{reg}>; {properties} }}; }};");
    let rig = Rig::with_models(&format!("--image '{}' --el 3 --only ext.other_dma.*", *IMAGE));
    let ran = rig.with_own_tree(&node).boot().exits(1);
    assert_eq!(ran.with("fail"), ["ext.other_dma.abandon"]);
    assert_eq!(ran.test("ext.other_dma.next_test")["status"], "pass");
    ran
}

fn buffer_is_used_again(ran: &Ran) -> bool {
    ran.metric("ext.other_dma.abandon", "address")
        == ran.metric("ext.other_dma.next_test", "address")
}

#[test]
fn another_device_is_stopped_by_its_driver_or_its_reset() {
    let domain = format!("<&{{/power-controller@{:x}}} {}>", map::POWER.start, map::NPU_ID);
    for properties in [
        r#"compatible = "test,copier", "firstlight,npu";"#.into(),
        format!(r#"compatible = "test,copier"; power-domains = {domain};"#),
        format!(r#"compatible = "test,copier"; power-domains = {domain}; test,gives-up;"#),
    ] {
        assert!(buffer_is_used_again(&abandon_other_dma(&properties)), "{properties}");
    }
}

#[test]
fn the_buffers_of_a_device_that_cannot_be_stopped_are_withheld() {
    let ran = abandon_other_dma(r#"compatible = "test,copier";"#);
    assert!(!buffer_is_used_again(&ran));
    assert_has(&ran.log, "DMA could not be stopped: copier has no reset of its own");
}

#[test]
fn a_static_keeps_its_memory_after_an_abort() {
    let ran = misbehave("--only ext.static.*").exits(1);
    assert_eq!(ran.with("pass"), ["ext.static.next_test"]);
    assert_has(&ran.log, "# note a static points into the tests' heap");
}

#[test]
fn the_harness_itself_never_keeps_the_heap_from_being_freed() {
    for options in ["", "--sample 10000"] {
        let ran = misbehave(&format!("--only ext.heap.* --smp 2 {options}")).exits(1);
        assert_eq!(ran.with("pass"), ["ext.heap.next_test"]);
    }
}
