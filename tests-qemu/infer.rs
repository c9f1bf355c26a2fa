//! `infer` and the `model` stage, on the built-in network.

use std::fs::{self, File};
use std::path::Path;

use tempfile::TempDir;

use crate::html;
use crate::programs::npy;
use crate::support::{ROOT, Ran, assert_has, call, firstlight, judged, run};

const TEST: &str = "model.infer";

/// Arguments in which `@` stands for the start of the built-in network's files.
pub fn digits(arguments: &str) -> String {
    let stem = ROOT.join("firmware/models/digits");
    arguments.replace('@', &shlex::try_quote(stem.to_str().unwrap()).unwrap())
}

/// The network, with a few inputs and every layer's outputs for them.
pub fn staged() -> String {
    digits("@.tflite --input @.staged.npy --expect @.staged.npz")
}

fn judged_on_labels() -> String {
    digits(
        "@.tflite --input @.input.npy --expect @.scores.npz --reference @.reference.npy --labels @.labels.npy",
    )
}

pub fn infer(folder: &Path, arguments: &str) -> Ran {
    judged(firstlight().arg("infer").args(shlex::split(arguments).unwrap()).current_dir(folder))
}

/// A `.npy` file's shape and bytes.
pub fn load(path: &Path) -> (Vec<u64>, Vec<u8>) {
    let bytes = fs::read(path).unwrap();
    let mut rest = &bytes[..];
    (npyz::NpyHeader::from_reader(&mut rest).unwrap().shape().to_vec(), rest.to_vec())
}

pub fn built_in(name: &str) -> Vec<u8> {
    load(&ROOT.join(format!("firmware/models/digits.{name}.npy"))).1
}

#[test]
fn the_built_in_bundles_are_what_the_importer_makes_today() {
    let folder = TempDir::new().unwrap();
    let image = folder.path().join("image");
    let encoder =
        digits("@.tflite --input @.input.npy --expect @.npz").replace("digits", "encoder");
    let bundles =
        [("layers", staged()), ("accuracy", judged_on_labels()), ("transformer", encoder)];
    for (name, arguments) in bundles {
        call(&format!("image -o {} --model {arguments}", image.display())).exits(0);
        let made = fs::read(image.with_extension("bundle")).unwrap();
        let path = ROOT.join(format!("firmware/models/{name}.bundle"));
        if std::env::var_os("UPDATE_BUNDLES").is_some() {
            fs::write(&path, &made).unwrap();
        }
        assert!(fs::read(path).unwrap() == made, "run this test again with UPDATE_BUNDLES=1");
    }
}

#[test]
fn the_model_stage_is_exact_and_accurate_and_each_test_can_fail() {
    let ran = run("--only model.*").exits(0);
    assert_eq!(ran.metric("model.layers", "exact_layers"), Some(7));
    assert_eq!(ran.test("model.accuracy")["metrics"]["top1"], 97.5);
    let ran = run("--only model.* --force model.* --fault npu.mac_stuck").exits(1);
    assert_has(ran.message("model.layers"), "layer 0 (CONV_2D");
    assert_has(ran.message("model.accuracy"), "layer 8 (FULLY_CONNECTED");
    assert_has(ran.message("model.accuracy"), "layers 0 to 7 were not compared");
}

#[test]
fn the_transformer_uses_each_instruction_of_hsi_1_1_and_an_older_npu_leaves_those_to_the_cpu() {
    for (instruction, operator) in
        [("combine", "SQUARED_DIFFERENCE"), ("softmax", "SOFTMAX"), ("sum", "MEAN")]
    {
        let broken =
            format!("--only model.transformer --fault npu.lane_flips:instruction={instruction}");
        assert_has(run(&broken).exits(1).message("model.transformer"), &format!(" ({operator} '"));
        let older = run(&format!("{broken} --npu hsi=1.0")).exits(0);
        assert_has(older.message("npu.identity"), "HSI 1.0");
        assert_eq!(older.metric("model.transformer", "exact_layers"), Some(38));
    }
}

#[test]
fn a_rounding_fault_is_traced_to_the_first_layer_that_it_changes() {
    // FULLY_CONNECTED rounds once, and the layers before it twice.
    for (rounds, layer) in [("down", "layer 0 (CONV_2D 'digits/stem/Relu')"), ("once", "layer 0")] {
        let fault = format!("{} --fault npu.wrong_rounding:rounds={rounds}", staged());
        assert_has(infer(&ROOT, &fault).exits(1).message(TEST), layer);
    }
    let ran = infer(&ROOT, &format!("{} --fault npu.wrong_rounding", staged())).exits(1);
    assert_has(
        ran.message(TEST),
        "input 0 has -127 at [0, 0, 0, 1], expected -126; 1173 of its 4096",
    );
    assert_eq!(ran.metric(TEST, "first_wrong_layer"), Some(0));
}

