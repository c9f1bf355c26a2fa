//! Builds the image and the emulator, and embeds them with the recipe for QEMU, so that the
//! command needs no checkout.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The profile of the build for a small SRAM.
const FIRST_SILICON: &str = "first-silicon";

const BARE_METAL: &str = "aarch64-unknown-none";
/// What changes a build although Cargo's dep-info files do not list it, besides the manifests.
const CARGO_SETTINGS: [&str; 2] = [".cargo", "Cargo.lock"];
/// The scripts and sources that build QEMU and fetch the boards' device trees.
const RECIPE: [&str; 5] = [
    "emulator/qemu",
    "scripts/build-qemu",
    "scripts/debian.sh",
    "scripts/fetch-dtbs",
    "scripts/packages.sh",
];

/// A file that a nested Cargo builds, for this crate to embed.
struct Part<'a> {
    /// Its name in `OUT_DIR`.
    file: &'a str,
    package: &'a str,
    /// The name that Cargo gives it.
    artifact: &'a str,
    target: &'a str,
    profile: &'a str,
}

const IMAGE: Part<'_> = Part {
    file: "image.elf",
    package: "firstlight-firmware",
    artifact: "firstlight-image",
    target: BARE_METAL,
    profile: "firmware",
};

fn main() -> Result<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..").canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for path in CARGO_SETTINGS.iter().chain(&RECIPE) {
        watch(&root.join(path));
    }

    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. Every profile shares one nested build.
    let nested =
        out.ancestors().nth(4).ok_or("OUT_DIR is not where Cargo puts it")?.join("embedded");
    add_target()?;
    for part in [
        IMAGE,
        Part { file: "first-silicon.elf", profile: FIRST_SILICON, ..IMAGE },
        Part {
            file: "emulator.so",
            package: "firstlight-emulator",
            artifact: "libfirstlight_emulator.so",
            target: &env::var("TARGET")?,
            profile: "release",
        },
    ] {
        let artifact = build(&root, &nested, &part)?;
        watch_sources(&root, &nested, &artifact)?;
        fs::copy(artifact, out.join(part.file))?;
    }

    let mut list = String::new();
    for path in RECIPE {
        list_files(&root, &root.join(path), &mut list)?;
    }
    Ok(fs::write(out.join("recipe.rs"), format!("&[{list}]"))?)
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Watches each source of `artifact`, and the manifests of its package and its workspace. The sources
/// are in the dep-info file beside it, with whatever its build scripts watch, such as the linker script.
fn watch_sources(root: &Path, target_dir: &Path, artifact: &Path) -> Result<()> {
    let path = artifact.with_extension("d");
    let rule = fs::read_to_string(&path).map_err(|why| format!("{}: {why}", path.display()))?;
    // It is one rule of make, `ARTIFACT: SOURCE...`, with a backslash before each space in a path.
    let rule = rule.trim_end().replace("\\ ", "\0");
    let sources = rule.split(' ').skip(1).map(|word| root.join(word.replace('\0', " ")));
    // A generated file is newer than the start of this script, and would have it run again.
    for source in sources.filter(|source| !source.starts_with(target_dir)) {
        watch(&source);
        let folders = source.ancestors().filter(|folder| folder.starts_with(root));
        folders.map(|it| it.join("Cargo.toml")).filter(|it| it.exists()).for_each(|it| watch(&it));
    }
    Ok(())
}

/// Does what rust-toolchain.toml does in a checkout. `cargo install` does not read that file.
fn add_target() -> Result<()> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    let libraries = rustc.args(["--print", "target-libdir", "--target", BARE_METAL]).output()?;
    if Path::new(str::from_utf8(&libraries.stdout)?.trim()).exists() {
        return Ok(());
    }
    let Ok(toolchain) = env::var("RUSTUP_TOOLCHAIN") else {
        eprintln!("This Rust lacks the target {BARE_METAL}. Use one from https://rustup.rs.");
        std::process::exit(1);
    };
    let add = ["target", "add", "--toolchain", &toolchain, BARE_METAL];
    if !Command::new("rustup").args(add).status().is_ok_and(|status| status.success()) {
        eprintln!("The firmware's target is missing. Run: rustup {}", add.join(" "));
        std::process::exit(1);
    }
    println!("cargo::warning=added the target {BARE_METAL} to the toolchain {toolchain}");
    Ok(())
}

/// Returns the path of the artifact.
fn build(root: &Path, target_dir: &Path, part: &Part<'_>) -> Result<PathBuf> {
    let &Part { package, artifact, target, profile, .. } = part;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--quiet", "--locked", "--package", package]);
    cargo.args(["--target", target, "--profile", profile]);
    // The outer build's flags are for the host, and its wrapper may be clippy.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    if profile == FIRST_SILICON {
        // In under 1 MiB, one instruction reaches any address. This replaces any configured flags.
        let mut flags =
            String::from("-Ccode-model=tiny\x1f-Ctarget-feature=+fix-cortex-a53-835769");
        flags += "\x1f--cfg=firstlight_first_silicon";
        // Panics give their files, and whether those names fit must not depend on where Rust is installed.
        let sysroot =
            Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
        let sysroot = str::from_utf8(&sysroot)?.trim();
        write!(flags, "\x1f--remap-path-prefix={sysroot}/lib/rustlib/src/rust=")?;
        if let Ok(home) = env::var("CARGO_HOME") {
            write!(flags, "\x1f--remap-path-prefix={home}/registry/src=")?;
        }
        cargo
            .args(["--features", "first-silicon,emulated-soc"])
            .env("CARGO_ENCODED_RUSTFLAGS", flags);
    }
    cargo.env("CARGO_TARGET_DIR", target_dir).env("CARGO_BUILD_BUILD_DIR", target_dir);
    if !cargo.current_dir(root).status()?.success() {
        eprintln!("{package} did not build");
        std::process::exit(1);
    }
    Ok(target_dir.join(target).join(profile).join(artifact))
}

fn list_files(root: &Path, path: &Path, list: &mut String) -> Result<()> {
    if path.is_file() {
        return Ok(writeln!(list, "({:?}, include_bytes!({path:?})),", path.strip_prefix(root)?)?);
    }
    let mut children =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| list_files(root, child, list))
}
