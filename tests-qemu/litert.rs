//! `infer` against LiteRT itself, which `scripts/test` installs: generated models, and MLPerf Tiny's.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::infer::{infer, load};
use crate::support::{ROOT, Ran, assert_has, succeed};

const TEST: &str = "model.infer";

/// `path`, or else a line that says that the test is skipped.
fn needed(path: PathBuf, how: &str) -> Option<PathBuf> {
    if !path.exists() {
        // The harness would keep what `eprintln!` prints to itself.
        _ = writeln!(std::io::stderr(), "skipped: there is no {}; {how}", path.display());
    }
    path.exists().then_some(path)
}

fn script(name: &str) -> Option<Command> {
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("python/bin/python");
    let mut command = Command::new(needed(python, "scripts/test installs LiteRT there")?);
    command.arg(ROOT.join("scripts").join(name));
    Some(command)
}

static CASES: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("model-cases");
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    succeed(script("model_cases.py")?.arg(&folder));
    Some(folder)
});

/// Runs a case with every layer compared, and again with DDR reused and transfers late.
fn exact(name: &str) -> Option<Ran> {
    let folder = CASES.as_ref()?;
    let files = |kind: &str| {
        let names = (0..).map(|number| format!("{name}.{kind}{number}.npy"));
        Vec::from_iter(names.take_while(|file| folder.join(file).exists()))
    };
    let inputs = String::from_iter(files("input").iter().map(|file| format!(" --input {file}")));
    let ran = infer(folder, &format!("{name}.tflite {inputs} --expect {name}.npz")).exits(0);
    let layers = ran.test(TEST)["layers"].as_array().unwrap();
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(layers.len() as u64));
    let moves =
        layers.iter().filter(|it| it["operator"] == "PAD" || it["operator"] == "CONCATENATION");
    let moving: f64 = moves.map(|layer| layer["npu_cycles"].as_f64().unwrap()).sum();
    let [layout, cycles] = ["layout", "npu_cycles"]
        .map(|name| ran.test(TEST)["metrics"][name].as_f64().unwrap_or(0.0));
    assert!((layout + 0.01) * cycles >= 100.0 * moving, "{name}: {layout} % of {cycles}");

    let expected =
        String::from_iter(files("output").iter().map(|file| format!(" --expect {file}")));
    let arguments = format!("{name}.tflite {inputs} {expected} --jitter 500");
    let again = infer(folder, &arguments).exits(0);
    assert_eq!(again.metric(TEST, "exact_layers"), Some(files("output").len() as u64));
    Some(ran)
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
    ($($name:ident: $($operator:literal on $engines:expr),+;)*) => {$(
        #[test]
        fn $name() {
            let Some(ran) = exact(stringify!($name)) else { return };
            $(assert_eq!(engines(&ran, $operator), $engines, $operator);)+
        }
    )*};
}

cases! {
    convolutions: "CONV_2D" on ["npu"], "DEPTHWISE_CONV_2D" on ["npu"];
    products: "FULLY_CONNECTED" on ["npu"];
    ties: "FULLY_CONNECTED" on ["npu", "npu+cpu"];
    pools: "AVERAGE_POOL_2D" on ["npu"], "MAX_POOL_2D" on ["npu"];
    arithmetic: "ADD" on ["npu"], "MUL" on ["cpu"];
    means: "MEAN" on ["cpu", "npu"];
    movements: "CONCATENATION" on ["npu"], "RESHAPE" on ["fused"];
    functions: "TANH" on ["npu"], "SOFTMAX" on ["cpu"];
    ends: "QUANTIZE" on ["cpu", "npu"], "DEQUANTIZE" on ["cpu"];
    network: "PAD" on ["fused", "npu"];
    branches: "CONCATENATION" on ["fused", "npu"];
    large: "CONV_2D" on ["npu"];
}

#[test]
fn float_and_uint8_outputs_are_written_as_litert_gives_them() {
    let Some(folder) = &*CASES else { return };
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
fn a_store_past_an_output_is_caught_by_its_guard() {
    let Some(folder) = &*CASES else { return };
    let arguments =
        "ties.tflite --input ties.input0.npy --fault npu.dma_overrun --force model.infer";
    let ran = infer(folder, arguments).exits(1);
    assert_has(ran.message(TEST), "DMA wrote outside output 0, of 1024 bytes: 0x00 at byte");
}

#[test]
fn every_reason_to_refuse_a_model_is_given_at_once() {
    let Some(folder) = &*CASES else { return };
    let said = infer(folder, "refused --input ends.input0.npy").exits(2).stderr;
    for reason in [
        "layer 0: only RELU, RELU6 and RELU_N1_TO_1 can be fused",
        "layers 1, 2: ABS is not supported",
        "layer 4: it computes in float",
        "layer 5: it is damaged: a tensor is written twice, or in place",
        "layer 6: it computes in int16",
        "layer 7: it is too large",
        "the operators are ADD, AVERAGE_POOL_2D,",
    ] {
        assert_has(&said, reason);
    }
}

#[test]
fn mlperf_tiny_is_exact_at_every_layer_in_the_cycles_that_the_manual_says() {
    let models = needed(ROOT.join("../shared/models"), "it would have MLPerf Tiny's models");
    let (Some(models), folder) = (models, tempfile::tempdir().unwrap()) else { return };
    let rows = include_str!("../docs/models.md").lines().filter(|row| row.contains(".tflite` |"));
    assert_eq!(rows.clone().count(), 4);
    for row in rows {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim_matches([' ', '`'])));
        let model = models.join(cells[2]);
        let [input, expected] = ["input.npy", "expected.npy"].map(|it| model.with_extension(it));
        let Some(mut expect) = script("expect.py") else { return };
        succeed(
            expect.arg(&model).arg("--input").arg(&input).arg("-oall.npz").current_dir(&folder),
        );
        let arguments = format!("{model:?} --input {input:?} --expect all.npz --output y.npy");
        let ran = infer(folder.path(), &arguments).exits(0);
        assert_eq!(load(&folder.path().join("y.npy")), load(&expected));
        for (cell, metric) in cells[3..].iter().zip(["exact_layers", "macs", "npu_cycles"]) {
            assert_eq!(ran.metric(TEST, metric), cell.replace(',', "").parse().ok(), "{row}");
        }
        assert!(ran.test(TEST)["metrics"]["layout"].as_f64().unwrap() < 15.0);
    }
}
