//! The compiler's limits, and why it refuses an operator or a model.

use firstlight_hsi::instruction::OutOfRange;

/// The most that one tensor of a model may have, and the most that those in DDR may have at a time.
pub const MAX_TENSOR_BYTES: u32 = 128 << 20;
/// The most that a model's instructions and constants may have together.
pub const MAX_MODEL_BYTES: usize = 48 << 20;
/// The most instructions that one node may take.
pub(crate) const MAX_INSTRUCTIONS: u32 = 1_000_000;

/// How much the compiler may produce, which bounds the memory that it takes.
#[derive(Clone, Copy)]
pub struct Budget {
    /// The bytes of a model's instructions and constants together.
    pub model_bytes: usize,
    /// The nodes of a model, each of which has its steps in the plan.
    pub nodes: usize,
    /// The instructions of one node.
    pub node_instructions: usize,
}

impl Budget {
    /// The compiler's own limits, which are those that its errors state.
    pub const FULL: Self = Self {
        model_bytes: MAX_MODEL_BYTES,
        nodes: usize::MAX,
        node_instructions: MAX_INSTRUCTIONS as usize,
    };
}

/// Why an operator cannot be compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Error {
    #[error("a size, stride or dilation is 0, or a window is larger than the padded input")]
    Empty,
    #[error("the padding is as wide as a whole window, or wider than 255")]
    Padding,
    #[error("a pool has no dilation")]
    Dilation,
    #[error("a tensor has 4 GiB or more")]
    Tensor,
    #[error(
        "one window covers more than 65,535 places, or more than a sixteenth of the NPU's SRAM"
    )]
    Window,
    #[error("the program would have more than a million instructions")]
    Length,
    #[error(transparent)]
    Operand(#[from] OutOfRange),
}

/// Why a model cannot be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum ModelError {
    #[error("layer {layer}: {error}")]
    Layer { layer: usize, error: Error },
    #[error("it is too large: its tensors need more than {} MiB of DDR at once", MAX_TENSOR_BYTES >> 20)]
    Arena,
    #[error("it is too large: its weights and instructions have more than {} MiB", MAX_MODEL_BYTES >> 20)]
    Size,
}
