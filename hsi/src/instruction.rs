//! The NPU's instructions. Each has one size, and carries no state to the next.

use core::fmt;
use core::ops::RangeInclusive;

use crate::encoding::operands;
pub use crate::encoding::{Encoded, Field, INSTRUCTION_BYTES, OutOfRange};
use crate::fault::FaultCode;
use crate::{LAST_EVENT, REGIONS};

/// Opcodes that this contract will never use, kept for extensions.
pub const EXTENSION_OPCODES: RangeInclusive<u8> = 0x80..=0xfe;

const U16: u32 = 0xffff;
const U24: u32 = 0xff_ffff;
#[expect(clippy::cast_possible_truncation, reason = "a small constant")]
const LAST_REGION: u32 = REGIONS as u32 - 1;

operands! {
    /// How an instruction keeps in step with the other engines.
    Events {
        /// The event that is set when the instruction has finished; 0 for none.
        signal @ 2 + 2 in (0..=LAST_EVENT) = 0,
        /// An event that must be set before it starts; 0 for none.
        wait @ 4 + 2 in (0..=LAST_EVENT) = 0,
        /// A second such event.
        wait2 @ 6 + 2 in (0..=LAST_EVENT) = 0,
        /// A third such event.
        wait3 @ 8 + 2 in (0..=LAST_EVENT) = 0,
    }
}

operands! {
    /// A DMA transfer: a run of bytes, repeated over up to three strided dimensions.
    Transfer {
        /// The region of system memory.
        region @ 10 + 1 in (0..=LAST_REGION),
        /// Where the first run starts in the region.
        offset @ 11 + 4 in (0..=u32::MAX) = 0,
        /// Where the first run starts in SRAM.
        sram @ 15 + 3 in (0..=U24),
        /// The length of a run.
        bytes @ 18 + 3 in (1..=U24),
        /// How many runs the innermost dimension, x, has.
        x @ 21 + 2 in (1..=U16) = 1,
        /// The length of the middle dimension.
        y @ 23 + 2 in (1..=U16) = 1,
        /// The length of the outermost dimension.
        z @ 25 + 2 in (1..=U16) = 1,
        /// The step along x in the region, in bytes.
        ddr_x @ 27 + 4 in (0..=u32::MAX) = 0,
        /// The step along y in the region.
        ddr_y @ 31 + 4 in (0..=u32::MAX) = 0,
        /// The step along z in the region.
        ddr_z @ 35 + 4 in (0..=u32::MAX) = 0,
        /// The step along x in SRAM.
        sram_x @ 39 + 3 in (0..=U24) = 0,
        /// The step along y in SRAM.
        sram_y @ 42 + 3 in (0..=U24) = 0,
        /// The step along z in SRAM.
        sram_z @ 45 + 3 in (0..=U24) = 0,
    }
}

operands! {
    /// A matrix product in SRAM: C = start + A B, for INT8 A and B, and INT32 C.
    Matmul {
        /// The address of A.
        a @ 10 + 3 in (0..=U24),
        /// The address of B.
        b @ 13 + 3 in (0..=U24),
        /// The address of C.
        c @ 16 + 3 in (0..=U24),
        /// The rows of A and C.
        m @ 19 + 2 in (1..=U16),
        /// The columns of B and C.
        n @ 21 + 2 in (1..=U16),
        /// The columns of A, and the rows of B.
        k @ 23 + 2 in (1..=U16),
        /// The bytes from one stored row of A to the next.
        a_stride @ 25 + 3 in (0..=U24),
        /// The bytes from one row of B to the next.
        b_stride @ 28 + 3 in (0..=U24),
        /// The bytes from one row of C to the next.
        c_stride @ 31 + 3 in (0..=U24),
        /// 1 if A is stored transposed, as k rows of m.
        transpose @ 34 + 1 in (0..=1) = 0,
        /// 1 to start each sum from the element of C, 0 to start it from `init`.
        accumulate @ 35 + 1 in (0..=1) = 0,
        /// A signed 32-bit immediate: where each sum starts.
        init @ 36 + 4 in (0..=u32::MAX) = 0,
    }
}

