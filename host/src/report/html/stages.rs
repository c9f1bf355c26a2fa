//! The verdict by stage, with each test's messages and metrics.

use std::fmt::{self, Formatter};

use super::markup::{badge, note, stage_badge, table, text};
use crate::log::Test;
use crate::report::stage::{StageResult, by_stage};
use crate::report::summary::tally;

pub(crate) fn write(f: &mut Formatter<'_>, tests: &[&Test]) -> fmt::Result {
    if tests.is_empty() {
        return note(f, "The log has no test.");
    }
    for (name, stage) in by_stage(tests) {
        let result = StageResult::of(stage);
        let is_open = matches!(result, StageResult::Fail | StageResult::Unfinished);
        let open = if is_open { r#" open="""# } else { "" };
        writeln!(
            f,
            r#"<details{open}><summary><b>{}</b> {} <span class="note">{}</span></summary>"#,
            text(name),
            stage_badge(result),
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
