//! Finds the Rust examples in the manual and in the libraries' documentation. The image's build
//! script and the tests that boot it share this file.

use std::fs;
use std::path::Path;

pub const SOURCES: [&str; 4] = ["README.md", "docs", "firmware/src", "extension/src"];

pub struct Example {
    /// `FILE:LINE`
    pub place: String,
    pub code: String,
}

impl Example {
    /// Whether it adds a test, a driver or a CPU half to an image.
    pub fn registers_something(&self) -> bool {
        ["register_test!", "register_driver!", "register_cpu_half!"]
            .iter()
            .any(|name| self.code.contains(name))
    }

    /// Does what the text around it leaves to the reader.
    fn complete(&mut self) {
        if self.place.starts_with("README.md") {
            // Under another name, since a reader may have added it to the firmware.
            self.code = self.code.replace("\"ext.", "\"ext.readme.");
            self.code.insert_str(0, "use firstlight_firmware::prelude::*;\n");
        } else if !self.registers_something()
            && let Some(signature) =
                self.code.lines().find(|line| line.ends_with(": &Context<'_>) -> Outcome {"))
        {
            let name = signature.split([' ', '(']).nth(1).unwrap().to_owned();
            let needs = "needs(&[\"npu.dma\"])";
            self.code += &format!("register_test!(Test::new(\"ext.{name}\", {name}).{needs});\n");
        }
    }
}

pub fn all(root: &Path) -> Vec<Example> {
    let mut examples: Vec<_> = SOURCES.iter().flat_map(|source| under(root, source)).collect();
    examples.iter_mut().for_each(Example::complete);
    examples
}

fn under(root: &Path, path: &str) -> Vec<Example> {
    let read = || fs::read_to_string(root.join(path)).unwrap();
    if let Ok(folder) = fs::read_dir(root.join(path)) {
        let mut names: Vec<_> = folder.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names.iter().flat_map(|name| under(root, &format!("{path}/{}", name.display()))).collect()
    } else if path.ends_with(".md") {
        fenced(path, read().lines(), |language| language == "rust" || language == "rs")
    } else if path.ends_with(".rs") {
        fenced(path, read().lines().map(doc_comment), |language| {
            ["", "no_run", "rust"].contains(&language)
        })
    } else {
        Vec::new()
    }
}

/// The text of a line of rustdoc, with a hidden line of an example shown.
fn doc_comment(line: &str) -> &str {
    let text = ["/// ", "//! "].iter().find_map(|start| line.trim_start().strip_prefix(start));
    text.map_or("", |text| text.strip_prefix("# ").unwrap_or(text))
}

fn fenced<'a>(
    file: &str,
    lines: impl Iterator<Item = &'a str>,
    is_rust: fn(&str) -> bool,
) -> Vec<Example> {
    let fence = |line: &'a str| line.trim().strip_prefix("```");
    let (mut lines, mut examples) = (lines.zip(1..), Vec::new());
    while let Some((tags, number)) = lines.find_map(|(line, number)| Some((fence(line)?, number))) {
        let inside = lines.by_ref().map(|(line, _)| line).take_while(|line| fence(line).is_none());
        let code = inside.flat_map(|line| [line, "\n"]).collect();
        if tags.split([',', ' ']).next().is_some_and(is_rust) {
            examples.push(Example { place: format!("{file}:{number}"), code });
        }
    }
    examples
}
