//! Faults that can be injected, and their syntax: `KIND[:key=value,...]`.

mod catalogue;
mod define;
mod injected;
mod rules;

use std::fmt;
use std::str::FromStr;

pub use catalogue::{CATALOGUE, Defect, HAMMER_PERIOD};
use fastrand::Rng;
use firstlight_hsi::Geometry;
pub(crate) use injected::{Chance, Injected, struck};

/// A defect, and how often it shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What is broken.
    pub defect: Defect,
    /// The percentage of its occasions on which it strikes.
    pub chance: u64,
}

/// A kind of fault.
#[derive(Debug)]
pub struct Kind {
    /// Its name in a spec.
    pub name: &'static str,
    /// What is broken.
    pub meaning: &'static str,
    /// Its parameters, besides [`CHANCE`].
    pub parameters: &'static [Parameter],
}

/// A parameter of a fault.
#[derive(Debug)]
pub struct Parameter {
    /// Its key in a spec.
    pub name: &'static str,
    /// What it may be.
    pub values: Values,
    /// What it is when a spec leaves it out.
    pub default: u64,
    /// The bands that [`Kind::draw`] picks from, each as often as the others. They leave out what is
    /// within tolerance, and a narrow one makes its edge likely. Without any, it draws from `values`.
    drawn: &'static [Values],
}

/// The parameter that makes any kind intermittent.
pub const CHANCE: Parameter =
    Parameter { name: "chance", values: Between(1, 100), default: 100, drawn: &[] };

/// What a parameter may be.
#[derive(Clone, Copy, Debug)]
pub enum Values {
    /// A number from the first to the second.
    Between(u64, u64),
    /// A number with one decimal, from the first to the second. It is held as a count of tenths.
    Tenths(u64, u64),
    /// One of these numbers.
    OneOf(&'static [u64]),
    /// One of these names, or its index.
    Named(&'static [&'static str]),
}
use Values::{Between, Named, OneOf, Tenths};

/// A spec that is not in the catalogue. The message has the valid choices.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadFault(String);

/// `word` with one bit forced to `value`.
pub(crate) fn stick(word: u64, bit: u64, value: u64) -> u64 {
    word & !(1 << bit) | value << bit
}

/// `word` after two of its lines have been shorted. Where they differ, both take the level `wins`.
pub(crate) fn short(word: u64, one: u64, other: u64, wins: u64) -> u64 {
    match (word >> one ^ word >> other) & 1 {
        0 => word,
        _ => stick(stick(word, one, wins), other, wins),
    }
}

impl Defect {
    /// The value of its parameter with this name, if it has one.
    pub fn parameter(self, name: &str) -> Option<u64> {
        let (kind, values) = self.parts();
        Some(values[kind.parameters.iter().position(|it| it.name == name)?])
    }
}

impl Kind {
    /// Whether it is one of the raw corruptions, which stand for no particular defect.
    pub fn is_blind(&self) -> bool {
        self.name.starts_with("blind.")
    }

    /// Whether it is a fault of the RK3588's model, and not of our own SoC.
    pub fn is_for_rk3588(&self) -> bool {
        self.name.starts_with("rk3588.")
    }

    /// A fault of this kind, with random parameters, for the default NPU.
    pub fn draw(&self, random: &mut Rng) -> Fault {
        self.draw_within(u64::MAX, random)
    }

    /// The same, but any offset in DRAM, and any of its address lines, is within the first `bytes`.
    pub(crate) fn draw_within(&self, bytes: u64, random: &mut Rng) -> Fault {
        loop {
            let values = self.parameters.iter().map(|parameter| match parameter.draw(random) {
                offset if parameter.name == "offset" => offset % bytes,
                value => value,
            });
            let Ok(defect) = Defect::new(self, &Vec::from_iter(values)) else { continue };
            let reach = match defect {
                Defect::AddressStuck { bit, .. } => 1 << bit,
                Defect::AddressShort { bit, other, .. } => 1 << bit.max(other),
                _ => ["offset", "distance"].iter().filter_map(|it| defect.parameter(it)).sum(),
            };
            let fault = Fault { defect, chance: CHANCE.default };
            if reach < bytes && fault.check(Geometry::DEFAULT).is_ok() {
                return fault;
            }
        }
    }
}

