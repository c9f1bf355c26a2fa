//! The sizes in which one NPU differs from another, and whether a program fits them.
//!
//! ```
//! use firstlight_hsi::Geometry;
//!
//! let geometry: Geometry = "small,tiles=2".parse().unwrap();
//! assert_eq!((geometry.peak_macs(), geometry.bank_bytes()), (1024, 8192));
//! ```

use core::fmt;
use core::str::FromStr;

use crate::VERSION_MINOR;
use crate::encoding::{Encoded, INSTRUCTION_BYTES};
use crate::extension::Call;
use crate::instruction::Instruction;

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;

/// One of the numbers of a geometry. Each is a power of two, so no stuck bit turns it into another.
#[derive(Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its key in a geometry's text.
    pub key: &'static str,
    /// The register, or the field of one, that reports it.
    pub register: &'static str,
    /// The property of the NPU's device-tree node that promises it.
    pub property: &'static str,
    /// Its lowest value.
    pub min: u32,
    /// Its highest value.
    pub max: u32,
}

/// The numbers of a geometry, in the order of [`Geometry::values`].
#[rustfmt::skip]
pub const PARAMETERS: &[Parameter; 5] = &[
    Parameter { key: "tile", register: "GEOMETRY.TILE", property: "firstlight,tile", min: 4, max: 32 },
    Parameter { key: "tiles", register: "GEOMETRY.TILES_PER_CYCLE", property: "firstlight,tiles-per-cycle", min: 1, max: 4 },
    Parameter { key: "banks", register: "GEOMETRY.SRAM_BANKS", property: "firstlight,sram-banks", min: 4, max: 32 },
    Parameter { key: "sram", register: "SRAM_BYTES", property: "firstlight,sram-bytes", min: 128 * KIB, max: 8 * MIB },
    Parameter { key: "iccm", register: "ICCM_BYTES", property: "firstlight,iccm-bytes", min: 8 * KIB, max: 512 * KIB },
];

/// The size of an NPU's MAC array and of its memories, and which instructions it has. Each size is one
/// that its [`Parameter`] allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    tile: u32,
    tiles_per_cycle: u32,
    sram_banks: u32,
    sram_bytes: u32,
    iccm_bytes: u32,
    minor_version: u32,
}

/// A number that no geometry has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{} must be a power of two from {} to {}, not {}",
    parameter.key, short(parameter.min), short(parameter.max), short(*value)
)]
pub struct BadValue {
    /// Which of the numbers it is.
    pub parameter: &'static Parameter,
    /// The number.
    pub value: u32,
}

