//! QEMU's command line.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use firstlight_emulator::{Config, rk3588};
use firstlight_hsi::Geometry;
use firstlight_protocol::options::{Arming, Options};

use super::Machine;
use super::machines::{self, Kind, Purpose};
use super::{Model, first_silicon, models};
use crate::image::Image;
use crate::{cache, child, device_tree};

const EMULATOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/emulator.so"));
const BRIDGE: &str = "firstlight-bridge";

/// Where `virt` puts an Image.
const LOAD_ADDRESS: u64 = 0x4020_0000;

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
/// Which of those instructions passes the device tree. On first silicon it is `mov x0, #0`.
const PASS_TREE: usize = 3;
const MOV_X0_ZERO: u32 = 0xd280_0000;

/// Keys to type when a prompt comes on the serial line. Keys that are typed ahead may be lost.
#[derive(Clone, Copy)]
pub(crate) struct Reply {
    pub prompt: &'static str,
    pub keys: &'static str,
}

/// How to boot an image.
pub(crate) struct Launch {
    /// The program and its arguments. The files that they name are in the cache.
    pub line: Vec<String>,
    /// Whether the program is our QEMU, which may have to be built first.
    pub ours: bool,
    /// Whether it loads a model or an extension of the user's.
    pub has_libraries: bool,
    pub reply: Option<Reply>,
    /// Where the image will be, if that is known.
    pub load_address: Option<u64>,
}

pub(super) fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}

/// A value inside one of QEMU's comma-separated options.
pub(super) fn escaped(value: &str) -> String {
    value.replace(',', ",,")
}

pub(super) fn has_bridge(qemu: &Path) -> Result<bool> {
    let mut command = Command::new(qemu);
    command.args(["-device", "help"]);
    let devices =
        child::output(command).with_context(|| format!("cannot run {}", qemu.display()))?;
    let devices = String::from_utf8_lossy(&devices.stdout);
    ensure!(devices.contains("name \""), "{} is not QEMU: it lists no devices", qemu.display());
    Ok(devices.contains(BRIDGE))
}

impl Launch {
    /// For a run, installs or fetches what the machine needs. Our QEMU is left to [`super::setup`].
    pub(crate) fn new(
        purpose: Purpose,
        machine: &Machine,
        image: &Image,
        bootargs: &str,
    ) -> Result<Self> {
        match image.is_first_silicon() {
            true => first_silicon::launch(purpose, machine, image, bootargs),
            false => Self::with_loader(purpose, machine, image, bootargs),
        }
    }

