//! Reads a `# cause` line.

use alloc::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::define::is_word;
use crate::is_name;

/// A cause as the log has it. Its kind may be a port's own, or one from a later release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Logged<'a> {
    /// The test that found it.
    pub test: &'a str,
    /// What is broken.
    pub part: &'a str,
    /// In what way.
    pub kind: &'a str,
    evidence: &'a str,
}

/// The key and the value of `KEY=VALUE`.
fn field(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(key, _)| !key.is_empty() && is_word(key))
}

impl<'a> Logged<'a> {
    /// Parses a comment. A damaged line gives `None`, as any other comment does.
    pub fn parse(comment: &'a str) -> Option<Self> {
        let mut words = comment.strip_prefix("cause ")?.splitn(4, ' ');
        let test = words.next().filter(|test| is_name(test))?;
        let mut name =
            |key| words.next()?.strip_prefix(key).filter(|name| !name.is_empty() && is_word(name));
        let (part, kind, evidence) = (name("part=")?, name("kind=")?, words.next().unwrap_or(""));
        let is_whole = evidence.split_terminator(' ').all(|text| field(text).is_some());
        is_whole.then_some(Self { test, part, kind, evidence })
    }

    /// Each key, and its decoded value.
    pub fn evidence(&self) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> + use<'a> {
        let fields = self.evidence.split(' ').filter_map(field);
        fields.map(|(key, value)| (key, percent_decode_str(value).decode_utf8_lossy()))
    }
}
