//! Finds out what the image will see in a board's device tree.

use std::collections::HashSet;

use anyhow::Result;
use firstlight_platform::Board;

use super::console::Console;

/// How a boot option begins.
pub(super) const OPTION: &str = "firstlight.";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Hardware {
    pub compatible: HashSet<String>,
    /// Whether the tree's `bootargs` have a boot option.
    pub has_options: bool,
}

impl Hardware {
    /// By a device tree that is sent with the image.
    pub(super) fn in_file(tree: &[u8]) -> Result<Self> {
        let (board, mut compatible) = (Board::parse(tree)?, HashSet::new());
        board.for_each(|node| compatible.extend(node.strings("compatible").map(String::from)));
        Ok(Self { compatible, has_options: board.bootargs().contains(OPTION) })
    }

    /// By the tree at `address`, with its disabled nodes. `None` if U-Boot cannot print it.
    pub(super) fn on_board(console: &mut Console<'_, '_>, address: u64) -> Result<Option<Self>> {
        // After an error, U-Boot would print the tree that it had before.
        if console.command(&format!("fdt addr {address:#x}"))?.contains("FDT_ERR") {
            return Ok(None);
        }
        let hardware = Self::in_listing(&console.command("fdt print /")?);
        Ok(Some(hardware).filter(|it| !it.compatible.is_empty()))
    }

    /// Some releases print a list as `"a", "b"`, and others as `"a\0b"`.
    fn in_listing(text: &str) -> Self {
        let values = |start| text.lines().filter_map(move |it| it.trim_start().strip_prefix(start));
        let quoted = values("compatible = ").flat_map(|value| value.split('"').skip(1).step_by(2));
        Self {
            compatible: quoted.flat_map(|text| text.split("\\0")).map(String::from).collect(),
            has_options: values("bootargs = ").any(|value| value.contains(OPTION)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_printing_a_list_are_read() {
        let listing = "/ {\n\tcompatible = \"a,b\", \"c\";\n\tx {\n\t\tcompatible = \"d\\0e\";\n\
                       \t\tmodel = \"f\";\n\t\tbootargs = \"quiet firstlight.full\";\n\t};\n};";
        let compatible = ["a,b", "c", "d", "e"].map(String::from).into();
        assert_eq!(Hardware::in_listing(listing), Hardware { compatible, has_options: true });
    }
}
