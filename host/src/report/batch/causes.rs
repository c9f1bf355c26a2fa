//! Groups the boards of a batch by what is wrong with them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::board::{BoardResult, Failure};
use crate::log::Cause;

/// The evidence that says which part of its kind is broken. The rest differs from board to board.
const PLACES: [&str; 10] =
    ["rail", "clock", "domain", "core", "lane", "line", "block", "device", "register", "engine"];

/// What some boards have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Symptom {
    /// Whether it came after another failure on its board, of which it may be a consequence.
    pub is_later: bool,
    /// The test that failed, or that the log ends in.
    test: Option<String>,
    /// `None` for a failure without a cause, and for a log without a verdict.
    part: Option<String>,
    kind: String,
    place: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub(super) struct Group {
    #[serde(flatten)]
    pub symptom: Symptom,
    /// What the first of the boards says, in words.
    pub example: String,
    pub logs: Vec<String>,
}

impl Symptom {
    fn of(failure: &Failure, cause: Option<&Cause>) -> Self {
        let evidence = cause.iter().flat_map(|cause| &cause.evidence);
        let place = evidence.filter(|(key, _)| PLACES.contains(&key.as_str()));
        Self {
            is_later: failure.consequence_of.is_some(),
            test: Some(failure.test.clone()),
            part: cause.map(|cause| cause.part.clone()),
            kind: cause.map_or("failed".into(), |cause| cause.kind.clone()),
            place: place.map(|(key, value)| (key.clone(), format!("{value:.80}"))).collect(),
        }
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.part.iter().try_for_each(|part| write!(f, "{part:.80} "))?;
        write!(f, "{:.80}", self.kind.replace('_', " "))?;
        self.place.iter().try_for_each(|(key, value)| write!(f, ", {key} {value}"))?;
        self.test.iter().try_for_each(|test| write!(f, ", in {test}"))
    }
}

/// The first failures come first, and among those the most common.
pub(super) fn groups(boards: &[BoardResult]) -> Vec<Group> {
    let mut groups = BTreeMap::<Symptom, Group>::new();
    for board in boards {
        let mut seen = BTreeSet::new();
        let mut add = |symptom: Symptom, example: &str| {
            if seen.insert(symptom.clone()) {
                let new = || Group {
                    symptom: symptom.clone(),
                    example: example.into(),
                    logs: Vec::new(),
                };
                groups.entry(symptom.clone()).or_insert_with(new).logs.push(board.log.clone());
            }
        };
        for failure in &board.failures {
            if failure.causes.is_empty() {
                add(Symptom::of(failure, None), &failure.error);
            }
            for (cause, sentence) in failure.causes.iter().zip(&failure.sentences) {
                add(Symptom::of(failure, Some(cause)), sentence);
            }
        }
        if let Some(reason) = &board.reason {
            let (is_later, test) = (!board.failures.is_empty(), board.running.clone());
            let (kind, place) = ("no_verdict".into(), BTreeMap::new());
            add(Symptom { is_later, test, part: None, kind, place }, reason);
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| (group.symptom.is_later, Reverse(group.logs.len())));
    groups
}
