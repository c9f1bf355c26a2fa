//! The roofline: operations a cycle against operations a byte, both on logarithmic scales.

use std::fmt::{self, Formatter};
use std::ops::Range;

use super::job::{BANDWIDTH, Job, OPS_PER_MAC};
use super::markup::{bar, grouped, note, percent, table, text, word};
use crate::log::Layer;

const WIDTH: f64 = 900.0;
const LEFT: f64 = 80.0;
const RIGHT: f64 = 870.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 372.0;
/// The height of a line of text.
const LINE: f64 = 18.0;
/// About how wide a character is, and how many follow a label's name.
const CHARACTER: f64 = 7.0;
const OF_THE_ROOF: usize = 20;
const MAX_TICKS: usize = 8;

/// The two limits of an NPU.
struct Roof {
    peak_macs: u64,
}

impl Roof {
    /// In operations a cycle.
    fn peak(&self) -> f64 {
        f64::from(OPS_PER_MAC) * self.peak_macs as f64
    }

    /// The operations a byte at which the peak meets DDR's bandwidth.
    fn ridge(&self) -> f64 {
        self.peak() / BANDWIDTH
    }
}

/// A logarithmic axis.
struct Axis {
    /// The powers of ten at its ends.
    powers: [f64; 2],
    pixels: [f64; 2],
}

impl Axis {
    /// The shortest that starts on a power of ten and leaves room beyond the values, which are positive.
    fn over(values: impl Iterator<Item = f64> + Clone, pixels: [f64; 2]) -> Self {
        let powers = values.map(f64::log10);
        let (low, high) =
            (powers.clone().fold(f64::MAX, f64::min), powers.fold(f64::MIN, f64::max));
        Self { powers: [low.floor(), high + 0.4], pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let ([low, high], [from, to]) = (self.powers, self.pixels);
        from + (to - from) * (value.log10() - low) / (high - low)
    }

    /// The value at a place.
    fn value(&self, place: f64) -> f64 {
        let ([low, high], [from, to]) = (self.powers, self.pixels);
        10_f64.powf(low + (high - low) * (place - from) / (to - from))
    }

    fn start(&self) -> f64 {
        10_f64.powf(self.powers[0])
    }

    /// Powers of ten, each with its place and its label.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let [low, high] = self.powers;
        let all = (i8::MIN..=i8::MAX).filter(move |&power| (low..=high).contains(&power.into()));
        all.clone().step_by(all.count().div_ceil(MAX_TICKS)).map(|power| {
            let label = match power {
                0..=5 => grouped(10_u64.pow(power.unsigned_abs().into())),
                _ => format!("1e{power}"),
            };
            (self.place(10_f64.powi(power.into())), label)
        })
    }
}

pub(crate) fn write(f: &mut Formatter<'_>, jobs: &[Job<'_>]) -> fmt::Result {
    if jobs.is_empty() {
        return note(
            f,
            "No operator counted cycles on the NPU in this run, so there is no roofline and no stall breakdown.",
        );
    }
    note(
        f,
        "NPU cycles are modelled, not measured on silicon. They include all DMA to and from DDR. \
         A MAC is two operations. An operator's MACs are those that the array did, so a depthwise \
         convolution's include the zeros that its weights are spread among. A model's are its own, \
         and its layers are the small numbered points.",
    )?;
    let points = Vec::from_iter(jobs.iter().filter_map(|job| Some((job, job.intensity()?))));
    if !points.is_empty() {
        write_chart(f, &points)?;
    }
    if points.len() < jobs.len() {
        note(
            f,
            "Work without MACs, or without DDR traffic, has no place on logarithmic axes. It is shown \
             against DDR's bandwidth alone, though the vector engine or latency may be what limits it.",
        )?;
        let rows = jobs.iter().filter(|job| job.intensity().is_none()).map(|job| {
            let share = job.share_of_bandwidth();
            let bar = bar([(word(job.test.status), 0.0, share)]);
            vec![job.label(), bar, percent(share), format!("{:.1}", job.rate(job.bytes))]
        });
        let scale = format!("0 to {BANDWIDTH} bytes a cycle");
        table(f, &["Test", &scale, "Of bandwidth", "Bytes a cycle"], rows)?;
    }
    Ok(())
}

