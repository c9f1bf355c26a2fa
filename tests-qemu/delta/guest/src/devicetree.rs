//! Just enough of a device-tree reader to find one cell.

use crate::board;

const BASE: u64 = 0x4000_0000;
const BEGIN_NODE: u64 = 1;
const END_NODE: u64 = 2;
const PROPERTY: u64 = 3;
const NOP: u64 = 4;

fn cell(offset: u64) -> u64 {
    u32::from_be(board::read(BASE + offset)).into()
}

fn string(offset: u64) -> impl Iterator<Item = u8> {
    (BASE + offset..).map(board::read).take_while(|&b| b != 0)
}

/// The first cell of a property. `path` starts with the root's name, which is empty.
pub fn find(path: &[&str], property: &str) -> Option<u64> {
    let (mut at, strings) = (cell(8), cell(12));
    let (mut depth, mut matched) = (0, 0);
    loop {
        at += 4;
        match cell(at - 4) {
            BEGIN_NODE => {
                let wanted = path.get(depth).filter(|_| matched == depth);
                matched += usize::from(wanted.is_some_and(|name| string(at).eq(name.bytes())));
                depth += 1;
                at += (string(at).count() as u64 + 1).next_multiple_of(4);
            }
            END_NODE => {
                depth -= 1;
                matched = matched.min(depth);
            }
            PROPERTY => {
                let here = depth == path.len() && matched == depth;
                if here && string(strings + cell(at + 4)).eq(property.bytes()) {
                    return Some(cell(at + 8));
                }
                at += 8 + cell(at).next_multiple_of(4);
            }
            NOP => {}
            _ => return None,
        }
    }
}
