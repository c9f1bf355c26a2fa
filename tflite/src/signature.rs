//! A file's signatures: its named entry points, each of which is a subgraph.

use alloc::vec::Vec;

use crate::flat::{Table, Tables};
use crate::schema::{signature_def, tensor_map};
use crate::{Error, MAX_OPERANDS, Result, Vector};

/// What converters call a model's main signature.
pub const SERVING_DEFAULT: &str = "serving_default";

pub(crate) struct Signature<'a> {
    pub name: &'a str,
    pub subgraph: u32,
    table: Table<'a>,
}

pub(crate) fn all(tables: Tables<'_>) -> Result<Vec<Signature<'_>>> {
    let parse = |table| {
        Ok(Signature {
            table,
            name: table.text(signature_def::SIGNATURE_KEY)?,
            subgraph: table.number(signature_def::SUBGRAPH_INDEX)?,
        })
    };
    tables.iter().map(parse).collect()
}

/// Without `serving_default` or a lone signature, the first subgraph runs, as it does in LiteRT.
pub(crate) fn choose<'s, 'a>(all: &'s [Signature<'a>]) -> Option<&'s Signature<'a>> {
    let main = all.iter().find(|it| it.name == SERVING_DEFAULT || all.len() == 1);
    main.or_else(|| all.iter().find(|it| it.subgraph == 0))
}

impl Signature<'_> {
    /// Checks that it names no tensors but these, which are its subgraph's inputs and outputs.
    pub(crate) fn check(&self, inputs: Vector<'_, i32>, outputs: Vector<'_, i32>) -> Result<()> {
        for (field, ends, what) in
            [(signature_def::INPUTS, inputs, "input"), (signature_def::OUTPUTS, outputs, "output")]
        {
            let named: Tables<'_> = self.table.vector(field)?;
            for entry in named {
                let tensor: u32 = entry.number(tensor_map::TENSOR_INDEX)?;
                if !ends.iter().take(MAX_OPERANDS).any(|end| end == tensor.cast_signed()) {
                    return Err(Error::Signature(tensor, what));
                }
            }
        }
        Ok(())
    }
}
