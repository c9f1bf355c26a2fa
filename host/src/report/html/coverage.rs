//! Which of the compiler's operators the run exercised, as its tests name them in the log.

use std::fmt::{self, Formatter};

use firstlight_protocol::operator::OperatorKind;
use firstlight_protocol::stage_of;

use super::job::Job;
use super::markup::{badge, grouped, note, percent, table, text};
use crate::log::{Outcome, Test};

const NOT_RUN: &str = r#"<span class="badge skip">not run</span>"#;

pub(crate) fn write(f: &mut Formatter<'_>, tests: &[&Test]) -> fmt::Result {
    let ran = tests.iter().copied();
    let ran = ran.filter(|test| stage_of(&test.name) == "op" && test.status != Outcome::Skip);
    let (mut rows, mut covered) = (Vec::new(), 0);
    for kind in OperatorKind::ALL {
        let before = rows.len();
        let running_it = ran.clone().filter(|test| operators(test).any(|it| it == kind));
        rows.extend(running_it.map(|test| row(kind.name(), test)));
        if rows.len() > before {
            covered += 1;
        } else {
            rows.push(vec![kind.name().into(), String::new(), NOT_RUN.into()]);
        }
    }
    let others = Vec::from_iter(ran.filter(|test| operators(test).next().is_none()));
    if covered == 0 && !others.is_empty() {
        // Older firmware names no operators, so "not run" could be false.
        rows.clear();
        note(f, "No test in this log names the operators that it ran.")?;
    } else {
        let summary = format!("{covered} of {} were run.", OperatorKind::ALL.len());
        note(
            f,
            &format!("{summary} Operators that share a test share its result and its figures."),
        )?;
    }
    rows.extend(others.into_iter().map(|test| row("Other", test)));
    table(
        f,
        &["Operator", "Test", "Result", "Modelled cycles", "Of peak MACs", "Of bandwidth"],
        rows,
    )
}

/// The operators that a test's info lines name.
fn operators(test: &Test) -> impl Iterator<Item = OperatorKind> {
    test.message.lines().filter_map(OperatorKind::from_info)
}

fn row(operator: &str, test: &Test) -> Vec<String> {
    [vec![operator.into(), text(&test.name), badge(test.status)], figures(test)].concat()
}

fn figures(test: &Test) -> Vec<String> {
    let Some(job) = Job::of(test) else { return vec!["not logged".into()] };
    let peak = if job.macs > 0 { percent(job.share_of_peak()) } else { "no MACs".into() };
    vec![grouped(job.cycles), peak, percent(job.share_of_bandwidth())]
}
