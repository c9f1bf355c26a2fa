//! Links the image as any outside crate does, and takes in the README's example test.

use std::error::Error;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    for argument in env::var("DEP_FIRSTLIGHT_LINK_ARGS")?.split(' ') {
        println!("cargo::rustc-link-arg-bins={argument}");
    }

    println!("cargo::rerun-if-changed=../../README.md");
    let readme = fs::read_to_string("../../README.md")?;
    let example = readme.split("```").find_map(|block| block.strip_prefix("rust\n"));
    // Under another name, since a reader may have added it to the firmware.
    let example = example.ok_or("the README has no Rust")?.replace("\"ext.", "\"ext.readme.");
    Ok(fs::write(env::var("OUT_DIR")? + "/readme.rs", example)?)
}
