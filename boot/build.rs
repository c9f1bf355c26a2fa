//! Puts the linker script where the linker finds it, for whichever crate links the image.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(out.join("firstlight.ld"), include_str!("../linker.ld"))?;
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rerun-if-changed=../linker.ld");
    Ok(())
}
