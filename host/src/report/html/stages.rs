//! The verdict by stage, with each test's messages and metrics.

use std::fmt::{self, Formatter};

use firstlight_protocol::stage_of;

use super::markup::{badge, note, table, text};
use crate::log::{Outcome, Test};
use crate::report::summary::tally;

/// The badge of a stage that nothing went wrong in, but that skipped half of its tests or more.
const PARTIAL: &str = r#"<span class="badge partial">partial</span>"#;

pub(crate) fn write(f: &mut Formatter<'_>, tests: &[&Test]) -> fmt::Result {
    if tests.is_empty() {
        return note(f, "The log has no test.");
    }
    for stage in tests.chunk_by(|a, b| stage_of(&a.name) == stage_of(&b.name)) {
        let outcome = [Outcome::Fail, Outcome::Running, Outcome::Pass]
            .into_iter()
            .find(|&outcome| stage.iter().any(|test| test.status == outcome))
            .unwrap_or(Outcome::Skip);
        let count = |outcome| stage.iter().filter(|test| test.status == outcome).count();
        let is_partial = outcome == Outcome::Pass && count(Outcome::Skip) >= count(Outcome::Pass);
        let open =
            if matches!(outcome, Outcome::Fail | Outcome::Running) { r#" open="""# } else { "" };
        writeln!(
            f,
            r#"<details{open}><summary><b>{}</b> {} <span class="note">{}</span></summary>"#,
            text(stage_of(&stage[0].name)),
            if is_partial { PARTIAL.into() } else { badge(outcome) },
            tally(stage.iter().copied())
        )?;
        let rows =
            stage.iter().map(|test| vec![text(&test.name), badge(test.status), output(test)]);
        table(f, &["Test", "Result", "Messages and metrics"], rows)?;
        writeln!(f, "</details>")?;
    }
    Ok(())
}

fn output(test: &Test) -> String {
    let lines = test.message.lines().chain(test.locations.iter().map(String::as_str));
    let lines = lines.map(|line| format!("<samp>{}</samp>", text(line)));
    let metrics = test.metrics.iter().map(|(name, value)| {
        let unit = test.units.get(name).map_or("", String::as_str);
        let metric = text(format!("{name} = {value} {unit}").trim_end());
        format!(r#"<span class="metric">{metric}</span> "#)
    });
    lines.chain(metrics).collect()
}
