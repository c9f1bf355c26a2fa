//! Standard output and standard error. No control character from any input gets through to them.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::sync::{LazyLock, OnceLock};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, bail};
use firstlight_host::log::InputLine;
use firstlight_host::notice::Notice;
use firstlight_host::report::Report;
use firstlight_protocol::log::{Line, Status, Verdict};
use firstlight_protocol::without_device;
use indicatif::ProgressBar;

/// The exit status for wrong usage, bad input or missing set-up.
pub(crate) const USAGE: u8 = 2;

/// How many characters a message keeps of one word, and of one line.
const MAX_WORD: usize = 240;
const MAX_LINE: usize = 2000;
/// How many lines it keeps of the error that ends a command.
const MAX_LINES: usize = 60;

/// Whether a terminal would act on it. Unicode's controls of direction reorder the text around them.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The values on the command line that have a line feed, with which a file's name could forge a line.
static MULTILINE: LazyLock<Vec<String>> = LazyLock::new(|| {
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let values = words.iter().flat_map(|word| word.split('='));
    values.filter(|it| it.contains('\n') && !it.trim().is_empty()).map(String::from).collect()
});

/// The text with `?` for each control character, but for its own line feeds and tabs.
fn printable(text: impl Display) -> String {
    let on_one_line = |text: String, value: &String| text.replace(value, &value.replace('\n', "?"));
    let text = MULTILINE.iter().fold(text.to_string(), on_one_line).replace("\r\n", "\n");
    text.replace(|c| is_control(c) && !matches!(c, '\n' | '\t'), "?")
}

/// The text without its middle, if it has more than `most` characters.
fn clipped(text: &str, most: usize) -> String {
    let starts = || text.char_indices().map(|(at, _)| at);
    match (starts().nth(most), starts().nth(most / 4), starts().nth_back(most / 4)) {
        (Some(_), Some(head), Some(tail)) => format!("{}[...]{}", &text[..head], &text[tail..]),
        _ => text.into(),
    }
}

/// A message without the middle of any word or line that is too long to be our own.
pub(crate) fn brief(text: impl Display) -> String {
    let line = |line: &str| {
        let words = Vec::from_iter(line.split(' ').map(|word| clipped(word, MAX_WORD)));
        clipped(&words.join(" "), MAX_LINE)
    };
    Vec::from_iter(printable(text).split('\n').map(line)).join("\n")
}

/// Prints a line. A reader that has left, such as `head`, does not change the verdict.
pub(crate) fn print_line(text: impl Display) -> Result<()> {
    print_styled(text, Style::new())
}

fn print_styled(text: impl Display, style: Style) -> Result<()> {
    print_spans(&[(&text.to_string(), style)])
}

/// The live line at the bottom of the terminal, if there is one.
static LIVE: OnceLock<ProgressBar> = OnceLock::new();

/// Has all that is printed from now on go above this.
pub(crate) fn keep_below(live: ProgressBar) {
    LIVE.get_or_init(|| live);
}

fn above_the_live_line<T>(print: impl FnOnce() -> T) -> T {
    match LIVE.get() {
        Some(live) => live.suspend(print),
        None => print(),
    }
}

/// Prints a line whose pieces each have a style.
pub(crate) fn print_spans(spans: &[(&str, Style)]) -> Result<()> {
    let line = String::from_iter(
        spans.iter().map(|(text, style)| format!("{style}{}{style:#}", printable(text))),
    );
    match above_the_live_line(|| writeln!(anstream::stdout(), "{line}")) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// The terminal's columns.
pub(crate) fn width() -> usize {
    console::Term::stdout().size().1.into()
}

/// Any text as one short line without controls.
pub(crate) fn one_line(text: impl Display) -> String {
    brief(text).replace(['\n', '\t'], " ")
}

/// Prints a paragraph to the right of a heading, within the terminal's width.
pub(crate) fn print_wrapped(heading: &str, text: &str, style: Style) -> Result<()> {
    let (text, indent) = (one_line(text), " ".repeat(heading.len()));
    let options = textwrap::Options::new(width().saturating_sub(heading.len()).max(20));
    let lines = textwrap::wrap(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation));
    let starts = [heading].into_iter().chain(std::iter::repeat(&*indent));
    starts
        .zip(lines)
        .try_for_each(|(start, line)| print_spans(&[(start, Style::new()), (&line, style)]))
}

/// Prints a message to standard error, in [`brief`]. If that is closed, the command carries on.
pub(crate) fn print_error(text: impl Display) {
    relay(format_args!("{}\n", brief(text)));
}

