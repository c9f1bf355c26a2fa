//! Adds tensors and nodes to the graph.

use anyhow::{Result, anyhow, ensure};
use firstlight_compiler::MAX_MODEL_BYTES;
use firstlight_compiler::graph::{Data, Node, Op, Source, Tensor};
use firstlight_cpu_layers::{self as cpu_layers, Cpu, Input, Interpreter, Output, Workspace};
use firstlight_protocol::bundle::{CpuOp, ElementType, TensorType, Walk};

use super::importer::{Derived, Importer, as_stored, checked, flipped};

/// The most that the importer may make of tables and of constants that it has computed.
const MAX_STORED: usize = 3 * MAX_MODEL_BYTES;

/// Computes a node that is no convolution, on this computer.
pub(super) fn evaluate(op: &Op<'_>, inputs: &[Input<'_>], ty: &TensorType) -> Result<Vec<u8>> {
    let mut bytes = vec![0; ty.bytes() as usize];
    let mut interpreter = Interpreter {
        workspace: Workspace { weights: &mut [], patches: &mut [], sums: &mut [] },
        cpu: Cpu {
            multiply: &mut |_| Err("it multiplies two constants".into()),
            state: &mut Vec::new(),
        },
        compute: cpu_layers::any,
    };
    interpreter
        .run(op, inputs, Output::new(ty, &mut bytes, &|| ()))
        .map_err(|why| anyhow!("{why}"))?;
    Ok(bytes)
}

/// One axis of a walk over a tensor: how many places it has, and the elements from one to the next.
pub(super) type Step = (u32, i64);

/// The walk that goes through a tensor of this shape in order.
pub(super) fn steps(shape: &[u32]) -> Vec<Step> {
    let stride = |axis: usize| shape[axis + 1..].iter().copied().map(i64::from).product();
    (0..shape.len()).map(|axis| (shape[axis], stride(axis))).collect()
}