    /// With the image as it is, and with `bootargs` in the device tree that the loader has.
    pub(super) fn with_loader(
        purpose: Purpose,
        machine: &Machine,
        image: &Image,
        bootargs: &str,
    ) -> Result<Self> {
        let (name, properties) = machine.name_and_properties();
        let kind = Kind::named(name)?;
        let other =
            machine.qemu.clone().map_or_else(|| kind.stock_qemu(purpose), |qemu| Ok(Some(qemu)))?;
        let bridged = machine.qemu.as_deref().map_or(Ok(other.is_none()), has_bridge)?;
        let has_acpi = machine.has_acpi()?;
        let takes_models =
            bridged && machine.dtb.is_none() && !has_acpi && !matches!(kind, Kind::Board(_));
        ensure!(
            takes_models || machine.soc.is_empty(),
            "--soc needs virt, with a QEMU that has the bridge, and without --dtb or ACPI"
        );
        let models = if machine.soc.is_empty() { &[Model::BuiltIn][..] } else { &machine.soc };
        models.iter().filter_map(Model::library).try_for_each(models::check)?;
        let for_ours = machine.seed != 0
            || machine.jitter != 0
            || !machine.faults.is_empty()
            || machine.trace.is_some();
        ensure!(
            models.contains(&Model::BuiltIn) || !for_ours,
            "--seed, --jitter, --fault and --trace are for the emulated SoC, which --soc has \
             replaced: add --soc builtin, or give a model its options as --soc LIB,OPTIONS"
        );
        let has_soc = takes_models && models.contains(&Model::BuiltIn);
        let is_rk3588 = name == machines::RK3588;
        ensure!(bridged || !is_rk3588, "{name} is a machine of firstlight's own QEMU");
        for fault in &machine.faults {
            let is_for_rk3588 = fault.defect.parts().0.is_for_rk3588();
            ensure!(is_rk3588 || !is_for_rk3588, "the fault {fault} needs --machine rk3588");
            ensure!(
                is_for_rk3588 || !is_rk3588,
                "the faults of {name} are those that begin with '{name}.'"
            );
        }
        for (flag, given) in [
            ("--fault", !machine.faults.is_empty() && !is_rk3588),
            ("--npu", machine.npu != Geometry::DEFAULT),
            ("--trace", machine.trace.is_some()),
            ("--extension", !machine.extensions.libraries.is_empty()),
        ] {
            ensure!(
                has_soc || !given,
                "{flag} needs the emulated SoC, which only virt has, with a QEMU that has the bridge, and without --dtb or ACPI"
            );
        }

        machine.faults.iter().try_for_each(|fault| fault.check(machine.npu))?;

        let extensions = if has_soc { machine.extensions.load()? } else { &[] };
        let (ours, qemu) = (other.is_none(), other.map_or_else(super::ours, Ok)?);
        let has_models = models.iter().any(|model| model.library().is_some());
        let line = vec![text(&qemu)?.into()];
        let has_libraries = has_models || !extensions.is_empty();
        let mut launch = Self { line, ours, has_libraries, reply: None, load_address: None };
        let kernel = cache::file("image", &image.flat)?;
        let mut dtb = machine.dtb.clone();
        dtb.as_deref().map(device_tree::read).transpose()?;
        match kind {
            Kind::Board(board) => {
                let own = machine.cpu.is_none() && machine.el.is_none() && machine.smp.is_none();
                ensure!(
                    own,
                    "{name} has its own cores and entry level: --cpu, --el and --smp are for virt"
                );
                launch.add(&["-machine", name]);
                launch.add(board.arguments);
                dtb = Some(dtb.map_or_else(|| board.dtb(purpose), Ok)?);
            }
            Kind::Virt | Kind::UBoot | Kind::Uefi => {
                launch.virt(purpose, machine, kind, bridged, image, text(&kernel)?)?
            }
        }
        if !properties.is_empty() {
            launch.add(&["-machine", properties]);
        }
        // An instruction takes a nanosecond, and sleep takes no real time, so every run is the same.
        launch.add(&["-icount", "shift=0,sleep=off", "-nodefaults", "-no-user-config"]);
        match Options::parse([image.options().unwrap_or_default(), bootargs]).0.watchdog {
            Arming::Off => launch.add(&["-no-reboot"]),
            _ => ensure!(
                !name.starts_with("raspi"),
                "--watchdog does not work on {name}: QEMU's model resets as soon as it is started"
            ),
        }
        launch.add(&["-nic", "none", "-display", "none", "-serial", "stdio", "-semihosting"]);
        launch.add(&["-kernel", text(&kernel)?, "-append", bootargs]);
        if let Some(dtb) = dtb {
            launch.add(&["-dtb", text(&dtb)?]);
        }
        if has_soc || is_rk3588 {
            let chip = if is_rk3588 { rk3588::PREFIX } else { "" };
            let library = escaped(text(&cache::file("emulator", EMULATOR)?)?);
            let options = escaped(
                &Config {
                    seed: machine.seed,
                    boot: machine.boot,
                    jitter: machine.jitter,
                    npu: machine.npu,
                    // Another model's DMA reaches our DRAM as the CPU sees it, so a cache would undo it.
                    coherent: machine.coherent || has_models,
                    faults: machine.faults.clone(),
                    extensions: extensions.iter().map(|it| it.path.clone()).collect(),
                    observations: machine.observations.clone(),
                    // A link such as /dev/fd/3 would mean something else to QEMU.
                    trace: machine.trace.clone().map(|path| path.canonicalize().unwrap_or(path)),
                }
                .to_string(),
            );
            launch
                .add(&["-device", &format!("{BRIDGE},library={library},options={chip}{options}")]);
        }
        // A later model's nodes come earlier in the tree, so the user's come before ours.
        for model in models {
            if let Model::Library { path, options } = model {
                let (library, options) = (escaped(text(path)?), escaped(options));
                launch.add(&["-device", &format!("{BRIDGE},library={library},options={options}")]);
            }
        }
        if let Some(port) = machine.gdb {
            launch.add(&["-S", "-gdb", &format!("tcp:127.0.0.1:{port}")]);
        }
        Ok(launch)
    }

    fn add(&mut self, words: &[&str]) {
        self.line.extend(words.iter().map(|word| word.to_string()));
    }

    fn virt(
        &mut self,
        purpose: Purpose,
        machine: &Machine,
        kind: Kind,
        bridged: bool,
        image: &Image,
        kernel: &str,
    ) -> Result<()> {
        let level = machine.el.unwrap_or(2);
        let levels = match level {
            1 => "",
            2 => ",virtualization=on",
            _ if bridged => ",virtualization=on,secure=on",
            // A stock QEMU counts no events in the Secure state on a core that has EL2.
            _ => ",secure=on",
        };
        self.add(&[
            "-machine",
            &format!("virt,gic-version=3,dtb-randomness=off{levels}"),
            "-m",
            "128M",
        ]);
        self.add(&[
            "-cpu",
            machine.cpu.as_deref().unwrap_or("max"),
            "-smp",
            &machine.smp.unwrap_or(1).to_string(),
        ]);
        match (kind.loader(purpose)?, level) {
            (Some(_), 3) => bail!("U-Boot and UEFI enter an image at EL1 or EL2, not at EL3"),
            (Some(loader), _) => {
                // Either takes the image from QEMU. U-Boot's countdown is slow here.
                if let Kind::UBoot = kind {
                    self.reply = Some(Reply { prompt: "stop autoboot:", keys: "\nboot\n" });
                } else {
                    // With ACPI, EDK2 passes no device tree.
                    self.add(&["-machine", "acpi=off"]);
                }
                self.add(&["-bios", loader]);
                return Ok(());
            }
            (_, 3) => {
                let mut rom = BOOT_ROM;
                if image.is_first_silicon() {
                    rom[PASS_TREE] = MOV_X0_ZERO;
                }
                let rom = cache::file("rom", rom.map(u32::to_le_bytes).as_flattened())?;
                let loader =
                    format!("loader,force-raw=on,addr={LOAD_ADDRESS:#x},file={}", escaped(kernel));
                self.add(&["-bios", text(&rom)?, "-device", &loader]);
            }
            _ => {}
        }
        self.load_address = Some(LOAD_ADDRESS);
        Ok(())
    }
}
