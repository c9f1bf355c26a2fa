//! The catalogue of faults, and the proof that the suite finds what is in it.

mod blind;
mod chip;
mod expected;
pub mod list;
mod listed;
mod matrix;
mod page;
mod trial;

use std::num::NonZero;
use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use firstlight_emulator::faults::{CATALOGUE, Kind};
use firstlight_protocol::glob;

pub use self::chip::Chip;
pub use self::matrix::Matrix;
use self::trial::{Injected, Trial};
use crate::{output, qemu};

/// Many boots of the suite, each with one fault or none.
pub struct Campaign<'a> {
    /// What is booted.
    pub chip: Chip<'a>,
    /// Which faults to inject.
    pub selection: Selection<'a>,
    /// Decides the chips and the faults.
    pub seed: u64,
    /// How many boots run at once.
    pub jobs: NonZero<usize>,
    /// Where to write the matrix as JSON.
    pub json: Option<&'a Path>,
    /// Where to write the matrix as a web page.
    pub html: Option<&'a Path>,
}

/// The faults of a campaign.
pub enum Selection<'a> {
    /// Faults from the catalogue and from the models' own lists, and healthy chips.
    Catalogue {
        /// Globs of the kinds to draw from. Without any, all kinds are.
        only: &'a [String],
        /// How many faults of each kind to draw.
        draws: u32,
        /// How many chips without a fault to boot.
        healthy: u32,
    },
    /// This many faults of any register, transfer, line or access, from no catalogue.
    Blind(u32),
}

/// Boots them all, and writes the matrix of what the suite found.
pub fn run(campaign: &Campaign<'_>) -> Result<Matrix> {
    let &Campaign { ref chip, seed, .. } = campaign;
    ensure!(
        chip.has_ours() || (seed == 0 && !matches!(campaign.selection, Selection::Blind(_))),
        "--seed and --blind are for the emulated SoC, which --soc has replaced; add --soc builtin"
    );
    let trials = match campaign.selection {
        Selection::Catalogue { only, draws, healthy } => draw(chip, only, draws, healthy, seed)?,
        Selection::Blind(count) => blind::draw(chip, count, seed)?,
    };
    // The workers would each build it.
    qemu::setup()?;
    let matrix = Matrix::new(trial::run_all(chip, &trials, campaign.jobs)?);
    output::report(campaign.json, || Ok(serde_json::to_string_pretty(&matrix)? + "\n"));
    output::report(campaign.html, || Ok(page::Page(&matrix).to_string()));
    Ok(matrix)
}

/// Faults from the catalogue, then the models' own, then healthy chips. A kind's faults do not
/// depend on `--only`.
fn draw(
    chip: &Chip<'_>,
    only: &[String],
    draws: u32,
    healthy: u32,
    seed: u64,
) -> Result<Vec<Trial>> {
    // The RK3588's machine takes none of the user's models.
    let is_there =
        |kind: &&Kind| if kind.is_for_rk3588() { chip.soc.is_empty() } else { chip.has_ours() };
    let kinds = || CATALOGUE.iter().filter(is_there).filter(|kind| !kind.is_blind());
    let names =
        || kinds().map(|kind| kind.name).chain(chip.faults.iter().map(|it| &*it.listed.option));
    ensure!(
        draws == 0 || names().next().is_some(),
        "no model lists any fault in {}; to boot only healthy chips, give --draws 0",
        listed::SYMBOL
    );
    for glob in only {
        let matches = names().any(|name| glob::matches(glob, name));
        ensure!(matches, "--only '{glob}' matches no kind; `firstlight faults` lists them");
    }
    let is_chosen = |name| only.is_empty() || only.iter().any(|glob| glob::matches(glob, name));
    let (mut random, mut trials) = (Rng::with_seed(seed), Vec::new());
    for kind in kinds() {
        let mut random = random.fork();
        if is_chosen(kind.name) {
            trials.extend(
                (0..draws).map(|_| Trial::of(kind.draw(&mut random), random.u16(..).into())),
            );
        }
    }
    // A model's fault has no parameters to draw, so it is tried once.
    let own = chip.faults.iter().filter(|fault| draws != 0 && is_chosen(&fault.listed.option));
    trials.extend(own.map(|fault| Trial {
        fault: Some(Injected::Model(fault.clone())),
        ..Trial::healthy(seed)
    }));
    // Without a seed, every healthy boot would be the same.
    let healthy = if chip.has_ours() { healthy } else { healthy.min(1) };
    trials.extend((0..healthy).map(|chip| Trial::healthy(seed.wrapping_add(chip.into()))));
    ensure!(!trials.is_empty(), "there is nothing to boot: --draws and --healthy are both 0");
    Ok(trials)
}
