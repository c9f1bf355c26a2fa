//! Custom instructions: the encoding that they share, and their self-test vectors as a device gives them.

use core::fmt;

use crate::encoding::{Encoded, Field, INSTRUCTION_BYTES, OutOfRange, operands};
use crate::instruction::{EXTENSION_OPCODES, Events};
use crate::operands::{I32, U24};

/// How many ranges of SRAM an instruction can name.
pub const BUFFERS: usize = 4;
/// How many INT32 parameters it can have.
pub const PARAMETERS: usize = 7;
/// The longest name of an extension or a vector.
pub const NAME_BYTES: usize = 32;
/// How many extensions an NPU can have.
pub const MAX_EXTENSIONS: u8 = *EXTENSION_OPCODES.end() - *EXTENSION_OPCODES.start() + 1;
/// The most that one extension's vectors take.
pub const MAX_VECTOR_BYTES: usize = 1 << 20;

operands! {
    /// The operands of any extension, which gives names of its own to those that it uses.
    Operands {
        /// The address of buffer 0.
        address0: u32 [10 + 3] in (0..=U24),
        /// Its size.
        size0: u32 [13 + 3] in (0..=U24),
        /// The address of buffer 1.
        address1: u32 [16 + 3] in (0..=U24),
        /// Its size.
        size1: u32 [19 + 3] in (0..=U24),
        /// The address of buffer 2.
        address2: u32 [22 + 3] in (0..=U24),
        /// Its size.
        size2: u32 [25 + 3] in (0..=U24),
        /// The address of buffer 3.
        address3: u32 [28 + 3] in (0..=U24),
        /// Its size.
        size3: u32 [31 + 3] in (0..=U24),
        /// Parameter 0.
        parameter0: i32 [34 + 4] in (I32),
        /// Parameter 1.
        parameter1: i32 [38 + 4] in (I32),
        /// Parameter 2.
        parameter2: i32 [42 + 4] in (I32),
        /// Parameter 3.
        parameter3: i32 [46 + 4] in (I32),
        /// Parameter 4.
        parameter4: i32 [50 + 4] in (I32),
        /// Parameter 5.
        parameter5: i32 [54 + 4] in (I32),
        /// Parameter 6.
        parameter6: i32 [58 + 4] in (I32),
        /// The XOR of the UUID's eight big-endian halfwords. The assembler fills it in.
        tag: u32 [62 + 2] in (0..=0xffff),
    }
}

/// Identifies an extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uuid(pub u128);

impl Uuid {
    /// A hash that each of its instructions has, so that none runs on another extension with the same opcode.
    pub fn tag(self) -> u16 {
        let bytes = self.0.to_be_bytes();
        bytes.as_chunks().0.iter().fold(0, |tag, half| tag ^ u16::from_be_bytes(*half))
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |low: u32, bits: u32| self.0 >> low & ((1 << bits) - 1);
        write!(f, "{:08x}-{:04x}-{:04x}-", part(96, 32), part(80, 16), part(64, 16))?;
        write!(f, "{:04x}-{:012x}", part(48, 16), part(0, 48))
    }
}

/// How an instruction uses a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Its address and size are 0.
    Unused,
    /// The NPU reads it.
    Read,
    /// The NPU writes it.
    Write,
    /// The CPU half of a hybrid writes it.
    CpuWrite,
}

impl Access {
    /// From its number in `ACCESS`, and in a descriptor.
    pub fn from_code(code: u32) -> Option<Self> {
        [Self::Unused, Self::Read, Self::Write, Self::CpuWrite].get(code as usize).copied()
    }
}

/// Where one of an extension's buffers lies. A buffer of size 0 is unused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SramBuffer {
    /// Its address in SRAM.
    pub address: u32,
    /// Its size in bytes.
    pub size: u32,
}

/// One instruction of an extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The extension's place in the NPU's list.
    pub slot: u8,
    /// Its [`Uuid::tag`].
    pub tag: u16,
    /// Its buffers.
    pub buffers: [SramBuffer; BUFFERS],
    /// Its parameters.
    pub parameters: [i32; PARAMETERS],
    /// What it waits for and signals.
    pub events: Events,
}

