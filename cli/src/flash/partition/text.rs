//! Edits a loader's text file: some lines are switched off, and a block is added at the end.
//!
//! The other lines keep their bytes, in whatever encoding they are.

use anyhow::{Result, ensure};

const BOM: &[u8] = "\u{feff}".as_bytes();
const OFF: &[u8] = b"#firstlight# ";
const BEGIN: &str = "# Begin firstlight. `firstlight flash --undo` restores this file.";
const END: &str = "# End firstlight.";

/// One of the user's lines, with its line end.
pub struct Line<'a>(&'a [u8]);

impl<'a> Line<'a> {
    /// Its first word in lower case, and what follows the spaces or `=` after that.
    pub fn setting(&self) -> (String, &'a [u8]) {
        let line = self.0.trim_ascii();
        let end = line.iter().position(|byte| b" \t=".contains(byte)).unwrap_or(line.len());
        let (key, rest) = (&line[..end], line[end..].trim_ascii());
        let value = rest.strip_prefix(b"=").unwrap_or(rest).trim_ascii();
        (String::from_utf8_lossy(key).to_ascii_lowercase(), value)
    }
}

/// The user's lines, as they are without an earlier flash's edits, and without a byte-order mark,
/// which a loader would take for a part of the first word.
pub fn lines(file: &[u8]) -> Result<Vec<Line<'_>>> {
    ensure!(
        !file.contains(&0),
        "it is UTF-16 or binary, which the board cannot read: save it as plain text"
    );
    let all = file.strip_prefix(BOM).unwrap_or(file).split_inclusive(|&byte| byte == b'\n');
    let mut all = Vec::from_iter(all);
    ensure!(
        !all.iter().any(|line| line.trim_ascii().contains(&b'\r')),
        "its lines end in CR alone, which the board cannot read: save it with LF"
    );
    let place = |mark: &str| all.iter().rposition(|line| line.trim_ascii() == mark.as_bytes());
    if let (Some(begin), Some(end)) = (place(BEGIN), place(END))
        && begin < end
    {
        all.drain(begin..=end);
    }
    Ok(all.into_iter().map(|line| Line(line.strip_prefix(OFF).unwrap_or(line))).collect())
}

/// `lines`, with those that are `in_the_way` as comments, and then `block`.
pub fn edit(
    lines: &[Line<'_>],
    in_the_way: impl Fn(&str, &[u8]) -> bool,
    block: &[Vec<u8>],
    line_end: &[u8],
) -> Vec<u8> {
    let mut file = Vec::new();
    for line in lines {
        let (key, value) = line.setting();
        if in_the_way(&key, value) {
            file.extend(OFF);
        }
        file.extend(line.0);
    }
    if file.last().is_some_and(|&byte| byte != b'\n') {
        file.extend(line_end);
    }
    for line in [&[BEGIN.into()], block, &[END.into()]].concat() {
        file.extend(line);
        file.extend(line_end);
    }
    file
}
