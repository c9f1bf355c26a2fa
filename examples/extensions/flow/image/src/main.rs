//! The built-in suite, and the CPU half of `block_match`.

#![no_std]
#![no_main]

use firstlight_firmware::drivers::npu::Handover;
use firstlight_firmware::hal::Result;
use firstlight_firmware::register_cpu_half;

const BLOCK: i32 = 8;

register_cpu_half!(0xe407_8a3c_51b9_4f26_9c70_d815_6e2b_a9f1, choose);

/// Takes each block's cheapest displacement, and of equally cheap ones the shortest, then the first.
/// The NPU's half has verified the parameters.
fn choose(handover: Handover<'_>) -> Result<()> {
    let ([_, _, costs, mut flow], [height, width, radius, ..]) =
        (handover.buffers, handover.parameters);
    let (radius, mut index) = (i8::try_from(radius)?, 0);
    for block in 0..usize::try_from(height / BLOCK * (width / BLOCK))? {
        let mut best = (i32::MAX, 0, 0, 0);
        for dy in -radius..=radius {
            for dx in -radius..=radius {
                best = best.min((costs.get(index)?, dy.abs() + dx.abs(), dy, dx));
                index += 1;
            }
        }
        flow.set(2 * block, best.2)?;
        flow.set(2 * block + 1, best.3)?;
    }
    Ok(())
}
