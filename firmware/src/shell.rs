//! The bench shell: tests, memory and registers at a prompt on the serial line.

mod dump;

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::Display;

use firstlight_boot::recovery::{catch, take_pending_serrors};
use firstlight_protocol::log::{Totals, Verdict};
use firstlight_protocol::options::Options;
use firstlight_protocol::plan::Plan;
use firstlight_protocol::selects;
use firstlight_protocol::shell::{Command, Editor, HELP, PROMPT};

use crate::console::{self, print};
use crate::hal::Result;
use crate::harness::{Suite, only_called_with, watchdog};
use crate::memory::Word;
use crate::time::{Duration, wait_until};

fn say(line: impl Display) {
    print(format_args!("{line}\r\n"));
}

only_called_with!(run, SHELL = "");

/// Serves commands until `exit`. Returns the exit status of the last `run`, or of a worse `loop` since.
#[inline(never)]
pub(crate) fn run(suite: &mut Suite, options: &Options<'_>) -> u8 {
    say(concat!("firstlight ", env!("CARGO_PKG_VERSION"), " bench shell: try help"));
    let (mut editor, mut status) = (Editor::default(), None);
    let no_verdict = Verdict::Incomplete.exit_status();
    if let Err(why) = suite.start(options) {
        say(why);
        return no_verdict;
    }
    loop {
        print(PROMPT);
        let line = read_line(&mut editor);
        let only = |glob| Options { only: vec![glob], list: false, ..options.clone() };
        let result = match Command::parse(&line) {
            Err(mistake) => Err(format!("{mistake}").into()),
            Ok(Command::Exit) => return status.unwrap_or(no_verdict),
            Ok(Command::Nothing) => Ok(()),
            Ok(Command::Help) => {
                HELP.lines().for_each(say);
                Ok(())
            }
            Ok(Command::List(glob)) => list(suite, glob),
            Ok(Command::Run(glob)) => {
                status = Some(suite.run(&only(glob)));
                Ok(())
            }
            Ok(Command::Loop { test, count }) => repeat(suite, &only(test), count).map(|verdict| {
                if verdict == Verdict::Fail || status.is_none_or(|status| status == 0) {
                    status = Some(verdict.exit_status());
                }
            }),
            Ok(Command::Read { address, bytes, count }) => read(address, bytes, count),
            Ok(Command::Write { address, bytes, value }) => {
                // SAFETY: code and constants are read-only. For the rest, whoever types the command answers.
                let written = access(address, bytes, |word| unsafe { word.write(value) });
                watchdog::rediscover(suite.devices.board);
                written
            }
            Ok(Command::Dump(block)) => dump::dump(suite.devices.board, block),
        };
        if let Err(why) = result {
            say(format_args!("error: {why}"));
        }
    }
}

fn read_line(editor: &mut Editor) -> String {
    loop {
        // Each wait polls before it sleeps, so keys that come in a burst are not lost.
        let mut key = None;
        let _ = wait_until(Duration::MAX, || {
            key = console::key();
            key.is_some()
        });
        if let Some(line) = key.and_then(|key| editor.press(key, |text| print(text))) {
            return line;
        }
    }
}

fn list(suite: &Suite, glob: &str) -> Result<()> {
    let (entries, options) =
        (suite.instances.entries, Options { only: vec![glob], ..Options::default() });
    let plan = Plan::new(entries, &options).map_err(|why| format!("{why}"))?;
    for &at in plan.order().iter().filter(|&&at| selects(glob, entries[at].name)) {
        say(format_args!("{:<22} {}", entries[at].name, suite.instances.tests[at].test.about));
    }
    Ok(())
}

/// Runs what one test needs, and then that test over and over, on each of its devices in turn.
fn repeat(suite: &mut Suite, options: &Options<'_>, count: Option<u64>) -> Result<Verdict> {
    let entries = suite.instances.entries;
    let is_named =
        |&at: &usize| options.only == [entries[at].name] || options.only == [entries[at].test.name];
    if !(0..entries.len()).any(|at| is_named(&at) && !entries[at].is_absent) {
        return Err("loop takes the name of one test: try list".into());
    }
    let mut plan = Plan::new(entries, options).map_err(|why| format!("{why}"))?;
    let (tests, needed): (Vec<_>, Vec<_>) = plan.order().iter().copied().partition(is_named);
    let mut before = Totals::default();
    for (number, index) in (1..).zip(needed) {
        suite.step(&mut plan, index, number, options, &mut before);
    }
    // The LF of a terminal that ends its lines with CR LF is not a key to stop for.
    let (mut totals, stop) = (Totals::default(), || console::key().is_some_and(|key| key != b'\n'));
    for round in (1..).take_while(|&round| count.is_none_or(|count| round as u64 <= count)) {
        for &test in &tests {
            suite.step(&mut plan, test, round, options, &mut totals);
        }
        if totals.skip != 0 || (count.is_none() && stop()) {
            break;
        }
    }
    say(format_args!("{}: {totals}", options.only[0]));
    let verdict = if before.fail != 0 { Verdict::Fail } else { totals.verdict(totals.skip == 0) };
    match suite.devices.integrity.check() {
        Ok(()) => Ok(verdict),
        Err(why) => {
            say(format_args!("error: {why}"));
            Ok(verdict.max(Verdict::Incomplete))
        }
    }
}

/// Makes one access, and turns a fault or an SError into an error.
fn access<T>(address: u64, bytes: u64, work: impl FnOnce(&Word) -> T) -> Result<T> {
    let word = Word::at(address, bytes)?;
    // SAFETY: `work` is one load or store, and owns nothing.
    unsafe { catch(|| work(&word)) }.map_err(|abort| {
        take_pending_serrors();
        format!("{abort}").into()
    })
}

fn read_word(address: u64, bytes: u64) -> Result<u64> {
    // SAFETY: a read changes no memory. Whoever types the command answers for its effect on a device.
    access(address, bytes, |word| unsafe { word.read() })
}

fn read(start: u64, bytes: u64, count: u64) -> Result<()> {
    let (per_line, digits) = (16 / bytes, 2 * usize::try_from(bytes)?);
    for first in (0..count).filter(|index| index % per_line == 0) {
        let mut line = format!("{:#012x}:", start + first * bytes);
        let words = (first..count.min(first + per_line)).try_for_each(|index| {
            read_word(start + index * bytes, bytes)
                .map(|value| line += &format!(" {value:0digits$x}"))
        });
        say(line);
        words?;
    }
    Ok(())
}
