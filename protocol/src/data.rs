//! Bulk results in the log: `# data TEST NAME BASE64` lines, closed by `# data TEST NAME end LENGTH CRC`.

use core::fmt;

use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;

/// The most bytes on one line.
pub const LINE_BYTES: usize = 72;

/// The text of one such comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data<'a> {
    /// The test whose result it is.
    pub test: &'a str,
    /// The result's name.
    pub name: &'a str,
    /// What this line has of it.
    pub piece: Piece<'a>,
}

/// One line's part of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Its next bytes.
    Bytes(&'a [u8]),
    /// Its end, with its length and its CRC-32.
    End(usize, u32),
}

impl<'a> Data<'a> {
    /// The lines for a result.
    pub fn lines(test: &'a str, name: &'a str, bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let end = Piece::End(bytes.len(), crate::CRC.checksum(bytes));
        bytes.chunks(LINE_BYTES).map(Piece::Bytes).chain([end]).map(move |piece| Self {
            test,
            name,
            piece,
        })
    }

    /// Parses a comment, with `room` for its bytes. A damaged line gives `None`, as any other
    /// comment does, and shows in the length or the CRC.
    pub fn parse(comment: &'a str, room: &'a mut [u8; LINE_BYTES]) -> Option<Self> {
        let mut words = comment.strip_prefix("data ")?.split(' ');
        let (test, name) = (words.next()?, words.next()?);
        let piece = match (words.next()?, words.next(), words.next()) {
            ("end", Some(length), Some(crc)) => {
                Piece::End(length.parse().ok()?, u32::from_str_radix(crc, 16).ok()?)
            }
            (text, None, _) => {
                let length = STANDARD.decode_slice(text, room).ok()?;
                Piece::Bytes(&room[..length])
            }
            _ => return None,
        };
        Some(Self { test, name, piece })
    }
}

impl fmt::Display for Data<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "data {} {} ", self.test, self.name)?;
        match self.piece {
            Piece::Bytes(bytes) => write!(f, "{}", Base64Display::new(bytes, &STANDARD)),
            Piece::End(length, crc) => write!(f, "end {length} {crc:08x}"),
        }
    }
}
