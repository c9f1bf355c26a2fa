//! Runs the user's boot script against the card's files, to see what it would boot.
//!
//! A variable that only U-Boot knows stays in the text as `${name}`, so that our script can ask for it.

use std::collections::HashMap;
use std::path::PathBuf;

use super::hush::{self, Command, List, When};
use crate::flash::hexadecimal;
use crate::flash::partition::card::Card;

/// In a test, these of U-Boot's variables count as set, as do its addresses. Others count as empty.
const USUALLY_SET: [&str; 6] =
    ["fdtfile", "devtype", "devnum", "distro_bootpart", "prefix", "filesize"];
/// The work for one run, in commands. Looking for a file costs more.
const BUDGET: usize = 20_000;
const COST_OF_A_FILE: usize = 40;
/// The most text that a run may go through: its words, their variables and the scripts that it reads.
const MAX_TEXT: usize = 4 << 20;
const MAX_DEPTH: usize = 64;

/// A file that the script reads into memory.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Load {
    /// Such as `mmc 0:1`.
    pub device: String,
    pub address: String,
    pub path: String,
    /// The files on the card that it may be.
    pub files: Vec<PathBuf>,
    /// What the script has applied to it.
    pub overlays: Vec<Load>,
}

impl Load {
    pub(crate) fn at(card: &Card, path: &str) -> Self {
        let pattern = replace_variables(&on_card(path), |_| "*".into());
        Self { path: path.into(), files: card.matching(&pattern), ..Self::default() }
    }

    /// Whether no variable of U-Boot's has a say in which file it is.
    pub(crate) fn is_fixed(&self) -> bool {
        !on_card(&self.path).contains('$')
    }
}

/// A script's path as [`Card`] takes it. `${prefix}` is the script's own folder.
fn on_card(path: &str) -> String {
    let beside = path.strip_prefix("${prefix}").map(|rest| rest.trim_start_matches('/').into());
    beside.unwrap_or_else(|| format!("/{path}"))
}

fn replace_variables(text: &str, value_of: impl FnMut(&str) -> String) -> String {
    hush::expand(&format!("\"{text}\""), value_of).concat()
}

/// The first boot command that the script reaches.
#[derive(Default)]
pub(crate) struct Boot {
    pub command: String,
    pub kernel: Option<Load>,
    /// What follows the kernel's address, if that chooses among a FIT's configurations.
    pub configuration: String,
    pub ramdisk: Option<Load>,
    pub tree: Option<Load>,
    pub bootargs: String,
}

/// One of U-Boot's variables, and a value that it may have.
#[derive(Clone, PartialEq)]
pub(crate) struct Assumption {
    pub variable: String,
    pub value: String,
}

/// A device tree that a script may load.
pub(crate) struct TreeChoice {
    /// What has to hold for it to be loaded. The script's usual tree has no condition.
    pub condition: Option<Assumption>,
    pub tree: Load,
}

impl TreeChoice {
    pub(crate) fn always(tree: Load) -> Self {
        Self { condition: None, tree }
    }
}

pub(crate) struct Trace<'a> {
    card: &'a Card,
    /// Whether a load succeeds although its file is not on this partition, unless that is a tree.
    is_lenient: bool,
    variables: HashMap<String, String>,
    /// By address.
    memory: HashMap<String, Load>,
    /// The address that `fdt` commands work on.
    working_tree: String,
    budget: usize,
    text_left: usize,
    depth: usize,
    pub boot: Option<Boot>,
    /// The values that the script has tested U-Boot's variables for.
    pub tested_values: Vec<Assumption>,
}

impl<'a> Trace<'a> {
    pub(crate) fn of(card: &'a Card, script: &List, assumption: Option<&Assumption>) -> Self {
        let attempt = |is_lenient| {
            let mut trace = Self {
                card,
                is_lenient,
                variables: HashMap::from_iter(
                    assumption.map(|it| (it.variable.clone(), it.value.clone())),
                ),
                memory: HashMap::new(),
                working_tree: String::new(),
                budget: BUDGET,
                text_left: MAX_TEXT,
                depth: 0,
                boot: None,
                tested_values: Vec::new(),
            };
            trace.run(script);
            trace
        };
        Some(attempt(false)).filter(|strict| strict.boot.is_some()).unwrap_or_else(|| attempt(true))
    }

