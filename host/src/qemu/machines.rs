//! The machines that `run --machine` knows, and the files that they need from elsewhere.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checksums::Checksums;
use super::recipe;
use crate::cache;
use crate::notice::tell;

const STOCK_QEMU: &str = "qemu-system-aarch64";

/// What a command line is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Run,
    /// Only to be printed: nothing may be installed, downloaded or built for it.
    DryRun,
}

/// A model of a real board.
pub(crate) struct Board {
    pub name: &'static str,
    /// Its device tree among Debian's.
    dtb: &'static str,
    /// What QEMU has to be told besides.
    pub arguments: &'static [&'static str],
    /// Our QEMU is built without it.
    stock: bool,
    /// The suite of Debian whose kernel has its tree.
    suite: Suite,
}

/// Its name, and that of the folder for its trees in the cache.
type Suite = (&'static str, &'static str);

const DEBIAN_12: Suite = ("bookworm", "dtbs-debian-12");
/// The machine that has our model of the RK3588's blocks.
pub(crate) const RK3588: &str = "rk3588";

/// Where the console is the second UART, the first gets `-serial null`.
const BOARDS: [Board; 5] = [
    Board {
        name: "raspi3b",
        dtb: "broadcom/bcm2837-rpi-3-b.dtb",
        arguments: &["-serial", "null"],
        stock: false,
        suite: DEBIAN_12,
    },
    Board {
        name: "raspi4b",
        dtb: "broadcom/bcm2711-rpi-4-b.dtb",
        arguments: &["-serial", "null"],
        stock: false,
        suite: DEBIAN_12,
    },
    Board {
        name: "imx8mp-evk",
        dtb: "freescale/imx8mp-evk.dtb",
        arguments: &["-smp", "4", "-m", "1G", "-serial", "null"],
        stock: false,
        suite: DEBIAN_12,
    },
    Board {
        name: "xlnx-zcu102",
        dtb: "xilinx/zynqmp-zcu102-rev1.0.dtb",
        arguments: &["-machine", "virtualization=on", "-smp", "4", "-m", "1G"],
        stock: true,
        suite: DEBIAN_12,
    },
    Board {
        name: RK3588,
        dtb: "rockchip/rk3588-rock-5b.dtb",
        arguments: &[],
        stock: false,
        // The NPU came into the trees with Linux 6.18.
        suite: ("trixie-backports", "dtbs-debian-13-backports"),
    },
];

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Virt,
    /// `virt`, with Debian's U-Boot as the loader.
    UBoot,
    /// `virt`, with Debian's EDK2.
    Uefi,
    Board(&'static Board),
}

impl Kind {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let boards = BOARDS.iter().map(|board| (board.name, Self::Board(board)));
        let all: Vec<_> = [("virt", Self::Virt), ("u-boot", Self::UBoot), ("uefi", Self::Uefi)]
            .into_iter()
            .chain(boards)
            .collect();
        all.iter().find(|(known, _)| *known == name).map(|&(_, kind)| kind).with_context(|| {
            let names: Vec<_> = all.iter().map(|&(name, _)| name).collect();
            format!("there is no machine '{name}'; the machines are {}", names.join(", "))
        })
    }

    /// The file of its loader, if that is not QEMU. For a run, it is installed if need be.
    pub(crate) fn loader(self, purpose: Purpose) -> Result<Option<&'static str>> {
        let (file, package) = match self {
            Self::UBoot => ("/usr/lib/u-boot/qemu_arm64/u-boot.bin", "u-boot-qemu"),
            Self::Uefi => ("/usr/share/qemu-efi-aarch64/QEMU_EFI.fd", "qemu-efi-aarch64"),
            Self::Virt | Self::Board(_) => return Ok(None),
        };
        if purpose == Purpose::Run && !Path::new(file).exists() {
            recipe::need_package(package)?;
            std::fs::metadata(file)
                .with_context(|| format!("cannot find {file}, of the package {package}"))?;
        }
        Ok(Some(file))
    }

    /// The system's QEMU, for a machine that ours lacks.
    pub(crate) fn stock_qemu(self, purpose: Purpose) -> Result<Option<PathBuf>> {
        let Self::Board(Board { stock: true, .. }) = self else { return Ok(None) };
        if purpose == Purpose::Run {
            recipe::need_package("qemu-system-arm")?;
        }
        Ok(Some(STOCK_QEMU.into()))
    }
}

impl Board {
    /// Its device tree. For a run, it is fetched if it is missing or damaged.
    pub(crate) fn dtb(&self, purpose: Purpose) -> Result<PathBuf> {
        let folder = self.trees()?;
        if purpose == Purpose::Run
            && let Err(damage) = self.check_dtb()
        {
            if folder.exists() {
                tell!("firstlight: {damage:#}; fetching the device trees again");
            }
            let advice = || format!("there is no {}: name a copy of it with --dtb", self.dtb);
            let fetched = recipe::run(&[
                "scripts/fetch-dtbs".as_ref(),
                folder.as_ref(),
                self.suite.0.as_ref(),
            ]);
            fetched.and_then(|()| self.check_dtb()).with_context(advice)?;
        }
        Ok(folder.join(self.dtb))
    }

    /// Whether its device tree is in the cache, as it was fetched.
    pub(crate) fn check_dtb(&self) -> Result<()> {
        let folder = self.trees()?;
        let list = Checksums::read(&folder, &folder.with_added_extension("sha256"), self.dtb)?;
        list.verify(|name| name == self.dtb).map(drop)
    }

    fn trees(&self) -> Result<PathBuf> {
        Ok(cache::folder()?.join(self.suite.1))
    }
}
