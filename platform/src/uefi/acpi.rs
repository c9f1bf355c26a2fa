//! Says as a device tree what ACPI's static tables say: the cores and the GIC (MADT), the timers and the
//! watchdog (GTDT), PSCI (FADT) and the console (SPCR).
//!
//! The `acpi` crate needs nightly Rust from version 6, and version 5 has no GTDT.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use super::writer::Writer;
use crate::Board;

const GIC_PHANDLE: u32 = 1;
/// The affinity fields of MPIDR_EL1.
const AFFINITY: u64 = 0xff_00ff_ffff;

// The MADT's kinds of entry.
const CORE: u8 = 0xb;
const DISTRIBUTOR: u8 = 0xc;
const REDISTRIBUTORS: u8 = 0xe;

/// The tables do not describe a board.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum BadAcpi {
    #[error("ACPI has no {0}")]
    Missing(&'static str),
    #[error("ACPI's {0} is damaged, or lacks what an Arm board's has")]
    Damaged(&'static str),
}

/// The tables that the XSDT lists, each with its header.
pub struct Tables<'a>(pub &'a [&'a [u8]]);

/// A little-endian number of this many bytes.
fn field(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    Some(bytes.get(at..at + length)?.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

/// Takes an entry that begins with a byte for its type, and then its length in `width` bytes.
fn next_entry<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    rest.split_off(..usize::try_from(field(rest, 1, width)?).ok().filter(|&it| it > width)?)
}

/// All such entries.
fn entries(mut rest: &[u8], width: usize) -> Option<Vec<&[u8]>> {
    core::iter::from_fn(|| (!rest.is_empty()).then(|| next_entry(&mut rest, width))).collect()
}

/// The cells of an interrupt that has this INTID.
fn interrupt(id: u64, is_edge: bool) -> Option<[u32; 3]> {
    let (id, trigger) = (u32::try_from(id).ok()?, if is_edge { 1 } else { 4 });
    match id {
        ..16 => None,
        16..32 => Some([1, id - 16, trigger]),
        _ => Some([0, id - 32, trigger]),
    }
}

impl Tables<'_> {
    fn find(&self, signature: &str) -> Option<&[u8]> {
        self.0.iter().copied().find(|table| table.starts_with(signature.as_bytes()))
    }

    /// A tree without memory. It takes `bootargs` and the initrd from the `stub` that GRUB makes.
    pub fn to_tree(&self, stub: Option<Board<'_>>) -> Result<Vec<u8>, BadAcpi> {
        let required = |signature, name| self.find(signature).ok_or(BadAcpi::Missing(name));
        let (fadt, madt) = (required("FACP", "FADT")?, required("APIC", "MADT")?);
        let (gtdt, mut tree) = (required("GTDT", "GTDT")?, Writer::new([].into_iter()));
        let mut damaged = None;
        tree.node("", |tree| {
            // The maker's name and the table's.
            let names = [10..16, 16..24]
                .map(|at| String::from_utf8_lossy(fadt.get(at).unwrap_or_default()));
            let [maker, model] = names.each_ref().map(|it| it.trim_matches([' ', '\0']));
            tree.text("model", &format!("{maker} {model} (ACPI)"));
            tree.cells("#address-cells", &[2]);
            tree.cells("#size-cells", &[2]);
            tree.cells("interrupt-parent", &[GIC_PHANDLE]);
            let written = [
                ("FADT", psci(tree, fadt)),
                ("MADT", cores_and_gic(tree, madt)),
                ("GTDT", timers(tree, gtdt)),
            ];
            damaged = written.into_iter().find(|it| it.1.is_none()).map(|it| it.0);
            // Without a console that is understood, the `console` option can still name one.
            let has_console = self.find("SPCR").and_then(|spcr| console(tree, spcr)).is_some();
            tree.node("chosen", |tree| {
                if has_console {
                    tree.text("stdout-path", "/serial");
                }
                let chosen = stub.and_then(|stub| stub.at("/chosen"));
                for name in ["bootargs", "linux,initrd-start", "linux,initrd-end"] {
                    chosen
                        .as_ref()
                        .and_then(|it| it.bytes(name))
                        .inspect(|value| tree.bytes(name, value));
                }
            });
        });
        damaged.map_or_else(|| Ok(tree.finish()), |table| Err(BadAcpi::Damaged(table)))
    }
}

fn psci(tree: &mut Writer, fadt: &[u8]) -> Option<()> {
    let flags = field(fadt, 129, 2)?;
    if flags & 1 != 0 {
        tree.node("psci", |tree| {
            tree.text("compatible", "arm,psci-0.2");
            tree.text("method", if flags & 2 != 0 { "hvc" } else { "smc" });
        });
    }
    Some(())
}

struct Core {
    affinity: u64,
    pmu_interrupt: Option<[u32; 3]>,
    cpu_interface: u64,
    redistributor: u64,
}

fn cores_and_gic(tree: &mut Writer, madt: &[u8]) -> Option<()> {
    let entries = entries(madt.get(44..)?, 1)?;
    let of_kind = |kind| entries.iter().filter(move |entry| entry[0] == kind);
    let mut cores = Vec::new();
    for entry in of_kind(CORE) {
        let flags = field(entry, 12, 4)?;
        let core = Core {
            affinity: field(entry, 68, 8)? & AFFINITY,
            pmu_interrupt: interrupt(field(entry, 20, 4)?, flags & 2 != 0),
            cpu_interface: field(entry, 32, 8)?,
            redistributor: field(entry, 60, 8)?,
        };
        // One that is not enabled is not fitted, or is fused off.
        cores.extend((flags & 1 != 0).then_some(core));
    }
    let (first, distributor) = (cores.first()?, of_kind(DISTRIBUTOR).next()?);
    let version = field(distributor, 20, 1)?;
    let listed = of_kind(REDISTRIBUTORS).map(|it| Some([field(it, 4, 8)?, field(it, 12, 4)?]));
    let mut regions = listed.collect::<Option<Vec<_>>>()?;
    if regions.is_empty() && first.redistributor != 0 {
        let size = if version == 4 { 0x4_0000 } else { 0x2_0000 };
        regions.extend(cores.iter().map(|core| [core.redistributor, size]));
    }
    // Version 0 leaves it to be found out.
    let is_v3 = version >= 3 || version == 0 && !regions.is_empty();
    let (regions, size) =
        if is_v3 { (regions, 0x1_0000) } else { (vec![[first.cpu_interface, 0x2000]], 0x1000) };
    let (base, count) = (field(distributor, 8, 8)?, u32::try_from(regions.len()).ok()?);
    tree.node("interrupt-controller", |tree| {
        tree.text("compatible", if is_v3 { "arm,gic-v3" } else { "arm,gic-400" });
        tree.cells("phandle", &[GIC_PHANDLE]);
        tree.cells("#interrupt-cells", &[3]);
        tree.cells("#redistributor-regions", &[count]);
        tree.numbers("reg", &[&[base, size], regions.as_flattened()].concat());
    });
    tree.node("cpus", |tree| {
        tree.cells("#address-cells", &[2]);
        tree.cells("#size-cells", &[0]);
        for core in &cores {
            tree.node(&format!("cpu@{:x}", core.affinity), |tree| {
                tree.text("device_type", "cpu");
                tree.numbers("reg", &[core.affinity]);
                tree.text("enable-method", "psci");
            });
        }
    });
    if let Some(interrupts) =
        cores.iter().map(|core| core.pmu_interrupt).collect::<Option<Vec<_>>>()
    {
        tree.node("pmu", |tree| {
            tree.text("compatible", "arm,armv8-pmuv3");
            tree.cells("interrupts", interrupts.as_flattened());
        });
    }
    Some(())
}

fn timers(tree: &mut Writer, gtdt: &[u8]) -> Option<()> {
    let [physical, virtual_] = [56, 64].map(|at| interrupt(field(gtdt, at, 4)?, false));
    let interrupts = [physical?, virtual_?];
    tree.node("timer", |tree| {
        tree.text("compatible", "arm,armv8-timer");
        tree.text("interrupt-names", "phys\0virt");
        tree.cells("interrupts", interrupts.as_flattened());
    });
    // A run needs no watchdog, so it goes on past damage to these entries.
    let _ = watchdogs(tree, gtdt);
    Some(())
}

fn watchdogs(tree: &mut Writer, gtdt: &[u8]) -> Option<()> {
    const WATCHDOG: u8 = 1;
    const SECURE: u64 = 1 << 2;
    let mut rest = gtdt.get(usize::try_from(field(gtdt, 92, 4)?).ok()?..)?;
    for _ in 0..field(gtdt, 88, 4)? {
        let entry = next_entry(&mut rest, 2)?;
        if entry[0] == WATCHDOG && field(entry, 24, 4)? & SECURE == 0 {
            let (refresh, control) = (field(entry, 4, 8)?, field(entry, 12, 8)?);
            if refresh != 0 && control != 0 {
                tree.node(&format!("watchdog@{control:x}"), |tree| {
                    tree.text("compatible", "arm,sbsa-gwdt");
                    tree.numbers("reg", &[control, 0x1000, refresh, 0x1000]);
                });
            }
        }
    }
    Some(())
}

fn console(tree: &mut Writer, spcr: &[u8]) -> Option<()> {
    let compatible = match field(spcr, 36, 1)? {
        0x00 | 0x01 | 0x12 => "ns16550a",
        0x03 => "arm,pl011",
        0x05 => "nvidia,tegra20-uart",
        0x0d | 0x0e => "arm,sbsa-uart",
        0x11 | 0x13 => "qcom,geni-debug-uart",
        _ => return None,
    };
    let is_in_memory = field(spcr, 40, 1)? == 0;
    let address = field(spcr, 44, 8).filter(|&address| is_in_memory && address != 0)?;
    // The size of an access is 1 for a byte, 2 for two and 3 for four.
    let shift = match field(spcr, 43, 1)? {
        2 => 1,
        3 => 2,
        _ => 0,
    };
    tree.node("serial", |tree| {
        tree.text("compatible", compatible);
        tree.numbers("reg", &[address, 0x1000]);
        if compatible == "ns16550a" {
            tree.cells("reg-shift", &[shift]);
            tree.cells("reg-io-width", &[1 << shift]);
        }
    });
    Some(())
}
