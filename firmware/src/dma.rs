//! Buffers that the CPU and a device take turns to own. Lending one does the cache maintenance, and
//! the borrow keeps the CPU away until the loan ends.

pub(crate) mod borrowers;

use crate::cause::harness::{DmaOutsideBuffer, OutOfDmaRange, OutputUntouched};
use crate::cause::{Describe, Writer};
use crate::memory::cpu_address;
use core::ops::{Deref, DerefMut, Range};

use firstlight_boot::cache;
use firstlight_platform::Device;

/// The size of the guard on each side, and a buffer's alignment. No cache line is longer.
pub(crate) const GUARD: usize = 256;
/// What a new buffer and its guards are filled with.
pub(crate) const POISON: u8 = 0xa5;
const STILL_LENT: &str =
    "the buffer is still lent to a device: its loan, or the job that had it, was leaked";

/// An address as a device's DMA uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceAddress(pub u64);

impl DeviceAddress {
    /// Its low 32 bits.
    #[expect(clippy::cast_possible_truncation, reason = "`high` has the rest")]
    pub fn low(self) -> u32 {
        self.0 as u32
    }

    /// Its high 32 bits.
    pub fn high(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// A buffer does not lie in one piece among the addresses that a device's DMA reaches.
#[derive(Clone, Copy)]
pub struct Unreachable {
    address: u64,
    bytes: usize,
}
firstlight_protocol::error_with_cause!(Unreachable);

impl Describe for Unreachable {
    fn describe(&self, writer: &mut Writer<'_>) {
        OutOfDmaRange { bytes: self.bytes, address: self.address }.describe(writer);
    }
}

/// A type that a device may fill with any bits.
///
/// # Safety
///
/// Every bit pattern is a value of it, and it has no padding.
pub unsafe trait Element: Copy {}

macro_rules! elements {
    ($($integer:ty),*) => {$(
        // SAFETY: an integer has no padding and no invalid values.
        unsafe impl Element for $integer {}
    )*};
}
elements!(u8, i8, u32, i32, u64);

/// A buffer in DRAM, poisoned at first, and guarded on both sides.
///
/// ```no_run
/// use firstlight_firmware::hal::Shape;
/// use firstlight_firmware::prelude::*;
///
/// fn dot_product(t: &Context<'_>) -> Outcome {
///     let (a, b) = (t.buffer_of(&[2_i8, -3])?, t.buffer_of(&[5_i8, 7])?);
///     let mut c = t.buffer::<i32>(1)?;
///     let shape = Shape { m: 1, n: 1, k: 2 };
///     t.engine()?.multiply(shape, a.lend_input(), b.lend_input(), c.lend_output())?;
///     c.check_output()?;
///     ensure!(c[0] == -11, "the product is {}", c[0]);
///     Ok(())
/// }
/// ```
pub struct Buffer<'t, T> {
    before: &'t mut [u8],
    data: &'t mut [T],
    after: &'t mut [u8],
    /// Whether a device may write to it. This outlasts a loan that is leaked.
    is_lent: bool,
}

/// A device misused a buffer.
#[derive(Clone, Copy)]
pub enum Misuse {
    /// It wrote outside the buffer.
    Outside {
        /// The buffer's first address.
        buffer: usize,
        /// The first byte of a guard that has changed.
        address: usize,
        /// What is there now.
        value: u8,
    },
    /// It did not write at all.
    Untouched(usize),
}
firstlight_protocol::error_with_cause!(Misuse);

impl Describe for Misuse {
    fn describe(&self, writer: &mut Writer<'_>) {
        match *self {
            Self::Outside { buffer, address, value } => {
                DmaOutsideBuffer { buffer, value, address }.describe(writer)
            }
            Self::Untouched(buffer) => OutputUntouched { buffer }.describe(writer),
        }
    }
}

impl<'t, T: Element> Buffer<'t, T> {
    /// The bytes that a buffer of `length` elements takes, with its guards.
    pub(crate) fn footprint(length: usize) -> usize {
        (length * size_of::<T>()).next_multiple_of(GUARD) + 2 * GUARD
    }

    /// Lays a buffer out in `space`, which is aligned to [`GUARD`] and is its footprint long.
    pub(crate) fn new(space: &'t mut [u8], length: usize) -> Self {
        space.fill(POISON);
        let (before, rest) = space.split_at_mut(GUARD);
        let (data, after) = rest.split_at_mut(length * size_of::<T>());
        // SAFETY: any bytes are valid elements.
        let (_, data, _) = unsafe { data.align_to_mut() };
        assert_eq!(data.len(), length);
        Self { before, data, after, is_lent: false }
    }

    /// Lays a buffer out at the start of `space`, and leaves the rest there for the next.
    #[cfg(not(feature = "first-silicon"))]
    pub(crate) fn carve(space: &mut &'t mut [u8], length: usize) -> Self {
        let own = space.split_off_mut(..Self::footprint(length));
        Self::new(own.expect("the space has room for each buffer"), length)
    }

