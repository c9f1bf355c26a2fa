//! `firstlight run`: boots the image under QEMU, shows the log as it comes, and gives the verdict.

use anyhow::Result;
use clap::Args;
use firstlight_host::log::InputLine;
use firstlight_host::run;
use firstlight_protocol::log::Line;
use firstlight_protocol::options::Setting;

use crate::flags::{Choosing, Machine, Reporting, boot_count};
use crate::shell;
use crate::terminal::{as_comments, conclude, print_line};
use crate::view::Showing;

#[derive(Args)]
#[command(mut_arg("watchdog", |watchdog| watchdog.conflicts_with_all(["gdb", "first_silicon"])))]
#[command(mut_arg("shell", |shell| shell.conflicts_with_all(["list", "timeout", "Reporting"])))]
pub(crate) struct Run {
    /// List the chosen tests, and run none
    #[arg(long, conflicts_with_all = ["require", "json", "junit", "html", "csv", "baseline"])]
    pub list: bool,
    /// Print the QEMU command line, and do not run it
    #[arg(long)]
    pub dry_run: bool,
    /// Boot the built-in build for 256 KiB of SRAM, at EL3 and with x0 = 0
    #[arg(long, conflicts_with_all = ["image", "shell"])]
    pub first_silicon: bool,
    /// Make this many runs, each from power-on, and report how often each test failed
    #[arg(long, value_name = "N", value_parser = boot_count, conflicts_with_all = ["list", "shell", "gdb", "trace"])]
    pub boots: Option<usize>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub choosing: Choosing,
    #[command(flatten)]
    pub reporting: Reporting,
}

impl Run {
    pub(crate) fn get(&self) -> Result<run::Run<'_>> {
        let options = self.choosing.settings().chain(self.list.then_some(Setting::List(true)));
        let mut run = self.machine.run(self.first_silicon, options, &self.reporting)?;
        run.boots = self.boots.unwrap_or(1);
        Ok(run)
    }

    pub(crate) fn print_command_line(&self) -> Result<u8> {
        let line = self.get()?.command_line()?;
        print_line(shlex::try_join(line.iter().map(String::as_str))?).map(|()| 0)
    }
}

pub(crate) fn run(arguments: &Run) -> Result<u8> {
    if arguments.dry_run {
        return arguments.print_command_line();
    }
    let run = arguments.get()?;
    let mut session = run.start()?;
    if arguments.choosing.shell {
        return shell::connect(session.qemu());
    }
    if arguments.list {
        let report = session.follow(list)?;
        return if report.log_is_whole { Ok(0) } else { conclude(&report, as_comments) };
    }
    let mut view = arguments.showing.begin(arguments.choosing.wants_the_log());
    let report = session.follow(|seen| view.show(seen))?;
    view.conclude(&report)
}

fn list(seen: InputLine<'_>) -> Result<()> {
    match seen {
        InputLine::Log(_, Line::Listed(name, about)) => {
            print_line(format!("{name:<22} {about}").trim_end())
        }
        _ => Ok(()),
    }
}
