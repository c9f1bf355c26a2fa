//! Links the crate as a firstlight image.

fn main() -> Result<(), std::env::VarError> {
    // Sizes have to come before the library's arguments. This one is also the default.
    println!("cargo::rustc-link-arg-bins=--defsym=FIRSTLIGHT_SRAM=256K");
    for argument in std::env::var("DEP_FIRSTLIGHT_LINK_ARGS")?.split(' ') {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    // Without this, `defmt` leaves out every event below the level of an error.
    println!("cargo::rustc-env=DEFMT_LOG=trace");
    Ok(())
}
