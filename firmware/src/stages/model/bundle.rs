//! Finds the model and its data among a bundle's sections.

use core::fmt::Display;

use firstlight_compiler::graph::Graph;
use firstlight_protocol::bundle::{self, ModelData, ModelTest, Payload, Programs, Section};

use crate::Stop;
use crate::cause::compute::BadBundle;

pub(super) enum Model<'a> {
    /// Compiled by the host, for our NPU.
    Programs(Programs<'a>),
    /// For any board.
    Graph(Graph<'a>),
}

pub(super) struct Bundle<'a> {
    pub model: Model<'a>,
    pub data: ModelData<'a>,
    /// The CRC-32 of each output, or nothing.
    pub checksums: &'a [u8],
}

pub(super) fn unusable(reason: impl Display) -> Stop {
    BadBundle { reason: &reason }.into()
}

impl<'a> Bundle<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, Stop> {
        let mut sections = bundle::read(bytes).map_err(unusable)?;
        let decoded = match sections.next() {
            Some(Section::Model(bytes)) => ModelTest::decode(bytes)
                .map(|ModelTest { model, data }| (Model::Programs(model), data)),
            Some(Section::Graph(bytes)) => ModelTest::<bundle::graph::Graph<'_>>::decode(bytes)
                .map(|ModelTest { model, data }| (Model::Graph(model.into()), data)),
            _ => return Err(unusable("the bundle has no model")),
        };
        let (model, data) = decoded.map_err(|why| {
            unusable(format_args!("the bundle's model is not for this firmware: {why}"))
        })?;
        let checksums = if let Some(Section::Checksums(it)) = sections.next() { it } else { &[] };
        Ok(Self { model, data, checksums })
    }
}
