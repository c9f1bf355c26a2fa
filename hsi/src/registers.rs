//! The registers of the SoC's blocks. A register answers only to an aligned access of its own
//! size; anything else is a bus error.

#![allow(missing_docs, reason = "register_bitfields! makes items that cannot be documented")]

pub mod clocks;
pub mod ddr;
pub mod ecc;
pub mod extensions;
pub mod npu;
pub mod power;
pub mod traffic;
pub mod watchdog;

use tock_registers::debug::RegisterDebugInfo;

/// One register, or one array of sub-blocks, as the manual lists it.
#[derive(Debug)]
pub struct Register {
    /// Its name.
    pub name: &'static str,
    /// Where it is in its block.
    pub offset: usize,
    /// What it is for.
    pub meaning: &'static str,
    /// What it is made of.
    pub shape: Shape,
}

/// Calls its argument with the name, lowest bit and width of each field of a register.
pub type Fields = fn(&mut dyn FnMut(&'static str, usize, u32));

/// What a [`Register`] is made of.
#[derive(Debug)]
pub enum Shape {
    /// A single register.
    Word {
        /// Its size.
        bytes: usize,
        /// `ReadOnly`, `ReadWrite` or `WriteOnly`.
        access: &'static str,
        /// Its fields, if it is more than one number.
        fields: Option<Fields>,
    },
    /// Equal sub-blocks, one after another.
    Array {
        /// How many there are.
        count: usize,
        /// The size of each.
        stride: usize,
        /// The registers of each.
        registers: &'static [Register],
    },
}

/// The register that an offset falls on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// One that is in no array, by its offset.
    Single(usize),
    /// One in an array of sub-blocks.
    Element {
        /// The array's offset in the block.
        array: usize,
        /// The sub-block's index in the array.
        index: usize,
        /// The register's offset in the sub-block.
        register: usize,
    },
}

/// Finds the register of `size` bytes at `offset` in a block with these `registers`.
pub fn locate(registers: &[Register], offset: usize, size: usize) -> Option<Place> {
    let register = registers.iter().rfind(|register| register.offset <= offset)?;
    let within = offset - register.offset;
    match register.shape {
        Shape::Word { bytes, .. } => {
            (within == 0 && size == bytes).then_some(Place::Single(offset))
        }
        Shape::Array { count, stride, registers } => {
            let (index, inner) = (within / stride, within % stride);
            locate(registers, inner, size)?;
            (index < count).then_some(Place::Element {
                array: register.offset,
                index,
                register: inner,
            })
        }
    }
}

fn fields_of<R: RegisterDebugInfo<u32> + 'static>(each: &mut dyn FnMut(&'static str, usize, u32)) {
    for (name, field) in R::field_names().iter().zip(R::fields()) {
        each(name, field.shift, field.mask.count_ones());
    }
}

/// Defines a `tock-registers` block, with each register's offset as a constant of the same name,
/// and their description as `REGISTERS`.
macro_rules! block {
    (
        $(#[$attribute:meta])*
        $block:ident [$size:literal] {$(
            $(#[doc = $meaning:literal])+
            $offset:literal $name:ident: $access:ident<$word:ty $(, $fields:ident)?>,
        )*}
        $(arrays {$(
            $(#[doc = $array_meaning:literal])+
            $array_offset:literal $array:ident: [$element:ident; $count:expr],
        )*})?
    ) => {
        tock_registers::register_structs! {
            $(#[$attribute])*
            #[allow(non_snake_case)]
            pub $block {
                $(
                    $(#[doc = $meaning])+
                    ($offset => pub $name: tock_registers::registers::$access<$word $(, $fields::Register)?>),
                )*
                $($($(#[doc = $array_meaning])+ ($array_offset => pub $array: [$element; $count]),)*)?
                ($size => @END),
            }
        }

        impl $block {
            $(pub const $name: usize = $offset;)*
            $($(pub const $array: usize = $array_offset;)*)?

            /// Its registers, in the order of their offsets.
            pub const REGISTERS: &[super::Register] = &[
                $(super::Register {
                    name: stringify!($name),
                    offset: $offset,
                    meaning: concat!($($meaning),+).trim_ascii(),
                    shape: super::Shape::Word {
                        bytes: size_of::<$word>(),
                        access: stringify!($access),
                        fields: block!(@fields $($fields)?),
                    },
                },)*
                $($(super::Register {
                    name: stringify!($array),
                    offset: $array_offset,
                    meaning: concat!($($array_meaning),+).trim_ascii(),
                    shape: super::Shape::Array {
                        count: $count,
                        stride: size_of::<$element>(),
                        registers: $element::REGISTERS,
                    },
                },)*)?
            ];
        }
    };
    (@fields) => { None };
    (@fields $fields:ident) => { Some(super::fields_of::<$fields::Register>) };
}
use block;
