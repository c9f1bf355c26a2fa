//! The report on many boards: how each did, which causes they share, and which stand out.

mod board;
mod causes;
mod csv;
mod html;
mod junit;
mod outliers;
mod summary;

use std::collections::HashSet;

pub(crate) use board::BoardResult;
use causes::Group;
use firstlight_protocol::STAGES;
use firstlight_protocol::log::Verdict;
use outliers::{Outlier, Series};
use serde::Serialize;

use super::{FORMAT, Stamp, lower_case};

/// A log that could not be judged.
#[derive(Serialize)]
pub(crate) struct Unreadable {
    pub log: String,
    pub error: String,
}

/// The verdicts on many logs. It displays as a summary for the terminal.
#[derive(Serialize)]
pub struct Batch {
    format: u32,
    /// That of the worst log. One that could not be read has none.
    #[serde(serialize_with = "lower_case")]
    verdict: Verdict,
    #[serde(flatten)]
    stamp: Stamp,
    boards: Vec<BoardResult>,
    unreadable: Vec<Unreadable>,
    causes: Vec<Group>,
    outliers: Vec<Outlier>,
    #[serde(skip)]
    series: Vec<Series>,
    /// Those that any board has, in the order that they run.
    #[serde(skip)]
    stages: Vec<String>,
}

/// The most stages that get a column. A damaged log may have any number.
const MAX_STAGES: usize = 32;

fn stages_of(boards: &[BoardResult]) -> Vec<String> {
    let mut seen = HashSet::new();
    let names = boards.iter().flat_map(|board| board.stages.keys());
    let mut stages = Vec::from_iter(names.filter(|name| seen.insert(*name)).cloned());
    stages.sort_by_key(|name| STAGES.iter().position(|it| it == name).unwrap_or(STAGES.len()));
    stages.truncate(MAX_STAGES);
    stages
}

impl Batch {
    pub(crate) fn new(boards: Vec<BoardResult>, unreadable: Vec<Unreadable>, stamp: Stamp) -> Self {
        let verdicts = boards.iter().map(|board| board.verdict);
        let verdicts = verdicts.chain(unreadable.first().map(|_| Verdict::Incomplete));
        let series = outliers::series(&boards);
        Self {
            format: FORMAT,
            verdict: verdicts.max().unwrap_or(Verdict::Incomplete),
            stamp,
            unreadable,
            causes: causes::groups(&boards),
            outliers: outliers::find(&series, &boards),
            series,
            stages: stages_of(&boards),
            boards,
        }
    }

    /// The verdict of the worst log that could be read. `None` if that passed and another could not
    /// be read, or none could.
    pub fn worst(&self) -> Option<Verdict> {
        let worst = self.boards.iter().map(|board| board.verdict).max();
        worst.filter(|&worst| worst != Verdict::Pass || self.unreadable.is_empty())
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.boards.iter().filter(|board| board.verdict == verdict).count()
    }

    /// How many logs there are of each kind, in words.
    fn tally(&self) -> String {
        let [passed, failed, incomplete] =
            [Verdict::Pass, Verdict::Fail, Verdict::Incomplete].map(|verdict| self.count(verdict));
        let unreadable = self.unreadable.len();
        format!(
            "{} logs: {passed} passed, {failed} failed, {incomplete} without a verdict, {unreadable} unreadable",
            self.boards.len() + unreadable
        )
    }
}
