//! Checks each call of the bridge's interface. The hang is in `second_core`.

use crate::board::{self, HOLE, SPARE_RAM};
use crate::cpu::{self, End, Level, Snippet, run};
use crate::devicetree;
use crate::model::{Answer, FIRST, NEVER, PAGE, PATTERN, Reg, SECOND};
use crate::tap::check;

const LOAD: Snippet = snippet!("ldr x0, [x0]");
const STORE: Snippet = snippet!("str x1, [x0]");

pub fn check_all() {
    reset_and_interrupts();
    device_tree();
    access_sizes();
    bus_error();
    serror();
    memory();
    dma();
    time();
    cache_maintenance();
}

fn reset_and_interrupts() {
    let lines = || [FIRST, SECOND].map(|model| board::is_pending(model.interrupt()));
    check("reset.reaches_the_model", FIRST.get(Reg::Resets), 2);
    check("reset.can_raise_an_interrupt", lines(), [true, true]);
    FIRST.set(Reg::Irq, 0);
    check("irq.lines_are_separate", lines(), [false, true]);
    SECOND.set(Reg::Irq, 0);

    board::enable_interrupt(FIRST.interrupt());
    let end = run(Level::El1, STORE, [FIRST.address(Reg::Irq), 1]).0;
    check("irq.reaches_the_core", end, End::Irq);
    FIRST.set(Reg::Irq, 0);
}

fn device_tree() {
    let handles = ["probe@b000000", "probe@b010000"].map(|node| {
        let phandle = devicetree::find(&["", node], "phandle");
        let owner = devicetree::find(&["", node, "child"], "owner");
        let linked = phandle.is_some() && owner == phandle;
        check(format_args!("devicetree.{node}"), linked, true);
        phandle
    });
    check("devicetree.phandles_differ", handles[0] != handles[1], true);
}

fn access_sizes() {
    let sizes = [
        (1, snippet!("ldrb w0, [x0]"), snippet!("strb w1, [x0]")),
        (2, snippet!("ldrh w0, [x0]"), snippet!("strh w1, [x0]")),
        (4, snippet!("ldr w0, [x0]"), snippet!("str w1, [x0]")),
        (8, LOAD, STORE),
    ];
    let places = [
        ("window", Level::El1, FIRST.probe(Answer::Ok)),
        ("window", Level::SecureEl1, FIRST.probe(Answer::Ok)),
        ("trapped", Level::SecureEl1, FIRST.memory + PAGE),
    ];
    for (place, level, base) in places {
        for (size, load, store) in sizes {
            let (address, mask) = (base + 8 - size, u64::MAX >> (64 - 8 * size));
            let read = (run(level, load, [address, 0]), FIRST.seen());
            let expected = ((End::Returned, PATTERN & mask), [address, size, 0]);
            let name = format_args!("{place}.{level:?}.{size}_bytes");
            check(format_args!("{name}.read"), read, expected);
            run(level, store, [address, !PATTERN]);
            let expected = [address, size, !PATTERN & mask];
            check(format_args!("{name}.write"), FIRST.seen(), expected);
        }
    }
}

fn bus_error() {
    let far = FIRST.probe(Answer::BusError);
    let ends = [LOAD, STORE].map(|code| run(Level::SecureEl1, code, [far, 0]).0);
    check("bus_error.aborts", ends, [End::ExternalAbort { far }; 2]);
}

fn serror() {
    const ISR_A: u64 = 1 << 8;
    let arguments = [FIRST.probe(Answer::SError), 0];
    let pending = || run(Level::El1, snippet!("mrs x0, isr_el1"), [0; 2]).1 & ISR_A != 0;
    let unmask = || run(Level::El1, snippet!("msr daifclr, #4"), [0; 2]).0;

    let masked = run(Level::El1, LOAD, arguments);
    check("serror.access_completes", masked, (End::Returned, PATTERN));
    check("serror.waits_while_masked", pending(), true);
    check("serror.taken_when_unmasked", unmask(), End::SError(1));
    let after = (pending(), unmask());
    check("serror.taken_once", after, (false, End::Returned));

    let unmasked = snippet!("msr daifclr, #4", "str xzr, [x1]", ruler!());
    let taken = run(Level::SecureEl1, unmasked, [0, arguments[0]]);
    check("serror.taken_at_once", taken, (End::SError(1), 0));

    msr!("hcr_el2", cpu::HCR_RW | cpu::HCR_AMO);
    let end = run(Level::El1, LOAD, arguments).0;
    check("serror.routed_to_el2", end, End::SError(2));
    msr!("hcr_el2", cpu::HCR_RW);

    msr!("scr_el3", mrs!("scr_el3") | cpu::SCR_EA);
    let end = run(Level::El1, LOAD, arguments).0;
    check("serror.routed_to_el3", end, End::SError(3));
    msr!("scr_el3", mrs!("scr_el3") & !cpu::SCR_EA);
}

fn memory() {
    let base = FIRST.memory;
    // The first load leaves the page in QEMU's TLB.
    let switch_then_load = snippet!("ldr x2, [x1]", "str x1, [x0]", "ldr x0, [x1]");
    let switch = |register| {
        let arguments = [FIRST.address(register), base];
        run(Level::SecureEl1, switch_then_load, arguments).1
    };
    let pages = || [0, 1, 2, 3].map(|page| board::read::<u64>(base + page * PAGE));

    check("memory.starts_trapped", pages(), [PATTERN; 4]);
    check("memory.plain_at_once", switch(Reg::MakePlain), 0);
    board::write(base, 0xc0ffee_u64);
    check("memory.is_the_models", FIRST.get(Reg::FirstWord), 0xc0ffee);

    FIRST.set(Reg::MakePlain, base + 2 * PAGE);
    board::write(base + 2 * PAGE, 2u64);
    let expected = [0xc0ffee, PATTERN, 2, PATTERN];
    check("memory.switches_by_page", pages(), expected);
    check("memory.trapped_at_once", switch(Reg::MakeTrapped), PATTERN);
    check("memory.others_stay", pages(), [PATTERN, PATTERN, 2, PATTERN]);
    check("memory.keeps_its_bytes", switch(Reg::MakePlain), 0xc0ffee);
}

