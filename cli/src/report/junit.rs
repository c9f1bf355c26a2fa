//! The report as JUnit XML. A run without a verdict has a case with an error, so it is no pass.

use std::io;

use firstlight_protocol::stage_of;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Report;
use crate::log::{Outcome, Test};

type Xml = Writer<Vec<u8>>;

impl Report {
    pub fn to_junit(&self) -> io::Result<Vec<u8>> {
        let count = |status| self.tests.iter().filter(|test| test.status == status).count();
        let errors = usize::from(self.reason.is_some());
        let counts =
            [self.tests.len() + errors, count(Outcome::Fail), errors, count(Outcome::Skip)]
                .map(|count| count.to_string());
        let counts = ["tests", "failures", "errors", "skipped"].into_iter().zip(&counts);
        let totals =
            counts.map(|(key, count)| (key, count.as_str())).chain([("name", "firstlight")]);

        let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        let suites = xml.create_element("testsuites").with_attributes(totals.clone());
        suites.write_inner_content(|xml| {
            let suite = xml.create_element("testsuite").with_attributes(totals);
            suite.write_inner_content(|xml| self.write_suite(xml)).map(drop)
        })?;
        Ok([xml.into_inner(), b"\n".into()].concat())
    }

    fn write_suite(&self, xml: &mut Xml) -> io::Result<()> {
        if let Some(firmware) = &self.firmware {
            let (keys, values) = (
                ["version", "build", "board", "entry"],
                [&firmware.version, &firmware.build, &firmware.board, &firmware.entry],
            );
            write_properties(xml, keys.into_iter().zip(values))?;
        }
        for test in &self.tests {
            let result = match test.status {
                Outcome::Fail => Some(("failure", test.headline())),
                Outcome::Skip => Some(("skipped", test.message.as_str())),
                Outcome::Pass | Outcome::Running => None,
            };
            write_case(xml, test, result)?;
        }
        if let Some(reason) = &self.reason {
            let locations = self.locations.clone();
            let run = Test { name: "firstlight.verdict".into(), locations, ..Test::default() };
            write_case(xml, self.running.as_ref().unwrap_or(&run), Some(("error", reason)))?;
        }
        Ok(())
    }
}

/// `result` is the element that makes it no pass, and its message.
fn write_case(xml: &mut Xml, test: &Test, result: Option<(&str, &str)>) -> io::Result<()> {
    let names = [("classname", stage_of(&test.name)), ("name", &test.name)];
    let lines = test.message.lines().chain(test.locations.iter().map(String::as_str));
    let text = legal(&lines.collect::<Vec<_>>().join("\n"));
    xml.create_element("testcase").with_attributes(names).write_inner_content(|xml| {
        if !test.metrics.is_empty() {
            write_properties(xml, test.metrics.iter().map(|(name, value)| (name.as_str(), value)))?;
        }
        let element = match result {
            Some((kind, why)) => xml.create_element(kind).with_attribute(("message", &*legal(why))),
            None if text.is_empty() => return Ok(()),
            None => xml.create_element("system-out"),
        };
        element.write_text_content(BytesText::new(&text)).map(drop)
    })?;
    Ok(())
}

fn write_properties<'a>(
    xml: &mut Xml,
    mut properties: impl Iterator<Item = (&'a str, impl ToString)>,
) -> io::Result<()> {
    xml.create_element("properties").write_inner_content(|xml| {
        properties.try_for_each(|(name, value)| {
            let attributes = [("name", name), ("value", &legal(&value.to_string()))];
            xml.create_element("property").with_attributes(attributes).write_empty().map(drop)
        })
    })?;
    Ok(())
}

/// Replaces the characters that XML 1.0 cannot hold, even escaped.
pub(super) fn legal(text: &str) -> String {
    let illegal = |c| matches!(c, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    text.replace(illegal, "\u{fffd}")
}
