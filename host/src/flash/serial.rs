//! `flash --serial`: loads the image into RAM through U-Boot's console, and boots it.

mod autoboot;
mod console;
mod hardware;
mod memory;
mod stop_keys;
mod transfer;
mod ymodem;

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use console::{Console, Derailed, UNKNOWN_COMMAND};
use firstlight_protocol::checkpoint::{AFRESH, Checkpoint};
use firstlight_protocol::options::{Arming, Options, Setting};
use hardware::Hardware;
use memory::{BLOCK, Memory};
use transfer::{Load, Packing};

use super::{BUNDLE_NAME, IMAGE_NAME};
use crate::image::Image;
use crate::live::SILENCE;
use crate::log::InputLine;
use crate::notice::tell;
use crate::report::Report;
use crate::reporter::{Reporter, Reporting};
use crate::session::{BoardState, Link, Loader, NoAnswer, Serial};
use crate::{device_tree, symbols};

/// The first U-Boot whose `booti` leaves an image where it was loaded. Amlogic's and Hardkernel's are
/// older: they move it to the start of RAM plus the `text_offset` in its header.
const FIRST_TO_BOOT_IN_PLACE: &str = "2017.05";
const TREE_NAME: &str = "board.dtb";
/// How often the image is loaded for one boot, if the board is reset meanwhile.
const TRIES: u32 = 4;

/// What to tell U-Boot, where its defaults will not do.
pub struct UBoot<'a> {
    /// The text that stops its autoboot. The default is what its countdown asks for.
    pub stop_string: Option<&'a str>,
    /// Where to load the image. The default is its `kernel_addr_r`.
    pub load_address: Option<u64>,
    /// A device tree to send. The default is its own.
    pub dtb: Option<&'a Path>,
    /// Whether to send the code that the board cannot run, too.
    pub whole: bool,
}

/// What is loaded for each boot.
struct Flasher<'a> {
    u_boot: &'a UBoot<'a>,
    image: &'a Image,
    bundle: Option<&'a [u8]>,
    tree: Option<Vec<u8>>,
    /// The `watchdog` option that the image gets.
    arming: Arming,
    /// What the board's device tree has, once that has been read.
    hardware: Option<Hardware>,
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
    watch: impl FnMut(InputLine<'_>) -> Result<()>,
) -> Result<Option<Report>> {
    let tree = u_boot.dtb.map(device_tree::read).transpose()?;
    let hardware = tree.as_deref().map(Hardware::in_file).transpose()?;
    let arming = match Options::parse([image.options().unwrap_or_default(), ""]).0.watchdog {
        Arming::Required if serial.power_cycle.is_some() => Arming::IfPresent,
        arming => arming,
    };
    let mut flasher = Flasher { u_boot, image, bundle, tree, arming, hardware };
    let reporter = Reporter::new(reporting, image)?;
    let mut link = Link::open(serial, reporter, SILENCE, "waiting for U-Boot")?;
    if !starts_shell {
        return link
            .run(&mut flasher, serial.boots, symbols::build_of_image(image), watch)
            .map(Some);
    }
    let state = link.cycle_power();
    match flasher.load(&mut link, state, None) {
        Ok(_) => tell!(
            "firstlight: the shell is starting; open {} in your terminal program",
            serial.port
        ),
        Err(error) if error.is::<NoAnswer>() => {
            return Ok(Some(link.give_up(&format!("{error:#}"))));
        }
        Err(error) => return Err(error),
    }
    Ok(None)
}

impl Loader for Flasher<'_> {
    const IS_BANNER: fn(&str) -> bool = autoboot::is_banner;

    fn resumes(&self) -> bool {
        self.arming != Arming::Off
    }

    fn advice(&self) -> &'static str {
        "U-Boot started the image, which printed nothing: check the device tree with \
         `firstlight probe`, and give another with --dtb"
    }

    fn load(
        &mut self,
        link: &mut Link<'_>,
        mut state: BoardState,
        resume: Option<&Checkpoint>,
    ) -> Result<Vec<u8>> {
        let mut image = self.image.clone();
        if self.resumes() {
            // The record in the board's RAM may be from an earlier command, so it never counts.
            let record = resume.map_or(AFRESH.into(), Checkpoint::to_string);
            image.replace_options(&[Setting::Watchdog(self.arming), Setting::Resume(&record)])?;
        }
        let (mut console, mut tries) = (Console::new(link), 0);
        loop {
            console.stop_autoboot(state, self.u_boot.stop_string)?;
            let Err(error) = self.start(&mut console, &image) else { return Ok(console.leave()) };
            let Some(derailed) = error.downcast_ref::<Derailed>() else { return Err(error) };
            tries += 1;
            if tries == TRIES {
                bail!(NoAnswer(format!("{error:#}; that was the last of {TRIES} tries")));
            }
            state = console.recover(derailed).ok_or_else(|| NoAnswer(format!("{error:#}")))?;
            tell!("firstlight: {error:#}; starting again");
        }
    }
}

