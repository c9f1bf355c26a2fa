//! Options that are built into an image, for loaders that pass none.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use firstlight_protocol::options::{Setting, built_in};
use firstlight_protocol::{DeviceRole, MAX_DEVICES, glob};
use object::{Object, ObjectSection};

use super::Image;

/// Where `register_test!` leaves each test's name, ended by a NUL.
const NAMES_SECTION: &str = ".firstlight.tests";

/// Whether a glob chooses a test on some board. Which devices there are is known only at run time.
pub(super) fn may_select(glob: &str, test: &str) -> bool {
    let on_device = |role: DeviceRole| {
        (0..MAX_DEVICES)
            .any(|number| glob::matches(glob, &format!("{test}.{}{number}", role.label())))
    };
    glob::matches(glob, test) || DeviceRole::ALL.into_iter().any(on_device)
}

impl Image {
    /// Builds these options in, and if there are none, keeps those that the image had. With
    /// `model_test`, the test that runs a bundle's model is chosen too.
    pub fn build_in(&mut self, options: &[Setting<'_>], model_test: Option<&str>) -> Result<()> {
        if let (Some(names), Some(test)) = (self.test_names()?, model_test) {
            let runs_models = names.iter().any(|name| name == test);
            ensure!(runs_models, "this image has no model stage, so it cannot run --model");
        }
        self.check_globs(options)?;
        let mut options = options.to_vec();
        if let Some(test) = model_test {
            // Only its name chooses the model's test, and that alone would leave out the rest.
            if !options.iter().any(|option| matches!(option, Setting::Only(_))) {
                options.push(Setting::Only("*"));
            }
            options.push(Setting::Only(test));
        }
        if !options.is_empty() {
            self.set_options(&Vec::from_iter(options.iter().map(Setting::to_string)).join(" "))?;
        }
        Ok(())
    }

    /// The names of its tests, which only an ELF file gives.
    fn test_names(&self) -> Result<Option<Vec<String>>> {
        let Some(elf) = &self.elf else { return Ok(None) };
        let elf = object::File::parse(&**elf)?;
        let Some(section) = elf.section_by_name(NAMES_SECTION) else { return Ok(None) };
        let names = String::from_utf8_lossy(section.data()?);
        Ok(Some(names.split_terminator('\0').map(String::from).collect()))
    }

    /// Finds what the firmware would refuse, before a board is flashed or a log is replaced.
    pub(crate) fn check_globs(&self, settings: &[Setting<'_>]) -> Result<()> {
        let Some(names) = self.test_names()? else { return Ok(()) };
        for setting in settings {
            let (flag, glob) = match setting {
                Setting::Only(glob) => ("only", glob),
                Setting::Skip(glob) => ("skip", glob),
                Setting::Force(glob) => ("force", glob),
                _ => continue,
            };
            ensure!(
                names.iter().any(|name| may_select(glob, name)),
                "--{flag} '{glob}' matches no test; `firstlight run --list` shows the tests"
            );
        }
        Ok(())
    }

    fn slot(&self) -> Result<Range<usize>> {
        let start = built_in::OFFSET + built_in::MAGIC.len();
        let slot = self.flat.get(built_in::OFFSET..start + built_in::BYTES);
        ensure!(
            slot.is_some_and(|slot| slot.starts_with(&built_in::MAGIC)),
            "the image has no slot for options, or one of another version of firstlight"
        );
        Ok(start..start + built_in::BYTES)
    }

    /// The options that are built in.
    pub(crate) fn options(&self) -> Result<&str> {
        let text = str::from_utf8(&self.flat[self.slot()?]);
        Ok(text.context("the image's options are damaged")?.trim_end_matches('\0'))
    }

    /// Builds these options in, in place of those that have the same keys.
    pub(crate) fn replace_options(&mut self, settings: &[Setting<'_>]) -> Result<()> {
        let new = Vec::from_iter(settings.iter().map(Setting::to_string));
        let has_key_of =
            |word: &str, other: &str| word.split('=').next() == other.split('=').next();
        let kept = self.options()?.split_ascii_whitespace();
        let kept = kept.filter(|word| !new.iter().any(|other| has_key_of(word, other)));
        self.set_options(&Vec::from_iter(kept.chain(new.iter().map(String::as_str))).join(" "))
    }

    /// Builds these options in, in place of any others.
    pub(crate) fn set_options(&mut self, options: &str) -> Result<()> {
        let slot = self.slot()?;
        let room = &mut self.flat[slot.clone()];
        ensure!(
            options.len() <= room.len(),
            "the options take {} bytes, and the image has room for {}; use fewer, wider globs",
            options.len(),
            room.len()
        );
        room.fill(0);
        room[..options.len()].copy_from_slice(options.as_bytes());
        let copy = built_in::COPY_OFFSET + built_in::MAGIC.len();
        let rest = self.flat.get(built_in::COPY_OFFSET..copy + built_in::BYTES);
        if rest.is_some_and(|it| it.starts_with(&built_in::MAGIC)) {
            self.flat.copy_within(slot, copy);
        }
        Ok(())
    }
}
