//! The commands for real boards: `probe`, `image`, `flash` and `monitor`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, value_parser};
use firstlight_host::flash::{self, UBoot};
use firstlight_host::image::Image;
use firstlight_host::{device_tree, model, monitor, output, probe, session};
use firstlight_hsi::Geometry;

use crate::flags::{Choosing, ModelFiles, Reporting, boot_count, seconds};
use crate::terminal::{USAGE, print_line, tell};
use crate::view::Showing;

/// What goes into an image.
#[derive(Args)]
pub(crate) struct Contents {
    /// Use this image, flat or ELF, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// Run this quantised .tflite model too, from a bundle that goes beside the image
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Compile the model for firstlight's own NPU, of this geometry, and for no other board
    #[arg(long, value_name = "GEOMETRY", requires = "model")]
    npu: Option<Geometry>,
    #[command(flatten)]
    files: ModelFiles,
    #[command(flatten)]
    choosing: Choosing,
}

impl Contents {
    fn image(&self, first_silicon: bool) -> Result<Image> {
        let mut image = Image::choose(self.image.as_deref(), first_silicon)?;
        let options = Vec::from_iter(self.choosing.settings());
        image.build_in(&options, self.model.as_ref().map(|_| model::TEST))?;
        Ok(image)
    }

    fn bundle(&self) -> Result<Option<Vec<u8>>> {
        self.model
            .as_deref()
            .map(|path| model::bundle(path, &self.files.get(0), self.npu))
            .transpose()
    }
}

#[derive(Args)]
#[command(next_help_heading = "First silicon")]
pub(crate) struct Silicon {
    /// Use the built-in build for 256 KiB of SRAM, with the stages from power to ddr
    #[arg(long, conflicts_with = "image", requires = "dtb")]
    first_silicon: bool,
    /// The device tree for a first-silicon image to carry
    #[arg(long, value_name = "FILE")]
    dtb: Option<PathBuf>,
    /// Also write it as an ELF file, for a debug probe
    #[arg(long, value_name = "FILE", requires = "load_addr")]
    elf: Option<PathBuf>,
    /// Where the ELF file is loaded and entered, in hexadecimal
    #[arg(long, value_name = "ADDRESS", value_parser = address, requires = "elf")]
    load_addr: Option<u64>,
}

#[derive(Args)]
pub(crate) struct Serial {
    /// The board's baud rate. Rockchip boards use 1500000
    #[arg(long, value_name = "RATE", default_value_t = 115_200, value_parser = value_parser!(u32).range(50..))]
    baud: u32,
    /// Give up after this many seconds [default: after 60 without a boot, or 30 of silence in one]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Run this shell command to switch the board off and on, whenever it has to start
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    power_cycle: Option<String>,
    /// Make this many runs, with a reset or a power cycle between them, and report how often each test failed
    #[arg(long, value_name = "N", value_parser = boot_count)]
    boots: Option<usize>,
    #[command(flatten)]
    showing: Showing,
}

impl Serial {
    fn at<'a>(&'a self, port: &'a str) -> session::Serial<'a> {
        let (power_cycle, boots) = (self.power_cycle.as_deref(), self.boots.unwrap_or(1));
        session::Serial { port, baud: self.baud, timeout: self.timeout, power_cycle, boots }
    }
}

#[derive(Args)]
pub(crate) struct Monitor {
    /// The serial port: such as /dev/ttyUSB0, or on a console server tcp://HOST:PORT or rfc2217://HOST:PORT
    port: String,
    #[command(flatten)]
    serial: Serial,
    /// The image that the log has to be from, flat or ELF. An ELF file also gives a fault's line
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Args)]
#[command(mut_arg("shell", |shell| shell.conflicts_with("boots")))]
#[command(group(ArgGroup::new("way").required(true).args(["to", "port"])))]
pub(crate) struct Flash {
    /// Install on the boot partition that is mounted here: a Raspberry Pi's, or U-Boot's
    #[arg(long, value_name = "DIR", conflicts_with_all = ["baud", "timeout", "power_cycle", "boots", "tap", "Reporting", "load_addr", "dtb", "stop_string", "whole"])]
    to: Option<PathBuf>,
    /// With --to: take out what the flashes changed, and keep everyone else's changes
    #[arg(long, conflicts_with_all = ["port", "image", "model", "Choosing"])]
    undo: bool,
    /// With --to: show the changes, and make none
    #[arg(long, conflicts_with_all = ["port", "undo"])]
    dry_run: bool,
    /// Load into RAM through U-Boot's console on this port, boot, and give the verdict. It may be tcp://HOST:PORT or rfc2217://HOST:PORT
    #[arg(long = "serial", value_name = "PORT")]
    port: Option<String>,
    #[command(flatten)]
    serial: Serial,
    /// With --serial: where to load the image, in hexadecimal [default: U-Boot's kernel_addr_r]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    load_addr: Option<u64>,
    /// With --serial: send this device tree too [default: boot with U-Boot's own]
    #[arg(long, value_name = "FILE")]
    dtb: Option<PathBuf>,
    /// With --serial: the text that stops U-Boot's autoboot [default: what its countdown asks for]
    #[arg(long, value_name = "TEXT", value_parser = stop_string)]
    stop_string: Option<String>,
    /// With --serial: send all of the image's code [default: only what this run can reach on this board]
    #[arg(long)]
    whole: bool,
    #[command(flatten)]
    contents: Contents,
    #[command(flatten)]
    reporting: Reporting,
}

