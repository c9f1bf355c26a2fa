//! Why a model cannot run.

use anyhow::{Result, ensure};

use super::SUPPORTED;

/// Shapes do not agree. Behind a refused layer, which leaves its shape in doubt, that says nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(pub String);

/// Each reason once, with the layers that it is about.
#[derive(Default)]
pub struct Reasons(Vec<(String, Vec<usize>)>);

impl Reasons {
    pub fn note(&mut self, layer: Option<usize>, result: Result<impl Sized>) {
        let counts = |error: &anyhow::Error| self.0.is_empty() || !error.is::<Mismatch>();
        let Some(error) = result.err().filter(counts) else { return };
        let reason = format!("{error:#}");
        match self.0.iter_mut().find(|known| known.0 == reason) {
            Some((_, layers)) => layers.extend(layer),
            None => self.0.push((reason, Vec::from_iter(layer))),
        }
    }

    pub fn into_result(self) -> Result<()> {
        const SHOWN: usize = 8;
        let mut lines = Vec::from_iter(self.0.iter().map(|(reason, layers)| {
            let shown = Vec::from_iter(layers.iter().take(SHOWN).map(usize::to_string)).join(", ");
            match layers.len() {
                0 => reason.clone(),
                1 => format!("layer {shown}: {reason}"),
                2..=SHOWN => format!("layers {shown}: {reason}"),
                all => format!("layers {shown} and {} more: {reason}", all - SHOWN),
            }
        }));
        if self.0.iter().any(|(reason, _)| reason.ends_with(" is not supported")) {
            lines.push(format!("the operators are {}", SUPPORTED.map(|it| it.0).join(", ")));
        }
        ensure!(lines.is_empty(), "\n  {}", lines.join("\n  "));
        Ok(())
    }
}