/// An engine works through its own instructions in program order, beside the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Moves system memory into SRAM.
    Load,
    /// Multiplies matrices.
    Matrix,
    /// Works on each element of a tensor.
    Vector,
    /// Moves SRAM out to system memory.
    Store,
}

impl Engine {
    /// Every engine, in the order of the `ENGINE` registers.
    pub const ALL: [Self; 4] = [Self::Load, Self::Matrix, Self::Vector, Self::Store];
}

/// What the assembler and the manual know about one opcode.
#[derive(Debug)]
pub struct Opcode {
    /// Its name in assembly.
    pub mnemonic: &'static str,
    /// The instruction's first byte.
    pub code: u8,
    /// The engine that runs it.
    pub engine: Engine,
    /// Its operands, besides the [`Events`].
    pub operands: &'static [Field],
}

impl Opcode {
    /// All of its fields.
    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.operands.iter().chain(Events::FIELDS)
    }
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident($group:ident) = $code:literal, $mnemonic:literal, $engine:ident;)*) => {
        /// What an instruction does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Operation {
            $($(#[$doc])* $name($group),)*
        }

        /// Every opcode.
        pub const OPCODES: &[Opcode] = &[$(operations!(@opcode $group $code $mnemonic $engine)),*];

        impl Operation {
            /// Its opcode.
            pub fn opcode(&self) -> &'static Opcode {
                match self {
                    $(Self::$name(_) => &operations!(@opcode $group $code $mnemonic $engine),)*
                }
            }

            fn put(&self, encoded: &mut Encoded) -> Result<(), OutOfRange> {
                match self {
                    $(Self::$name(operands) => operands.put(encoded),)*
                }
            }

            fn get(encoded: &Encoded) -> Option<Self> {
                match encoded[0] {
                    $($code => Some(Self::$name($group::get(encoded))),)*
                    _ => None,
                }
            }
        }
    };
    (@opcode $group:ident $code:literal $mnemonic:literal $engine:ident) => {
        Opcode { mnemonic: $mnemonic, code: $code, engine: Engine::$engine, operands: $group::FIELDS }
    };
}

operations! {
    /// Copies from a region to SRAM.
    Load(Transfer) = 0x01, "load", Load;
    /// Copies from SRAM to a region.
    Store(Transfer) = 0x02, "store", Store;
    /// Multiplies two matrices.
    Matmul(Matmul) = 0x10, "matmul", Matrix;
}

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// What it does.
    pub operation: Operation,
    /// What it waits for and signals.
    pub events: Events,
}

impl Events {
    /// The events that it waits for.
    pub fn waits(&self) -> impl Iterator<Item = u32> + use<> {
        let waits = [self.wait, self.wait2, self.wait3];
        waits.into_iter().filter(|&event| event != 0)
    }
}

impl Instruction {
    /// The instruction as it lies in ICCM.
    pub fn encode(&self) -> Result<Encoded, OutOfRange> {
        let mut encoded = [0; INSTRUCTION_BYTES];
        encoded[0] = self.operation.opcode().code;
        self.operation.put(&mut encoded)?;
        self.events.put(&mut encoded)?;
        Ok(encoded)
    }

    /// Reads an instruction, or gives the fault that the device latches for it.
    pub fn decode(encoded: &Encoded) -> Result<Self, FaultCode> {
        let instruction = Self {
            operation: Operation::get(encoded).ok_or(FaultCode::Opcode)?,
            events: Events::get(encoded),
        };
        // Encoding checks every range, and leaves every reserved byte 0.
        match instruction.encode() {
            Ok(again) if again == *encoded => Ok(instruction),
            _ => Err(FaultCode::Operand),
        }
    }
}

/// The instruction in assembly.
impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let opcode = self.operation.opcode();
        f.write_str(opcode.mnemonic)?;
        match self.encode() {
            Ok(encoded) => opcode
                .fields()
                .map(|field| (field, field.get(&encoded)))
                .filter(|(field, value)| field.default != Some(*value))
                .try_for_each(|(field, value)| write!(f, " {}={value}", field.name)),
            Err(error) => write!(f, " ; {error}"),
        }
    }
}
