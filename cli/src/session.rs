//! One boot under QEMU, with the files that it writes: the trace, the log and the reports.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::args::{Judging, Machine};
use crate::image::Image;
use crate::judge::Judge;
use crate::log::{Boot, Reader, Seen};
use crate::qemu::{self, Launch, Process};
use crate::report::Report;
use crate::timeline::{self, Timeline};
use crate::{overwrite, run};

pub struct Session<'a> {
    machine: &'a Machine,
    launch: &'a Launch,
    judge: Judge<'a>,
    boots: usize,
    _timeline: Option<Timeline<'a>>,
}

impl<'a> Session<'a> {
    /// Creates its files, and builds QEMU if need be. No file may be one that the command reads, as
    /// the `sources` are, or one of the `results` that it writes later.
    pub fn begin(
        machine: &'a Machine,
        launch: &'a Launch,
        image: &'a Image,
        judging: &'a Judging,
        sources: &[&'a Path],
        results: &[&Path],
    ) -> Result<Self> {
        let mut in_use = sources.to_vec();
        in_use.extend(machine.files());
        let trace = machine.trace.as_deref();
        if let Some(path) = trace {
            timeline::claim(path, in_use.iter().copied().chain([launch.line[0].as_ref()]))?;
            in_use.push(path);
        }
        let mut others = in_use.clone();
        others.extend(judging.files());
        for path in results {
            overwrite::refuse_ahead(path, &others)?;
            others.push(path);
        }
        let judge = Judge::new(judging, image, in_use)?;
        let _timeline = trace.map(Timeline::begin).transpose()?;
        if launch.ours {
            qemu::setup()?;
        }
        Ok(Self { machine, launch, judge, boots: 0, _timeline })
    }

    /// Starts QEMU, and shows each line to `watch` until the run is over.
    pub fn follow(
        &mut self,
        timeout: Option<Duration>,
        watch: impl Fn(Seen<'_>) -> Result<()>,
    ) -> Result<Boot> {
        let (qemu, mut reader) = (Process::start(self.launch)?, Reader::default());
        let cause = run::follow(qemu, self.machine, timeout, watch, &mut reader, &mut self.judge)?;
        self.boots = reader.boots();
        Ok(reader.finish(&cause))
    }

    /// Writes the reports, has `show` print the verdict, and returns the exit status.
    pub fn conclude(self, boot: Boot, show: impl FnOnce(&Report) -> Result<()>) -> Result<u8> {
        if let Some(refusal) = boot.refusal.clone() {
            self.judge.conclude(boot, self.boots, |_| Ok(()))?;
            bail!("{refusal}; --list shows the tests");
        }
        self.judge.conclude(boot, self.boots, show)
    }
}
