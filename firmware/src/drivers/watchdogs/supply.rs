//! Finds out whether a watchdog has power and clocks, since an access to one without can hang the bus.
//! It looks at each of the node's `power-domains` and `clocks`, and switches nothing on.

use firstlight_platform::Board;

use super::{read, ti_sci};
use crate::hal::prelude::*;

/// What a watchdog's power domains and clocks allow. A later one outweighs an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Supply {
    On,
    /// It depends on the node with this name, whose state cannot be read.
    Unknown(&'static str),
    /// Its registers cannot be reached, but its counter may have a clock of its own.
    Gated,
    /// The whole block is stopped.
    Off,
}

pub(crate) const GATED: &str = "its clock is gated";

/// Reads the state of one output of a provider, which the cells after its phandle name.
type Ask = fn(Board<'static>, &Device<'static>, &[u32]) -> Result<Option<Supply>>;

/// The worst state among the device's supplies.
pub(crate) fn of(device: &Powered<'_>) -> Result<Supply> {
    let mut worst = Supply::On;
    for (list, width, ask) in
        [("power-domains", "#power-domain-cells", domain as Ask), ("clocks", "#clock-cells", clock)]
    {
        let mut cells = device.node.cells(list);
        while let Some(phandle) = cells.next() {
            let Some(provider) = device.board.with_phandle(phandle) else {
                worst = worst.max(Supply::Unknown("a missing or disabled node"));
                break;
            };
            let width = provider.cells(width).next().unwrap_or(0) as usize;
            let state = ask(device.board, &provider, &Vec::from_iter(cells.by_ref().take(width)))?;
            worst = worst.max(state.unwrap_or(Supply::Unknown(provider.name())));
        }
    }
    Ok(worst)
}

fn is_like(node: &Device<'_>, prefix: &str, suffix: &str) -> bool {
    node.strings("compatible").any(|it| it.starts_with(prefix) && it.ends_with(suffix))
}

fn domain(board: Board<'static>, node: &Device<'static>, id: &[u32]) -> Result<Option<Supply>> {
    Ok(match *id {
        [device, ..] if node.is_compatible("ti,sci-pm-domain") => {
            Some(if ti_sci::is_on(board, node, device)? { Supply::On } else { Supply::Off })
        }
        // The domain that is always on, in the third generation and in the fourth.
        [32 | 64] if is_like(node, "renesas,", "-sysc") => Some(Supply::On),
        _ => None,
    })
}

fn clock(board: Board<'static>, node: &Device<'static>, id: &[u32]) -> Result<Option<Supply>> {
    if node.strings("compatible").any(|it| ALWAYS_ON.contains(&it))
        // Layerscape's platform clock has no gates.
        || is_like(node, "fsl,l", "-clockgen")
        || is_imx9_bus_clock(board, node)
    {
        return Ok(Some(Supply::On));
    }
    if is_like(node, "renesas,", "-cpg-mssr") {
        // A module's clock, and the bit of a status register that is set while it is stopped.
        let (status, bit) = match id {
            [1, 402] => (0x4c, 2),
            [1, 907] => (0x2e24, 7),
            _ => return Ok(None),
        };
        return Ok(Some(if is_set(node, status, bit)? { Supply::Off } else { Supply::On }));
    }
    let &[id] = id else { return Ok(None) };
    let mut gates = GATES.iter().filter(|(compatible, ..)| node.is_compatible(compatible));
    let found = gates.find_map(|(_, ids, gate)| ids.contains(&id).then(|| (gate, id - ids.start)));
    let open = found.map(|(gate, index)| gate.is_open(node, index)).transpose()?;
    Ok(open.map(|open| if open { Supply::On } else { Supply::Gated }))
}

/// Providers that have no gate in front of a watchdog, or none that a loader can reach.
const ALWAYS_ON: [&str; 9] = [
    "fixed-clock",
    "fixed-factor-clock",
    "marvell,armada-3700-xtal-clock",
    "xlnx,zynqmp-clk",
    // These gates are in a secure register file, and Linux takes them to be open.
    "rockchip,rk3308-cru",
    "rockchip,rk3328-cru",
    "rockchip,rk3368-cru",
    "rockchip,rk3399-cru",
    // A K3 device's clocks come on with its power domain.
    "ti,k2g-sci-clk",
];

/// On the i.MX 94 and 95, the watchdog has the clock of its whole bus, from SCMI's clock protocol.
fn is_imx9_bus_clock(board: Board<'static>, node: &Device<'static>) -> bool {
    let is_chip =
        |root: Device<'_>| is_like(&root, "fsl,imx94", "") || is_like(&root, "fsl,imx95", "");
    node.name() == "protocol@14" && board.at("/").is_some_and(is_chip)
}

/// Where a clock controller shows the gates of some clocks with consecutive IDs.
enum Gate {
    Imx8m,
    Imx8ulp,
    Imx93,
    /// In the register at this offset, from this bit on. A set bit closes a gate.
    Rockchip(u64, u32),
}

/// The watchdogs' clocks, by their IDs in Linux's device trees.
const GATES: [(&str, Range<u32>, Gate); 11] = [
    ("fsl,imx8mm-ccm", 196..199, Gate::Imx8m),
    ("fsl,imx8mn-ccm", 176..179, Gate::Imx8m),
    ("fsl,imx8mp-ccm", 259..262, Gate::Imx8m),
    ("fsl,imx8mq-ccm", 212..215, Gate::Imx8m),
    ("fsl,imx8ulp-pcc3", 0..2, Gate::Imx8ulp),
    ("fsl,imx91-ccm", 104..109, Gate::Imx93),
    ("fsl,imx93-ccm", 104..109, Gate::Imx93),
    ("rockchip,px30-cru", 347..348, Gate::Rockchip(0x23c, 7)),
    ("rockchip,rk3568-cru", 277..279, Gate::Rockchip(0x368, 13)),
    ("rockchip,rk3576-cru", 161..163, Gate::Rockchip(0x840, 7)),
    ("rockchip,rk3588-cru", 99..101, Gate::Rockchip(0x83c, 0)),
];

impl Gate {
    fn is_open(&self, controller: &Device<'static>, index: u32) -> Result<bool> {
        let nth = |first: u64, stride: u64| first + stride * u64::from(index);
        Ok(match *self {
            Self::Imx8m => {
                const AHB_ROOT: u64 = 0x9000;
                const WATCHDOG_ROOT: u64 = 0xb900;
                let is_enabled = |root| is_set(controller, root, 28);
                // No chip runs without its AHB. A controller that shows it off is a model, such as
                // QEMU's, whose registers start at 0 and gate nothing.
                !is_enabled(AHB_ROOT)?
                    || (is_enabled(WATCHDOG_ROOT)? && read(controller, nth(0x4530, 0x10))? & 3 != 0)
            }
            Self::Imx8ulp => is_set(controller, nth(0xa8, 4), 30)?,
            Self::Imx93 => {
                let direct = nth(0x8300, 0x40);
                let (low_power_setting, authentication) = (direct + 0x1c, direct + 0x30);
                match is_set(controller, authentication, 2)? {
                    // It follows the cores' power mode, and is on while they run unless this is 0.
                    true => read(controller, low_power_setting)? & 7 != 0,
                    false => is_set(controller, direct, 0)?,
                }
            }
            Self::Rockchip(offset, first) => !is_set(controller, offset, first + index)?,
        })
    }
}

fn is_set(controller: &Device<'static>, offset: u64, bit: u32) -> Result<bool> {
    Ok(read(controller, offset)? >> bit & 1 != 0)
}
