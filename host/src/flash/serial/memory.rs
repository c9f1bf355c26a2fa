//! The board's RAM, as U-Boot knows it.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use crate::flash::hexadecimal;

/// `booti` moves an image up to a multiple of this. It is also the most that a device tree may have.
pub(super) const BLOCK: u64 = 2 << 20;

/// What `bdinfo` says. A U-Boot without that command names nothing.
pub(super) struct Memory {
    banks: Vec<Range<u64>>,
    u_boot: Option<u64>,
}

impl Memory {
    pub(super) fn of(info: &str) -> Self {
        let values = |key| {
            let lines = info.lines().filter_map(|line| line.split_once('='));
            lines
                .filter(move |(name, _)| name.trim() == key)
                .filter_map(|(_, text)| hexadecimal(text))
        };
        let banks = values("-> start").zip(values("-> size"));
        let banks = banks.map(|(start, size)| start..start.saturating_add(size)).collect();
        Self { banks, u_boot: values("relocaddr").next() }
    }

    pub(super) fn is_ram(&self, address: u64) -> bool {
        self.banks.is_empty() || self.banks.iter().any(|bank| bank.contains(&address))
    }

    /// How far `address` is above the start of RAM, which is taken to be a whole GiB if it is unknown.
    pub(super) fn offset_of(&self, address: u64) -> u64 {
        self.banks.first().map_or(address % (1 << 30), |bank| address.saturating_sub(bank.start))
    }

    /// The memory that an image takes when it is loaded at `address`, which has to be RAM.
    pub(super) fn place(&self, address: u64, footprint: u64) -> Result<Range<u64>> {
        let round_up = |at: u64| at.checked_next_multiple_of(BLOCK);
        let end = round_up(address).and_then(|base| round_up(base.checked_add(footprint)?));
        let end = end.context("--load-addr is beyond any memory")?;
        ensure!(
            self.is_ram(address) && self.is_ram(end - 1),
            "the image would take {address:#x}..{end:#x}, and the board's RAM is {}: give another --load-addr",
            Vec::from_iter(self.banks.iter().map(|bank| format!("{bank:#x?}"))).join(", ")
        );
        if let Some(code) = self.u_boot.filter(|code| (address..end).contains(code)) {
            bail!("the image would overwrite U-Boot at {code:#x}: give a lower --load-addr");
        }
        Ok(address..end)
    }
}
