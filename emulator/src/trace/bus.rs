//! The cores' accesses to the SoC, as trace events.

use std::ops::Range;

use firstlight_hsi::Geometry;

use super::{Events, Track};
use crate::{Access, map};

const REGISTERS: [(&str, Range<u64>); 5] = [
    ("power", map::POWER),
    ("clocks", map::CLOCKS),
    ("ddr-controller", map::DDR_CONTROLLER),
    ("watchdog", map::WATCHDOG),
    ("npu", map::NPU),
];
const MEMORIES: [(&str, Range<u64>); 3] = [
    ("iccm", map::iccm(Geometry::LARGEST)),
    ("sram", map::sram(Geometry::LARGEST)),
    ("ddr", map::DDR),
];

/// One access, and how it ended.
#[derive(Clone, Copy)]
pub(crate) struct Transaction {
    pub time: u64,
    pub address: u64,
    pub size: usize,
    pub written: Option<u64>,
    pub access: Access,
}

impl Transaction {
    fn window(&self, windows: &[(&'static str, Range<u64>)]) -> Option<&'static str> {
        windows.iter().find(|(_, window)| window.contains(&self.address)).map(|(name, _)| *name)
    }

    /// Whether it goes on from `last`: through a memory, or polling a register that has not changed.
    fn continues(&self, last: &Self) -> bool {
        let alike = (self.size, self.written.is_some()) == (last.size, last.written.is_some())
            && matches!([self.access, last.access], [Access::Done(_), Access::Done(_)]);
        alike
            && match self.window(&MEMORIES) {
                Some(_) => last.address.checked_add(last.size as u64) == Some(self.address),
                None => {
                    (self.address, self.access, self.written) == (last.address, last.access, None)
                }
            }
    }

    fn record(&self, count: u64, events: &mut Events) {
        let Self { time, address, size, written, access } = *self;
        let verb = if written.is_some() { "write" } else { "read" };
        let window = self.window(&REGISTERS).or(self.window(&MEMORIES)).unwrap_or("nothing");
        let (result, read) = match access {
            Access::Done(value) => ("done", Some(value)),
            Access::BusError => ("bus error", None),
            Access::SError => ("SError", None),
            Access::Hang => ("hang", None),
        };
        let value = written.or(read).map_or("null".into(), |value| format!(r#""{value:#x}""#));
        let args = format_args!(
            r#""address":"{address:#x}","bytes":{size},"value":{value},"result":"{result}","count":{count}"#
        );
        events.instant(Track::CORES, time, format_args!("{verb} {window}"), args);
    }
}

/// Records the first access of a run at once, and the rest as one event when the run is over.
#[derive(Default)]
pub(crate) struct Monitor {
    pub events: Events,
    last: Option<Transaction>,
    unrecorded: u64,
}

impl Monitor {
    pub(crate) fn observe(&mut self, transaction: Transaction) {
        match self.last.replace(transaction) {
            Some(last) if transaction.continues(&last) => self.unrecorded += 1,
            last => {
                if let Some(last) = last.filter(|_| self.unrecorded != 0) {
                    last.record(std::mem::take(&mut self.unrecorded), &mut self.events);
                }
                transaction.record(1, &mut self.events);
            }
        }
    }
}
