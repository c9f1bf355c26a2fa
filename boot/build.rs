//! Puts the linker script where the linker finds it, for whichever crate links the image.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let small = u8::from(cfg!(feature = "first-silicon"));
    let script = format!("FIRST_SILICON = {small}; {}", include_str!("../linker.ld"));
    fs::write(out.join("firstlight.ld"), script)?;
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rerun-if-changed=../linker.ld");
    Ok(())
}
