//! `examples/port`, copied out of the tree, and built and run as its README says.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use crate::first_silicon::{assert_stays_in_sram, ended_stages};
use crate::support::{ROOT, Ran, assert_has, call, run, succeed};

const GENERIC_TESTS: &str = "power.*,ddr.*,npu.power_on,matmul.engine*,ext.acme_*";

struct Copy<'a>(&'a Path);

impl Copy<'_> {
    fn path(&self, name: &str) -> String {
        self.0.join(name).to_str().unwrap().into()
    }

    fn try_make(&self, goal: &str) -> Ran {
        // The crates from the registry are the same ones, so their builds are shared. Both ports
        // leave their images under one name there.
        static TARGET_DIR: Mutex<()> = Mutex::new(());
        let _turn = TARGET_DIR.lock();
        let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("embedded");
        let mut make = Command::new("make");
        make.arg(goal).arg(format!("FIRSTLIGHT={}", ROOT.display()));
        make.arg(concat!("COMMAND=", env!("CARGO_BIN_EXE_firstlight")));
        make.env("CARGO_TARGET_DIR", target_dir).current_dir(self.0).output().unwrap().into()
    }

    fn make(&self, goal: &str) {
        self.try_make(goal).exits(0);
    }

    fn edit(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert_has(&text, old);
        fs::write(self.path(name), text.replace(old, new)).unwrap();
    }

    /// `rest` comes right after the library's name, so it may begin with the model's options.
    fn run(&self, image: &str, rest: &str) -> Ran {
        let [image, model] = [image, "libacme.so"].map(|name| self.path(&format!("build/{name}")));
        run(&format!("--image {image} --soc {model}{rest}"))
    }
}

/// One test, since all of it needs the one build.
#[test]
fn the_example_port_works_from_a_copy_outside_the_tree() {
    let folder = tempfile::tempdir().unwrap();
    let sources = fs::read_dir(ROOT.join("examples/port")).unwrap().map(|it| it.unwrap().path());
    let is_made = |path: &Path| {
        ["build", "target", "firstlight", "Cargo.lock"].iter().any(|it| path.ends_with(it))
    };
    succeed(
        Command::new("cp").arg("-R").args(sources.filter(|it| !is_made(it))).arg(folder.path()),
    );
    let port = Copy(folder.path());
    port.make("all");

    our_tests_pass_and_its_trace_is_decoded(&port);
    each_of_its_faults_is_named(&port);
    its_two_ddr_controllers_are_chosen_together_or_apart(&port);
    a_model_runs_exactly_on_its_accelerator(&port);
    its_accelerator_works_beside_our_soc(&port);
    its_first_silicon_build_sets_up_its_uart(&port);
    a_bug_in_its_multiplier_fails_our_test(&port);
    port.make("lint");
    a_bad_name_fails_the_build(&port);
}

fn our_tests_pass_and_its_trace_is_decoded(port: &Copy) {
    let ran = port
        .run("acme.elf", &format!(" --require {GENERIC_TESTS},pcie.link,model.* --events"))
        .exits(0);
    assert_eq!(ran.metric("power.voltages", "vdd_mem"), Some(1196));
    assert_eq!(ran.metric("ddr.train.ddr1", "lane2_centre"), Some(19));
    assert_has(ran.message("ddr.train.ddr1"), "on memory-controller@b804000");
    assert_has(&ran.stdout, "coverage: 128 MiB of 128 MiB of memory");
    assert_eq!(ended_stages(&ran)[4..7], ["ddr", "pcie", "npu"]);
    // 19 by 14 tiles, each of 101 steps of 9 cycles, and 16 cycles to store.
    assert_eq!(ran.metric("matmul.engine", "npu_cycles"), Some(19 * 14 * (101 * 9 + 16)));
    for event in ["start: m=75 n=53 k=101", "interrupt: INTID 232"] {
        assert_has(&ran.test("matmul.engine")["events"].to_string(), event);
    }
}

