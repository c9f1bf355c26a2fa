//! What the command keeps in its cache: damage to it, and dry runs, which fetch and build nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{OUR_QEMU, Ran, assert_has, run, succeed};

/// A cache folder, and a `bash` that only notes that a script would have been run.
struct Sandbox(TempDir);

impl Sandbox {
    fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        fs::create_dir(sandbox.path("firstlight")).unwrap();
        let note =
            format!("#!/bin/sh\necho \"$1\" >>'{}'\nexit 2", sandbox.path("scripts").display());
        fs::write(sandbox.path("bash"), note).unwrap();
        fs::set_permissions(sandbox.path("bash"), Permissions::from_mode(0o755)).unwrap();
        sandbox
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Copies a file or a folder into `folder` here, and returns the copy's path.
    fn copy(&self, source: &Path, folder: &str) -> PathBuf {
        succeed(Command::new("cp").arg("-R").arg(source).arg(self.path(folder)));
        self.path(folder).join(source.file_name().unwrap())
    }

    fn call_as(&self, program: &Path, arguments: &str) -> Ran {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).env("XDG_CACHE_HOME", self.0.path());
        command.env("PATH", self.0.path()).output().unwrap().into()
    }

    fn call(&self, arguments: &str) -> Ran {
        self.call_as(env!("CARGO_BIN_EXE_firstlight").as_ref(), arguments)
    }

    fn scripts_run(&self) -> String {
        fs::read_to_string(self.path("scripts")).unwrap_or_default()
    }
}

fn qemu_folder() -> &'static Path {
    Path::new(&*OUR_QEMU).parent().unwrap()
}

fn flip_a_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn cut_short(path: &Path) {
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
}

#[test]
fn a_damaged_qemu_is_named_and_built_again() {
    let delete = |path: &Path| fs::remove_file(path).unwrap();
    for (name, damage) in [
        ("qemu-system-aarch64", cut_short as fn(&Path)),
        ("qemu-system-aarch64", flip_a_bit),
        ("qemu-system-aarch64", delete),
        ("SHA256SUMS", cut_short),
        ("SHA256SUMS", delete),
    ] {
        let sandbox = Sandbox::new();
        let file = sandbox.copy(qemu_folder(), "firstlight").join(name);
        damage(&file);
        assert_has(&sandbox.call("run --only power.rails").exits(2).stderr, file.to_str().unwrap());
        assert_eq!(sandbox.scripts_run(), "scripts/build-qemu\n");
    }
}

#[test]
fn the_build_script_keeps_a_whole_qemu_and_starts_on_a_damaged_one() {
    let sandbox = Sandbox::new();
    let folder = sandbox.copy(qemu_folder(), "firstlight");
    let build = || {
        let mut script = Command::new("bash");
        script.args(["../scripts/build-qemu", "../emulator/qemu"]).arg(&folder);
        Ran::from(script.env("FIRSTLIGHT_QEMU_TARBALL", "Cargo.toml").output().unwrap())
    };
    build().exits(0);
    flip_a_bit(&folder.join("qemu-system-aarch64"));
    assert_has(&build().exits(2).stderr, "cannot unpack Cargo.toml");
}

#[test]
fn a_qemu_that_may_not_run_and_the_unpacked_files_are_mended_at_once() {
    let sandbox = Sandbox::new();
    let program = sandbox.copy(qemu_folder(), "firstlight").join("qemu-system-aarch64");
    fs::set_permissions(program, Permissions::from_mode(0o644)).unwrap();
    let line = shlex::split(&sandbox.call("run --dry-run").exits(0).stdout).unwrap();
    let unpacked = line.iter().flat_map(|word| word.split([',', '='])).map(Path::new);
    let unpacked = unpacked.filter(|path| path.parent() == Some(&sandbox.path("firstlight")));
    assert_eq!(unpacked.inspect(|path| cut_short(path)).count(), 2);
    sandbox.call("run --only power.rails").exits(0);
    assert_eq!(sandbox.scripts_run(), "");
}

#[test]
fn a_damaged_qemu_in_a_release_is_named() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("release")).unwrap();
    let command = sandbox.copy(env!("CARGO_BIN_EXE_firstlight").as_ref(), "release");
    let program = sandbox.copy(qemu_folder(), "release").join("qemu-system-aarch64");
    assert_eq!(
        sandbox.call_as(&command, "setup").exits(0).stdout.trim(),
        program.to_str().unwrap()
    );
    flip_a_bit(&program);
    let said = sandbox.call_as(&command, "run").exits(2).stderr;
    assert_has(&said, &format!("unpack the release archive again: {}", program.display()));
}

#[test]
fn a_damaged_device_tree_is_named_and_fetched_again() {
    const RUN: &str = "--machine raspi4b --only cpu.timer";
    run(RUN).exits(0);
    let (sandbox, cache) = (Sandbox::new(), qemu_folder().parent().unwrap());
    fs::create_dir(sandbox.path("firstlight/dtbs-debian-12")).unwrap();
    sandbox.copy(qemu_folder(), "firstlight");
    sandbox.copy(&cache.join("dtbs-debian-12.sha256"), "firstlight");
    let trees = sandbox.copy(&cache.join("dtbs-debian-12/broadcom"), "firstlight/dtbs-debian-12");
    sandbox.call(&format!("run {RUN}")).exits(0);
    let tree = trees.join("bcm2711-rpi-4-b.dtb");
    flip_a_bit(&tree);
    assert_has(&sandbox.call(&format!("run {RUN}")).exits(2).stderr, tree.to_str().unwrap());
    assert_eq!(sandbox.scripts_run(), "scripts/fetch-dtbs\n");
}

#[test]
fn a_dry_run_installs_downloads_and_builds_nothing() {
    let sandbox = Sandbox::new();
    for machine in ["virt", "u-boot", "raspi3b", "raspi4b", "imx8mp-evk", "xlnx-zcu102"] {
        for command in ["run", "profile", "run --first-silicon"] {
            let ran = sandbox.call(&format!("{command} --machine {machine} --dry-run")).exits(0);
            assert_has(&ran.stdout, "qemu-system-aarch64 -machine ");
            assert_eq!(ran.stderr.contains("lacks the machine's"), command.ends_with("silicon"));
        }
    }
    assert_eq!(sandbox.scripts_run(), "");
}

#[test]
fn the_scripts_build_qemu_where_the_command_looks_for_it() {
    let mut bash = std::process::Command::new("bash");
    bash.args(["-c", "source scripts/qemu.sh && qemu_folder ."])
        .current_dir(&*crate::support::ROOT);
    let folder = crate::support::succeed(&mut bash);
    assert_eq!(format!("{}/qemu-system-aarch64", folder.trim()), *crate::support::OUR_QEMU);
}
