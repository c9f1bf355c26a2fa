//! An `extlinux.conf` as U-Boot's `boot/pxe_utils.c` reads it.

use anyhow::{Context, Result, ensure};

use crate::flash::partition::card::count_included;
use crate::flash::partition::text::{self, Line};

/// U-Boot's limit on files within files.
const MAX_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 256;
/// Without a value after one of these, U-Boot gives the whole file up.
const NEED_A_VALUE: [&str; 5] = ["label", "default", "ontimeout", "timeout", "include"];

#[derive(Default)]
pub(crate) struct Entry {
    pub name: Vec<u8>,
    pub is_marked_default: bool,
    /// Each keyword, with its value.
    pub settings: Vec<(String, Vec<u8>)>,
}

impl Entry {
    fn values(&self, keys: &[&str]) -> impl DoubleEndedIterator<Item = String> {
        let settings = self.settings.iter().filter(|(key, _)| keys.contains(&&**key));
        settings.map(|(_, value)| String::from_utf8_lossy(value).into())
    }

    /// Of several lines that name a tree, overlays or an initrd, the first counts.
    pub(crate) fn first(&self, keys: &[&str]) -> Option<String> {
        self.values(keys).next()
    }

    /// Of several kernels or command lines, the last counts.
    pub(crate) fn last(&self, keys: &[&str]) -> Option<String> {
        self.values(keys).next_back()
    }
}

#[derive(Default)]
pub(crate) struct Menu {
    pub entries: Vec<Entry>,
    pub default: Option<Vec<u8>>,
    /// Whether it asks which entry to boot.
    pub prompts: bool,
    /// How long it waits for the answer, in tenths of a second. 0 is for ever.
    pub timeout: u64,
    /// Describes the first line that would make U-Boot give up.
    pub bad_line: Option<String>,
    includes: usize,
    included_bytes: usize,
}

/// Reads the file that an `include` line names.
pub(crate) type Include<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>>;

impl Menu {
    pub(crate) fn parse(file: &[u8], include: Include<'_>) -> Result<Self> {
        let mut menu = Self::default();
        menu.add(file, include, 1)?;
        Ok(menu)
    }

    /// As far as the file itself goes.
    pub(crate) fn without_includes(file: &[u8]) -> Self {
        Self::parse(file, &|_| Ok(Vec::new())).unwrap_or_default()
    }

    fn add(&mut self, file: &[u8], include: Include<'_>, depth: usize) -> Result<()> {
        // Any keyword that is not an entry's ends the entry.
        let mut is_in_entry = false;
        for line in text::lines(file) {
            let (key, value) = line.setting();
            if key.is_empty() || key.starts_with('#') {
                continue;
            }
            // A flash switches those off in the first file.
            if depth > 1 && super::is_broken_include(&line) {
                self.bad_line
                    .get_or_insert("an include with a CR or a space after its name".into());
            }
            let is_of_entry = is_in_entry && super::is_keyword_of_an_entry(&key);
            let needs_value = NEED_A_VALUE.contains(&&*key) || is_of_entry && key != "kaslrseed";
            if needs_value && value.is_empty() {
                self.bad_line.get_or_insert(format!("a line that has `{key}` and no value"));
            }
            let (second, rest) = Line::new(value).setting();
            is_in_entry &= is_of_entry || key == "menu";
            if let Some(entry) = self.entries.last_mut().filter(|_| is_in_entry) {
                if key != "menu" {
                    entry.settings.push((key, value.into()));
                } else if second == "default" {
                    entry.is_marked_default = true;
                    self.default.get_or_insert(entry.name.clone());
                }
                continue;
            }
            self.prompts |= key == "menu" || key == "prompt" && number(value) != 0;
            match (&*key, &*second) {
                ("label", _) => {
                    self.entries.push(Entry { name: value.into(), ..Entry::default() });
                    is_in_entry = true;
                }
                ("default" | "ontimeout", _) => self.default = Some(value.into()),
                ("timeout", _) => self.timeout = number(value),
                ("include", _) => self.add_included(value, include, depth)?,
                ("menu", "include") => self.add_included(rest, include, depth)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn add_included(&mut self, name: &[u8], include: Include<'_>, depth: usize) -> Result<()> {
        let name = String::from_utf8_lossy(name);
        self.includes += 1;
        ensure!(
            depth < MAX_DEPTH && self.includes <= MAX_INCLUDES,
            "its includes go round in a circle, or are too many, at {name}"
        );
        let file =
            include(&name).with_context(|| format!("U-Boot gives up at `include {name}`"))?;
        count_included(&mut self.included_bytes, &file)?;
        self.add(&file, include, depth + 1)
    }

    /// The entries in the order in which U-Boot tries them.
    pub(crate) fn attempts(&self) -> impl Iterator<Item = &Entry> {
        let default = self.entries.iter().rfind(|entry| Some(&entry.name) == self.default.as_ref());
        default.into_iter().chain(&self.entries)
    }
}

fn number(value: &[u8]) -> u64 {
    let digits = value.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()))
}