impl Parameter {
    fn draw(&self, random: &mut Rng) -> u64 {
        match *random.choice(self.drawn).unwrap_or(&self.values) {
            Between(low, high) | Tenths(low, high) => random.u64(low..=high),
            OneOf(numbers) => numbers[random.usize(..numbers.len())],
            Named(names) => random.u64(..names.len() as u64),
        }
    }
}

impl Values {
    fn parse(&self, text: &str) -> Option<u64> {
        let number = match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        };
        match *self {
            Between(low, high) => number.filter(|number| (low..=high).contains(number)),
            Tenths(low, high) => {
                let tenths = match text.split_once('.') {
                    Some((whole, tenth)) if tenth.len() == 1 => {
                        [whole, tenth].concat().parse().ok()
                    }
                    _ => number?.checked_mul(10),
                };
                tenths.filter(|tenths| (low..=high).contains(tenths))
            }
            OneOf(numbers) => number.filter(|number| numbers.contains(number)),
            Named(names) => (0..).zip(names).find_map(|(index, name)| {
                (*name == text || number == Some(index)).then_some(index)
            }),
        }
    }

    /// A value as a spec has it.
    pub fn show(&self, value: u64) -> String {
        match *self {
            Named(names) => names[crate::cast::index(value)].into(),
            Between(_, 0xffff..) if value > 0xff => format!("{value:#x}"),
            Tenths(..) => (value as f64 / 10.0).to_string(),
            _ => value.to_string(),
        }
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Between(low, high) | Tenths(low, high) => {
                write!(f, "{} to {}", self.show(low), self.show(high))
            }
            OneOf(numbers) => {
                f.write_str(&Vec::from_iter(numbers.iter().map(u64::to_string)).join(" or "))
            }
            Named(names) => f.write_str(&names.join(" or ")),
        }
    }
}

impl FromStr for Fault {
    type Err = BadFault;

    fn from_str(spec: &str) -> Result<Self, BadFault> {
        let (name, settings) = spec.split_once(':').unwrap_or((spec, ""));
        let kind = CATALOGUE.iter().find(|kind| kind.name == name).ok_or_else(|| {
            let kinds = Vec::from_iter(CATALOGUE.iter().map(|kind| kind.name));
            BadFault(format!("there is no fault '{name}'; the kinds are {}", kinds.join(", ")))
        })?;
        let parameters = Vec::from_iter(kind.parameters.iter().chain([&CHANCE]));
        let mut given = vec![None; parameters.len()];
        for setting in settings.split_terminator(',') {
            let (key, text) = setting.split_once('=').unwrap_or((setting, ""));
            let Some(index) = parameters.iter().position(|p| p.name == key.trim()) else {
                let keys = Vec::from_iter(parameters.iter().map(|p| p.name)).join(", ");
                return Err(BadFault(format!("{name} has no parameter '{key}'; it has {keys}")));
            };
            let allowed = &parameters[index].values;
            let refusal = || BadFault(format!("{key} of {name} takes {allowed}, not '{text}'"));
            if given[index].replace(allowed.parse(text.trim()).ok_or_else(refusal)?).is_some() {
                return Err(BadFault(format!("{key} of {name} is given twice")));
            }
        }
        let values = given.iter().zip(parameters).map(|(given, p)| given.unwrap_or(p.default));
        let values = Vec::from_iter(values);
        let (own, chance) = values.split_at(kind.parameters.len());
        Ok(Self { defect: Defect::new(kind, own)?, chance: chance[0] })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, values) = self.defect.parts();
        f.write_str(kind.name)?;
        let chance = (self.chance != CHANCE.default).then_some((&CHANCE, self.chance));
        let settings = kind.parameters.iter().zip(values).chain(chance);
        let separators = [':'].into_iter().chain(std::iter::repeat(','));
        separators
            .zip(settings)
            .try_for_each(|(c, (p, value))| write!(f, "{c}{}={}", p.name, p.values.show(value)))
    }
}
