//! What one test logged, and how it ended.

use std::collections::BTreeMap;
use std::time::Duration;

use firstlight_hsi::Geometry;
use firstlight_protocol::cause::Logged;
use firstlight_protocol::{Number, is_name};
use serde::{Deserialize, Serialize};

use super::Layer;

const PEAK_MACS: &str = "peak_macs";

/// How many bytes are kept of a test's info lines, of its error lines, and of its cause lines.
const MAX_MESSAGE: usize = 64 << 10;
const OVERFLOW: &str = "(any more is only in the log)";

/// How a test ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It passed.
    Pass,
    /// It failed.
    Fail,
    /// It did not run.
    Skip,
    /// It has begun, and has no result.
    #[default]
    Running,
}

/// A typed diagnosis, from a `# cause` line.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Cause {
    /// What is broken.
    pub part: String,
    /// In what way.
    pub kind: String,
    /// Where the fault is, and what was measured.
    pub evidence: BTreeMap<String, String>,
    /// The index in [`Test::errors`] of its sentence.
    #[serde(skip)]
    pub(crate) error: Option<usize>,
}

/// All that the log says about one test.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Test {
    /// Its name, which starts with its stage.
    pub name: String,
    /// How it ended.
    pub status: Outcome,
    /// Its error and info lines, or why it was skipped.
    pub message: String,
    /// Its figures, by name.
    pub metrics: BTreeMap<String, serde_json::Number>,
    /// The unit of each metric that has one.
    pub units: BTreeMap<String, String>,
    /// Its error lines alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// The causes of those errors.
    pub causes: Vec<Cause>,
    /// How many more causes are only in the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causes_left_out: Option<u64>,
    /// If it failed after another test, the one that failed first. If it was required and could
    /// not run, the failure that stood in its way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consequence_of: Option<String>,
    /// Where in the source the addresses in its message are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub locations: Vec<String>,
    /// Its `# trace` lines, in words once they are decoded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    /// Its `# layer` lines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<Layer>,
    /// How long it took by this computer's clock, if a board was being watched.
    #[serde(skip)]
    pub(crate) duration: Option<Duration>,
    /// Whether this boot only repeats the result that it had before a reset.
    #[serde(skip)]
    pub(crate) is_from_earlier_boot: bool,
    #[serde(skip)]
    pub(crate) logged: LoggedBytes,
}

/// How many bytes a test has logged in each kind of line.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct LoggedBytes {
    info: usize,
    errors: usize,
    causes: usize,
}

impl Test {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Why it failed, in one line.
    pub fn headline(&self) -> &str {
        self.errors.first().map_or("it logged no error", String::as_str)
    }

    /// Its errors after the [`headline`](Self::headline).
    pub fn later_errors(&self) -> impl Iterator<Item = &str> {
        self.errors.iter().skip(1).map(String::as_str)
    }

    /// A test fails by its first error, even if its result never comes.
    pub fn has_failed(&self) -> bool {
        self.status == Outcome::Fail || !self.errors.is_empty()
    }

    /// The test at the root of it, if this one was skipped because another failed or was left out.
    pub fn needs(&self) -> Option<&str> {
        self.message.strip_prefix("needs ").filter(|it| self.status == Outcome::Skip && is_name(it))
    }

    /// The most MACs that its accelerator does in a cycle. The first release did not log that, and
    /// had only the default NPU.
    pub(crate) fn peak_macs(&self) -> u64 {
        let logged = self.metrics.get(PEAK_MACS).and_then(|it| it.as_u64());
        logged.filter(|&peak| peak > 0).unwrap_or(Geometry::DEFAULT.peak_macs().into())
    }

    pub(super) fn add_layer(&mut self, mut layer: Layer) {
        layer.set_peak(self.peak_macs());
        self.layers.push(layer);
    }

    fn say(&mut self, text: &str) {
        self.message += if self.message.is_empty() { "" } else { "\n" };
        self.message += text;
    }

    /// Adds an info or error line. Each kind has its own room, so that none crowds an error out.
    pub(super) fn log(&mut self, text: &str, is_error: bool) {
        let logged = if is_error { &mut self.logged.errors } else { &mut self.logged.info };
        if *logged > MAX_MESSAGE {
            return;
        }
        *logged += text.len() + 1;
        let after = *logged;
        for line in [text].into_iter().chain((after > MAX_MESSAGE).then_some(OVERFLOW)) {
            self.say(line);
            self.errors.extend(is_error.then(|| line.into()));
        }
    }

    /// Adds the cause of its latest error, from a line of `length` bytes.
    pub(super) fn add_cause(&mut self, cause: Logged<'_>, length: usize) {
        self.logged.causes = self.logged.causes.saturating_add(length);
        if self.logged.causes > MAX_MESSAGE {
            *self.causes_left_out.get_or_insert(0) += 1;
            return;
        }
        let mut evidence = BTreeMap::new();
        for (key, value) in cause.evidence() {
            evidence.entry(key.into()).or_insert(value.into());
        }
        let error = self.errors.len().checked_sub(1);
        self.causes.push(Cause {
            part: cause.part.into(),
            kind: cause.kind.into(),
            evidence,
            error,
        });
    }

    /// Fails it for a reason that is not in the log.
    pub fn fail(&mut self, why: &str) {
        self.say(why);
        self.errors.push(why.into());
        self.status = Outcome::Fail;
    }

    pub(super) fn measure(&mut self, name: &str, value: Number, unit: &str) {
        let exact = value.whole().and_then(serde_json::Number::from_i128);
        self.metrics.extend(
            exact.or(serde_json::Number::from_f64(value.to_f64())).map(|n| (name.into(), n)),
        );
        if !unit.is_empty() {
            self.units.insert(name.into(), unit.into());
        }
        if name == PEAK_MACS {
            let peak = self.peak_macs();
            self.layers.iter_mut().for_each(|layer| layer.set_peak(peak));
        }
    }
}
