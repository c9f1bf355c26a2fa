//! Takes off what a test lab, a console server or a CI service put around each line of a log.
//!
//! It knows none of their formats, and learns the wrapper from the log itself. A few kinds of line,
//! here called markers, end at a place that their own text gives away, so whatever follows is the
//! wrapper's. Two markers in a row with the same suffix settle it for the lines around them.
//!
//! A wrong guess cannot make a pass: a line that tells of a failure is never left out, and the
//! reader still holds the plan, the numbering and the totals against each other.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use firstlight_protocol::log::{Line, Status, Verdict};

use super::record::{MAX_CONTEXT, Record};
use crate::log::lines::{NumberedLine, VERSION};

/// How much is held back before the best guess at the wrapper has to do.
const MAX_HELD: usize = 8 << 20;

/// A part of a suffix. Times and counters differ from line to line, and the signs between them do not.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    LettersAndDigits,
    Sign(char),
}

/// Takes the last token off `text`.
fn pop_token(text: &mut &str) -> Option<Token> {
    let last = text.chars().next_back()?;
    let (token, rest) = match last.is_ascii_alphanumeric() {
        true => (Token::LettersAndDigits, without_last_word(text)),
        false => (Token::Sign(last), &text[..text.len() - last.len_utf8()]),
    };
    *text = rest.trim_end();
    Some(token)
}

/// A number's fraction is part of its word, since some times have one and others do not.
fn without_last_word(text: &str) -> &str {
    let rest = text.trim_end_matches(|c: char| c.is_ascii_alphanumeric());
    let is_digit = |c: char| c.is_ascii_digit();
    match rest.strip_suffix('.') {
        Some(whole) if whole.ends_with(is_digit) && text[rest.len()..].starts_with(is_digit) => {
            whole.trim_end_matches(|c: char| c.is_ascii_alphanumeric())
        }
        _ => rest,
    }
}

/// What is around each line.
struct Wrapper {
    quoted: bool,
    /// From the end of the line backwards.
    suffix: Vec<Token>,
    words: BTreeSet<String>,
}

impl Wrapper {
    fn around(marker: &Record) -> Option<Self> {
        let mut suffix = &marker.text[marker.marker_end?..];
        Some(Self {
            quoted: marker.context.is_some(),
            suffix: std::iter::from_fn(|| pop_token(&mut suffix)).collect(),
            words: marker.words().map(String::from).collect(),
        })
    }

    fn has_shape_of(&self, other: &Self) -> bool {
        (self.quoted, &self.suffix) == (other.quoted, &other.suffix)
    }

    /// The log's line, if the record has this wrapper's shape.
    fn strip<'a>(&self, record: &'a Record) -> Option<&'a str> {
        let mut text = &record.text[record.start..];
        let fits = self.quoted == record.context.is_some()
            && self.suffix.iter().all(|&token| pop_token(&mut text) == Some(token))
            && record.marker_end.is_none_or(|end| text.len() == end - record.start);
        fits.then_some(text)
    }

    /// The log's line in the record, unless it is only a mention of one, such as `waiting for 'TAP
    /// version 13'`. Those have words around them that the wrapper lacks. So has a lab's echo of the
    /// `previous` line.
    fn line<'a>(&self, record: &'a Record, previous: &str) -> Option<&'a str> {
        let (stripped, whole) = (self.strip(record), &record.text[record.start..]);
        let is_familiar = || record.words().all(|word| self.words.contains(word));
        let is_joined = record.text[..record.start].ends_with(|c| !" \t'\"([=:".contains(c));
        let text = stripped.or(record.marker()).unwrap_or(whole);
        match Line::parse(text)? {
            Ok(line) if line != Line::Version && text == previous && !is_familiar() => None,
            Ok(line) if is_failure(&line) => Some(text),
            // A loader's last words or noise run into the first line, and a mention stands apart.
            Ok(Line::Version) => (is_joined || is_familiar()).then_some(text),
            Ok(_) if stripped.is_some() => stripped,
            // Only the plan has no space in it, so logfmt quotes every line but this one.
            Ok(Line::Plan(_)) => is_familiar().then_some(text),
            _ => is_familiar().then_some(stripped.unwrap_or(whole)),
        }
    }
}

