//! An accelerator with awkward limits, whose driver multiplies on the CPU. Its node's `defect` is 1
//! for a wrong cell, 2 for jobs that never end, and 3 for a device that does not come up.

use core::{ptr, slice};

use firstlight_firmware::hal::prelude::*;
use firstlight_firmware::hal::{Capabilities, Overflow};
use firstlight_firmware::kernels::{self, Product};

const TILE: usize = 4;
const CAPABILITIES: Capabilities = Capabilities {
    max: Shape { m: 100, n: 200, k: 1 << 14 },
    multiple_of: Shape { m: TILE, n: TILE, k: 2 },
    accumulator_bits: 24,
    overflow: Overflow::Wraps,
    ..Capabilities::DEFAULT
};

struct Software {
    node: Device<'static>,
    defect: u32,
}

register_driver!(&["test,software-matmul"], Role::Matmul(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn MatmulEngine>> {
    let defect = device.node.cells("defect").next().unwrap_or(0);
    ensure!(defect != 3, "its ID reads 0");
    Ok(Box::new(Software { node: device.node.clone(), defect }))
}

impl MatmulEngine for Software {
    fn multiply(&mut self, shape: Shape, a: Loan, b: Loan, c: Loan) -> Result<JobCounts> {
        let Shape { m, n, k } = shape;
        ensure!(
            CAPABILITIES.takes(shape) && CAPABILITIES.padded(shape) == shape,
            "no job is {shape}"
        );
        ensure!([a.bytes(), b.bytes(), c.bytes()] == [m * k, k * n, 4 * m * n], "wrong sizes");
        ensure!(self.defect != 2, "the job never ended");
        let address =
            |loan: &Loan| -> Result<usize> { Ok(loan.address_for(&self.node)?.0.try_into()?) };
        // SAFETY: the buffers are on loan, have these sizes, and are at the same address for the CPU.
        let (a, b, c): (_, _, &mut [i32]) = unsafe {
            (
                slice::from_raw_parts(ptr::with_exposed_provenance(address(&a)?), m * k),
                slice::from_raw_parts(ptr::with_exposed_provenance(address(&b)?), k * n),
                slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address(&c)?), m * n),
            )
        };
        kernels::best().multiply(Product::dense(shape, a, b, c)?)?;
        for (index, sum) in c.iter_mut().enumerate() {
            let is_bad = self.defect == 1 && (index / n % TILE, index % n % TILE) == (1, 2);
            *sum = (*sum << 8 >> 8) ^ if is_bad { 1 << 12 } else { 0 };
        }
        // The end of the loan discards what is only in the cache.
        firstlight_boot::cache::clean(c.as_ptr().addr()..c.as_ptr_range().end.addr());
        let (macs, peak_macs) = (shape.macs() as u64, (TILE * TILE) as u64);
        Ok(JobCounts { cycles: macs / peak_macs, macs, peak_macs, ..JobCounts::default() })
    }

    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    fn tile(&self) -> Option<usize> {
        Some(TILE)
    }

    fn stop(&mut self) {}
}
