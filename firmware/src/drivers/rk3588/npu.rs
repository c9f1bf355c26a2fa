//! The NPU as an accelerator. It does not switch itself on: the first tests of the `npu` stage do that,
//! a step at a time.

use firstlight_rk3588_task as task;

use super::job::Job;
use super::npu_core::{Core, numbers_in};
use crate::cause::rk3588::OnNpuCore;
use crate::hal::prelude::*;

/// In the mainline tree, and in the vendor's.
pub(crate) const COMPATIBLE: [&str; 2] = ["rockchip,rk3588-rknn-core", "rockchip,rk3588-rknpu"];

pub(crate) struct Npu {
    /// Those of its node. If there are several, they take turns.
    pub cores: Vec<Core>,
    jobs: usize,
}

register_driver!(&COMPATIBLE, Role::Matmul(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn MatmulEngine>> {
    let numbers = numbers_in(device.node).into_iter().enumerate();
    let cores = numbers.map(|(place, number)| Core::new(device, number, place));
    let cores = cores.collect::<Result<Vec<_>>>()?;
    if cores.is_empty() {
        return Err(device.lacks("reg").into());
    }
    Ok(Box::new(Npu { cores, jobs: 0 }))
}

/// Says on which core something went wrong.
pub(crate) fn on_core<T>(npu_core: usize, result: Result<T>) -> Result<T> {
    result.map_err(|why| match why.is::<Unsupported>() {
        true => why,
        false => OnNpuCore { npu_core, cause: &why }.into(),
    })
}

impl Core {
    /// The product of the rows of A and of B.
    pub(crate) fn multiply(
        &self,
        shape: Shape,
        a: &[i8],
        b: &[i8],
        listener: Option<&Listener>,
    ) -> Result<Vec<i32>> {
        if !task::takes(shape) {
            return Err(Unsupported("the NPU takes no job of that shape").into());
        }
        self.in_heap(shape, |space| {
            let mut job = Job::new(space, shape, a, b);
            self.run(&mut job, listener)?;
            job.results()
        })
    }

    fn multiply_loans(
        &self,
        shape: Shape,
        [a, b, mut c]: [Loan<'_>; 3],
        listener: Option<&Listener>,
    ) -> Result<JobCounts> {
        check_loans(shape, &a, &b, &c)?;
        let (a, b) = a.contents().zip(b.contents()).ok_or("an operand is lent for writing")?;
        c.store(&on_core(self.number, self.multiply(shape, a, b, listener))?);
        // The NPU has no counters that are safe to read.
        let [a_bytes, b_bytes, sums] = shape.spans(shape.dense());
        let ddr_bytes = (a_bytes + b_bytes + sums * size_of::<i32>()) as u64;
        Ok(JobCounts { macs: shape.macs() as u64, ddr_bytes, ..JobCounts::default() })
    }
}

impl MatmulEngine for Npu {
    fn multiply(
        &mut self,
        shape: Shape,
        a: Loan<'_>,
        b: Loan<'_>,
        c: Loan<'_>,
    ) -> Result<JobCounts> {
        self.jobs += 1;
        self.cores[(self.jobs - 1) % self.cores.len()].multiply_loans(shape, [a, b, c], None)
    }

    fn multiply_with_interrupt(
        &mut self,
        shape: Shape,
        a: Loan<'_>,
        b: Loan<'_>,
        c: Loan<'_>,
    ) -> Result<JobCounts> {
        let core = &self.cores[0];
        let listener = Listener::new(core.interrupt.ok_or(Unsupported("it has no interrupt"))?)?;
        core.multiply_loans(shape, [a, b, c], Some(&listener))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            max: task::MAX,
            multiple_of: task::MULTIPLE_OF,
            max_macs: task::MAX.macs(),
            copies_operands: true,
            ..Capabilities::DEFAULT
        }
    }

    /// A MAC has a channel and a kernel, and no row of C. `npu.rk3588_macs` names it.
    fn tile(&self) -> Option<usize> {
        None
    }

    fn stop(&mut self) {
        // A core that could not be stopped is not idle, which the harness reports.
        self.cores.iter().for_each(|core| _ = core.stop());
    }

    fn is_idle(&self) -> bool {
        self.cores.iter().all(Core::is_idle)
    }
}