/// Each point is a job and its intensity.
fn write_chart(f: &mut Formatter<'_>, points: &[(&Job<'_>, f64)]) -> fmt::Result {
    let layers = Vec::from_iter(points.iter().flat_map(|(job, _)| job.layers()));
    let all = points.iter().copied().chain(layers.iter().map(|(_, job, at)| (job, *at)));
    // Of several NPUs, the fastest has its roof drawn. Each label has the share of its own.
    let roof = Roof { peak_macs: points.iter().map(|(job, _)| job.peak_macs).fold(1, u64::max) };
    let intensities = all.clone().map(|(_, intensity)| intensity);
    let x =
        Axis::over(intensities.chain([roof.ridge().min(10.0), 10.0 * roof.ridge()]), [LEFT, RIGHT]);
    let rates = all.clone().map(|(job, _)| job.ops_per_cycle());
    let y = Axis::over(rates.chain([x.start() * BANDWIDTH, roof.peak()]), [BOTTOM, TOP]);

    let mut dots = Vec::from_iter(all.map(|(job, at)| (x.place(at), y.place(job.ops_per_cycle()))));
    dots.sort_by(|a, b| a.1.total_cmp(&b.1));

    // From the top down, each label goes below its point and below the label before it.
    let mut points = points.to_vec();
    points.sort_by(|(a, _), (b, _)| b.ops_per_cycle().total_cmp(&a.ops_per_cycle()));
    let (mut marks, mut label_y) = (String::new(), TOP);
    for (job, intensity) in points {
        let (cx, cy) = (x.place(intensity), y.place(job.ops_per_cycle()));
        let width = CHARACTER * (job.label().len() + OF_THE_ROOF) as f64;
        let (anchor, label_x, start) = if cx + LINE + width < WIDTH {
            ("start", cx + LINE, cx + LINE)
        } else {
            ("end", cx - LINE, cx - LINE - width)
        };
        // The roof is lowest at the label's left end.
        let roof_y = y.place(roof.peak().min(x.value(start) * BANDWIDTH));
        label_y = below_dots(&dots, start..start + width, label_y.max(cy).max(roof_y) + LINE);
        let (class, name) = (word(job.test.status), text(&job.test.name));
        let roof = percent(job.share_of_peak().max(job.share_of_bandwidth()));
        marks += &format!(
            r#"<g><path class="leader" d="M{cx:.1} {cy:.1}L{label_x:.1} {label_y:.1}"/>
<circle class="{class}" cx="{cx:.1}" cy="{cy:.1}" r="5"><title>{name} ({class}): {intensity:.1} operations a byte, {:.0} a cycle</title></circle>
<text x="{label_x:.1}" y="{label_y:.1}" dy="8" text-anchor="{anchor}">{}: {roof} of the roof</text></g>
"#,
            job.ops_per_cycle(),
            job.label()
        );
    }
    let height = (BOTTOM + 2.0 * LINE).max(label_y) + LINE;
    writeln!(
        f,
        r#"<div class="scroll"><svg class="chart" viewBox="0 0 {WIDTH} {height:.0}" role="img" aria-label="The roofline">"#
    )?;
    write_axes(f, &x, &y)?;
    write_roof(f, &roof, &x, &y)?;
    write_layers(f, &layers, [&x, &y])?;
    writeln!(f, "{marks}</svg></div>")
}

/// The first height from `y` down at which a label covers none of the `dots`, which are in that order.
fn below_dots(dots: &[(f64, f64)], across: Range<f64>, mut y: f64) -> f64 {
    for (dot_x, dot_y) in &dots[dots.partition_point(|dot| dot.1 <= y - LINE)..] {
        if *dot_y >= y + LINE {
            break;
        }
        if across.contains(dot_x) {
            y = dot_y + LINE;
        }
    }
    y
}