#[test]
fn with_nothing_expected_every_layer_is_held_to_the_reference_run() {
    let plain = digits("@.tflite --input @.staged.npy");
    let (ran, by_litert) = (infer(&ROOT, &plain).exits(0), infer(&ROOT, &staged()).exits(0));
    assert_eq!(ran.metric(TEST, "exact_layers"), by_litert.metric(TEST, "exact_layers"));
    assert_eq!(by_litert.stderr, "");
    let ran = infer(&ROOT, &format!("{plain} --fault npu.wrong_rounding")).exits(1);
    assert_has(ran.message(TEST), "layer 0 (CONV_2D 'digits/stem/Relu') is the first that differs");
}

#[test]
fn an_output_that_an_npz_leaves_out_is_held_to_the_reference_run() {
    let folder = TempDir::new().unwrap();
    let all = File::open(ROOT.join("firmware/models/digits.staged.npz")).unwrap();
    let mut first = zip::ZipWriter::new(File::create(folder.path().join("first.npz")).unwrap());
    first.raw_copy_file(zip::ZipArchive::new(all).unwrap().by_name("layer0.npy").unwrap()).unwrap();
    first.finish().unwrap();
    let arguments = digits("@.tflite --input @.staged.npy --expect first.npz");
    assert_eq!(infer(folder.path(), &arguments).exits(0).metric(TEST, "exact_layers"), Some(2));
}

#[test]
fn a_board_s_bundle_expects_every_layer_of_a_few_inputs_and_the_outputs_of_many() {
    let folder = TempDir::new().unwrap();
    let image = folder.path().join("image");
    let bundle = |arguments: &str| {
        call(&format!("image -o {} --model {arguments}", image.display())).exits(0);
        fs::read(image.with_extension("bundle")).unwrap()
    };
    // The files have what LiteRT gives.
    assert!(bundle(&digits("@.tflite --input @.staged.npy")) == bundle(&staged()));
    let many = digits("@.tflite --input @.input.npy");
    assert!(bundle(&many) == bundle(&format!("{many} {}", digits("--expect @.expected.npy"))));
    assert!(bundle(&many).len() < 64 << 10);
}

#[test]
fn a_cosine_under_0_9_to_the_float_reference_fails() {
    let folder = TempDir::new().unwrap();
    let real = |score: &u8| (f32::from(score.cast_signed()) + 128.0) / 256.0;
    let scores = Vec::from_iter(built_in("expected")[..40].iter().map(real));
    // Each row is close to one-hot, so these give cosines of about 0.92, 0.88 and -1, and none.
    for (factor, offset, says) in [
        (1.0, 0.16, None),
        (1.0, 0.21, Some("output 0 has a cosine of 0.8")),
        (-1.0, 0.0, Some("output 0 has a cosine of -1.0")),
        (0.0, 0.0, Some("output 0 has no cosine")),
    ] {
        let bytes =
            Vec::from_iter(scores.iter().flat_map(|it| (factor * it + offset).to_le_bytes()));
        fs::write(folder.path().join("r.npy"), npy("<f4", "False", "(4, 10)", &bytes)).unwrap();
        let ran = infer(folder.path(), &digits("@.tflite --input @.staged.npy --reference r.npy"));
        assert_has(ran.exits(says.is_some().into()).message(TEST), says.unwrap_or_default());
    }
}

#[test]
fn arrays_that_were_saved_to_one_file_in_turn_all_count() {
    let folder = TempDir::new().unwrap();
    let (inputs, mut outputs) = (built_in("input"), built_in("expected"));
    let parts = [("(8, 8, 1)", 0..64), ("(2, 8, 8, 1)", 64..192), ("(1, 8, 8, 1)", 192..256)];
    let file = parts.map(|(shape, range)| npy("|i1", "False", shape, &inputs[range])).concat();
    fs::write(folder.path().join("x.npy"), file).unwrap();
    outputs[39] ^= 1;
    let file = outputs[..40].chunks(10).flat_map(|row| npy("|i1", "False", "(1, 10)", row));
    fs::write(folder.path().join("e.npy"), Vec::from_iter(file)).unwrap();
    let ran =
        infer(folder.path(), &digits("@.tflite --input x.npy --expect e.npy -o y.npy")).exits(1);
    assert_has(ran.message(TEST), "input 3 has");
    assert_has(&ran.stderr, "--expect differs from the reference run in layer 9");
    assert_eq!(
        load(&folder.path().join("y.npy")),
        (vec![4, 10], built_in("expected")[..40].into())
    );
}

