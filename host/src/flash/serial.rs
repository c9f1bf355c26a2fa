//! `flash --serial`: loads the image into RAM through U-Boot's console, and boots it.

mod autoboot;
mod console;
mod stop_keys;
mod ymodem;

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use console::{Console, NoAnswer};

use super::{BUNDLE_NAME, CRC_32, IMAGE_NAME, hexadecimal};
use crate::image::Image;
use crate::live::{Limits, SILENCE};
use crate::log::{Boot, InputLine};
use crate::monitor::Serial;
use crate::notice::tell;
use crate::output::Log;
use crate::port::Port;
use crate::report::Report;
use crate::reporter::{Reporter, Reporting};
use crate::{device_tree, monitor, symbols};

/// `booti` moves an image up to a multiple of this. It is also the most that a device tree may have.
const BLOCK: u64 = 2 << 20;
/// The first U-Boot whose `booti` leaves an image where it was loaded. Amlogic's and Hardkernel's are
/// older: they move it to the start of RAM plus the `text_offset` in its header.
const FIRST_TO_BOOT_IN_PLACE: &str = "2017.05";
const TREE_NAME: &str = "board.dtb";
const READY: &str = "Ready for binary";
const UNKNOWN_COMMAND: &str = "Unknown command";

/// A file, and where it goes in the board's memory.
struct Load<'a> {
    name: &'static str,
    bytes: &'a [u8],
    address: u64,
}

/// What to tell U-Boot, where its defaults will not do.
pub struct UBoot<'a> {
    /// The text that stops its autoboot. The default is what its countdown asks for.
    pub stop_string: Option<&'a str>,
    /// Where to load the image. The default is its `kernel_addr_r`.
    pub load_address: Option<u64>,
    /// A device tree to send. The default is its own.
    pub dtb: Option<&'a Path>,
}

