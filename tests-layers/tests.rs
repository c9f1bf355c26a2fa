//! The check itself, on small crates.

use std::fs;

use crate::graph::{Imports, documented_layers};

/// Writes a crate, and returns what `check` says of it. A line `// FILE` begins the next file
/// after `lib.rs`.
fn checked(source: &str, check: impl FnOnce(Imports) -> Vec<String>) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for file in format!("lib.rs\n{source}").split("\n// ") {
        let (name, text) = file.split_once('\n').unwrap();
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let problems = check(Imports::of(&folder.path().join("lib.rs")));
    problems.iter().map(|text| text.replace(&format!("{}/", folder.path().display()), "")).collect()
}

/// The cycles of a crate in which `high` imports `low`, without their places.
fn cycles(root: &str, low: &str) -> Vec<String> {
    let source = format!(
        "mod low; mod high; {root}\n// high.rs\nuse crate::low; pub struct High; pub fn f() {{}}
        #[macro_export] macro_rules! shout {{ () => {{}} }}\n// low.rs\n{low}"
    );
    let found = checked(&source, |imports| imports.cycles());
    found.iter().map(|cycle| cycle.lines().next().unwrap().into()).collect()
}

#[test]
fn a_cycle_has_the_file_and_line_of_each_import() {
    let source = "mod a; mod b; mod c;\n// a.rs\nuse crate::b::B;\n// b/mod.rs\nmod deep;
// b/deep.rs\nuse crate::{\nc::C,\n};\n// c.rs\n\n\nfn f() { super::a::g() }";
    let expected = "a -> b -> c -> a
    a.rs:1: crate::b::B
    b/deep.rs:2: crate::c::C
    c.rs:3: super::a::g";
    assert_eq!(checked(source, |imports| imports.cycles()), [expected]);
}

#[test]
fn every_way_to_write_a_path_is_an_import() {
    for low in [
        "use crate::high;",
        "use crate::{high::{self as other}};",
        "use crate::high::*;",
        "use super::high::High;",
        "use super::*; fn g() { high::f() }",
        "use crate as root; fn g() { root::high::f() }",
        "fn g() { use crate::high::f; }",
        "fn g(_: Vec<crate::high::High>) {}",
        "fn g() { <crate::high::High as Default>::default(); }",
        "mod inner { fn g() { super::super::high::f() } }",
        "mod inner;\n// low/inner.rs\nuse super::super::high;",
        "#[path = \"x/y.rs\"] mod inner;\n// x/y.rs\nmod z;\n// x/z.rs\nuse crate::high;",
        "#[cfg_attr(unix, path = \"y.rs\")] mod inner;\n// y.rs\nuse crate::high;",
        "declare!(inner);\n// low/inner.rs\nuse crate::high;",
        "fn g() { assert!(matches!(1, 0..crate::high::N)); }",
        "macro_rules! m { () => { $crate::high::f() } }",
        "macro_rules! m { () => { use $crate::{low, high::f}; } }",
        "fn g() { crate::shout!() }",
        "fn g() { shout!() }",
        "#[arg(value_parser = crate::high::f)] struct S;",
        "#[serde(with = \"crate::high\")] struct S;",
        "#[cfg(feature = \"x\")] use crate::high;",
        "#[cfg(not(test))] use crate::high;",
        "#[cfg(any(test, unix))] use crate::high;",
    ] {
        assert_eq!(cycles("", low), ["high -> low -> high"], "{low}");
    }
}

#[test]
fn a_name_in_the_root_counts_as_what_it_stands_for() {
    for (root, low) in [
        ("extern crate self as me;", "use me::high;"),
        ("pub use high::High;", "use crate::High;"),
        ("use self::high::High as Other;", "use super::Other;"),
        ("pub use high::*;", "fn g() { crate::f() }"),
        ("pub use high::High;", "use super::*; struct S(High);"),
        (
            "pub use high::High; mod prelude { pub use crate::High; }",
            "use crate::prelude::*; struct S(High);",
        ),
    ] {
        assert_eq!(cycles(root, low), ["high -> low -> high"], "{root} {low}");
    }
}

#[test]
fn an_item_of_the_root_can_close_a_cycle() {
    for root in [
        "struct Top(low::Low);",
        "struct Top; impl Top { fn g() { low::g() } }",
        "use low::Low; type Top = Low;",
    ] {
        assert_eq!(
            cycles(root, "use crate::Top; struct Low;"),
            ["low -> crate::Top -> low"],
            "{root}"
        );
    }
    let by_macro = "macro_rules! list { ($m:ident) => { const ALL: u8 = $m::N; } } list!(low);";
    assert_eq!(cycles(by_macro, "use crate::ALL;"), ["low -> crate::list -> low"]);
}

#[test]
fn tests_comments_and_namesakes_are_no_imports() {
    for (root, low) in [
        ("", "#[cfg(test)] use crate::high;"),
        ("", "#[cfg(all(unix, test))] mod tests { use crate::high; }"),
        ("", "#[cfg(test)] mod tests;\n// low/tests.rs\nuse crate::high;"),
        ("", "mod tests;\n// low/tests.rs\n#![cfg(test)] use crate::high;"),
        ("", "impl S { #[cfg(test)] fn g() { crate::high::f() } }"),
        ("", "fn g() { #[cfg(test)] crate::high::f(); }"),
        ("", "/// See [`crate::high`].\nconst S: &str = \"crate::high\";"),
        ("", "mod high { pub fn f() {} } fn g() { high::f(); other::high::f() }"),
        ("", "use super::*; fn g(high: u8) -> u8 { high }"),
        ("struct Shared; fn main() { high::f() }", "use crate::Shared;"),
        ("fn even() { odd() } fn odd() { even() }", "use crate::even;"),
        (
            "mod prelude { pub use crate::high::High; pub use std::fmt; }",
            "use crate::prelude::fmt;",
        ),
    ] {
        assert_eq!(cycles(root, low), [""; 0], "{root} {low}");
    }
}

#[test]
fn a_layer_imports_only_itself_and_those_below() {
    let source = "//! # Layers\n//!\n//! 1. [`a`] and `b`: unlike `c`.\n//! 2. `c`, `gone`
mod a { use crate::{b, up}; fn f() {} }
mod b { fn f() { crate::c::f() } }
mod c { fn f() {} }
mod new { fn f() {} }
fn up() { c::f() }";
    let expected = [
        "the layers list gone, which is no module",
        "a higher layer is imported: a -> crate::up -> c\n    lib.rs:5: crate::up\n    lib.rs:9: c::f",
        "a higher layer is imported: b -> c\n    lib.rs:6: crate::c::f",
        "new is in none of the layers that the crate's root lists",
    ];
    assert_eq!(checked(source, |imports| imports.against(&documented_layers(source))), expected);
}
