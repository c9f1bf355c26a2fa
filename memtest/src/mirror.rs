//! Looks for memory that answers at two addresses, at any distance: a board with less memory than
//! its loader says wraps around. Every word is left as it was.

use core::ops::Range;

use firstlight_protocol::Size;
use firstlight_protocol::cause::ddr::Mirror;

use super::{Memory, PAGE, Pieces, Restoring};

/// The cause for two addresses of one word.
fn between(a: u64, b: u64) -> Mirror {
    Mirror { alias: a.max(b), address: a.min(b), distance: Size(a.abs_diff(b)) }
}

/// The word at the page offset of `like` in each free page. Calls `keep_alive` now and then.
fn in_every_page(
    free: &[Range<u64>],
    like: u64,
    keep_alive: &dyn Fn(),
) -> impl Iterator<Item = u64> {
    let pages = free.iter().flat_map(|range| range.start / PAGE..range.end / PAGE).enumerate();
    pages.map(move |(count, page)| {
        (count % 4096 == 0).then(keep_alive);
        page * PAGE + like % PAGE
    })
}

/// Looks in `free` for a mirror of the word at `address`, which is not free, and which `read` reads.
/// It writes only to a word that holds the same. That word has to be rare, and out of use.
pub fn mirror_of(
    memory: &mut impl Memory,
    free: &[Range<u64>],
    address: u64,
    read: &dyn Fn() -> u64,
    keep_alive: &dyn Fn(),
) -> Option<Mirror> {
    let value = read();
    let follows = |&candidate: &u64| {
        memory.read(candidate) == value && {
            // A loader may have left a copy there.
            let mut probe = Restoring::new(memory);
            probe.write(candidate, !value);
            probe.read(candidate) != value && read() != value
        }
    };
    in_every_page(free, address, keep_alive).find(follows).map(|at| between(address, at))
}

/// Looks for a mirror within `free`: it tags some pages with their addresses, and reads every page
/// for another's tag. A mirror of under a 2,048th of `free` may be missed.
pub fn mirror(
    memory: &mut impl Memory,
    free: &[Range<u64>],
    keep_alive: &dyn Fn(),
) -> Option<Mirror> {
    const TAG: u64 = 0xa5c3_5a3c_9669_0000;
    const OFFSET: u64 = PAGE - 8;
    // A few tags find a large mirror, and so spare most of what may lie behind it.
    [16, 4096].into_iter().find_map(|tags| {
        let (tagged, mut memory) = (Pieces::new(free, PAGE, tags, 0), Restoring::new(memory));
        for page in (0..).map_while(|index| tagged.get(index)) {
            memory.write(page.start + OFFSET, (page.start + OFFSET) ^ TAG);
        }
        in_every_page(free, OFFSET, keep_alive).find_map(|address| {
            let source = memory.read(address) ^ TAG;
            let is_anothers = source % PAGE == OFFSET
                && source != address
                && free.iter().any(|range| range.contains(&source));
            // One bad cell can turn a page's own tag into another's.
            let follows = is_anothers && {
                memory.write(source, !(source ^ TAG));
                (memory.read(address) ^ source ^ TAG).count_ones() > u64::BITS / 2
            };
            follows.then(|| between(source, address))
        })
    })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::HashMap;

    use super::*;

    const MIB: u64 = 1 << 20;
    const FREE: [Range<u64>; 2] = [3 * MIB..40 * MIB, 41 * MIB..100 * MIB];

    /// Memory in which each word starts as its address, and `from` shows what is at `to`.
    struct Mirrored {
        from: Range<u64>,
        to: u64,
        words: RefCell<HashMap<u64, u64>>,
    }

    impl Mirrored {
        fn new(from: Range<u64>, to: u64) -> Self {
            Self { from, to, words: RefCell::default() }
        }

        fn cell(&self, address: u64) -> u64 {
            if self.from.contains(&address) { address - self.from.start + self.to } else { address }
        }

        fn get(&self, address: u64) -> u64 {
            let cell = self.cell(address);
            self.words.borrow().get(&cell).copied().unwrap_or(cell)
        }

        fn is_unchanged(&self) -> bool {
            self.words.borrow().iter().all(|(cell, value)| cell == value)
        }
    }

    impl Memory for &Mirrored {
        fn read(&mut self, address: u64) -> u64 {
            self.get(address)
        }

        fn write(&mut self, address: u64, value: u64) {
            assert!(FREE.iter().any(|range| range.contains(&address)));
            self.words.borrow_mut().insert(self.cell(address), value);
        }
    }

    #[test]
    fn a_mirror_is_found_at_any_distance_and_every_word_is_restored() {
        for (from, to) in [
            (50 * MIB..100 * MIB, 0),
            (67 * MIB..100 * MIB, 0),
            (99 * MIB..100 * MIB, 40 * MIB + MIB / 2),
            (0x123_4000..0x124_0000, 0x567_9000),
        ] {
            let memory = Mirrored::new(from.clone(), to);
            let Mirror { address: low, alias: high, .. } =
                mirror(&mut &memory, &FREE, &|| ()).unwrap();
            assert_eq!(high - low, from.start.abs_diff(to));
            assert!(memory.is_unchanged());
        }
        let sound = Mirrored::new(0..0, 0);
        assert!(mirror(&mut &sound, &FREE, &|| ()).is_none());
        assert!(sound.is_unchanged());
    }

    #[test]
    fn a_mirror_of_what_is_in_use_is_told_from_a_copy_of_it() {
        const OURS: u64 = MIB + 0x38;
        let search =
            |memory: &Mirrored| mirror_of(&mut &*memory, &FREE, OURS, &|| memory.get(OURS), &|| ());
        let mirrored = Mirrored::new(98 * MIB..100 * MIB, 0);
        let found = search(&mirrored).unwrap().to_string();
        assert!(found.starts_with("0x6300038 is a mirror of 0x100038, 98 MiB below it"), "{found}");
        assert!(mirrored.is_unchanged());

        let copied = Mirrored::new(0..0, 0);
        (&copied).write(9 * MIB + 0x38, OURS);
        assert!(search(&copied).is_none());
        assert_eq!(copied.get(9 * MIB + 0x38), OURS);
    }
}
