//! `firstlight run`: boots the image under QEMU, shows the log as it comes, and gives the verdict.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use firstlight_protocol::log::Line;
use firstlight_protocol::options::Setting;

use crate::args::Run;
use crate::image::Image;
use crate::judge::Judge;
use crate::log::{Reader, Seen};
use crate::qemu::{self, Event, Launch, Process};
use crate::terminal::{print_line, show};
use crate::{cache, report::Report};

/// How long a run without `--timeout` may be silent.
const SILENCE: Duration = Duration::from_secs(30);

pub fn run(arguments: &Run) -> Result<u8> {
    let Run { machine, choosing, judging, .. } = arguments;
    let image = Image::load(machine.image.as_deref())?;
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

    let mut judge = Judge::new(judging, machine.image.as_deref())?;
    if launch.ours {
        qemu::setup()?;
    }
    if let Some(port) = machine.gdb {
        explain_gdb(&image, &launch, port)?;
    }
    if choosing.shell {
        // QEMU takes over the terminal, and this process.
        let error = Command::new(&launch.line[0]).args(&launch.line[1..]).exec();
        bail!("cannot run {}: {error}", launch.line[0]);
    }
    let mut reader = Reader::default();
    let cause = follow(Process::start(&launch)?, arguments, &mut reader, &mut judge)?;
    let boots = reader.boots();
    let boot = reader.finish(&cause);
    if let Some(refusal) = &boot.refusal {
        bail!("{refusal}; --list shows the tests");
    } else if arguments.list && boot.problem.is_none() {
        return Ok(0);
    }
    // As comments, so that the whole output is still TAP.
    let as_comments = |report: &Report| {
        report.to_string().lines().try_for_each(|line| print_line(format_args!("# {line}")))
    };
    judge.conclude(boot, boots, as_comments)
}

/// Reads the serial line to the end of the run. If that ends early, returns why.
fn follow(
    mut qemu: Process,
    arguments: &Run,
    reader: &mut Reader,
    judge: &mut Judge<'_>,
) -> Result<String> {
    let started = Instant::now();
    let silence = if arguments.machine.gdb.is_some() { Duration::MAX } else { SILENCE };
    let watch = if arguments.list { list } else { show };
    // The end line is complete at its CR, and the log should have the LF too.
    let mut at_line_end = false;
    while !(reader.is_over() && at_line_end) {
        let patience =
            arguments.timeout.map_or(silence, |limit| limit.saturating_sub(started.elapsed()));
        match qemu.next(patience) {
            Event::Serial(bytes) => {
                judge.log.iter_mut().try_for_each(|log| log.write(&bytes))?;
                reader.feed(&bytes, watch)?;
                at_line_end = bytes.ends_with(b"\n");
            }
            Event::Interrupted => return Ok("interrupted".into()),
            Event::Timeout => {
                return Ok(match arguments.timeout {
                    Some(limit) => format!("the timeout of {limit:?} ran out"),
                    None => format!("hang: nothing came for {SILENCE:?}"),
                });
            }
            Event::Closed => {
                return match qemu.last_words()? {
                    (status, _) if status.success() => {
                        Ok("the machine was reset or switched off".into())
                    }
                    (status, said) if reader.boots() == 0 && status.code().is_some() => {
                        bail!("QEMU did not start: {said}")
                    }
                    (status, said) => {
                        eprintln!("{said}");
                        Ok(format!("QEMU ended with {status}"))
                    }
                };
            }
        }
    }
    Ok(String::new())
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
