//! The end of a run for a person: each cause, what to check next, how to repeat it, and the verdict.

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use firstlight_host::report::{Finding, Findings, Report};
use firstlight_protocol::log::Verdict;

use crate::terminal::{brief, one_line, print_line, print_spans, print_wrapped};

/// How many of a test's other errors, and of the consequences, are shown.
const MAX_LISTED: usize = 4;
/// The flags that a command for one test does not repeat. All take a value.
const LEFT_OUT: [&str; 9] = [
    "--only",
    "--require",
    "--baseline",
    "--log",
    "--json",
    "--junit",
    "--html",
    "--csv",
    "--label",
];
/// The boot options that decide how a test runs: the switches, and those with a value.
const SWITCHES: [&str; 4] = ["full", "quick", "events", "shmoo"];
const SETTINGS: [&str; 12] = [
    "force",
    "repeat",
    "duration",
    "exclude",
    "termination",
    "drive",
    "reset_delay",
    "npu_mhz",
    "stretch",
    "console",
    "expect_memory",
    "expect_cores",
];

/// The flag that gives such an option, which is `KEY=VALUE`.
fn flag_for(option: &str) -> Option<String> {
    match option.split_once('=')? {
        (key, "1") if SWITCHES.contains(&key) => Some(format!("--{key}")),
        (key, value) if SETTINGS.contains(&key) => {
            Some(format!("--{}={}", key.replace('_', "-"), one_line(value)))
        }
        _ => None,
    }
}

/// The command line, for this test alone. The `options` are those that the log gives.
fn command_for(test: &str, options: &[String], arguments: impl Iterator<Item = String>) -> String {
    let (mut words, mut arguments) = (vec!["firstlight".to_string()], arguments.peekable());
    if arguments.next_if(|subcommand| subcommand == "monitor").is_some() {
        // The options are in the image that the board boots.
        words.extend(["flash", "--to", "DIR"].map(String::from));
        words.extend(options.iter().filter_map(|option| flag_for(option)));
    } else {
        while let Some(word) = arguments.next() {
            if LEFT_OUT.contains(&&*word) {
                arguments.next();
            } else if !word.split_once('=').is_some_and(|(flag, _)| LEFT_OUT.contains(&flag)) {
                words.push(word);
            }
        }
    }
    words.extend(["--only".into(), test.into()]);
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

fn print_some<T: AsRef<str>>(lines: impl Iterator<Item = T>) -> Result<()> {
    let (lines, dim) = (Vec::from_iter(lines), Style::new().dimmed());
    lines
        .iter()
        .take(MAX_LISTED)
        .try_for_each(|line| print_wrapped("          ", line.as_ref(), dim))?;
    match lines.len().saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => print_wrapped(
            "          ",
            &format!("and {more} more, which --tap and --html show"),
            dim,
        ),
    }
}

fn print_finding(finding: &Finding<'_>, heading: &str, options: &[String]) -> Result<()> {
    let Finding { test, error, advice, .. } = finding;
    print_line("")?;
    print_wrapped("", &format!("{} {heading}", test.name), AnsiColor::Red.on_default().bold())?;
    print_wrapped("  cause   ", error, Style::new().bold())?;
    print_some(test.locations.iter().map(String::as_str).chain(finding.other_errors()))?;
    print_wrapped("  check   ", advice, Style::new())?;
    let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    // It is not wrapped, so that it can be copied.
    print_spans(&[
        ("  repeat  ", Style::new()),
        (&command_for(&test.name, options, arguments), AnsiColor::Cyan.on_default()),
    ])
}

fn print_findings(findings: &Findings<'_>, options: &[String]) -> Result<()> {
    let Findings { root, others, consequences, .. } = findings;
    print_finding(root, if root.test.has_failed() { "failed" } else { "did not end" }, options)?;
    if !consequences.is_empty() {
        print_wrapped("  also    ", "These failed too, perhaps as a consequence:", Style::new())?;
        print_some(consequences.iter().map(|it| format!("{}: {}", it.test.name, it.error)))?;
    }
    let heading = format!("failed too, perhaps as a consequence of {}", root.test.name);
    others.iter().try_for_each(|finding| print_finding(finding, &heading, options))
}

pub(super) fn print(report: &Report) -> Result<()> {
    report.findings().iter().try_for_each(|it| print_findings(it, report.options()))?;
    print_line("")?;
    let colour = match report.verdict {
        Verdict::Pass => AnsiColor::Green,
        Verdict::Fail => AnsiColor::Red,
        Verdict::Incomplete => AnsiColor::Yellow,
    };
    let rest = brief(report.without_failures());
    let (rest, verdict) = rest.rsplit_once('\n').unwrap_or(("", &rest));
    // An indented line is of a table or a node, which has to stay as it is.
    let print = |line: &str| {
        if line.starts_with([' ', '\t']) {
            print_line(line)
        } else {
            print_wrapped("", line, Style::new())
        }
    };
    rest.lines().try_for_each(print)?;
    print_wrapped("", verdict, colour.on_default().bold())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_keeps_all_but_the_choice_of_tests_and_the_outputs() {
        let options = ["full=1", "quick=0", "only=ddr.*", "reset_delay=2"].map(String::from);
        let repeat =
            |line| command_for("ddr.cells", &options, shlex::split(line).unwrap().into_iter());
        let line = "run --only 'ddr.*' --json=r.json --seed 3 --require x --log l --soc 'a b'";
        assert_eq!(repeat(line), "firstlight run --seed 3 --soc 'a b' --only ddr.cells");
        assert_eq!(
            repeat("monitor /dev/ttyUSB0"),
            "firstlight flash --to DIR --full '--reset-delay=2' --only ddr.cells"
        );
    }
}
