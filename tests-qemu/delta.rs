//! Our changes to QEMU, checked by the guest and the C model in `delta/`.

use std::sync::LazyLock;

use tempfile::TempPath;

use crate::support::{OUR_QEMU, Ran, assert_has, bounded, build_bare_metal};

static GUEST: LazyLock<String> = LazyLock::new(|| build_bare_metal("delta-guest"));

fn compile_model(flag: &str) -> TempPath {
    let library = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    crate::rig::compile_model("tests-qemu/delta/model.c", flag, &library);
    library
}

fn boot(library: &TempPath, instances: &[&str]) -> Ran {
    let mut qemu = bounded(&[&*OUR_QEMU]);
    qemu.args(["-M", "virt,secure=on,virtualization=on,gic-version=2", "-cpu", "max", "-smp", "2"]);
    qemu.args([
        "-icount",
        "shift=0,sleep=off",
        "-nodefaults",
        "-display",
        "none",
        "-serial",
        "stdio",
    ]);
    qemu.args(["-semihosting", "-kernel", &GUEST]);
    for options in instances {
        qemu.arg("-device")
            .arg(format!("firstlight-bridge,library={},options={options}", library.display()));
    }
    qemu.output().unwrap().into()
}

#[test]
fn the_bridge_the_instruction_counter_and_the_counting_fixes_work() {
    let ran =
        boot(&compile_model("-O1"), &["b000000:100000000:176", "b010000:200000000:255"]).exits(0);
    assert!(!ran.stdout.contains("not ok"), "{}", ran.stdout);
    assert_eq!(ran.stdout.lines().last(), Some("1..130"));
}

#[test]
fn a_model_that_cannot_work_is_refused_by_name() {
    let good = "b000000:100000000:176";
    for (flag, instances, says) in [
        ("-Dfirstlight_model=other", &[good][..], "does not export firstlight_model"),
        ("-DABI=0", &[good], "has ABI 0, but this bridge has ABI 1"),
        ("-O1", &["x"], "refused to start"),
        ("-O1", &["b000000:40000000:176"], "overlaps mach-virt.ram"),
        ("-O1", &[good, "b010000:200000000:176"], "SPI 176 is already in use"),
    ] {
        let library = compile_model(flag);
        let stderr = boot(&library, instances).exits(1).stderr;
        assert_has(&stderr, says);
        assert_has(&stderr, library.to_str().unwrap());
    }
}
