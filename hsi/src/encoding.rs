//! The table-driven machinery behind the instruction set: one definition of each instruction gives
//! its type, its encoding, its assembly syntax and its table in the manual.

use core::ops::RangeInclusive;

/// The size of every instruction, in bytes.
pub const INSTRUCTION_BYTES: usize = 64;

/// An instruction as it lies in ICCM.
pub type Encoded = [u8; INSTRUCTION_BYTES];

/// An operand: an unsigned little-endian number in whole bytes of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name in assembly.
    pub name: &'static str,
    /// Its first byte.
    pub offset: usize,
    /// How many bytes it takes.
    pub bytes: usize,
    /// The values that it may have.
    pub range: RangeInclusive<u32>,
    /// Its value when assembly leaves it out. `None` if it has to be given.
    pub default: Option<u32>,
    /// What it means.
    pub meaning: &'static str,
}

/// An operand outside its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} must be from {} to {}, not {value}", field.name, field.range.start(), field.range.end())]
pub struct OutOfRange {
    /// The operand.
    pub field: &'static Field,
    /// Its value.
    pub value: i64,
}

impl Field {
    pub(crate) fn get(&self, encoded: &Encoded) -> u32 {
        let mut value = [0; 4];
        value[..self.bytes].copy_from_slice(&encoded[self.offset..][..self.bytes]);
        u32::from_le_bytes(value)
    }

    pub(crate) fn put(&'static self, encoded: &mut Encoded, value: i64) -> Result<(), OutOfRange> {
        let allowed = u32::try_from(value).ok().filter(|v| self.range.contains(v));
        let bytes = allowed.ok_or(OutOfRange { field: self, value })?.to_le_bytes();
        encoded[self.offset..][..self.bytes].copy_from_slice(&bytes[..self.bytes]);
        Ok(())
    }
}

/// Defines a group of operands. Each reads `name @ offset + bytes in range`, then `= default`.
macro_rules! operands {
    (
        $(#[$attribute:meta])*
        $group:ident {$(
            $(#[doc = $meaning:literal])+
            $name:ident @ $offset:literal + $bytes:literal in ($range:expr) $(= $default:literal)?,
        )*}
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $group {
            $($(#[doc = $meaning])+ pub $name: u32,)*
        }

        impl $group {
            /// The encoding of each operand.
            pub const FIELDS: &[Field] = &[$(Field {
                name: stringify!($name),
                offset: $offset,
                bytes: $bytes,
                range: $range,
                default: operands!(@default $($default)?),
                meaning: concat!($($meaning),+).trim_ascii(),
            }),*];

            fn put(&self, encoded: &mut Encoded) -> Result<(), OutOfRange> {
                let mut operands = Self::FIELDS.iter().zip([$(self.$name),*]);
                operands.try_for_each(|(field, value)| field.put(encoded, value.into()))
            }

            fn get(encoded: &Encoded) -> Self {
                let [$($name),*] = core::array::from_fn(|i| Self::FIELDS[i].get(encoded));
                Self { $($name),* }
            }
        }

        /// What assembly gives to an operand that is left out, and 0 for one that it requires.
        impl Default for $group {
            fn default() -> Self {
                let [$($name),*] = core::array::from_fn(|i| Self::FIELDS[i].default.unwrap_or(0));
                Self { $($name),* }
            }
        }
    };
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
}
pub(crate) use operands;
