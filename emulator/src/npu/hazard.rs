//! Finds two instructions that use the same byte, one to write it, with no event between them. It
//! looks only at the program, so the answer does not depend on timing.

use std::collections::{HashMap, VecDeque};

use rangemap::{RangeMap, RangeSet};

use super::footprint::Use;
use super::program::{ENGINES, Step, queues};

/// The indices of both instructions, the later one first, and an address that they share.
pub(super) type Hazard = (usize, usize, u64);

/// For each engine, the last of its instructions that is known to have finished.
type Known = [Option<usize>; ENGINES];

pub(super) fn find(steps: &[Step]) -> Option<Hazard> {
    // The last instruction to touch each byte, by engine, kind of memory and kind of access.
    let mut last: [[[RangeMap<u64, usize>; 2]; 2]; ENGINES] = Default::default();
    let (mut queues, mut known, mut at_event) =
        (queues(steps), [Known::default(); ENGINES], HashMap::<u32, Known>::new());
    // One engine reads system memory and one writes it. Most operands there lie clear of all that the
    // other touches, and their many runs need not be looked at.
    let mut spans: [RangeSet<u64>; 2] = Default::default();
    for used in steps.iter().flat_map(|step| &step.uses).filter(|used| !used.in_sram) {
        spans[usize::from(used.writes)].insert(used.footprint.span());
    }
    let may_clash = |used: &&Use| {
        used.in_sram || spans[usize::from(!used.writes)].overlaps(&used.footprint.span())
    };
    // Any order that the events allow will do. What a deadlock holds back never runs.
    loop {
        let can_run = |queue: &VecDeque<usize>| {
            queue.front().copied().filter(|&index| {
                steps[index].events.waits().all(|event| at_event.contains_key(&event))
            })
        };
        let index = queues.iter().filter_map(can_run).min()?;
        let Step { engine, events, uses, .. } = &steps[index];
        let known = &mut known[*engine];
        queues[*engine].pop_front();
        known[*engine] = Some(index);
        for event in events.waits() {
            *known = std::array::from_fn(|other| known[other].max(at_event[&event][other]));
        }
        at_event.insert(events.signal, *known);

        for used in uses.iter().filter(may_clash) {
            let (memory, kind) = (usize::from(used.in_sram), usize::from(used.writes));
            for run in used.footprint.runs() {
                for other in (0..ENGINES).filter(|other| other != engine) {
                    // Everything conflicts with a write, and a write with reads too.
                    let mut earlier = last[other][memory][1 - kind..]
                        .iter()
                        .flat_map(|map| map.overlapping(&run));
                    if let Some((shared, &by)) = earlier.find(|&(_, &by)| Some(by) > known[other]) {
                        return Some((index.max(by), index.min(by), shared.start.max(run.start)));
                    }
                }
                last[*engine][memory][kind].insert(run, index);
            }
        }
    }
}
