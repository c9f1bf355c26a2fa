//! A batch as JUnit XML, with a case for each log.

use std::io;

use firstlight_protocol::log::Verdict;

use super::Batch;
use crate::report::junit::{Counts, Xml, document, legal};

/// `problem` is the element that says what is wrong, and its message.
fn write_case(xml: &mut Xml, log: &str, problem: Option<(&str, String)>) -> io::Result<()> {
    let case = xml.create_element("testcase");
    let case = case.with_attributes([("classname", "firstlight"), ("name", &legal(log))]);
    let write = |xml: &mut Xml| {
        problem.iter().try_for_each(|(kind, why)| {
            xml.create_element(*kind)
                .with_attribute(("message", &*legal(why)))
                .write_empty()
                .map(drop)
        })
    };
    case.write_inner_content(write).map(drop)
}

impl Batch {
    pub(crate) fn to_junit(&self) -> io::Result<Vec<u8>> {
        let counts = Counts {
            tests: self.boards.len() + self.unreadable.len(),
            failures: self.count(Verdict::Fail),
            errors: self.count(Verdict::Incomplete) + self.unreadable.len(),
            skipped: 0,
        };
        document(counts, &Vec::from_iter(self.stamp.properties()), &self.to_string(), |xml| {
            for board in &self.boards {
                let kind = if board.verdict == Verdict::Fail { "failure" } else { "error" };
                let problem =
                    (board.verdict != Verdict::Pass).then(|| board.headline().unwrap_or_default());
                write_case(xml, &board.log, problem.map(|why| (kind, why)))?;
            }
            let mut unreadable = self.unreadable.iter();
            unreadable
                .try_for_each(|it| write_case(xml, &it.log, Some(("error", it.error.clone()))))
        })
    }
}
