//! Runs the command, and builds the bare-metal programs that the tests boot.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;

/// The system's QEMU, which has none of our changes. On Debian 12 it is 7.2.
pub const STOCK_QEMU: &str = "qemu-system-aarch64";

pub static ROOT: LazyLock<PathBuf> =
    LazyLock::new(|| Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));

pub static OUR_QEMU: LazyLock<String> =
    LazyLock::new(|| succeed(firstlight().arg("setup")).trim().into());

pub fn firstlight() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_firstlight"));
    // Two reports on one log are then equal.
    command.env("SOURCE_DATE_EPOCH", "1000000000");
    command
}

/// The Python in which `scripts/test` installs LiteRT and labgrid.
pub fn python() -> Command {
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("python/bin/python");
    assert!(python.exists(), "there is no {python:?}; scripts/test makes it");
    Command::new(python)
}

/// Runs a command that has to succeed, and returns its output.
pub fn succeed(command: &mut Command) -> String {
    let ran = Ran::from(command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")));
    ran.exits(0).stdout
}

/// Builds one of the workspace's bare-metal packages, and returns the path of its ELF file.
pub fn build_bare_metal(package: &str) -> String {
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("embedded");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "--target", "aarch64-unknown-none", "--profile", "firmware"]);
    succeed(
        cargo.args(["--package", package, "--target-dir"]).arg(&target_dir).current_dir(&*ROOT),
    );
    target_dir.join("aarch64-unknown-none/firmware").join(package).to_str().unwrap().into()
}

/// What a command did.
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The serial log, byte for byte.
    pub log: String,
    pub json: Value,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr, log: String::new(), json: Value::Null }
    }
}

/// `firstlight run`, with its log and its JSON. The arguments are split as a shell splits them.
pub fn run(arguments: &str) -> Ran {
    judged(firstlight().arg("run").args(shlex::split(arguments).unwrap()))
}

/// Any other command. The arguments are split as a shell splits them.
pub fn call(arguments: &str) -> Ran {
    firstlight().args(shlex::split(arguments).unwrap()).output().unwrap().into()
}

pub fn judged(command: &mut Command) -> Ran {
    judged_by(command, |command| command.output().unwrap())
}

/// Has `run` run a command, with flags added for its log and its JSON.
pub fn judged_by(command: &mut Command, run: impl FnOnce(&mut Command) -> Output) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let (log, json) = (folder.path().join("log"), folder.path().join("json"));
    let output = run(command.arg("--log").arg(&log).arg("--json").arg(&json));
    let read =
        |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    Ran {
        log: read(log),
        json: serde_json::from_str(&read(json)).unwrap_or_default(),
        ..output.into()
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    pub fn tests(&self) -> &[Value] {
        self.json["tests"].as_array().unwrap()
    }

    /// The names of the tests with this status, in order.
    pub fn with(&self, status: &str) -> Vec<&str> {
        let matching = self.tests().iter().filter(|test| test["status"] == status);
        matching.map(|test| test["name"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn test(&self, name: &str) -> &Value {
        let found = self.tests().iter().find(|test| test["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in:\n{}", self.stdout))
    }

    #[track_caller]
    pub fn message(&self, name: &str) -> &str {
        self.test(name)["message"].as_str().unwrap()
    }

    #[track_caller]
    pub fn metric(&self, name: &str, metric: &str) -> Option<u64> {
        self.test(name)["metrics"][metric].as_u64()
    }
}

/// A command that is killed if it hangs. A QEMU whose guest sleeps for good ignores anything gentler.
pub fn bounded(line: &[impl AsRef<std::ffi::OsStr>]) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=2", "120"]).args(line);
    command
}