/// Prints the error that ends the command, which may quote any number of lines.
pub(crate) fn print_failure(error: impl Display) {
    let text = brief(error);
    let mut lines = Vec::from_iter(text.lines());
    if lines.len() > MAX_LINES {
        lines.splice(MAX_LINES / 4..lines.len() - MAX_LINES / 4, ["[...]"]);
    }
    print_error(clipped(&lines.join("\n"), 2 * MAX_LINE));
}

/// Prints one of the library's messages to standard error.
pub(crate) fn print_notice(notice: Notice<'_>) {
    match notice {
        Notice::Message(text) => print_error(text),
        Notice::Verbatim(text) => relay(text),
    }
}

/// Passes all of a text on to standard error.
fn relay(text: impl Display) {
    let _ = above_the_live_line(|| std::io::stderr().write_all(printable(text).as_bytes()));
}

/// Shows the bench shell's output as it comes, with the controls that its line editor needs.
pub(crate) fn echo(bytes: &[u8]) {
    let shown = |&byte| match byte {
        b' '..=b'~' | b'\x08' | b'\t' | b'\n' | b'\r' => byte,
        _ => b'?',
    };
    let mut stdout = std::io::stdout();
    let _ =
        stdout.write_all(&Vec::from_iter(bytes.iter().map(shown))).and_then(|()| stdout.flush());
}

/// [`print_error`], with the arguments of `format!`.
macro_rules! tell {
    ($($arguments:tt)*) => { $crate::terminal::print_error(format_args!($($arguments)*)) };
}
pub(crate) use tell;

/// Prints a line of a live log, so that the results stand out.
pub(crate) fn show(seen: InputLine<'_>) -> Result<()> {
    let (text, style) = match seen {
        InputLine::Log(text, Line::Result { status: Status::Pass, .. }) => {
            (text, AnsiColor::Green.on_default())
        }
        InputLine::Log(text, Line::Result { status: Status::Skip(_), .. }) => {
            (text, AnsiColor::Yellow.on_default())
        }
        InputLine::Log(text, Line::Result { .. } | Line::Error(..) | Line::BailOut(_)) => {
            (text, AnsiColor::Red.on_default())
        }
        InputLine::Log(text, Line::Start(_) | Line::Metric { .. }) => (text, Style::new().dimmed()),
        InputLine::Log(text, _) | InputLine::Other(text) => (text, Style::new()),
    };
    // The run goes on to its reports. Printing the verdict meets the same error, and tells of it.
    print_styled(text, style).or(Ok(()))
}

/// Prints a line of a live log if it gives the progress or the figures of the test `name`, or if it
/// says that any test has gone wrong.
pub(crate) fn show_test(name: &str, seen: InputLine<'_>) -> Result<()> {
    let InputLine::Log(_, line) = &seen else { return Ok(()) };
    match *line {
        Line::Comment(text)
            if text.split(' ').take(2).map(without_device).eq(["progress", name]) =>
        {
            show(seen)
        }
        Line::Metric { test, .. } | Line::Info(test, _) if without_device(test) == name => {
            show(seen)
        }
        Line::Error(..) | Line::Result { status: Status::Fail, .. } => show(seen),
        _ => Ok(()),
    }
}

/// Has `print` give the verdict, and returns the exit status.
pub(crate) fn conclude(report: &Report, print: impl FnOnce(&Report) -> Result<()>) -> Result<u8> {
    match print(report) {
        Err(error) if report.verdict != Verdict::Pass => tell!("firstlight: {error:#}"),
        printed => printed?,
    }
    match (&report.unmatched, report.verdict) {
        (Some(unmatched), Verdict::Fail) => tell!("firstlight: {unmatched}"),
        (Some(unmatched), _) => bail!("{unmatched}"),
        (None, _) => {}
    }
    Ok(report.verdict.exit_status())
}

/// Prints the verdict after a live log: as comments, so that the whole output is still TAP.
pub(crate) fn as_comments(report: &Report) -> Result<()> {
    brief(report).lines().try_for_each(|line| print_line(format_args!("# {line}")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_becomes_short_lines_without_controls(piece in "(?s).{0,40}", times in 1..200_usize) {
            for line in brief(piece.repeat(times)).split('\n') {
                prop_assert!(line.chars().count() <= MAX_LINE);
                prop_assert!(line.chars().all(|c| c == '\t' || !c.is_control()));
            }
        }

        #[test]
        fn an_ordinary_message_is_left_as_it_is(text in "([!-~é]{0,60}[ \n]){0,30}") {
            prop_assert_eq!(brief(&text), text);
        }
    }
}
