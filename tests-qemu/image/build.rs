//! Links the image as any outside crate does.

use std::env;
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    for argument in env::var("DEP_FIRSTLIGHT_LINK_ARGS")?.split(' ') {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}
