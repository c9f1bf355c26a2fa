//! Lines that the command adds to a saved log, about what the board could not say itself. With them,
//! `check` comes to the verdict that the session had.

use std::fmt;

use super::Reader;

#[derive(Clone, Copy)]
pub(crate) enum HostNote<'a> {
    /// The board is being switched off and on. What it prints until a boot begins is of an old one.
    PowerCycle,
    /// The board was restarted, and the firmware never spoke, for this reason.
    NoBoot(&'a str),
    /// The session did not do all that was asked for.
    Incomplete(&'a str),
}

impl<'a> HostNote<'a> {
    pub(super) fn parse(comment: &'a str) -> Option<Self> {
        let note = comment.strip_prefix("host ")?;
        match note.split_once(' ').unwrap_or((note, "")) {
            ("power-cycle", _) => Some(Self::PowerCycle),
            ("no-boot", why) => Some(Self::NoBoot(why)),
            ("incomplete", why) => Some(Self::Incomplete(why)),
            _ => None,
        }
    }
}

/// The note as it is saved. It begins by ending any line that the board left unfinished.
impl fmt::Display for HostNote<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, why) = match self {
            Self::PowerCycle => return f.write_str("\n# host power-cycle\n"),
            Self::NoBoot(why) => ("no-boot", why),
            Self::Incomplete(why) => ("incomplete", why),
        };
        writeln!(f, "\n# host {word} {}", why.replace(char::is_control, " "))
    }
}

impl Reader {
    pub(crate) fn note(&mut self, note: HostNote<'_>) {
        match note {
            HostNote::PowerCycle => {
                self.end_boot("the power was cycled");
                self.await_boot();
            }
            HostNote::NoBoot(why) => {
                self.end_boot("the board was restarted");
                self.add_dead_boot(&format!("{why:.1000}"));
            }
            HostNote::Incomplete(why) => {
                self.not_done.get_or_insert_with(|| format!("{why:.200}"));
            }
        }
    }
}