/// Loads the image and its bundle, boots it, and shows each line of the log to `watch`. With
/// `starts_shell` there is no log to follow, so a boot that begins gives no report.
pub fn boot(
    serial: &Serial<'_>,
    u_boot: &UBoot<'_>,
    image: &Image,
    bundle: Option<&[u8]>,
    starts_shell: bool,
    reporting: &Reporting,
    mut watch: impl FnMut(InputLine<'_>) -> Result<()>,
) -> Result<Option<Report>> {
    let (name, tree) = (serial.port, u_boot.dtb.map(device_tree::read).transpose()?);
    let mut reporter = Reporter::new(reporting, image)?;
    let mut port = Port::open(name, serial.baud)?;
    reporter.log.iter_mut().for_each(Log::begin);
    tell!(
        "firstlight: waiting for U-Boot on {name} at {} baud; switch the board on, or reset it",
        serial.baud
    );

    let limits = Limits::new(serial.timeout, SILENCE, SILENCE);
    let started =
        Console::stop_autoboot(&mut port, reporter.log.as_mut(), &limits, u_boot.stop_string)
            .and_then(|console| {
                start(console, image, bundle, tree.as_deref(), u_boot.load_address)
            });
    let first_bytes = match started {
        Ok(bytes) => bytes,
        Err(error) if error.is::<NoAnswer>() => {
            return Ok(Some(reporter.finish(Boot::never_began(format!("{error:#}")), 0)));
        }
        Err(error) => return Err(error),
    };
    if starts_shell {
        tell!("firstlight: the shell is starting; open {name} in your terminal program");
        return Ok(None);
    }
    let mut reader = reporter.criteria.reader(symbols::build_of_image(image));
    reader.feed(&first_bytes, &mut watch)?;
    let advice = "U-Boot started the image, which printed nothing: check the device tree with \
                  `firstlight probe`, and give another with --dtb";
    monitor::listen(port, &limits, reader, reporter, advice, watch).map(Some)
}

/// Loads and boots the image. Returns what has arrived since `booti`.
fn start(
    mut console: Console<'_>,
    image: &Image,
    bundle: Option<&[u8]>,
    tree: Option<&[u8]>,
    load_address: Option<u64>,
) -> Result<Vec<u8>> {
    let address = match load_address {
        Some(address) => address,
        None => (console.address("kernel_addr_r")?.or(console.address("loadaddr")?))
            .context("U-Boot has neither kernel_addr_r nor loadaddr: give --load-addr")?,
    };
    // A bundle goes right behind the image's memory.
    let (own, extra) = (image.footprint()?, bundle.map_or(0, <[u8]>::len));
    let own = own.checked_next_multiple_of(BLOCK).context("the image's header is damaged")?;
    let memory = Memory::of(&console.command("bdinfo")?);
    let taken = memory.place(address, own.saturating_add(extra as u64))?;
    let moves_image = moves_image(&console.command("version")?);
    let address = if moves_image { address.next_multiple_of(BLOCK) } else { address };
    let is_free = |at: u64, size: u64| memory.is_ram(at) && is_clear(at, size, &taken);
    let mut loads = vec![Load { name: IMAGE_NAME, bytes: &image.flat, address }];
    let address_of_bundle = address.next_multiple_of(BLOCK) + own;
    loads.extend(bundle.map(|bytes| Load { name: BUNDLE_NAME, bytes, address: address_of_bundle }));
    let initrd = bundle.map_or("-".into(), |_| format!("{address_of_bundle:#x}:{extra:#x}"));
    let tree_address = match tree {
        Some(bytes) => {
            let usual = console.address("fdt_addr_r")?;
            let clear = usual.filter(|&at| is_free(at, bytes.len() as u64));
            let address = clear.unwrap_or(taken.end);
            loads.push(Load { name: TREE_NAME, bytes, address });
            address
        }
        None => own_tree(&mut console, |at| is_free(at, BLOCK))?,
    };
    let mut booti = format!("booti {address:#x} {initrd} {tree_address:#x}");
    if moves_image {
        // With this text_offset, the place that it is moved to is the one that it has.
        let (field, offset) = (address + 8, memory.offset_of(address));
        booti = format!("mw.l {field:#x} {offset:#x}; {booti}");
    }
    for load in &loads {
        if !send(&mut console, load)? {
            bail!(other_ways(&loads, &booti));
        }
    }
    tell!("firstlight: {booti}");
    match console.begin(&booti, &["Starting kernel", "TAP version"])? {
        Ok(()) => Ok(console.leave()),
        Err(said) => bail!("U-Boot did not boot the image:\n{said}"),
    }
}

/// Whether the U-Boot that gives this answer to `version` is older than [`FIRST_TO_BOOT_IN_PLACE`].
fn moves_image(version: &str) -> bool {
    let release = version.split_once("U-Boot ").map_or("", |(_, rest)| rest);
    release.starts_with("20") && release < FIRST_TO_BOOT_IN_PLACE
}

/// What `bdinfo` says. A U-Boot without that command names nothing.
struct Memory {
    banks: Vec<Range<u64>>,
    u_boot: Option<u64>,
}

impl Memory {
    fn of(info: &str) -> Self {
        let values = |key| {
            let lines = info.lines().filter_map(|line| line.split_once('='));
            lines
                .filter(move |(name, _)| name.trim() == key)
                .filter_map(|(_, text)| hexadecimal(text))
        };
        let banks = values("-> start").zip(values("-> size"));
        let banks = banks.map(|(start, size)| start..start.saturating_add(size)).collect();
        Self { banks, u_boot: values("relocaddr").next() }
    }

    fn is_ram(&self, address: u64) -> bool {
        self.banks.is_empty() || self.banks.iter().any(|bank| bank.contains(&address))
    }

    /// How far `address` is above the start of RAM, which is taken to be a whole GiB if it is unknown.
    fn offset_of(&self, address: u64) -> u64 {
        self.banks.first().map_or(address % (1 << 30), |bank| address.saturating_sub(bank.start))
    }

    /// The memory that an image takes when it is loaded at `address`, which has to be RAM.
    fn place(&self, address: u64, footprint: u64) -> Result<Range<u64>> {
        let round_up = |at: u64| at.checked_next_multiple_of(BLOCK);
        let end = round_up(address).and_then(|base| round_up(base.checked_add(footprint)?));
        let end = end.context("--load-addr is beyond any memory")?;
        ensure!(
            self.is_ram(address) && self.is_ram(end - 1),
            "the image would take {address:#x}..{end:#x}, and the board's RAM is {}: give another --load-addr",
            Vec::from_iter(self.banks.iter().map(|bank| format!("{bank:#x?}"))).join(", ")
        );
        if let Some(code) = self.u_boot.filter(|code| (address..end).contains(code)) {
            bail!("the image would overwrite U-Boot at {code:#x}: give a lower --load-addr");
        }
        Ok(address..end)
    }
}

fn is_clear(address: u64, size: u64, taken: &Range<u64>) -> bool {
    address >= taken.end || address.saturating_add(size) <= taken.start
}

/// The device tree that an earlier loader gave U-Boot, or else the one that U-Boot runs on.
fn own_tree(console: &mut Console<'_>, is_free_ram: impl Fn(u64) -> bool) -> Result<u64> {
    // On Layerscape this is an address in flash, which may not even be mapped.
    if let Some(address) = console.address("fdt_addr")?.filter(|&at| is_free_ram(at)) {
        let said = console.command(&format!("fdt addr {address:#x}"))?;
        if !said.contains("FDT_ERR") && !said.contains(UNKNOWN_COMMAND) {
            return Ok(address);
        }
    }
    console.address("fdtcontroladdr")?.context("U-Boot has no device tree of its own: give --dtb")
}

/// Sends a file and verifies it. Returns false if U-Boot has no `loady`.
fn send(console: &mut Console<'_>, &Load { name, bytes, address }: &Load<'_>) -> Result<bool> {
    match console.begin(&format!("loady {address:#x}"), &[READY])? {
        Ok(()) => console.skip_line_with(READY)?,
        Err(said) if said.contains(UNKNOWN_COMMAND) => return Ok(false),
        Err(said) => bail!("U-Boot refused loady:\n{said}"),
    }
    tell!("firstlight: sending {name}, {} bytes, to {address:#x}", bytes.len());
    let mut shown = 0;
    let progress = |sent| {
        let fifths = sent * 5 / bytes.len();
        if std::mem::replace(&mut shown, fifths) < fifths {
            tell!("firstlight: {}%", fifths * 20);
        }
    };
    ymodem::send(console, name, bytes, progress).with_context(|| format!("cannot send {name}"))?;
    let said = console.finish()?;
    let (sum, expected) = (
        console.command(&format!("crc32 {address:#x} {:#x}", bytes.len()))?,
        format!("==> {:08x}", CRC_32.checksum(bytes)),
    );
    let whole = said.contains(&format!("= {} Bytes", bytes.len()));
    if !whole || !(sum.contains(&expected) || sum.contains(UNKNOWN_COMMAND)) {
        bail!(NoAnswer(format!(
            "{name} does not read back as it was sent: the RAM at {address:#x} is faulty or in use; try another --load-addr"
        )));
    }
    Ok(true)
}

fn other_ways(loads: &[Load<'_>], booti: &str) -> String {
    let commands = |verb: &str| -> String {
        let each = loads.iter().map(|load| format!("  {verb} {:#x} {}\n", load.address, load.name));
        each.chain([format!("  {booti}")]).collect()
    };
    let tree = if loads.iter().any(|load| load.name == TREE_NAME) {
        format!(", and name the device tree {TREE_NAME}")
    } else {
        String::new()
    };
    format!(
        "this U-Boot has no loady. Write the image with `firstlight image -o {IMAGE_NAME}` and the \
         same options{tree}. Then type these at U-Boot's prompt.\n\
         From an SD card (`mmc list` shows its number):\n{}\n\
         By TFTP:\n  setenv autoload no\n  dhcp\n  setenv serverip YOUR_SERVER\n{}\n\
         Have your terminal program save the log, for `firstlight check`.",
        commands("load mmc 0:1"),
        commands("tftpboot"),
    )
}
