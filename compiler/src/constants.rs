//! A model's constants, which all lie in one region.

use alloc::vec::Vec;

use firstlight_hsi::instruction::Transfer;
use firstlight_protocol::bundle::CONSTANTS;

use crate::error::ModelError;
use crate::tile::{DdrAddress, Span};

/// DMA is at full speed on rows that start on a multiple of this.
pub(crate) const ALIGNMENT: u32 = 64;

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

    /// Appends bytes, and returns the transfer that loads them.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Transfer {
        let start = self.bytes.len().next_multiple_of(ALIGNMENT as usize);
        self.bytes.resize(start, 0);
        self.bytes.extend_from_slice(bytes);
        let narrow = |size| u32::try_from(size).expect("a model is refused long before 4 GiB");
        DdrAddress::start_of(CONSTANTS).run(Span { start: narrow(start), len: narrow(bytes.len()) })
    }
}
