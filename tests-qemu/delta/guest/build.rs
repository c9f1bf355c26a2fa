//! Links the guest with its own script.

fn main() {
    let folder = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets this");
    println!("cargo::rustc-link-arg-bins=-T{folder}/guest.ld");
    println!("cargo::rerun-if-changed=guest.ld");
}
