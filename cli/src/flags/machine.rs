//! The flags that describe the machine under QEMU.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};
use firstlight_emulator::faults::Fault;
use firstlight_host::extensions;
use firstlight_host::image::Image;
use firstlight_host::qemu::{self, Model};
use firstlight_host::run::Run;
use firstlight_hsi::Geometry;
use firstlight_protocol::options::Setting;

use super::{Reporting, seconds};

#[derive(Args)]
#[command(next_help_heading = "The machine")]
pub(crate) struct Machine {
    /// virt, u-boot, uefi, raspi3b, raspi4b, imx8mp-evk, xlnx-zcu102 or rk3588, with any of QEMU's properties for it
    #[arg(long, value_name = "NAME", default_value = "virt")]
    machine: String,
    /// Give the machine this device tree
    #[arg(long, value_name = "FILE")]
    dtb: Option<PathBuf>,
    /// QEMU's CPU model, with any of its properties, such as cortex-a53,pmu=off [default: max]
    #[arg(long, value_name = "MODEL")]
    cpu: Option<String>,
    /// The exception level to enter the image at [default: 2, or 3 for first silicon]
    #[arg(long, value_name = "LEVEL", value_parser = value_parser!(u8).range(1..=3))]
    el: Option<u8>,
    /// How many cores it has [default: 1]
    #[arg(long, value_name = "CORES", value_parser = value_parser!(u8).range(1..))]
    smp: Option<u8>,
    /// Decides the emulated SoC's ramp times, voltages and DDR windows, and a model's random input
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Add up to this many cycles, by the seed, to the latency of each of the NPU's transfers
    #[arg(long, value_name = "CYCLES", default_value_t = 0)]
    jitter: u32,
    #[command(flatten)]
    pub npu: Npu,
    /// Break a part of the emulated SoC: KIND[:key=value,...], as `faults` lists them. May be repeated
    #[arg(long, value_name = "SPEC")]
    fault: Vec<Fault>,
    /// Let the NPU's DMA see the CPU's caches, so that it needs no maintenance
    #[arg(long)]
    coherent: bool,
    /// Write the NPU's timeline and the SoC's bus transactions, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Boot this image, flat or ELF, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    pub image: Option<PathBuf>,
    /// Load this hardware model in place of the emulated SoC. May be repeated; `builtin` is ours
    #[arg(long, value_name = "LIB[,OPTIONS]")]
    soc: Vec<Model>,
    /// Use this QEMU. One without the bridge has no emulated SoC
    #[arg(long, value_name = "PATH")]
    qemu: Option<PathBuf>,
    /// Wait for GDB on localhost, at this port or 1234
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "1234")]
    gdb: Option<u16>,
    /// Give up after this many seconds [default: after 30 without output]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub extensions: Extensions,
}

impl Machine {
    /// The boot that `run`, `exec`, `infer` and `profile` all start from.
    pub(crate) fn run<'a>(
        &self,
        first_silicon: bool,
        options: impl Iterator<Item = Setting<'a>>,
        reporting: &Reporting,
    ) -> Result<Run<'a>> {
        let &Self { el, smp, seed, jitter, coherent, gdb, .. } = self;
        let machine = qemu::Machine {
            name: Some(self.machine.clone()),
            dtb: self.dtb.clone(),
            cpu: self.cpu.clone(),
            el,
            smp,
            seed,
            boot: 0,
            jitter,
            npu: self.npu.get(),
            faults: self.fault.clone(),
            coherent,
            trace: self.trace.clone(),
            observations: None,
            soc: self.soc.clone(),
            qemu: self.qemu.clone(),
            gdb,
            extensions: self.extensions.get().clone(),
        };
        let mut run = Run::new(machine, Image::choose(self.image.as_deref(), first_silicon)?);
        run.options = options.collect();
        run.timeout = self.timeout;
        run.reporting = reporting.get();
        run.catch_interrupt = true;
        Ok(run)
    }
}

#[derive(Args)]
pub(crate) struct Npu {
    /// The NPU's geometry: default or small, and any of tile, tiles, banks, sram and iccm, as in small,sram=256K
    #[arg(long, value_name = "GEOMETRY")]
    npu: Option<Geometry>,
}

impl Npu {
    pub(crate) fn get(&self) -> Geometry {
        self.npu.unwrap_or_default()
    }
}

#[derive(Args)]
#[command(next_help_heading = "Custom instructions")]
pub(crate) struct Extensions {
    /// Add the instruction in this shared library to the NPU. May be repeated
    #[arg(long, value_name = "LIB")]
    extension: Vec<PathBuf>,
    /// Take extensions, search paths and quotas from this file, such as firstlight.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Extensions {
    /// These flags are parsed twice, first for the files that they name. `--config` may be a pipe,
    /// so both times have to lead to one set, which reads it once.
    pub(crate) fn get(&self) -> &'static extensions::Extensions {
        static SET: OnceLock<extensions::Extensions> = OnceLock::new();
        SET.get_or_init(|| extensions::Extensions::new(self.extension.clone(), self.config.clone()))
    }
}
