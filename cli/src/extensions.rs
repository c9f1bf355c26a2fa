//! Which custom instructions a command knows: those of `firstlight.toml`, then those of `--extension`.

mod settings;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use clap::Args;
use firstlight_emulator::extensions::{self, Extension};

use self::settings::{Listed, Settings};

const SETTINGS: &str = "firstlight.toml";

#[derive(Args, Clone)]
#[command(next_help_heading = "Custom instructions")]
pub struct Extensions {
    /// Add the instruction in this shared library to the NPU. May be repeated
    #[arg(long, value_name = "LIB")]
    pub extension: Vec<PathBuf>,
    /// Take extensions, search paths and quotas from this file [default: firstlight.toml, if it is here]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[arg(skip)]
    found: OnceLock<Vec<PathBuf>>,
}

/// A bare name is looked for in each folder of `search`, and then in `home`. Any other is from `home`.
fn find(library: &Path, search: &[PathBuf], home: &Path) -> Result<PathBuf> {
    let searched = search.iter().filter(|_| library.components().count() == 1);
    let places = Vec::from_iter(
        searched.map(PathBuf::as_path).chain([home]).map(|folder| folder.join(library)),
    );
    places.iter().find(|place| place.exists()).cloned().with_context(|| {
        let places = Vec::from_iter(places.iter().map(|place| place.display().to_string()));
        format!("the extension {} does not exist: tried {}", library.display(), places.join(", "))
    })
}

impl Extensions {
    fn settings_file(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new(SETTINGS)).filter(|path| path.exists()))
    }

    /// The settings, and each library where it has been found.
    fn libraries(&self) -> Result<(Settings, Vec<Listed>)> {
        let file = self.settings_file();
        let settings = file.map(Settings::read).transpose()?.unwrap_or_default();
        let (home, here) = (file.and_then(Path::parent).unwrap_or("".as_ref()), Path::new(""));
        let search = Vec::from_iter(settings.search.iter().map(|folder| home.join(folder)));
        let listed = settings.extension.iter().map(|it| (&it.library, home, it.major));
        let wanted = listed.chain(self.extension.iter().map(|library| (library, here, None)));
        let found = wanted.map(|(library, home, major)| {
            Ok(Listed { library: find(library, &search, home)?, major })
        });
        let libraries = found.collect::<Result<_>>()?;
        Ok((settings, libraries))
    }

    /// The libraries. If any is missing there are none, and `load` says why.
    pub fn paths(&self) -> impl Iterator<Item = &Path> + Clone {
        let find =
            || self.libraries().map(|(_, found)| found.into_iter().map(|it| it.library).collect());
        self.found.get_or_init(|| find().unwrap_or_default()).iter().map(PathBuf::as_path)
    }

    /// The files that it reads, which no output may overwrite.
    pub fn files(&self) -> impl Iterator<Item = &Path> + Clone {
        self.paths().chain(self.settings_file())
    }

    /// Loads and checks them, in the order of their opcodes.
    pub fn load(&self) -> Result<Vec<Extension>> {
        let (settings, libraries) = self.libraries()?;
        let (paths, majors): (Vec<_>, Vec<_>) =
            libraries.into_iter().map(|it| (it.library, it.major)).unzip();
        let loaded = extensions::load(&paths, settings.quotas())?;
        for (Extension { path, version: [found, minor, patch], .. }, major) in
            loaded.iter().zip(majors)
        {
            let expected = major.unwrap_or(*found);
            ensure!(
                expected == *found,
                "the extension {}: expected the major version {expected}, found {found}.{minor}.{patch}",
                path.display()
            );
        }
        Ok(loaded)
    }
}
