//! Finds two instructions that use the same byte, one to write it, with no event between them. It
//! looks only at the program, so the answer does not depend on timing.

use std::collections::{HashMap, VecDeque};

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::footprint::Footprint;
use rangemap::{RangeMap, RangeSet};

use super::Latched;
use super::program::{ENGINES, MemoryAccess, Step, queues};

/// For each engine, the last of its instructions that is known to have finished.
type VectorClock = [Option<usize>; ENGINES];

/// The last instruction of one engine to read each byte of one memory, and the last to write it.
#[derive(Default)]
struct LastAccess {
    read: RangeMap<u64, usize>,
    written: RangeMap<u64, usize>,
}

/// The first hazard, at the later of its two instructions.
pub(super) fn find(steps: &[Step]) -> Option<Latched> {
    // Most programs have none even if each operand is taken as one run, which is quicker to check.
    search(steps, Footprint::without_gaps)?;
    search(steps, Footprint::clone)
}

fn search(steps: &[Step], bytes_of: fn(&Footprint) -> Footprint) -> Option<Latched> {
    let (mut in_sram, mut in_system): ([LastAccess; ENGINES], [LastAccess; ENGINES]) =
        Default::default();
    let (mut queues, mut clocks) = (queues(steps), [VectorClock::default(); ENGINES]);
    let mut at_event = HashMap::<u32, VectorClock>::new();
    // One engine reads system memory and one writes it. Most operands there lie clear of all that the
    // other touches, and their many runs need not be looked at.
    let (mut loaded, mut stored) = (RangeSet::new(), RangeSet::new());
    for access in steps.iter().flat_map(|step| &step.accesses).filter(|access| !access.in_sram) {
        if access.writes { &mut stored } else { &mut loaded }.insert(access.footprint.span());
    }
    let may_conflict = |access: &&MemoryAccess| {
        access.in_sram
            || if access.writes { &loaded } else { &stored }.overlaps(&access.footprint.span())
    };
    // Any order that the events allow will do. What a deadlock holds back never runs.
    loop {
        let can_run = |queue: &VecDeque<usize>| {
            queue.front().copied().filter(|&index| {
                steps[index].events.waits().all(|event| at_event.contains_key(&event))
            })
        };
        let index = queues.iter().filter_map(can_run).min()?;
        let Step { engine, events, accesses, .. } = &steps[index];
        let clock = &mut clocks[*engine];
        queues[*engine].pop_front();
        clock[*engine] = Some(index);
        for event in events.waits() {
            *clock = std::array::from_fn(|other| clock[other].max(at_event[&event][other]));
        }
        at_event.insert(events.signal, *clock);

        for access in accesses.iter().filter(may_conflict) {
            let last = if access.in_sram { &mut in_sram } else { &mut in_system };
            for run in bytes_of(&access.footprint).runs() {
                for other in (0..ENGINES).filter(|other| other != engine) {
                    // Everything conflicts with a write, and a write with reads too.
                    let LastAccess { read, written } = &last[other];
                    let conflicting = access.writes.then_some(read).into_iter().chain([written]);
                    let mut earlier = conflicting.flat_map(|map| map.overlapping(&run));
                    if let Some((shared, &by)) = earlier.find(|&(_, &by)| Some(by) > clock[other]) {
                        return Some(Latched {
                            code: FaultCode::Hazard,
                            index: index.max(by),
                            other: index.min(by),
                            address: shared.start.max(run.start),
                        });
                    }
                }
                let LastAccess { read, written } = &mut last[*engine];
                if access.writes { written } else { read }.insert(run, index);
            }
        }
    }
}
