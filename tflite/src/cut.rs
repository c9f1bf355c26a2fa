//! Part of a model.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::{MAX_OPERANDS, Model};

impl Model<'_> {
    /// Makes these tensors its outputs, and leaves out the operators that they do not depend on.
    /// The others keep their numbers.
    pub fn end_at(&mut self, outputs: Vec<i32>) {
        let (mut needed, mut read) = (BTreeSet::from_iter(outputs.clone()), BTreeSet::new());
        self.operators.iter_mut().for_each(|operator| operator.is_cut = true);
        // A variable may be assigned after the operators that read it, for the next run.
        loop {
            let known = read.len();
            for operator in self.operators.iter_mut().rev().filter(|it| it.is_cut) {
                let variable = self.variables.used_by(operator);
                let is_assignment = operator.name == "ASSIGN_VARIABLE";
                let mut written = operator.outputs.iter().take(MAX_OPERANDS);
                if written.any(|it| needed.contains(&it))
                    || is_assignment && read.contains(&variable)
                {
                    operator.is_cut = false;
                    needed.extend(operator.inputs.iter().take(MAX_OPERANDS));
                    read.extend(variable.map(Some));
                }
            }
            if read.len() == known {
                break;
            }
        }
        let last = self.operators.iter().rposition(|operator| !operator.is_cut);
        self.operators.truncate(last.map_or(0, |last| last + 1));
        self.outputs = outputs;
    }
}
