//! The CPU half of a hybrid extension, which works on the NPU's own SRAM while the job waits.

use alloc::format;
use alloc::string::ToString;
use core::marker::PhantomData;
use core::ptr::with_exposed_provenance_mut as pointer;

use firstlight_hsi::extension::{Access, BUFFERS, Call, PARAMETERS, SramBuffer};
use firstlight_hsi::instruction::Engine;
use tock_registers::interfaces::Readable;

use super::{JobError, Npu};
use crate::dma::Element;
use crate::hal::Result;
use crate::memory::cpu_address;

/// The firmware's part of a hybrid, as [`register_cpu_half!`](crate::register_cpu_half) takes it.
pub struct CpuHalf {
    /// The extension's UUID.
    pub uuid: u128,
    /// Runs after the NPU's half of each instruction. An error ends the job.
    pub run: fn(Handover<'_>) -> Result<()>,
}

#[doc(hidden)]
#[linkme::distributed_slice]
pub static FIRSTLIGHT_CPU_HALVES: [CpuHalf];

/// Adds the [`CpuHalf`](crate::drivers::npu::CpuHalf) of the extension with this UUID to the image.
#[macro_export]
macro_rules! register_cpu_half {
    ($uuid:expr, $run:expr) => {
        const _: () = {
            #[$crate::private::linkme::distributed_slice(
                $crate::drivers::npu::FIRSTLIGHT_CPU_HALVES
            )]
            #[linkme(crate = $crate::private::linkme)]
            static HALF: $crate::drivers::npu::CpuHalf =
                $crate::drivers::npu::CpuHalf { uuid: $uuid, run: $run };
        };
    };
}

/// The operands of the instruction that a job waits at.
pub struct Handover<'a> {
    /// Its buffers, where they lie in SRAM.
    pub buffers: [Shared<'a>; BUFFERS],
    /// Its parameters.
    pub parameters: [i32; PARAMETERS],
}

/// A buffer in SRAM. That is Device memory, which takes only aligned accesses, so it is no slice.
pub struct Shared<'a> {
    start: usize,
    size: usize,
    writable: bool,
    npu: PhantomData<&'a mut Npu>,
}

impl Shared<'_> {
    fn element<T>(&self, index: usize) -> Result<*mut T> {
        let element = pointer::<T>(self.start).wrapping_add(index);
        match index < self.size / size_of::<T>() && element.is_aligned() {
            true => Ok(element),
            false => Err(format!(
                "element {index} is misaligned, or outside its buffer of {} bytes",
                self.size
            )
            .into()),
        }
    }

    /// Reads it as an array of `T`.
    pub fn get<T: Element>(&self, index: usize) -> Result<T> {
        // SAFETY: it is an aligned part of SRAM, which stays mapped, and any bits are a `T`.
        Ok(unsafe { self.element::<T>(index)?.read_volatile() })
    }

    /// Writes it as an array of `T`, unless the extension declares it as read only.
    pub fn set<T: Element>(&mut self, index: usize, value: T) -> Result<()> {
        let element =
            self.writable.then(|| self.element::<T>(index)).ok_or("the buffer is read-only")??;
        // SAFETY: as for `get`.
        unsafe { element.write_volatile(value) };
        Ok(())
    }
}

impl Npu {
    /// Runs the CPU half of the instruction that the job waits at.
    pub(super) fn run_cpu_half(&mut self) -> core::result::Result<(), JobError> {
        let index = self.registers.ENGINE[Engine::Vector as usize].INDEX.get();
        let failed =
            |why: &dyn core::fmt::Display| JobError::CpuHalf { index, reason: why.to_string() };
        let (encoded, sram) = (self.instruction(index), self.sram.range());
        let fits = |SramBuffer { address, size }: &SramBuffer| {
            *size == 0 || u64::from(address + size) <= sram.end - sram.start
        };
        let call = Call::decode(&encoded).filter(|call| call.buffers.iter().all(fits));
        let call = call.ok_or_else(|| failed(&"it is no valid instruction of an extension"))?;
        let extension = self.extension(call.slot).map_err(|why| failed(&why))?;
        let Some(half) = FIRSTLIGHT_CPU_HALVES.iter().find(|half| half.uuid == extension.uuid.0)
        else {
            return Err(JobError::NoCpuHalf { name: extension.name, uuid: extension.uuid });
        };
        defmt::println!("job {=u32} hands instruction {=u32} to the CPU", self.jobs, index);
        let buffers = core::array::from_fn(|buffer| Shared {
            start: cpu_address(sram.start) + call.buffers[buffer].address as usize,
            size: call.buffers[buffer].size as usize,
            writable: extension.access[buffer] != Access::Read,
            npu: PhantomData,
        });
        (half.run)(Handover { buffers, parameters: call.parameters }).map_err(|why| failed(&why))
    }
}
