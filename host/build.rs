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
const INPUTS: &str = ".cargo Cargo.toml Cargo.lock linker.ld boot compiler emulator extension firmware gemm hsi memtest platform protocol scripts uarts";
const RECIPE: [&str; 5] = [
    "emulator/qemu",
    "scripts/build-qemu",
    "scripts/debian.sh",
    "scripts/fetch-dtbs",
    "scripts/packages.sh",
];

fn main() -> Result<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..").canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in INPUTS.split(' ') {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }

    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. Every profile shares one nested build.
    let nested =
        out.ancestors().nth(4).ok_or("OUT_DIR is not where Cargo puts it")?.join("embedded");
    let host = env::var("TARGET")?;
    add_target()?;
    build(&root, &nested, "firstlight-firmware", BARE_METAL, "firmware")?;
    build(&root, &nested, "firstlight-firmware", BARE_METAL, FIRST_SILICON)?;
    let small = nested.join(BARE_METAL).join(FIRST_SILICON).join("firstlight-image");
    fs::copy(small, out.join("first-silicon.elf"))?;
    build(&root, &nested, "firstlight-emulator", &host, "release")?;
    fs::copy(nested.join(BARE_METAL).join("firmware/firstlight-image"), out.join("image.elf"))?;
    fs::copy(nested.join(host).join("release/libfirstlight_emulator.so"), out.join("emulator.so"))?;

    let mut list = String::new();
    for path in RECIPE {
        list_files(&root, &root.join(path), &mut list)?;
    }
    Ok(fs::write(out.join("recipe.rs"), format!("&[{list}]"))?)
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

fn build(root: &Path, target_dir: &Path, package: &str, target: &str, profile: &str) -> Result<()> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args([
        "build",
        "--quiet",
        "--locked",
        "--package",
        package,
        "--target",
        target,
        "--profile",
        profile,
    ]);
    // The outer build's flags are for the host, and its wrapper may be clippy.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    if profile == FIRST_SILICON {
        // In under 1 MiB, one instruction reaches any address. This replaces any configured flags.
        cargo
            .args(["--features", "first-silicon,emulated-soc"])
            .env("RUSTFLAGS", "-Ccode-model=tiny -Ctarget-feature=+fix-cortex-a53-835769");
    }
    cargo.env("CARGO_TARGET_DIR", target_dir).env("CARGO_BUILD_BUILD_DIR", target_dir);
    if !cargo.current_dir(root).status()?.success() {
        eprintln!("{package} did not build");
        std::process::exit(1);
    }
    Ok(())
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
