//! Why a model cannot run.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::SUPPORTED;

/// Shapes do not agree. After a refused layer this is not reported, as that layer's shape is unknown.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Mismatch(pub String);

struct Reason {
    text: String,
    /// The layers that it is about.
    layers: Vec<usize>,
}

/// Each reason once.
#[derive(Default)]
pub(crate) struct Reasons(Vec<Reason>);

impl Reasons {
    pub(crate) fn note(&mut self, layer: Option<usize>, result: Result<impl Sized>) {
        let counts = |error: &anyhow::Error| self.0.is_empty() || !error.is::<Mismatch>();
        let Some(error) = result.err().filter(counts) else { return };
        let reason = format!("{error:#}");
        match self.0.iter_mut().find(|known| known.text == reason) {
            Some(known) => known.layers.extend(layer),
            None => self.0.push(Reason { text: reason, layers: Vec::from_iter(layer) }),
        }
    }

    /// The layers of the `frontier` are the last that can run.
    pub(crate) fn into_result(self, frontier: &BTreeSet<usize>) -> Result<()> {
        const SHOWN: usize = 8;
        let mut lines = Vec::from_iter(self.0.iter().map(|Reason { text: reason, layers }| {
            let shown = Vec::from_iter(layers.iter().take(SHOWN).map(usize::to_string)).join(", ");
            match layers.len() {
                0 => reason.clone(),
                1 => format!("layer {shown}: {reason}"),
                2..=SHOWN => format!("layers {shown}: {reason}"),
                all => format!("layers {shown} and {} more: {reason}", all - SHOWN),
            }
        }));
        if self.0.iter().any(|it| it.text.ends_with(" is not supported")) {
            let names = Vec::from_iter(SUPPORTED.iter().map(|it| it.name));
            lines.push(format!("the operators are {}", names.join(", ")));
        }
        if (1..=2 * SHOWN).contains(&frontier.len()) {
            let flags = String::from_iter(frontier.iter().map(|it| format!(" --until layer{it}")));
            lines.push(format!("to run the layers ahead of those, add{flags}"));
        }
        ensure!(lines.is_empty(), "\n  {}", lines.join("\n  "));
        Ok(())
    }
}
