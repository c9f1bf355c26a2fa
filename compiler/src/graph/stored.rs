//! Converts a graph to the types of a bundle, and back. Those are a stored format, and these are not.

use firstlight_protocol::bundle::{Bytes, Limits, graph as stored};

use super::ops::{Add, Pool, Scale};
use super::{Conv, Data, Filter, Graph, Layer, Node, Op, Requantisation, Source, Tensor};
use crate::window::Axis;

/// `From` in both directions, for two structs with the same fields.
macro_rules! same_fields {
    ($ours:path, $stored:path: $($field:ident),*) => {
        impl From<$ours> for $stored {
            fn from(it: $ours) -> Self {
                Self { $($field: it.$field),* }
            }
        }

        impl From<$stored> for $ours {
            fn from(it: $stored) -> Self {
                Self { $($field: it.$field),* }
            }
        }
    };
}
same_fields!(Axis, stored::Axis: size, taps, stride, dilation, padding);
same_fields!(Scale, stored::AddScale: zero, multiplier, exponent);

fn bytes_of<'a>(source: &'a Source<Data<'_>>) -> Option<&'a Bytes> {
    if let Source::Constant(data) = source { Some(Bytes::new(&data.0)) } else { None }
}

fn constant(bytes: &Bytes) -> Source<Data<'_>> {
    Source::Constant(Data((**bytes).into()))
}

impl Op<'_> {
    fn stored(&self) -> Option<stored::Op<'_>> {
        Some(match *self {
            Op::Conv(ref conv) => {
                let Source::Constant(Filter { bytes, output_stride, tap_stride }) = conv.weights
                else {
                    return None;
                };
                let requantisation = match conv.requantisation {
                    Some(Requantisation { ref channels, single_rounding, limits }) => {
                        Some(stored::Requantisation {
                            channels: bytes_of(channels)?,
                            single_rounding,
                            limits,
                        })
                    }
                    None => None,
                };
                let stored = stored::Conv {
                    batch: conv.batch,
                    y: conv.y.into(),
                    x: conv.x.into(),
                    input_channels: conv.input_channels,
                    output_channels: conv.output_channels,
                    group_inputs: conv.group_inputs,
                    group_outputs: conv.group_outputs,
                    weights: Bytes::new(bytes),
                    output_stride,
                    tap_stride,
                    requantisation,
                };
                match conv.weight_offset {
                    0 => stored::Op::Conv(stored),
                    offset => stored::Op::OffsetConv(stored, offset),
                }
            }
            Op::Pool(Pool { y, x, channels, average, limits: [min, max] }) => stored::Op::Pool {
                y: y.into(),
                x: x.into(),
                channels,
                average,
                limits: Limits { min, max },
            },
            Op::Add(Add { count, scales, limits: [min, max] }) => stored::Op::Add {
                count,
                scales: scales.map(Into::into),
                limits: Limits { min, max },
            },
            Op::Lookup(ref table) => stored::Op::Lookup { table: bytes_of(table)? },
            Op::Mean { outer, summed, inner, multiplier } => {
                stored::Op::Mean { outer, summed, inner, multiplier }
            }
            Op::Pad { ref before, value } => stored::Op::Pad { before: before.clone(), value },
            Op::Concatenate { axis } => stored::Op::Concatenate { axis },
            Op::Broadcast => stored::Op::Broadcast,
            Op::Reshape => stored::Op::Reshape,
            Op::Cpu(ref op) => stored::Op::Cpu(op.clone()),
            Op::Layout(_) => return None,
        })
    }
}

impl<'a> From<stored::Conv<'a>> for Conv<'a> {
    fn from(conv: stored::Conv<'a>) -> Self {
        let stored::Conv { weights, output_stride, tap_stride, .. } = conv;
        Self {
            batch: conv.batch,
            y: conv.y.into(),
            x: conv.x.into(),
            input_channels: conv.input_channels,
            output_channels: conv.output_channels,
            group_inputs: conv.group_inputs,
            group_outputs: conv.group_outputs,
            weights: Source::Constant(Filter { bytes: weights, output_stride, tap_stride }),
            weight_offset: 0,
            requantisation: conv.requantisation.map(|it| Requantisation {
                channels: constant(it.channels),
                single_rounding: it.single_rounding,
                limits: it.limits,
            }),
        }
    }
}

impl<'a> From<stored::Op<'a>> for Op<'a> {
    fn from(op: stored::Op<'a>) -> Self {
        match op {
            stored::Op::Conv(conv) => Op::Conv(conv.into()),
            stored::Op::OffsetConv(conv, weight_offset) => {
                Op::Conv(Conv { weight_offset, ..conv.into() })
            }
            stored::Op::Pool { y, x, channels, average, limits: Limits { min, max } } => {
                Op::Pool(Pool { y: y.into(), x: x.into(), channels, average, limits: [min, max] })
            }
            stored::Op::Add { count, scales, limits: Limits { min, max } } => {
                Op::Add(Add { count, scales: scales.map(Into::into), limits: [min, max] })
            }
            stored::Op::Lookup { table } => Op::Lookup(constant(table)),
            stored::Op::Mean { outer, summed, inner, multiplier } => {
                Op::Mean { outer, summed, inner, multiplier }
            }
            stored::Op::Pad { before, value } => Op::Pad { before, value },
            stored::Op::Concatenate { axis } => Op::Concatenate { axis },
            stored::Op::Broadcast => Op::Broadcast,
            stored::Op::Reshape => Op::Reshape,
            stored::Op::Cpu(op) => Op::Cpu(op),
        }
    }
}

impl Graph<'_> {
    /// The graph as a bundle has it. A model's always has one, but not that of an
    /// [`Operator`](crate::Operator), whose operands arrive at run time.
    pub fn stored(&self) -> Option<stored::Graph<'_>> {
        let tensors = self.tensors.iter().map(|tensor| {
            let constant = tensor.constant().map(Bytes::new);
            (constant.is_some() == tensor.source.is_some()).then(|| stored::Tensor {
                name: tensor.name,
                ty: tensor.ty.clone(),
                constant,
            })
        });
        let layers = self
            .layers
            .iter()
            .map(|it| stored::Layer { operator: &it.operator, output: it.output });
        let nodes = self.nodes.iter().map(|&Node { layer, ref op, ref inputs, output }| {
            Some(stored::Node { layer, op: op.stored()?, inputs: inputs.clone(), output })
        });
        Some(stored::Graph {
            tensors: tensors.collect::<Option<_>>()?,
            layers: layers.collect(),
            nodes: nodes.collect::<Option<_>>()?,
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
        })
    }
}

impl<'a> From<stored::Graph<'a>> for Graph<'a> {
    fn from(stored::Graph { tensors, layers, nodes, inputs, outputs }: stored::Graph<'a>) -> Self {
        let tensors = tensors.into_iter().map(|stored::Tensor { name, ty, constant }| Tensor {
            name,
            ty,
            source: constant.map(|bytes| Source::Constant(&**bytes)),
        });
        let layers =
            layers.into_iter().map(|it| Layer { operator: it.operator.into(), output: it.output });
        let nodes = nodes.into_iter().map(|stored::Node { layer, op, inputs, output }| Node {
            layer,
            op: op.into(),
            inputs,
            output,
        });
        Self {
            tensors: tensors.collect(),
            layers: layers.collect(),
            nodes: nodes.collect(),
            inputs,
            outputs,
        }
    }
}
