//! The catalogue of faults, and the proof that the suite finds what is in it.

mod blind;
mod expected;
pub mod list;
mod matrix;
mod page;
mod trial;

use std::num::NonZero;
use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use firstlight_emulator::faults::CATALOGUE;
use firstlight_protocol::glob;

pub use self::matrix::Matrix;
use self::trial::Trial;
use crate::{output, qemu};

/// Many boots of the suite, each with one fault or none.
pub struct Campaign<'a> {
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
    /// Faults from the catalogue, and healthy chips.
    Catalogue {
        /// Globs of the kinds to draw from. Without any, all kinds are.
        only: &'a [String],
        /// How many faults of each kind to draw.
        draws: u32,
        /// How many chips without a fault to boot.
        healthy: u32,
    },
    /// This many stuck register bits and corrupted transfers, from no catalogue.
    Blind(u32),
}

/// Boots them all, and writes the matrix of what the suite found.
pub fn run(campaign: &Campaign<'_>) -> Result<Matrix> {
    let trials = match campaign.selection {
        Selection::Catalogue { only, draws, healthy } => draw(only, draws, healthy, campaign.seed)?,
        Selection::Blind(count) => blind::draw(count, campaign.seed)?,
    };
    // The workers would each build it.
    qemu::setup()?;
    let matrix = Matrix::new(trial::run_all(&trials, campaign.jobs)?);
    output::report(campaign.json, || Ok(serde_json::to_string_pretty(&matrix)? + "\n"));
    output::report(campaign.html, || Ok(page::Page(&matrix).to_string()));
    Ok(matrix)
}

/// Faults from the catalogue, then healthy chips. A kind's faults do not depend on `--only`.
fn draw(only: &[String], draws: u32, healthy: u32, seed: u64) -> Result<Vec<Trial>> {
    let kinds = || CATALOGUE.iter().filter(|kind| !kind.is_blind());
    for glob in only {
        let matches = kinds().any(|kind| glob::matches(glob, kind.name));
        ensure!(matches, "--only '{glob}' matches no kind; `firstlight faults` lists them");
    }
    let (mut random, mut trials) = (Rng::with_seed(seed), Vec::new());
    for kind in kinds() {
        let mut random = random.fork();
        if only.is_empty() || only.iter().any(|glob| glob::matches(glob, kind.name)) {
            trials.extend(
                (0..draws).map(|_| Trial::of(kind.draw(&mut random), random.u16(..).into())),
            );
        }
    }
    trials.extend((0..healthy).map(|chip| Trial::healthy(seed.wrapping_add(chip.into()))));
    ensure!(!trials.is_empty(), "there is nothing to boot: --draws and --healthy are both 0");
    Ok(trials)
}
