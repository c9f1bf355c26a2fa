//! `infer` against LiteRT itself, which `scripts/test` installs: generated models, and MLPerf Tiny's.
//!
//! These are ignored unless they are asked for, and then a missing tool is a failure.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::infer::{infer, load};
use crate::infer_anywhere::{boot_with_bundle, software_accelerator};
use crate::rig::Rig;
use crate::support::{ROOT, Ran, assert_has, python, succeed};

const TEST: &str = "model.infer";
/// What `infer` says if the reference run does not give all that `--expect` has.
const REFERENCE_DIFFERS: &str = "differs from the reference run";

fn script(name: &str) -> Command {
    let mut command = python();
    command.arg(ROOT.join("scripts").join(name));
    command
}

static CASES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("model-cases");
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    succeed(script("model_cases.py").arg(&folder));
    folder
});

/// A case's files of this kind, each after the flag.
fn files(name: &str, kind: &str, flag: &str) -> String {
    let names = (0..).map(|number| format!("{name}.{kind}{number}.npy"));
    names.take_while(|file| CASES.join(file).exists()).map(|it| format!(" {flag} {it}")).collect()
}

fn run_case(name: &str, flags: &str) -> Ran {
    infer(&CASES, &format!("{name}.tflite {} {flags}", files(name, "input", "--input")))
}

/// Writes a `.npz` file with only a case's last layer. Returns its name, which has the `label`.
fn last_layer(name: &str, label: &str) -> String {
    let file = format!("{name}.{label}.npz");
    let mut all =
        zip::ZipArchive::new(File::open(CASES.join(format!("{name}.npz"))).unwrap()).unwrap();
    let mut one = zip::ZipWriter::new(File::create(CASES.join(&file)).unwrap());
    one.raw_copy_file(all.by_index(all.len() - 1).unwrap()).unwrap();
    one.finish().unwrap();
    file
}

/// Holds the NPU and the reference run to LiteRT at every layer. Then holds the NPU to the reference
/// run at the outputs, with DDR reused and transfers late.
fn exact(name: &str) -> Ran {
    let ran = run_case(name, &format!("--expect {name}.npz")).exits(0);
    assert!(!ran.stderr.contains(REFERENCE_DIFFERS), "{}", ran.stderr);
    let layers = ran.test(TEST)["layers"].as_array().unwrap();
    // Arithmetic on shapes has no output to compare, and so no name.
    let computed = layers.iter().filter(|layer| layer["name"] != "").count();
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(computed as u64));
    let moves =
        layers.iter().filter(|it| it["operator"] == "PAD" || it["operator"] == "CONCATENATION");
    let moving: f64 = moves.map(|layer| layer["npu_cycles"].as_f64().unwrap()).sum();
    let [layout, cycles] = ["layout", "npu_cycles"]
        .map(|name| ran.test(TEST)["metrics"][name].as_f64().unwrap_or(0.0));
    assert!((layout + 0.01) * cycles >= 100.0 * moving, "{name}: {layout} % of {cycles}");

    let again = run_case(name, &format!("--expect {} --jitter 500", last_layer(name, "npu")));
    let again = again.exits(0);
    let outputs = files(name, "output", "--output").matches("--output").count();
    assert_eq!(again.metric(TEST, "exact_layers"), Some(outputs as u64));
    ran
}

/// Holds the other ways to run a model to LiteRT at every layer: the CPU alone, another accelerator,
/// and a small NPU of ours with a graph that the firmware has to compile.
fn exact_elsewhere(name: &str) {
    let on_our_npu = run_case(name, &format!("--expect {name}.npz")).exits(0);
    let (mut plain, (_rig, accelerator)) = (Rig::new("").with_nodes(""), software_accelerator(0));
    let no_accelerator = format!("--dtb {}", plain.value("-dtb"));
    let arguments =
        format!("{name}.tflite {} --expect {name}.npz", files(name, "input", "--input"));
    let on_cpu = infer(&CASES, &format!("{arguments} {no_accelerator}")).exits(0);
    let on_another = infer(&CASES, &format!("{arguments} {accelerator}")).exits(0);
    let small_npu = Rig::with_models(&format!("--npu small --only {TEST}"));
    let on_small = boot_with_bundle(&CASES, &arguments, small_npu).exits(0);
    for ran in [&on_cpu, &on_another, &on_small] {
        for metric in ["exact_layers", "macs"] {
            assert_eq!(ran.metric(TEST, metric), on_our_npu.metric(TEST, metric), "{}", ran.log);
        }
    }
    let is_too_large = on_small.message(TEST).contains("too large to compile on the board");
    match name {
        "large" => assert!(is_too_large && engines(&on_small, "CONV_2D") == ["npu+cpu"]),
        "network" => assert!(!is_too_large && engines(&on_small, "CONV_2D") == ["npu"]),
        _ => {}
    }
    // With only the outputs kept, the tensors share the arena.
    let last = last_layer(name, "cpu");
    run_case(name, &format!("--expect {last} {no_accelerator}")).exits(0);
}

