//! The rules that one instruction can break by itself, besides the range of each operand. The
//! assembler reports them in words, and the emulated NPU latches their fault codes.

use crate::Geometry;
use crate::encoding::Encoded;
use crate::extension::{Call, Operands, SramBuffer};
use crate::fault::FaultCode;
use crate::footprint::Footprint;
use crate::instruction::{Events, Matmul, Opcode, Operation, Transfer};

const MAX_RUNS: u64 = 1 << 16;
const MAX_MACS: u64 = 1 << 31;
/// The most terms whose sum always fits 32 bits.
const MAX_TERMS: u64 = (1 << 17) - 1;
const MAX_VECTOR_ELEMENTS: u64 = 1 << 26;
/// The most that a transfer moves, and that B has, unless SRAM is larger than this.
const MAX_BYTES: u32 = 2 << 20;
/// `REGION[n].SIZE` has 32 bits.
const MAX_REGION_BYTES: u64 = u32::MAX as u64;

/// A broken rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Violation {
    #[error("{operand} must be a multiple of 4, not {value}, since C's elements are INT32")]
    Misaligned { operand: &'static str, value: u32 },
    #[error(
        "c_stride must be at least 4 * n, which is {row_bytes}, not {stride}: the rows of C may not overlap"
    )]
    RowsOverlap { stride: u32, row_bytes: u32 },
    #[error("{operand} must be 0 in a store: only a load may pad")]
    PaddedStore { operand: &'static str },
    #[error("{quantity} must be at most {limit}, not {found}")]
    TooLarge { operand: &'static str, quantity: &'static str, limit: u64, found: u64 },
    #[error("the bytes at {operand} reach {last:#x}, past the end of SRAM at {:#x}", sram_bytes - 1)]
    PastSram { operand: &'static str, last: u64, sram_bytes: u32 },
    #[error(
        "the bytes at offset reach {last:#x}, past the end of any region, which has less than 4 GiB"
    )]
    PastRegion { last: u64 },
    #[error("the buffers have {bytes} bytes together, and this extension declares at most {limit}")]
    Quota { bytes: u32, limit: u32 },
    #[error(
        "{operand} must differ from signal: event {event} is set only when this instruction has finished"
    )]
    WaitsForItself { operand: &'static str, event: u32 },
}

impl Violation {
    /// The operand to look at first.
    pub(crate) fn operand(&self) -> Option<&'static str> {
        match *self {
            Self::Misaligned { operand, .. }
            | Self::PaddedStore { operand }
            | Self::TooLarge { operand, .. }
            | Self::PastSram { operand, .. }
            | Self::WaitsForItself { operand, .. } => Some(operand),
            Self::RowsOverlap { .. } => Some("c_stride"),
            Self::PastRegion { .. } => Some("offset"),
            Self::Quota { .. } => None,
        }
    }

    /// The fault that ends a job with such an instruction.
    pub fn code(&self) -> FaultCode {
        match self {
            Self::Misaligned { .. }
            | Self::RowsOverlap { .. }
            | Self::PaddedStore { .. }
            | Self::TooLarge { .. } => FaultCode::Operand,
            Self::PastSram { .. } => FaultCode::SramRange,
            Self::PastRegion { .. } => FaultCode::RegionRange,
            Self::Quota { .. } => FaultCode::Quota,
            Self::WaitsForItself { .. } => FaultCode::Deadlock,
        }
    }
}

type Checked = Result<(), Violation>;

fn at_most(limit: u64, found: u64, operand: &'static str, quantity: &'static str) -> Checked {
    if found <= limit {
        Ok(())
    } else {
        Err(Violation::TooLarge { operand, quantity, limit, found })
    }
}

fn inside_sram(operand: &'static str, footprint: &Footprint, geometry: Geometry) -> Checked {
    let (last, sram_bytes) = (footprint.span().end - 1, geometry.sram_bytes());
    if last >= sram_bytes.into() {
        return Err(Violation::PastSram { operand, last, sram_bytes });
    }
    at_most(MAX_RUNS, footprint.run_count(), operand, "an operand's separate runs of bytes")
}

fn transfer(op: &Transfer, max_bytes: u64) -> Checked {
    let runs = op.padded().map(u64::from).iter().product();
    at_most(MAX_RUNS, runs, "x", "a transfer's runs (x * y * z, with padding)")?;
    let bytes = runs * u64::from(op.bytes + op.tail);
    at_most(max_bytes, bytes, "bytes", "a transfer's size (bytes * x * y * z, with padding)")
}