fn is_failure(line: &Line<'_>) -> bool {
    matches!(
        line,
        Line::Error(..)
            | Line::Result { status: Status::Fail, .. }
            | Line::End(Verdict::Fail | Verdict::Incomplete, _)
            | Line::Incomplete(_)
            | Line::Refusal(_)
            | Line::BailOut(_)
    )
}

/// What is on both sides of the board's name in a header: `"`, or such as `\"` or `&quot;`.
fn quote_in(header: &str) -> Option<&str> {
    let (quoted, _) = header.split_once(" board=")?.1.rsplit_once(" entry=")?;
    let mut leads = (1..=8).filter_map(|length| quoted.get(..length));
    leads.find(|lead| quoted.ends_with(lead) && !lead.starts_with(char::is_alphanumeric))
}

/// Whether one marker comes next after another in a log, so that they are not two mentions.
fn can_follow(first: &str, second: &str) -> bool {
    match [first, second].map(|marker| Line::parse(marker).and_then(Result::ok)) {
        [Some(Line::Version), next] => matches!(next, Some(Line::Plan(_))),
        [Some(Line::End(..)), _] | [_, Some(Line::Version | Line::Plan(_))] => false,
        _ => first != second,
    }
}

/// Holds lines back while their wrapper is in doubt.
#[derive(Default)]
pub(crate) struct Unwrapper {
    settled: Option<Wrapper>,
    /// The last marker and its wrapper, if that is not the settled one.
    candidate: Option<(String, Wrapper)>,
    last_marker: String,
    held: Vec<Record>,
    held_bytes: usize,
    /// The last line that was made ready.
    previous: String,
    /// What stands for `"` in this boot's lines.
    quote: Option<String>,
    /// The log's lines so far.
    pub ready: Vec<NumberedLine>,
}

impl Unwrapper {
    /// Takes a line of the file.
    pub(crate) fn push(&mut self, number: u64, line: &str) {
        for record in Record::all(number, line) {
            self.learn(&record);
            self.held_bytes += record.text.len() + MAX_CONTEXT;
            self.held.push(record);
            if self.settled.is_some() && self.candidate.is_none() || self.held_bytes > MAX_HELD {
                self.release();
            }
        }
    }

    fn learn(&mut self, record: &Record) {
        let (Some(marker), Some(mut seen)) = (record.marker(), Wrapper::around(record)) else {
            return;
        };
        // A lab's echo of a marker would teach its words to the wrapper.
        if replace(&mut self.last_marker, marker.into()) == marker && marker != VERSION {
            return;
        }
        let is_settled = |it: &Wrapper| it.has_shape_of(&seen) && seen.words.is_subset(&it.words);
        match self.candidate.take() {
            Some((earlier, first)) if first.has_shape_of(&seen) && can_follow(&earlier, marker) => {
                seen.words.extend(first.words);
                self.settled = Some(seen);
            }
            _ if self.settled.as_ref().is_some_and(is_settled) => {}
            _ => self.candidate = Some((marker.into(), seen)),
        }
    }

    /// Makes the held lines ready, by the best that is known of their wrapper.
    pub(crate) fn release(&mut self) {
        let candidate = self.candidate.take().map(|(_, wrapper)| wrapper);
        let wrapper = self.settled.as_ref().or(candidate.as_ref());
        for record in take(&mut self.held) {
            let line = match wrapper {
                Some(wrapper) => wrapper.line(&record, &self.previous),
                None => Some(&record.text[record.start..]),
            };
            let Some(line) = line else { continue };
            line.clone_into(&mut self.previous);
            if line.starts_with("# firstlight ") {
                self.quote = quote_in(line).map(String::from);
            }
            let line = self.quote.as_ref().map_or(line.into(), |quote| line.replace(quote, "\""));
            self.ready.push(NumberedLine { number: record.number, text: line });
        }
        self.held_bytes = 0;
    }
}
