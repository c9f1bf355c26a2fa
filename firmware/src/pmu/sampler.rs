//! Samples of the boot core's calls, taken on overflow and counted by stack.

use firstlight_boot::{Interrupted, layout};
use firstlight_protocol::data::{Data, LINE_BYTES, Piece};
use firstlight_protocol::log::Line;
use firstlight_protocol::profile::Stacks;
use firstlight_protocol::profile::{self, Header, MAX_DEPTH, OUTSIDE, Source};

use super::overflow::{self, Action};
use super::{Counter, backtrace};
use crate::{CRC, console};

pub(crate) struct Sampler {
    source: Source,
    period: u32,
    jitter: fastrand::Rng,
    pub stacks: Stacks,
}

/// Where in the image an address of code is.
pub(crate) fn offset(address: usize) -> u32 {
    let text = layout::text();
    let inside = text.contains(&address).then(|| u32::try_from(address - text.start).ok());
    inside.flatten().unwrap_or(OUTSIDE)
}

impl Sampler {
    /// Starts sampling, with room on the heap for up to this many different stacks.
    #[inline(never)]
    pub(crate) fn start(counter: Counter, period: u32, room: usize) {
        let source = if counter == Counter::Cycles { Source::Cycles } else { Source::Instructions };
        let (jitter, stacks) = (fastrand::Rng::with_seed(0), Stacks::with_room(room));
        let mut sampler = Self { source, period, jitter, stacks };
        overflow::arm(counter, sampler.interval(), Action::Sample(sampler));
        counter.start();
    }

    /// Within a quarter of the period, so that the samples do not keep step with a loop.
    fn interval(&mut self) -> u64 {
        let period = u64::from(self.period);
        period - period / 4 + self.jitter.u64(..=period / 2)
    }

    /// Takes a sample, and returns the count to the next.
    pub(super) fn take(&mut self, at: Interrupted) -> u64 {
        let (mut stack, mut depth) = ([0; MAX_DEPTH], 0);
        let addresses = [at.pc, at.lr].into_iter().chain(backtrace::callers(at));
        for (frame, address) in stack.iter_mut().zip(addresses) {
            (*frame, depth) = (offset(address), depth + 1);
        }
        self.stacks.add(&stack[..depth]);
        self.interval()
    }

    /// Writes the samples to the log, as a result of `test`. It allocates nothing, since the test may
    /// have left the heap full.
    #[inline(never)]
    pub(crate) fn log(&self, test: &str) {
        let print = |piece: Piece<'_>| {
            let line = Data { test, name: profile::NAME, piece };
            console::write(Line::Comment(format_args!("{line}")));
        };
        let header = Header { source: self.source, period: self.period, lost: self.stacks.lost() };
        let (mut line, mut length, mut digest) = ([0; LINE_BYTES], 0, CRC.digest());
        profile::write(header, self.stacks.iter(), |bytes| {
            digest.update(bytes);
            for &byte in bytes {
                line[length % LINE_BYTES] = byte;
                length += 1;
                if length % LINE_BYTES == 0 {
                    print(Piece::Bytes(&line));
                }
            }
        });
        if length % LINE_BYTES != 0 {
            print(Piece::Bytes(&line[..length % LINE_BYTES]));
        }
        print(Piece::End(length, digest.finalize()));
    }
}
