//! The faults of one chip, and the random numbers that decide when an intermittent one strikes.

use std::cell::RefCell;

use fastrand::Rng;

use super::{Defect, Fault};

#[derive(Clone)]
pub(crate) struct Chance {
    percent: u64,
    random: RefCell<Rng>,
}

impl Chance {
    /// Each call is one occasion.
    pub(crate) fn strikes(&self) -> bool {
        self.random.borrow_mut().u64(..100) < self.percent
    }
}

#[derive(Clone)]
pub(crate) struct Injected(pub Vec<(Defect, Chance)>);

impl Injected {
    pub(crate) fn new(faults: &[Fault], mut random: Rng) -> Self {
        let faults = faults.iter().map(|fault| {
            (fault.defect, Chance { percent: fault.chance, random: random.fork().into() })
        });
        Self(faults.collect())
    }

    /// Every defect, whether it strikes now or not.
    pub(crate) fn listed(&self) -> impl Iterator<Item = Defect> {
        self.0.iter().map(|(defect, _)| *defect)
    }

    /// Whether this defect is there, and strikes on this occasion.
    pub(crate) fn has(&self, wanted: Defect) -> bool {
        self.0.iter().any(|(defect, chance)| *defect == wanted && chance.strikes())
    }
}

/// Iterates over the defects that match a pattern and strike on this occasion.
macro_rules! struck {
    ($faults:expr, $($pattern:pat $(if $guard:expr)? => $value:expr),+ $(,)?) => {
        $faults.0.iter().filter_map(|(defect, chance)| match *defect {
            $($pattern $(if $guard)? => chance.strikes().then(|| $value),)+
            _ => None,
        })
    };
}
pub(crate) use struck;
