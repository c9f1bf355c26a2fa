//! A first-silicon image, and the device tree that is embedded at its end.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use firstlight_platform::Board;
use firstlight_protocol::embedded_tree;
use firstlight_protocol::options::Options;
use firstlight_uarts::{Choice, NoRate, Rate, Unusable};

use super::{Image, SIZE_FIELD};

/// The addresses that a first-silicon image can reach end here.
const MAPPED: u64 = 512 << 30;

/// Where the tree starts in the image, and where it has to end by.
#[derive(Clone, Copy)]
struct Room {
    start: usize,
    limit: usize,
}

impl Image {
    fn room(&self) -> Option<Room> {
        let &[embedded_tree::MAGIC, start, limit, ..] =
            self.flat.get(embedded_tree::OFFSET..)?.as_chunks().0
        else {
            return None;
        };
        Some(Room { start: usize::from_le_bytes(start), limit: usize::from_le_bytes(limit) })
    }

    pub(crate) fn is_first_silicon(&self) -> bool {
        self.room().is_some()
    }

    /// Its embedded device tree.
    pub(crate) fn tree(&self) -> Option<&[u8]> {
        self.flat.get(self.room()?.start..).filter(|tree| Board::parse(tree).is_ok())
    }

    /// Embeds this device tree in a first-silicon image, in place of any other.
    pub fn embed_tree(&mut self, tree: &[u8]) -> Result<()> {
        let Room { start, limit } = self.room().context(
            "only a first-silicon image carries a device tree; the others get theirs from the loader",
        )?;
        ensure!(
            (embedded_tree::OFFSET..=self.flat.len()).contains(&start),
            "the image is cut short or damaged"
        );
        let (tree, room) =
            (with_claims_reserved(without_padding(tree))?, limit.saturating_sub(start));
        ensure!(
            room != 0,
            "the image takes {} KiB, and its SRAM has {}: build it for size, leave tests out, or \
             raise FIRSTLIGHT_SRAM",
            start >> 10,
            limit >> 10
        );
        ensure!(
            tree.len() <= room,
            "the device tree has {} bytes, and the image leaves it {room} of {} KiB: keep only the \
             nodes that the stages use, or build with a larger FIRSTLIGHT_SRAM",
            tree.len(),
            limit >> 10
        );
        self.flat.truncate(start);
        self.flat.extend(tree);
        let size = self.flat.len() as u64;
        self.flat[SIZE_FIELD].copy_from_slice(&size.to_le_bytes());
        Ok(())
    }

    /// Refuses a first-silicon image that could not start or print on the chip. Returns notes for
    /// its user.
    pub fn check_bootable(&self) -> Result<Vec<String>> {
        if !self.is_first_silicon() {
            return Ok(Vec::new());
        }
        let tree = self.tree().context(
            "a first-silicon image needs a device tree: give it one with `firstlight image --dtb`",
        )?;
        let board = Board::parse(tree)?;
        board.early_writes().map(drop)?;
        let (options, bad) = Options::parse([self.options()?, board.bootargs()]);
        if let Some(why) = bad {
            bail!("{why}");
        }
        ensure!(!options.shell, "a first-silicon build has no room for the shell");
        ensure!(
            options.sample.is_none() && options.stop_after.is_none(),
            "a first-silicon build has no room for --sample or --stop-after"
        );
        let address = match options.console {
            Some(text) => Choice::from_option(text).ok().map(|uart| uart.address),
            None => board.stdout().ok().and_then(|node| node.reg(0)).map(|reg| reg.start),
        };
        if let Some(address) = address.filter(|&address| address >= MAPPED) {
            bail!(
                "the image could not print: its UART is at {address:#x}, and it maps only the first 512 GiB"
            );
        }
        self.check_console_driver(options.console, &board)?;
        let mut notes = vec![match (options.console, Choice::from_stdout(&board)) {
            (Some(uart), _) => format!("{uart} is left as it is: {}", NoRate::Option),
            (_, Ok(uart)) => match Rate::from_tree(&board).and_then(|rate| uart.rehearse(rate)) {
                Ok(rate) => format!("{uart} will be set to {rate}"),
                Err(why @ (NoRate::Clock | NoRate::Driver)) => {
                    format!("{uart} is left as it is, so the boot ROM has to set it up: {why}")
                }
                Err(why) => bail!("{uart} cannot be set up: {why}"),
            },
            (_, Err(Unusable::Driver(node, compatible))) if self.may_drive(compatible) => {
                format!("{node} is left to the image's own driver, so its rate was not checked")
            }
            (_, Err(why)) => bail!("the image could not print: {why}"),
        }];
        if board.timer_hz().is_none() {
            notes.push(
                "the timer has no clock-frequency, so the boot ROM has to set CNTFRQ_EL0".into(),
            );
        }
        Ok(notes)
    }

