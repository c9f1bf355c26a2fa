//! Gives each tensor a place for as long as it lives: in SRAM if there is room, and otherwise in DDR.
//!
//! A tensor in SRAM lies inside a border of its zero point, as wide as its readers' padding, so a
//! convolution reads its windows where they are.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use firstlight_hsi::SRAM_BYTES;

use super::fuse::Task;
use super::{Geometry, Graph, MAX_PLAN_BYTES, MAX_TENSOR_BYTES, Op, Refusal};
use crate::program::BANK;
use crate::trial::{ARENA, CONSTANTS, GUARD, Slot};

/// Tensors have the banks from here up. Those below are the [`Emitter`](super::Emitter)'s.
const TENSORS: u32 = 8 * BANK;
/// DMA is at full speed on rows that start on a multiple of this.
const ALIGNMENT: u32 = 64;

/// Padding around a tensor in SRAM.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Border {
    pub geometry: Geometry,
    /// Lines above and below, and places to the left and right.
    pub sides: [[u32; 2]; 2],
    pub value: i32,
}

impl Border {
    /// The lines and places, with the border.
    pub fn outer(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.geometry[axis] + self.sides[axis][0] + self.sides[axis][1])
    }
}

/// Where a tensor is. It is in both memories only if it was copied to DDR to be compared.
#[derive(Clone, Copy, Default)]
pub(super) struct Home {
    /// Where its border starts, or it does.
    pub sram: Option<u32>,
    pub border: Option<Border>,
    /// A region and an offset.
    pub ddr: Option<(u32, u32)>,
}

/// What is asked of a tensor and of its reshapings.
#[derive(Clone, Default)]
struct Demand {
    /// The nodes from its writer to its last reader.
    life: Option<Range<usize>>,
    in_ddr: bool,
    /// It has to be in DDR after the last node.
    lasts: bool,
    /// The bytes to leave alone on each side of it there.
    guard: u32,
    geometries: Vec<Geometry>,
    border: Option<Border>,
}

impl Demand {
    fn touch(&mut self, node: usize, geometry: Geometry) {
        self.life.get_or_insert(node..node).end = node + 1;
        self.geometries.push(geometry);
    }

    fn widen(&mut self, wanted: Border) {
        let border = self.border.get_or_insert(wanted);
        let sides = border.sides.as_flattened_mut().iter_mut().zip(wanted.sides.as_flattened());
        sides.for_each(|(side, &wanted)| *side = wanted.max(*side));
        self.in_ddr |= border.value != wanted.value;
    }

    /// Its size in SRAM, if it can be there.
    fn on_chip(&self, bytes: u32) -> Option<u32> {
        let Some(border) = self.border else { return (!self.in_ddr).then_some(bytes) };
        let [lines, places] = border.outer();
        let agreed = self.geometries.iter().all(|&geometry| geometry == border.geometry);
        let encodable = [lines, places, border.geometry[2]].iter().all(|&length| length <= 0xffff);
        let bytes = lines.checked_mul(places)?.checked_mul(border.geometry[2])?;
        (!self.in_ddr && agreed && encodable).then_some(bytes)
    }
}

/// A memory, and who has which bytes of it during which nodes.
struct Ledger {
    size: u32,
    taken: Vec<(Range<u32>, Range<usize>)>,
}

impl Ledger {
    /// Takes the lowest place that shares no multiple of `grain` with a tensor that lives as well.
    fn take(&mut self, bytes: u32, life: &Range<usize>, grain: u32) -> Option<u32> {
        let mut at = 0;
        let meets = |other: &Range<usize>| other.start < life.end && life.start < other.end;
        for (space, _) in self.taken.iter().filter(|(_, other)| meets(other)) {
            if space.start >= at + bytes.checked_next_multiple_of(grain)?.min(self.size) {
                break;
            }
            at = at.max(space.end.next_multiple_of(grain));
        }
        let end = at.checked_add(bytes).filter(|&end| end <= self.size)?;
        let index = self.taken.partition_point(|(space, _)| space.start < at);
        self.taken.insert(index, (at..end, life.clone()));
        Some(at)
    }
}

pub(super) struct Memory {
    /// For each tensor, the one that it is a reshaping of, or itself.
    roots: Vec<usize>,
    homes: Vec<Home>,
    pub arena: u32,
    /// The constant tensors that nodes read.
    pub constants: Vec<u8>,
}

/// Appends bytes to a plan's constants, and returns where they start.
pub(super) fn append(constants: &mut Vec<u8>, bytes: &[u8]) -> u32 {
    let start = constants.len().next_multiple_of(ALIGNMENT as usize);
    constants.resize(start, 0);
    constants.extend_from_slice(bytes);
    u32::try_from(start).expect("a plan is refused long before it has 4 GiB")
}

