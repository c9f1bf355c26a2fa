//! A record of the NPU's engines and of the bus, as Chrome trace events, which Perfetto reads.

pub(crate) mod bus;
mod file;

use std::fmt::{Arguments, Write};

pub use file::{MAX_BYTES, TraceFile};

/// A row of the timeline. The engines come first, in the order of their registers.
#[derive(Clone, Copy)]
pub(crate) struct Track(pub usize);

impl Track {
    pub(crate) const JOBS: Self = Self(4);
    pub(crate) const DDR_BUS: Self = Self(5);
    pub(crate) const CORES: Self = Self(6);
    const NAMES: [&str; 7] = ["load", "matrix", "vector", "store", "jobs", "DDR bus", "CPU bus"];
}

/// What comes before each event but the first, and is nowhere else in the file.
const SEPARATOR: &str = ",\n";

/// Events that are not in the file yet. Times are in nanoseconds. A `name` needs no escapes, and
/// `args` is the inside of a JSON object.
#[derive(Default)]
pub(crate) struct Events(String);

impl Events {
    pub(crate) fn begin(
        &mut self,
        track: Track,
        time: u64,
        name: Arguments<'_>,
        args: Arguments<'_>,
    ) {
        self.add(track, time, format_args!(r#""ph":"B","name":"{name}""#), args);
    }

    pub(crate) fn end(&mut self, track: Track, time: u64, args: Arguments<'_>) {
        self.add(track, time, format_args!(r#""ph":"E""#), args);
    }

    pub(crate) fn instant(
        &mut self,
        track: Track,
        time: u64,
        name: Arguments<'_>,
        args: Arguments<'_>,
    ) {
        self.add(track, time, format_args!(r#""ph":"i","s":"t","name":"{name}""#), args);
    }

    fn name_tracks(&mut self) {
        for (track, name) in Track::NAMES.iter().enumerate() {
            let kind = format_args!(r#""ph":"M","name":"thread_name""#);
            self.add(Track(track), 0, kind, format_args!(r#""name":"{name}""#));
        }
    }

    fn add(&mut self, Track(track): Track, time: u64, kind: Arguments<'_>, args: Arguments<'_>) {
        // Perfetto takes thread 1 for the process itself.
        let (thread, micros, nanos) = (track + 2, time / 1000, time % 1000);
        write!(
            self.0,
            r#"{SEPARATOR}{{{kind},"pid":1,"tid":{thread},"ts":{micros}.{nanos:03},"args":{{{args}}}}}"#
        )
        .expect("a string takes anything");
    }
}