    /// Returns whether the last command succeeded.
    fn run(&mut self, list: &List) -> bool {
        let mut status = true;
        self.depth += 1;
        for (when, command) in list {
            if self.boot.is_some() || self.budget == 0 || self.depth > MAX_DEPTH {
                break;
            }
            self.budget -= 1;
            if *when == if status { When::OnFailure } else { When::OnSuccess } {
                continue;
            }
            status = match command {
                Command::Simple(words) => {
                    let words = self.expand(words);
                    self.execute(&Vec::from_iter(words.iter().map(String::as_str)))
                }
                Command::If { condition, then, otherwise } => {
                    let branch = if self.run(condition) { then } else { otherwise };
                    self.run(branch)
                }
                Command::For { variable, words, body } => {
                    for value in self.expand(words).iter().filter(|it| !for_test(it).is_empty()) {
                        self.set(variable, value);
                        self.run(body);
                    }
                    true
                }
            };
        }
        self.depth -= 1;
        status
    }

    fn expand(&mut self, words: &[String]) -> Vec<String> {
        if !self.spend_text(words.iter().map(String::len).sum()) {
            return Vec::new();
        }
        let mut value_of = |name: &str| {
            let length = self.variables.get(name).map_or(name.len(), String::len);
            if !self.spend_text(length) {
                return String::new();
            }
            self.variables.get(name).cloned().unwrap_or_else(|| format!("${{{name}}}"))
        };
        words.iter().flat_map(|word| hush::expand(word, &mut value_of)).collect()
    }

    /// Returns false, and ends the run, once that has gone through too much text.
    fn spend_text(&mut self, length: usize) -> bool {
        self.text_left = self.text_left.saturating_sub(length);
        if self.text_left == 0 {
            self.budget = 0;
        }
        self.text_left != 0
    }

    fn set(&mut self, name: &str, value: &str) -> bool {
        self.variables.insert(name.into(), value.into());
        true
    }

    /// Commands that have no bearing on the boot succeed, and do nothing.
    fn execute(&mut self, words: &[&str]) -> bool {
        match *words {
            ["setenv", name, ref value @ ..] | ["env", "set", name, ref value @ ..] => {
                self.set(name, &value.join(" "))
            }
            ["setexpr", name, "sub" | "gsub", old, new, text] => {
                text.contains(old) && self.set(name, &text.replacen(old, new, 1))
            }
            ["env", "exists", name] => self.variables.contains_key(name) || is_usually_set(name),
            ["env", "import", ref rest @ ..] => rest
                .iter()
                .find(|word| !word.starts_with('-'))
                .is_some_and(|at| self.import(at, None)),
            ["ini", section, address, ..] => self.import(address, Some(section)),
            ["test", ref expression @ ..] => self.test(expression),
            ["false" | "itest" | "itest.b" | "itest.w" | "itest.l", ..] => false,
            ["run", ref names @ ..] => names.iter().all(|name| {
                self.variables.get(*name).cloned().is_some_and(|text| self.run_text(&text))
            }),
            ["source", address] => {
                let file =
                    self.fixed_path(address).and_then(|it| self.card.bytes(&it, 1 << 20).ok()?);
                file.is_some_and(|file| {
                    self.spend_text(file.len()) && self.run_text(&super::source(&file))
                })
            }
            ["load" | "fatload" | "ext2load" | "ext4load", kind, number, address, path, ..] => {
                self.load(format!("{kind} {number}"), address, path)
            }
            ["fdt", "addr" | "address", address, ..] => {
                self.working_tree = key(address);
                true
            }
            ["fdt", "apply", address] => {
                let overlay = self.loaded(address).map(|it| Load { overlays: Vec::new(), ..it });
                let tree = self.memory.get_mut(&self.working_tree);
                tree.map(|tree| tree.overlays.extend(overlay)).is_some()
            }
            ["bootefi", kernel, ref rest @ ..] => {
                self.boot("bootefi", &[&[kernel, "-"], rest].concat())
            }
            [command @ ("booti" | "bootm" | "bootz"), ref rest @ ..] => self.boot(command, rest),
            [word] => word.split_once('=').is_none_or(|(name, value)| self.set(name, value)),
            _ => true,
        }
    }

    fn run_text(&mut self, text: &str) -> bool {
        self.spend_text(text.len()) && self.run(&hush::parse(text))
    }

    fn look_for(&mut self, path: &str) -> Load {
        self.budget = self.budget.saturating_sub(COST_OF_A_FILE);
        Load::at(self.card, path)
    }

