//! One test's samples, as the bulk result named [`NAME`]. Every word has 32 bits, little-endian.
//!
//! The version, the source, the period and the lost samples come first. Then for each stack: its
//! samples, its depth, and that many offsets into the image. These are the PC, the link register, and
//! the return addresses of the frame records, innermost first.

mod stacks;

pub use stacks::Stacks;

/// The result's name in the log.
pub const NAME: &str = "profile";
/// The symbol of the harness's function that calls each test. A stack ends there.
pub const ROOT_SYMBOL: &str = crate::root_symbol!();
/// The most offsets in a stack.
pub const MAX_DEPTH: usize = 24;
/// Stands for an address that is not in the image's code.
pub const OUTSIDE: u32 = u32::MAX;
/// The shortest period. Below it, a core does little but take samples.
pub const MIN_PERIOD: u32 = 1000;

/// [`ROOT_SYMBOL`](crate::profile::ROOT_SYMBOL) as a literal, for the firmware's `export_name`.
#[macro_export]
macro_rules! root_symbol {
    () => {
        "firstlight_run_test"
    };
}

const VERSION: u32 = 1;

/// What was counted between samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "their names say what they are")]
pub enum Source {
    Instructions,
    Cycles,
}

/// How the samples were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What was counted between them.
    pub source: Source,
    /// How many of those, on average.
    pub period: u32,
    /// How many samples there was no room for.
    pub lost: u32,
}

/// Why samples cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum BadProfile {
    #[error("they have format {0}, and this firstlight reads format {VERSION}")]
    Version(u32),
    #[error("they are malformed")]
    Malformed,
}

/// Gives `out` the bytes, piece by piece.
pub fn write<'a>(
    Header { source, period, lost }: Header,
    stacks: impl Iterator<Item = (u32, &'a [u32])>,
    mut out: impl FnMut(&[u8]),
) {
    let mut words = |words: &[u32]| words.iter().for_each(|word| out(&word.to_le_bytes()));
    words(&[VERSION, source as u32, period, lost]);
    for (count, stack) in stacks {
        words(&[count, u32::try_from(stack.len()).unwrap_or(u32::MAX)]);
        words(stack);
    }
}

/// Gives `each` every stack, after its number of samples.
pub fn read(bytes: &[u8], mut each: impl FnMut(u32, &[u32])) -> Result<Header, BadProfile> {
    let (words, []) = bytes.as_chunks() else { return Err(BadProfile::Malformed) };
    let mut words = words.iter().map(|word| u32::from_le_bytes(*word));
    let mut next = || words.next().ok_or(BadProfile::Malformed);
    let source = match (next()?, next()?) {
        (VERSION, 0) => Source::Instructions,
        (VERSION, 1) => Source::Cycles,
        (VERSION, _) => return Err(BadProfile::Malformed),
        (other, _) => return Err(BadProfile::Version(other)),
    };
    let (header, mut room) = (Header { source, period: next()?, lost: next()? }, [0; MAX_DEPTH]);
    while let Ok(count) = next() {
        let stack = room.get_mut(..next()? as usize).filter(|stack| stack.len() >= 2);
        let stack = stack.ok_or(BadProfile::Malformed)?;
        stack.iter_mut().try_for_each(|offset| next().map(|word| *offset = word))?;
        each(count, stack);
    }
    Ok(header)
}
