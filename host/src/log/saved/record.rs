//! Finds where a line of the log starts in a line of a saved file, and undoes any quoting.

use std::rc::Rc;

use firstlight_protocol::log::Line;

use super::quoted;
use crate::log::lines::{clean, starts};

/// A marker is a line whose end can be told whatever comes after it. This is how each begins, and
/// how many words follow that.
const MARKERS: [(&str, usize); 5] =
    [("TAP version ", 1), ("1..", 1), ("# start ", 1), ("not ok ", 2), ("# end ", 4)];
/// How many strings deep a line may be, as when one service saves the records of another.
const MAX_DEPTH: usize = 3;
/// How much of the text around a string is looked at, in characters.
pub(crate) const MAX_CONTEXT: usize = 1024;
/// A line with this many strings that hold lines of the log is a list of records. In any other,
/// only the first such string counts.
const MIN_LIST: usize = 3;
/// How many words around a line are looked at.
const MAX_WORDS: usize = 40;
/// A shorter word may be noise, or the name of a day or a month.
const MIN_WORD: usize = 4;

/// A line of the file that seems to hold a line of the log.
pub(crate) struct Record {
    pub number: u64,
    /// The line, or the part of it that was in quotes.
    pub text: String,
    /// The words of the rest of the line, if `text` was in quotes.
    pub context: Option<Rc<str>>,
    /// Where the log's line starts in `text`, and where it ends if it is a marker.
    pub start: usize,
    pub marker_end: Option<usize>,
}

impl Record {
    fn new(number: u64, text: &str, context: Option<Rc<str>>) -> Option<Self> {
        let (rest, marker) = starts(text)
            .map(|rest| (rest, marker_length(rest)))
            .find(|(rest, marker)| marker.is_some() || Line::parse(rest).is_some())?;
        let start = text.len() - rest.len();
        let marker_end = marker.map(|length| start + length);
        Some(Self { number, text: text.into(), context, start, marker_end })
    }

    /// The records in a line. A string may hold several, with escaped line ends between them.
    pub(crate) fn all(number: u64, line: &str) -> Vec<Self> {
        Self::within(number, line, None, 0)
    }

    fn within(number: u64, line: &str, context: Option<&Rc<str>>, depth: usize) -> Vec<Self> {
        let plain = Self::new(number, line, context.cloned());
        // A string that opens later is part of the log's line.
        let limit = plain.as_ref().map_or(line.len(), |record| record.start);
        // The records of each string that has any.
        let mut found = Vec::<Vec<Self>>::new();
        for (place, text) in quoted::strings(line) {
            if depth == MAX_DEPTH || found.is_empty() && place.start >= limit {
                break;
            }
            // Every line of the log has one of these, and most keys and values have none.
            if !text.contains(' ') && !text.contains("..") {
                continue;
            }
            let parts = [context.map_or("", |it| it), &line[..place.start], &line[place.end..]];
            let lines = Vec::from_iter(text.split(['\r', '\n']).map(clean));
            let parts = parts.map(|part| format!("{part:.MAX_CONTEXT$}"));
            let around = Rc::from(Vec::from_iter(words(parts.iter().map(|it| &**it))).join(" "));
            let inner =
                lines.iter().flat_map(|it| Self::within(number, it, Some(&around), depth + 1));
            let inner = Vec::from_iter(inner);
            let is_copy = |last: &Vec<Self>| {
                last.iter().map(|it| &it.text).eq(inner.iter().map(|it| &it.text))
            };
            if !inner.is_empty() && !found.last().is_some_and(is_copy) {
                found.push(inner);
            }
        }
        match found.len() {
            0 => Vec::from_iter(plain),
            1..MIN_LIST => found.swap_remove(0),
            _ => found.into_iter().flatten().collect(),
        }
    }

    pub(crate) fn marker(&self) -> Option<&str> {
        Some(&self.text[self.start..self.marker_end?])
    }

    /// The words around the log's line, as far as they can be told from it.
    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        let suffix = self.marker_end.map_or("", |end| &self.text[end..]);
        words([&self.text[..self.start], suffix, self.context.as_deref().unwrap_or("")].into_iter())
    }
}

fn words<'a>(texts: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
    let is_word = |word: &&str| word.len() >= MIN_WORD && word.chars().all(char::is_alphabetic);
    words.filter(is_word).take(MAX_WORDS)
}

/// The length of the marker that `text` begins with.
fn marker_length(text: &str) -> Option<usize> {
    let (lead, count) = MARKERS.into_iter().find(|(lead, _)| text.starts_with(lead))?;
    let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '=');
    let mut length = lead.len();
    for word in 0..count {
        length += usize::from(word > 0 && text[length..].starts_with(' '));
        // A name has dots in it, and a plan has none after its first two.
        let ends = |c| !(in_word(c) || c == '.' && lead != "1..");
        length += text[length..].find(ends).unwrap_or(text.len() - length);
    }
    Line::parse(&text[..length])?.ok().map(|_| length)
}
