//! Says how an image is linked.

/// A static PIE: the code is PC-relative as it is, and the entry code relocates the pointers.
const LINK_ARGUMENTS: &str = "-Tfirstlight.ld -Tdefmt.x --pie --no-dynamic-linker -znotext -znorelro --build-id=sha1 \
    --pack-dyn-relocs=relr";

fn main() {
    // Folding identical functions saves 1 KiB, and may give a fault's PC the name of a twin.
    // From the relocations, `flash --serial` works out which code a board cannot reach.
    let for_size = if cfg!(feature = "first-silicon") { "--icf=all" } else { "--emit-relocs" };
    let devices =
        if cfg!(feature = "several-devices") { "--defsym=SEVERAL_DEVICES=1 " } else { "" };
    let arguments = format!("{devices}{LINK_ARGUMENTS} {for_size}");
    for argument in arguments.split(' ') {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    // Another image crate's build script finds these in DEP_FIRSTLIGHT_LINK_ARGS.
    println!("cargo::metadata=link_args={arguments}");
    println!("cargo::rerun-if-changed=build.rs");
}
