//! Gathers the samples in a log.

use std::mem::take;

use anyhow::{Context, Result, anyhow, ensure};
use firstlight_protocol::CRC;
use firstlight_protocol::data::{Data, LINE_BYTES, Piece};
use firstlight_protocol::log::Line;
use firstlight_protocol::profile::{self, Header};

use crate::log::InputLine;

/// The most bytes of samples in one boot.
const MAX_BYTES: usize = 16 << 20;

/// One test's samples.
pub(crate) struct SampledTest {
    pub test: String,
    pub header: Header,
    pub stacks: Vec<Stack>,
}

pub(crate) struct Stack {
    /// How many samples had this stack.
    pub samples: u32,
    /// The PC, the link register and the return addresses, as offsets into the image.
    pub offsets: Vec<u32>,
}

/// One boot's samples.
#[derive(Default)]
pub struct SampledBoot {
    pub(super) build: String,
    pub(super) tests: Vec<SampledTest>,
    damaged: Vec<String>,
    bytes: usize,
}

/// What a whole log has of samples.
pub struct Gathered {
    /// The last boot that has any, or why none has.
    pub boot: Result<SampledBoot>,
    /// The tests of that boot whose samples are damaged, and are left out.
    pub damaged: Vec<String>,
}

/// Gathers the samples from a log's lines.
#[derive(Default)]
pub struct Samples {
    current: SampledBoot,
    /// The last boot before the current one that had any.
    earlier: Option<SampledBoot>,
    /// The test whose samples are arriving, and their bytes so far.
    arriving: Option<(String, Vec<u8>)>,
    /// Why the firmware took none.
    why_none: Option<String>,
}

impl Samples {
    /// Takes the next line.
    pub fn take(&mut self, seen: InputLine<'_>) -> Result<()> {
        match seen {
            InputLine::Log(_, Line::Version) => self.end_boot(),
            InputLine::Log(_, Line::Header(header)) => self.current.build = header.build.into(),
            InputLine::Log(_, Line::Result { .. }) => self.cut_off(),
            InputLine::Log(_, Line::Comment(text)) => {
                if let Some(why) = text.strip_prefix("note no samples: ") {
                    self.why_none = Some(why.into());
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
                let header = profile::read(bytes, |samples, offsets| {
                    stacks.push(Stack { samples, offsets: offsets.into() })
                })
                .with_context(|| format!("cannot read the samples of {test}"))?;
                self.current.tests.push(SampledTest { test: test.into(), header, stacks });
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

    /// Ends the log.
    pub fn finish(mut self) -> Gathered {
        self.end_boot();
        let mut boot = self.earlier.unwrap_or_default();
        let damaged = take(&mut boot.damaged);
        let why = match self.why_none {
            _ if boot.tests.iter().any(|test| !test.stacks.is_empty()) => {
                return Gathered { boot: Ok(boot), damaged };
            }
            Some(why) => why,
            None if !damaged.is_empty() => "none arrived whole".into(),
            None if boot.bytes != 0 => "the tests were too short for the period of --sample".into(),
            None => "the image has to be made with --sample, and to run a test besides \
                     clock.cores and those of the pmu stage"
                .into(),
        };
        Gathered { boot: Err(anyhow!("there are no samples: {why}")), damaged }
    }
}