fn stop_string(text: &str) -> Result<String, &'static str> {
    let is_harmless = |c: char| !c.is_control() || c == '\x1b';
    let is_valid = (1..=64).contains(&text.len()) && text.chars().all(is_harmless);
    is_valid.then(|| text.into()).ok_or("expected 1 to 64 characters, with no control key but Esc")
}

fn address(text: &str) -> Result<u64, &'static str> {
    flash::hexadecimal(text).ok_or("expected a hexadecimal address, such as 0x2080000")
}

/// Returns 2 if a file cannot be read, else 1 if the image could not print on one of the boards.
pub(crate) fn probe(paths: &[PathBuf]) -> Result<u8> {
    let (mut status, mut usable) = (0, 0);
    for path in paths {
        match probe::probe(path) {
            Ok(probe::Findings { text, has_console }) => {
                print_line(format_args!("{}: {text}", path.display()))?;
                usable += usize::from(has_console);
                status = status.max((!has_console).into());
            }
            Err(error) => {
                tell!("firstlight: {error:#}");
                status = USAGE;
            }
        }
    }
    if paths.len() > 1 {
        print_line(format_args!("{usable} of {} boards have a console", paths.len()))?;
    }
    Ok(status)
}

/// Where the bundle of an image's model goes.
pub(crate) fn bundle_beside(image: &Path) -> PathBuf {
    image.with_extension("bundle")
}

pub(crate) fn image(path: &Path, contents: &Contents, silicon: &Silicon) -> Result<()> {
    let mut image = contents.image(silicon.first_silicon)?;
    if let Some(tree) = &silicon.dtb {
        image.embed_tree(&device_tree::read(tree)?)?;
    }
    let notes = image.check_bootable()?;
    let mut outputs = vec![(path, image.flat.clone())];
    if let Some((path, address)) = silicon.elf.as_deref().zip(silicon.load_addr) {
        outputs.push((path, image.elf_at(address)?));
    }
    let beside = bundle_beside(path);
    outputs.extend(contents.bundle()?.map(|bundle| (beside.as_path(), bundle)));
    output::products(&Vec::from_iter(outputs.iter().map(|(path, bytes)| (*path, &bytes[..]))))?;
    for (path, bytes) in outputs {
        tell!("firstlight: wrote {}, {} bytes", path.display(), bytes.len());
    }
    notes.iter().for_each(|note| tell!("firstlight: {note}"));
    Ok(())
}

pub(crate) fn flash(arguments: &Flash) -> Result<u8> {
    let Flash { serial, contents, reporting, .. } = arguments;
    let image = || contents.image(false).and_then(|image| image.check_bootable().map(|_| image));
    let (bundle, print) = (contents.bundle()?, &|line: &str| print_line(line));
    let bundle = bundle.as_deref();
    match (&arguments.to, &arguments.port) {
        (Some(folder), _) if arguments.undo => flash::undo(folder, print).map(|()| 0),
        (Some(folder), _) => {
            flash::install(folder, image()?, bundle, arguments.dry_run, print).map(|()| 0)
        }
        (None, Some(port)) => {
            let u_boot = UBoot {
                stop_string: arguments.stop_string.as_deref(),
                load_address: arguments.load_addr,
                dtb: arguments.dtb.as_deref(),
                whole: arguments.whole,
            };
            let mut view = serial.showing.begin(contents.choosing.wants_the_log());
            let (serial, shell) = (serial.at(port), contents.choosing.shell);
            flash::boot(&serial, &u_boot, &image()?, bundle, shell, &reporting.get(), |seen| {
                view.show(seen)
            })?
            .map_or(Ok(0), |report| view.conclude(&report))
        }
        (None, None) => bail!("give --to DIR or --serial PORT"),
    }
}

pub(crate) fn monitor(Monitor { port, serial, image, reporting }: &Monitor) -> Result<u8> {
    let mut view = serial.showing.begin(false);
    let report = monitor::monitor(&serial.at(port), image.as_deref(), &reporting.get(), |seen| {
        view.show(seen)
    })?;
    view.conclude(&report)
}
