//! Counts samples by their stack. An interrupt handler adds to it, so adding allocates nothing.

use alloc::vec::Vec;

use crate::profile::MAX_DEPTH;

/// How many places a stack is looked for in.
const PROBES: usize = 64;

#[derive(Clone, Copy)]
struct Entry {
    count: u32,
    depth: u8,
    stack: [u32; MAX_DEPTH],
}

/// A hash table of a fixed size.
pub struct Stacks {
    entries: Vec<Entry>,
    lost: u32,
}

impl Stacks {
    /// With room for this many different stacks.
    pub fn with_room(room: usize) -> Self {
        let entries = alloc::vec![Entry { count: 0, depth: 0, stack: [0; _] }; room];
        Self { entries, lost: 0 }
    }

    /// Counts one sample. The stack has at most [`MAX_DEPTH`] addresses.
    pub fn add(&mut self, stack: &[u32]) {
        let mix =
            |hash: u32, &address: &u32| (hash.rotate_left(5) ^ address).wrapping_mul(0x9e37_79b1);
        let (first, room) = ((stack.iter().fold(0, mix) >> 12) as usize, self.entries.len());
        for at in first..first + PROBES.min(room) {
            let entry = &mut self.entries[at % room];
            if entry.count == 0 {
                entry.depth = stack.len().to_le_bytes()[0];
                entry.stack[..stack.len()].copy_from_slice(stack);
            }
            if entry.stack[..entry.depth.into()] == *stack {
                entry.count = entry.count.saturating_add(1);
                return;
            }
        }
        self.lost = self.lost.saturating_add(1);
    }

    /// The samples whose stack found no room.
    pub fn lost(&self) -> u32 {
        self.lost
    }

    /// Each stack, after its number of samples.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &[u32])> {
        let used = self.entries.iter().filter(|entry| entry.count != 0);
        used.map(|entry| (entry.count, &entry.stack[..entry.depth.into()]))
    }
}

#[cfg(test)]
mod tests {
    use super::Stacks;

    #[test]
    fn every_sample_is_counted_under_its_stack_or_as_lost() {
        for (room, kept) in [(0, 0), (8, 8), (1024, 500)] {
            let mut stacks = Stacks::with_room(room);
            (0..1500).for_each(|sample| {
                stacks.add(&[sample % 250 * 4, 8, 12][..2 + sample as usize / 250 % 2])
            });
            assert!(stacks.iter().all(|(count, _)| count == 3));
            assert_eq!((stacks.iter().count(), stacks.lost() as usize), (kept, 1500 - 3 * kept));
        }
    }
}