/// A layer has its number beside it, unless that would cover another's.
fn write_layers(
    f: &mut Formatter<'_>,
    layers: &[(&Layer, Job<'_>, f64)],
    [x, y]: [&Axis; 2],
) -> fmt::Result {
    let mut numbered = Vec::<(f64, f64)>::new();
    for (Layer { number, operator, .. }, job, intensity) in layers {
        let (rate, test, operator) = (job.ops_per_cycle(), text(&job.test.name), text(operator));
        let (cx, cy) = (x.place(*intensity), y.place(rate));
        writeln!(
            f,
            r#"<circle class="layer" cx="{cx:.1}" cy="{cy:.1}" r="3"><title>{test}, layer {number} ({operator}): {intensity:.1} operations a byte, {rate:.0} a cycle</title></circle>"#
        )?;
        if numbered.iter().all(|(x, y)| (cx - x).hypot(cy - y) > LINE) {
            numbered.push((cx, cy));
            writeln!(
                f,
                r#"<text class="layer" x="{cx:.1}" y="{cy:.1}" dy="14" text-anchor="middle">{number}</text>"#
            )?;
        }
    }
    Ok(())
}

fn write_axes(f: &mut Formatter<'_>, x: &Axis, y: &Axis) -> fmt::Result {
    for (at, label) in x.ticks() {
        writeln!(f, r#"<path class="grid" d="M{at:.1} {TOP}V{BOTTOM}"/>"#)?;
        writeln!(
            f,
            r#"<text x="{at:.1}" y="{BOTTOM}" dy="{LINE}" text-anchor="middle">{label}</text>"#
        )?;
    }
    for (at, label) in y.ticks() {
        writeln!(f, r#"<path class="grid" d="M{LEFT} {at:.1}H{RIGHT}"/>"#)?;
        writeln!(
            f,
            r#"<text x="{LEFT}" y="{at:.1}" dx="-6" dy="4" text-anchor="end">{label}</text>"#
        )?;
    }
    let (across, down, below) = (LEFT.midpoint(RIGHT), TOP.midpoint(BOTTOM), BOTTOM + 2.0 * LINE);
    writeln!(
        f,
        r#"<text x="{across}" y="{below}" dy="4" text-anchor="middle">Operations a byte of DDR traffic</text>
<text transform="translate({LINE} {down}) rotate(-90)" text-anchor="middle">Operations a cycle</text>"#
    )
}

fn write_roof(f: &mut Formatter<'_>, roof: &Roof, x: &Axis, y: &Axis) -> fmt::Result {
    let (foot, ridge, peak) =
        (y.place(x.start() * BANDWIDTH), x.place(roof.ridge()), y.place(roof.peak()));
    let (slope_x, slope_y) = (LEFT.midpoint(ridge), foot.midpoint(peak));
    let [macs, operations] =
        [1, OPS_PER_MAC].map(|each| grouped(roof.peak_macs.saturating_mul(each.into())));
    writeln!(
        f,
        r#"<path class="ridge" d="M{ridge:.1} {peak:.1}V{BOTTOM}"/>
<polyline class="roof" points="{LEFT},{foot:.1} {ridge:.1},{peak:.1} {RIGHT},{peak:.1}"/>
<text x="{slope_x:.1}" y="{slope_y:.1}" dy="-10" text-anchor="end">DDR: {BANDWIDTH} bytes a cycle</text>
<text x="{RIGHT}" y="{peak:.1}" dy="-10" text-anchor="end">Peak: {macs} MACs ({operations} operations) a cycle</text>
<text x="{ridge:.1}" y="{BOTTOM}" dx="6" dy="-8">Ridge: {:.0}</text>"#,
        roof.ridge()
    )
}