#[test]
fn the_earliest_layer_is_named_although_a_later_input_shows_it() {
    let folder = TempDir::new().unwrap();
    let good = File::open(ROOT.join("firmware/models/digits.staged.npz")).unwrap();
    let mut good = zip::ZipArchive::new(good).unwrap();
    let mut bad = zip::ZipWriter::new(File::create(folder.path().join("bad.npz")).unwrap());
    for (name, from_end) in [("layer3.npy", 1), ("layer8.npy", 40)] {
        let mut bytes = Vec::new();
        std::io::copy(&mut good.by_name(name).unwrap(), &mut bytes).unwrap();
        *bytes.iter_mut().nth_back(from_end - 1).unwrap() ^= 2;
        bad.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::copy(&mut &bytes[..], &mut bad).unwrap();
    }
    bad.finish().unwrap();
    let arguments = digits("@.tflite --input @.staged.npy --expect bad.npz --output y.npy");
    let ran = infer(folder.path(), &arguments).exits(1);
    assert_has(ran.message(TEST), "layer 3 (MAX_POOL_2D");
    assert_has(ran.message(TEST), "input 3 has");
    assert_has(ran.message(TEST), "at [0, 3, 3, 15]");
    assert_eq!(load(&folder.path().join("y.npy")).1, built_in("expected")[..40]);
}

#[test]
fn many_inputs_run_in_one_boot_and_are_reported_layer_by_layer() {
    let folder = TempDir::new().unwrap();
    let ran =
        infer(folder.path(), &format!("{} -o y.npy --html page", judged_on_labels())).exits(0);
    assert_eq!(load(&folder.path().join("y.npy")), (vec![200, 10], built_in("expected")));
    assert_has(&ran.stdout, "# progress model.infer 100 of 200 inputs\n");
    assert_has(&ran.stdout, "#     9  SOFTMAX            npu ");
    // By NumPy, from digits.expected.npy and digits.reference.npy.
    for (name, value) in [
        ("cosine", 0.999950153093),
        ("max_abs_error", 0.060633957386),
        ("error_mean", -0.000328125369),
        ("error_variance", 0.000010419874),
    ] {
        let measured = ran.test(TEST)["metrics"][name].as_f64().unwrap();
        assert!((measured - value).abs() < 1e-10, "{name} is {measured}");
    }

    let layers = ran.test(TEST)["layers"].as_array().unwrap();
    for key in ["npu_cycles", "macs", "ddr_bytes", "dma_stall"] {
        let sum = layers.iter().map(|layer| layer[key].as_u64()).sum();
        assert_eq!(ran.metric(TEST, key), sum, "{key}");
    }
    // Only the input, the weights and the scores cross the bus.
    assert_eq!(
        [&layers[2]["ddr_bytes"], &layers[3]["ddr_bytes"], &layers[9]["ddr_bytes"]],
        [0, 0, 10]
    );
    assert_eq!(layers[0]["macs"], 8 * 8 * 16 * 9);

    let text = fs::read_to_string(folder.path().join("page")).unwrap();
    assert_eq!(html::check(&ran.log, 0), text);
    let hostile = html::check(&ran.log.replace("digits/stem/Relu", "<script>&"), 0);
    let page = html::parse(&hostile);
    assert_eq!(html::rows(&page, "layers").len(), 10);
    assert_eq!(html::rows(&page, "layers")[0][10], "<script>&");
    assert_has(&html::words(html::section(&page, "roofline")), "layer 1 (DEPTHWISE_CONV_2D)");
}

#[test]
fn top_1_may_drop_by_one_point_and_no_more() {
    let folder = TempDir::new().unwrap();
    let (labels, scores) = (built_in("labels"), built_in("expected"));
    let choice = |row: &[u8]| (0..10).rev().max_by_key(|&it| row[usize::from(it)].cast_signed());
    let chosen = Vec::from_iter(scores.chunks(10).filter_map(choice));
    let missed = Vec::from_iter((0..200).filter(|&row| chosen[row] != labels[row]));
    for (better, status) in [(2, 0), (3, 1)] {
        let class =
            |row: usize| if missed[..better].contains(&row) { labels[row] } else { chosen[row] };
        let one_hot = (0..2000).map(|at| f64::from(usize::from(class(at / 10)) == at % 10));
        let bytes = Vec::from_iter(one_hot.flat_map(f64::to_be_bytes));
        fs::write(folder.path().join("r.npy"), npy(">f8", "False", "(200, 10)", &bytes)).unwrap();
        let arguments =
            digits("@.tflite --input @.input.npy --reference r.npy --labels @.labels.npy");
        let ran = infer(folder.path(), &arguments).exits(status);
        let says = "top-1 is 97.50 %, more than 1 point below the float reference's 99.00 %";
        assert_eq!(ran.message(TEST).contains(says), status == 1);
    }
}

