//! The table-driven machinery behind the instruction set: one definition of each instruction gives
//! its type, its encoding, its assembly syntax and its table in the manual.

use core::ops::RangeInclusive;

/// The size of every instruction, in bytes.
pub const INSTRUCTION_BYTES: usize = 64;

/// An instruction as it lies in ICCM.
pub type Encoded = [u8; INSTRUCTION_BYTES];

/// An operand: a little-endian number in whole bytes of an instruction. One that may be negative is
/// in two's complement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name in assembly.
    pub name: &'static str,
    /// Its first byte.
    pub offset: usize,
    /// How many bytes it takes.
    pub bytes: usize,
    /// The values that it may have.
    pub range: RangeInclusive<i64>,
    /// Its value when assembly leaves it out. `None` if it has to be given.
    pub default: Option<i64>,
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
    pub(crate) fn get(&self, encoded: &Encoded) -> i64 {
        let bytes = &encoded[self.offset..][..self.bytes];
        let negative = *self.range.start() < 0 && bytes[self.bytes - 1] >= 0x80;
        let mut value = [if negative { 0xff } else { 0 }; 8];
        value[..self.bytes].copy_from_slice(bytes);
        i64::from_le_bytes(value)
    }

    #[inline]
    pub(crate) fn put(&'static self, encoded: &mut Encoded, value: i64) -> Result<(), OutOfRange> {
        if !self.range.contains(&value) {
            return Err(OutOfRange { field: self, value });
        }
        encoded[self.offset..][..self.bytes].copy_from_slice(&value.to_le_bytes()[..self.bytes]);
        Ok(())
    }
}

/// Defines a group of operands. Each reads `name: type [offset + bytes] in (range)`, then `= default`.
macro_rules! operands {
    (
        $(#[$attribute:meta])*
        $group:ident {$(
            $(#[doc = $meaning:literal])+
            $name:ident: $type:ty [$offset:literal + $bytes:literal] in ($range:expr) $(= $default:literal)?,
        )*}
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $group {
            $($(#[doc = $meaning])+ pub $name: $type,)*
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

            pub(crate) fn put(&self, encoded: &mut Encoded) -> Result<(), OutOfRange> {
                // Without a loop, each field's place and range are constants to the compiler.
                let [$($name),*] = Self::FIELDS else { unreachable!("each operand has a field") };
                $($name.put(encoded, self.$name.into())?;)*
                Ok(())
            }

            pub(crate) fn get(encoded: &Encoded) -> Self {
                Self::from_fn(|field| field.get(encoded))
            }

            fn from_fn(value: impl Fn(&Field) -> i64) -> Self {
                let [$($name),*] = core::array::from_fn(|i| value(&Self::FIELDS[i]));
                Self { $($name: $name.try_into().expect("an operand's bytes fit its type")),* }
            }
        }

        /// What assembly gives to an operand that is left out, and 0 for one that it requires.
        impl Default for $group {
            fn default() -> Self {
                Self::from_fn(|field| field.default.unwrap_or(0))
            }
        }
    };
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
}
pub(crate) use operands;
