//! Boots with one fault or none, and what came of them.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use anyhow::{Context, Result};
use firstlight_emulator::Observations;
use firstlight_emulator::faults::{Defect, Fault};
use firstlight_protocol::log::Verdict;
use firstlight_protocol::options::Setting;
use firstlight_protocol::{selects, without_device};
use serde::Serialize;

use super::chip::{Chip, ModelFault};
use super::expected;
use crate::log::{Cause, Outcome, Test};
use crate::notice::tell;
use crate::qemu::{Machine, RK3588};
use crate::report::Report;
use crate::run::Run;
use crate::scratch::Scratch;

pub(crate) struct Trial {
    pub fault: Option<Injected>,
    pub seed: u64,
    pub blind: Option<Target>,
}

pub(crate) enum Injected {
    Catalogue(Fault),
    Model(ModelFault),
}

impl Injected {
    fn name(&self) -> String {
        match self {
            Self::Catalogue(fault) => fault.to_string(),
            Self::Model(fault) => fault.listed.option.clone(),
        }
    }

    fn is_named_by(&self, cause: &Cause) -> bool {
        match self {
            Self::Catalogue(fault) => expected::names(cause, fault.defect),
            Self::Model(fault) => {
                fault.listed.expected().is_some_and(|it| expected::covers(cause, &it))
            }
        }
    }

    /// Whether the first test to fail, or the one that the log ends in, is what should be.
    fn is_named_in(&self, test: &Test) -> bool {
        let has_cause = test.causes.iter().any(|cause| self.is_named_by(cause));
        match self {
            Self::Catalogue(Fault { defect: Defect::BusHang {}, .. }) => {
                test.status == Outcome::Running && selects("npu.identity", &test.name)
            }
            Self::Catalogue(_) => has_cause && test.status == Outcome::Fail,
            Self::Model(ModelFault { listed, .. }) => {
                (has_cause || listed.cause.is_none())
                    && listed.test.as_ref().is_none_or(|glob| selects(glob, &test.name))
            }
        }
    }
}

/// What a blind fault hits.
pub(crate) struct Target {
    pub name: String,
    /// Whether a healthy run has a value there that the fault would change.
    pub exercised: bool,
    /// What that run was shown, to compare with. A fault on the way to a memory needs none: any access
    /// could show it, so it always counts as observable.
    pub healthy: Option<Arc<Observations>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    /// The first test to fail names the part, or the hung bus is blamed on the right test.
    Named,
    /// A test fails.
    Detected,
    Missed,
    NoVerdict,
    /// A healthy chip passes.
    Clean,
    FalseAlarm,
}

impl Finding {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Named => "named",
            Self::Detected => "detected",
            Self::Missed => "MISSED",
            Self::NoVerdict => "NO VERDICT",
            Self::Clean => "clean",
            Self::FalseAlarm => "FALSE ALARM",
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Row {
    /// Its spec, or none for a healthy chip.
    pub fault: Option<String>,
    /// What to give `firstlight run` to see it again.
    pub arguments: String,
    pub finding: Finding,
    /// The first test to fail, or the one that the log ends in.
    pub test: Option<String>,
    /// The sentence of its cause, or why the boot has no verdict.
    pub diagnosis: String,
    /// The cause that names the fault, or else that test's first.
    pub cause: Option<Cause>,
    /// The tests that failed after it.
    pub consequences: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exercised: Option<bool>,
    /// Whether a blind fault changed anything that the firmware was shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observable: Option<bool>,
    /// The tests that the chip has the hardware for.
    #[serde(skip)]
    pub plan: Vec<String>,
}

impl Trial {
    pub(crate) fn of(fault: Fault, seed: u64) -> Self {
        Self { fault: Some(Injected::Catalogue(fault)), seed, blind: None }
    }

    pub(crate) fn healthy(seed: u64) -> Self {
        Self { fault: None, seed, blind: None }
    }

    fn machine(&self, chip: &Chip<'_>) -> Machine {
        let (faults, own) = match &self.fault {
            Some(Injected::Catalogue(fault)) => (vec![*fault], None),
            Some(Injected::Model(fault)) => (vec![], Some(fault)),
            None => (vec![], None),
        };
        let seed = if chip.has_ours() { self.seed } else { 0 };
        let name =
            faults.iter().any(|it| it.defect.parts().0.is_for_rk3588()).then(|| RK3588.into());
        Machine { name, seed, faults, soc: chip.models(own), ..Machine::default() }
    }

    /// The boot options without which its fault is not looked for, and the flags for them.
    fn extra_options(&self) -> (&'static [Setting<'static>], Option<&'static str>) {
        let Some(Injected::Catalogue(fault)) = &self.fault else { return (&[], None) };
        match fault.defect {
            Defect::RowHammer { .. } => {
                (&[Setting::Full(true), Setting::Only("ddr.*")], Some("--full --only 'ddr.*'"))
            }
            Defect::RkSlowSilicon { .. } => (&[Setting::NpuMhz(600)], Some("--npu-mhz 600")),
            _ => (&[], None),
        }
    }