impl<'a> Importer<'a> {
    /// Keeps bytes for as long as the graph.
    pub(super) fn keep(&mut self, bytes: Vec<u8>) -> Result<&'a [u8]> {
        self.stored += bytes.len();
        ensure!(
            self.stored <= MAX_STORED,
            "it is too large: its constants come to more than {} MiB",
            MAX_STORED >> 20
        );
        Ok(self.store.alloc(bytes))
    }

    /// A tensor that only the compiler knows of.
    pub(super) fn temporary(&mut self, ty: TensorType) -> usize {
        self.graph.tensors.push(Tensor { name: "", ty, source: None });
        self.graph.tensors.len() - 1
    }

    /// One with the type and the scale of another.
    pub(super) fn temporary_like(
        &mut self,
        other: usize,
        shape: &[impl Into<i64> + Copy],
    ) -> Result<usize> {
        let shape = checked(shape.iter().copied(), self.ty(other).element)?;
        Ok(self.temporary(TensorType { shape, ..*self.ty(other) }))
    }

    /// Makes a tensor the constant with these integers.
    pub(super) fn fill(
        &mut self,
        tensor: usize,
        values: impl IntoIterator<Item = i64>,
    ) -> Result<()> {
        let ty = self.ty(tensor);
        let mut bytes = vec![0; ty.bytes() as usize];
        values
            .into_iter()
            .enumerate()
            .for_each(|(at, value)| ty.element.put(&mut bytes, at, value));
        self.graph.tensors[tensor].source = Some(Source::Constant(self.keep(bytes)?));
        Ok(())
    }

    /// A new constant: a list of integers, or a matrix with rows of this length.
    pub(super) fn constant(
        &mut self,
        element: ElementType,
        values: &[i64],
        row: usize,
    ) -> Result<usize> {
        let shape = [i64::try_from(values.len() / row)?, row.try_into()?];
        let tensor = self.temporary(TensorType::unquantised(element, checked(shape, element)?));
        self.fill(tensor, values.iter().copied()).map(|()| tensor)
    }

    /// Adds a node, or computes its output now if its inputs are constants.
    pub(super) fn push(&mut self, op: Op<'a>, inputs: &[usize], output: usize) -> Result<()> {
        let known = inputs
            .iter()
            .map(|&it| Some(Input { bytes: self.graph.tensors[it].constant()?, ty: self.ty(it) }));
        let can_wait = self.graph.outputs.contains(&output)
            || self.stored + self.ty(output).bytes() as usize > MAX_STORED / 2;
        let bytes = match (known.collect::<Option<Vec<_>>>(), &op) {
            (Some(_), Op::Reshape) => self.graph.tensors[inputs[0]].constant(),
            (_, Op::Cpu(op)) if op.has_state() => None,
            (None, _) | (_, Op::Conv(_) | Op::Cpu(CpuOp::BatchMatmul { .. })) => None,
            _ if can_wait => None,
            (Some(known), _) => Some(self.keep(evaluate(&op, &known, self.ty(output))?)?),
        };
        self.graph.tensors[output].source = bytes.map(Source::Constant);
        if bytes.is_none() {
            let layer = self.graph.layers.len() - 1;
            self.graph.nodes.push(Node { layer, op, inputs: inputs.to_vec(), output });
        }
        Ok(())
    }

    /// Gives the layer its output, and turns the twins that it wrote into the model's outputs.
    pub(super) fn end_layer(&mut self) -> Result<()> {
        for (place, output) in self.operator.outputs.iter().enumerate() {
            let output = self.existing(Some(output))?;
            if let Some(&twin) = self.twins.get(&output) {
                self.look_up(twin, flipped(0..=u8::MAX), output)?;
            }
            let Tensor { source, .. } = &self.graph.tensors[output];
            if place == 0 && source.is_none() && self.model.tensors[output].kind != "resource" {
                self.graph.layers.last_mut().expect("it is in a layer").output = Some(output);
            }
        }
        Ok(())
    }

    /// The tensor, or its twin if it is a `uint8` input or output of the model.
    pub(super) fn signed(&mut self, tensor: usize) -> Result<usize> {
        if self.ty(tensor).element == ElementType::Uint8 && !self.twins.contains_key(&tensor) {
            let twin = self.temporary(as_stored(self.ty(tensor), ElementType::Uint8Less128));
            self.twins.insert(tensor, twin);
            self.look_up(tensor, flipped(0..=u8::MAX), twin)?;
        }
        Ok(self.twins.get(&tensor).copied().unwrap_or(tensor))
    }

    /// The earliest tensor that an 8-bit one is a function of. That may be itself.
    pub(super) fn derivation(&self, tensor: usize) -> Derived {
        let itself = || Derived { from: tensor, table: (0..=u8::MAX).collect() };
        self.derived.get(&tensor).cloned().unwrap_or_else(itself)
    }

    /// Replaces each byte by its entry in a table.
    pub(super) fn look_up(&mut self, input: usize, table: Vec<u8>, output: usize) -> Result<()> {
        let Derived { from, table: earlier } = self.derivation(input);
        let composed = earlier.iter().map(|&byte| table[usize::from(byte)]).collect();
        self.derived.insert(output, Derived { from, table: composed });
        if table.iter().copied().eq(0..=u8::MAX) && !self.graph.outputs.contains(&output) {
            return self.push(Op::Reshape, &[input], output);
        }
        self.push(Op::Lookup(Source::Constant(Data(table.into()))), &[input], output)
    }

    /// The same bytes as another type.
    pub(super) fn view(&mut self, tensor: usize, ty: TensorType) -> Result<usize> {
        if *self.ty(tensor) == ty {
            return Ok(tensor);
        }
        let view = self.temporary(ty);
        self.push(Op::Reshape, &[tensor], view).map(|()| view)
    }

    /// The same elements in another shape.
    pub(super) fn reshaped(&mut self, tensor: usize, shape: Vec<u32>) -> Result<usize> {
        self.view(tensor, TensorType { shape, ..*self.ty(tensor) })
    }

    /// Adds a node that only moves bytes. Wider elements go as that many more along the last axis.
    pub(super) fn push_on_bytes(
        &mut self,
        op: Op<'a>,
        inputs: &[usize],
        output: usize,
    ) -> Result<()> {
        if self.ty(output).element.bytes() == 1 {
            return self.push(op, inputs, output);
        }
        let as_bytes = |ty: &TensorType| {
            let (&last, outer) = ty.shape.split_last().unwrap_or((&1, &[]));
            TensorType::unquantised(
                ElementType::Int8,
                [outer, &[last * ty.element.bytes()]].concat(),
            )
        };
        let views = inputs.iter().map(|&input| self.view(input, as_bytes(self.ty(input))));
        let views = views.collect::<Result<Vec<_>>>()?;
        let bytes = self.temporary(as_bytes(self.ty(output)));
        self.push(op, &views, bytes)?;
        self.push(Op::Reshape, &[bytes], output)
    }

    /// Fills `output` with the elements on a walk over `input`, from the element `start` on.
    pub(super) fn copy(
        &mut self,
        input: usize,
        start: i64,
        walk: &[Step],
        output: usize,
    ) -> Result<()> {
        let lengths = Vec::from_iter(walk.iter().map(|step| step.0));
        let is_in_order = walk.iter().zip(steps(&lengths)).all(|(&a, b)| a == b || a.0 == 1);
        if is_in_order && self.ty(input).bytes() == self.ty(output).bytes() {
            return self.push(Op::Reshape, &[input], output);
        }
        let width = self.ty(input).element.bytes();
        let in_bytes = |&(length, stride): &Step| {
            i32::try_from(if length > 1 { stride * i64::from(width) } else { 0 })
        };
        let strides = walk.iter().map(in_bytes).collect::<Result<_, _>>()?;
        let mut walk = Walk { start: u32::try_from(start)? * width, lengths, strides };
        if width > 1 {
            walk.lengths.push(width);
            walk.strides.push(1);
        }
        self.push(Op::Cpu(CpuOp::Copy(walk)), &[input], output)
    }
}
