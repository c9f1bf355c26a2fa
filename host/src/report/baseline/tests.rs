use proptest::prelude::*;
use serde_json::json;

use super::*;

fn report(metric: &str, value: f64) -> Vec<u8> {
    json!({"format": 1, "tests": [{"name": "op.a", "metrics": {metric: value}}]}).to_string().into()
}

fn boot_of(test: Test) -> Boot {
    let mut boot = Boot::default();
    boot.tests.push(test);
    boot
}

/// Whether a test that passed fails by the change of one metric.
fn fails(thresholds: &[&str], metric: &str, before: f64, after: Option<f64>) -> bool {
    let thresholds = Vec::from_iter(thresholds.iter().map(|text| text.parse().unwrap()));
    let metrics = after.map(|after| (metric.into(), Number::from_f64(after).unwrap()));
    let metrics = metrics.into_iter().collect();
    let test = Test { status: Outcome::Pass, metrics, ..Test::named("op.a") };
    let baseline = Baseline::parse(&report(metric, before), &thresholds).unwrap();
    let found = baseline.compare(&boot_of(test));
    assert_eq!(found.changes.len(), usize::from(after != Some(before)));
    assert_eq!(found.changes.iter().any(|it| it.regression), found.regressions.len() == 1);
    found.regressions.len() == 1
}

#[test]
fn only_a_change_for_the_worse_past_its_threshold_fails() {
    for (thresholds, metric, before, after, expected) in [
        (&[][..], "instructions", 1000.0, Some(1010.0), true),
        (&[], "instructions", 1000.0, Some(1005.0), false),
        (&[], "instructions", 1000.0, Some(500.0), false),
        (&[], "instructions", 0.0, Some(1.0), true),
        (&[], "instructions", 0.0, Some(0.0), false),
        (&[], "instructions", 1000.0, None, true),
        (&[], "utilisation", 90.0, Some(89.0), true),
        (&[], "utilisation", 90.0, Some(99.0), false),
        (&[], "vdd_npu", 800.0, Some(400.0), false),
        (&[], "vdd_npu", 800.0, None, false),
        (&["0"], "cycles", 1e9, Some(1e9 + 1.0), true),
        (&["2%"], "cycles", 1000.0, Some(1010.0), false),
        (&["cycles=10", "2"], "cycles", 1000.0, Some(1090.0), false),
        (&["vdd_*=5"], "vdd_npu", 800.0, Some(750.0), true),
        (&["vdd_*=5"], "vdd_npu", 800.0, Some(850.0), true),
        (&["hottest=5"], "hottest", -20.0, Some(-20.5), false),
    ] {
        let found = fails(thresholds, metric, before, after);
        assert_eq!(found, expected, "{thresholds:?} {metric} {before} {after:?}");
    }
}

#[test]
fn what_is_no_baseline_or_no_threshold_is_refused_with_the_cause() {
    let error =
        |text: &[u8], thresholds| format!("{:#}", Baseline::parse(text, thresholds).err().unwrap());
    let typo = ["cycels=1".parse().unwrap()];
    assert!(error(b"TAP version 13", &[]).contains("not a report that --json wrote"));
    assert!(error(br#"{"format": 2, "tests": {}}"#, &[]).contains("it has format 2"));
    assert!(error(br#"{"format": 1, "tests": []}"#, &[]).contains("no metrics"));
    assert!(error(&report("cycles", 1.0), &typo).contains("'cycels' matches none"));
    assert!(error(&report("a\nb", 1.0), &[]).contains(r"'a\nb' is no name"));
    let long = json!({"format": "x".repeat(100_000)}).to_string();
    assert!(error(long.as_bytes(), &[]).len() < 200);
    assert!(Baseline::parse(&[b"\xef\xbb\xbf", &report("cycles", 1.0)[..]].concat(), &[]).is_ok());
    for text in ["", "-1", "nan", "inf", "=1", "Cycles=1", "cycles="] {
        assert!(text.parse::<Threshold>().is_err(), "{text}");
    }
}

proptest! {
    #[test]
    fn a_damaged_report_is_read_or_refused(at in 0..64_usize, byte: u8) {
        let mut bytes = report("cycles", 1.0);
        let at = at % bytes.len();
        bytes[at] = byte;
        if let Ok(baseline) = Baseline::parse(&bytes, &[]) {
            // Whatever its names have become, a change is one line.
            let found = baseline.compare(&boot_of(Test::named("op.a")));
            let lines = 1 + found.changes.len() + found.left_out().len();
            prop_assert_eq!(found.to_string().lines().count(), lines);
        }
    }
}
