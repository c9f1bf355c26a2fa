//! Gathers the samples in a log.

use std::mem::take;

use anyhow::{Context, Result, anyhow, ensure};
use firstlight_protocol::CRC;
use firstlight_protocol::data::{Data, LINE_BYTES, Piece};
use firstlight_protocol::log::Line;
use firstlight_protocol::profile::{self, Header};

use crate::log::Seen;

/// The most bytes of samples in one boot.
const MAX_BYTES: usize = 16 << 20;

/// One test's samples.
pub struct Sampled {
    pub test: String,
    pub header: Header,
    /// Each stack, after its number of samples.
    pub stacks: Vec<(u32, Vec<u32>)>,
}

/// One boot's samples.
#[derive(Default)]
pub struct Boot {
    pub build: String,
    pub tests: Vec<Sampled>,
    damaged: Vec<String>,
    bytes: usize,
}

#[derive(Default)]
pub struct Samples {
    current: Boot,
    /// The last boot before the current one that had any.
    earlier: Option<Boot>,
    /// The test whose samples are arriving, and their bytes so far.
    arriving: Option<(String, Vec<u8>)>,
    /// Why the firmware took none.
    lack: Option<String>,
}

impl Samples {
    pub fn take(&mut self, seen: Seen<'_>) -> Result<()> {
        match seen {
            Seen::Ours(_, Line::Version) => self.end_boot(),
            Seen::Ours(_, Line::Header(header)) => self.current.build = header.build.into(),
            Seen::Ours(_, Line::Result { .. }) => self.cut_off(),
            Seen::Ours(_, Line::Comment(text)) => {
                if let Some(why) = text.strip_prefix("note no samples: ") {
                    self.lack = Some(why.into());
                } else if let Some(Data { test, name: profile::NAME, piece }) =
                    Data::parse(text, &mut [0; LINE_BYTES])
                {
                    self.piece(test, piece)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn piece(&mut self, test: &str, piece: Piece<'_>) -> Result<()> {
        let (_, bytes) = self.arriving.get_or_insert_with(|| (test.into(), Vec::new()));
        self.current.bytes += LINE_BYTES + test.len();
        ensure!(
            self.current.bytes <= MAX_BYTES,
            "a boot has over {} MiB of samples",
            MAX_BYTES >> 20
        );
        match piece {
            Piece::Bytes(more) => bytes.extend(more),
            Piece::End(length, crc) if (length, crc) == (bytes.len(), CRC.checksum(bytes)) => {
                let mut stacks = Vec::new();
                let header =
                    profile::read(bytes, |count, stack| stacks.push((count, stack.into())))
                        .with_context(|| format!("cannot read the samples of {test}"))?;
                self.current.tests.push(Sampled { test: test.into(), header, stacks });
                self.arriving = None;
            }
            Piece::End(..) => self.cut_off(),
        }
        Ok(())
    }

    fn cut_off(&mut self) {
        self.current.damaged.extend(self.arriving.take().map(|(test, _)| test));
    }

    fn end_boot(&mut self) {
        self.cut_off();
        let boot = take(&mut self.current);
        if boot.bytes != 0 {
            self.earlier = Some(boot);
        }
    }

    /// The last boot that has samples, and its tests whose samples are damaged.
    pub fn finish(mut self) -> (Result<Boot>, Vec<String>) {
        self.end_boot();
        let mut boot = self.earlier.unwrap_or_default();
        let damaged = take(&mut boot.damaged);
        let why = match self.lack {
            _ if boot.tests.iter().any(|test| !test.stacks.is_empty()) => {
                return (Ok(boot), damaged);
            }
            Some(why) => why,
            None if !damaged.is_empty() => "none arrived whole".into(),
            None if boot.bytes != 0 => "the tests were too short for the period of --sample".into(),
            None => "the image has to be made with --sample, and to run a test besides \
                     clock.cores and those of the pmu stage"
                .into(),
        };
        (Err(anyhow!("there are no samples: {why}")), damaged)
    }
}
