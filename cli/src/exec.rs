//! `firstlight exec`: runs a hand-written program on the NPU, through the firmware and the bundle.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use firstlight_hsi::instruction::INSTRUCTION_BYTES;
use firstlight_hsi::{ICCM_BYTES, REGIONS};
use firstlight_protocol::CRC;
use firstlight_protocol::bundle::{self, Section};
use firstlight_protocol::data::{Data, LINE_BYTES, Piece};
use firstlight_protocol::log::{Line, Status};
use firstlight_protocol::options::Setting;

use crate::args::{Judging, Machine, seconds, setting};
use crate::image::Image;
use crate::judge::Judge;
use crate::log::{Reader, Seen};
use crate::qemu::{self, Launch, Process};
use crate::tensor::{self, Wanted};
use crate::terminal::{as_comments, show};
use crate::timeline::{self, Timeline};
use crate::{overwrite, programs, run};

const TEST: &str = "op.exec";
/// What fits `virt`'s RAM above the place where QEMU puts an initrd, with room for the program.
const MAX_INPUTS: usize = 48 << 20;

#[derive(Args)]
pub struct Exec {
    /// The program: assembly, or what `asm` wrote
    program: PathBuf,
    /// A .npy file of int8, uint8 or int32. The inputs are regions 0, 1 and so on
    #[arg(long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// A .npy file to write, such as c.npy:int32:3x3. The outputs are the regions after the inputs
    #[arg(long, value_name = "FILE:TYPE:SHAPE")]
    output: Vec<Wanted>,
    /// Give up after this many seconds [default: after 30 without output]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Multiply the job's deadline of 100 ms by this
    #[arg(long, value_name = "FACTOR", value_parser = setting("stretch"))]
    stretch: Option<Setting<'static>>,
    /// Let the program use privileged extensions
    #[arg(long)]
    privileged: bool,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    judging: Judging,
}

impl Exec {
    fn bundle(&self) -> Result<Vec<u8>> {
        ensure!(
            self.input.len() + self.output.len() <= REGIONS,
            "the NPU has {REGIONS} regions, for inputs and outputs together"
        );
        let program = programs::load(&self.program, &self.machine.extensions)?;
        let most = ICCM_BYTES as usize / INSTRUCTION_BYTES;
        ensure!(
            program.len() <= ICCM_BYTES as usize,
            "{} has more than the {most} instructions that ICCM holds",
            self.program.display()
        );
        let inputs =
            self.input.iter().map(|path| tensor::read(path)).collect::<Result<Vec<_>>>()?;
        ensure!(
            inputs.iter().map(Vec::len).sum::<usize>() <= MAX_INPUTS,
            "the inputs have more than {} MiB together",
            MAX_INPUTS >> 20
        );
        let mut sections = vec![Section::Program(&program)];
        sections.extend(inputs.iter().map(|bytes| Section::Input(bytes)));
        sections.extend(self.output.iter().map(|wanted| Section::Output(wanted.bytes)));
        let mut bytes = Vec::new();
        bundle::write(&sections, |piece| bytes.extend(piece))?;

        Ok(bytes)
    }
}

/// Each result's bytes so far, and whether its length and CRC have borne them out.
type Results = HashMap<String, (Vec<u8>, bool)>;

/// Gathers the results, and shows only the program's own lines and what has gone wrong.
fn watch(results: &mut Results, seen: Seen<'_>) -> Result<()> {
    match seen {
        Seen::Ours(_, Line::Comment(text))
            if let Some(Data { test: TEST, name, piece }) =
                Data::parse(text, &mut [0; LINE_BYTES]) =>
        {
            let (bytes, whole) = results.entry(name.into()).or_default();
            match piece {
                Piece::Bytes(more) => bytes.extend(more),
                Piece::End(length, crc) => {
                    *whole = (length, crc) == (bytes.len(), CRC.checksum(bytes))
                }
            }
            Ok(())
        }
        Seen::Ours(
            _,
            Line::Metric { test: TEST, .. }
            | Line::Info(TEST, _)
            | Line::Error(..)
            | Line::Result { status: Status::Fail, .. },
        ) => show(seen),
        _ => Ok(()),
    }
}

pub fn exec(arguments: &Exec) -> Result<u8> {
    let Exec { program, input, output, timeout, stretch, privileged, machine, judging } = arguments;
    let mut sources =
        Vec::from_iter(input.iter().chain([program]).map(PathBuf::as_path).chain(machine.files()));
    let trace = machine.trace.as_deref();
    if let Some(path) = trace {
        timeline::claim(path, sources.iter().copied())?;
        sources.push(path);
    }
    let mut others = sources.clone();
    others.extend(judging.files());
    for Wanted { path, .. } in output {
        overwrite::refuse_ahead(path, &others)?;
        others.push(path);
    }
    let bundle = tempfile::NamedTempFile::new()?;
    std::fs::write(&bundle, arguments.bundle()?)?;
    let image = Image::load(machine.image.as_deref())?;
    let settings =
        [Setting::Only(TEST), Setting::Semihosting(true), Setting::Privileged(*privileged)]
            .into_iter()
            .chain(*stretch);
    let bootargs = Vec::from_iter(settings.map(|setting| setting.to_string()));
    let mut launch = Launch::new(machine, &image, &bootargs.join(" "))?;
    launch.line.extend(["-initrd".into(), bundle.path().display().to_string()]);
    let judging =
        Judging { require: [&judging.require[..], &[TEST.into()]].concat(), ..judging.clone() };

    let mut judge = Judge::new(&judging, &image, sources)?;
    let _timeline = trace.map(Timeline::begin).transpose()?;
    if launch.ours {
        qemu::setup()?;
    }

    if output.iter().any(|wanted| wanted.bytes >= 1 << 20) {
        eprintln!(
            "firstlight: outputs come over the serial line, which takes seconds for each MiB"
        );
    }

    let (mut reader, results) = (Reader::default(), RefCell::new(Results::new()));
    let watch = |seen: Seen<'_>| watch(&mut results.borrow_mut(), seen);
    let cause =
        run::follow(Process::start(&launch)?, machine, *timeout, watch, &mut reader, &mut judge)?;
    let (boots, mut boot) = (reader.boots(), reader.finish(&cause));
    if boot.tests.iter().any(|test| test.name == TEST && test.status == crate::log::Outcome::Pass) {
        for (region, wanted) in (input.len()..).zip(output) {
            let written = match results.borrow().get(&format!("region{region}")) {
                Some((bytes, true)) => wanted.write(bytes),
                _ => Err(anyhow!("the log's data for {} is damaged", wanted.path.display())),
            };
            if let Err(error) = written {
                boot.problem = Some(format!("{error:#}"));
            }
        }
    }
    judge.conclude(boot, boots, as_comments)
}
