//! Assembles the NPU programs, and says how an image is linked.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use firstlight_hsi::assembler::assemble_checked;

/// A static PIE: the code is PC-relative as it is, and the entry code relocates the pointers.
const LINK_ARGUMENTS: &str = "-Tfirstlight.ld -Tdefmt.x --pie --no-dynamic-linker -znotext -znorelro --build-id=sha1 \
    --pack-dyn-relocs=relr";

fn main() -> Result<(), Box<dyn Error>> {
    // Folding identical functions saves 1 KiB, and may give a fault's PC the name of a twin.
    let folding = if cfg!(feature = "first-silicon") { " --icf=all" } else { "" };
    let arguments = format!("{LINK_ARGUMENTS}{folding}");
    for argument in arguments.split(' ') {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    // Another image crate's build script finds these in DEP_FIRSTLIGHT_LINK_ARGS.
    println!("cargo::metadata=link_args={arguments}");

    println!("cargo::rerun-if-changed=programs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for entry in fs::read_dir("programs")? {
        let path = entry?.path();
        if path.extension() != Some("npu".as_ref()) {
            continue;
        }
        match assemble_checked(&fs::read_to_string(&path)?, &[]).collect::<Result<Vec<_>, _>>() {
            Ok(program) => fs::write(
                out.join(path.with_extension("bin").strip_prefix("programs")?),
                program.concat(),
            )?,
            Err(error) => println!("cargo::error=firmware/{}:{error}", path.display()),
        }
    }
    Ok(())
}
