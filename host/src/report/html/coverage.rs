//! Which of the compiler's operators the run exercised.

use std::fmt::{self, Formatter};

use firstlight_protocol::stage_of;

use super::job::Job;
use super::markup::{badge, grouped, note, percent, table, text};
use crate::log::{Outcome, Test};

/// Each operator, and the test that runs it.
const OPERATORS: [(&str, &str); 11] = [
    ("GEMM, with bias and requantisation", "op.gemm_qkv"),
    ("GEMM, with ReLU and partial tiles", "op.concurrent"),
    ("GEMM, with INT32 results", "op.soak"),
    ("Convolution", "op.conv3x3"),
    ("Depthwise convolution", "op.depthwise"),
    ("Add", "op.add"),
    ("Max pooling", "op.pool"),
    ("Average pooling", "op.pool"),
    ("Table look-up", "op.lookup"),
    ("NHWC to channel blocks", "op.layout"),
    ("Channel blocks to NHWC", "op.layout"),
];

pub fn write(f: &mut Formatter<'_>, tests: &[&Test]) -> fmt::Result {
    let ran =
        tests.iter().filter(|test| stage_of(&test.name) == "op" && test.status != Outcome::Skip);
    let find = |name: &str| ran.clone().find(|test| test.name == name).copied();
    let covered = OPERATORS.iter().filter(|(_, name)| find(name).is_some()).count();
    let summary = format!("{covered} of {} were run.", OPERATORS.len());
    note(f, &format!("{summary} Operators that share a test share its result and its figures."))?;

    let others = ran.clone().filter(|test| OPERATORS.iter().all(|(_, name)| test.name != *name));
    let others = others.map(|test| ("Other", test.name.as_str(), Some(*test)));
    let known = OPERATORS.iter().map(|&(operator, name)| (operator, name, find(name)));
    let rows = known.chain(others).map(|(operator, name, test)| {
        let result = test
            .map_or(r#"<span class="badge skip">not run</span>"#.into(), |test| badge(test.status));
        [vec![operator.into(), text(name), result], test.map(figures).unwrap_or_default()].concat()
    });
    table(
        f,
        &["Operator", "Test", "Result", "Modelled cycles", "Of peak MACs", "Of bandwidth"],
        rows,
    )
}

fn figures(test: &Test) -> Vec<String> {
    let Some(job) = Job::of(test) else { return vec!["not logged".into()] };
    let peak = if job.macs > 0 { percent(job.share_of_peak()) } else { "no MACs".into() };
    vec![grouped(job.cycles), peak, percent(job.share_of_bandwidth())]
}