fn dma() {
    let words = |address| [0, 8, 16].map(|offset| board::read::<u64>(address + offset));
    board::write(SPARE_RAM, [1u64, 2, 3]);
    for (name, model, to) in [
        ("ram", FIRST, SPARE_RAM + 64),
        ("own_plain_page", FIRST, FIRST.memory + 64),
        ("other_models_memory", SECOND, FIRST.memory + 128),
    ] {
        let copied = (model.dma(SPARE_RAM, to), words(to));
        check(format_args!("dma.{name}"), copied, (true, [1, 2, 0]));
    }
    let copied = (SECOND.dma(SPARE_RAM, FIRST.memory + PAGE), FIRST.seen());
    let expected = (true, [FIRST.memory + PAGE + 8, 8, 2]);
    check("dma.other_models_trapped_page", copied, expected);

    for (name, address) in [
        ("hole", HOLE),
        ("own_window", FIRST.address(Reg::Resets)),
        ("own_trapped_page", FIRST.memory + PAGE),
        ("serror_or_hang", SECOND.probe(Answer::SError)),
    ] {
        let done = [FIRST.dma(address, SPARE_RAM), FIRST.dma(SPARE_RAM, address)];
        check(format_args!("dma.fails_on_{name}"), done, [false; 2]);
    }
}

fn time() {
    let stopwatch = snippet!("ldr x2, [x1]", ruler!(), "ldr x3, [x1]", "sub x0, x3, x2");
    let elapsed = run(Level::El1, stopwatch, [0, FIRST.address(Reg::Now)]).1;
    check("time.is_one_ns_an_instruction", elapsed, 201);

    let alarm = FIRST.address(Reg::Alarm);
    let timed = snippet!("str x0, [x1]", "mov x0, #1", ruler!());
    for delay in [1, 2, 150] {
        let struck = run(Level::El1, timed, [delay, alarm]);
        let name = format_args!("deadline.after_{delay}_ns");
        check(name, struck, (End::Irq, delay));
        FIRST.set(Reg::Irq, 0);
    }

    let replaced = snippet!("mov x2, #20", "str x2, [x1]", "str x0, [x1]", ruler!());
    let struck = run(Level::El1, replaced, [70, alarm]);
    check("deadline.replaced", struck, (End::Irq, 70 + 70));
    FIRST.set(Reg::Irq, 0);
    let end = run(Level::El1, replaced, [NEVER, alarm]).0;
    check("deadline.cancelled", end, End::Returned);

    // Each sleep is a chance for the idle race, which would add the ruler's length to the time.
    const SLEEPS: u64 = 10_000;
    let sleep = snippet!("str x0, [x1]", ruler!(), "wfi");
    FIRST.set(Reg::Alarms, 0);
    for _ in 0..SLEEPS {
        run(Level::El1, sleep, [1_000_000, alarm]);
        FIRST.set(Reg::Irq, 0);
    }
    let alarms = [Reg::Alarms, Reg::Lateness].map(|register| FIRST.get(register));
    check("deadline.exact_in_sleep", alarms, [SLEEPS, 0]);
}

fn cache_maintenance() {
    const GIB: u64 = 1 << 30;
    const ACCESSED_BLOCK: u64 = 1 << 10 | 1;
    const TCR_4_GIB_TO_40_BITS: u64 = 2 << 32 | 32;

    // EL1 sees the guest where it is, and the model's memory at 2 GiB.
    let table = [0, GIB | ACCESSED_BLOCK, FIRST.memory | ACCESSED_BLOCK, 0];
    board::write(SPARE_RAM, table);
    msr!("ttbr0_el1", SPARE_RAM);
    msr!("mair_el1", 0xff);
    msr!("tcr_el1", TCR_4_GIB_TO_40_BITS);
    msr!("sctlr_el1", mrs!("sctlr_el1") | 1);

    let line = 4 << (mrs!("ctr_el0") >> 16 & 0xf);
    let civac = snippet!("dc civac, x0");
    for (name, op, code) in [
        ("clean", 1, snippet!("dc cvac, x0")),
        ("invalidate", 2, snippet!("dc ivac, x0")),
        ("clean_invalidate", 3, civac),
    ] {
        // Page 1 is trapped, page 2 is plain, and page 4 is past the memory's end.
        let offset = (PAGE << (op - 1)) + line;
        run(Level::SecureEl1, code, [2 * GIB + offset + 5, 0]);
        let expected = [[FIRST.memory + offset, line, op]; 2];
        let seen = [FIRST.seen(), SECOND.seen()];
        check(format_args!("cache.{name}"), seen, expected);
    }

    let before = FIRST.seen();
    let end = run(Level::SecureEl1, civac, [3 * GIB, 0]).0;
    let expected = (End::Returned, before);
    check("cache.unmapped_is_ignored", (end, FIRST.seen()), expected);
    let end = run(Level::El0, civac, [2 * GIB, 0]).0;
    check("cache.el0_still_traps", end, End::Trapped(1));
    msr!("sctlr_el1", mrs!("sctlr_el1") & !1);
}
