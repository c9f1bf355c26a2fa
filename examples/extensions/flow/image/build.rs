//! Links the image as firstlight's own is linked.

fn main() -> Result<(), std::env::VarError> {
    for argument in std::env::var("DEP_FIRSTLIGHT_LINK_ARGS")?.split(' ') {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}