    /// Its addresses, with the guards.
    fn lines(&self) -> Range<usize> {
        self.before.as_ptr().addr()..self.after.as_ptr_range().end.addr()
    }

    /// Lends it to a device to read.
    pub fn lend_input(&self) -> Loan<'_> {
        let (address, bytes) = (self.as_ptr().expose_provenance() as u64, size_of_val(self.data));
        cache::clean(self.lines());
        Loan { address, bytes, output: None }
    }

    /// Lends it to a device to write. If the loan is leaked, the buffer stays the device's, and any
    /// use of it panics.
    pub fn lend_output(&mut self) -> Loan<'_> {
        let (address, bytes) =
            (self.as_mut_ptr().expose_provenance() as u64, size_of_val(self.data));
        // A line left dirty could be evicted on top of the device's result.
        cache::clean_and_invalidate(self.lines());
        self.is_lent = true;
        borrowers::open_output();
        let output = Output { lines: self.lines(), is_lent: &mut self.is_lent };
        Loan { address, bytes, output: Some(output) }
    }

    /// Makes DRAM and the cache agree on it, by more than one kind of maintenance, for a test that
    /// suspects one of them.
    pub fn flush(&mut self) {
        cache::clean(self.lines());
        cache::clean_and_invalidate(self.lines());
    }

    /// Its elements, as they lie in memory.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: elements have no padding.
        unsafe { self.align_to().1 }
    }

    /// Poisons it again, for the next job.
    pub fn poison(&mut self) {
        // SAFETY: any bytes are valid elements.
        unsafe { self.align_to_mut().1 }.fill(POISON);
    }

    /// Checks that no device wrote beside the buffer.
    pub fn check_guards(&self) -> Result<(), Misuse> {
        let buffer = self.as_ptr().addr();
        // Each byte is read once, since flaky memory may read right the next time.
        let mut bytes = self.before.iter().chain(&*self.after).map(|byte| (byte, *byte));
        match bytes.find(|&(_, value)| value != POISON) {
            Some((byte, value)) => {
                Err(Misuse::Outside { buffer, address: core::ptr::from_ref(byte).addr(), value })
            }
            None => Ok(()),
        }
    }

    /// Checks that a device wrote to the buffer, and not beside it.
    pub fn check_output(&self) -> Result<(), Misuse> {
        self.check_guards()?;
        match self.bytes().iter().all(|&byte| byte == POISON) {
            true => Err(Misuse::Untouched(self.as_ptr().addr())),
            false => Ok(()),
        }
    }
}

impl<T> Deref for Buffer<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        assert!(!self.is_lent, "{STILL_LENT}");
        self.data
    }
}

impl<T> DerefMut for Buffer<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        assert!(!self.is_lent, "{STILL_LENT}");
        self.data
    }
}

/// A buffer in a device's hands. Drop it once the device has finished.
#[derive(Debug)]
pub struct Loan<'b> {
    address: u64,
    bytes: usize,
    output: Option<Output<'b>>,
}

/// What a loan for writing has to undo.
#[derive(Debug)]
struct Output<'b> {
    lines: Range<usize>,
    is_lent: &'b mut bool,
}

impl Loan<'_> {
    /// Where `device` finds it, by the `dma-ranges` above its node.
    pub fn address_for(&self, device: &Device<'_>) -> Result<DeviceAddress, Unreachable> {
        let Self { address, bytes, .. } = *self;
        borrowers::add(device);
        let found = device.dma_address_of(address..address + bytes as u64);
        found.map(DeviceAddress).ok_or(Unreachable { address, bytes })
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the device may write to it.
    pub fn is_writable(&self) -> bool {
        self.output.is_some()
    }

    /// Its bytes, for a driver whose device needs them in another layout. `None` if it is writable.
    pub fn contents(&self) -> Option<&[i8]> {
        let start = core::ptr::with_exposed_provenance(cpu_address(self.address));
        // SAFETY: the loan borrows these bytes, and nothing writes to a buffer that is lent for reading.
        (!self.is_writable()).then(|| unsafe { core::slice::from_raw_parts(start, self.bytes) })
    }

    /// Writes its first elements in the device's place. Panics unless it is writable and has room.
    pub fn store<T: Element>(&mut self, values: &[T]) {
        let (start, bytes) = (cpu_address(self.address), size_of_val(values));
        assert!(self.is_writable() && bytes <= self.bytes, "the loan does not take these values");
        let to = core::ptr::with_exposed_provenance_mut::<u8>(start);
        // SAFETY: the loan borrows these bytes alone, and any bytes are valid elements.
        unsafe { to.copy_from_nonoverlapping(values.as_ptr().cast(), bytes) };
        // The end of the loan discards what is only in the cache.
        cache::clean(start..start + bytes);
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        // SAFETY: the lines are this buffer's alone, and the CPU has not written to it since they
        // were cleaned. It may have fetched them speculatively.
        unsafe { cache::invalidate(self.lines.clone()) };
        *self.is_lent = false;
        borrowers::close_output();
    }
}
