//! Where the cores' PMUs interrupt.

use crate::{Board, Device, Interrupt};

/// INTIDs below this are private to a core.
const FIRST_SPI: u32 = 32;

/// Other vendors' "pmu" is commonly a power controller, and Arm has PMUs in its interconnects.
fn is_core_pmu(compatible: &str) -> bool {
    let of_a_core =
        ["arm,cortex-", "arm,neoverse-", "cavium,thunder-", "nvidia,denver-", "nvidia,carmel-"];
    compatible == "arm,armv8-pmuv3"
        || (compatible.ends_with("-pmu") && of_a_core.iter().any(|it| compatible.starts_with(it)))
}

impl<'a> Board<'a> {
    /// The overflow interrupt of the core with this affinity, if it goes straight to the GIC.
    pub fn pmu_interrupt(&self, affinity: u64) -> Option<Interrupt> {
        let cpus = self.at("/cpus")?;
        let cpus = cpus.children().filter(|cpu| cpu.string("device_type") == Some("cpu"));
        let (place, cpu) = cpus.enumerate().find(|(_, cpu)| cpu.number("reg") == Some(affinity))?;
        self.find_map(|pmu: &Device<'a>| {
            if !pmu.strings("compatible").any(is_core_pmu) {
                return None;
            }
            // Clusters may have a node each. Shared interrupts are listed with their cores, or in the
            // cores' order.
            match self.interrupt(pmu, 0)? {
                private if private.id < FIRST_SPI => Some(private),
                _ if pmu.bytes("interrupt-affinity").is_none() => self.interrupt(pmu, place),
                _ => {
                    let own = cpu.cells("phandle").next()?;
                    self.interrupt(pmu, pmu.cells("interrupt-affinity").position(|it| it == own)?)
                }
            }
        })
    }
}
