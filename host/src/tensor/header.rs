//! The header of an array in a `.npy` file.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, NpyHeader, Order, TypeChar, TypeStr};

use super::elements;
use crate::input;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses a header of over 10,000 bytes.
const MAX_BYTES: u64 = 10_240;
/// NumPy's other spellings of each type.
const SPELLINGS: [[&str; 3]; 11] = [
    ["i1", "b", "int8"],
    ["i2", "h", "int16"],
    ["i4", "i", "int32"],
    ["i8", "q", "int64"],
    ["u1", "B", "uint8"],
    ["u2", "H", "uint16"],
    ["u4", "I", "uint32"],
    ["u8", "Q", "uint64"],
    ["f2", "e", "float16"],
    ["f4", "f", "float32"],
    ["f8", "d", "float64"],
];

pub(crate) struct Header {
    pub shape: Vec<u64>,
    pub kind: TypeStr,
    /// Whether the first index changes fastest.
    pub is_fortran: bool,
    /// As the file has it.
    text: String,
}

/// Reads the dictionary that follows the magic, the version and its own length.
fn read_text(mut file: impl Read) -> Result<String> {
    let mut next = |count| input::up_to(&mut file, count);
    let width = match next(8)?.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        _ => bail!("it is no .npy file"),
    };
    let length = next(width)?.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
    let text = next(length.min(MAX_BYTES))?;
    ensure!(length > 0 && text.len() as u64 == length, "its header is cut short, or too long");
    Ok(String::from_utf8_lossy(&text).into())
}

/// Refuses what would make the parser overflow, or take for ever: it backtracks at each bracket.
fn check(text: &str) -> Result<()> {
    ensure!(text.matches(['(', '[', '{']).count() <= 6, "it holds records, not numbers");
    let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let lengths = Vec::from_iter(numbers.map(|digits| digits.parse().unwrap_or(u64::MAX).max(1)));
    ensure!(elements(&lengths) < 1 << 60, "its shape is far too large");
    Ok(())
}

/// The dictionary as today's NumPy writes it, which is all that the parser takes. Other writers
/// leave the byte order out or call it native, and Python 2 put an L after each length.
fn usual_spelling(text: &str) -> String {
    let respell = |(index, piece): (usize, &str)| {
        let name = piece.strip_prefix(['<', '>', '=', '|']).unwrap_or(piece);
        let order = if piece.starts_with('>') { '>' } else { '<' };
        match SPELLINGS.iter().find(|spellings| spellings.contains(&name)) {
            // Every second piece was in quotes.
            _ if index % 2 == 0 => piece.replace('L', ""),
            Some([usual, ..]) => format!("{order}{usual}"),
            None => piece.into(),
        }
    };
    Vec::from_iter(text.trim().split(['\'', '"']).enumerate().map(respell)).join("'")
}

impl Header {
    /// Parsing is slow, and most arrays of a file have the same header as the `previous` one.
    pub(crate) fn read(file: impl Read, previous: Option<Self>) -> Result<Self> {
        let text = read_text(file)?;
        if let Some(same) = previous.filter(|previous| previous.text == text) {
            return Ok(same);
        }
        let usual = usual_spelling(&text);
        check(&usual)?;
        let length = u32::try_from(usual.len())?.to_le_bytes();
        let whole = [MAGIC, &[3, 0], &length, usual.as_bytes()].concat();
        // The parser's own error would quote the whole header.
        let header = NpyHeader::from_reader(&whole[..]).ok().context("its header is damaged")?;
        let DType::Plain(kind) = header.dtype() else { bail!("it holds records, not numbers") };
        let numeric = matches!(kind.type_char(), TypeChar::Int | TypeChar::Uint | TypeChar::Float);
        ensure!(numeric, "its type is {kind}, which is neither integer nor float");
        let is_fortran = header.order() == Order::Fortran;
        Ok(Self { shape: header.shape().to_vec(), kind, is_fortran, text })
    }

    /// The size of the elements that follow it.
    pub(crate) fn bytes(&self) -> u64 {
        elements(&self.shape).saturating_mul(self.kind.size_field())
    }
}
