//! What the host adds to a report: the date, and the user's labels.

use std::collections::BTreeMap;
use std::env;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::Serialize;

/// The last second that RFC 3339 can write, in the year 9999.
const END_OF_TIME: u64 = 253_402_300_799;

/// One `--label`.
#[derive(Clone)]
pub struct Label {
    key: String,
    value: String,
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_key = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c))
        };
        let pair = text.split_once('=').filter(|&(key, _)| is_key(key));
        let (key, value) =
            pair.ok_or("expected KEY=VALUE, with a key of letters, digits, _, - and .")?;
        Ok(Self { key: key.into(), value: value.into() })
    }
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Stamp {
    /// When the report was made, in UTC.
    pub date: String,
    pub labels: BTreeMap<String, String>,
}

impl Stamp {
    /// Of several labels with one key, the last counts. `SOURCE_DATE_EPOCH` stands in for the clock.
    pub(crate) fn now(labels: &[Label]) -> Self {
        let fixed = env::var("SOURCE_DATE_EPOCH").ok().and_then(|seconds| seconds.parse().ok());
        let fixed = fixed.filter(|&seconds| seconds <= END_OF_TIME).map(Duration::from_secs);
        let time = fixed.map_or_else(SystemTime::now, |since| SystemTime::UNIX_EPOCH + since);
        let labels = labels.iter().map(|label| (label.key.clone(), label.value.clone())).collect();
        Self { date: humantime::format_rfc3339_seconds(time).to_string(), labels }
    }

    /// The date and the labels, as names and values.
    pub(crate) fn properties(&self) -> impl Iterator<Item = (String, String)> {
        let labels = self.labels.iter().map(|(key, value)| (format!("label.{key}"), value.clone()));
        [("date".into(), self.date.clone())].into_iter().chain(labels)
    }
}
