//! One measurement on every core at once.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aarch64_cpu::registers::{MIDR_EL1, Readable};

use super::{Counts, NoPmu, Pmu};
use crate::cores::{self, CoreError};
use crate::time::{Duration, Instant};

/// What one core counted.
#[derive(Clone, Debug)]
pub struct CoreCounts {
    /// Its place in the device tree's `/cpus`.
    pub core: usize,
    /// Its MIDR_EL1. Cycles and events of cores that differ in this are not alike.
    pub model: u64,
    /// When it began.
    pub start: Instant,
    /// Its counts.
    pub counts: Result<Counts, NoPmu>,
}

/// Measures `work(core)` on every core, all let go at the same moment. The boot core comes first in
/// the result. The others have `timeout` each, after the boot core has finished.
pub fn together(
    timeout: Duration,
    work: impl Fn(usize) + Clone + Send + 'static,
) -> Vec<Result<CoreCounts, CoreError>> {
    let go = Arc::new(AtomicBool::new(false));
    let on_core = move |core: usize, go: &AtomicBool| {
        let pmu = Pmu::detect();
        if core == cores::boot_number() {
            go.store(true, Relaxed);
        }
        while !go.load(Relaxed) && !cores::recalled() {
            cores::give_way();
        }
        let start = Instant::now();
        let counts = pmu.map(|pmu| pmu.measure(|| work(core)).1);
        CoreCounts { core, model: MIDR_EL1.get(), start, counts }
    };
    let others = Vec::from_iter(cores::others().iter().map(|core| {
        let (on_core, go) = (on_core.clone(), Arc::clone(&go));
        core.spawn(move || on_core(core.number, &go))
    }));
    let mut all = alloc::vec![Ok(on_core(cores::boot_number(), &go))];
    all.extend(others.into_iter().map(|running| running?.join(timeout)));
    all
}
