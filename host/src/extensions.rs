//! Which custom instructions a command knows: those of `--config`, then those of `--extension`.

mod settings;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use firstlight_emulator::extensions::{self, Extension, Quotas};

use self::settings::{Listed, Settings};

/// The usual name of the file for `--config`.
const SETTINGS: &str = "firstlight.toml";

/// A set of extensions. Its clones share their state, so the settings are read once, which lets them
/// come from a pipe, and the libraries are loaded once.
#[derive(Clone)]
pub struct Extensions {
    /// The libraries that are given beside those of `config`.
    pub(crate) libraries: Vec<PathBuf>,
    config: Option<PathBuf>,
    resolved: Arc<OnceLock<Result<Resolved>>>,
    loaded: Arc<OnceLock<Result<Vec<Extension>>>>,
}

impl Default for Extensions {
    /// No extensions, even in a folder that has a `firstlight.toml`.
    fn default() -> Self {
        Self::new(Vec::new(), Some("/dev/null".into()))
    }
}

struct Resolved {
    /// Each where it has been found.
    libraries: Vec<Listed>,
    quotas: Quotas,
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
    /// Those of the settings file `config`, and then the `libraries`. Nothing is read until it is needed.
    pub fn new(libraries: Vec<PathBuf>, config: Option<PathBuf>) -> Self {
        Self { libraries, config, resolved: Arc::default(), loaded: Arc::default() }
    }

    /// Reads the settings and finds the libraries. It loads none.
    fn resolve(&self) -> Result<Resolved> {
        let file = self.config.as_deref();
        ensure!(
            file.is_some() || !Path::new(SETTINGS).exists(),
            "this folder has a {SETTINGS}, whose libraries would run with your rights, so it is not \
             read unasked: add `--config {SETTINGS}` if you trust it, or `--config /dev/null` to go \
             without"
        );
        let settings = file.map(Settings::read).transpose()?.unwrap_or_default();
        let (home, here) = (file.and_then(Path::parent).unwrap_or("".as_ref()), Path::new(""));
        let search = Vec::from_iter(settings.search.iter().map(|folder| home.join(folder)));
        let listed = settings.extension.iter().map(|it| (&it.library, home, it.major));
        let wanted = listed.chain(self.libraries.iter().map(|library| (library, here, None)));
        let found = wanted.map(|(library, home, major)| {
            Ok(Listed { library: find(library, &search, home)?, major })
        });
        Ok(Resolved { libraries: found.collect::<Result<_>>()?, quotas: settings.quotas() })
    }

    fn resolved(&self) -> Result<&Resolved> {
        once(&self.resolved, || self.resolve())
    }

    /// The libraries. If any is missing there are none, and `load` says why.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> + Clone {
        let libraries = self.resolved().map_or(&[][..], |resolved| &resolved.libraries);
        libraries.iter().map(|listed| listed.library.as_path())
    }

    /// The files that it reads, which no output may overwrite.
    pub fn files(&self) -> impl Iterator<Item = &Path> + Clone {
        self.paths().chain(self.config.as_deref())
    }

    /// The extensions in the order of their opcodes, loaded and checked at the first call.
    pub(crate) fn load(&self) -> Result<&[Extension]> {
        once(&self.loaded, || self.resolved()?.load()).map(Vec::as_slice)
    }
}

impl Resolved {
    fn load(&self) -> Result<Vec<Extension>> {
        let paths = Vec::from_iter(self.libraries.iter().map(|listed| &listed.library));
        let loaded = extensions::load(&paths, self.quotas)?;
        for (extension, listed) in loaded.iter().zip(&self.libraries) {
            let [found, minor, patch] = extension.version;
            let expected = listed.major.unwrap_or(found);
            ensure!(
                expected == found,
                "the extension {}: expected the major version {expected}, found {found}.{minor}.{patch}",
                extension.path.display()
            );
        }
        Ok(loaded)
    }
}

/// What `make` gave at the first call, also if that was an error.
fn once<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(|error| anyhow!("{error:#}"))
}
