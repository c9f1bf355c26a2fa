//! A flame graph as plain SVG, with no script. A box's title shows when the pointer rests on it.

use firstlight_protocol::CRC;

use super::calls::Calls;
use crate::report::markup::text;

const WIDTH: f64 = 1200.0;
const ROW: usize = 18;
/// The width of a character at 12 px.
const CHARACTER: f64 = 7.3;
/// Narrower boxes are left out.
const NARROWEST: f64 = 0.1;

struct Graph<'a> {
    calls: &'a Calls,
    total: f64,
    height: usize,
    svg: String,
}

/// The flame graph of these stacks, as SVG.
pub fn flame_graph(calls: &Calls) -> String {
    let height = ROW * (calls.stacks.keys().map(Vec::len).max().unwrap_or(0) + 2);
    let mut graph = Graph { calls, total: calls.total() as f64, height, svg: String::new() };
    graph.row(&Vec::from_iter(&calls.stacks), 0, 0.0);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="50%" y="{ROW}" text-anchor="middle" font-size="14">About {} {}. Callers are below, and width is share, not time order.</text>
{}</svg>
"##,
        calls.total(),
        calls.unit,
        graph.svg
    )
}

/// As much of a path as fits, from its end. A method goes by its type, not by its trait.
fn label(name: &str, width: f64) -> String {
    let method = name.split_once(" as ").zip(name.rsplit_once(">::"));
    let name = method.map_or(name.into(), |((of, _), (_, method))| format!("{of}::{method}"));
    let name = &*name.replace("<impl ", "").replace(['<', '>'], "");
    let fits = |text: &&str| text.chars().count() as f64 * CHARACTER <= width - 6.0;
    let mut tails =
        [name].into_iter().chain(name.match_indices("::").map(|(at, _)| &name[at + 2..]));
    text(tails.find(fits).unwrap_or_default())
}

impl Graph<'_> {
    /// Draws the boxes at `depth` of these stacks, which are sorted, and alike below it.
    fn row(&mut self, stacks: &[(&Vec<String>, &u128)], depth: usize, mut x: f64) {
        for alike in stacks.chunk_by(|(a, _), (b, _)| a.get(depth) == b.get(depth)) {
            let weight: u128 = alike.iter().map(|&(_, weight)| weight).sum();
            let share = weight as f64 / self.total;
            let width = WIDTH * share;
            let (first, _) = alike[0];
            if let Some(name) = first.get(depth).filter(|_| width >= NARROWEST) {
                let (y, hue) =
                    (self.height - ROW * (depth + 1), 10 + CRC.checksum(name.as_bytes()) % 45);
                self.svg += &format!(
                    r#"<g><title>{}: {:.2} %, {weight} {}</title><rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" fill="hsl({hue},85%,68%)" stroke="white" stroke-width="0.5"/><text x="{:.2}" y="{}">{}</text></g>"#,
                    text(name),
                    100.0 * share,
                    self.calls.unit,
                    ROW - 1,
                    x + 3.0,
                    y + ROW - 5,
                    label(name, width)
                );
                self.svg.push('\n');
                self.row(alike, depth + 1, x);
            }
            x += width;
        }
    }
}
