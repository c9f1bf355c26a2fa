//! Boot options: the words of `/chosen/bootargs` that have the form `firstlight.KEY=VALUE`.

use core::fmt;

use crate::glob;

const PREFIX: &str = "firstlight.";

/// One boot option. Those that take globs may be repeated, or hold several with commas between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting<'a> {
    /// Run only these tests, and those that they need.
    Only(&'a str),
    /// Do not run these tests.
    Skip(&'a str),
    /// Run these tests although something that they need failed.
    Force(&'a str),
    /// Run the long form of each test.
    Full(bool),
    /// Print the chosen tests, and run none.
    List(bool),
    /// End the run with a semihosting exit. Without a debugger or emulator, that is a fault.
    Semihosting(bool),
}

/// An option that cannot be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadOption<'a> {
    /// There is no such key.
    #[error("{PREFIX}{0} is no option; the keys are only, skip, force, full, list and semihosting")]
    Key(&'a str),
    /// The key does not take that value.
    #[error("{PREFIX}{key} takes {expected}, not '{value}'")]
    Value {
        /// The key.
        key: &'a str,
        /// What it takes.
        expected: &'static str,
        /// What it was given.
        value: &'a str,
    },
}

impl<'a> Setting<'a> {
    /// The options among `bootargs`. Words without the prefix are someone else's.
    pub fn all(bootargs: &'a str) -> impl Iterator<Item = Result<Self, BadOption<'a>>> {
        let words = bootargs.split_ascii_whitespace();
        words.filter_map(|word| word.strip_prefix(PREFIX).map(Self::parse))
    }

    fn parse(word: &'a str) -> Result<Self, BadOption<'a>> {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let value = value.trim_matches('"');
        let bad = |expected| BadOption::Value { key, expected, value };
        let globs = || match value.split(',').all(glob::is_valid) {
            true => Ok(value),
            false => Err(bad("test names, with * and ? as wildcards")),
        };
        let switch = || match value {
            "1" | "" => Ok(true),
            "0" => Ok(false),
            _ => Err(bad("0 or 1")),
        };
        match key {
            "only" => globs().map(Self::Only),
            "skip" => globs().map(Self::Skip),
            "force" => globs().map(Self::Force),
            "full" => switch().map(Self::Full),
            "list" => switch().map(Self::List),
            "semihosting" => switch().map(Self::Semihosting),
            _ => Err(BadOption::Key(key)),
        }
    }
}

impl fmt::Display for Setting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREFIX)?;
        match *self {
            Self::Only(globs) => write!(f, "only={globs}"),
            Self::Skip(globs) => write!(f, "skip={globs}"),
            Self::Force(globs) => write!(f, "force={globs}"),
            Self::Full(on) => write!(f, "full={}", u8::from(on)),
            Self::List(on) => write!(f, "list={}", u8::from(on)),
            Self::Semihosting(on) => write!(f, "semihosting={}", u8::from(on)),
        }
    }
}

/// Options built into the image, for loaders that pass none. Those in `bootargs` come after them.
pub mod built_in {
    /// Where the slot is in a flat image: right after the Image header.
    pub const OFFSET: usize = 0x40;
    /// What the slot starts with. The last byte is its version.
    pub const MAGIC: [u8; 8] = *b"FLOPTS\0\x01";
    /// The room after that, for words as in `bootargs`, padded with NULs.
    pub const BYTES: usize = 1016;
}
