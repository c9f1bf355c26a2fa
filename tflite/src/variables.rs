//! Resource variables, which keep their values from one run of a model to the next.

use alloc::collections::BTreeMap;

use crate::schema::{call_once, var_handle};
use crate::{Error, Operator, Result, Subgraph, Tensor};

/// A variable's container and its shared name, by which subgraphs agree on it.
type Name<'a> = [&'a [u8]; 2];

/// A model's variables, numbered from 0.
#[derive(Default)]
pub struct Variables<'a> {
    /// For the output of each VAR_HANDLE, its variable.
    handles: BTreeMap<i32, usize>,
    /// What CALL_ONCE assigns to each before the first run.
    initial: BTreeMap<usize, Tensor<'a>>,
}

fn handles<'a>(
    graph: &Subgraph<'a>,
    names: &mut BTreeMap<Name<'a>, usize>,
) -> Result<BTreeMap<i32, usize>> {
    let mut handles = BTreeMap::new();
    for handle in graph.operators.iter().filter(|it| it.name == "VAR_HANDLE") {
        let name = [handle.bytes(var_handle::CONTAINER)?, handle.bytes(var_handle::SHARED_NAME)?];
        let count = names.len();
        let variable = *names.entry(name).or_insert(count);
        handles.extend(handle.outputs.iter().take(1).map(|tensor| (tensor, variable)));
    }
    Ok(handles)
}

impl<'a> Variables<'a> {
    pub(crate) fn of(
        graph: &Subgraph<'a>,
        subgraph: impl Fn(u32) -> Result<Subgraph<'a>>,
    ) -> Result<Self> {
        let mut names = BTreeMap::new();
        let mut variables = Self { handles: handles(graph, &mut names)?, ..Self::default() };
        let mut calls = graph.operators.iter().filter(|it| it.name == "CALL_ONCE");
        let Some(call) = calls.next() else { return Ok(variables) };
        let initialiser = subgraph(call.option(call_once::INIT_SUBGRAPH_INDEX, 0)?)?;
        let own = Self { handles: handles(&initialiser, &mut names)?, ..Self::default() };
        for operator in initialiser.operators.iter().filter(|it| it.name != "VAR_HANDLE") {
            let value = operator.inputs.iter().nth(1).and_then(|it| usize::try_from(it).ok());
            let value = value.and_then(|it| initialiser.tensors.get(it));
            match (&*operator.name, own.used_by(operator), value) {
                ("ASSIGN_VARIABLE", Some(variable), Some(&value)) if !value.data.is_empty() => {
                    variables.initial.insert(variable, value)
                }
                _ => return Err(Error::Initialiser),
            };
        }
        calls.next().map_or(Ok(variables), |_| Err(Error::Initialiser))
    }

    /// The variable that a READ_VARIABLE or an ASSIGN_VARIABLE works on.
    pub fn used_by(&self, operator: &Operator<'_>) -> Option<usize> {
        self.handles.get(&operator.inputs.iter().next()?).copied()
    }

    /// The constant that a variable starts as.
    pub fn initial(&self, variable: usize) -> Option<&Tensor<'a>> {
        self.initial.get(&variable)
    }
}
