//! What each layer of a model took.

use std::fmt::{self, Formatter};

use super::markup::{note, table, text};
use crate::log::{Layer, Test};

pub(crate) fn write(f: &mut Formatter<'_>, tests: &[&Test]) -> fmt::Result {
    note(
        f,
        "For one input. Cycles are those of the layer's engine, and a fused layer has no work of its \
         own. DDR bytes include the next layer's weights where those come early. Stalls are the \
         matrix engine's, and the DMA share is that of loads and stores among the instructions.",
    )?;
    for test in tests.iter().filter(|test| !test.layers.is_empty()) {
        writeln!(f, "<h3>{}</h3>", text(&test.name))?;
        let row =
            |layer: &Layer| layer.cells().iter().chain([&layer.name]).map(|it| text(it)).collect();
        table(f, &[&Layer::HEADINGS[..], &["Output"]].concat(), test.layers.iter().map(row))?;
    }
    Ok(())
}