    /// What to give `firstlight run` for this boot, quoted for a shell.
    fn arguments(&self, chip: &Chip<'_>) -> String {
        let Machine { name, seed, faults, soc, .. } = self.machine(chip);
        let quoted = |text: String| shlex::try_quote(&text).unwrap_or_default().into_owned();
        let image =
            chip.image_path.map(|path| format!("--image {}", quoted(path.display().to_string())));
        let models = soc.iter().map(|model| format!("--soc {}", quoted(model.to_string())));
        let seed = chip.has_ours().then(|| format!("--seed {seed}"));
        let faults = faults.iter().map(|fault| format!("--fault {fault}"));
        let timeout = chip.timeout.map(|time| format!("--timeout {}", time.as_secs_f64()));
        let stretch = chip.stretch.and_then(|it| match it {
            Setting::Stretch(factor) => Some(format!("--stretch {factor}")),
            _ => None,
        });
        let machine = name.map(|name| format!("--machine {name}"));
        let flags = image.into_iter().chain(machine).chain(models).chain(seed).chain(faults);
        let extra = self.extra_options().1.map(String::from);
        Vec::from_iter(flags.chain(extra).chain(timeout).chain(stretch)).join(" ")
    }

    pub(crate) fn boot(
        &self,
        chip: &Chip<'_>,
        trace: Option<&Path>,
        observations: Option<&Path>,
    ) -> Result<Report> {
        let [trace, observations] = [trace, observations].map(|path| path.map(Path::to_path_buf));
        let machine = Machine { trace, observations, ..self.machine(chip) };
        let mut run = Run::new(machine, chip.image.clone());
        (run.timeout, run.options) = (chip.timeout, Vec::from_iter(chip.stretch));
        run.options.extend(self.extra_options().0);
        let report = run.start().and_then(|session| session.follow(|_| Ok(())));
        report.with_context(|| format!("`run {}`", self.arguments(chip)))
    }

    fn run(&self, chip: &Chip<'_>) -> Result<Row> {
        let Some(Target { healthy: Some(healthy), .. }) = &self.blind else {
            return Ok(self.row(
                chip,
                self.boot(chip, None, None)?,
                self.blind.is_some().then_some(true),
            ));
        };
        let record = Scratch::new()?;
        let report = self.boot(chip, None, Some(record.path()))?;
        Ok(self.row(chip, report, Some(Observations::read(record.path())?.differ_from(healthy))))
    }

    fn row(&self, chip: &Chip<'_>, report: Report, observable: Option<bool>) -> Row {
        let mut failures = report.tests.iter().filter(|test| test.status == Outcome::Fail);
        let first = failures.next().or(report.running.as_ref());
        let errors = first.map_or(&[][..], |test| &test.errors);
        let causes = first.map_or(&[][..], |test| &test.causes);
        let fault = self.fault.as_ref();
        let naming = fault.and_then(|fault| causes.iter().find(|cause| fault.is_named_by(cause)));
        let cause = naming.or(causes.first());
        let is_named = fault.zip(first).is_some_and(|(fault, test)| fault.is_named_in(test));
        let is_hang = first.is_some_and(|test| test.status == Outcome::Running);
        let finding = match (fault, report.verdict) {
            (None, Verdict::Pass) => Finding::Clean,
            (None, Verdict::Fail) => Finding::FalseAlarm,
            (Some(_), Verdict::Pass) => Finding::Missed,
            (Some(_), verdict) if is_named && (verdict == Verdict::Fail || is_hang) => {
                Finding::Named
            }
            (Some(_), Verdict::Fail) => Finding::Detected,
            _ => Finding::NoVerdict,
        };
        let is_rk3588 = self.machine(chip).name.is_some();
        Row {
            fault: self.fault.as_ref().map(Injected::name),
            arguments: self.arguments(chip),
            finding,
            test: first.map(|test| test.name.clone()),
            diagnosis: errors
                .get(cause.and_then(|cause| cause.error).unwrap_or(0))
                .or(report.reason.as_ref())
                .cloned()
                .unwrap_or_default(),
            cause: cause.cloned(),
            consequences: failures.map(|test| test.name.clone()).collect(),
            target: self.blind.as_ref().map(|target| target.name.clone()),
            exercised: self.blind.as_ref().map(|target| target.exercised),
            observable,
            plan: report
                .tests
                .iter()
                .filter(|test| test.status != Outcome::Skip || test.needs().is_some())
                .filter_map(|test| match is_rk3588 {
                    // Its faults are there to prove its own tests, on whichever core.
                    true => selects("*.rk3588_*", &test.name).then(|| without_device(&test.name)),
                    false => Some(&*test.name),
                })
                .map(String::from)
                .collect(),
        }
    }
}

/// Boots them all, `jobs` at a time, and reports each on standard error as it ends.
pub(crate) fn run_all(chip: &Chip<'_>, trials: &[Trial], jobs: NonZero<usize>) -> Result<Vec<Row>> {
    let (next, done, total) = (AtomicUsize::new(0), AtomicUsize::new(0), trials.len());
    let one = || {
        let index = next.fetch_add(1, Relaxed);
        let trial = trials.get(index)?;
        let row = trial.run(chip);
        match &row {
            Ok(row) => tell!(
                "[{}/{total}] {}: {}",
                done.fetch_add(1, Relaxed) + 1,
                row.arguments,
                row.finding.word()
            ),
            Err(_) => next.store(total, Relaxed),
        }
        Some((index, row))
    };
    let mut rows = thread::scope(|scope| {
        let workers = Vec::from_iter(
            (0..jobs.get()).map(|_| scope.spawn(|| Vec::from_iter(std::iter::from_fn(one)))),
        );
        Vec::from_iter(
            workers.into_iter().flat_map(|worker| worker.join().expect("a worker does not panic")),
        )
    });
    rows.sort_by_key(|(index, _)| *index);
    rows.into_iter().map(|(_, row)| row).collect()
}
