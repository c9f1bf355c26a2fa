//! Which of the compiler's operators a test ran: `# info TEST operator: NAME`, once for each.

use core::fmt;

const PREFIX: &str = "operator: ";

/// A kind of operator, as the log names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`name` says what each is")]
pub enum OperatorKind {
    GemmInt8,
    GemmRelu,
    GemmInt32,
    Convolution,
    Depthwise,
    Add,
    MaxPool,
    AveragePool,
    Lookup,
    ToBlocks,
    FromBlocks,
}

impl OperatorKind {
    /// Every kind, in the order that reports list them.
    pub const ALL: [Self; 11] = [
        Self::GemmInt8,
        Self::GemmRelu,
        Self::GemmInt32,
        Self::Convolution,
        Self::Depthwise,
        Self::Add,
        Self::MaxPool,
        Self::AveragePool,
        Self::Lookup,
        Self::ToBlocks,
        Self::FromBlocks,
    ];

    /// Its name in the log and in reports. Stored logs have these names, so they do not change.
    pub fn name(self) -> &'static str {
        match self {
            Self::GemmInt8 => "GEMM, with bias and requantisation",
            Self::GemmRelu => "GEMM, with ReLU",
            Self::GemmInt32 => "GEMM, with INT32 results",
            Self::Convolution => "Convolution",
            Self::Depthwise => "Depthwise convolution",
            Self::Add => "Add",
            Self::MaxPool => "Max pooling",
            Self::AveragePool => "Average pooling",
            Self::Lookup => "Table look-up",
            Self::ToBlocks => "NHWC to channel blocks",
            Self::FromBlocks => "Channel blocks to NHWC",
        }
    }

    /// The text of the `# info` line by which a test says that it runs this kind.
    pub fn info(self) -> impl fmt::Display {
        fmt::from_fn(move |f| write!(f, "{PREFIX}{}", self.name()))
    }

    /// The kind that the text of an `# info` line names. Any other text gives `None`.
    pub fn from_info(text: &str) -> Option<Self> {
        let name = text.strip_prefix(PREFIX)?;
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}
