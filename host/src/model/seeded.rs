//! Inputs for a model that is given none.

use firstlight_compiler::graph::{Graph, Op};
use firstlight_protocol::bundle::{CpuOp, ElementType};

use super::import::Imported;

/// If a tensor picks rows of a table, as token numbers do, how many the shortest such table has.
fn rows_picked_by(graph: &Graph<'_>, tensor: usize) -> Option<u32> {
    let (mut copies, mut rows) = (vec![tensor], Vec::new());
    for node in &graph.nodes {
        let reads = |place: usize| node.inputs.get(place).is_some_and(|it| copies.contains(it));
        match &node.op {
            Op::Cpu(CpuOp::Gather { lengths, .. }) if reads(1) => rows.extend(lengths),
            Op::Reshape | Op::Cpu(CpuOp::Cast | CpuOp::Copy(_)) if reads(0) => {
                copies.push(node.output)
            }
            _ => {}
        }
    }
    rows.into_iter().min()
}

/// One run's bytes for each input. A quantised one takes any value, a float is between -1 and 1, an
/// index is within its table, and any other integer is 0 or 1, as a mask is.
pub(super) fn inputs(Imported { graph, fixed_inputs }: &Imported<'_>, seed: u64) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut draw = |tensor: usize| {
        let ty = &graph.tensors[tensor].ty;
        let [min, max] = match (rows_picked_by(graph, tensor), ty.element) {
            (Some(rows), element) => [0, (i64::from(rows) - 1).min(element.range()[1])],
            (_, ElementType::Int32 | ElementType::Int64) if ty.scale == 1.0 => [0, 1],
            (_, element) => element.range(),
        };
        let mut bytes = vec![0; ty.bytes() as usize];
        for index in 0..ty.count() as usize {
            let value = match ty.element {
                ElementType::Float32 => (2.0 * random.f32() - 1.0).to_bits().into(),
                _ => random.i64(min..=max),
            };
            ty.element.put(&mut bytes, index, value);
        }
        bytes
    };
    graph
        .inputs
        .iter()
        .map(|it| fixed_inputs.get(it).cloned().unwrap_or_else(|| draw(*it)))
        .collect()
}
