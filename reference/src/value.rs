//! The contents of a tensor, and those that outlast a run.

use alloc::borrow::Cow;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::cell::RefCell;

use firstlight_tflite::Model;

/// A tensor's contents, little-endian and row-major.
#[derive(Clone)]
pub(crate) struct Value<'a> {
    pub shape: Vec<usize>,
    pub bytes: Cow<'a, [u8]>,
}

impl Value<'_> {
    pub(crate) fn new(shape: impl Into<Vec<usize>>, bytes: impl IntoIterator<Item = u8>) -> Self {
        Self { shape: shape.into(), bytes: bytes.into_iter().collect() }
    }
}

/// What a model keeps from one run to the next.
#[derive(Default)]
pub struct State {
    /// The variable tensors of LSTMs and SVDFs, by their numbers.
    pub(crate) tensors: RefCell<BTreeMap<i32, Vec<i64>>>,
    /// The resource variables that have been assigned.
    pub(crate) variables: RefCell<BTreeMap<usize, Value<'static>>>,
}

impl State {
    /// Whether a model's runs depend on the earlier ones.
    pub fn is_needed_by(model: &Model<'_>) -> bool {
        model.tensors.iter().any(|tensor| tensor.is_variable || tensor.kind == "resource")
    }
}