fn each_of_its_faults_is_named(port: &Copy) {
    let [image, model, matrix] =
        ["acme.elf", "libacme.so", "m.json"].map(|it| port.path(&format!("build/{it}")));
    assert_has(&call(&format!("faults --soc {model}")).exits(0).stdout, "pcie-dead-lane ");
    let ran =
        call(&format!("faults run --image {image} --soc {model} --healthy 0 --json {matrix}"));
    let stdout = ran.exits(0).stdout;
    assert_has(&stdout, "right part named: 5 of 5");
    assert_has(
        stdout.lines().find(|it| it.starts_with("never the first")).unwrap(),
        "matmul.engine_reach",
    );
    let matrix: serde_json::Value = serde_json::from_slice(&fs::read(matrix).unwrap()).unwrap();
    let tests = Vec::from_iter(matrix["rows"].as_array().unwrap().iter().map(|row| &row["test"]));
    assert_eq!(
        tests,
        ["power.voltages", "ddr.data_bus.ddr0", "ddr.train.ddr1", "pcie.link", "matmul.engine"]
    );
    let again =
        run(&format!("{} --only pcie.link", matrix["rows"][3]["arguments"].as_str().unwrap()));
    assert_has(again.exits(1).message("pcie.link"), "without lane 3");

    // Without its rail, the accelerator gives its driver a bus error.
    let forced = " --only matmul.engine --skip power.rails,ddr.* --force ext.* --only ext.acme_*";
    let ran = port.run("acme.elf", forced).exits(1);
    assert_has(&ran.test("ext.acme_bus_error")["locations"].to_string(), "src/matmul.rs:");
}

fn its_accelerator_works_beside_our_soc(port: &Copy) {
    let rest = format!(",accelerator-only --soc builtin --quick --require clock.*,{GENERIC_TESTS}");
    let ran = port.run("acme.elf", &rest).exits(0);
    assert_eq!(ran.metric("ddr.train", "lanes"), Some(8));
    // Ours has the lower address. Each gets the generic tests, and only its own special ones.
    assert!(ran.metric("matmul.engine.npu0", "npu_cycles") < Some(20_000));
    assert!(ran.metric("matmul.engine.npu1", "npu_cycles") > Some(200_000));
    let passed = ran.with("pass");
    assert!(passed.contains(&"npu.identity.npu0") && passed.contains(&"ext.acme_bus_error.npu1"));
    assert_eq!(ran.with("skip"), ["pcie.link"]);

    // Each device is switched on by its own chip's power controller.
    let tests = "power.*,ddr.train,ddr.controllers,matmul.engine_reach";
    let ran =
        port.run("acme.elf", &format!(" --soc builtin --only {tests} --require {tests}")).exits(0);
    for test in [
        "power.rails.power1",
        "ddr.train.ddr2",
        "matmul.engine_reach.npu0",
        "matmul.engine_reach.npu1",
    ] {
        assert_eq!(ran.test(test)["status"], "pass", "{test}");
    }
}

fn its_first_silicon_build_sets_up_its_uart(port: &Copy) {
    let ran = port.run("first-silicon.bin", " --require power.*,ddr.*,pcie.*").exits(0);
    assert_eq!(ended_stages(&ran), ["power", "clock", "cpu", "pmu", "ddr", "pcie"]);
    assert_has(&ran.stdout, "coverage: 128 MiB of 128 MiB of memory");
    assert_has(&ran.log, "the UART is set to 115200 baud from a clock of 50000000 Hz");
    let [flat, elf, model] = ["first-silicon.bin", "first-silicon.elf", "libacme.so"]
        .map(|it| port.path(&format!("build/{it}")));
    let ran = port.run("first-silicon.elf", " --only ddr.train").exits(0);
    assert_has(&ran.test("power.rails")["events"].to_string(), "rail 2 on");

    let ends = port.path("ends.bin");
    call(&format!("image --image {elf} -o {ends}")).exits(0);
    assert_eq!(fs::read(&flat).unwrap(), fs::read(&ends).unwrap());
    assert_stays_in_sram(&format!("--image {flat} --soc {model}"));

    // The model's terminal hears nothing if the pin is not connected, or the rate is wrong.
    let tree = port.path("wrong.dtb");
    for (right, wrong) in [("0x0b803100 1>", "0x0b803100 0>"), ("<50000000>", "<40000000>")] {
        port.edit("first-silicon.dts", right, wrong);
        succeed(Command::new("dtc").args(["-o", &tree, &port.path("first-silicon.dts")]));
        port.edit("first-silicon.dts", wrong, right);
        let ran = port.run("first-silicon.bin", &format!(" --dtb {tree} --only power.rails"));
        assert!(ran.status != Some(0) && !ran.log.contains("TAP"), "{}", ran.log);
    }
}