/// Each engine that ran an operator of this kind.
fn engines(ran: &Ran, operator: &str) -> Vec<String> {
    let layers = ran.test(TEST)["layers"].as_array().unwrap().iter();
    let of_kind = layers.filter(|layer| layer["operator"] == operator);
    let mut engines = Vec::from_iter(of_kind.map(|layer| layer["engine"].as_str().unwrap().into()));
    engines.sort();
    engines.dedup();
    engines
}

macro_rules! cases {
    ($($name:ident: $($operator:literal on $engines:expr),+;)*) => {
        $(
            #[test]
            #[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
            fn $name() {
                let ran = exact(stringify!($name));
                $(assert_eq!(engines(&ran, $operator), $engines, $operator);)+
            }
        )*

        mod elsewhere {$(
            #[test]
            #[ignore = "needs LiteRT: scripts/test --long installs it, and runs this"]
            fn $name() {
                super::exact_elsewhere(stringify!($name));
            }
        )*}
    };
}

cases! {
    convolutions: "CONV_2D" on ["npu"], "DEPTHWISE_CONV_2D" on ["npu"];
    products: "FULLY_CONNECTED" on ["fused", "npu"];
    ties: "FULLY_CONNECTED" on ["fused", "npu", "npu+cpu"];
    pools: "AVERAGE_POOL_2D" on ["npu"], "MAX_POOL_2D" on ["npu"];
    arithmetic: "ADD" on ["cpu", "fused", "npu"], "MUL" on ["cpu", "fused", "npu"];
    means: "MEAN" on ["cpu", "npu"];
    movements: "CONCATENATION" on ["npu"], "RESHAPE" on ["fused"];
    functions: "TANH" on ["npu"], "SOFTMAX" on ["npu"];
    ends: "QUANTIZE" on ["cpu", "fused", "npu"], "DEQUANTIZE" on ["cpu"];
    network: "PAD" on ["fused", "npu"];
    branches: "CONCATENATION" on ["fused", "npu"];
    large: "CONV_2D" on ["npu"];
    openings: "CONV_2D" on ["npu"], "ADD" on ["fused"];
    options: "DEPTHWISE_CONV_2D" on ["npu"];
    shapes: "STRIDED_SLICE" on ["fused"];
    signatures: "TANH" on ["npu"];
    int8: "TRANSPOSE" on ["npu"], "TRANSPOSE_CONV" on ["npu"], "CONV_2D" on ["npu"];
    uint8: "CONV_2D" on ["npu"], "DEPTHWISE_CONV_2D" on ["npu"];
    int16: "CONV_2D" on ["npu+cpu"];
    factors: "RSQRT" on ["npu"];
    indices: "RANGE" on ["fused"], "EMBEDDING_LOOKUP" on ["cpu"];
    attention: "BATCH_MATMUL" on ["fused", "npu"], "SOFTMAX" on ["fused"];
    transformer: "FULLY_CONNECTED" on ["fused", "npu"], "GELU" on ["fused"], "MEAN" on ["fused"], "SOFTMAX" on ["fused"];
    recurrent: "LSTM" on ["npu+cpu"], "SVDF" on ["npu+cpu"];
    variables: "READ_VARIABLE" on ["cpu"];
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn long_means_are_exact_where_parameters_have_less_room_than_patches() {
    run_case("means", "--expect means.npz --npu sram=1M").exits(0);
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn a_model_that_ends_early_takes_the_whole_ones_layers() {
    let ran = run_case("network", "--expect network.npz --until layer1").exits(0);
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(2));
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn float_and_uint8_outputs_are_written_as_litert_gives_them() {
    let folder = &*CASES;
    let outputs = String::from_iter((0..7).map(|number| format!(" --output ours{number}.npy")));
    let inputs = String::from_iter((0..3).map(|number| format!(" --input ends.input{number}.npy")));
    infer(folder, &format!("ends.tflite {inputs} {outputs}")).exits(0);
    for number in 0..7 {
        let [ours, theirs] =
            ["ours", "ends.output"].map(|it| folder.join(format!("{it}{number}.npy")));
        assert_eq!(load(&ours), load(&theirs));
    }
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn a_graph_with_too_many_layers_to_compile_in_the_heap_still_runs_on_our_npu() {
    let arguments = "deep.tflite --input deep.input0.npy --expect deep.npz";
    let ran =
        boot_with_bundle(&CASES, arguments, Rig::with_models(&format!("--only {TEST}"))).exits(0);
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(1998));
    assert_eq!(engines(&ran, "CONV_2D"), ["npu+cpu"]);
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn a_store_past_an_output_is_caught_by_its_guard() {
    let folder = &*CASES;
    let arguments =
        "ties.tflite --input ties.input0.npy --fault npu.dma_overrun --force model.infer";
    let ran = infer(folder, arguments).exits(1);
    assert_has(ran.message(TEST), "DMA wrote outside output 0, of 1024 bytes: 0x00 at byte");
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn every_reason_to_refuse_a_model_is_given_at_once() {
    let folder = &*CASES;
    let said = infer(folder, "refused --input ends.input0.npy").exits(2).stderr;
    for reason in [
        "layer 0: only RELU, RELU6 and RELU_N1_TO_1 can be fused",
        "layers 1, 2: COS is not supported",
        "layer 4: it computes in float",
        "layer 5: it is damaged: a tensor is written twice, or in place",
        "layer 6: it computes in int16",
        "layer 7: it is too large",
        "the operators are ABS, ADD,",
    ] {
        assert_has(&said, reason);
    }
    let said = infer(folder, "ends_badly").exits(2).stderr;
    let flags = said.split_once("to run the layers ahead of those, add").unwrap().1.trim();
    assert_eq!(flags, "--until layer1 --until layer2");
    let ran = infer(folder, &format!("ends_badly {flags}")).exits(0);
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(3));
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn every_option_that_is_not_honoured_is_refused_by_name() {
    let said = infer(&CASES, "refused_options --input ends.input0.npy").exits(2).stderr;
    for reason in [
        "offset needs an end that is a length",
        "batch_dims: a tensor of 1 axes has no axis 1",
        ": a tensor of 1 axes has no axis 2",
        "its values_count is not",
        "a concatenation cannot have a fused activation",
        "its out_type, int64, is not",
        "the padding is neither SAME nor VALID",
        "the quantized_bias_type is int64",
        "the quantized_bias_type is int16",
        "weights with a quant_spec are not supported",
        "shuffled weights are not supported",
        "weights have the quantized_dimension 1, and their output channels are along axis 0",
        "a tensor's scales do not lie along its quantized_dimension, 7",
        "a tensor has not as many zero points as scales",
        "biases have a zero point",
        "the biases' scale is not the input's times the weights'",
        "variable tensors are not supported",
        "tensors in external buffers are not supported",
        "tensors with custom, blockwise or multi-axis quantisation are not supported",
        "with the output's scale and zero point",
        "a MEAN's axes have to be int32",
        "TANH has to have one output, and at most 1 inputs",
        "MUL sets option 1 of a schema that is newer",
    ] {
        assert_has(&said, reason);
    }
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn where_32_bits_overflow_the_reference_run_wraps_as_litert_does_and_the_npu_fails() {
    let judged = run_case("overflows", "--expect overflows.npz").exits(1);
    assert!(!judged.stderr.contains(REFERENCE_DIFFERS), "{}", judged.stderr);
    let ran = run_case("overflows", "").exits(1);
    assert_has(&ran.stderr, "input 0 overflows 32 bits in layer 0");
    assert_has(ran.message(TEST), "layer 0 (CONV_2D");
    assert_eq!(ran.message(TEST), judged.message(TEST));
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn an_output_that_is_an_input_or_comes_twice_is_held_to_its_own_file() {
    let ran = run_case("echo", &files("echo", "output", "--expect")).exits(0);
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(2));
    let [input, sum] = ["--expect echo.input0.npy", "--expect echo.output1.npy"];
    let wrong = run_case("echo", &format!("{input} {sum} {sum}")).exits(1);
    assert_has(wrong.message(TEST), "layer 1 (INPUT 't1') is the first that differs");
    let refused = run_case("echo", &format!("{input} {input} {sum}")).exits(2);
    assert_has(&refused.stderr, "differs from another array that is expected of layer 0");
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn an_output_that_the_bundle_has_no_room_for_is_held_to_its_checksum() {
    assert_eq!(run_case("crowded", "").exits(0).metric(TEST, "exact_layers"), None);
    let ran = run_case("crowded", "--fault npu.wrong_rounding").exits(1);
    assert_has(ran.message(TEST), "output 0 differs: its CRC-32 is");
}

#[test]
#[ignore = "needs LiteRT: scripts/test installs it, and runs this"]
fn expect_py_takes_appended_arrays_and_works_with_savez_as_it_was_before_numpy_2_2() {
    let folder = tempfile::tempdir().unwrap();
    let input = fs::read(CASES.join("signatures.input0.npy")).unwrap();
    fs::write(folder.path().join("x.npy"), input.repeat(2)).unwrap();
    // It had no `allow_pickle`, and saved that as one more array.
    let old_numpy = "import numpy, expect; new = numpy.savez_compressed; \
        numpy.savez_compressed = lambda file, **arrays: \
        new(file, **{key.replace('allow_', 'allowed_'): it for key, it in arrays.items()}); \
        expect.main()";
    let model = CASES.join("signatures.tflite");
    let mut expect = python();
    expect.env("PYTHONPATH", ROOT.join("scripts")).args(["-c", old_numpy]).arg(&model);
    succeed(expect.args(["--input", "x.npy", "-o", "all.npz"]).current_dir(&folder));
    let ran = infer(folder.path(), &format!("{model:?} --input x.npy --expect all.npz")).exits(0);
    assert_eq!(ran.metric(TEST, "inputs"), Some(4));
}

#[test]
#[ignore = "needs LiteRT, and MLPerf Tiny's models in ../shared/models: scripts/test then runs this"]
fn mlperf_tiny_is_exact_at_every_layer_in_the_cycles_that_the_manual_says() {
    let (models, folder) = (ROOT.join("../shared/models"), tempfile::tempdir().unwrap());
    assert!(models.exists(), "there is no {models:?}, for MLPerf Tiny's models");
    let rows = include_str!("../docs/models.md").lines().filter(|row| row.contains(".tflite` |"));
    assert_eq!(rows.clone().count(), 4);
    for row in rows {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim_matches([' ', '`'])));
        let model = models.join(cells[2]);
        let [input, expected] = ["input.npy", "expected.npy"].map(|it| model.with_extension(it));
        let mut expect = script("expect.py");
        succeed(
            expect.arg(&model).arg("--input").arg(&input).arg("-oall.npz").current_dir(&folder),
        );
        let arguments = format!("{model:?} --input {input:?} --expect all.npz --output y.npy");
        let ran = infer(folder.path(), &arguments).exits(0);
        assert!(!ran.stderr.contains(REFERENCE_DIFFERS), "{}", ran.stderr);
        assert_eq!(load(&folder.path().join("y.npy")), load(&expected));
        for (cell, metric) in cells[3..].iter().zip(["exact_layers", "macs", "npu_cycles"]) {
            assert_eq!(ran.metric(TEST, metric), cell.replace(',', "").parse().ok(), "{row}");
        }
        assert!(ran.test(TEST)["metrics"]["layout"].as_f64().unwrap() < 15.0);

        for (machine, engine) in [("--npu small", "npu"), ("--machine raspi4b", "cpu")] {
            let elsewhere = infer(folder.path(), &format!("{arguments} {machine}")).exits(0);
            assert_eq!(load(&folder.path().join("y.npy")), load(&expected));
            assert_eq!(elsewhere.metric(TEST, "exact_layers"), ran.metric(TEST, "exact_layers"));
            assert_eq!(engines(&elsewhere, "FULLY_CONNECTED"), [engine]);
        }
    }
}
