//! A model node by node on the CPU, with its matrix products on the accelerator if there is one.

use alloc::vec::Vec;

use firstlight_compiler::ArenaLayout;
use firstlight_compiler::graph::{Graph, Node, Op};
use firstlight_cpu_layers::{Compute, Cpu, Input, Interpreter, Output, Workspace, WorkspaceSizes};
use firstlight_protocol::bundle::ExecutionPlan;

use super::TIME;
use super::bundle::unusable;
use super::figures::{Figures, Route, on_cpu};
use super::progress::{Position, Progress};
use super::runs::{Rest, Results, Run, Runs, in_layer};
use crate::Stop;
use crate::dma::Buffer;
use crate::hal::{self, JobCounts, Unsupported};
use crate::kernels::{self, Kernel, Product};
use crate::prelude::*;
use crate::stages::accelerator::Accelerator;
use crate::time::Instant;

pub(super) fn run<'t>(
    t: &'t Context<'_>,
    graph: &Graph<'_>,
    runs: Runs<'_>,
) -> Result<(ExecutionPlan, Results<'t>), Stop> {
    let ArenaLayout { plan, offsets } =
        graph.lay_out(&runs.data.compared_layers()).map_err(unusable)?;
    let (multiplier, route) = match t.engine_node() {
        Ok(node) => {
            t.info(format_args!(
                "{} does the products of convolutions and fully connected layers, and the CPU the rest",
                node.name()
            ));
            (Multiplier::Accelerator(Accelerator::new(t)?), Route::Accelerator)
        }
        Err(_) => {
            let kernel = kernels::best();
            t.info(format_args!(
                "the board has no accelerator with a driver, so the whole model runs on the CPU, \
                 with the {} kernel",
                kernel.name
            ));
            (Multiplier::Cpu(kernel), Route::Cpu)
        }
    };
    let sizes = WorkspaceSizes::of(graph)?;
    let mut runner = Runner {
        t,
        graph,
        plan: &plan,
        offsets,
        multiplier,
        weights: t.buffer(sizes.weights)?,
        patches: t.buffer(sizes.patches)?,
        sums: t.buffer(sizes.sums)?,
        progress: Progress::new(t),
        compute: runs.compute,
    };
    let results = runs.through(t, &plan, Figures::new(&plan, route), &mut |mut run| {
        // A reshaped tensor has the same place as the original.
        let mut nodes = graph.nodes.iter().filter(|node| !matches!(node.op, Op::Reshape));
        nodes.try_for_each(|node| runner.run(node, &mut run))
    })?;
    drop(runner);
    Ok((plan, results))
}

/// What computes the products.
enum Multiplier<'t> {
    Accelerator(Accelerator<'t>),
    Cpu(Kernel),
}

impl Multiplier<'_> {
    /// Tells `working` of about how many MACs each piece has. Returns an accelerator's counts.
    fn multiply(
        &mut self,
        product: Product<'_>,
        working: &dyn Fn(usize),
    ) -> hal::Result<Option<JobCounts>> {
        let macs = product.shape().macs();
        match self {
            Self::Accelerator(accelerator) => {
                let jobs = accelerator.capabilities.blocks(product.shape()).count();
                accelerator.multiply(product, &|| working(macs / jobs)).map(Some)
            }
            Self::Cpu(kernel) => {
                working(macs);
                kernel.multiply(product)?;
                Ok(None)
            }
        }
    }
}

struct Runner<'a> {
    t: &'a Context<'a>,
    graph: &'a Graph<'a>,
    plan: &'a ExecutionPlan,
    /// Where each tensor is in the arena.
    offsets: Vec<u32>,
    multiplier: Multiplier<'a>,
    weights: Buffer<'a, i8>,
    patches: Buffer<'a, i8>,
    sums: Buffer<'a, i32>,
    progress: Progress<'a>,
    compute: Compute,
}

impl Runner<'_> {
    fn run(&mut self, node: &Node<'_>, run: &mut Run<'_, '_>) -> Outcome {
        let Self { t, graph, plan, offsets, multiplier, weights, patches, sums, progress, compute } =
            self;
        let (layer, tensors) = (node.layer, &graph.tensors);
        let range = |tensor: usize| {
            let start = offsets[tensor] as usize;
            start..start + tensors[tensor].ty.bytes() as usize
        };
        let (output, rest) = Rest::split(run.arena, range(node.output));
        let inputs = Vec::from_iter(node.inputs.iter().map(|&tensor| Input {
            ty: &tensors[tensor].ty,
            bytes: tensors[tensor].constant().unwrap_or_else(|| rest.get(range(tensor))),
        }));

        let (position, mut jobs) = (Position { run: run.number, layer }, None::<JobCounts>);
        let mut waited = 0;
        let multiply = &mut |product: Product<'_>| {
            let start = Instant::now();
            if let Some(counts) =
                multiplier.multiply(product, &|macs| progress.add_macs(position, macs))?
            {
                jobs = Some(jobs.unwrap_or_default().then(counts));
                waited += start.elapsed_nanos();
            }
            Ok(())
        };
        let mut interpreter = Interpreter {
            workspace: Workspace { weights, patches, sums },
            cpu: Cpu { multiply, state: run.state },
            compute: *compute,
        };
        t.allow(TIME);
        let still_busy = || progress.report(position);
        let compute = || {
            interpreter.run(
                &node.op,
                &inputs,
                Output::new(&tensors[node.output].ty, output, &still_busy),
            )
        };
        match on_cpu(run.figures.as_deref_mut(), layer, compute) {
            Err(why) if why.is::<Unsupported>() => return Err(why.into()),
            Err(why) => return Err(in_layer(plan, layer, &why)),
            Ok(()) => progress.add_macs(position, output.len()),
        }
        if let (Some(figures), Some(counts)) = (&mut run.figures, jobs) {
            figures.add_products(layer, counts, waited);
        }
        Ok(())
    }
}