    /// The command knows UARTs, and names for them, that a first-silicon build leaves out.
    fn check_console_driver(&self, option: Option<&str>, board: &Board<'_>) -> Result<()> {
        let (uart, is_known) =
            match (option.map(Choice::from_option), Choice::from_stdout(board), board.stdout()) {
                (Some(Ok(uart)), ..) => {
                    let kind = option.and_then(|text| text.split(',').next());
                    (
                        uart,
                        kind.into_iter()
                            .chain([uart.family.names[0]])
                            .all(|name| self.mentions(name)),
                    )
                }
                (None, Ok(uart), Ok(node)) => {
                    let mut listed = node.strings("compatible");
                    (
                        uart,
                        listed.any(|it| {
                            (it.contains(',') || uart.family.compatible.contains(&it))
                                && self.mentions(it)
                        }),
                    )
                }
                _ => return Ok(()),
            };
        ensure!(
            is_known,
            "the image could not print: a first-silicon build has no room for the driver of {uart}, or for that name of it"
        );
        Ok(())
    }

    /// Whether it is an image of the user's own that may have a driver for this device.
    pub(crate) fn may_drive(&self, compatible: &str) -> bool {
        // A string without a vendor is too common.
        compatible.contains(',') && self.mentions(compatible)
    }

    /// Whether its code and constants hold this text.
    fn mentions(&self, text: &str) -> bool {
        let own = &self.flat[..self.flat.len() - self.tree().map_or(0, <[u8]>::len)];
        own.windows(text.len().max(1)).any(|bytes| bytes == text.as_bytes())
    }
}

/// A valid tree up to the end of its last block. QEMU and some builds leave room after that.
fn without_padding(tree: &[u8]) -> Vec<u8> {
    let field = |index: usize| u32::from_be_bytes(tree.as_chunks().0[index]);
    let (whole, reservations) = (field(1), field(4));
    let blocks = (field(2) + field(9)).max(field(3) + field(8));
    let size = if reservations < blocks { blocks } else { whole };
    let mut tree = tree[..size as usize].to_vec();
    tree[4..8].copy_from_slice(&size.to_be_bytes());
    tree
}

/// The tree with all the memory that it claims among its `/memreserve/` entries, which is the only
/// place where a first-silicon image looks.
fn with_claims_reserved(mut tree: Vec<u8>) -> Result<Vec<u8>> {
    let board = Board::parse(&tree)?;
    let mut claims = board.claims();
    if let Some(claim) = claims.iter().find(|claim| claim.unreadable) {
        bail!("the device tree's {} cannot be read, so no memory is safe to test", claim.owner);
    }
    claims.retain(|claim| !claim.range.is_empty());
    let reserved: HashSet<_> =
        HashSet::from_iter(board.memory_reservation_block().map(|claim| claim.range));
    if claims.iter().all(|claim| reserved.contains(&claim.range)) {
        return Ok(tree);
    }
    let entries =
        claims.iter().map(|claim| [claim.range.start, claim.range.end - claim.range.start]);
    let block = Vec::from_iter(entries.chain([[0, 0]]).flatten().flat_map(u64::to_be_bytes));
    let start = tree.len().next_multiple_of(8);
    tree.resize(start, 0);
    tree.extend(block);
    for (field, value) in [(1, tree.len()), (4, start)] {
        tree.as_chunks_mut().0[field] = u32::try_from(value)?.to_be_bytes();
    }
    Ok(tree)
}