/// Each tensor's root, and each root's demand.
fn demands(graph: &Graph<'_>, tasks: &[Task<'_>]) -> (Vec<usize>, Vec<Demand>) {
    let mut roots = Vec::from_iter(0..graph.tensors.len());
    let mut demands = vec![Demand::default(); roots.len()];
    for &input in &graph.inputs {
        demands[input] = Demand { life: Some(0..1), in_ddr: true, ..Demand::default() };
    }
    for (index, task @ Task { node, counted, .. }) in tasks.iter().enumerate() {
        if let Op::Reshape = node.op {
            roots[node.output] = roots[node.inputs[0]];
            continue;
        }
        let on_cpu = matches!(node.op, Op::Cpu(_));
        for &input in &node.inputs {
            let (demand, geometry) =
                (&mut demands[roots[input]], graph.input_geometry(node, input));
            demand.touch(index, geometry);
            demand.in_ddr |= on_cpu;
            if let Op::Filter(filter) = &node.op
                && let sides = [filter.y.padding, filter.x.padding]
                && sides != [[0; 2]; 2]
            {
                demand.widen(Border { geometry, sides, value: graph.form(input).zero });
                // There is no border between the images of a batch.
                demand.in_ddr |= filter.batch > 1;
            }
        }
        let (output, geometry) = graph.written(task);
        demands[output].touch(index, geometry);
        // Sums go straight out.
        demands[output].in_ddr |= on_cpu || !counted || graph.form(output).element.bytes() > 1;
    }
    for &output in &graph.outputs {
        // Nothing else has its bytes before it, so that they are poison until it is written.
        let demand = &mut demands[roots[output]];
        (demand.life, demand.in_ddr, demand.lasts) = (Some(0..1), true, true);
        demand.guard = GUARD;
    }
    (roots, demands)
}

impl Memory {
    pub fn plan(graph: &Graph<'_>, tasks: &[Task<'_>], is_kept: &[bool]) -> Result<Self, Refusal> {
        let (roots, mut demands) = demands(graph, tasks);
        roots.iter().zip(is_kept).for_each(|(&root, &kept)| demands[root].lasts |= kept);
        let mut order = Vec::from_iter(0..roots.len());
        order.sort_by_key(|&tensor| Reverse(graph.form(tensor).bytes()));
        let (mut homes, mut constants) = (vec![Home::default(); roots.len()], Vec::new());
        let [mut sram, mut ddr] =
            [SRAM_BYTES - TENSORS, MAX_TENSOR_BYTES].map(|size| Ledger { size, taken: Vec::new() });
        for tensor in order {
            let (demand, home) = (&demands[tensor], &mut homes[tensor]);
            let (Some(life), bytes) = (&demand.life, graph.form(tensor).bytes()) else { continue };
            if let Some(constant) = graph.tensors[tensor].constant {
                if constants.len() + constant.len() > MAX_PLAN_BYTES {
                    return Err(Refusal::Size);
                }
                home.ddr = Some((CONSTANTS, append(&mut constants, constant)));
                continue;
            }
            // In banks of its own, one engine can read it while another writes its neighbour.
            let mut take =
                |bytes| sram.take(bytes, life, BANK).or_else(|| sram.take(bytes, life, ALIGNMENT));
            home.sram = demand.on_chip(bytes).and_then(&mut take).map(|at| TENSORS + at);
            home.border = home.sram.and(demand.border);
            if home.sram.is_none() || demand.lasts {
                let life = life.start..if demand.lasts { usize::MAX } else { life.end };
                let at = ddr.take(bytes + 2 * demand.guard, &life, ALIGNMENT);
                home.ddr = Some((ARENA, at.ok_or(Refusal::Arena)? + demand.guard));
            }
        }
        let arena = ddr.taken.iter().map(|(space, _)| space.end).max().unwrap_or(0);
        Ok(Self { roots, homes, arena, constants })
    }

    pub fn home(&self, tensor: usize) -> Home {
        self.homes[self.roots[tensor]]
    }

    pub fn is_root(&self, tensor: usize) -> bool {
        self.roots[tensor] == tensor
    }

    /// Where in DDR a tensor is that the CPU uses.
    pub fn slot(&self, graph: &Graph<'_>, tensor: usize) -> Slot {
        let (region, offset) = self.home(tensor).ddr.expect("the CPU's tensors are in DDR");
        Slot { region, offset, form: graph.form(tensor).clone() }
    }
}
