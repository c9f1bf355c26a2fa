//! Faults that come from no catalogue: any bit of any register, and any transfer of a run.

use std::collections::HashMap;
use std::fs;

use anyhow::{Result, ensure};
use fastrand::Rng;
use firstlight_emulator::faults::{CHANCE, Defect, Fault};
use firstlight_emulator::map;
use firstlight_protocol::log::Verdict;
use firstlight_protocol::options::number;
use serde::Deserialize;

use super::Chip;
use super::trial::{Target, Trial};
use crate::scratch::Scratch;

#[derive(Deserialize)]
struct Trace {
    #[serde(rename = "traceEvents")]
    events: Vec<Event>,
}

/// The parts of a trace's event that say what was accessed.
#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    name: String,
    args: Arguments,
}

#[derive(Deserialize)]
struct Arguments {
    address: Option<String>,
    value: Option<String>,
}

/// What a healthy run does.
#[derive(Default)]
struct Activity {
    transfers: u64,
    /// For each address, the bits that were ever 0 in an access, and those that were ever 1.
    levels: HashMap<u64, [u64; 2]>,
}

impl Activity {
    fn record(chip: &Chip<'_>, seed: u64) -> Result<Self> {
        let trace = Scratch::new()?;
        let ran = Trial::healthy(seed).boot(chip, Some(trace.path()))?;
        ensure!(
            ran.verdict == Verdict::Pass,
            "the suite does not pass without a fault: see `run --seed {seed}`"
        );
        let mut activity = Self::default();
        for Event { name, args } in
            serde_json::from_slice::<Trace>(&fs::read(trace.path())?)?.events
        {
            activity.transfers += u64::from(name == "load" || name == "store");
            if let [Some(address), Some(value)] =
                [args.address, args.value].map(|text| number(&text?))
            {
                let [zeros, ones] = activity.levels.entry(address).or_default();
                (*zeros, *ones) = (*zeros | !value, *ones | value);
            }
        }
        Ok(activity)
    }
}

/// Stuck bits and corrupted transfers by turns. Each register is as likely as any other, then each of
/// its bits, then each level.
pub(crate) fn draw(chip: &Chip<'_>, count: u32, seed: u64) -> Result<Vec<Trial>> {
    let (activity, registers) = (Activity::record(chip, seed)?, Vec::from_iter(map::registers()));
    let mut random = Rng::with_seed(seed);
    let one = |index: u32| {
        let (defect, blind) = if index.is_multiple_of(2) {
            let map::Register { name, address, mask, .. } =
                &registers[random.usize(..registers.len())];
            let bits = Vec::from_iter((0..64).filter(|bit| mask >> bit & 1 != 0));
            let (bit, high) = (bits[random.usize(..bits.len())], random.bool());
            let opposite =
                activity.levels.get(address).map_or(0, |levels| levels[usize::from(!high)]);
            let defect = Defect::BlindRegister { address: *address, bit, value: high.into() };
            let name = format!("{name} bit {bit} at {}", u8::from(high));
            (defect, Target { name, exercised: opposite >> bit & 1 != 0 })
        } else {
            let transfer = random.u64(..activity.transfers);
            let name = format!("transfer {transfer} of {}", activity.transfers);
            (
                Defect::BlindDma { transfer, bit: random.u32(..).into() },
                Target { name, exercised: true },
            )
        };
        Trial { blind: Some(blind), ..Trial::of(Fault { defect, chance: CHANCE.default }, seed) }
    };
    Ok((0..count).map(one).collect())
}
