//! `examples/port`, copied out of the tree, and built and run as its README says.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::first_silicon::{assert_stays_in_sram, ended_stages};
use crate::support::{ROOT, Ran, assert_has, call, run, succeed};

const GENERIC_TESTS: &str = "power.*,ddr.*,npu.power_on,matmul.engine,ext.acme_*";

struct Copy<'a>(&'a Path);

impl Copy<'_> {
    fn path(&self, name: &str) -> String {
        self.0.join(name).to_str().unwrap().into()
    }

    fn make(&self, goal: &str) {
        // The crates from the registry are the same ones, so their builds are shared.
        let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("embedded");
        let mut make = Command::new("make");
        make.arg(goal).arg(format!("FIRSTLIGHT={}", ROOT.display()));
        make.arg(concat!("COMMAND=", env!("CARGO_BIN_EXE_firstlight")));
        succeed(make.env("CARGO_TARGET_DIR", target_dir).current_dir(self.0));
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
    our_tests_find_its_faults(&port);
    its_accelerator_works_beside_our_soc(&port);
    its_first_silicon_build_sets_up_its_uart(&port);
    a_bug_in_its_multiplier_fails_our_test(&port);
    port.make("lint");
}

fn our_tests_pass_and_its_trace_is_decoded(port: &Copy) {
    let ran = port.run("acme.elf", &format!(" --require {GENERIC_TESTS} --events")).exits(0);
    assert_eq!(ran.metric("power.voltages", "vdd_mem"), Some(1196));
    assert_eq!(ran.metric("ddr.train", "lane2_centre"), Some(19));
    // 19 by 14 tiles, each of 101 steps of 9 cycles, and 16 cycles to store.
    assert_eq!(ran.metric("matmul.engine", "npu_cycles"), Some(19 * 14 * (101 * 9 + 16)));
    for event in ["start: m=75 n=53 k=101", "interrupt: INTID 232"] {
        assert_has(&ran.test("matmul.engine")["events"].to_string(), event);
    }
}

fn our_tests_find_its_faults(port: &Copy) {
    for (fault, test, says) in [
        ("sagging-rail", "power.voltages", "rail vdd_mem is low: 1080 mV"),
        ("stuck-dq13", "ddr.data_bus", "DQ13 stuck at 0"),
    ] {
        let ran = port.run("acme.elf", &format!(",{fault} --only {test}")).exits(1);
        assert_eq!(ran.with("fail"), [test]);
        assert_has(ran.message(test), says);
    }
    // Without its rail, the accelerator gives its driver a bus error.
    let forced = " --only matmul.engine --skip power.rails,ddr.* --force ext.* --only ext.acme_*";
    let ran = port.run("acme.elf", forced).exits(1);
    assert_has(&ran.test("ext.acme_bus_error")["locations"].to_string(), "src/matmul.rs:");
}

fn its_accelerator_works_beside_our_soc(port: &Copy) {
    let rest = format!(",accelerator-only --soc builtin --require clock.*,{GENERIC_TESTS}");
    let ran = port.run("acme.elf", &rest).exits(0);
    assert_eq!(ran.metric("ddr.train", "lanes"), Some(8));
    assert!(ran.metric("matmul.engine", "npu_cycles") > Some(200_000));
    assert_has(ran.message("npu.identity"), "another driver");
}

fn its_first_silicon_build_sets_up_its_uart(port: &Copy) {
    let ran = port.run("first-silicon.bin", " --require power.*,ddr.*").exits(0);
    assert_eq!(ended_stages(&ran), ["power", "clock", "cpu", "pmu", "ddr"]);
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

fn a_bug_in_its_multiplier_fails_our_test(port: &Copy) {
    // Wrong for one pair of operands in 65,536.
    port.edit("rtl/mac.v", "a * b", "a == -128 && b == -128 ? 16'sd16385 : a * b");
    port.make("model");
    let ran = port.run("acme.elf", "").exits(1);
    assert_eq!(ran.with("fail"), ["matmul.engine"]);
    assert_has(ran.message("matmul.engine"), "10 of 3975 results wrong");

    port.edit("rtl/mac.v", "a == -128 && b == -128 ? 16'sd16385 : a * b", "a * b");
    port.edit("rtl/mac.v", "sum + 32'(product)", "32'(signed'(28'(sum + 32'(product))))");
    port.make("model");
    let ran = port.run("acme.elf", "").exits(1);
    assert_has(ran.message("matmul.engine"), "with sums of 16384 extreme products");
}
