//! Holds Rust's copy of an interface to its C header. The C compiler is the judge.

use std::fmt::Write;
use std::process::Command;

/// A struct as Rust lays it out.
pub(crate) struct Layout {
    pub name: &'static str,
    pub size: usize,
    pub align: usize,
    pub fields: Vec<Field>,
}

pub(crate) struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

pub(crate) fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

/// A struct's [`Layout`]. Unless it names every field, the compiler says that a pattern needs `..`.
macro_rules! layout {
    ($name:ident { $($field:ident),* }) => {{
        let _ = |$name { $($field: _),* }: $name| ();
        $crate::c_header::Layout {
            name: stringify!($name),
            size: size_of::<$name>(),
            align: align_of::<$name>(),
            fields: vec![$($crate::c_header::Field {
                name: stringify!($field),
                offset: std::mem::offset_of!($name, $field),
                size: $crate::c_header::size_of_field(|all: &$name| &all.$field),
            }),*],
        }
    }};
}
pub(crate) use layout;

/// Asserts that the header has these structs and constants, and no others.
#[track_caller]
pub(crate) fn assert_matches(header: &str, structs: &[Layout], constants: &[(&str, u64)]) {
    let header = format!("{}/{header}", env!("CARGO_MANIFEST_DIR"));
    let mut source = format!("#include \"{header}\"\n");
    let mut require = |expression: String, value: u64| {
        writeln!(
            source,
            "_Static_assert({expression} == {value}u, \"Rust has {expression} == {value}\");"
        )
        .unwrap();
    };
    constants.iter().for_each(|&(name, value)| require(name.into(), value));
    for Layout { name, size, align, fields } in structs {
        require(format!("sizeof({name})"), *size as u64);
        require(format!("_Alignof({name})"), *align as u64);
        for Field { name: field, offset, size } in fields {
            require(format!("offsetof({name}, {field})"), *offset as u64);
            require(format!("sizeof((({name} *)0)->{field})"), *size as u64);
        }
    }
    // A field that only C has may fit into padding and move nothing. It then lacks an initialiser.
    for Layout { name, fields, .. } in structs {
        writeln!(source, "{name} every_field_of_{name} = {{{}}};", "{0}, ".repeat(fields.len()))
            .unwrap();
    }
    let file = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&file, source).unwrap();
    let flags = ["-std=c11", "-fsyntax-only", "-Werror=missing-field-initializers"];
    let output = Command::new("cc").args(flags).arg(file.path()).output().unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    let errors = Vec::from_iter(messages.lines().filter(|line| line.contains("error")));
    assert!(output.status.success(), "{header} differs from Rust:\n{}", errors.join("\n"));

    let text = std::fs::read_to_string(&header).unwrap();
    let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    for pair in words.windows(2) {
        let is_checked = match *pair {
            ["struct", word] => structs.iter().any(|layout| layout.name == word),
            [_, word] if word.starts_with("FL_") => constants.iter().any(|&(name, _)| name == word),
            _ => true,
        };
        assert!(is_checked, "{header} has {}, which nothing compares with Rust", pair[1]);
    }
}
