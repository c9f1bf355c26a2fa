//! A model's constants, which all lie in one region.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::instruction::Transfer;
use firstlight_protocol::bundle::CONSTANTS;

use crate::error::ModelError;
use crate::tile::{DdrAddress, Span};

/// DMA is at full speed on rows that start on a multiple of this.
pub(crate) const ALIGNMENT: u32 = 64;

/// A number that is added to each element of a matrix, to take its zero point off. The array does that
/// as a further product, with a matrix whose rows are all the same.
#[derive(Clone, Copy)]
pub(crate) struct Offset {
    /// Loads that row.
    pub row: Transfer,
    /// Each of its bytes.
    pub value: u8,
    /// How often the product is done. 128 is no INT8, so it is twice 64.
    pub times: u32,
}

/// The bytes of that region.
pub(crate) struct Constants {
    pub bytes: Vec<u8>,
    /// The most that they and the instructions may have together.
    pub limit: usize,
}

impl Constants {
    /// Fails if they and this many more bytes are too many for a model.
    pub(crate) fn check_room(&self, bytes: usize) -> Result<(), ModelError> {
        if self.bytes.len() + bytes > self.limit { Err(ModelError::Size) } else { Ok(()) }
    }

    /// Appends the row for an offset from -127 to 128, unless that is 0.
    pub(crate) fn offset(&mut self, offset: i32, length: u32) -> Option<Offset> {
        let (value, times) = if offset == 128 { (64, 2) } else { (offset.to_le_bytes()[0], 1) };
        (offset != 0).then(|| Offset {
            row: self.append(&vec![value; length as usize]),
            value,
            times,
        })
    }

    /// Appends bytes, and returns the transfer that loads them.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Transfer {
        let start = self.bytes.len().next_multiple_of(ALIGNMENT as usize);
        self.bytes.resize(start, 0);
        self.bytes.extend_from_slice(bytes);
        let narrow = |size| u32::try_from(size).expect("a model is refused long before 4 GiB");
        DdrAddress::start_of(CONSTANTS).run(Span { start: narrow(start), len: narrow(bytes.len()) })
    }
}
