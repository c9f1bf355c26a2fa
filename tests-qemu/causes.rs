//! Typed causes, from the firmware to the JSON report, and the faults at the edge of each tolerance.

use serde_json::{Value, json};

use crate::harness::misbehave;
use crate::support::{Ran, assert_has, run};

#[track_caller]
pub fn assert_each_error_has_a_typed_cause(test: &Value) {
    let [errors, causes] = ["errors", "causes"].map(|key| test[key].as_array().unwrap());
    assert_eq!(errors.len(), causes.len(), "{test}");
    assert!(causes.iter().all(|cause| cause["part"] != "unknown"), "{test}");
}

/// The part and the kind of each of a test's causes.
fn kinds(ran: &Ran, test: &str) -> Vec<String> {
    let causes = ran.test(test)["causes"].as_array().unwrap().iter();
    causes.map(|it| [&it["part"], &it["kind"]].map(|it| it.as_str().unwrap()).join(" ")).collect()
}

#[test]
fn a_driver_s_cause_reaches_the_log_and_the_report_with_its_device_on_both_builds() {
    for build in ["", "--first-silicon"] {
        let ran =
            run(&format!("{build} --only ddr.train --fault power.isolation_stuck:domain=ddr"));
        let ran = ran.exits(1);
        assert_has(
            &ran.log,
            "under mask 0x2\r\n# cause ddr.train part=power_domain kind=isolation_stuck \
             device=ddr-controller@b002000 domain=0 register=DOMAIN.STATUS ",
        );
        assert_eq!(kinds(&ran, "ddr.train"), ["power_domain isolation_stuck"]);
        assert_eq!(ran.test("ddr.train")["causes"][0]["evidence"]["waited_us"], "1000");
        assert_eq!(ran.test("power.rails")["causes"], json!([]));
    }
}

#[test]
fn each_way_to_abort_a_test_has_its_cause() {
    let ran = misbehave("--only ext.abort.*,ext.early_access,ext.cores.overflow --smp 2").exits(1);
    for (test, expected) in [
        ("abort.fault", &["core exception"][..]),
        ("abort.memory", &["test panic"]),
        ("abort.overrun", &["test overrun"]),
        ("abort.panic", &["test panic"]),
        ("abort.stack", &["test stack_overflow"]),
        ("cores.overflow", &["core exception"]),
        ("early_access", &["bus error", "device no_answer"]),
    ] {
        assert_eq!(kinds(&ran, &format!("ext.{test}")), expected, "{test}");
    }
    assert_eq!(ran.test("ext.abort.fault")["causes"][0]["evidence"]["far"], "0xdead0000");
    assert_eq!(ran.test("ext.cores.overflow")["causes"][0]["evidence"]["core"], "1");
}

#[test]
fn a_user_s_test_can_give_its_own_cause_or_plain_text() {
    let ran = misbehave("--only ext.causes").exits(1);
    let test = ran.test("ext.causes");
    assert_eq!(test["errors"], json!(["fuse a b=c reads 0x2a", "just text", "fuse lot reads 0x0"]));
    let fuse = |fuse, read| json!({ "part": "fuse", "kind": "bad", "evidence": { "fuse": fuse, "read": read } });
    let text = json!({ "part": "unknown", "kind": "unclassified", "evidence": {} });
    assert_eq!(test["causes"], json!([fuse("a b=c", "0x2a"), text, fuse("lot", "0x0")]));
}

/// A fault without its last value | one within tolerance | one just outside it | the test | its cause.
const EDGES: &str = "\
power.rail_low:percent= | 3.9 | 6 | power.voltages | rail low
power.rail_high:percent= | 3.9 | 6.2 | power.voltages | rail high
power.rail_slow:ms= | 4 | 6 | power.rails | rail slow
power.hot:celsius= | 104 | 105 | power.temperature | chip hot
clock.reference_slow:percent= | 0.4 | 0.6 | clock.reference | oscillator wrong_rate
clock.reference_fast:percent= | 0.4 | 0.6 | clock.reference | oscillator wrong_rate
clock.pll_slow:percent= | 0.4 | 0.6 | clock.rates | pll wrong_rate
clock.pll_fast:percent= | 0.4 | 0.6 | clock.rates | pll wrong_rate
clock.timer_misstated:mhz= | 996 | 994 | clock.reference | timer misstated
clock.timer_misstated:mhz= | 1004 | 1006 | clock.reference | timer misstated
clock.timer_misstated:mhz= | 1000 | 19 | clock.reference | timer misstated";

#[test]
fn a_fault_within_tolerance_passes_and_one_just_outside_it_is_named() {
    for (seed, line) in EDGES.lines().enumerate() {
        let [fault, inside, outside, test, cause] =
            Vec::from_iter(line.split(" | ")).try_into().unwrap();
        let boot =
            |value| run(&format!("--only power.*,clock.* --seed {seed} --fault {fault}{value}"));
        boot(inside).exits(0);
        let ran = boot(outside).exits(1);
        assert_eq!(ran.with("fail"), [test], "{line}");
        assert_eq!(kinds(&ran, test), [cause], "{line}");
    }
}
