//! Models on another accelerator, on the CPU alone, and on our NPU at another geometry.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::harness::IMAGE;
use crate::infer::{built_in, digits, infer, load, staged};
use crate::rig::Rig;
use crate::support::{ROOT, Ran, assert_has, call, firstlight, run, succeed};

const TEST: &str = "model.infer";
const ON_THE_CPU: &str = "the whole model runs on the CPU";

/// A machine with the accelerator of `image/src/software_matmul.rs`, and the flags that boot it.
pub fn software_accelerator(defect: u32) -> (Rig, String) {
    let node =
        format!(r#"matmul {{ compatible = "test,software-matmul"; defect = <{defect}>; }};"#);
    let mut rig = Rig::new("").with_nodes(&node);
    let flags = format!("--image {} --dtb {}", *IMAGE, rig.value("-dtb"));
    (rig, flags)
}

fn engines<'a>(ran: &'a Ran, test: &str) -> Vec<&'a str> {
    let layers = ran.test(test)["layers"].as_array().unwrap();
    layers.iter().map(|layer| layer["engine"].as_str().unwrap()).collect()
}

/// Boots a machine with the bundle that `image --model` makes of these arguments in this folder.
pub fn boot_with_bundle(folder: &Path, arguments: &str, rig: Rig) -> Ran {
    let (image, mut command) = (rig.path("image"), firstlight());
    command.arg("image").arg("-o").arg(&image).arg("--model");
    succeed(command.args(shlex::split(arguments).unwrap()).current_dir(folder));
    rig.with("-initrd", image.with_extension("bundle").display()).boot()
}

#[test]
fn a_board_without_an_accelerator_runs_the_model_on_its_cpu_and_says_so() {
    let folder = TempDir::new().unwrap();
    let arguments = digits("@.tflite --input @.input.npy --output y.npy --machine raspi4b");
    let ran = infer(folder.path(), &arguments).exits(0);
    assert_eq!(load(&folder.path().join("y.npy")), (vec![200, 10], built_in("expected")));
    assert_has(&ran.stdout, &format!("{ON_THE_CPU}, with the neon kernel"));
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(7));
    assert!(engines(&ran, TEST).iter().all(|it| ["cpu", "fused"].contains(it)));
    assert_eq!(ran.metric(TEST, "npu_cycles"), None);
}

#[test]
fn another_accelerator_does_the_products_and_the_report_says_which_layers_those_are() {
    let (_rig, machine) = software_accelerator(0);
    let ran = infer(&ROOT, &format!("{} {machine}", staged())).exits(0);
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(7));
    assert_has(&ran.stdout, "matmul does the products");
    for layer in ran.test(TEST)["layers"].as_array().unwrap() {
        let has_weights = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"].map(Some);
        let has_weights = has_weights.contains(&layer["operator"].as_str());
        assert_eq!(layer["engine"] == "npu+cpu", has_weights, "{layer}");
    }
    // The first layer's 9 terms are padded to 10, and nothing else is lost.
    assert_eq!(ran.test(TEST)["layers"][0]["utilisation"], 90.0);
    let ran = run(&format!("{machine} --only model.*")).exits(0);
    assert_eq!(engines(&ran, "model.accuracy")[0], "npu+cpu");
}

#[test]
fn a_broken_accelerator_fails_the_model_and_the_cpu_never_stands_in() {
    for (defect, says) in [
        (1, "layer 0 (CONV_2D 'digits/stem/Relu') is the first that differs"),
        (2, "layer 0 (CONV_2D): the job never ended"),
        (3, "its ID reads 0"),
    ] {
        let (_rig, machine) = software_accelerator(defect);
        let ran = infer(&ROOT, &format!("{} {machine} --force {TEST}", staged())).exits(1);
        assert_has(ran.message(TEST), says);
        assert!(!ran.log.contains(ON_THE_CPU));
    }
    let (_rig, machine) = software_accelerator(1);
    let ran = run(&format!("{machine} --only model.*")).exits(1);
    assert_has(ran.message("model.layers"), "needs matmul.engine");
}

#[test]
fn the_built_in_model_is_compiled_for_the_npu_that_is_there() {
    let [default, small] = ["default", "small"].map(|npu| {
        let ran = run(&format!("--npu {npu} --only model.* --skip matmul.cpu_* --force model.*"));
        assert_eq!(engines(&ran, "model.accuracy")[..4], ["npu", "npu", "fused", "npu"]);
        ran.exits(0).metric("model.accuracy", "npu_cycles")
    });
    assert!(small > default);
}

#[test]
fn one_bundle_runs_on_any_board_unless_it_has_programs_for_one_npu() {
    let machine = |flags: &str| Rig::with_models(&format!("--only {TEST} {flags}"));
    let without_npu = || Rig::new(&format!("--only {TEST}"));
    for (rig, engine) in [(machine("--npu small"), "npu"), (without_npu(), "cpu")] {
        assert_eq!(engines(&boot_with_bundle(&ROOT, &staged(), rig).exits(0), TEST)[0], engine);
    }
    let for_small = format!("{} --npu small", staged());
    boot_with_bundle(&ROOT, &for_small, machine("--npu small")).exits(0);

    let for_default = format!("{} --npu default", staged());
    let ran = boot_with_bundle(&ROOT, &for_default, machine("--npu small")).exits(1);
    assert_has(ran.message(TEST), "layer 0 (CONV_2D): ");
    assert_has(ran.message(TEST), "bytes of SRAM, and the NPU has 131072");
    let ran = boot_with_bundle(&ROOT, &for_default, without_npu()).exits(3);
    assert_has(ran.message(TEST), "only firstlight's own NPU runs: make it again, without --npu");
}

#[test]
fn a_bundle_for_our_npu_has_the_version_that_the_first_release_reads() {
    let folder = TempDir::new().unwrap();
    let image = folder.path().join("image");
    for (flag, version) in [("--npu hsi=1.0", 1), ("--npu default", 4), ("", 3)] {
        call(&format!("image -o {} {flag} --model {}", image.display(), staged())).exits(0);
        assert_eq!(fs::read(image.with_extension("bundle")).unwrap()[8], version);
    }
}
