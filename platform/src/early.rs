//! The register writes that first silicon needs before anything else works: the UART's pins and
//! clock gate, or the system counter.

use crate::Board;

/// `firstlight,early-writes` cannot be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "firstlight,early-writes takes three cells for each write: the high and low halves of an \
     address that is a multiple of 4, and a value"
)]
pub struct BadWrites;

/// One entry of `firstlight,early-writes`.
#[derive(Clone, Copy, Debug)]
pub struct EarlyWrite {
    /// The register's address, which is a multiple of 4.
    pub address: u64,
    /// What is written to it.
    pub value: u32,
}

impl<'a> Board<'a> {
    /// The entries of `firstlight,early-writes` in `/chosen`, in order.
    pub fn early_writes(&self) -> Result<impl Iterator<Item = EarlyWrite> + use<'a>, BadWrites> {
        let bytes = self.at("/chosen").and_then(|chosen| chosen.bytes("firstlight,early-writes"));
        let (entries, rest) = bytes.unwrap_or_default().as_chunks::<12>();
        let writes = entries.iter().map(|&[address @ .., a, b, c, d]| EarlyWrite {
            address: u64::from_be_bytes(address),
            value: u32::from_be_bytes([a, b, c, d]),
        });
        let aligned = writes.clone().all(|write| write.address.is_multiple_of(4));
        if rest.is_empty() && aligned { Ok(writes) } else { Err(BadWrites) }
    }
}