    fn load(&mut self, device: String, address: &str, path: &str) -> bool {
        let load = Load { device, address: address.into(), ..self.look_for(path) };
        let is_there = !load.files.is_empty();
        if is_there || self.loaded(address).is_none() {
            self.memory.insert(key(address), load);
        }
        is_there || self.is_lenient && !path.contains("dtb")
    }

    fn loaded(&self, address: &str) -> Option<Load> {
        self.memory.get(&key(address)).cloned()
    }

    fn fixed_path(&self, address: &str) -> Option<String> {
        self.loaded(address).filter(Load::is_fixed).map(|load| on_card(&load.path))
    }

    /// Sets variables from a loaded file, such as `armbianEnv.txt`, or from one `section` of it.
    fn import(&mut self, address: &str, section: Option<&str>) -> bool {
        let text = self.fixed_path(address).and_then(|path| self.card.text(&path).ok()?);
        let Some(text) = text else { return false };
        self.budget = self.budget.saturating_sub(text.len() / 64);
        self.variables.extend(variables_in(&text, section));
        true
    }

    fn test(&mut self, expression: &[&str]) -> bool {
        // U-Boot works from left to right. A longer expression than any real one is false.
        let joint = expression.iter().take(32).rposition(|&word| word == "-a" || word == "-o");
        if let Some(at) = joint {
            let [left, right] = [&expression[..at], &expression[at + 1..]];
            let [left, right] = [self.test(left), right.len() < 32 && self.test(right)];
            return if expression[at] == "-a" { left && right } else { left || right };
        }
        match *expression {
            ["!", ref rest @ ..] if rest.len() < 8 => !self.test(rest),
            ["-e", _, _, path] => {
                !self.look_for(path).files.is_empty() || self.card.has(&on_card(path))
            }
            [kind @ ("-z" | "-n"), text] => self.equals(text, "") == (kind == "-z"),
            ["-z"] => true,
            [left, kind @ ("=" | "==" | "-eq" | "!=" | "-ne"), right] => {
                self.equals(left, right) != matches!(kind, "!=" | "-ne")
            }
            _ => false,
        }
    }

    fn equals(&mut self, left: &str, right: &str) -> bool {
        // Such as "x${variant}" = "xn2_plus".
        if let Some((start, name)) = left.strip_suffix('}').and_then(|it| it.split_once("${"))
            && let Some(value) = right.strip_prefix(start)
            && !format!("{name}{value}").contains('$')
            && let tested = (Assumption { variable: name.into(), value: value.into() })
            && !self.tested_values.contains(&tested)
        {
            self.tested_values.push(tested);
        }
        for_test(left) == for_test(right)
    }

    fn boot(&mut self, command: &str, arguments: &[&str]) -> bool {
        let kernel = arguments.first().copied().unwrap_or("${loadaddr}");
        let (kernel, configuration) = kernel.split_once('#').unwrap_or((kernel, ""));
        // A size or a FIT's configuration may follow an address.
        let loaded = |index: usize| self.loaded(arguments.get(index)?.split([':', '#']).next()?);
        let kernel = self.loaded(kernel);
        self.boot = Some(Boot {
            command: command.into(),
            configuration: configuration.into(),
            ramdisk: loaded(1),
            tree: loaded(2).filter(|tree| Some(tree) != kernel.as_ref()),
            kernel,
            bootargs: self.variables.get("bootargs").cloned().unwrap_or_default(),
        });
        true
    }
}

/// The `NAME=VALUE` lines of a file, or those of one `[section]`, where values may have quotes.
pub(crate) fn variables_in(text: &str, section: Option<&str>) -> HashMap<String, String> {
    let (mut variables, mut current) = (HashMap::new(), None);
    for line in text.split(['\n', '\r']).map(str::trim).filter(|it| !it.starts_with(['#', ';'])) {
        if let Some(name) = line.strip_prefix('[').filter(|_| section.is_some()) {
            current = Some(name.trim_end_matches(']'));
        } else if let Some((name, value)) = line.split_once('=').filter(|_| current == section) {
            variables.insert(name.trim().into(), value.trim().trim_matches('"').into());
        }
    }
    variables
}

fn is_usually_set(name: &str) -> bool {
    USUALLY_SET.contains(&name) || name.contains("addr")
}

/// `text`, without those of U-Boot's variables that count as empty.
fn for_test(text: &str) -> String {
    replace_variables(
        text,
        |name| if is_usually_set(name) { format!("${{{name}}}") } else { "".into() },
    )
}

/// One spelling for an address.
fn key(address: &str) -> String {
    hexadecimal(address).map_or(address.into(), |number| format!("{number:#x}"))
}
