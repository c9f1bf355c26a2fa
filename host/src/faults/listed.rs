//! The faults that a user's model lists in its symbol `firstlight_faults`. They are read from the
//! file, so none of the model's code runs in this process.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use firstlight_protocol::cause::Logged;
use firstlight_protocol::glob;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use serde::{Deserialize, Serialize};

use crate::log::Cause;

pub(crate) const SYMBOL: &str = "firstlight_faults";
const FORMAT: i64 = 1;
const MAX_BYTES: u64 = 1 << 20;
const MAX_OPTION_BYTES: usize = 128;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default)]
    fault: Vec<ListedFault>,
}

/// One fault of a user's model.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListedFault {
    /// The model's option that injects it, which is also its name.
    pub option: String,
    #[serde(default)]
    pub meaning: String,
    /// A glob for the test that has to fail first.
    pub test: Option<String>,
    /// What that test's `# cause` line has to have, from `part=` on.
    pub cause: Option<String>,
}

impl ListedFault {
    /// The part, the kind and the evidence that name it, if it states them.
    pub(crate) fn expected(&self) -> Option<Cause> {
        let words = Vec::from_iter(self.cause.as_ref()?.split_whitespace());
        let line = format!("cause test {}", words.join(" "));
        let logged @ Logged { part, kind, .. } = Logged::parse(&line)?;
        let evidence = logged.evidence().map(|(key, value)| (key.into(), value.into())).collect();
        Some(Cause { part: part.into(), kind: kind.into(), evidence, error: None })
    }

    fn check(&self) -> Result<()> {
        let Self { option, test, cause, .. } = self;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.=:".contains(&byte);
        ensure!(
            (1..=MAX_OPTION_BYTES).contains(&option.len()) && option.bytes().all(is_plain),
            "its option has to be 1 to {MAX_OPTION_BYTES} letters, digits and any of _-.=:"
        );
        ensure!(test.is_some() || cause.is_some(), "it needs a test or a cause to be named by");
        ensure!(test.as_deref().is_none_or(glob::is_valid), "its test is no name or glob");
        ensure!(
            cause.is_none() || self.expected().is_some(),
            "its cause is not 'part=PART kind=KIND KEY=VALUE...'"
        );
        Ok(())
    }
}

fn parse(text: &str) -> Result<Vec<ListedFault>> {
    let format =
        toml::from_str::<toml::Table>(text)?.get("format").and_then(toml::Value::as_integer);
    ensure!(
        format == Some(FORMAT),
        "it has to say `format = {FORMAT}`, the only one that this firstlight reads"
    );
    let (List { fault: faults, .. }, mut options) = (toml::from_str(text)?, HashSet::new());
    for (number, fault) in (1..).zip(&faults) {
        fault.check().with_context(|| format!("fault {number}"))?;
        ensure!(options.insert(&fault.option), "two faults have the option {}", fault.option);
    }
    Ok(faults)
}

/// The faults of the model at `path`. One without the symbol has none.
pub(crate) fn read(path: &Path) -> Result<Vec<ListedFault>> {
    crate::qemu::check_model(path)?;
    let read = || {
        let bytes = ReadCache::new(File::open(path)?);
        let library = object::File::parse(&bytes)?;
        let mut symbols = library.dynamic_symbols().filter(ObjectSymbol::is_definition);
        let Some(symbol) = symbols.find(|symbol| symbol.name() == Ok(SYMBOL)) else {
            return Ok(Vec::new());
        };
        ensure!(symbol.size() <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
        let section =
            library.section_by_index(symbol.section_index().context("it is in no section")?)?;
        let bytes = section.data_range(symbol.address(), symbol.size())?.unwrap_or_default();
        let text = str::from_utf8(bytes).ok().and_then(|text| text.split('\0').next());
        parse(
            text.filter(|text| !text.is_empty())
                .context("it is not a constant array of UTF-8 text")?,
        )
    };
    read().with_context(|| format!("cannot use {SYMBOL} of the model {}", path.display()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const GOOD: &str =
        "format = 1\n[[fault]]\noption = 'dq=13'\ncause = 'part=data_line  kind=stuck line=DQ13'\n";

    #[test]
    fn a_cause_is_read_as_the_log_has_it() {
        let Cause { part, kind, evidence, .. } = parse(GOOD).unwrap()[0].expected().unwrap();
        assert_eq!([&*part, &kind, &evidence["line"]], ["data_line", "stuck", "DQ13"]);
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, says) in [
            (GOOD.replace("format = 1", "format = 2"), "format = 1"),
            (GOOD.replace("format = 1", ""), "format = 1"),
            (GOOD.replace("dq=13", "a,b"), "fault 1: its option has to be"),
            (GOOD.replace("cause =", "meaning ="), "needs a test or a cause"),
            (GOOD.replace("cause =", "kause ="), "unknown field `kause`"),
            (GOOD.replace("kind=", ""), "its cause is not"),
            (format!("{GOOD}test = 'DDR'"), "its test is no name"),
            (format!("{GOOD}{}", &GOOD[10..]), "two faults have the option dq=13"),
        ] {
            let error = format!("{:#}", parse(&text).unwrap_err());
            assert!(error.contains(says), "{error}");
        }
    }

    proptest! {
        #[test]
        fn a_damaged_list_is_refused_or_has_only_faults_that_can_be_named(at in 0..GOOD.len(), text in ".{0,4}") {
            for fault in parse(&[&GOOD[..at], &text, &GOOD[at + 1..]].concat()).unwrap_or_default() {
                prop_assert!(fault.expected().is_some() || fault.test.is_some());
            }
        }
    }
}
