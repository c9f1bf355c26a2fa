//! The chip and the image that a campaign proves.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use firstlight_protocol::options::Setting;

use super::listed::{self, ListedFault};
use crate::image::Image;
use crate::qemu::Model;

/// A chip's hardware models, and the image that tests it.
pub struct Chip<'a> {
    pub(super) soc: &'a [Model],
    pub(super) image: Image,
    pub(super) image_path: Option<&'a Path>,
    pub(super) faults: Vec<ModelFault>,
    /// How long one boot may take, for a slow model.
    pub timeout: Option<Duration>,
    /// The `stretch` option, for a slow model.
    pub stretch: Option<Setting<'static>>,
}

/// A fault of one of the user's models.
#[derive(Clone)]
pub(super) struct ModelFault {
    /// The model's index in [`Chip::soc`].
    pub model: usize,
    pub listed: ListedFault,
}

impl<'a> Chip<'a> {
    /// Without any model, it is the emulated SoC. Without an image, it has the built-in one.
    pub fn load(soc: &'a [Model], image_path: Option<&'a Path>) -> Result<Self> {
        let mut faults = Vec::new();
        for (model, library) in soc.iter().map(Model::library).enumerate() {
            let listed = library.map(listed::read).transpose()?.unwrap_or_default();
            faults.extend(listed.into_iter().map(|listed| ModelFault { model, listed }));
        }
        Ok(Self {
            soc,
            image: Image::load(image_path)?,
            image_path,
            faults,
            timeout: None,
            stretch: None,
        })
    }

    /// Whether it has the emulated SoC, and so the faults of the catalogue.
    pub(super) fn has_ours(&self) -> bool {
        self.soc.is_empty() || self.soc.contains(&Model::BuiltIn)
    }

    /// Its models, of which one has this fault's option after the user's own.
    pub(super) fn models(&self, fault: Option<&ModelFault>) -> Vec<Model> {
        let mut models = self.soc.to_vec();
        if let Some(ModelFault { model, listed }) = fault
            && let Model::Library { options, .. } = &mut models[*model]
        {
            let comma = if options.is_empty() { "" } else { "," };
            *options = format!("{options}{comma}{}", listed.option);
        }
        models
    }
}
