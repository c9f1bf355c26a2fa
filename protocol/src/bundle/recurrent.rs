//! Layers that keep a state from one input to the next. A model's state starts as zeros, and these
//! layers keep INT16 numbers in it, less their zero points.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::Multiplier;

/// An LSTM on INT8 inputs, with a cell state of INT16. Its inputs are:
///
/// 1. The INT32 products of the input and each gate's weights, a row for each step of each sequence.
/// 2. The gates' recurrent weights.
/// 3. Five INT32 for each cell of each gate: the biases of those two products, the peephole's
///    weight, and the weight and the bias of layer normalisation.
/// 4. With a projection, its weights and its INT32 biases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lstm {
    /// How many sequences there are.
    pub batch: u32,
    /// Whether the rows of one step are together, and not those of one sequence.
    pub time_major: bool,
    /// The forget, cell and output gates, and the input gate unless that is 1 less the forget gate.
    pub gates: Vec<Gate>,
    /// The cell state's scale is 2 to this power.
    pub cell_exponent: i32,
    /// The largest magnitude of the cell state, or 0 for no limit.
    pub cell_clip: i32,
    /// Scales the product of the output gate and the cell state's tanh.
    pub hidden: Multiplier,
    /// The zero point of that.
    pub hidden_zero: i32,
    /// Scales the projection's sums, if there is one.
    pub projection: Option<Multiplier>,
    /// The largest magnitude of the projection, or 0 for no limit.
    pub projection_clip: i32,
    /// The zero point of the output as it is fed back.
    pub output_zero: i32,
    /// Where the last output and the cell state are in the model's state.
    pub offset: u32,
}

/// The factors of one gate of an LSTM.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// For the input's product.
    pub input: Multiplier,
    /// For the last output's product.
    pub recurrent: Multiplier,
    /// For the peephole's product.
    pub peephole: Multiplier,
    /// For layer normalisation, with the variance that stands in for one below 1.
    pub normalisation: Option<(Multiplier, i32)>,
}

/// A filter over the latest features. Its inputs are the INT32 products of the input and the
/// features' weights, their biases, the weights over time, and the units' biases.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Svdf {
    /// Scales a product to a feature.
    pub feature: Multiplier,
    /// The features' zero point. They have the type of the weights over time.
    pub feature_zero: i32,
    /// Scales a unit's sum.
    pub output: Multiplier,
    /// Where the latest features are in the model's state.
    pub offset: u32,
}
