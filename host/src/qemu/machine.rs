//! The settings of the machine that QEMU emulates.

use std::path::PathBuf;

use anyhow::Result;
use firstlight_emulator::faults::Fault;
use firstlight_hsi::Geometry;

use super::Model;
use super::command::has_bridge;
use super::machines::Kind;
use crate::extensions::Extensions;

/// A machine for QEMU to emulate. The default is `virt` with a healthy emulated SoC.
#[derive(Clone, Default)]
pub struct Machine {
    /// Its name, then any of QEMU's properties for it, after commas. The default is `virt`.
    pub name: Option<String>,
    /// A device tree in place of its own.
    pub dtb: Option<PathBuf>,
    /// QEMU's CPU model, with any of its properties.
    pub cpu: Option<String>,
    /// The exception level at which the image is entered.
    pub el: Option<u8>,
    /// How many cores it has.
    pub smp: Option<u8>,
    /// Decides the emulated SoC's ramp times, voltages and DDR windows.
    pub seed: u64,
    /// How often this chip has been switched on before, which decides when its intermittent faults strike.
    pub boot: u32,
    /// The most cycles that are added at random to the latency of an NPU transfer.
    pub jitter: u32,
    /// The size of the NPU's array and of its memories.
    pub npu: Geometry,
    /// The faults to inject into the emulated SoC.
    pub faults: Vec<Fault>,
    /// Whether the NPU's DMA sees the CPU's caches.
    pub coherent: bool,
    /// Where to write the NPU's timeline and the SoC's bus transactions.
    pub trace: Option<PathBuf>,
    /// Where to record all that the emulated SoC shows to the firmware.
    pub observations: Option<PathBuf>,
    /// Hardware models in place of the emulated SoC.
    pub soc: Vec<Model>,
    /// A QEMU in place of ours.
    pub qemu: Option<PathBuf>,
    /// A port of localhost at which to wait for GDB.
    pub gdb: Option<u16>,
    /// The NPU's custom instructions.
    pub extensions: Extensions,
}

impl Machine {
    /// The geometry of our NPU, if that is known to be the machine's only accelerator.
    pub fn sole_npu(&self) -> Result<Option<Geometry>> {
        let is_virt = !matches!(Kind::named(self.name_and_properties().0)?, Kind::Board(_));
        let is_virt = is_virt && !self.has_acpi()?;
        let has_only_ours = self.dtb.is_none() && self.soc.iter().all(|it| *it == Model::BuiltIn);
        let is_there =
            is_virt && has_only_ours && self.qemu.as_deref().map_or(Ok(true), has_bridge)?;
        Ok(is_there.then_some(self.npu))
    }

    /// Whether the firmware learns of its hardware from ACPI, which leaves out the hardware models.
    pub(super) fn has_acpi(&self) -> Result<bool> {
        let (name, properties) = self.name_and_properties();
        let last = properties.rsplit(',').find_map(|it| it.strip_prefix("acpi="));
        Ok(matches!(Kind::named(name)?, Kind::Uefi) && last.is_some_and(|it| it != "off"))
    }

    pub(super) fn name_and_properties(&self) -> (&str, &str) {
        let text = self.name.as_deref().unwrap_or("virt");
        text.split_once(',').unwrap_or((text, ""))
    }
}
