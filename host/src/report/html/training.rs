//! Each DDR lane's window of working delays.

use std::fmt::{self, Formatter};

use firstlight_protocol::without_device;

use super::markup::{badge, bar, count, note, table, text};
use crate::log::{Outcome, Test};

/// More than any controller has, so that a damaged count cannot fill the disk.
const MAX_LANES: u64 = 256;

struct Window {
    first: u64,
    centre: u64,
    last: u64,
}

impl Window {
    fn of(train: &Test, lane: u64) -> Option<Self> {
        let centre = count(train, &format!("lane{lane}_centre"))?;
        let span = count(train, &format!("lane{lane}_width"))?.checked_sub(1)?;
        // The firmware rounds the centre down.
        let first = centre.checked_sub(span / 2)?;
        Some(Self { first, centre, last: first.checked_add(span)? })
    }

    fn cells(&self, taps: f64) -> Vec<String> {
        let Self { first, centre, last } = *self;
        let width = last - first + 1;
        let parts = [("window", first, width), ("centre", centre, 1)];
        let bar =
            bar(parts
                .map(|(class, from, length)| (class, from as f64 / taps, length as f64 / taps)));
        vec![bar, format!("{first} to {last}"), centre.to_string(), width.to_string()]
    }
}

pub(crate) fn write(f: &mut Formatter<'_>, tests: &[&Test]) -> fmt::Result {
    let is_training =
        |test: &&&Test| without_device(&test.name) == "ddr.train" && test.status != Outcome::Skip;
    let trainings = Vec::from_iter(tests.iter().filter(is_training));
    if trainings.is_empty() {
        return note(f, "This run did not train DDR.");
    }
    trainings.into_iter().try_for_each(|train| {
        if train.name != "ddr.train" {
            writeln!(f, "<h3>{}</h3>", text(&train.name))?;
        }
        one_controller(f, train)
    })
}

fn one_controller(f: &mut Formatter<'_>, train: &Test) -> fmt::Result {
    let lanes = count(train, "lanes").unwrap_or(0);
    let windows = (0..MAX_LANES).map(|lane| (lane, Window::of(train, lane)));
    let windows =
        Vec::from_iter(windows.filter(|(lane, window)| *lane < lanes || window.is_some()));
    if windows.is_empty() {
        return note(f, &format!("ddr.train logged no window: {}", badge(train.status)));
    }
    let ends = windows.iter().filter_map(|(_, window)| Some(window.as_ref()?.last));
    let last_tap = ends.fold(count(train, "taps").unwrap_or(0).saturating_sub(1), u64::max);
    note(
        f,
        "The delays at which each lane reads correctly. The dark tap is the centre, which training set.",
    )?;
    let rows = windows.iter().map(|(lane, window)| {
        let cells = match (window, train.status) {
            (Some(window), _) => window.cells(last_tap as f64 + 1.0),
            (None, Outcome::Fail) => vec![bar([]), r#"<b class="fail">no window</b>"#.into()],
            (None, _) => vec![bar([]), "not in the log".into()],
        };
        [vec![lane.to_string()], cells].concat()
    });
    table(f, &["Lane", &format!("Taps 0 to {last_tap}"), "Window", "Centre", "Width"], rows)
}
