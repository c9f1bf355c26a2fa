//! Gets lines out of a log as terminals and CI systems save it.

use anstream::adapter::strip_str;
use anyhow::{Result, ensure};
use firstlight_protocol::log::{Line, Malformed};

const MAX_LINE: usize = 1 << 20;

/// Cuts bytes into lines at CR and LF, and drops NULs and colours.
#[derive(Default)]
pub struct Splitter {
    partial: Vec<u8>,
    line_feeds: u64,
}

impl Splitter {
    /// The lines that these bytes complete, with the numbers that an editor shows for them.
    pub fn split(&mut self, bytes: &[u8]) -> Result<Vec<(u64, String)>> {
        let mut lines = Vec::new();
        for &byte in bytes {
            let number = self.line_feeds + 1;
            match byte {
                0 => {}
                b'\r' | b'\n' if self.partial.is_empty() => {}
                b'\r' | b'\n' => {
                    let text = strip_str(&String::from_utf8_lossy(&self.partial)).to_string();
                    lines.push((number, text.trim_end().to_string()));
                    self.partial.clear();
                }
                _ => self.partial.push(byte),
            }
            self.line_feeds += u64::from(byte == b'\n');
            ensure!(
                self.partial.len() <= MAX_LINE,
                "line {number} is longer than 1 MiB, so this is not a serial log"
            );
        }
        Ok(lines)
    }
}

/// The log's own part of a line, which may come after a timestamp or the noise of power-on.
pub fn find_line(text: &str) -> Option<(&str, Result<Line<'_>, Malformed>)> {
    let could_start = |(at, c): &(usize, char)| {
        *c == 'T' || !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric())
    };
    let mut starts = text.char_indices().filter(could_start);
    starts.find_map(|(at, _)| Some((&text[at..], Line::parse(&text[at..])?)))
}
