//! `infer` on part of a model, without an input, and with tuned tilings.

use std::fs;

use tempfile::TempDir;

use crate::infer::{infer, load};
use crate::support::{ROOT, Ran, assert_has};

const TEST: &str = "model.infer";

/// A folder with the digits' network as `m.tflite`, and inputs as `x.npy`.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (from, to) in [("digits.tflite", "m.tflite"), ("digits.staged.npy", "x.npy")] {
        fs::copy(ROOT.join("firmware/models").join(from), folder.path().join(to)).unwrap();
    }
    folder
}

#[test]
fn until_ends_the_model_at_a_layer_or_at_a_name() {
    let folder = folder();
    let run = |flags: &str| infer(folder.path(), &format!("m.tflite --input x.npy {flags}"));
    let ran = run("--until layer1 --until digits/stem/Relu -o a.npy -o b.npy").exits(0);
    assert_eq!(ran.metric(TEST, "exact_layers"), Some(2));
    run("--until layer0 -o c.npy").exits(0);
    assert_eq!(load(&folder.path().join("b.npy")), load(&folder.path().join("c.npy")));
    assert_has(&run("--until nothing").exits(2).stderr, "0 of its tensors have the name 'nothing'");
}

#[test]
fn without_an_input_the_seed_gives_one_and_the_whole_time_is_the_headline() {
    let folder = folder();
    let output = |seed: u32| {
        let ran = infer(folder.path(), &format!("m.tflite --until layer0 --seed {seed} -o y.npy"))
            .exits(0);
        assert_has(&ran.stderr, &format!("random data from seed {seed}"));
        load(&folder.path().join("y.npy"))
    };
    assert!(output(1) == output(1) && output(1) != output(2));
    infer(folder.path(), "m.tflite --expect x.npy").exits(2);

    let [new, old] = ["default", "hsi=1.0"]
        .map(|npu| infer(folder.path(), &format!("m.tflite --npu {npu}")).exits(0));
    let figure = |ran: &Ran, name: &str| ran.test(TEST)["metrics"][name].as_f64().unwrap();
    // The NPU runs at 1 GHz.
    assert!(1000.0 * figure(&new, "inference_time") > figure(&new, "npu_cycles"));
    assert!(figure(&new, "cpu_share") == 0.0 && figure(&old, "cpu_share") > 0.0);
    assert_has(old.message(TEST), "% of it on the CPU; layer ");
}

#[test]
fn tuning_keeps_its_winners_for_later_runs_and_never_replaces_another_file() {
    let folder = folder();
    let run = |flags: &str| infer(folder.path(), &format!("m.tflite --input x.npy {flags}"));
    let cycles = |flags: &str| run(flags).exits(0).metric(TEST, "npu_cycles").unwrap();
    let (untuned, tuned) = (cycles(""), run("--tune").exits(0));
    assert_has(&tuned.stderr, "the cost model is off by ");
    assert!(cycles("") <= untuned && Some(cycles("")) == tuned.metric(TEST, "npu_cycles"));
    run("--tune --npu small").exits(0);

    let path = folder.path().join("m.tilings.json");
    let mut file: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert_eq!((&file["format"], file["tunings"].as_array().unwrap().len()), (&1.into(), 2));
    // Another tiling changes the cycles and no byte, and one that is not on offer changes nothing.
    let mut with = |key: &str, value: serde_json::Value| {
        file["tunings"][0]["tilings"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|it| it[key] = value.clone());
        fs::write(&path, format!("\u{feff}{file}")).unwrap();
        cycles("")
    };
    assert_ne!(with("taper", [2, 2].into()), with("taper", [0, 0].into()));
    assert_eq!(with("rows", 0.into()), untuned);

    assert_has(
        &run("--tilings m.tilings.json --npu tiles=1").exits(2).stderr,
        "has no tilings for this model",
    );
    fs::write(&path, r#"{"format": 2}"#).unwrap();
    assert_has(
        &run("--tune").exits(2).stderr,
        "it has format 2, and this firstlight reads format 1",
    );
    assert_has(&run("--tune --tilings x.npy").exits(2).stderr, "it is no file of tilings");
    run("--tilings new.json --tune --machine raspi4b").exits(2);
}
