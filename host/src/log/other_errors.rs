//! The errors of the boots that do not decide the verdict, so that none is lost.

use serde::Serialize;

use super::Boot;

const MAX_KEPT: usize = 1000;

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct OtherError {
    pub boot: usize,
    pub test: String,
    pub error: String,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct OtherErrors {
    #[serde(rename = "other_errors", skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<OtherError>,
    /// How many more there are.
    #[serde(rename = "other_errors_left_out", skip_serializing_if = "is_zero")]
    left_out: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl OtherErrors {
    /// Each in words, in the log's order.
    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let each =
            self.kept.iter().map(|it| format!("boot {}: {}: {}", it.boot, it.test, it.error));
        let more = format!("other boots: {} more errors are only in the log", self.left_out);
        each.chain((self.left_out != 0).then_some(more))
    }

    pub(super) fn add(&mut self, boot: &Boot) {
        for test in boot.failures() {
            for error in [test.headline()].into_iter().chain(test.later_errors()) {
                if self.kept.len() == MAX_KEPT {
                    self.left_out += 1;
                } else {
                    let (test, error) = (format!("{:.80}", test.name), format!("{error:.1000}"));
                    self.kept.push(OtherError { boot: boot.number, test, error });
                }
            }
        }
    }
}
