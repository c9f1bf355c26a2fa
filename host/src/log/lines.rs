//! Cuts a log's bytes into lines, and finds the log's own text in a line.

use anstream::adapter::strip_str;
use firstlight_protocol::log::{Line, Malformed};

/// The longest line that is kept whole.
const MAX_LINE: usize = 1 << 20;
/// Each kind of comment that the firmware prints begins with this many letters.
const MIN_KIND: usize = 4;
/// The first line of a boot.
pub(crate) const VERSION: &str = "TAP version 13";

/// A line of the input.
#[derive(Debug)]
pub(crate) struct NumberedLine {
    /// The number that an editor shows for it.
    pub number: u64,
    pub text: String,
}

/// Cuts bytes into lines at CR and LF, and drops NULs and colours.
#[derive(Default)]
pub(crate) struct Splitter {
    partial: Vec<u8>,
    line_feeds: u64,
    carriage_returns: u64,
    /// The number of the first line that was longer than [`MAX_LINE`], and so lost its start.
    pub overlong: Option<u64>,
}

impl Splitter {
    /// The lines that these bytes complete.
    pub(crate) fn split(&mut self, bytes: &[u8]) -> Vec<NumberedLine> {
        let mut lines = Vec::new();
        for &byte in bytes {
            match byte {
                0 => {}
                b'\r' | b'\n' => lines.extend(self.end_line()),
                _ => self.partial.push(byte),
            }
            self.line_feeds += u64::from(byte == b'\n');
            self.carriage_returns += u64::from(byte == b'\r');
            if self.partial.len() > MAX_LINE {
                self.overlong = self.overlong.or(Some(self.number()));
                self.partial.drain(..MAX_LINE / 2);
            }
        }
        lines
    }

    /// Takes what has come of the current line, if anything has.
    pub(crate) fn end_line(&mut self) -> Option<NumberedLine> {
        let text = clean(&String::from_utf8_lossy(&self.partial));
        self.partial.clear();
        (!text.is_empty()).then(|| NumberedLine { number: self.number(), text })
    }

    /// The number of the current line.
    pub(crate) fn number(&self) -> u64 {
        1 + if self.line_feeds == 0 { self.carriage_returns } else { self.line_feeds }
    }
}

/// The line without escape sequences, and without spaces at its end.
pub(crate) fn clean(line: &str) -> String {
    // Noise at power-on may begin an escape sequence, which must not swallow the boot's first line.
    let (before, rest) = line.split_at(line.find(VERSION).unwrap_or(0));
    // Some CI services end the sequence that holds their timestamp with BEL.
    let pieces = before.split('\x07').chain(rest.split('\x07'));
    String::from_iter(pieces.flat_map(strip_str)).trim_end().into()
}

/// Each end of `text` that could be a line of the log, the longest first.
pub(crate) fn starts(text: &str) -> impl Iterator<Item = &str> {
    let could_start = |&(at, c): &(usize, char)| {
        c == 'T' || !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric())
    };
    // Noise, a prompt or a prefix may have a `# ` in it, which must not make a comment of the rest.
    let is_stray_hash = |rest: &&str| match Line::parse(rest) {
        Some(Ok(Line::Comment(comment))) => {
            let has_kind =
                comment.bytes().take(MIN_KIND).filter(u8::is_ascii_lowercase).count() == MIN_KIND;
            rest.ends_with(VERSION) || rest.len() < text.len() && !has_kind
        }
        _ => false,
    };
    let starts = text.char_indices().filter(could_start).map(|(at, _)| &text[at..]);
    starts.filter(move |rest| !is_stray_hash(rest))
}

/// The log's own part of a line, which may come after a timestamp or the noise of power-on.
pub(crate) fn find_line(text: &str) -> Option<(&str, Result<Line<'_>, Malformed>)> {
    starts(text).find_map(|rest| Some((rest, Line::parse(rest)?)))
}
