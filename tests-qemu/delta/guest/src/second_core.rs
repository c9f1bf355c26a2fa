//! Checks that need another core: counts for each core, and an access that never ends.

use crate::model::{Answer, FIRST};
use crate::tap::check;
use crate::{board, cpu, pmu};
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// How far core 1 has come.
static STEP: AtomicU64 = AtomicU64::new(0);
const ASLEEP: u64 = 1;
const COUNTED: u64 = 2;

static COUNTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static PASSED_THE_HANG: AtomicU64 = AtomicU64::new(0);

const TURNS: [u64; 2] = [1000, 700];

/// Counts a loop of three instructions that lets the other core run in each turn.
fn count_loop(turns: u64) -> [u64; 3] {
    let measured = snippet!(
        "msr pmcntenset_el0, x1",
        "1: yield",
        "subs x0, x0, #1",
        "b.ne 1b",
        "msr pmcntenclr_el0, x1"
    );
    pmu::start(0);
    msr!("pmcntenclr_el0", u64::MAX);
    pmu::preload(0);
    measured(turns, pmu::F0 | pmu::P0 | pmu::C);
    pmu::counts()
}

pub extern "C" fn main() -> ! {
    board::init_gic();
    STEP.store(ASLEEP, SeqCst);
    cpu::sleep();

    // This core leaves Secure EL2 disabled, in which case stock QEMU stops the event counters.
    let [instructions, events, _] = count_loop(TURNS[1]);
    COUNTS[0].store(instructions, SeqCst);
    COUNTS[1].store(events, SeqCst);
    STEP.store(COUNTED, SeqCst);

    // The interrupt that woke this core is still pending, and must not end the hang.
    let hang = snippet!("ldr x2, [x0]", "str x0, [x1]");
    hang(FIRST.probe(Answer::Hang), PASSED_THE_HANG.as_ptr() as u64);
    loop {
        cpu::give_way();
    }
}

fn let_it_run() {
    (0..5000).for_each(|_| cpu::give_way());
}

/// Core 1's instructions take time too, so it sleeps through the checks that measure time.
pub fn wait_until_asleep() {
    let_it_run();
    assert!(STEP.load(SeqCst) == ASLEEP, "core 1 did not start");
}

pub fn check_all() {
    board::interrupt_core_1();
    let [instructions, events, cycles] = count_loop(TURNS[0]);
    let_it_run();

    // The MSR that stops the counters is counted too.
    let expected = TURNS.map(|turns| [3 * turns + 1; 2]);
    check("smp.cores_overlapped", cycles > instructions + 1000, true);
    check("smp.core_0_counts", [instructions, events], expected[0]);
    let counts = COUNTS.each_ref().map(|count| count.load(SeqCst));
    check("smp.core_1_counts", counts, expected[1]);

    let reached = (STEP.load(SeqCst), FIRST.seen()[0]);
    let expected = (COUNTED, FIRST.probe(Answer::Hang));
    check("hang.access_arrives", reached, expected);
    check("hang.core_stops", PASSED_THE_HANG.load(SeqCst), 0);
}
