//! The encoding of a bundle's structured sections, which stored bundles depend on.
//!
//! `version-2.bundle` has every type and variant once. It must never be written again.

use firstlight_protocol::bundle::{
    self, Bytes, ColumnScale, CpuOp, DdrTensor, ElementType, ExecutionPlan, ExpectedLayer,
    ExpectedOutput, Layer, Limits, ModelData, ModelTest, Multiplier, Payload, Programs, Section,
    Step, TensorType, Work,
};

const STORED: &[u8] = include_bytes!("version-2.bundle");

fn bytes(text: &str) -> &Bytes {
    Bytes::new(text.as_bytes())
}

fn ty(element: ElementType) -> TensorType {
    TensorType { element, shape: vec![2, 300], scale: 0.5, zero_point: -3 }
}

fn plan() -> ExecutionPlan {
    let tensor = |region, offset, element| DdrTensor { region, offset, ty: ty(element) };
    let multiplier = Multiplier { mantissa: 1 << 30, exponent: -7 };
    let limits = Limits { min: -5, max: 100 };
    let ops = [
        CpuOp::Quantise,
        CpuOp::Dequantise,
        CpuOp::Mul { multiplier, limits },
        CpuOp::Mean { axis_mask: 6, multiplier },
        CpuOp::Softmax { multiplier },
        CpuOp::Requantise { columns: vec![ColumnScale { bias: -9, factor: 0.25 }], limits },
    ];
    let output = tensor(1, 640, ElementType::Uint8);
    let mut steps =
        vec![Step { layer: 1, counted: true, rearranges: false, work: Work::Npu(2..200) }];
    steps.extend(ops.map(|op| {
        let (inputs, output) = (vec![tensor(0, 64, ElementType::Int8)], output.clone());
        Step { layer: 0, counted: false, rearranges: true, work: Work::Cpu { op, inputs, output } }
    }));
    ExecutionPlan {
        arena_bytes: 4096,
        inputs: vec![tensor(1, 0, ElementType::Float32)],
        outputs: vec![tensor(1, 2432, ElementType::Int32)],
        layers: vec![Layer {
            operator: "ADD".into(),
            name: "sum".into(),
            macs: 1 << 40,
            bytes: 1800,
            layout_cycles: 7,
            preserved: Some(output),
        }],
        steps,
    }
}

#[test]
fn every_type_is_read_and_written_as_a_stored_bundle_has_it() {
    let programs = Programs { plan: plan(), code: bytes("code"), constants: bytes("constants") };
    let data = ModelData {
        runs: 3,
        logs_outputs: true,
        inputs: vec![bytes("input")],
        expected: vec![ExpectedLayer { layer: 4, bytes: bytes("layer") }],
        reference: vec![bytes("reference")],
        labels: bytes("labels"),
    };
    let model = ModelTest { model: programs, data };
    let output = ExpectedOutput { ty: ty(ElementType::Int32), bytes: bytes("output") };
    let sections = Vec::from_iter(bundle::read(STORED).unwrap());
    let [
        Section::Model(stored_model),
        Section::Checksums([1, 2, 3, 4]),
        Section::Output(2400),
        Section::Expected(stored_output),
    ] = sections[..]
    else {
        panic!("{sections:?}")
    };
    assert_eq!(ModelTest::decode(stored_model).unwrap(), model);
    assert_eq!(ExpectedOutput::decode(stored_output).unwrap(), output);
    assert_eq!(model.encode().unwrap(), stored_model);
    assert_eq!(output.encode().unwrap(), stored_output);
}
