//! Links the image as any outside crate does, and makes a module of each example for the firmware.

mod examples;

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use examples::Example;

fn main() -> Result<(), Box<dyn Error>> {
    for argument in env::var("DEP_FIRSTLIGHT_LINK_ARGS")?.split(' ') {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    for source in examples::SOURCES {
        println!("cargo::rerun-if-changed=../../{source}");
    }
    let module = |Example { place, code }: &Example| {
        let name = place.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
        format!("mod {name} {{\n{code}}}\n")
    };
    let all = examples::all(Path::new("../.."));
    let modules: String = all.iter().filter(|it| it.registers_something()).map(module).collect();
    Ok(fs::write(env::var("OUT_DIR")? + "/examples.rs", modules)?)
}