fn its_two_ddr_controllers_are_chosen_together_or_apart(port: &Copy) {
    let ddr = |ran: &Ran, status| {
        Vec::from_iter(ran.with(status).into_iter().filter(|it| it.starts_with("ddr."))).join(" ")
    };
    let ran = port.run("acme.elf", " --only ddr.train --require ddr.train").exits(0);
    assert_eq!(ddr(&ran, "pass"), "ddr.train.ddr0 ddr.train.ddr1");
    let ran = port.run("acme.elf", " --only ddr.size.ddr1 --expect-memory 128M").exits(0);
    assert_has(&ddr(&ran, "pass"), "ddr.train.ddr1 ddr.size.ddr1");
    port.run("acme.elf", " --only ddr.size --expect-memory 129M").exits(1);
    let ran = port.run("acme.elf", " --only ddr.size --skip *.ddr1 --expect-memory 64M").exits(3);
    assert_has(&ran.stdout, "0 bytes of 128 MiB of memory");
    // A skipped controller fails `--require`, and is named as untested.
    let ran = port.run("acme.elf", " --only ddr.train --skip *.ddr1 --require ddr.train").exits(1);
    assert_has(&ran.json["untested"].to_string(), "memory-controller@b804000");
    // The first controller, and all that uses only its DRAM, are still tested.
    let ran = port.run("acme.elf", ",ddr1-dead-lane --quick --only ddr.*,matmul.engine").exits(1);
    assert_eq!(ran.with("fail"), ["ddr.train.ddr1"]);
    assert!(
        ran.with("pass").contains(&"ddr.retention.ddr0")
            && ran.with("pass").contains(&"matmul.engine")
    );
}

fn a_model_runs_exactly_on_its_accelerator(port: &Copy) {
    let [image, model, output] =
        ["acme.elf", "libacme.so", "y.npy"].map(|it| port.path(&format!("build/{it}")));
    let digits = ROOT.join("firmware/models/digits").display().to_string();
    let files = format!("{digits}.tflite --input {digits}.input.npy --output {output}");
    call(&format!("infer {files} --image {image} --soc {model}")).exits(0);
    let values = |path: &str| fs::read(path).unwrap().rchunks(2000).next().unwrap().to_vec();
    assert_eq!(values(&output), values(&format!("{digits}.expected.npy")));
    // Beside our NPU, which passes, and whose results are then the ones that are written.
    fs::remove_file(&output).unwrap();
    let ran = call(&format!(
        "infer {files} --image {image} --soc builtin --soc {model},accelerator-only,dead-mac"
    ));
    assert_eq!(values(&output), values(&format!("{digits}.expected.npy")));
    assert_eq!(ran.stdout.matches(" SOFTMAX ").count(), 2, "{}", ran.stdout);
    assert_has(
        &ran.exits(1).stdout,
        "layer 0 (CONV_2D 'digits/stem/Relu') is the first that differs",
    );
}

fn a_bug_in_its_multiplier_fails_our_test(port: &Copy) {
    // Wrong for one pair of operands in 65,536.
    port.edit("rtl/mac.v", "a * b", "a == -128 && b == -128 ? 16'sd16385 : a * b");
    port.make("model");
    let ran = port.run("acme.elf", " --only matmul.engine*").exits(1);
    assert_has(ran.message("matmul.engine"), "10 of 3975 results wrong");
    assert_has(ran.message("matmul.engine_extremes"), "-128 times -128 gives 16385");

    port.edit("rtl/mac.v", "a == -128 && b == -128 ? 16'sd16385 : a * b", "a * b");
    port.edit("rtl/mac.v", "? total[31:0]", "? 32'(signed'(total[27:0]))");
    port.edit(
        "rtl/mac.v",
        "wire fits = total[32] == total[31]",
        "wire fits = total[32:28] != 5'h10",
    );
    port.make("model");
    let ran = port.run("acme.elf", " --only matmul.engine").exits(1);
    assert_has(ran.message("matmul.engine"), "with sums of 16384 extreme products");
}

fn a_bad_name_fails_the_build(port: &Copy) {
    for (right, wrong, says) in [
        ("pcie.link", "pcie.Link", "the test name 'pcie.Link' is not STAGE.NAME"),
        (".in_stage(PCIE)", "/* none */", "'pcie.link' starts with no built-in stage"),
        ("after(\"ddr\")", "after(\"dram\")", "'dram' is not a built-in stage"),
    ] {
        port.edit("src/pcie.rs", right, wrong);
        assert_has(&port.try_make("firmware").exits(2).stderr, says);
        port.edit("src/pcie.rs", wrong, right);
    }
}

#[test]
fn the_port_of_the_first_release_builds_and_passes_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let archive = ROOT.join("tests-qemu/released/port.tar.gz");
    succeed(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(folder.path()));
    let port = Copy(folder.path());
    port.make("all");
    let ran = port.run("acme.elf", " --require power.*,ddr.*,matmul.engine,ext.acme_*").exits(0);
    assert_eq!(ran.metric("ddr.train", "lane2_centre"), Some(19));
    assert_eq!(ran.metric("matmul.engine", "npu_cycles"), Some(19 * 14 * (101 * 9 + 16)));
    assert_eq!(ran.test("matmul.engine_shapes")["status"], "pass");
    port.run("first-silicon.elf", " --require power.*,ddr.*").exits(0);
}
