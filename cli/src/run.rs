//! `firstlight run`: boots the image under QEMU, shows the log as it comes, and gives the verdict.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use firstlight_protocol::log::Line;
use firstlight_protocol::options::Setting;

use crate::args::{Machine, Run};
use crate::cache;
use crate::image::Image;
use crate::judge::Judge;
use crate::live::{self, End, Limits, SILENCE};
use crate::log::{Reader, Seen};
use crate::qemu::{self, Launch, Process};
use crate::report::Report;
use crate::session::Session;
use crate::terminal::{as_comments, print_line, show};

pub fn run(arguments: &Run) -> Result<u8> {
    watching(arguments, if arguments.list { list } else { show }, as_comments)
}

/// A run that shows each line to `watch`, and the report to `verdict`.
pub fn watching(
    arguments: &Run,
    watch: impl Fn(Seen<'_>) -> Result<()>,
    verdict: impl FnOnce(&Report) -> Result<()>,
) -> Result<u8> {
    let Run { machine, choosing, judging, .. } = arguments;
    let image = Image::choose(machine.image.as_deref(), arguments.first_silicon)?;
    // When a debugger stops the core, virtual time jumps to the running test's limit.
    let ours = [
        Some(Setting::Semihosting(true)),
        machine.gdb.map(|_| Setting::Limits(false)),
        arguments.list.then_some(Setting::List(true)),
    ];
    let bootargs: Vec<_> =
        choosing.settings().chain(ours.into_iter().flatten()).map(|s| s.to_string()).collect();
    let launch = Launch::new(machine, &image, &bootargs.join(" "))?;
    if arguments.dry_run {
        print_line(shlex::try_join(launch.line.iter().map(String::as_str))?)?;
        return Ok(0);
    }

    let mut session = Session::begin(machine, &launch, &image, judging, &[], &[])?;
    if let Some(port) = machine.gdb {
        explain_gdb(&image, &launch, port)?;
    }
    if choosing.shell {
        // QEMU takes over the terminal, and this process.
        let error = Command::new(&launch.line[0]).args(&launch.line[1..]).exec();
        bail!("cannot run {}: {error}", launch.line[0]);
    }
    let boot = session.follow(arguments.timeout, watch)?;
    if arguments.list && boot.problem.is_none() {
        return Ok(0);
    }
    session.conclude(boot, verdict)
}

/// Reads the serial line to the end of the run. If that ends early, returns why.
pub fn follow(
    mut qemu: Process,
    machine: &Machine,
    timeout: Option<Duration>,
    watch: impl Fn(Seen<'_>) -> Result<()>,
    reader: &mut Reader,
    judge: &mut Judge<'_>,
) -> Result<String> {
    let silence = if machine.gdb.is_some() { Duration::MAX } else { SILENCE };
    let limits = Limits::new(timeout, silence, silence);
    let end = live::follow(|patience| qemu.next(patience), &limits, reader, judge, watch)?;
    if let Some(cause) = qemu::blame(machine, &mut qemu, &end, reader)? {
        return Ok(cause);
    }
    match end {
        End::Over => Ok(String::new()),
        End::Early(cause) => Ok(cause),
        End::Closed => match qemu.last_words()? {
            (status, said) if reader.boots() == 0 && status.code().is_some() => {
                bail!("QEMU did not start the image ({status}): {said}")
            }
            (status, _) if status.success() => Ok("the machine was reset or switched off".into()),
            (status, said) => {
                eprintln!("{said}");
                Ok(format!("QEMU ended with {status}"))
            }
        },
    }
}

fn list(seen: Seen<'_>) -> Result<()> {
    match seen {
        Seen::Ours(_, Line::Listed(name, about)) => {
            print_line(format!("{name:<22} {about}").trim_end())
        }
        _ => Ok(()),
    }
}

fn explain_gdb(image: &Image, launch: &Launch, port: u16) -> Result<()> {
    let mut gdb = vec!["gdb-multiarch".to_string()];
    if let (Some(elf), Some(address)) = (&image.elf, launch.load_address) {
        let symbols = cache::file("elf", elf)?;
        gdb.extend(["-ex".into(), format!("symbol-file -o {:#x} {}", address, symbols.display())]);
    }
    gdb.extend(["-ex".into(), format!("target remote 127.0.0.1:{port}")]);
    eprintln!(
        "firstlight: waiting for GDB:\n  {}",
        shlex::try_join(gdb.iter().map(String::as_str))?
    );
    Ok(())
}
