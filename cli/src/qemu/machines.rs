//! The machines that `run --machine` knows, and the files that they need from elsewhere.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::recipe;
use crate::cache;

const STOCK_QEMU: &str = "qemu-system-aarch64";
const U_BOOT: &str = "/usr/lib/u-boot/qemu_arm64/u-boot.bin";

/// One of QEMU's models of a real board.
pub struct Board {
    pub name: &'static str,
    /// Its device tree among Debian's.
    dtb: &'static str,
    /// What QEMU has to be told besides.
    pub arguments: &'static [&'static str],
    /// Our QEMU is built without it.
    stock: bool,
}

/// Their consoles are the second UART, except on the ZCU102.
const BOARDS: [Board; 4] = [
    Board {
        name: "raspi3b",
        dtb: "broadcom/bcm2837-rpi-3-b.dtb",
        arguments: &["-serial", "null"],
        stock: false,
    },
    Board {
        name: "raspi4b",
        dtb: "broadcom/bcm2711-rpi-4-b.dtb",
        arguments: &["-serial", "null"],
        stock: false,
    },
    Board {
        name: "imx8mp-evk",
        dtb: "freescale/imx8mp-evk.dtb",
        arguments: &["-smp", "4", "-m", "1G", "-serial", "null"],
        stock: false,
    },
    Board {
        name: "xlnx-zcu102",
        dtb: "xilinx/zynqmp-zcu102-rev1.0.dtb",
        arguments: &["-machine", "virtualization=on", "-smp", "4", "-m", "1G"],
        stock: true,
    },
];

#[derive(Clone, Copy)]
pub enum Kind {
    Virt,
    /// `virt`, with Debian's U-Boot as the loader.
    UBoot,
    Board(&'static Board),
}

impl Kind {
    pub fn named(name: &str) -> Result<Self> {
        let boards = BOARDS.iter().map(|board| (board.name, Self::Board(board)));
        let all: Vec<_> =
            [("virt", Self::Virt), ("u-boot", Self::UBoot)].into_iter().chain(boards).collect();
        all.iter().find(|machine| machine.0 == name).map(|machine| machine.1).with_context(|| {
            let names: Vec<_> = all.iter().map(|machine| machine.0).collect();
            format!("there is no machine '{name}'; the machines are {}", names.join(", "))
        })
    }

    /// The system's QEMU, installed if need be, for a machine that ours lacks.
    pub fn stock_qemu(self) -> Result<Option<PathBuf>> {
        match self {
            Self::Board(Board { stock: true, .. }) => {
                recipe::need_package("qemu-system-arm").map(|()| Some(STOCK_QEMU.into()))
            }
            _ => Ok(None),
        }
    }
}

impl Board {
    /// Its device tree, fetched if need be.
    pub fn dtb(&self) -> Result<PathBuf> {
        let folder = cache::folder()?.join("dtbs-debian-12");
        if !folder.exists() {
            let advice = || format!("there is no {}: name a copy of it with --dtb", self.dtb);
            recipe::run(&["scripts/fetch-dtbs".as_ref(), folder.as_ref()]).with_context(advice)?;
        }
        Ok(folder.join(self.dtb))
    }
}

/// Debian's U-Boot for `virt`, installed if need be.
pub fn u_boot() -> Result<&'static str> {
    if !Path::new(U_BOOT).exists() {
        recipe::need_package("u-boot-qemu")?;
        std::fs::metadata(U_BOOT)
            .with_context(|| format!("cannot find {U_BOOT}, of the package u-boot-qemu"))?;
    }
    Ok(U_BOOT)
}
