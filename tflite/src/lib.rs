//! Reads a `.tflite` file, by the field numbers of LiteRT's schema. It borrows from the file, and
//! computes nothing: what an operator means is up to the importer and to the reference run.

#![no_std]
#![warn(unreachable_pub)]

extern crate alloc;

mod flat;
mod names;
mod operator;
pub mod schema;
mod signature;
mod tensor;

use alloc::vec::Vec;

use flatbuffers::InvalidFlatbuffer;
pub use flatbuffers::Vector;

use self::flat::{Table, Tables};
pub use self::operator::{Operator, Scalar};
use self::schema::{model, subgraph};
pub use self::signature::SERVING_DEFAULT;
pub use self::tensor::Tensor;

const VERSION: u32 = 3;
/// The most operators that a model may have.
pub const MAX_OPERATORS: usize = 2000;
/// The most tensors that it may have.
pub const MAX_TENSORS: usize = 10 * MAX_OPERATORS;
/// The most inputs or outputs that it, or one of its operators, may have.
pub const MAX_OPERANDS: usize = 256;

/// Why a file cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Error {
    #[error("it is no .tflite file")]
    Magic,
    #[error("its schema has version {0}, not {VERSION}")]
    Version(u32),
    #[error("it is damaged or cut short: a table, a list or a buffer does not lie inside the file")]
    Bounds,
    #[error("it is damaged or cut short: there is no {0} {1}")]
    Missing(&'static str, u32),
    #[error("it is too large: the limits are {MAX_OPERATORS} operators and {MAX_TENSORS} tensors")]
    Size,
    #[error("its signature names tensor {0}, which is no {1} of the signature's subgraph")]
    Signature(u32, &'static str),
}

impl From<InvalidFlatbuffer> for Error {
    fn from(_: InvalidFlatbuffer) -> Self {
        Self::Bounds
    }
}

type Result<T> = core::result::Result<T, Error>;

/// The subgraph of a file that is to run: that of the signature [`SERVING_DEFAULT`], or of the only
/// signature, or else the first.
pub struct Model<'a> {
    /// The names of all the file's signatures.
    pub signatures: Vec<&'a str>,
    /// The one that this is, if it is any.
    pub signature: Option<&'a str>,
    /// Its tensors.
    pub tensors: Vec<Tensor<'a>>,
    /// In the order that they run.
    pub operators: Vec<Operator<'a>>,
    /// The numbers of its input tensors.
    pub inputs: Vector<'a, i32>,
    /// The numbers of its output tensors.
    pub outputs: Vector<'a, i32>,
}

fn entry<'a>(tables: Tables<'a>, index: u32, what: &'static str) -> Result<Table<'a>> {
    let is_there = (index as usize) < tables.len();
    is_there.then(|| tables.get(index as usize)).ok_or(Error::Missing(what, index))
}

impl<'a> Model<'a> {
    /// Reads a whole file.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if bytes.get(4..8) != Some(b"TFL3") {
            return Err(Error::Magic);
        }
        let root = Table::root(bytes)?;
        match root.number(model::VERSION)? {
            VERSION => {}
            other => return Err(Error::Version(other)),
        }
        let signatures = signature::all(root.vector(model::SIGNATURE_DEFS)?)?;
        let chosen = signature::choose(&signatures);
        let graph =
            entry(root.vector(model::SUBGRAPHS)?, chosen.map_or(0, |it| it.subgraph), "subgraph")?;
        let (tensors, operators): (Tables<'a>, Tables<'a>) =
            (graph.vector(subgraph::TENSORS)?, graph.vector(subgraph::OPERATORS)?);
        if tensors.len() > MAX_TENSORS || operators.len() > MAX_OPERATORS {
            return Err(Error::Size);
        }
        let (inputs, outputs) = (graph.vector(subgraph::INPUTS)?, graph.vector(subgraph::OUTPUTS)?);
        chosen.map_or(Ok(()), |it| it.check(inputs, outputs))?;
        let (codes, buffers) = (root.vector(model::OPERATOR_CODES)?, root.vector(model::BUFFERS)?);
        let tensors = tensors.iter().map(|table| Tensor::parse(table, buffers, bytes));
        let operators = operators.iter().map(|table| Operator::parse(table, codes));
        Ok(Self {
            signature: chosen.map(|it| it.name),
            signatures: signatures.iter().map(|it| it.name).collect(),
            tensors: tensors.collect::<Result<_>>()?,
            operators: operators.collect::<Result<_>>()?,
            inputs,
            outputs,
        })
    }
}
