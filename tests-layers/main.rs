//! Imports between a crate's top-level modules point one way, in every crate of the workspace.
//!
//! The check reads source text, so it sees every `cfg` at once. It leaves out `#[cfg(test)]` code
//! and comments. It does not know types, so a method call alone is no import.

mod graph;
mod paths;
mod resolve;
mod source;
mod tests;

use std::path::{Path, PathBuf};
use std::process::Command;

use graph::Imports;
use serde_json::Value;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The root file of every library, program, test and build script.
fn crate_roots() -> Vec<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(workspace());
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter();
    let targets = packages.flat_map(|package| package["targets"].as_array().unwrap());
    targets
        .map(|target| Path::new(target["src_path"].as_str().unwrap()).canonicalize().unwrap())
        .collect()
}

#[track_caller]
fn assert_none(problems: &[String]) {
    let report = problems.join("\n").replace(&format!("{}/", workspace().display()), "");
    assert!(problems.is_empty(), "\n{report}");
}

#[test]
fn no_crate_has_a_cycle() {
    let roots = crate_roots();
    assert!(roots.iter().any(|root| root.ends_with("firmware/src/lib.rs")));
    let cycles = roots.iter().flat_map(|root| {
        let cycles = Imports::of(root).cycles().into_iter();
        cycles.map(move |cycle| format!("{} has the cycle {cycle}", root.display()))
    });
    assert_none(&cycles.collect::<Vec<_>>());
}

#[test]
fn no_firmware_module_imports_a_higher_layer() {
    let root = workspace().join("firmware/src/lib.rs");
    let layers = graph::documented_layers(&std::fs::read_to_string(&root).unwrap());
    assert_none(&Imports::of(&root).against(&layers));
}
