//! From a hand-written NPU program and NumPy's files to a bundle.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use firstlight_hsi::geometry::Misfit;
use firstlight_hsi::{Geometry, REGIONS};
use firstlight_protocol::bundle::{Bytes, ExpectedOutput, Payload, Section, TensorType};

use crate::bundle::{self, MAX_BYTES, Output, Workload};
use crate::extensions::Extensions;
use crate::programs;
use crate::tensor::{self, Array, Wanted};

const TEST: &str = "op.exec";

/// A program, and the tensors in its regions: the inputs first, and then the outputs.
pub struct Exec<'a> {
    /// The program's file, as assembly or assembled.
    pub program: &'a Path,
    /// The custom instructions that it may use.
    pub extensions: &'a Extensions,
    /// The NPU that it has to fit.
    pub npu: Geometry,
    /// A `.npy` file for each input.
    pub input: &'a [PathBuf],
    /// The outputs to write.
    pub output: &'a [Wanted],
    /// A `.npy` file for each output, with what it has to be.
    pub expect: &'a [PathBuf],
}

/// A file of `--expect`.
struct Expectation {
    /// The size of its output.
    size: u32,
    /// The bundle's section for it.
    section: Vec<u8>,
}

fn expectation(path: &Path, output: Option<&Wanted>) -> Result<Expectation> {
    Array::open(path, tensor::MAX_BYTES, |array| {
        let (element, count) = (array.npu_element()?, array.count());
        ensure!(count > 0, "it has no elements");
        let shape = match (output, &array.shapes[..]) {
            (Some(Wanted { element: wanted, shape, bytes, .. }), _) => {
                ensure!(element == *wanted, "its type is {element}, and the output's is {wanted}");
                let fits = array.bytes.len() == *bytes as usize;
                ensure!(fits, "{}, and the output's is {shape:?}", array.describe_shape());
                shape
            }
            (None, [shape]) => shape,
            (None, _) => &vec![count],
        };
        let shape = shape.iter().map(|&length| length.try_into()).collect::<Result<_, _>>()?;
        let ty = TensorType::unquantised(element, shape);
        let (size, expected) = (ty.bytes(), ExpectedOutput { ty, bytes: Bytes::new(&array.bytes) });
        let section = expected.encode().map_err(|why| anyhow!("cannot encode it: {why}"))?;
        Ok(Expectation { size, section })
    })
}

impl Exec<'_> {
    /// Reads the files, and makes the bundle.
    pub fn workload(&self) -> Result<Workload> {
        let regions = (self.input.len()..).zip(self.output);
        let outputs = regions
            .map(|(region, file)| Output { name: format!("region{region}"), file: file.clone() });
        Ok(Workload { test: TEST, bundle: self.bundle()?, outputs: outputs.collect() })
    }

    fn bundle(&self) -> Result<Vec<u8>> {
        let (written, compared) = (self.output.len(), self.expect.len());
        ensure!(
            written == compared || written == 0 || compared == 0,
            "there are {written} outputs, and --expect is given {compared} times"
        );
        ensure!(
            self.input.len() + written.max(compared) <= REGIONS,
            "the NPU has {REGIONS} regions, for inputs and outputs together"
        );
        let program = programs::load(self.program, self.extensions, self.npu)?;
        // `.unchecked` leaves SRAM to the NPU, so only a program for the default NPU is refused for that.
        let job = program.as_chunks().0;
        match self.npu.check_job(job) {
            Err(Misfit::Sram { .. }) if Geometry::DEFAULT.check_job(job).is_err() => {}
            fit => {
                fit.with_context(|| format!("{} does not fit the NPU", self.program.display()))?
            }
        }
        let inputs =
            self.input.iter().map(|path| tensor::read(path)).collect::<Result<Vec<_>>>()?;
        let expected = self.expect.iter().enumerate();
        let expected = expected.map(|(at, path)| expectation(path, self.output.get(at)));
        let expected = expected.collect::<Result<Vec<_>>>()?;
        let sizes = inputs.iter().map(Vec::len).chain(expected.iter().map(|it| it.size as usize));
        ensure!(
            sizes.sum::<usize>() <= MAX_BYTES,
            "the inputs and the expected outputs have more than {} MiB together",
            MAX_BYTES >> 20
        );
        let mut sections = vec![Section::Program(&program)];
        sections.extend(inputs.iter().map(|bytes| Section::Input(bytes)));
        for Expectation { size, section } in &expected {
            sections.extend([Section::Output(*size), Section::Expected(section)]);
        }
        sections.extend(self.output.iter().skip(compared).map(|it| Section::Output(it.bytes)));
        bundle::pack(&sections)
    }
}
