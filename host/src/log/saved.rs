//! Reads a log that some program has saved, in any encoding and with that program's text around it.

mod quoted;
mod record;
mod split_lines;
#[cfg(test)]
mod tests;
mod wrapper;

use std::mem::take;

use anyhow::{Result, bail};
use encoding_rs::{Decoder, UTF_8};

use super::lines::{NumberedLine, Splitter, VERSION};
use split_lines::Joiner;
use wrapper::Unwrapper;

/// How far into a file a boot in plain ASCII overrules a byte-order mark.
const HEAD: usize = 64 << 10;

/// Turns a file's bytes into the lines that the board sent.
#[derive(Default)]
pub(crate) struct SavedLog {
    /// What has not been decoded yet.
    bytes: Vec<u8>,
    decoder: Option<Decoder>,
    splitter: Splitter,
    joiner: Joiner,
    unwrapper: Unwrapper,
}

impl SavedLog {
    /// Takes the file's next bytes, or none at its end. A line may come out of a later call.
    pub(crate) fn lines(&mut self, bytes: &[u8]) -> Result<Vec<NumberedLine>> {
        let is_end = bytes.is_empty();
        self.bytes.extend(bytes);
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            // Noise at power-on can be the very bytes of UTF-16's byte-order mark.
            none if String::from_utf8_lossy(&self.bytes).contains(VERSION) => {
                none.insert(UTF_8.new_decoder_without_bom_handling())
            }
            none if is_end || self.bytes.len() >= HEAD => none.insert(UTF_8.new_decoder()),
            _ => return Ok(Vec::new()),
        };
        let room = decoder.max_utf8_buffer_length(self.bytes.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        let _ = decoder.decode_to_string(&take(&mut self.bytes), &mut text, is_end);
        let mut lines = self.splitter.split(text.as_bytes());
        if let Some(number) = self.splitter.overlong {
            bail!("line {number} is longer than 1 MiB, so this is not a serial log");
        }
        if is_end {
            lines.extend(self.splitter.end_line());
        }
        for NumberedLine { number, text } in lines {
            self.unwrapper.push(number, &self.joiner.join(&text));
        }
        if is_end {
            let last = self.splitter.number();
            self.joiner.finish().for_each(|line| self.unwrapper.push(last, &line));
            self.unwrapper.release();
        }
        Ok(take(&mut self.unwrapper.ready))
    }
}