#[test]
fn an_input_may_come_with_or_without_its_batch_axis() {
    let folder = TempDir::new().unwrap();
    for (shape, runs, result) in [
        ("(8, 8, 1)", 1, vec![1, 10]),
        ("(1, 8, 8, 1)", 1, vec![1, 10]),
        ("(3, 1, 8, 8, 1)", 3, vec![3, 1, 10]),
    ] {
        let file = npy("|i1", "False", shape, &built_in("input")[..64 * runs]);
        fs::write(folder.path().join("x.npy"), file).unwrap();
        infer(folder.path(), &digits("@.tflite --input x.npy --output y.npy")).exits(0);
        let expected = built_in("expected")[..10 * runs].to_vec();
        assert_eq!(load(&folder.path().join("y.npy")), (result, expected));
    }
}

#[test]
fn what_cannot_be_used_is_explained_before_any_boot() {
    let folder = TempDir::new().unwrap();
    let model = fs::read(ROOT.join("firmware/models/digits.tflite")).unwrap();
    // The CRC that the directory has for the last array.
    let mut flipped = fs::read(ROOT.join("firmware/models/digits.staged.npz")).unwrap();
    let entry = flipped.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    flipped[entry + 16] ^= 1;
    for (name, bytes) in [
        ("cut.tflite", model[..4000].to_vec()),
        ("m.tflite", model.clone()),
        ("float.npy", npy("<f4", "False", "(1, 1, 8, 8)", &[0; 256])),
        ("none.npy", npy("|i1", "False", "(0, 8, 8, 1)", &[])),
        ("nan.npy", npy("<f4", "False", "(4, 10)", &[0xff; 160])),
        ("minus.npy", npy("<i2", "False", "(4,)", &[0, 0, 0xff, 0xff, 0, 0, 0, 0])),
        ("many.npy", npy("|i1", "False", "(9999999, 8, 8, 1)", &[])),
        ("text.npz", b"text".into()),
        ("vast.npy", npy("|i1", "False", "(0, 4294967296, 4294967296, 4294967296)", &[])),
        ("deep.npy", npy("|i1", "False", &"[".repeat(30), &[])),
        ("flipped.npz", flipped),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    File::create(folder.path().join("huge.tflite")).unwrap().set_len(1 << 30).unwrap();
    let few = "m.tflite --input @.staged.npy";
    for (arguments, says) in [
        ("cut.tflite --input @.staged.npy".into(), "it is damaged or cut short"),
        ("float.npy --input @.staged.npy".into(), "it is no .tflite file"),
        ("huge.tflite --input @.staged.npy".into(), "it is larger than 512 MiB"),
        (
            "m.tflite --input float.npy".into(),
            "int8: quantise real values with (x / 0.003921569 + -128)",
        ),
        (
            "m.tflite --input float.npy".into(),
            "shape is [1, 1, 8, 8], and the model takes [1, 8, 8, 1]",
        ),
        ("m.tflite --input none.npy".into(), "its shape is [0, 8, 8, 1]"),
        ("m.tflite --input many.npy".into(), "more than 48 MiB"),
        (format!("{few} --input @.staged.npy"), "once for each of these"),
        (format!("{few} --expect @.expected.npy"), "the model gives [4, 10] for these inputs"),
        (format!("{few} --expect nan.npy"), "go to --reference"),
        (format!("{few} --expect text.npz"), "it is no .npz file"),
        (format!("{few} --expect flipped.npz"), "layer9: Invalid checksum"),
        (format!("{few} --labels vast.npy"), "far too large"),
        (format!("{few} --labels deep.npy"), "it holds records"),
        (format!("{few} --reference nan.npy"), "it has a NaN"),
        (format!("{few} --labels @.labels.npy"), "need 4 class numbers"),
        (format!("{few} --labels minus.npy"), "label 1 is -1, and the model's classes are 0 to 9"),
        (format!("{few} --output m.tflite"), "would be overwritten"),
        (format!("{few} --html m.tflite"), "would be overwritten"),
        (format!("{few} --el 3"), "no loader to pass the bundle"),
        (format!("{few} -o a.npy -o b.npy"), "--output is given 2 times"),
    ] {
        let ran = infer(folder.path(), &digits(&arguments)).exits(2);
        assert_has(&ran.stderr, says);
        assert_eq!(ran.log, "");
    }
    assert!(fs::read(folder.path().join("m.tflite")).unwrap() == model);
}
