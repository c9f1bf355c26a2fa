//! The bundle: the file that gives the firmware a program or a model to run, with its data.

use anyhow::Result;
use firstlight_protocol::bundle::{self, Section};

use crate::tensor::Wanted;

/// The data that fits `virt`'s RAM above the place where QEMU puts an initrd, with room to spare.
pub(crate) const MAX_BYTES: usize = 48 << 20;

pub(crate) fn pack(sections: &[Section<'_>]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bundle::write(sections, |piece| bytes.extend(piece))?;
    Ok(bytes)
}

/// A bundle, the test that runs it, and the files for what comes out.
pub struct Workload {
    /// The name of the test.
    pub test: &'static str,
    pub(crate) bundle: Vec<u8>,
    pub(crate) outputs: Vec<Output>,
}

/// A tensor that the test logs.
pub(crate) struct Output {
    /// Its name in the log.
    pub name: String,
    pub file: Wanted,
}
