//! The one place that turns a cause into its sentence and into its `# cause` line.

use core::fmt::{self, Arguments, Display, Write};

use super::Cause;

/// The part and the kind of an error that is only text.
const UNCLASSIFIED: &str = "unknown unclassified";

/// A cause, or a piece of its evidence.
pub trait Describe {
    /// Gives it to the writer. An error type does that through the cause that it stands for.
    fn describe(&self, writer: &mut Writer<'_>);
}

/// Writes a cause's sentence and its `KEY=VALUE` evidence side by side. It needs no heap.
pub struct Writer<'a> {
    sentence: &'a mut dyn Write,
    evidence: &'a mut dyn Write,
    /// The first part and kind that it has met, with a space between them.
    name: &'static str,
    /// The key and the style of the field that is being written.
    key: &'static str,
    style: Option<u8>,
    result: fmt::Result,
}

impl<'a> Writer<'a> {
    pub(super) fn new(sentence: &'a mut dyn Write, evidence: &'a mut dyn Write) -> Self {
        Self { sentence, evidence, name: "", key: "", style: None, result: Ok(()) }
    }

    pub(super) fn name(&self) -> &'static str {
        self.name
    }

    /// Follows a definition. That has the name, and then text and keys by turns, with NULs in between.
    /// A space and a style may follow a key: the least number of hexadecimal digits, or `p` for prose.
    #[doc(hidden)]
    #[inline(never)]
    pub fn expand(&mut self, definition: &'static str, fields: &[&dyn Describe]) {
        let (name, mut rest) = cut(definition, 0);
        self.classify(name);
        for field in fields {
            let (text, after) = cut(rest, 0);
            let (key, after) = cut(after, 0);
            self.write(text, "");
            let (key, style) = cut(key, b' ');
            (self.key, self.style, rest) = (key, style.bytes().next(), after);
            field.describe(self);
        }
        self.write(rest, "");
    }

    pub(super) fn replay(&mut self, cause: &Cause) {
        self.classify(cause.name);
        self.write(&cause.sentence, &cause.evidence);
    }

    fn classify(&mut self, name: &'static str) {
        if self.name.is_empty() {
            self.name = name;
        }
    }

    #[inline(never)]
    fn write(&mut self, sentence: &str, evidence: &str) {
        let written = self.sentence.write_str(sentence).and(self.evidence.write_str(evidence));
        self.result = self.result.and(written);
    }

    /// Writes the current field: `word` as its value, and `phrase` in the sentence.
    #[inline(never)]
    pub fn value(&mut self, word: Arguments<'_>, phrase: Arguments<'_>) {
        self.prose(phrase);
        if self.style != Some(b'p') {
            let key = write!(self.evidence, " {}=", self.key);
            self.result = self.result.and(key).and(PercentEncoded(self.evidence).write_fmt(word));
        }
    }

    /// Writes to the sentence alone.
    pub(super) fn prose(&mut self, text: Arguments<'_>) {
        self.result = self.result.and(self.sentence.write_fmt(text));
    }

    #[inline(never)]
    pub(super) fn text(&mut self, text: &dyn Display) {
        self.value(format_args!("{text}"), format_args!("{text}"));
    }

    #[inline(never)]
    pub(super) fn choice(&mut self, word: &str, phrase: &str) {
        self.value(format_args!("{word}"), format_args!("{phrase}"));
    }

    #[inline(never)]
    pub(super) fn number(&mut self, number: u64) {
        match self.style {
            Some(digits @ b'0'..=b'9') => {
                let width = "0x".len() + usize::from(digits - b'0');
                self.text(&format_args!("{number:#0width$x}"));
            }
            _ => self.text(&number),
        }
    }
}

/// The text before the first `separator`, and the text after it.
#[inline(never)]
fn cut(text: &str, separator: u8) -> (&str, &str) {
    let at = text.bytes().position(|byte| byte == separator).unwrap_or(text.len());
    (text.get(..at).unwrap_or(""), text.get(at + 1..).unwrap_or(""))
}

/// Writes a byte as `%XX` if it could end a value or a line, or would need escaping in a saved log.
struct PercentEncoded<'a>(&'a mut dyn Write);

impl Write for PercentEncoded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().try_for_each(|byte| match byte {
            ..=b' ' | b'"' | b'#' | b'%' | b'\'' | b'=' | b'\\' | 0x7f.. => {
                write!(self.0, "%{:02x}", u64::from(byte))
            }
            _ => self.0.write_char(byte.into()),
        })
    }
}

struct Discard;

impl Write for Discard {
    fn write_str(&mut self, _: &str) -> fmt::Result {
        Ok(())
    }
}

/// Returns the cause's name, and whether all of it was written.
#[inline(never)]
fn run(
    cause: &dyn Describe,
    sentence: &mut dyn Write,
    evidence: &mut dyn Write,
) -> Result<&'static str, fmt::Error> {
    let mut writer = Writer::new(sentence, evidence);
    cause.describe(&mut writer);
    writer.result.map(|()| writer.name)
}

/// A cause in words, for its `# error` line.
pub fn sentence(cause: &dyn Describe) -> impl Display {
    fmt::from_fn(move |f| run(cause, f, &mut Discard).map(drop))
}

/// A cause's `# cause` line, from after the `# `.
pub fn comment(test: &str, cause: &dyn Describe) -> impl Display {
    fmt::from_fn(move |f| {
        let name = run(cause, &mut Discard, &mut Discard)?;
        let (part, kind) = cut(if name.is_empty() { UNCLASSIFIED } else { name }, b' ');
        write!(f, "cause {test} part={part} kind={kind}")?;
        run(cause, &mut Discard, f).map(drop)
    })
}
