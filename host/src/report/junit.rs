//! The report as JUnit XML. A run without a verdict has a case with an error, so it is no pass.
//!
//! It keeps to `junit-10.xsd` of Jenkins's xUnit plugin, in which only a suite has properties, and
//! only a suite counts skips.

use std::fmt::Display;
use std::io;

use firstlight_protocol::stage_of;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Report;
use crate::log::{Firmware, Outcome, Test};

pub(super) type Xml = Writer<Vec<u8>>;

/// How many cases a suite has in all, and how many of them have each kind of element.
pub(super) struct Counts {
    pub tests: usize,
    pub failures: usize,
    pub errors: usize,
    pub skipped: usize,
}

/// A file with one suite. `summary` is what the terminal shows.
pub(super) fn document(
    Counts { tests, failures, errors, skipped }: Counts,
    properties: &[(String, String)],
    summary: &str,
    write_cases: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> io::Result<Vec<u8>> {
    let [tests, failures, errors, skipped] =
        [tests, failures, errors, skipped].map(|count| count.to_string());
    let totals =
        [("name", "firstlight"), ("tests", &tests), ("failures", &failures), ("errors", &errors)];
    let write_suite = |xml: &mut Xml| {
        xml.create_element("properties").write_inner_content(|xml| {
            properties.iter().try_for_each(|(name, value)| {
                let attributes = [("name", name.as_str()), ("value", &legal(value))];
                xml.create_element("property").with_attributes(attributes).write_empty().map(drop)
            })
        })?;
        write_cases(xml)?;
        xml.create_element("system-out")
            .write_text_content(BytesText::new(&legal(summary)))
            .map(drop)
    };

    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suites = xml.create_element("testsuites").with_attributes(totals);
    suites.write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        suite.with_attribute(("skipped", &*skipped)).write_inner_content(write_suite).map(drop)
    })?;
    Ok([xml.into_inner(), b"\n".into()].concat())
}

impl Report {
    pub(crate) fn to_junit(&self) -> io::Result<Vec<u8>> {
        let errors = usize::from(self.reason.is_some());
        let skipped = self.tests.iter().filter(|test| test.status == Outcome::Skip).count();
        let (tests, failures) = (self.tests.len() + errors, self.failures().count());
        let counts = Counts { tests, failures, errors, skipped };
        document(counts, &self.properties(), &self.to_string(), |xml| self.write_cases(xml))
    }

    fn write_cases(&self, xml: &mut Xml) -> io::Result<()> {
        self.tests.iter().try_for_each(|test| write_case(xml, test, None))?;
        if let Some(reason) = &self.reason {
            let run =
                Test { locations: self.locations.clone(), ..Test::named("firstlight.verdict") };
            write_case(xml, self.running.as_ref().unwrap_or(&run), Some(reason))?;
        }
        Ok(())
    }

    fn properties(&self) -> Vec<(String, String)> {
        let mut properties = Vec::from_iter(self.stamp.properties());
        let mut add = |name: &str, value: &dyn Display| {
            properties.push((name.to_string(), value.to_string()))
        };
        if let Some(Firmware { version, build, board, entry }) = &self.firmware {
            [("version", version), ("build", build), ("board", board), ("entry", entry)]
                .into_iter()
                .for_each(|(name, value)| add(name, value));
        }
        self.serial_number.iter().for_each(|number| add("serial_number", number));
        self.options.iter().for_each(|options| add("options", &options.join(" ")));
        add("coverage", &self.coverage);
        for (what, share) in [("memory", self.coverage.memory), ("cores", self.coverage.cores)] {
            if let Some(share) = share {
                add(&format!("coverage.{what}.tested"), &share.tested);
                add(&format!("coverage.{what}.present"), &share.present);
            }
        }
        if !self.untested.is_empty() {
            add("untested", &self.untested.join(", "));
        }
        for test in self.tests.iter().chain(&self.running) {
            test.metrics.iter().for_each(|(name, it)| add(&format!("{}:{name}", test.name), it));
        }
        properties
    }
}

/// `error` is why the run has no verdict, for the case that has to say so.
fn write_case(xml: &mut Xml, test: &Test, error: Option<&str>) -> io::Result<()> {
    let names = [("classname", stage_of(&test.name)), ("name", &test.name)];
    let lines = test.message.lines().chain(test.locations.iter().map(String::as_str));
    let text = legal(&lines.collect::<Vec<_>>().join("\n"));
    let results = [
        ("error", error),
        ("failure", test.has_failed().then(|| test.headline())),
        ("skipped", (test.status == Outcome::Skip).then_some(&*test.message)),
    ];
    let seconds = test.duration.map(|time| format!("{:.3}", time.as_secs_f64()));
    let attributes = names.into_iter().chain(seconds.as_deref().map(|it| ("time", it)));
    xml.create_element("testcase").with_attributes(attributes).write_inner_content(|xml| {
        for (kind, why) in results {
            if let Some(why) = why {
                let element = xml.create_element(kind).with_attribute(("message", &*legal(why)));
                element.write_text_content(BytesText::new(&text))?;
            }
        }
        if test.status == Outcome::Pass && !text.is_empty() {
            xml.create_element("system-out").write_text_content(BytesText::new(&text))?;
        }
        Ok(())
    })?;
    Ok(())
}

/// Replaces the characters that XML 1.0 cannot hold, even escaped.
pub(super) fn legal(text: &str) -> String {
    let illegal = |c| matches!(c, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    text.replace(illegal, "\u{fffd}")
}
