//! QEMU's command line.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use firstlight_emulator::Config;

use crate::args::Machine;
use crate::cache;
use crate::image::Image;

const EMULATOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/emulator.so"));
const BRIDGE: &str = "firstlight-bridge";

/// Where `virt` puts an Image.
pub const LOAD_ADDRESS: u64 = 0x4020_0000;

/// With `-kernel` alone QEMU never enters at EL3, so this stands in for a boot ROM. The device tree
/// is at the start of RAM, and the image at [`LOAD_ADDRESS`].
const BOOT_ROM: [u32; 8] = [
    0xd538_00a1, //    mrs  x1, mpidr_el1
    0xf240_5c3f, //    tst  x1, #0xffffff
    0x5400_0081, //    b.ne 0f
    0xd2a8_0000, //    mov  x0, #0x40000000
    0xd2a8_0404, //    mov  x4, #0x40200000
    0xd61f_0080, //    br   x4
    0xd503_207f, // 0: wfi
    0x17ff_ffff, //    b    0b
];

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}

/// A value inside one of QEMU's comma-separated options.
fn escaped(value: &str) -> String {
    value.replace(',', ",,")
}

fn has_bridge(qemu: &Path) -> Result<bool> {
    let devices = Command::new(qemu).args(["-device", "help"]).stdin(Stdio::null()).output();
    let devices = devices.with_context(|| format!("cannot run {}", qemu.display()))?;
    let devices = String::from_utf8_lossy(&devices.stdout);
    ensure!(devices.contains("name \""), "{} is not QEMU: it lists no devices", qemu.display());
    Ok(devices.contains(BRIDGE))
}

/// The program and arguments that boot `image`. The files that they name are in the cache.
pub fn command_line(machine: &Machine, image: &Image, bootargs: &str) -> Result<Vec<String>> {
    let (name, properties) = machine.machine.split_once(',').unwrap_or((&machine.machine, ""));
    ensure!(name == "virt", "there is no machine '{name}'; the machines are: virt");
    let (qemu, bridged) = match &machine.qemu {
        Some(qemu) => (qemu.clone(), has_bridge(qemu)?),
        None => (super::ours()?, true),
    };
    ensure!(
        bridged || machine.fault.is_empty(),
        "--fault needs the emulated SoC, and {} has no bridge for it",
        qemu.display()
    );

    let levels =
        ["", ",virtualization=on", ",virtualization=on,secure=on"][usize::from(machine.el - 1)];
    let board = format!("virt,gic-version=3,dtb-randomness=off{levels},{properties}");
    let kernel = cache::file("image", &image.flat)?;
    let mut line = vec![text(&qemu)?.to_string()];
    let mut add = |words: &[&str]| line.extend(words.iter().map(|word| word.to_string()));
    add(&[
        "-machine",
        board.trim_end_matches(','),
        "-cpu",
        &machine.cpu,
        "-smp",
        &machine.smp.to_string(),
    ]);
    // An instruction takes a nanosecond, and sleep takes no real time, so every run is the same.
    add(&[
        "-icount",
        "shift=0,sleep=off",
        "-m",
        "128M",
        "-nodefaults",
        "-no-user-config",
        "-no-reboot",
    ]);
    add(&["-nic", "none", "-display", "none", "-serial", "stdio", "-semihosting"]);
    add(&["-kernel", text(&kernel)?, "-append", bootargs]);
    if machine.el == 3 {
        let rom = cache::file("rom", BOOT_ROM.map(u32::to_le_bytes).as_flattened())?;
        let loader =
            format!("loader,force-raw=on,addr={LOAD_ADDRESS:#x},file={}", escaped(text(&kernel)?));
        add(&["-bios", text(&rom)?, "-device", &loader]);
    }
    if bridged {
        let library = escaped(text(&cache::file("emulator", EMULATOR)?)?);
        let options =
            escaped(&Config { seed: machine.seed, faults: machine.fault.clone() }.to_string());
        add(&["-device", &format!("{BRIDGE},library={library},options={options}")]);
    }
    if let Some(port) = machine.gdb {
        add(&["-S", "-gdb", &format!("tcp:127.0.0.1:{port}")]);
    }
    Ok(line)
}