impl Flasher<'_> {
    /// Loads and boots the image, from U-Boot's prompt.
    fn start(&mut self, console: &mut Console<'_, '_>, image: &Image) -> Result<()> {
        let (bundle, tree) = (self.bundle, self.tree.clone());
        let address = match self.u_boot.load_address {
            Some(address) => address,
            None => (console.address("kernel_addr_r")?.or(console.address("loadaddr")?))
                .context("U-Boot has neither kernel_addr_r nor loadaddr: give --load-addr")?,
        };
        // A bundle goes right behind the image's memory.
        let (own, extra) = (image.footprint()?, bundle.map_or(0, <[u8]>::len));
        let own = own.checked_next_multiple_of(BLOCK).context("the image's header is damaged")?;
        let memory = Memory::of(&console.command("bdinfo")?);
        let taken = memory.place(address, own.saturating_add(extra as u64))?;
        let moves_image = moves_image(&console.version()?);
        let address = if moves_image { address.next_multiple_of(BLOCK) } else { address };
        let is_free = |at: u64, size: u64| memory.is_ram(at) && is_clear(at, size, &taken);
        let mut loads = vec![Load { name: IMAGE_NAME, bytes: &image.flat, address }];
        let address_of_bundle = address.next_multiple_of(BLOCK) + own;
        loads.extend(bundle.map(|bytes| Load {
            name: BUNDLE_NAME,
            bytes,
            address: address_of_bundle,
        }));
        let initrd = bundle.map_or("-".into(), |_| format!("{address_of_bundle:#x}:{extra:#x}"));
        let tree_address = match &tree {
            Some(bytes) => {
                let usual = console.address("fdt_addr_r")?;
                let clear = usual.filter(|&at| is_free(at, bytes.len() as u64));
                let address = clear.unwrap_or(taken.end);
                loads.push(Load { name: TREE_NAME, bytes, address });
                address
            }
            None => own_tree(console, |at| is_free(at, BLOCK))?,
        };
        let mut booti = format!("booti {address:#x} {initrd} {tree_address:#x}");
        if moves_image {
            // With this text_offset, the place that it is moved to is the one that it has.
            let (field, offset) = (address + 8, memory.offset_of(address));
            booti = format!("mw.l {field:#x} {offset:#x}; {booti}");
        }
        let is_sent = self.send_packed(console, image, address..address + own, tree_address)?;
        for load in &loads[usize::from(is_sent)..] {
            if !transfer::send(console, load)? {
                bail!(other_ways(&loads, &booti));
            }
        }
        tell!("firstlight: {booti}");
        match console.begin(&booti, &["Starting kernel", "TAP version"])? {
            Ok(()) => Ok(()),
            Err(said) => bail!("U-Boot did not boot the image:\n{said}"),
        }
    }

    /// The image without the code that this run cannot reach, as far as that can be told.
    fn bytes_for_board(
        &mut self,
        console: &mut Console<'_, '_>,
        image: &Image,
        tree_address: u64,
    ) -> Result<Vec<u8>> {
        // An option in bootargs may choose any test.
        if self.u_boot.whole
            || !image.can_be_trimmed()
            || console.command("printenv bootargs")?.contains(hardware::OPTION)
        {
            return Ok(image.flat.clone());
        }
        if self.hardware.is_none() {
            self.hardware = Hardware::on_board(console, tree_address)?;
        }
        match &self.hardware {
            Some(Hardware { has_options: true, .. }) => Ok(image.flat.clone()),
            known => image
                .trimmed(known.as_ref().map(|it| &it.compatible))
                .context("cannot leave any of the image's code out: give --whole"),
        }
    }

    /// Puts the image at the start of `memory` by way of a compressed copy, which goes further up in it.
    /// Returns false if that cannot be done.
    fn send_packed(
        &mut self,
        console: &mut Console<'_, '_>,
        image: &Image,
        memory: Range<u64>,
        tree_address: u64,
    ) -> Result<bool> {
        let packing = if console.has("loady")? { Packing::best(console)? } else { None };
        let Some(packing) = packing else { return Ok(false) };
        let bytes = self.bytes_for_board(console, image, tree_address)?;
        let packed = packing.pack(&bytes)?;
        let at = (memory.start + bytes.len() as u64 + 1).next_multiple_of(4096);
        let fits = at + packed.len() as u64 <= memory.end;
        if !fits
            || !transfer::send(console, &Load { name: IMAGE_NAME, bytes: &packed, address: at })?
        {
            return Ok(false);
        }
        let unpacked = Load { name: IMAGE_NAME, bytes: &bytes, address: memory.start };
        packing.unpack(console, at, &unpacked).map(|()| true)
    }
}

/// Whether the U-Boot that gives this answer to `version` is older than [`FIRST_TO_BOOT_IN_PLACE`].
fn moves_image(version: &str) -> bool {
    let release = version.split_once("U-Boot ").map_or("", |(_, rest)| rest);
    release.starts_with("20") && release < FIRST_TO_BOOT_IN_PLACE
}

fn is_clear(address: u64, size: u64, taken: &Range<u64>) -> bool {
    address >= taken.end || address.saturating_add(size) <= taken.start
}

/// The device tree that an earlier loader gave U-Boot, or else the one that U-Boot runs on.
fn own_tree(console: &mut Console<'_, '_>, is_free_ram: impl Fn(u64) -> bool) -> Result<u64> {
    // On Layerscape this is an address in flash, which may not even be mapped.
    if let Some(address) = console.address("fdt_addr")?.filter(|&at| is_free_ram(at)) {
        let said = console.command(&format!("fdt addr {address:#x}"))?;
        if !said.contains("FDT_ERR") && !said.contains(UNKNOWN_COMMAND) {
            return Ok(address);
        }
    }
    console.address("fdtcontroladdr")?.context("U-Boot has no device tree of its own: give --dtb")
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
