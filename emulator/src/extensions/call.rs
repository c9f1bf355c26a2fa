//! One execution. The library works on guarded copies of its operands, never on SRAM itself.

use firstlight_extension::abi::{ALIGNMENT, FlBuffer, FlCall};
use firstlight_hsi::extension::{Access, Call, SramBuffer};
use firstlight_hsi::fault::FaultCode;

use super::Extension;
use crate::ram::Ram;

const GUARD: u8 = 0xd6;

/// Aligned bytes, with a guard of at least 64 more on each side.
struct Guarded {
    bytes: Vec<u8>,
    start: usize,
    size: usize,
}

impl Guarded {
    fn new(contents: &[u8]) -> Self {
        let (mut bytes, size) = (vec![GUARD; contents.len() + 3 * ALIGNMENT], contents.len());
        let start = ALIGNMENT + bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        bytes[start..][..size].copy_from_slice(contents);
        Self { bytes, start, size }
    }

    fn lend(&mut self) -> FlBuffer {
        FlBuffer { data: self.bytes.as_mut_ptr().wrapping_add(self.start), size: self.size }
    }

    /// Its contents, unless a guard has changed.
    fn contents(&self) -> Result<&[u8], FaultCode> {
        let (before, rest) = self.bytes.split_at(self.start);
        let (contents, after) = rest.split_at(self.size);
        before
            .iter()
            .chain(after)
            .all(|&byte| byte == GUARD)
            .then_some(contents)
            .ok_or(FaultCode::Defective)
    }
}

/// How long an instruction takes, and what it writes when it finishes.
pub(crate) struct Results {
    pub cycles: u64,
    pub writes: Vec<SramWrite>,
}

pub(crate) struct SramWrite {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Extension {
    /// Verifies and executes an instruction whose buffers lie inside SRAM.
    pub(crate) fn run(&self, call: &Call, sram: &Ram) -> Result<Results, FaultCode> {
        let mut buffers = call.buffers.map(|SramBuffer { address, size }| {
            Guarded::new(if size == 0 { &[] } else { sram.bytes(address.into(), size as usize) })
        });
        let mut context = Guarded::new(&vec![0; self.needs.context as usize]);
        let operands = FlCall {
            buffers: buffers.each_mut().map(Guarded::lend),
            parameters: call.parameters,
            context: context.lend().data.cast(),
        };
        // SAFETY: the operands are as the header promises, and the library is trusted to keep to them.
        match unsafe { (self.verify)(&operands) }.cast_unsigned() {
            0 => {}
            code if code == FaultCode::Invalid as u32 => return Err(FaultCode::Invalid),
            code if code == FaultCode::Overflow as u32 => return Err(FaultCode::Overflow),
            _ => return Err(FaultCode::Defective),
        }
        // SAFETY: as above, and `verify` has accepted them.
        let cycles = unsafe { (self.cycles)(&operands) };
        if cycles > self.needs.cycles.into() {
            return Err(if cycles == u64::MAX { FaultCode::Defective } else { FaultCode::Quota });
        }
        // SAFETY: likewise.
        if unsafe { (self.execute)(&operands) } != 0 {
            return Err(FaultCode::Defective);
        }
        context.contents()?;
        let mut writes = Vec::new();
        for ((buffer, SramBuffer { address, size }), access) in
            buffers.iter().zip(call.buffers).zip(self.access)
        {
            let contents = buffer.contents()?;
            writes.extend(
                (access == Access::Write && size != 0)
                    .then(|| SramWrite { address: address.into(), bytes: contents.to_vec() }),
            );
        }
        Ok(Results { cycles: cycles.max(1), writes })
    }
}
