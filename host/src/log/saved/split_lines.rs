//! Joins the lines that a recorder has split. Some save each read of the port as a string, with the
//! board's own line ends in it, so a line may begin in one record and end in a later one.
//!
//! A field counts as such a stream once its strings, put together, hold a boot's first line, a line
//! end, and the start of the plan. Records of whole lines without line ends never do.

use std::collections::HashMap;
use std::mem::take;

use super::quoted;
use crate::log::lines::{VERSION, clean};

const LINE_ENDS: [char; 2] = ['\r', '\n'];
/// How the log's lines begin.
const LEADS: [&str; 6] = ["# ", "ok ", "not ok ", VERSION, "1..", "Bail out!"];
/// Stands for a boot's first line that was whole in one string, and so has been read already.
const READ_ALREADY: &str = "\0";
/// How many characters of a line's start or end are looked at.
const WINDOW: usize = 32;
const MAX_FIELDS: usize = 256;
const MAX_UNFINISHED: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Joiner {
    /// By the last word before each of their strings.
    fields: HashMap<String, Field>,
}

impl Joiner {
    /// The record with, in place of each piece of a stream, the lines that this piece completes.
    pub(crate) fn join(&mut self, record: &str) -> String {
        let (mut joined, mut copied, mut previous) = (String::new(), 0, 0);
        for (place, text) in quoted::strings(record) {
            let name = last_word(&record[previous..place.start]);
            previous = place.start;
            if self.fields.len() >= MAX_FIELDS {
                self.fields.retain(|_, field| field.is_stream);
            }
            if self.fields.len() < MAX_FIELDS
                && let Some(lines) = self.fields.entry(name.into()).or_default().take(&text)
            {
                joined += &record[copied..place.start];
                joined += &serde_json::Value::from(lines).to_string();
                copied = place.end;
            }
        }
        joined + &record[copied..]
    }

    /// The lines that the end of the file has cut off.
    pub(crate) fn finish(&mut self) -> impl Iterator<Item = String> {
        let streams = take(&mut self.fields).into_values().filter(|field| field.is_stream);
        streams.map(|field| clean(&field.unfinished))
    }
}

#[derive(Default)]
struct Field {
    is_stream: bool,
    /// A stream's text since its last line end, or the end of another field's text.
    unfinished: String,
}

impl Field {
    /// The lines that this string completes, if it is a piece of a stream.
    fn take(&mut self, text: &str) -> Option<String> {
        let before = tail(&self.unfinished);
        let seam = [before, text].concat();
        if !self.is_stream {
            let Some(start) = start_of_boot(&seam) else {
                let seen = [before, &text.replace(VERSION, READ_ALREADY)].concat();
                self.unfinished = tail(&seen).into();
                return None;
            };
            self.unfinished = before.get(start..).unwrap_or("").replace(READ_ALREADY, "");
            self.is_stream = true;
        } else if seam.split(VERSION).skip(1).any(|it| it.starts_with(|c| !LINE_ENDS.contains(&c)))
        {
            // This boot was saved without its line ends.
            return Some(take(self).unfinished + "\n" + text);
        } else if self.is_a_message_before(text) || self.unfinished.len() > MAX_UNFINISHED {
            return Some(take(&mut self.unfinished) + "\n" + &self.complete(text));
        }
        Some(self.complete(text))
    }

    fn complete(&mut self, text: &str) -> String {
        let Some(end) = text.rfind(LINE_ENDS) else {
            self.unfinished += text;
            return String::new();
        };
        std::mem::replace(&mut self.unfinished, text[end + 1..].into()) + &text[..end]
    }

    /// Whether what is unfinished is no line of the log, and `text` begins with one. A recorder's own
    /// messages have no line end.
    fn is_a_message_before(&self, text: &str) -> bool {
        let start = clean(&format!("{:.WINDOW$}", self.unfinished));
        !LEADS.iter().any(|lead| lead.starts_with(&start) || start.starts_with(lead))
            && LEADS.iter().any(|lead| text.starts_with(lead))
    }
}

/// Where a boot's first line is, if a line end and the plan follow it.
fn start_of_boot(text: &str) -> Option<usize> {
    let mut lines = text.match_indices(VERSION).chain(text.match_indices(READ_ALREADY));
    let has_plan = |&(at, line): &(usize, &str)| {
        let rest = &text[at + line.len()..];
        rest.starts_with(LINE_ENDS) && rest.trim_start_matches(LINE_ENDS).starts_with("1..")
    };
    lines.find(has_plan).map(|(at, _)| at)
}

fn tail(text: &str) -> &str {
    &text[text.char_indices().nth_back(WINDOW).map_or(0, |(at, _)| at)..]
}

/// Python's `b` before a string is no word.
fn last_word(text: &str) -> &str {
    let mut words = text.strip_suffix('b').unwrap_or(text).rsplit(|c: char| !c.is_alphabetic());
    words.find(|word| !word.is_empty()).unwrap_or("")
}