fn unpadded(op: &Transfer) -> Checked {
    let padding = [
        ("pad", op.pad.unsigned_abs()),
        ("tail", op.tail),
        ("before_x", op.before_x),
        ("after_x", op.after_x),
        ("before_y", op.before_y),
        ("after_y", op.after_y),
    ];
    let given = padding.into_iter().find(|&(_, value)| value != 0);
    given.map_or(Ok(()), |(operand, _)| Err(Violation::PaddedStore { operand }))
}

fn matmul(op: &Matmul, max_bytes: u64) -> Checked {
    for (operand, value) in [("c", op.c), ("c_stride", op.c_stride)] {
        if !value.is_multiple_of(4) {
            return Err(Violation::Misaligned { operand, value });
        }
    }
    if op.rows() > 1 && op.c_stride < 4 * op.n {
        return Err(Violation::RowsOverlap { stride: op.c_stride, row_bytes: 4 * op.n });
    }
    let terms = op.depth().into();
    at_most(MAX_TERMS, terms, "k", "the terms of a sum (k * taps_x * taps_y)")?;
    at_most(
        max_bytes,
        terms * u64::from(op.n),
        "n",
        "the elements of B (n * k * taps_x * taps_y)",
    )?;
    at_most(MAX_MACS, op.macs(), "m", "a matmul's MACs (lines * m * n * k * taps_x * taps_y)")
}

impl Operation {
    /// The rules of sizes, alignment and padding, which the NPU checks before any address.
    pub fn check_shape(&self, geometry: Geometry) -> Checked {
        let max_bytes = MAX_BYTES.max(geometry.sram_bytes()).into();
        match self {
            Self::Load(op) => transfer(op, max_bytes),
            Self::Store(op) => unpadded(op).and_then(|()| transfer(op, max_bytes)),
            Self::Matmul(op) => matmul(op, max_bytes),
            _ => Ok(()),
        }
    }

    /// The rules of where its operands lie in SRAM, and of how much of it is read.
    pub fn check_sram(&self, geometry: Geometry) -> Checked {
        self.sram_operands()
            .iter()
            .try_for_each(|operand| inside_sram(operand.name, &operand.footprint, geometry))?;
        let (operand, quantity) = match self {
            Self::Requant(_) | Self::Combine(_) | Self::Sum(_) => {
                ("rows", "the elements that are read (rows * columns)")
            }
            Self::Softmax(_) => ("rows", "the elements that are read (3 * rows * columns)"),
            Self::Pool(_) => {
                ("channels", "the elements that are read (channels * x * y * taps_x * taps_y)")
            }
            // The others' elements are all in SRAM at once, which has fewer.
            _ => return Ok(()),
        };
        at_most(MAX_VECTOR_ELEMENTS, self.vector_elements(), operand, quantity)
    }

    fn check_any_region(&self) -> Checked {
        let (Self::Load(op) | Self::Store(op)) = self else { return Ok(()) };
        match op.in_region(0).span().end - 1 {
            last @ MAX_REGION_BYTES.. => Err(Violation::PastRegion { last }),
            _ => Ok(()),
        }
    }
}

impl Call {
    /// The rules of the buffers of the extension that has this `opcode`.
    pub fn check(&self, opcode: &Opcode, geometry: Geometry) -> Checked {
        let bytes = self.buffers.iter().map(|buffer| buffer.size).sum();
        if let Some(limit) = opcode.max_sram.filter(|&limit| bytes > limit) {
            return Err(Violation::Quota { bytes, limit });
        }
        let address_fields = Operands::FIELDS.iter().step_by(2);
        for (&SramBuffer { address, size }, generic) in self.buffers.iter().zip(address_fields) {
            let named = opcode.operands.iter().find(|field| field.offset == generic.offset);
            if size != 0 {
                inside_sram(
                    named.unwrap_or(generic).name,
                    &Footprint::contiguous(address, size),
                    geometry,
                )?;
            }
        }
        Ok(())
    }
}

fn events(Events { signal, wait, wait2, wait3 }: Events) -> Checked {
    let waits = [("wait", wait), ("wait2", wait2), ("wait3", wait3)];
    let own = waits.into_iter().find(|&(_, event)| event != 0 && event == signal);
    own.map_or(Ok(()), |(operand, event)| Err(Violation::WaitsForItself { operand, event }))
}

impl Opcode {
    /// Holds one of its instructions, whose operands are in their ranges, to every rule.
    pub(crate) fn check(&self, encoded: &Encoded, geometry: Geometry) -> Checked {
        if let Some(operation) = Operation::get(encoded) {
            operation.check_shape(geometry)?;
            operation.check_any_region()?;
            operation.check_sram(geometry)?;
        } else if let Some(call) = Call::decode(encoded) {
            call.check(self, geometry)?;
        }
        events(Events::get(encoded))
    }
}
