//! A workload's output tensors, which arrive in the log's `# data` lines.

use std::collections::{BTreeMap, HashMap};

use anyhow::anyhow;
use firstlight_protocol::data::{Data, LINE_BYTES, Piece};
use firstlight_protocol::log::{Line, Verdict};
use firstlight_protocol::{CRC, without_device};

use crate::bundle::{Output, Workload};
use crate::log::{Boot, InputLine, Outcome};
use crate::notice::tell;

pub(crate) struct Outputs<'a> {
    workload: &'a Workload,
    /// By the test that logged them, which runs once for each accelerator, and then by their names.
    received: BTreeMap<String, HashMap<String, Received>>,
}

#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    /// Whether the last line has come, with the length and CRC of these bytes.
    is_whole: bool,
}

impl<'a> Outputs<'a> {
    pub(crate) fn new(workload: &'a Workload) -> Self {
        if workload.outputs.iter().any(|output| output.file.bytes >= 1 << 20) {
            tell!(
                "firstlight: outputs come over the serial line, which takes seconds for each MiB"
            );
        }
        Self { workload, received: BTreeMap::new() }
    }

    pub(crate) fn take(&mut self, seen: &InputLine<'_>) {
        if let InputLine::Log(_, Line::Comment(text)) = seen
            && let Some(Data { test, name, piece }) = Data::parse(text, &mut [0; LINE_BYTES])
            && without_device(test) == self.workload.test
        {
            let of_test = self.received.entry(test.into()).or_default();
            let Received { bytes, is_whole } = of_test.entry(name.into()).or_default();
            match piece {
                Piece::Bytes(more) => bytes.extend(more),
                Piece::End(length, crc) => {
                    *is_whole = (length, crc) == (bytes.len(), CRC.checksum(bytes))
                }
            }
        }
    }

    /// Writes each output that arrived whole, even if the test then failed. An output that is damaged
    /// or cannot be written takes a pass away from the boot.
    pub(crate) fn write(&self, boot: &mut Boot) {
        let Workload { test, outputs, .. } = self.workload;
        let mut runs = boot.tests.iter().filter(|it| without_device(&it.name) == *test);
        let passed = runs.find(|it| it.status == Outcome::Pass).map(|it| it.name.clone());
        let received = match &passed {
            Some(test) => self.received.get(test),
            None => self.received.values().next(),
        };
        for Output { name, file } in outputs {
            let written = match received.and_then(|it| it.get(name)) {
                Some(Received { bytes, is_whole: true }) => file.write(bytes),
                _ if passed.is_some() => {
                    Err(anyhow!("the log's data for {} is damaged", file.path.display()))
                }
                _ => Ok(()),
            };
            match written {
                Err(error) if boot.verdict() == Verdict::Pass => {
                    boot.problem = Some(format!("{error:#}"))
                }
                Err(error) => tell!("firstlight: {error:#}"),
                Ok(()) => {}
            }
        }
    }
}
