//! Why a model cannot run.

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

    pub(crate) fn into_result(self) -> Result<()> {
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
            lines.push(format!("the operators are {}", SUPPORTED.map(|it| it.name).join(", ")));
        }
        ensure!(lines.is_empty(), "\n  {}", lines.join("\n  "));
        Ok(())
    }
}