/// Text that is no geometry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum BadText {
    #[error(
        "expected default or small, or KEY=NUMBER for any of tile, tiles, banks, sram and iccm, \
         as in small,banks=8,sram=256K. hsi=1.0 leaves out the later instructions"
    )]
    Syntax,
    #[error("{0} is given twice")]
    Twice(&'static str),
    #[error(transparent)]
    Value(#[from] BadValue),
}

/// Why a job does not fit an NPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Misfit {
    #[error(
        "it has {instructions} instructions, more than the {holds} instructions that ICCM holds"
    )]
    Iccm { instructions: usize, holds: usize },
    #[error("instruction {index} ({mnemonic}) needs {needs} bytes of SRAM, and the NPU has {has}")]
    Sram { index: usize, mnemonic: &'static str, needs: u64, has: u32 },
    #[error("instruction {index} ({mnemonic}) needs HSI 1.{needs}, and the NPU has 1.{has}")]
    Version { index: usize, mnemonic: &'static str, needs: u32, has: u32 },
}

impl Geometry {
    /// That of an NPU about which nothing else is said.
    pub const DEFAULT: Self = Self {
        tile: 16,
        tiles_per_cycle: 2,
        sram_banks: 16,
        sram_bytes: 2 * MIB,
        iccm_bytes: 64 * KIB,
        minor_version: VERSION_MINOR,
    };
    /// One 8×8×8 tile, and 128 KiB of SRAM.
    pub const SMALL: Self =
        Self { tile: 8, tiles_per_cycle: 1, sram_bytes: 128 * KIB, ..Self::DEFAULT };
    /// Every number at its highest.
    pub const LARGEST: Self = {
        let [a, b, c, d, e] = PARAMETERS;
        Self::unchecked([a.max, b.max, c.max, d.max, e.max])
    };

    const fn unchecked(
        [tile, tiles_per_cycle, sram_banks, sram_bytes, iccm_bytes]: [u32; 5],
    ) -> Self {
        Self {
            tile,
            tiles_per_cycle,
            sram_banks,
            sram_bytes,
            iccm_bytes,
            minor_version: VERSION_MINOR,
        }
    }

    /// From a value for each of the [`PARAMETERS`].
    pub fn new(values: [u32; 5]) -> Result<Self, BadValue> {
        for (parameter, value) in PARAMETERS.iter().zip(values) {
            if !value.is_power_of_two() || !(parameter.min..=parameter.max).contains(&value) {
                return Err(BadValue { parameter, value });
            }
        }
        Ok(Self::unchecked(values))
    }

    /// Its value for each of the [`PARAMETERS`].
    pub const fn values(self) -> [u32; 5] {
        [self.tile, self.tiles_per_cycle, self.sram_banks, self.sram_bytes, self.iccm_bytes]
    }

    /// The same sizes in an NPU that follows this minor version of the contract. A later one than
    /// this crate knows has all its instructions.
    pub fn with_minor_version(self, minor: u32) -> Self {
        Self { minor_version: minor.min(VERSION_MINOR), ..self }
    }

    /// The minor version of the contract whose instructions it has.
    pub const fn minor_version(self) -> u32 {
        self.minor_version
    }

    /// The rows, columns and depth of one tile of the MAC array.
    pub const fn tile(self) -> u32 {
        self.tile
    }

    /// How many tiles the array multiplies in a cycle.
    pub const fn tiles_per_cycle(self) -> u32 {
        self.tiles_per_cycle
    }

    /// The array's peak, in multiply-accumulates a cycle.
    pub const fn peak_macs(self) -> u32 {
        self.tile.pow(3) * self.tiles_per_cycle
    }

    /// How many equal, contiguous banks the SRAM has.
    pub const fn sram_banks(self) -> u32 {
        self.sram_banks
    }

    /// The size of the SRAM.
    pub const fn sram_bytes(self) -> u32 {
        self.sram_bytes
    }

    /// The size of one bank of it.
    pub const fn bank_bytes(self) -> u32 {
        self.sram_bytes / self.sram_banks
    }

    /// The size of the instruction memory.
    pub const fn iccm_bytes(self) -> u32 {
        self.iccm_bytes
    }

    /// How many instructions that holds.
    pub const fn iccm_instructions(self) -> usize {
        self.iccm_bytes as usize / INSTRUCTION_BYTES
    }

    /// Whether a job fits ICCM, and each of its instructions SRAM. One that does gives the same
    /// results on every geometry. Whatever else is wrong with it is left to the NPU.
    pub fn check_job(self, job: &[Encoded]) -> Result<(), Misfit> {
        self.check_length(job.len())?;
        job.iter().enumerate().try_for_each(|(index, it)| self.check_instruction(index, it))
    }

    /// Whether this many instructions fit ICCM.
    pub fn check_length(self, instructions: usize) -> Result<(), Misfit> {
        let holds = self.iccm_instructions();
        if instructions <= holds { Ok(()) } else { Err(Misfit::Iccm { instructions, holds }) }
    }

    /// Whether the NPU has a job's instruction, which has this index, and its operands fit SRAM.
    pub fn check_instruction(self, index: usize, encoded: &Encoded) -> Result<(), Misfit> {
        let (mnemonic, needs) = if let Some(call) = Call::decode(encoded) {
            let used = call.buffers.into_iter().filter(|buffer| buffer.size != 0);
            ("extension", used.map(|buffer| u64::from(buffer.address + buffer.size)).max())
        } else if let Ok(Instruction { operation, .. }) = Instruction::decode(encoded) {
            let (mnemonic, needs, has) =
                (operation.opcode().mnemonic, operation.since(), self.minor_version);
            if needs > has {
                return Err(Misfit::Version { index, mnemonic, needs, has });
            }
            let ends = operation.sram_operands().into_iter().map(|it| it.footprint.span().end);
            (mnemonic, ends.max())
        } else {
            return Ok(());
        };
        let has = self.sram_bytes;
        match needs {
            Some(needs) if needs > has.into() => Err(Misfit::Sram { index, mnemonic, needs, has }),
            _ => Ok(()),
        }
    }
}

impl Default for Geometry {
    fn default() -> Self {
        Self::DEFAULT
    }
}

const UNITS: [(char, u32); 2] = [('M', MIB), ('K', KIB)];

/// A number as a geometry's text has it, with the largest unit that divides it.
pub fn short(value: u32) -> impl fmt::Display {
    let unit = UNITS.into_iter().find(|&(_, unit)| value != 0 && value.is_multiple_of(unit));
    fmt::from_fn(move |f| match unit {
        Some((letter, unit)) => write!(f, "{}{letter}", value / unit),
        None => write!(f, "{value}"),
    })
}

fn number(text: &str) -> Option<u32> {
    let with_unit = |(letter, unit)| Some((text.strip_suffix(letter)?, unit));
    let (digits, unit) = UNITS.into_iter().find_map(with_unit).unwrap_or((text, 1));
    digits.parse::<u32>().ok()?.checked_mul(unit)
}

/// Every number, as in `tile=16,tiles=2,banks=16,sram=2M,iccm=64K`.
impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        PARAMETERS.iter().zip(self.values()).enumerate().try_for_each(|(index, (it, value))| {
            write!(f, "{}{}={}", if index == 0 { "" } else { "," }, it.key, short(value))
        })?;
        match self.minor_version {
            VERSION_MINOR => Ok(()),
            earlier => write!(f, ",hsi=1.{earlier}"),
        }
    }
}

/// A name, or the numbers that differ from the default's, or a name and those that differ from it.
impl FromStr for Geometry {
    type Err = BadText;

    fn from_str(text: &str) -> Result<Self, BadText> {
        let mut words = text.split(',').peekable();
        let name = words.next_if(|word| ["default", "small"].contains(word));
        let mut values = if name == Some("small") { Self::SMALL } else { Self::DEFAULT }.values();
        let (mut given, mut minor) = ([false; PARAMETERS.len()], None);
        for word in words {
            let (key, value) = word.split_once('=').ok_or(BadText::Syntax)?;
            if key == "hsi" {
                let number = ["1.0", "1.1"].into_iter().zip(0..).find(|it| it.0 == value);
                match minor.replace(number.ok_or(BadText::Syntax)?.1) {
                    None => continue,
                    Some(_) => return Err(BadText::Twice("hsi")),
                }
            }
            let index = PARAMETERS.iter().position(|it| it.key == key).ok_or(BadText::Syntax)?;
            if core::mem::replace(&mut given[index], true) {
                return Err(BadText::Twice(PARAMETERS[index].key));
            }
            values[index] = number(value).ok_or(BadText::Syntax)?;
        }
        Ok(Self::new(values)?.with_minor_version(minor.unwrap_or(VERSION_MINOR)))
    }
}
