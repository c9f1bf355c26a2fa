//! What one layer of a model took: `# layer TEST NUMBER OPERATOR ENGINE KEY=COUNT... NAME`.

use core::fmt::{self, Write};

/// The key of each count, in the order of the line.
pub const KEYS: [&str; 9] = [
    "npu_cycles",
    "cpu_cycles",
    "macs",
    "ddr_bytes",
    "dma_stall",
    "bank_stall",
    "sync_stall",
    "instructions",
    "dma_instructions",
];
/// A longer name keeps its end, which is what tells a converter's names apart.
const NAME_CHARACTERS: usize = 80;

/// The text of one such comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layer<'a> {
    /// The test that ran the model.
    pub test: &'a str,
    /// The operator's place in the model, from 0.
    pub number: usize,
    /// Its kind, in one word.
    pub operator: &'a str,
    /// `npu`, `cpu`, `npu+cpu`, or `fused` if it has no work of its own. Any accelerator is `npu`.
    pub engine: &'a str,
    /// By [`KEYS`].
    pub counts: [u64; KEYS.len()],
    /// The name of its output.
    pub name: &'a str,
}

impl<'a> Layer<'a> {
    /// Parses a comment. Any other gives `None`.
    pub fn parse(comment: &'a str) -> Option<Self> {
        let mut words = comment.strip_prefix("layer ")?.splitn(KEYS.len() + 5, ' ');
        let (test, number) = (words.next()?, words.next()?.parse().ok()?);
        let (operator, engine, mut counts) = (words.next()?, words.next()?, [0; KEYS.len()]);
        for (count, key) in counts.iter_mut().zip(KEYS) {
            *count = words.next()?.strip_prefix(key)?.strip_prefix('=')?.parse().ok()?;
        }
        Some(Self { test, number, operator, engine, counts, name: words.next().unwrap_or("") })
    }
}

/// A name from a model, short and in printable ASCII. A converter joins the names of all that it has
/// fused with semicolons, and the first will do.
pub struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0.split_once(';').map_or(self.0, |(first, _)| first);
        let excess = name.chars().count().saturating_sub(NAME_CHARACTERS);
        f.write_str(if excess > 0 { "..." } else { "" })?;
        let mut characters = name.chars().skip(excess);
        characters.try_for_each(|it| f.write_char(if matches!(it, ' '..='~') { it } else { '?' }))
    }
}

impl fmt::Display for Layer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "layer {} {} {} {}", self.test, self.number, self.operator, self.engine)?;
        KEYS.iter().zip(self.counts).try_for_each(|(key, count)| write!(f, " {key}={count}"))?;
        write!(f, " {}", Name(self.name))
    }
}
