//! Runs the Rust examples of the documentation. `manual/` builds those for the firmware into one image.

mod examples;

use std::process::Command;
use std::sync::LazyLock;

use examples::Example;

use crate::extensions::Folder;
use crate::rig::Rig;
use crate::support::{ROOT, assert_has, build_bare_metal, run, succeed};

pub static IMAGE: LazyLock<String> = LazyLock::new(|| build_bare_metal("manual-image"));
static EXAMPLES: LazyLock<Vec<Example>> = LazyLock::new(|| examples::all(&ROOT));

/// The devices of `fakes/acme.c`, in the order of their pages.
const ACME_DEVICES: [&str; 5] = ["voltage-monitor", "clock-meter", "lpddr", "watchdog", "fuses"];
/// That of the hybrid extension in `docs/extensions.md`.
const UUID: u128 = 0x3b1e_52c7_6a04_4d9f_8e25_c1f0_97ad_6b38;

/// The string that follows each `start` in an example.
fn strings_after<'a>(example: &'a Example, start: &'a str) -> impl Iterator<Item = &'a str> {
    example.code.split(start).skip(1).filter_map(|rest| rest.split('"').nth(1))
}

/// The tests that the examples register: those for a device of Acme's, or the others.
fn example_tests(on_acme: bool) -> Vec<&'static str> {
    let examples = EXAMPLES.iter().filter(|example| example.code.contains("\"acme,") == on_acme);
    examples.flat_map(|example| strings_after(example, "Test::new(")).collect()
}

fn is_extension(example: &Example) -> bool {
    example.code.contains("\nexport!(")
}

#[test]
fn each_example_is_run_by_one_of_these_tests() {
    assert!(EXAMPLES.iter().filter(|example| example.place.contains(".md:")).count() >= 9);
    for example @ Example { place, code } in &*EXAMPLES {
        let is_run = example.registers_something() || is_extension(example);
        assert!(
            is_run,
            "{place} has to register a test, a driver or a CPU half, or export an extension"
        );
        for compatible in strings_after(example, "register_driver!(") {
            let has_fake = ACME_DEVICES.iter().any(|device| compatible == format!("acme,{device}"));
            assert!(has_fake, "{place}: fakes/acme.c has no {compatible}");
        }
        let has_library = code.replace('_', "").contains(&format!("{UUID:#x}"));
        assert!(
            has_library || !code.contains("register_cpu_half!"),
            "{place}: no library has its UUID"
        );
    }
}

#[test]
fn the_example_tests_pass_on_the_default_machine() {
    let tests = example_tests(false);
    let ran = run(&format!("--image '{}' --quick --only {}", *IMAGE, tests.join(","))).exits(0);
    for test in tests {
        assert_eq!(ran.test(test)["status"], "pass", "{test}");
    }
    // A thousand trips of a loop of a few instructions.
    assert!((3000..20_000).contains(&ran.metric("pmu.squares", "instructions").unwrap()));
    assert_has(ran.message("pmu.squares"), "PMCEID0_EL0");
}

#[test]
fn the_readmes_example_passes_and_its_output_is_real() {
    let readme = std::fs::read_to_string(ROOT.join("README.md")).unwrap();
    let mut shown = 0;
    for block in readme.split("```").filter_map(|block| block.strip_prefix("console\n")) {
        let block = block.replace(" ext.", " ext.readme.");
        let (command, output) = block.split_once('\n').unwrap();
        let arguments = command.strip_prefix("$ scripts/run").unwrap();
        let ran = match arguments.contains("ext.") {
            true => run(&format!("--image '{}' {arguments}", *IMAGE)),
            false => run(arguments),
        };
        for line in output.lines().filter(|line| *line != "...") {
            // The tests' numbers and totals change as soon as anyone adds a test.
            let counts_tests =
                ["1..", "ok ", "not ok ", "# PASS"].iter().any(|start| line.starts_with(start));
            let blur = |text: &str| text.replace(|c: char| counts_tests && c.is_ascii_digit(), "");
            assert_has(&blur(&ran.stdout), &format!("{}\n", blur(line)));
        }
        shown += 1;
    }
    assert!(shown >= 2);
}

