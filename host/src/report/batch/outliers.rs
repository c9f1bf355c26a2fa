//! Finds the boards whose voltage, DDR window, bandwidth or clock stands out from that of the others.
//!
//! It goes by the median and the median absolute deviation, which a few bad boards do not move.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::BoardResult;
use crate::log::Test;

/// With fewer boards of one model, none is the odd one out.
const MIN_BOARDS: usize = 3;
/// The standard deviation of a normal distribution, in median absolute deviations.
const SIGMA: f64 = 1.4826;
/// How many of those a value has to be from the median.
const SIGMAS: f64 = 3.5;
/// The most figures that are kept of one test.
const MAX_FIGURES: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Quantity {
    Voltage,
    Window,
    Bandwidth,
    Clock,
}

impl Quantity {
    pub(super) fn unit(self) -> &'static str {
        ["mV", "taps", "MB/s", "Hz"][self as usize]
    }

    /// The share of the median within which a value is never an outlier, even if all the others are equal.
    fn slack(self) -> f64 {
        [0.02, 0.15, 0.05, 0.001][self as usize]
    }
}

/// Which metric a figure is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Name {
    pub quantity: Quantity,
    test: String,
    metric: String,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.test, self.metric)
    }
}

pub(super) struct Figure {
    pub name: Name,
    pub value: f64,
}

impl Figure {
    pub(super) fn all_of(test: &Test) -> impl Iterator<Item = Self> {
        let figures = test.units.iter().filter_map(|(metric, unit)| {
            let all = [Quantity::Voltage, Quantity::Window, Quantity::Bandwidth, Quantity::Clock];
            let quantity = all.into_iter().find(|it| it.unit() == unit)?;
            // A window's centre is in taps too.
            let is_width = metric.ends_with("_width") || metric == "narrowest";
            let value = test.metrics.get(metric)?.as_f64()?;
            let name = Name {
                quantity,
                test: format!("{:.80}", test.name),
                metric: format!("{metric:.80}"),
            };
            (quantity != Quantity::Window || is_width).then_some(Self { name, value })
        });
        figures.take(MAX_FIGURES)
    }
}

/// One figure of all the boards of one model.
pub(super) struct Series {
    pub model: String,
    pub name: Name,
    /// Each with the index of its board.
    pub values: Vec<(usize, f64)>,
    pub median: f64,
    /// The values that are no outliers.
    pub usual: RangeInclusive<f64>,
}

#[derive(Serialize)]
pub(super) struct Outlier {
    pub log: String,
    #[serde(skip)]
    pub board: usize,
    #[serde(flatten)]
    pub name: Name,
    pub value: f64,
    pub median: f64,
    pub unit: &'static str,
}

impl fmt::Display for Outlier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, value, median, unit, .. } = self;
        write!(f, "{name} is {value} {unit}, and the median is {median}")
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// The figures that enough boards have.
pub(super) fn series(boards: &[BoardResult]) -> Vec<Series> {
    let mut all = BTreeMap::<(&str, &Name), Vec<(usize, f64)>>::new();
    for (index, board) in boards.iter().enumerate() {
        for Figure { name, value } in &board.figures {
            all.entry((board.model(), name)).or_default().push((index, *value));
        }
    }
    all.retain(|_, values| values.len() >= MIN_BOARDS);
    let centre_and_deviation = |values: &[(usize, f64)]| {
        let centre = median(values.iter().map(|it| it.1));
        (centre, median(values.iter().map(|it| (it.1 - centre).abs())))
    };
    // In a small batch, one lane's windows may agree by chance. Together, the lanes show the spread.
    let mut of_lanes = HashMap::<(&str, &str), Vec<f64>>::new();
    for ((model, name), values) in all.iter().filter(|it| it.0.1.quantity == Quantity::Window) {
        of_lanes.entry((model, &name.test)).or_default().push(centre_and_deviation(values).1);
    }
    let each = all.into_iter().map(|((model, name), values)| {
        let (centre, own) = centre_and_deviation(&values);
        let lanes =
            of_lanes.get(&(model, &name.test)).filter(|_| name.quantity == Quantity::Window);
        let deviation = lanes.map_or(own, |lanes| own.max(median(lanes.iter().copied())));
        let reach = (SIGMAS * SIGMA * deviation).max(name.quantity.slack() * centre.abs());
        // No window is too wide.
        let highest =
            if name.quantity == Quantity::Window { f64::INFINITY } else { centre + reach };
        let usual = centre - reach..=highest;
        Series { model: model.into(), name: name.clone(), values, median: centre, usual }
    });
    each.collect()
}

/// The outliers, in the order of the boards.
pub(super) fn find(series: &[Series], boards: &[BoardResult]) -> Vec<Outlier> {
    let each = series.iter().flat_map(|series| {
        let odd = series.values.iter().filter(|(_, value)| !series.usual.contains(value));
        odd.map(|&(board, value)| Outlier {
            log: boards[board].log.clone(),
            board,
            name: series.name.clone(),
            value,
            median: series.median,
            unit: series.name.quantity.unit(),
        })
    });
    let mut outliers = Vec::from_iter(each);
    outliers.sort_by_key(|outlier| outlier.board);
    outliers
}
