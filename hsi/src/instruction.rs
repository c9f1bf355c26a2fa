//! The NPU's instructions. Each has one size, and leaves no state for the next.

use core::ops::RangeInclusive;

pub use crate::encoding::{Encoded, Field, INSTRUCTION_BYTES, OutOfRange};
use crate::fault::FaultCode;
pub use crate::operands::{Add, Events, Lookup, Matmul, Pool, Requant, Transfer};
pub use crate::row_operands::{Combine, Softmax, Sum};

/// Opcodes that this contract will never use, kept for extensions.
pub const EXTENSION_OPCODES: RangeInclusive<u8> = 0x80..=0xfe;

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
    /// For an extension, the most bytes that one instruction's buffers may have together.
    pub max_sram: Option<u32>,
}

impl Opcode {
    /// All of its fields.
    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.operands.iter().chain(Events::FIELDS)
    }

    /// Whether this is one of its instructions, with each operand in range and each reserved byte 0.
    pub fn accepts(&self, encoded: &Encoded) -> bool {
        let mut again = [0; INSTRUCTION_BYTES];
        again[0] = self.code;
        self.fields().all(|field| field.put(&mut again, field.get(encoded)).is_ok())
            && again == *encoded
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

            pub(crate) fn get(encoded: &Encoded) -> Option<Self> {
                match encoded[0] {
                    $($code => Some(Self::$name($group::get(encoded))),)*
                    _ => None,
                }
            }
        }
    };
    (@opcode $group:ident $code:literal $mnemonic:literal $engine:ident) => {
        Opcode { mnemonic: $mnemonic, code: $code, engine: Engine::$engine, operands: $group::FIELDS, max_sram: None }
    };
}

operations! {
    /// Copies from a region to SRAM.
    Load(Transfer) = 0x01, "load", Load;
    /// Copies from SRAM to a region.
    Store(Transfer) = 0x02, "store", Store;
    /// Multiplies two matrices.
    Matmul(Matmul) = 0x10, "matmul", Matrix;
    /// Scales sums to INT8.
    Requant(Requant) = 0x20, "requant", Vector;
    /// Adds two tensors.
    Add(Add) = 0x21, "add", Vector;
    /// Pools windows.
    Pool(Pool) = 0x22, "pool", Vector;
    /// Looks bytes up in a table.
    Lookup(Lookup) = 0x23, "lookup", Vector;
    /// A function of two matrices.
    Combine(Combine) = 0x24, "combine", Vector;
    /// The softmax of each row.
    Softmax(Softmax) = 0x25, "softmax", Vector;
    /// The sum of each row.
    Sum(Sum) = 0x26, "sum", Vector;
}

impl Operation {
    /// The first minor version of the contract that has it.
    pub fn since(&self) -> u32 {
        matches!(self, Self::Combine(_) | Self::Softmax(_) | Self::Sum(_)).into()
    }

    /// How many elements the vector engine reads for it, in all its passes.
    pub fn vector_elements(&self) -> u64 {
        let product = |sides: &[u32]| {
            sides.iter().fold(1_u64, |total, &side| total.saturating_mul(side.into()))
        };
        match self {
            Self::Load(_) | Self::Store(_) | Self::Matmul(_) => 0,
            Self::Requant(Requant { rows, columns, .. })
            | Self::Combine(Combine { rows, columns, .. })
            | Self::Sum(Sum { rows, columns, .. }) => product(&[*rows, *columns]),
            // One pass finds the highest element, one sums the exponentials, and one divides.
            Self::Softmax(op) => product(&[3, op.rows, op.columns]),
            Self::Add(Add { count, .. }) | Self::Lookup(Lookup { count, .. }) => (*count).into(),
            Self::Pool(op) => product(&[op.channels, op.x, op.y, op.taps_x, op.taps_y]),
        }
    }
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
