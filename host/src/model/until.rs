//! `--until`: the tensors at which a model is to end.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use firstlight_protocol::layer::Name;
use firstlight_tflite::{MAX_OPERANDS, Model};

/// `layerN` stands for the outputs of that layer. Any other name is a tensor's, in full or as the
/// report shows it.
fn named(model: &Model<'_>, name: &str) -> Result<Vec<i32>> {
    let number = name.strip_prefix("layer").and_then(|digits| digits.parse::<usize>().ok());
    if let Some(operator) = number.and_then(|number| model.operators.get(number)) {
        return Ok(operator.outputs.iter().take(MAX_OPERANDS).collect());
    }
    // A bias or a weight may have the same name as its layer's output.
    let computed = BTreeSet::from_iter(model.operators.iter().flat_map(|it| it.outputs.iter()));
    let spelled = |spell: fn(&str) -> String| {
        let found = (0..).zip(&model.tensors).filter(|(_, tensor)| spell(tensor.name) == name);
        let (outputs, others): (Vec<_>, Vec<_>) =
            found.map(|(number, _)| number).partition(|it| computed.contains(it));
        if outputs.is_empty() { others } else { outputs }
    };
    let found = Some(spelled(str::to_string)).filter(|it| !it.is_empty());
    match found.unwrap_or_else(|| spelled(|name| Name(name).to_string())) {
        one if one.len() == 1 => Ok(one),
        others => bail!(
            "--until: {} of its tensors have the name '{}'. Give a layer's output by its name, or as \
             layer0 to layer{}",
            others.len(),
            Name(name),
            model.operators.len().saturating_sub(1)
        ),
    }
}

/// Makes the tensors with these names the model's outputs, if there are any.
pub(super) fn cut(model: &mut Model<'_>, names: &[String]) -> Result<()> {
    if !names.is_empty() {
        let tensors = names.iter().map(|name| named(model, name)).collect::<Result<Vec<_>>>()?;
        model.end_at(tensors.concat());
    }
    Ok(())
}
