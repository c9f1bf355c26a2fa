//! Turns a boot into its [`Report`], and writes the files that the user asked for.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::image::Image;
use crate::log::{Boot, HostNote, Reader};
use crate::output::{self, Log};
use crate::report::{
    Batch, BoardResult, Criteria, DdrMap, Label, Report, Stamp, Threshold, Unreadable,
};
use crate::{events, symbols};

/// What a log is held to besides its own verdict, and which files are written about it.
#[derive(Clone, Default)]
pub struct Reporting {
    /// Globs of the tests for which a skip counts as a failure.
    pub require: Vec<String>,
    /// An earlier JSON report. A test fails if its metrics are worse than there.
    pub baseline: Option<PathBuf>,
    /// How much worse than the baseline a metric may be.
    pub thresholds: Vec<Threshold>,
    /// The board's wiring, with which the report names DRAM packages.
    pub ddr_map: Option<PathBuf>,
    /// Where to save the log.
    pub log: Option<PathBuf>,
    /// Where to write the report as JSON.
    pub json: Option<PathBuf>,
    /// Where to write the report as JUnit XML.
    pub junit: Option<PathBuf>,
    /// Where to write the report as a web page.
    pub html: Option<PathBuf>,
    /// Where to write the report as CSV.
    pub csv: Option<PathBuf>,
    /// What the user says about the run, for the reports.
    pub labels: Vec<Label>,
}

pub(crate) struct Reporter<'a> {
    reporting: &'a Reporting,
    pub criteria: Arc<Criteria>,
    ddr_map: Option<DdrMap>,
    image: &'a Image,
    pub log: Option<Log>,
    /// Whether the command may restart the board. Otherwise the saved log has the board's bytes alone.
    pub saves_notes: bool,
    /// What the CSV's row calls the log.
    pub log_name: String,
}

impl<'a> Reporter<'a> {
    /// Reads the baseline and the DDR map, and touches no output.
    pub(crate) fn new(reporting: &'a Reporting, image: &'a Image) -> Result<Self> {
        let Reporting { require, baseline, thresholds, ddr_map, log, .. } = reporting;
        let criteria = Criteria::load(require, baseline.as_deref(), thresholds)?;
        let ddr_map = ddr_map.as_deref().map(DdrMap::load).transpose()?;
        let log_name = log.as_ref().map_or(String::new(), |path| path.display().to_string());
        Ok(Self {
            reporting,
            criteria,
            ddr_map,
            image,
            log: log.as_deref().map(Log::new),
            saves_notes: false,
            log_name,
        })
    }

    /// Gives `note` to the reader, and to whoever reads the saved log.
    pub(crate) fn note(&mut self, reader: &mut Reader, note: HostNote<'_>) {
        self.save(note);
        reader.note(note);
    }

    pub(crate) fn save(&mut self, note: HostNote<'_>) {
        if let Some(log) = self.log.as_mut().filter(|_| self.saves_notes) {
            log.write(note.to_string().as_bytes());
        }
    }

    /// The report on `boot`, without the functions and lines that take the image to look up.
    pub(crate) fn judge(&self, boot: Boot, boots: usize) -> Report {
        let mut report = Report::new(boot, boots, &self.criteria);
        self.ddr_map.iter().for_each(|map| report.name_packages(map));
        report
    }

    /// Makes the report on many logs, and writes the files.
    pub(crate) fn finish_batch(
        self,
        boards: Vec<BoardResult>,
        unreadable: Vec<Unreadable>,
    ) -> Batch {
        let Reporting { json, junit, html, csv, labels, .. } = self.reporting;
        let batch = Batch::new(boards, unreadable, Stamp::now(labels));
        output::report(json.as_deref(), || Ok(serde_json::to_string_pretty(&batch)? + "\n"));
        output::report(junit.as_deref(), || batch.to_junit());
        output::report(html.as_deref(), || Ok(batch.to_html()));
        output::report(csv.as_deref(), || batch.to_csv());
        batch
    }

    /// Makes the report on `boot`, which is one of the log's `boots`, and writes the files.
    pub(crate) fn finish(mut self, mut boot: Boot, boots: usize) -> Report {
        let Reporting { json, junit, html, csv, labels, .. } = self.reporting;
        self.log.take().into_iter().for_each(Log::finish);
        symbols::locate_faults(&mut boot, self.image);
        events::decode(&mut boot, self.image);
        let mut report = self.judge(boot, boots);
        report.stamp = Stamp::now(labels);
        output::report(json.as_deref(), || Ok(serde_json::to_string_pretty(&report)? + "\n"));
        output::report(junit.as_deref(), || report.to_junit());
        output::report(html.as_deref(), || Ok(report.to_html()));
        output::report(csv.as_deref(), || {
            let row = BoardResult::new(self.log_name, &report);
            Batch::new(vec![row], Vec::new(), report.stamp.clone()).to_csv()
        });
        report
    }
}
