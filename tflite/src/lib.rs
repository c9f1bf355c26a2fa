//! Reads a `.tflite` file, by the field numbers of LiteRT's schema. It borrows from the file, and
//! computes nothing: what an operator means is up to the importer and to the reference run.

#![no_std]
#![warn(unreachable_pub)]

extern crate alloc;

mod cut;
mod flat;
mod names;
mod operator;
pub mod schema;
mod sigmoid;
mod signature;
mod tensor;
mod variables;

use alloc::vec::Vec;

use flatbuffers::InvalidFlatbuffer;
pub use flatbuffers::Vector;

use self::flat::{Table, Tables};
pub use self::operator::{Operator, Scalar};
use self::schema::{model, subgraph};
pub use self::sigmoid::SIGMOID_TABLE;
pub use self::signature::SERVING_DEFAULT;
pub use self::tensor::Tensor;
pub use self::variables::Variables;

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
    #[error("its CALL_ONCE does more than assign constants to variables")]
    Initialiser,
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
    pub inputs: Vec<i32>,
    /// The shape of each of those. It is the file's, until the caller sets a free length.
    pub input_shapes: Vec<Vec<i32>>,
    /// The numbers of its output tensors.
    pub outputs: Vec<i32>,
    /// Its resource variables.
    pub variables: Variables<'a>,
}

fn entry<'a>(tables: Tables<'a>, index: u32, what: &'static str) -> Result<Table<'a>> {
    let is_there = (index as usize) < tables.len();
    is_there.then(|| tables.get(index as usize)).ok_or(Error::Missing(what, index))
}

/// The tensors and the operators of one subgraph.
struct Subgraph<'a> {
    table: Table<'a>,
    tensors: Vec<Tensor<'a>>,
    operators: Vec<Operator<'a>>,
}

impl<'a> Subgraph<'a> {
    fn parse(root: Table<'a>, number: u32, file: &'a [u8]) -> Result<Self> {
        let table = entry(root.vector(model::SUBGRAPHS)?, number, "subgraph")?;
        let (tensors, operators): (Tables<'a>, Tables<'a>) =
            (table.vector(subgraph::TENSORS)?, table.vector(subgraph::OPERATORS)?);
        if tensors.len() > MAX_TENSORS || operators.len() > MAX_OPERATORS {
            return Err(Error::Size);
        }
        let (codes, buffers) = (root.vector(model::OPERATOR_CODES)?, root.vector(model::BUFFERS)?);
        let tensors = tensors.iter().map(|table| Tensor::parse(table, buffers, file));
        let operators = operators.iter().map(|table| Operator::parse(table, codes));
        Ok(Self {
            table,
            tensors: tensors.collect::<Result<_>>()?,
            operators: operators.collect::<Result<_>>()?,
        })
    }
}

/// A list, as far as it takes to see that it is too long.
fn listed(list: Vector<'_, i32>) -> Vec<i32> {
    list.iter().take(MAX_OPERANDS + 1).collect()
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
        let graph = Subgraph::parse(root, chosen.map_or(0, |it| it.subgraph), bytes)?;
        let (inputs, outputs) =
            (graph.table.vector(subgraph::INPUTS)?, graph.table.vector(subgraph::OUTPUTS)?);
        chosen.map_or(Ok(()), |it| it.check(inputs, outputs))?;
        let shape_of = |&input: &i32| {
            let tensor = usize::try_from(input).ok().and_then(|it| graph.tensors.get(it));
            tensor.map_or(Vec::new(), |it| listed(it.shape))
        };
        Ok(Self {
            signature: chosen.map(|it| it.name),
            signatures: signatures.iter().map(|it| it.name).collect(),
            variables: Variables::of(&graph, |number| Subgraph::parse(root, number, bytes))?,
            input_shapes: listed(inputs).iter().map(shape_of).collect(),
            inputs: listed(inputs),
            outputs: listed(outputs),
            tensors: graph.tensors,
            operators: graph.operators,
        })
    }
}
