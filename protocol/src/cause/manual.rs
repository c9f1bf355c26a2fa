//! Keeps the tables in `docs/causes.md` complete. `UPDATE_MANUAL=1 cargo test` rewrites them.

use super::{clock, compute, cpu, ddr, harness, memory, npu, pmu, power, rk3588};

pub(crate) struct Struct {
    pub name: &'static str,
    pub definition: &'static str,
    pub field_types: &'static [&'static str],
}

pub(crate) struct Enum {
    pub name: &'static str,
    pub words: &'static [&'static str],
}

struct Module {
    name: &'static str,
    structs: &'static [Struct],
    enums: &'static [Enum],
}

const MODULES: [Module; 10] = [
    Module { name: "power", structs: power::STRUCTS, enums: power::ENUMS },
    Module { name: "clock", structs: clock::STRUCTS, enums: &[] },
    Module { name: "cpu", structs: cpu::STRUCTS, enums: &[] },
    Module { name: "pmu", structs: pmu::STRUCTS, enums: pmu::ENUMS },
    Module { name: "ddr", structs: ddr::STRUCTS, enums: ddr::ENUMS },
    Module { name: "memory", structs: memory::STRUCTS, enums: memory::ENUMS },
    Module { name: "npu", structs: npu::STRUCTS, enums: npu::ENUMS },
    Module { name: "rk3588", structs: rk3588::STRUCTS, enums: rk3588::ENUMS },
    Module { name: "compute", structs: compute::STRUCTS, enums: compute::ENUMS },
    Module { name: "harness", structs: harness::STRUCTS, enums: harness::ENUMS },
];

/// A struct's keys and sentence, with those of the structs in its fields.
#[derive(Default)]
struct Row {
    keys: Vec<String>,
    sentence: String,
}

impl Row {
    fn add(&mut self, module: &Module, item: &Struct, is_optional: bool) {
        let mut pieces = item.definition.split('\0').skip(1);
        self.sentence += pieces.next().unwrap();
        for field_type in item.field_types {
            let field = pieces.next().unwrap();
            let (key, style) = field.split_once(' ').unwrap_or((field, ""));
            let inner = field_type.strip_prefix("Option<");
            let field_type = field_type.trim_start_matches("&'a ");
            let name = inner.unwrap_or(field_type).split(['<', '>']).next().unwrap();
            let is_optional = is_optional || inner.is_some();
            self.sentence += if inner.is_some() { "[" } else { "" };
            match MODULES.iter().flat_map(|it| it.structs).find(|it| it.name == name) {
                Some(nested) => self.add(module, nested, is_optional),
                None if style == "p" || key == "cause" => self.sentence += "...",
                None => {
                    let choice = module.enums.iter().find(|it| it.name == name);
                    let words = choice.map(|it| format!("={}", it.words.join("/")));
                    let mark = if is_optional { "?" } else { "" };
                    let words = words.unwrap_or_default();
                    self.keys.push(format!("`{key}{words}`{mark}"));
                    self.sentence += &key.to_uppercase();
                }
            }
            self.sentence += if inner.is_some() { "]" } else { "" };
            self.sentence += pieces.next().unwrap();
        }
    }
}

fn table(module: &Module) -> String {
    let mut text = format!(
        "\n### `cause::{}`\n\n| Part | Kind | Struct | Evidence | Sentence |\n|---|---|---|---|---|\n",
        module.name
    );
    for item in module.structs {
        let name = item.definition.split('\0').next().unwrap().split_once(' ');
        let mut row = Row::default();
        row.add(module, item, false);
        let bare = |key: &String| key.split(['`', '=']).nth(1).unwrap().to_owned();
        let distinct = std::collections::BTreeSet::from_iter(row.keys.iter().map(bare));
        assert_eq!(distinct.len(), row.keys.len(), "{} has a key twice", item.name);
        let (part, kind) = match name {
            Some((part, kind)) => (format!("`{part}`"), format!("`{kind}`")),
            None if item.definition.contains("\0cause\0") => ("Any".into(), "Any".into()),
            None => continue,
        };
        let (keys, sentence) = (row.keys.join(", "), row.sentence);
        text += &format!("| {part} | {kind} | `{}` | {keys} | `{sentence}` |\n", item.name);
    }
    text
}

#[test]
fn the_manual_lists_every_kind_with_its_keys() {
    const PATH: &str = "../docs/causes.md";
    let manual = std::fs::read_to_string(PATH).unwrap();
    let introduction = manual.split("\n### `cause::").next().unwrap();
    let fresh = introduction.to_owned() + &String::from_iter(MODULES.iter().map(table));
    match std::env::var_os("UPDATE_MANUAL") {
        Some(_) => std::fs::write(PATH, fresh).unwrap(),
        None => assert!(fresh == manual, "{PATH} is out of date: run UPDATE_MANUAL=1 cargo test"),
    }
}

#[test]
fn the_firmware_can_report_every_kind_that_the_manual_lists() {
    let mut search = std::process::Command::new("grep");
    search.args(["-rhoE", r"\b[A-Z]\w+ \{", "--include=*.rs"]).current_dir("..");
    let found = search
        .args(["boot/src", "firmware/src", "gemm/src", "memtest/src", "protocol/src/syndrome.rs"])
        .output()
        .unwrap();
    let literals = String::from_utf8(found.stdout).unwrap();
    let is_built = |name: &&str| literals.lines().any(|line| line.strip_suffix(" {") == Some(name));
    let names = MODULES.iter().flat_map(|module| module.structs).map(|item| item.name);
    assert_eq!(Vec::from_iter(names.filter(|name| !is_built(name))), [""; 0]);
}
