//! A batch as one web page, with a histogram of each figure.

use std::fmt::{self, Formatter};

use super::Batch;
use super::outliers::Series;
use crate::report::markup::{self, note, section, stage_badge, table, text};

const BINS: usize = 60;

struct Page<'a>(&'a Batch);

impl Batch {
    pub(crate) fn to_html(&self) -> String {
        Page(self).to_string()
    }
}

/// A section with one table, unless that would be empty.
fn listing(
    f: &mut Formatter<'_>,
    (id, title): (&str, &str),
    headings: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let mut rows = rows.peekable();
    if rows.peek().is_none() { Ok(()) } else { section(f, id, title, |f| table(f, headings, rows)) }
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let batch = self.0;
        let (class, verdict) = markup::verdict(batch.verdict);
        markup::begin(f, class, verdict)?;
        writeln!(f, "<p>{}</p>", batch.tally())?;
        markup::stamp(f, &batch.stamp)?;
        writeln!(f, "</header>")?;

        let causes = batch.causes.iter().map(|group| {
            let later = if group.symptom.is_later { " (after another failure)" } else { "" };
            let [symptom, example] =
                [&group.symptom.to_string(), &group.example].map(|it| text(it));
            let cause = format!("<b>{symptom}</b>{later}<samp>{example}</samp>");
            vec![group.logs.len().to_string(), cause, text(&group.logs.join(", "))]
        });
        listing(f, ("causes", "Causes"), &["Boards", "Cause", "Logs"], causes)?;
        let reworks = batch
            .boards
            .iter()
            .flat_map(|it| it.rework.iter().map(|to| vec![text(&it.log), text(to)]));
        listing(f, ("rework", "Rework"), &["Log", "Package"], reworks)?;
        let outliers = batch.outliers.iter().map(|it| vec![text(&it.log), text(&it.to_string())]);
        listing(f, ("outliers", "Outliers"), &["Log", "Figure"], outliers)?;
        let unreadable = batch.unreadable.iter().map(|it| vec![text(&it.log), text(&it.error)]);
        listing(f, ("unreadable", "Unreadable"), &["Log", "Error"], unreadable)?;
        section(f, "figures", "Figures", |f| write_figures(f, &batch.series))?;
        section(f, "boards", "Boards", |f| write_boards(f, batch))?;
        writeln!(f, "</body></html>")
    }
}

fn write_boards(f: &mut Formatter<'_>, batch: &Batch) -> fmt::Result {
    let stages = Vec::from_iter(batch.stages.iter().map(|stage| text(stage)));
    let headings = ["Log", "Verdict"].into_iter().chain(stages.iter().map(String::as_str));
    let rows = batch.boards.iter().map(|board| {
        let (class, verdict) = markup::verdict(board.verdict);
        let number = board.serial_number.as_deref().map(|it| format!("<samp>{}</samp>", text(it)));
        let name = text(&board.log) + &number.unwrap_or_default();
        let stages = batch.stages.iter().map(|it| board.stages.get(it).copied().map(stage_badge));
        let start = [name, format!(r#"<span class="badge {class}">{verdict}</span>"#)];
        start.into_iter().chain(stages.map(Option::unwrap_or_default)).collect()
    });
    table(f, &Vec::from_iter(headings), rows)
}

fn write_figures(f: &mut Formatter<'_>, series: &[Series]) -> fmt::Result {
    if series.is_empty() {
        return note(f, "No figure was measured on enough boards of one model.");
    }
    note(
        f,
        "Each bar counts the boards at a value. Outliers are red, and lie outside the green band.",
    )?;
    series.chunk_by(|a, b| a.model == b.model).try_for_each(|of_model| {
        writeln!(f, "<h3>{}</h3>", text(&of_model[0].model))?;
        table(f, &["Figure", "", "Least", "Median", "Most", "Unit"], of_model.iter().map(row))
    })
}

fn row(series: &Series) -> Vec<String> {
    let values = || series.values.iter().map(|&(_, value)| value);
    let (least, most) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
    let reach = series.median - series.usual.start();
    let margin = (reach / 4.0).max((most - least) / 50.0).max(f64::MIN_POSITIVE);
    let start = least.min(series.median - reach) - margin;
    let end = most.max(series.median + reach) + margin;
    let share = |value: f64| ((value - start) / (end - start)).clamp(0.0, 1.0);

    // For each bin, how many values are usual, and how many are outliers.
    let mut bins = [[0_u32; 2]; BINS];
    for value in values() {
        let bin = (0..BINS).rfind(|&bin| bin as f64 <= share(value) * BINS as f64).unwrap_or(0);
        bins[bin][usize::from(!series.usual.contains(&value))] += 1;
    }
    let tallest = f64::from(bins.as_flattened().iter().copied().max().unwrap_or(1));
    let rectangle = |class: &str, x: f64, width: f64, height: f64| {
        let [x, y, width, height] = [x, 1.0 - height, width, height].map(|share| 100.0 * share);
        format!(
            r#"<rect class="{class}" x="{x:.2}%" y="{y:.2}%" width="{width:.2}%" height="{height:.2}%"/>"#
        )
    };
    let [low, high] = [series.usual.start(), series.usual.end()].map(|&limit| share(limit));
    let mut shapes = rectangle("usual", low, high - low, 1.0);
    for (bin, counts) in bins.into_iter().enumerate() {
        for (class, count) in ["macs", "fail"].into_iter().zip(counts).filter(|it| it.1 != 0) {
            // One board among thousands still shows.
            let height = (f64::from(count) / tallest).max(0.25);
            shapes += &rectangle(class, bin as f64 / BINS as f64, 0.85 / BINS as f64, height);
        }
    }
    let plot = format!(r#"<svg class="histogram" aria-hidden="true">{shapes}</svg>"#);
    let numbers = [least, series.median, most].map(|value| value.to_string());
    let unit = series.name.quantity.unit().to_string();
    [text(&series.name.to_string()), plot].into_iter().chain(numbers).chain([unit]).collect()
}
