//! The catalogue of faults that can be injected, and their syntax: `KIND[:key=value,...]`.

use std::fmt;
use std::str::FromStr;

use crate::map::{CLOCK_NAMES, DDR_BYTES, RAIL_NAMES};

/// A kind of fault.
#[derive(Debug)]
pub struct Kind {
    /// Its name in a spec.
    pub name: &'static str,
    /// What is broken.
    pub meaning: &'static str,
    /// Its parameters.
    pub parameters: &'static [Parameter],
}

/// A parameter of a fault.
#[derive(Debug)]
pub struct Parameter {
    /// Its key in a spec.
    pub name: &'static str,
    /// What it may be.
    pub values: Values,
    /// What it is when a spec leaves it out.
    pub default: u64,
}

/// What a parameter may be.
#[derive(Debug)]
pub enum Values {
    /// A number from the first to the second.
    Between(u64, u64),
    /// One of these names, or its index.
    Named(&'static [&'static str]),
}
use Values::{Between, Named};

/// A spec that is not in the catalogue. The message has the valid choices.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadFault(String);

macro_rules! catalogue {
    ($(
        #[doc = $meaning:literal]
        $name:literal $variant:ident { $($key:ident: $values:expr => $default:expr),* }
    )*) => {
        /// One fault, with its parameters.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "each kind's meaning names its parameters")]
        pub enum Fault {
            $(#[doc = $meaning] $variant { $($key: u64),* },)*
        }

        /// Every kind of fault.
        pub const CATALOGUE: &[Kind] = &[$(Kind {
            name: $name,
            meaning: $meaning.trim_ascii(),
            parameters: &[$(Parameter { name: stringify!($key), values: $values, default: $default }),*],
        }),*];

        impl Fault {
            fn from_parts(name: &str, values: &[u64]) -> Option<Self> {
                match (name, values) {
                    $(($name, &[$($key),*]) => Some(Self::$variant { $($key),* }),)*
                    _ => None,
                }
            }

            fn parts(self) -> (&'static str, Vec<(&'static str, u64)>) {
                match self {
                    $(Self::$variant { $($key),* } => ($name, vec![$((stringify!($key), $key)),*]),)*
                }
            }
        }
    };
}

const SRAM_BYTES: u64 = firstlight_hsi::SRAM_BYTES as u64;
const ICCM_BYTES: u64 = firstlight_hsi::ICCM_BYTES as u64;

