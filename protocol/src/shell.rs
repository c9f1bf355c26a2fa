//! The bench shell's commands, and its line editor.

use alloc::string::String;

use crate::options::number;

/// What each command is typed after.
pub const PROMPT: &str = "firstlight> ";

/// What `help` prints.
pub const HELP: &str = "\
list [GLOB]             the tests
run [GLOB]              run them, with what they need
loop TEST [COUNT]       run one that many times, or until a key is pressed
read ADDRESS [COUNT]    read 32-bit words; also read8, read16, read64
write ADDRESS VALUE     write a 32-bit word; also write8, write16, write64
dump [BLOCK]            a register block by field, or the names of the blocks
exit                    leave the shell";

const MAX_WORDS: u64 = 4096;
const MAX_LINE: usize = 160;

/// One command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "HELP describes each")]
pub enum Command<'a> {
    Nothing,
    Help,
    List(&'a str),
    Run(&'a str),
    Loop { test: &'a str, count: Option<u64> },
    Read { address: u64, bytes: u64, count: u64 },
    Write { address: u64, bytes: u64, value: u64 },
    Dump(Option<&'a str>),
    Exit,
}

/// What is wrong with a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Mistake<'a> {
    #[error("'{0}' is not a command, or takes other arguments: try help")]
    Usage(&'a str),
    #[error("'{0}' is not a number; hexadecimal starts with 0x")]
    Number(&'a str),
    #[error("{0:#x} is not a multiple of {1}")]
    Alignment(u64, u64),
    #[error("{0:#x} is beyond the 48 bits of an address")]
    Address(u64),
    #[error("{0:#x} does not fit {1} bytes")]
    Value(u64, u64),
    #[error("one read shows at most {MAX_WORDS} words")]
    Count,
}

impl<'a> Command<'a> {
    /// Parses a line.
    pub fn parse(line: &'a str) -> Result<Self, Mistake<'a>> {
        let mut words = line.split_ascii_whitespace();
        let Some(word) = words.next() else { return Ok(Self::Nothing) };
        let (first, second, extra) = (words.next(), words.next(), words.next());
        let numeric = |text| number(text).ok_or(Mistake::Number(text));
        let name = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let bytes = match (name, &word[name.len()..], extra) {
            (_, "", None) | ("read" | "write", "32", None) => 4,
            ("read" | "write", "8", None) => 1,
            ("read" | "write", "16", None) => 2,
            ("read" | "write", "64", None) => 8,
            _ => return Err(Mistake::Usage(word)),
        };
        let place = |text| match numeric(text)? {
            address if address >> 48 != 0 => Err(Mistake::Address(address)),
            address if address % bytes != 0 => Err(Mistake::Alignment(address, bytes)),
            address => Ok(address),
        };
        Ok(match (name, first, second) {
            ("help" | "?", None, None) => Self::Help,
            ("exit" | "quit", None, None) => Self::Exit,
            ("list", glob, None) => Self::List(glob.unwrap_or("*")),
            ("run", glob, None) => Self::Run(glob.unwrap_or("*")),
            ("dump", block, None) => Self::Dump(block),
            ("loop", Some(test), count) => {
                Self::Loop { test, count: count.map(numeric).transpose()? }
            }
            ("read", Some(address), count) => match count.map_or(Ok(1), numeric)? {
                count @ ..=MAX_WORDS => Self::Read { address: place(address)?, bytes, count },
                _ => return Err(Mistake::Count),
            },
            ("write", Some(address), Some(value)) => match numeric(value)? {
                value if u128::from(value) >> (8 * bytes) != 0 => {
                    return Err(Mistake::Value(value, bytes));
                }
                value => Self::Write { address: place(address)?, bytes, value },
            },
            _ => return Err(Mistake::Usage(word)),
        })
    }
}

/// Turns keys into lines.
#[derive(Debug, Default)]
pub struct Editor {
    line: String,
    after_return: bool,
    /// Inside an escape sequence, such as an arrow key's.
    escaped: bool,
}

impl Editor {
    /// The line so far.
    pub fn line(&self) -> &str {
        &self.line
    }

    /// Takes a key, has `echo` show its effect, and returns the line if the key ends it.
    pub fn press(&mut self, key: u8, mut echo: impl FnMut(&str)) -> Option<String> {
        let after_return = core::mem::replace(&mut self.after_return, key == b'\r');
        match key {
            b'\n' if after_return => {}
            b'\r' | b'\n' | 0x03 => {
                echo("\r\n");
                let line = core::mem::take(&mut self.line);
                self.escaped = false;
                return Some(if key == 0x03 { String::new() } else { line });
            }
            0x1b => self.escaped = true,
            _ if self.escaped => self.escaped = matches!(key, b'[' | b'O' | b'0'..=b';'),
            0x08 | 0x7f if self.line.pop().is_some() => echo("\x08 \x08"),
            b' '..=b'~' if self.line.len() < MAX_LINE => {
                self.line.push(key.into());
                echo(&self.line[self.line.len() - 1..]);
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn commands_take_their_widths_and_defaults() {
        for (line, expected) in [
            (" ", Ok(Command::Nothing)),
            ("run", Ok(Command::Run("*"))),
            ("loop ddr.cells 5", Ok(Command::Loop { test: "ddr.cells", count: Some(5) })),
            ("read 0x10", Ok(Command::Read { address: 16, bytes: 4, count: 1 })),
            ("write8 3 0xff", Ok(Command::Write { address: 3, bytes: 1, value: 255 })),
            ("write8 3 0x100", Err(Mistake::Value(256, 1))),
            ("read64 4", Err(Mistake::Alignment(4, 8))),
            ("read ff", Err(Mistake::Number("ff"))),
            ("read 0 4097", Err(Mistake::Count)),
            ("read24 0", Err(Mistake::Usage("read24"))),
            ("write 0 1 2", Err(Mistake::Usage("write"))),
        ] {
            assert_eq!(Command::parse(line), expected, "{line}");
        }
    }

    #[test]
    fn the_editor_takes_any_line_end_backspace_arrows_and_ctrl_c() {
        let mut editor = Editor::default();
        let lines = b"a\r\nb\rc\n\x7fdx\x7f\x1b[A\x1b[3~e\rlost\x03"
            .iter()
            .filter_map(|&key| editor.press(key, |_| ()));
        assert_eq!(Vec::from_iter(lines), ["a", "b", "c", "de", ""]);
    }

    proptest! {
        #[test]
        fn an_access_that_parses_is_aligned_and_in_range(line in "(read|write)(8|16|64|7)?( (0x)?[0-9f]{1,17}){0,3}") {
            if let Ok(Command::Read { address, bytes, .. } | Command::Write { address, bytes, .. }) = Command::parse(&line) {
                prop_assert!(address % bytes == 0 && address < 1 << 48);
            }
        }
    }
}