#[test]
fn the_example_drivers_work_on_their_devices() {
    let node = |(device, page): (&&str, u64)| {
        let address = 0xb00_0000 + page * 0x1000;
        format!(
            "{device}@{address:x} {{ compatible = \"acme,{device}\"; reg = <0 {address:#x} 0 0x1000>; }};"
        )
    };
    let nodes: String = ACME_DEVICES.iter().zip(0..).map(node).collect();
    let tests = [vec!["power.voltages", "clock.rates", "ddr.train"], example_tests(true)].concat();
    let rig = Rig::new(&format!("--image '{}' --only {}", *IMAGE, tests.join(",")));
    let ran = rig.with_nodes(&nodes).with_fake("acme", "").boot().exits(0);
    for test in tests {
        assert_eq!(ran.test(test)["status"], "pass", "{test}");
    }
    assert_eq!(ran.metric("power.voltages", "vdd"), Some(803));
    assert_eq!(ran.metric("clock.rates", "bus"), Some(400_001_000));
    assert_has(&ran.stderr, "the watchdog was fed");
}

#[test]
fn the_example_cpu_half_gives_its_extensions_results() {
    let uuid = UUID.to_be_bytes().map(|byte| byte.to_string()).join(", ");
    let changes =
        format!(".uuid = {{ {uuid} }}, .attributes = FL_HYBRID, .buffers[1].access = FL_CPU_WRITE");
    let folder = Folder::new("");
    let with_result = |result: &str| {
        let vectors = format!(
            r#"-DVECTORS={{ "peak", FL_OK, {{ 4 }}, {{ {{ "acbd", 4 }}, {{ "{result}", 4 }} }} }}"#
        );
        folder.build("half.so", &changes, &[&vectors]);
        folder.judged(&format!(
            "run --image '{}' --quick --only ext.instructions --extension half.so",
            *IMAGE
        ))
    };
    assert_eq!(with_result("accd").exits(0).test("ext.instructions")["status"], "pass");
    assert_eq!(with_result("acbd").exits(1).with("fail"), ["ext.instructions"]);
}

#[test]
fn the_example_extensions_pass_their_own_vectors() {
    let folder = tempfile::tempdir().unwrap();
    let rustc = |arguments: &str, source: &std::path::Path| {
        let mut rustc = Command::new("rustc");
        rustc.arg("--edition=2024").args(arguments.split(' ')).arg(source).current_dir(&*ROOT);
        succeed(rustc.arg("--out-dir").arg(folder.path()).arg("-L").arg(folder.path()));
    };
    rustc("--crate-type=lib --crate-name=firstlight_extension", &ROOT.join("extension/src/lib.rs"));
    let extensions: Vec<_> = EXAMPLES.iter().filter(|example| is_extension(example)).collect();
    assert!(!extensions.is_empty());
    for Example { place, code } in extensions {
        let [source, library] =
            ["example.rs", "libexample.so"].map(|name| folder.path().join(name));
        std::fs::write(&source, code).unwrap();
        rustc("--crate-type=cdylib --extern firstlight_extension", &source);
        let ran =
            run(&format!("--quick --only ext.instructions --extension '{}'", library.display()))
                .exits(0);
        assert_eq!(ran.test("ext.instructions")["status"], "pass", "{place}");
    }
}

/// `examples/extensions/build` builds these files, which stand for users' programs. Before
/// changing one, keep a copy that is still built.
#[test]
fn the_example_extensions_are_those_of_the_first_release() {
    let mut check = Command::new("sha256sum");
    succeed(
        check.args(["--check", "--quiet", "tests-qemu/manual/released.sha256"]).current_dir(&*ROOT),
    );
}