catalogue! {
    /// The rail never comes up.
    "power.rail_dead" RailDead { rail: Named(&RAIL_NAMES) => 3 }
    /// The rail reports that it is good, but is low by this many percent.
    "power.rail_low" RailLow { rail: Named(&RAIL_NAMES) => 3, percent: Between(1, 50) => 12 }
    /// The rail takes this many milliseconds to ramp.
    "power.rail_slow" RailSlow { rail: Named(&RAIL_NAMES) => 3, ms: Between(1, 1000) => 20 }
    /// The board's supply has dipped.
    "power.brownout" Brownout {}
    /// The chip is at this temperature.
    "power.hot" Hot { celsius: Between(0, 200) => 120 }
    /// The NPU's reset is never released.
    "power.reset_stuck" ResetStuck {}
    /// The reference oscillator is slow by this many percent.
    "clock.reference_slow" ReferenceSlow { percent: Between(1, 50) => 4 }
    /// The PLL never locks.
    "clock.pll_no_lock" PllNoLock { pll: Named(&CLOCK_NAMES) => 1 }
    /// The PLL locks, but is slow by this many percent.
    "clock.pll_slow" PllSlow { pll: Named(&CLOCK_NAMES) => 1, percent: Between(1, 50) => 10 }
    /// The byte lane reads wrong at every delay.
    "ddr.no_window" NoWindow { lane: Between(0, 7) => 2 }
    /// The data line DQ`bit` is stuck.
    "ddr.data_stuck" DataStuck { bit: Between(0, 63) => 13, value: Between(0, 1) => 0 }
    /// The address line for this bit of the byte offset is stuck.
    "ddr.addr_stuck" AddressStuck { bit: Between(3, DDR_BYTES.ilog2() as u64 - 1) => 17, value: Between(0, 1) => 0 }
    /// One bit of the byte at this offset is stuck.
    "ddr.cell_stuck" CellStuck { offset: Between(0, DDR_BYTES - 1) => 0x1234, bit: Between(0, 7) => 5, value: Between(0, 1) => 1 }
    /// One bit of the byte at this offset reads wrong once in `every` reads.
    "ddr.cell_flaky" CellFlaky { offset: Between(0, DDR_BYTES - 1) => 0x1234, bit: Between(0, 7) => 5, every: Between(2, 1_000_000) => 12 }
    /// The NPU reports this major version of the HSI.
    "npu.wrong_version" WrongVersion { major: Between(2, 0xffff) => 2 }
    /// One bit of the SCRATCH register is stuck.
    "npu.register_stuck" RegisterStuck { bit: Between(0, 31) => 9, value: Between(0, 1) => 1 }
    /// One bit of the byte at this offset in ICCM is stuck.
    "npu.iccm_stuck" IccmStuck { offset: Between(0, ICCM_BYTES - 1) => 0x1234, bit: Between(0, 7) => 5, value: Between(0, 1) => 1 }
    /// One bit of the byte at this offset in SRAM is stuck.
    "npu.sram_stuck" SramStuck { offset: Between(0, SRAM_BYTES - 1) => 0xa_1234, bit: Between(0, 7) => 5, value: Between(0, 1) => 1 }
    /// A store writes one byte more than each run has.
    "npu.dma_overrun" DmaOverrun {}
    /// Transfers are not checked against the size of their region.
    "npu.bounds_unchecked" BoundsUnchecked {}
    /// The interrupt line never rises.
    "npu.irq_lost" IrqLost {}
    /// The products of one cell of the MAC array are stuck at 0.
    "npu.mac_stuck" MacStuck { row: Between(0, 15) => 3, col: Between(0, 15) => 7 }
    /// The array ignores `transpose`.
    "npu.transpose_ignored" TransposeIgnored {}
    /// The array takes -128 for -127.
    "npu.symmetric_operands" SymmetricOperands {}
    /// Sums wrap where they should saturate.
    "npu.wrapping" Wrapping {}
    /// The bytes of an immediate are swapped.
    "npu.immediate_swapped" ImmediateSwapped {}
    /// The matrix engine never finishes an instruction.
    "npu.engine_hang" EngineHang {}
    /// The matrix engine finishes no instruction until the NPU is next reset.
    "npu.engine_wedged" EngineWedged {}
    /// An access to the NPU ends in an SError.
    "npu.serror" SError {}
    /// An access to the NPU never ends.
    "npu.bus_hang" BusHang {}
}

/// `word` with one bit forced to `value`.
pub(crate) fn stick(word: u64, bit: u64, value: u64) -> u64 {
    word & !(1 << bit) | value << bit
}

impl Values {
    fn parse(&self, text: &str) -> Option<u64> {
        let number = match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        };
        match *self {
            Between(low, high) => number.filter(|number| (low..=high).contains(number)),
            Named(names) => (0..).zip(names).find_map(|(index, name)| {
                (*name == text || number == Some(index)).then_some(index)
            }),
        }
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Between(low, high) => write!(f, "{low} to {high}"),
            Named(names) => f.write_str(&names.join(" or ")),
        }
    }
}

impl FromStr for Fault {
    type Err = BadFault;

    fn from_str(spec: &str) -> Result<Self, BadFault> {
        let (name, settings) = spec.split_once(':').unwrap_or((spec, ""));
        let unknown = || {
            let kinds: Vec<_> = CATALOGUE.iter().map(|kind| kind.name).collect();
            BadFault(format!("there is no fault '{name}'; the kinds are {}", kinds.join(", ")))
        };
        let kind = CATALOGUE.iter().find(|kind| kind.name == name).ok_or_else(unknown)?;
        let mut values: Vec<_> = kind.parameters.iter().map(|p| p.default).collect();
        for setting in settings.split_terminator(',') {
            let (key, text) = setting.split_once('=').unwrap_or((setting, ""));
            let Some(index) = kind.parameters.iter().position(|p| p.name == key.trim()) else {
                let keys: Vec<_> = kind.parameters.iter().map(|p| p.name).collect();
                let keys = if keys.is_empty() { "none".into() } else { keys.join(", ") };
                return Err(BadFault(format!("{name} has no parameter '{key}'; it has {keys}")));
            };
            let allowed = &kind.parameters[index].values;
            let refusal = || BadFault(format!("{key} of {name} takes {allowed}, not '{text}'"));
            values[index] = allowed.parse(text.trim()).ok_or_else(refusal)?;
        }
        Self::from_parts(name, &values).ok_or_else(unknown)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, settings) = self.parts();
        f.write_str(name)?;
        let separators = [':'].into_iter().chain(std::iter::repeat(','));
        separators.zip(settings).try_for_each(|(c, (key, value))| write!(f, "{c}{key}={value}"))
    }
}
