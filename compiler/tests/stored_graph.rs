//! The encoding of a graph, which stored bundles depend on.
//!
//! `version-3.graph` has every type and variant that a model can have. It must never be written again.

use firstlight_compiler::graph::{
    ChannelScale, Conv, Data, Filter, Graph, Layer, Node, Op, Requantisation, Source, Tensor,
};
use firstlight_compiler::{Add, Axis, Pool, Scale};
use firstlight_protocol::bundle::graph::Graph as Stored;
use firstlight_protocol::bundle::{
    Bytes, CpuOp, ElementType, Limits, ModelData, ModelTest, Multiplier, Payload, TensorType,
};
use proptest::prelude::*;

const STORED: &[u8] = include_bytes!("version-3.graph");

/// No two neighbouring fields have the same value, so that a change of their order shows.
fn graph() -> Graph<'static> {
    let y = Axis { size: 9, taps: 3, stride: 2, dilation: 1, padding: [4, 5] };
    let (x, multiplier) = (Axis::plain(7), Multiplier { mantissa: 1 << 30, exponent: -7 });
    let requantisation = Requantisation {
        channels: Source::Constant(ChannelScale::pack(&[ChannelScale { bias: -9, multiplier }])),
        single_rounding: true,
        limits: Limits { min: -5, max: 100 },
    };
    let conv = Conv {
        batch: 2,
        y,
        x,
        input_channels: 12,
        output_channels: 8,
        group_inputs: 6,
        group_outputs: 4,
        weights: Source::Constant(Filter { bytes: b"weights", output_stride: 18, tap_stride: 6 }),
        weight_offset: 0,
        requantisation: Some(requantisation),
    };
    let scales = [1, 2, 3].map(|zero| Scale { zero, multiplier: 300, exponent: -zero });
    let ops = [
        Op::Conv(conv),
        Op::Pool(Pool { y, x, channels: 8, average: true, limits: [-3, 4] }),
        Op::Add(Add { count: 600, scales, limits: [-6, 7] }),
        Op::Lookup(Source::Constant(Data(b"table".into()))),
        Op::Mean { outer: 2, summed: 3, inner: 100, multiplier },
        Op::Pad { before: vec![0, 1], value: -2 },
        Op::Concatenate { axis: 1 },
        Op::Broadcast,
        Op::Reshape,
        Op::Cpu(CpuOp::Softmax { multiplier }),
    ];
    let ty =
        TensorType { element: ElementType::Int8, shape: vec![2, 300], scale: 0.5, zero_point: -3 };
    Graph {
        tensors: vec![Tensor { name: "sum", ty, source: Some(Source::Constant(b"constant")) }],
        layers: vec![Layer { operator: "ADD".into(), output: Some(3) }],
        nodes: ops.map(|op| Node { layer: 1, op, inputs: vec![4, 5], output: 6 }).into(),
        inputs: vec![7],
        outputs: vec![8],
    }
}

#[test]
fn every_type_is_read_and_written_as_a_stored_bundle_has_it() {
    let data = ModelData {
        runs: 3,
        logs_outputs: true,
        inputs: vec![Bytes::new(b"input")],
        expected: Vec::new(),
        reference: Vec::new(),
        labels: Bytes::new(b""),
    };
    let graph = graph();
    let test = ModelTest { model: graph.stored().unwrap(), data };
    assert_eq!(test.encode().unwrap(), STORED);
    let stored = ModelTest::<Stored<'_>>::decode(STORED).unwrap();
    assert_eq!(stored, test);
    assert_eq!(format!("{:?}", Graph::from(stored.model)), format!("{graph:?}"));
}

proptest! {
    #[test]
    fn a_graph_that_is_cut_short_is_refused(length in 0..STORED.len()) {
        prop_assert!(ModelTest::<Stored<'_>>::decode(&STORED[..length]).is_err());
    }
}
