//! Keeps every core multiplying, and checks each result. A core that is wrong only when it is hot, or
//! when the supply sags under load, shows here.

use alloc::sync::Arc;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use firstlight_gemm::compare;
use firstlight_protocol::selects;

use crate::cause::compute::{KernelWrongUnderLoad, Mismatch};
use crate::kernels::trials::POISON;
use crate::kernels::{Kernel, Product, Shape};
use crate::stages::skip_unless_all_cores;
use crate::time::{Duration, Instant};
use crate::{Context, Outcome, cores, pmu};

const TIME_FOR_A_ROUND: Duration = Duration::from_secs(2);
/// How often each kernel but the best one runs.
const ROUNDS_FOR_A_TURN: usize = 64;
/// The longest that the log stays silent.
pub(super) const PROGRESS: Duration = Duration::from_secs(3);

/// How long a test of sustained load runs. The `duration` option counts only if `only` chooses it.
pub(super) fn duration(t: &Context<'_>) -> Duration {
    let options = t.options();
    let is_chosen = options.only.iter().any(|glob| selects(glob, t.name()));
    match (options.duration.filter(|_| is_chosen), options.full) {
        (Some(seconds), _) => Duration::from_secs(seconds.into()),
        // An emulator takes minutes over a second, and does not get hot.
        (None, true) if pmu::is_emulated() => Duration::from_millis(50),
        (None, true) => Duration::from_secs(30),
        (None, false) => Duration::ZERO,
    }
}

/// A product, and the kernels that take turns at it.
#[expect(missing_docs, reason = "they are the terms of C = A B")]
pub struct Load {
    pub kernels: &'static [Kernel],
    pub shape: Shape,
    pub a: Vec<i8>,
    pub b: Vec<i8>,
    pub expected: Vec<i32>,
}

/// What one core has done.
#[derive(Default)]
struct Tally {
    products: u64,
    wrong: u64,
    first_wrong: Option<WrongProduct>,
}

struct WrongProduct {
    /// Its number on its core, from 1.
    product: u64,
    kernel: &'static str,
    mismatch: Mismatch,
}

impl Load {
    /// One product by each kernel that this core has. After the first round the last of them works
    /// the core hardest, and the others have only an occasional turn.
    fn round(&self, number: usize, tally: &mut Tally) {
        let usable = Vec::from_iter(self.kernels.iter().filter(|it| (it.usable)().is_ok()));
        let mut c = vec![POISON; self.expected.len()];
        for (index, kernel) in usable.iter().enumerate() {
            let has_turn = number == 0 || index == number % ROUNDS_FOR_A_TURN;
            if !has_turn && index + 1 != usable.len() {
                continue;
            }
            c.fill(POISON);
            let product = Product::dense(self.shape, &self.a, &self.b, &mut c);
            (kernel.run)(product.expect("the operands of a load have its shape"));
            tally.products += 1;
            if let Err(mismatch) = compare(&c, &self.expected, self.shape.n, None) {
                tally.wrong += 1;
                let (kernel, product) = (kernel.name, tally.products);
                tally.first_wrong.get_or_insert(WrongProduct { product, kernel, mismatch });
            }
        }
    }
}

/// Runs the load on every core for `duration`, and for at least one round. Logs what each core did.
/// If a core cannot be started, the test is skipped.
pub fn run(t: &Context<'_>, load: Load, duration: Duration) -> Outcome {
    let shared = Arc::new((load, AtomicBool::new(false)));
    let mut helpers = Vec::new();
    for core in cores::others() {
        let shared = Arc::clone(&shared);
        t.allow(TIME_FOR_A_ROUND);
        let work = move || {
            let ((load, over), mut tally) = (&*shared, Tally::default());
            for number in 0.. {
                load.round(number, &mut tally);
                if over.load(Relaxed) || cores::recalled() {
                    break;
                }
                cores::give_way();
            }
            tally
        };
        match core.spawn(work) {
            Ok(running) => helpers.push((core.number, running)),
            Err(why) => t.info(format_args!("left out: {why}")),
        }
    }

    let ((load, over), mut own, mut hottest) = (&*shared, Tally::default(), None);
    let (start, end) = (Instant::now(), Instant::after(duration));
    let mut next_progress = Instant::after(PROGRESS);
    for number in 0.. {
        t.allow(TIME_FOR_A_ROUND);
        load.round(number, &mut own);
        let now = Instant::now();
        if now >= next_progress.min(end) && !duration.is_zero() {
            let reading = t.power().and_then(|mut power| power.temperature());
            hottest = hottest.max(reading.ok().map(|it| it.celsius));
            t.progress(format_args!(
                "{}, {} products, {} wrong, on this core",
                crate::stages::soak::share(start, duration),
                own.products,
                own.wrong
            ));
            next_progress = Instant::after(PROGRESS);
        }
        if now >= end {
            break;
        }
        cores::give_way();
    }
    over.store(true, Relaxed);

    let (mut products, mut wrong) = (0, 0);
    let mut report = |core: usize, tally: Tally| {
        t.metric(&format!("core{core}_products"), tally.products, "");
        if let Some(WrongProduct { product, kernel, mismatch }) = tally.first_wrong {
            let Tally { products, wrong: wrong_products, .. } = tally;
            t.report(KernelWrongUnderLoad {
                core,
                wrong_products,
                products,
                product,
                kernel,
                mismatch,
            });
        }
        (products, wrong) = (products + tally.products, wrong + tally.wrong);
    };
    report(cores::boot_number(), own);
    let count = 1 + helpers.len();
    for (core, running) in helpers {
        t.allow(2 * TIME_FOR_A_ROUND);
        match running.join(TIME_FOR_A_ROUND) {
            Ok(tally) => report(core, tally),
            Err(why) => t.report(why),
        }
    }
    t.metric("products", products, "");
    t.metric("wrong_products", wrong, "");
    t.metric("duration", start.elapsed_nanos() / 1_000_000, "ms");
    hottest.inspect(|&celsius| t.metric("hottest", celsius, "C"));
    skip_unless_all_cores(t, count)
}
