//! The front end for a single operator, which `docs/operators.md` describes. It makes a graph of one
//! node, whose tensors, weights and parameters are in the NPU's regions.

pub(crate) mod convolution;

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::Geometry;
use firstlight_protocol::bundle::{ElementType, TensorType};

use self::convolution::{Convolution, Output};
use crate::codegen::Generator;
use crate::error::{Budget, Error, ModelError};
use crate::fuse::Group;
use crate::graph::ops::{Add, BLOCK, Layout, Pool};
use crate::graph::{Graph, Node, Op, Source, Tensor};
use crate::program::Program;

/// The region with an operator's input.
pub const INPUT: u32 = 0;
/// The region with its weights, its second input or its table.
pub const SECOND: u32 = 1;
/// The region for its output.
pub const OUTPUT: u32 = 2;
/// The region with the bias, multiplier and exponent of each output channel.
pub const CHANNELS: u32 = 3;

/// Something to compute. Tensors are dense, INT8, and in height, width, channel order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// A convolution, or a matrix product.
    Convolution(Convolution),
    /// The maximum or the average of each window.
    Pool(Pool),
    /// The sum of two tensors.
    Add(Add),
    /// Each of this many bytes replaced by its entry in a table of 256.
    Lookup(u32),
    /// A change of layout.
    Layout(Layout),
}

/// The lengths of what is in one region.
type Lengths = [u32; 4];

const fn flat(length: u32) -> Lengths {
    [1, 1, 1, length]
}

impl Operator {
    /// The bytes in each region, by its number.
    pub fn sizes(&self) -> Result<[u32; 4], Error> {
        let lengths = self.lengths()?;
        let size = |region: u32| {
            let element = self.element(region).bytes();
            lengths[region as usize].iter().try_fold(element, |size, &it| size.checked_mul(it))
        };
        match [INPUT, SECOND, OUTPUT, CHANNELS].map(size) {
            [Some(0), ..] | [_, _, Some(0), _] => Err(Error::Empty),
            [Some(a), Some(b), Some(c), Some(d)] => Ok([a, b, c, d]),
            _ => Err(Error::Tensor),
        }
    }

    /// Its program for the default NPU.
    pub fn compile(&self) -> Result<Program, Error> {
        self.compile_for(Geometry::DEFAULT)
    }

    /// Its program for an NPU of this geometry. The regions are the same for all.
    pub fn compile_for(&self, geometry: Geometry) -> Result<Program, Error> {
        let graph = self.graph()?;
        // A single node has no neighbour to be fused with.
        let groups = [Group::unchanged(&graph, &graph.nodes[0])];
        match Generator::new(&graph, &groups, &[], geometry, Budget::FULL, &|_, _| 0) {
            Ok(mut generator) => generator.program(0),
            Err(ModelError::Layer { error, .. }) => Err(error),
            Err(ModelError::Arena | ModelError::Size) => unreachable!("all its data is in regions"),
        }
    }

    /// The lengths of what is in each region, by its number.
    fn lengths(&self) -> Result<[Lengths; 4], Error> {
        let unused = flat(0);
        Ok(match *self {
            Self::Convolution(convolution) => convolution.lengths()?,
            Self::Pool(Pool { y, x, channels, .. }) => {
                let output = [1, y.outputs()?, x.outputs()?, channels];
                [[1, y.size, x.size, channels], unused, output, unused]
            }
            Self::Add(Add { count, .. }) => [flat(count), flat(count), flat(count), unused],
            Self::Lookup(count) => [flat(count), flat(256), flat(count), unused],
            Self::Layout(Layout { places, channels, to_blocks, .. }) => {
                let (plain, blocked) =
                    ([1, 1, places, channels], [1, channels.div_ceil(BLOCK), places, BLOCK]);
                let (input, output) = if to_blocks { (plain, blocked) } else { (blocked, plain) };
                [input, unused, output, unused]
            }
        })
    }

    fn element(&self, region: u32) -> ElementType {
        let has_sums = matches!(self, Self::Convolution(Convolution { output: Output::Sums, .. }));
        if has_sums && region == OUTPUT { ElementType::Int32 } else { ElementType::Int8 }
    }

    /// The graph whose only node it is. The output is the last of its tensors.
    fn graph(&self) -> Result<Graph<'static>, Error> {
        let lengths = self.sizes().and(self.lengths())?;
        let (op, regions): (_, &[u32]) = match *self {
            Self::Convolution(convolution) => (Op::Conv(convolution.conv()?), &[INPUT, OUTPUT]),
            Self::Pool(pool) => (Op::Pool(pool), &[INPUT, OUTPUT]),
            Self::Add(add) => (Op::Add(add), &[INPUT, SECOND, OUTPUT]),
            Self::Lookup(_) => (Op::Lookup(Source::Region(SECOND)), &[INPUT, OUTPUT]),
            Self::Layout(layout) => (Op::Layout(layout), &[INPUT, OUTPUT]),
        };
        let tensor = |&region: &u32| {
            let mut ty =
                TensorType::unquantised(self.element(region), lengths[region as usize].to_vec());
            if let Self::Convolution(convolution) = self {
                ty.zero_point = convolution.zero_point(region).into();
            }
            Tensor { name: "", ty, source: Some(Source::Region(region)) }
        };
        let (tensors, output) = (Vec::from_iter(regions.iter().map(tensor)), regions.len() - 1);
        let nodes = vec![Node { layer: 0, op, inputs: Vec::from_iter(0..output), output }];
        Ok(Graph { tensors, nodes, ..Graph::default() })
    }
}