impl Call {
    /// Reads an instruction, if it has an extension's opcode. It does not check the operands.
    pub fn decode(encoded: &Encoded) -> Option<Self> {
        let o = Operands::get(encoded);
        EXTENSION_OPCODES.contains(&encoded[0]).then(|| Self {
            slot: encoded[0] - EXTENSION_OPCODES.start(),
            tag: o.tag.try_into().expect("it has two bytes"),
            buffers: [
                SramBuffer { address: o.address0, size: o.size0 },
                SramBuffer { address: o.address1, size: o.size1 },
                SramBuffer { address: o.address2, size: o.size2 },
                SramBuffer { address: o.address3, size: o.size3 },
            ],
            parameters: [
                o.parameter0,
                o.parameter1,
                o.parameter2,
                o.parameter3,
                o.parameter4,
                o.parameter5,
                o.parameter6,
            ],
            events: Events::get(encoded),
        })
    }

    /// The instruction as it lies in ICCM.
    pub fn encode(&self) -> Result<Encoded, OutOfRange> {
        let mut encoded = [0; INSTRUCTION_BYTES];
        encoded[0] = EXTENSION_OPCODES.start().saturating_add(self.slot);
        let [address0, address1, address2, address3] = self.buffers.map(|it| it.address);
        let [size0, size1, size2, size3] = self.buffers.map(|it| it.size);
        let [parameter0, parameter1, parameter2, parameter3, parameter4, parameter5, parameter6] =
            self.parameters;
        let tag = self.tag.into();
        #[rustfmt::skip]
        let operands = Operands {
            address0, size0, address1, size1, address2, size2, address3, size3,
            parameter0, parameter1, parameter2, parameter3, parameter4, parameter5, parameter6, tag,
        };
        operands.put(&mut encoded)?;
        self.events.put(&mut encoded)?;
        Ok(encoded)
    }
}

/// A name that is padded with NULs, if it is text.
pub fn unpadded(name: &[u8; NAME_BYTES]) -> Option<&str> {
    str::from_utf8(name.split(|&byte| byte == 0).next()?).ok()
}

/// A self-test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector<'a> {
    /// Up to [`NAME_BYTES`] long.
    pub name: &'a str,
    /// The fault code that it has to end with, or 0.
    pub code: u32,
    /// Its parameters.
    pub parameters: [i32; PARAMETERS],
    /// What each input holds, and what each output has to hold afterwards.
    pub buffers: [&'a [u8]; BUFFERS],
    /// What each output holds beforehand, unless this is empty.
    pub initial: [&'a [u8]; BUFFERS],
}

impl<'a> Vector<'a> {
    /// Gives its bytes to `put`: the padded name, then as 32-bit words the code, the parameters and the
    /// sizes of `buffers` and `initial`, then those. Each has less than 4 GiB.
    pub fn write(&self, mut put: impl FnMut(&[u8])) {
        put(self.name.as_bytes());
        put(&[0; NAME_BYTES][self.name.len()..]);
        put(&self.code.to_le_bytes());
        put(self.parameters.map(i32::to_le_bytes).as_flattened());
        let all = || self.buffers.into_iter().chain(self.initial);
        all().for_each(|buffer| put(&buffer.len().to_le_bytes()[..4]));
        all().for_each(put);
    }

    /// Takes one from the front of `bytes`, unless they are damaged.
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let (name, rest) = bytes.split_first_chunk()?;
        let (words, mut rest) = rest.split_at_checked(4 * (1 + PARAMETERS + 2 * BUFFERS))?;
        let (words, mut lists) = (words.as_chunks().0, [[&[][..]; BUFFERS]; 2]);
        for (buffer, size) in lists.as_flattened_mut().iter_mut().zip(&words[1 + PARAMETERS..]) {
            *buffer = rest.split_off(..u32::from_le_bytes(*size) as usize)?;
        }
        *bytes = rest;
        let [buffers, initial] = lists;
        if initial.iter().zip(buffers).any(|(initial, buffer)| initial.len() > buffer.len()) {
            return None;
        }
        Some(Self {
            name: unpadded(name)?,
            code: u32::from_le_bytes(words[0]),
            parameters: core::array::from_fn(|index| i32::from_le_bytes(words[1 + index])),
            buffers,
            initial,
        })
    }
}
