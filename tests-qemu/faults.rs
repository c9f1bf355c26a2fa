//! Each injected fault fails the test that is there to find it, and no other.

use firstlight_emulator::faults::CATALOGUE;

use crate::causes::assert_each_error_has_a_typed_cause;
use crate::harness::misbehave;
use crate::support::{assert_has, firstlight, run, succeed};

/// The tests of the SoC, and one that needs none of them.
const SOC: &str = "--only power.*,clock.*,ddr.*,npu.*,matmul.npu_*,matmul.engine,cpu.identity";

/// A fault | the one test that fails | what that says | a test that is skipped for it, if any is.
const CASES: &str = "\
power.rail_dead:rail=vdd_ddr | power.rails | rail vdd_ddr is dead | ddr.cells
power.rail_low:rail=vdd_npu,percent=8 | power.voltages | rail vdd_npu is low | npu.load
power.rail_high:rail=vdd_soc | power.voltages | rail vdd_soc is high | npu.load
power.rail_slow | power.rails | rail vdd_npu is slow | clock.plls
power.rail_sags:percent=7 | npu.load | rail vdd_npu sags under NPU load |
blind.register:address=0xb000030,bit=0,value=1 | power.rails | vdd_npu reports power-good while it is off | clock.plls
blind.register:address=0xb00002c,bit=0,value=1 | power.rails | vdd_npu read as enabled, and came up only | clock.plls
blind.address:block=ddr_controller,bit=6 | ddr.bandwidth | its measurement or its registers are broken |
blind.register:address=0xb000044,bit=0,value=1 | npu.power_on | domain 1 is off, and a bit of its STATUS | npu.sram
blind.register:address=0xb001010,bit=0,value=1 | clock.plls | PLL ddr is off, and a bit of its STATUS | npu.sram
blind.register:address=0xb002010,bit=5,value=0 | ddr.train | LANE[1].DELAY bit 5 is stuck at 0 | ddr.size
power.brownout | power.supply | under-voltage since it was switched on |
power.hot:celsius=105 | power.temperature | at 105 C | ddr.stress
power.heats_up:degrees=500 | ddr.stress | and its limit is 105 C |
power.switch_dead:domain=ddr | ddr.train | ddr-controller@b002000: power domain 0 did not settle | npu.dma
power.isolation_stuck | npu.power_on | npu@b100000: the isolation of power domain 1 is stuck | npu.sram
power.reset_stuck | npu.power_on | reset of power domain 1 is stuck | npu.identity
clock.reference_slow:percent=1 | clock.reference | the oscillator | npu.clock
clock.reference_fast | clock.reference | the oscillator | npu.clock
clock.timer_misstated:mhz=800 | clock.reference | the timer's frequency as 800000000 Hz | npu.clock
clock.pll_no_lock:pll=npu | clock.plls | PLL npu did not lock: OUTPUT.STATUS at 0xb00101c read 0x0 | npu.dma
clock.pll_slow:pll=ddr | clock.rates | clock ddr runs at 1440000000 Hz | npu.clock
clock.pll_fast:percent=1 | clock.rates | clock npu runs at 1010000000 Hz | npu.clock
clock.pll_unlocks | npu.power_on | PLL npu has lost its lock | npu.identity
clock.gate_stuck | clock.gates | gate of clock npu is stuck closed | npu.power_on
clock.gate_stuck:output=ddr,state=open | clock.gates | gate of clock ddr is stuck open | ddr.train
ddr.no_window:lane=6 | ddr.train | lane 6 has no window | ddr.data_bus
ddr.marginal:lane=7,taps=9 | ddr.margins | lane 7 is marginal: its window has 9 taps |
ddr.marginal:chance=30 | ddr.margins | lane 2 is marginal |
ddr.addr_stuck:bit=17,chance=5 | ddr.data_bus | A17 is stuck, open or shorted now and then | ddr.cells
ddr.addr_short:chance=50 | ddr.addr_bus | A21 is stuck, open or shorted now and then | ddr.cells
ddr.training_flaky:every=16 | ddr.train | lane 2 trains only sometimes: in 15 of 16 attempts | ddr.size
ddr.mismatch:ohms=240 | ddr.train | with termination=240 every window has at least 15 taps | ddr.margins
ddr.slow_reset:us=201 | ddr.train | works with reset_delay=2000: | ddr.cells
ddr.half_missing | ddr.size | 0x108000000-0x110000000 are missing | ddr.data_bus
ddr.half_missing:reads=repeat | ddr.addr_bus | A27 stuck or open, or half of the memory is missing | ddr.cells
ddr.data_stuck:bit=13,value=0 | ddr.data_bus | DQ13 stuck at 0 | matmul.npu_3x3
ddr.data_stuck:bit=63,value=1 | ddr.data_bus | DQ63 stuck at 1 | ddr.cells
ddr.data_stuck:bit=13,chance=10 | ddr.data_bus | DQ13 is unreliable | ddr.cells
ddr.data_short:bit=9,other=8,wins=1 | ddr.data_bus | DQ8 shorted to DQ9 | ddr.cells
ddr.addr_stuck:bit=3,value=0 | ddr.addr_bus | A3 stuck | ddr.cells
ddr.addr_short | ddr.addr_bus | A17 shorted to A21 | npu.dma
ddr.mask_dead:lane=0 | ddr.byte_mask | byte mask of lane 0 is dead | npu.dma
ddr.mask_swapped | ddr.byte_mask | mask of lane 2 blocks a write of that byte alone | npu.dma
ddr.switching_noise | ddr.data_bus | DQ13 is unreliable | ddr.signals
ddr.crosstalk | ddr.signals | (one line against the others | ddr.widths
ddr.vref_marginal | ddr.data_bus | DQ13 is unreliable | ddr.signals
ddr.late_edge | ddr.signals | DQ13 is unreliable | ddr.widths
ddr.resonance | ddr.signals | (all lines switching every 4 beats, for a bus of 64 bits | ddr.cells
ddr.turnaround | ddr.signals | so the read went wrong | ddr.cells
ddr.load_step | ddr.signals | DQ13 is unreliable | ddr.cells
ddr.jitter:during=writes | ddr.signals | a second read gave the same | npu.dma
ddr.narrow_write | ddr.widths | a write of 2 bytes at 0x100000000 changes the wrong bytes | ddr.cells
ddr.narrow_read | ddr.widths | a read of 2 bytes at 0x100000002 is wrong | npu.dma
ddr.channel_halved | ddr.bandwidth | and should move 51200 |
ddr.ecc_broken | ddr.ecc | did not log it |
ddr.ecc_broken:fails_to=correct | ddr.ecc | did not correct a planted error |
ddr.ecc_cell_stuck:offset=0xfff1000 | ddr.ecc | ECC corrected an error at 0x10fff1000, in check bit 5 |
ddr.cell_read_destructive:offset=0xfff1000 | ddr.cells | cannot change to 1 | ddr.patterns
ddr.cell_state_coupling:offset=0xfff1000,distance=64 | ddr.cells | is coupled to the word at 0x10fff1040 | ddr.stress
ddr.cell_read_coupling:offset=0xfff1000 | ddr.cells | is coupled to the word at 0x10fff1800 | ddr.stress
ddr.decoder_alias:offset=0xfff1000 | ddr.cells | 0x10fff1000 and 0x10fff3000 are the same word | ddr.stress
ddr.row_dead:offset=0xfff1000 | ddr.cells | from 0x10fff0000 to 0x10fff2000 is wrong in the bits 0xff0000 | ddr.ecc
ddr.cell_deceptive_read:offset=0xfff1000 | ddr.patterns | on DQ5 is flipped by a read that finds it at 1 | ddr.stress
ddr.cell_write_disturb:offset=0xfff1000 | ddr.patterns | on DQ5 is flipped by a write of the 1 | ddr.stress
ddr.word_coupling:offset=0xfff1000,by=edge | ddr.patterns | on DQ5 is coupled to DQ38 of its own word | ddr.stress
ddr.cell_pattern:offset=0xfff1000 | ddr.patterns | several of its neighbours | ddr.stress
ddr.cell_stuck:offset=0xfff1001,bit=2 | ddr.cells | cell at 0x10fff1000 on DQ10 is stuck at 1 | ddr.retention
ddr.cell_transition:offset=0xfff1000,to=1 | ddr.cells | cannot change to 1 | ddr.retention
ddr.cell_coupling:offset=0xfff1000 | ddr.cells | is coupled to the word at 0x10fff1800 | ddr.retention
ddr.cell_retention:offset=0xfff1000,ms=100 | ddr.retention | on DQ5 does not retain its value |
ddr.cell_flaky:offset=0xfff1001,every=3 | ddr.cells | a second read was right | ddr.retention
npu.absent | npu.identity | npu@b100000 does not answer at 0xb100000: its power domain is running | npu.sram
npu.wrong_version | npu.identity | HSI 2.1 | npu.registers
npu.serror | npu.identity | the SError came after the test took the driver of npu@b100000 | npu.iccm
npu.register_stuck:bit=9 | npu.registers | SCRATCH bit 9 is stuck at 1 | npu.sram
npu.register_data_stuck:bit=24,value=0 | npu.identity | registers, data bit 24 (pin unknown) stuck at 0 | npu.sram
npu.register_addr_stuck | npu.registers | address bit 6 (pin unknown) stuck | npu.sram
npu.register_addr_stuck:bit=2 | npu.identity | address bit 2 (pin unknown) stuck | npu.sram
npu.register_alias | npu.registers | 0xb100014 and 0xb100028 are the same word | npu.sram
npu.register_coupling | npu.registers | is coupled to the word at 0xb100028 | npu.sram
npu.register_lost_write | npu.registers | writes were lost | npu.sram
npu.memory_data_stuck | npu.sram | in SRAM, data bit 13 (pin unknown) stuck at 0 | npu.dma
npu.memory_data_short:memory=iccm | npu.iccm | in ICCM, data bit 3 (pin unknown) shorted to data bit 40 | npu.dma
npu.memory_addr_stuck:memory=iccm | npu.iccm | in ICCM, address bit 12 (pin unknown) stuck | npu.dma
npu.memory_addr_short | npu.sram | address bit 7 (pin unknown) shorted to address bit 12 | npu.dma
npu.memory_coupling:memory=iccm | npu.iccm | is coupled to the word at 0xb111a30 | npu.dma
npu.memory_lost_write | npu.sram | writes were lost | npu.dma
npu.dma_flips:one_in=1 | npu.dma | Load engine's DMA changed 1 bytes | npu.bursts
npu.iccm_stuck | npu.iccm | at 0xb111230 | npu.dma
npu.sram_stuck:offset=0xa0000 | npu.sram | SRAM bank 5 | matmul.engine
npu.dma_swaps:bytes=8 | npu.dma | Load engine's DMA swaps the bytes in each group of 8 | npu.bursts
npu.dma_drops_burst:engine=load | npu.dma | Load engine's DMA drops its last burst | npu.padding
npu.dma_drops_burst | npu.dma | Store engine's DMA drops its last burst | npu.padding
npu.dma_overrun | npu.dma | DMA wrote outside its buffer | matmul.npu_tile
npu.dma_address_bit | npu.dma | Load engine's DMA loses address bit 37 | npu.dma_address
npu.dma_address_bit:bit=14 | npu.dma_address | Load engine's DMA loses address bit 14 | npu.engines
npu.dma_address_bit:engine=store,bit=27 | npu.dma_address | Store engine's DMA loses address bit 27 | npu.engines
npu.dma_no_burst:engine=store,factor=2 | npu.bursts | Store engine's DMA does not burst |
npu.pad_ignored | npu.padding | pads with 0 |
npu.cache_step_lost:step=clean | npu.dma | the input was not cleaned from the cache | npu.engines
npu.cache_step_lost:step=clean_invalidate | npu.dma | the output was not cleaned before the job | npu.engines
npu.cache_step_lost:step=invalidate | npu.dma | the output was not invalidated after the job | npu.engines
npu.bounds_unchecked | npu.faults | past the end of its region was not refused |
npu.read_only_ignored | npu.faults | not writable was not refused |
npu.engine_hang:engine=vector | npu.engines | the Vector engine is stuck at instruction 0 | matmul.npu_3x3
npu.engine_wedged | npu.engines | the NPU was reset | matmul.npu_tile
npu.event_early | npu.events | the Load engine's event fires early | matmul.npu_3x3
npu.counter_dead | npu.counters | the counter CYCLES reads 0 | npu.events
npu.clock_divided | npu.clock | and is given 1000000000 Hz |
npu.breakpoint_ignored | npu.debug | did not halt the job |
npu.irq_lost | npu.interrupt | job finished but its interrupt never arrived |
npu.irq_lost:chance=3 | npu.interrupt | job finished but its interrupt never arrived |
npu.irq_stuck | npu.interrupt | the interrupt line is stuck |
npu.irq_wrong_line:spi=255 | npu.interrupt | on the wrong line, SPI 255 |
npu.mac_stuck:row=1,col=2 | matmul.npu_3x3 | MAC row 1, column 2 | matmul.npu_tile
npu.mac_stuck:row=15,col=7 | matmul.npu_tile | MAC row 15, column 7 | matmul.npu_saturate
npu.unsigned_operands:operand=B | matmul.npu_3x3 | takes B as unsigned | matmul.engine
npu.transpose_ignored | matmul.npu_transpose | ignores transposition |
npu.symmetric_operands | matmul.npu_extremes | takes -128 for -127 | matmul.engine
npu.wrapping | matmul.npu_saturate | wrap where they should saturate |
npu.immediate_swapped | matmul.npu_immediate | bytes of the immediate are swapped | matmul.npu_saturate
npu.wrong_rounding:rounds=once | matmul.npu_requant | first at 0: expected 17, got 16 |
npu.zero_point_wraps | matmul.npu_requant | as it adds the zero point |";

/// Faults that reach further, with the test that fails first and the one that fails after it.
const WIDER: &[[&str; 4]] = &[
    ["clock.no_reference", "clock.plls", "oscillator is not running", "clock.reference"],
    ["clock.timer_misstated", "clock.cores", "or the timer's frequency", "clock.reference"],
];

/// Faults that other flags find, or find in one test alone, with the test that fails, what it says, and those flags.
const WITH_FLAGS: &[[&str; 4]] = &[
    ["ddr.lost_write:one_in=10", "ddr.data_bus", "writes were lost", "--only ddr.data_bus"],
    ["ddr.stale_read:one_in=10", "ddr.data_bus", "was on the bus before", "--only ddr.data_bus"],
    [
        "npu.lane_flips",
        "model.transformer",
        "is the first that differs",
        "--only model.transformer",
    ],
    ["watchdog.stopped", "cpu.watchdog", "after a wait of 200 us", "--only cpu.watchdog"],
    ["watchdog.deaf", "cpu.watchdog", "after it was fed", "--only cpu.watchdog"],
    ["ddr.dma_contention", "ddr.stress", "DQ13 is unreliable", "--quick --only ddr.stress"],
    [
        "ddr.row_hammer:activations=5000",
        "ddr.hammer",
        "the cell at 0x100923450 on DQ53 flipped",
        "--full --only ddr.hammer --exclude 0x101600000+0x10000000",
    ],
];

/// Leaves the start of DRAM for the NPU's buffers, and its last MiB for the bad cells.
const LESS_MEMORY: &str = "--exclude 0x100800000-0x10ff00000";

fn cases() -> impl Iterator<Item = [&'static str; 4]> {
    CASES.lines().map(|line| Vec::from_iter(line.split('|').map(str::trim)).try_into().unwrap())
}

fn each_fails_one_test_and_skips_what_needs_it(chosen: fn(&str) -> bool) {
    for [spec, test, says, dependant] in cases().filter(|case| chosen(case[0])) {
        let form = if spec.contains("offset=0xfff") { LESS_MEMORY } else { "--quick" };
        // No fault of the NPU can fail a test of DRAM, which runs before it is switched on.
        let tests = if spec.starts_with("npu.") { SOC.replace("ddr.*,", "") } else { SOC.into() };
        let ran = run(&format!("{tests} {form} --fault {spec}")).exits(1);
        assert_eq!(ran.with("fail"), [test], "{spec}");
        assert_has(ran.message(test), says);
        assert_each_error_has_a_typed_cause(ran.test(test));

        let skipped = ran.with("skip");
        assert!(
            skipped.contains(&dependant) || skipped.len() + dependant.len() == 0,
            "{spec}: {skipped:?}"
        );
        assert!(skipped.iter().all(|name| ran.message(name) == format!("needs {test}")), "{spec}");
        assert_eq!(ran.test("cpu.identity")["status"], "pass");
    }
}

#[test]
fn each_fault_of_the_npu_is_named() {
    each_fails_one_test_and_skips_what_needs_it(|spec| spec.starts_with("npu."));
}

#[test]
fn each_fault_of_power_clocks_and_ddr_is_named() {
    each_fails_one_test_and_skips_what_needs_it(|spec| !spec.starts_with("npu."));
}

#[test]
fn each_fault_with_flags_of_its_own_is_named() {
    for [spec, test, says, flags] in WITH_FLAGS {
        let ran = run(&format!("{flags} --fault {spec}")).exits(1);
        assert_eq!(ran.with("fail"), [*test]);
        assert_has(ran.message(test), says);
        assert_each_error_has_a_typed_cause(ran.test(test));
    }
}

#[test]
fn a_later_failure_is_marked_as_a_consequence() {
    for [spec, first, says, later] in WIDER {
        let ran = run(&format!("--only clock.* --fault {spec}")).exits(1);
        assert_eq!(ran.with("fail"), [*first, later]);
        assert_has(ran.message(first), says);
        assert!(!ran.message(first).contains("consequence"));
        assert_has(ran.message(later), &format!("may be a consequence of {first}"));
        assert_eq!(ran.test(later)["consequence_of"], *first);
        assert_has(&ran.stdout, &format!("#   may be a consequence of {first}\n"));
    }
}

#[test]
fn the_cases_cover_every_fault_and_every_test_of_the_soc() {
    let all = Vec::from_iter(cases().chain(WIDER.iter().chain(WITH_FLAGS).copied()));
    let ours = CATALOGUE.iter().filter(|kind| !kind.is_blind() && !kind.is_for_rk3588());
    for kind in ours.filter(|kind| kind.name != "npu.bus_hang") {
        assert!(
            all.iter().any(|case| case[0].split(':').next() == Some(kind.name)),
            "{}",
            kind.name
        );
    }
    let list = succeed(firstlight().args(["run", "--list", "--full"]));
    let names = list.lines().map(|line| line.split(' ').next().unwrap());
    for test in names.filter(|name| {
        ["power.", "clock.", "ddr.", "npu.", "matmul.npu"].iter().any(|s| name.starts_with(s))
    }) {
        assert!(all.iter().any(|case| case[1] == test), "no fault fails {test} first");
    }
}

#[test]
fn several_faults_at_once_are_each_named() {
    let faults = "--fault ddr.data_stuck:bit=5 --fault ddr.data_short:bit=20,other=41 --fault npu.sram_stuck";
    let ran = run(&format!("{SOC} {faults}")).exits(1);
    assert_eq!(ran.with("fail"), ["ddr.data_bus", "npu.sram"]);
    for says in ["DQ5 stuck at 0", "DQ20 shorted to DQ41", "SRAM bank 5"] {
        assert_has(&ran.stdout, says);
    }
    let ran =
        run("--only matmul.npu_tile --fault npu.mac_stuck --fault npu.mac_stuck:row=9,col=12")
            .exits(1);
    assert_has(&ran.stdout, "MAC row 3, column 7");
    assert_has(&ran.stdout, "MAC row 9, column 12");
}

#[test]
fn an_intermittent_fault_strikes_by_the_seed() {
    let fails = |seed| {
        run(&format!("--only power.rails --fault power.rail_dead:chance=50 --seed {seed}")).status
            == Some(1)
    };
    let outcomes = Vec::from_iter((0..8).map(fails));
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
    assert_eq!(Vec::from_iter((0..8).map(fails)), outcomes);
}

#[test]
fn coherent_dma_needs_no_maintenance() {
    let faults = ["clean", "clean_invalidate", "invalidate"]
        .map(|step| format!("--fault npu.cache_step_lost:step={step}"));
    run(&format!("--only matmul.engine --coherent {}", faults.join(" "))).exits(0);
}

#[test]
fn a_job_that_reports_success_and_writes_nothing_is_caught() {
    let ran =
        run("--only matmul.npu_3x3 --force matmul.npu_3x3 --fault npu.dma_drops_burst").exits(1);
    assert_has(ran.message("matmul.npu_3x3"), "reported success, but its output at");
}

#[test]
fn the_ddr_options_cure_what_the_log_says_that_they_cure() {
    run("--quick --only ddr.* --fault ddr.mismatch:ohms=240 --termination 240").exits(0);
    run("--only ddr.train --fault ddr.slow_reset:us=201 --reset-delay 200").exits(1);
    run("--quick --only ddr.* --fault ddr.slow_reset:us=201 --reset-delay 201").exits(0);
    let weak = run("--only ddr.margins --drive 80").exits(1);
    assert_has(weak.message("ddr.margins"), "with drive=40 every window");
    let refused = run("--only ddr.train --termination 256").exits(1);
    assert_eq!(
        refused.message("ddr.train"),
        "the DDR controller takes a termination of at most 255"
    );
}

#[test]
fn a_shmoo_plot_shows_each_window_closing_as_the_pads_mismatch() {
    let ran = run("--only ddr.size --shmoo").exits(0);
    let plot = Vec::from_iter(ran.message("ddr.train").lines().map(str::trim));
    assert_eq!(plot.len(), 8 * 13);
    for (lane, rows) in plot.chunks(13).enumerate() {
        assert_eq!(rows[0], format!("lane {lane}, taps 0 to 63"));
        let width = |setting| {
            rows.iter().find(|row| row.starts_with(setting)).unwrap().matches(['+', 'O']).count()
                as u64
        };
        let matched = ran.metric("ddr.train", &format!("lane{lane}_width")).unwrap();
        let widths =
            ["termination=48 ", "termination=80 ", "termination=240", "drive=48 "].map(width);
        assert_eq!(widths, [matched, matched - 8, 0, matched - 2]);
    }
}

#[test]
fn an_access_that_never_ends_gives_no_verdict_and_names_the_test() {
    let ran = run("--fault npu.bus_hang --only npu.identity --timeout 5").exits(3);
    assert_has(&ran.stdout, "while npu.identity was running");
    assert_eq!(ran.json["verdict"], "incomplete");
    assert_eq!(ran.json["running"]["name"], "npu.identity");
}

#[test]
fn a_block_touched_before_it_is_ready_is_a_bus_error() {
    let ran = run("--only clock.plls --skip power.rails --force clock.plls").exits(1);
    assert_has(ran.message("clock.plls"), "bus error");
    assert_has(ran.message("clock.plls"), "FAR 0xb0010");
    let ran = run("--only ddr.data_bus --skip ddr.train --force ddr.data_bus").exits(1);
    assert_has(ran.message("ddr.data_bus"), "bus error");
    assert_has(ran.message("ddr.data_bus"), "FAR 0x100000000,");
    let ran = misbehave("--only ext.early_access").exits(1);
    let says =
        "npu@b100000 does not answer at 0xb100000: its power domain is off, or has not settled";
    assert_has(ran.message("ext.early_access"), says);
}

#[test]
fn a_forced_matmul_finds_a_bad_sram_cell_that_only_a_large_product_reaches() {
    let ran =
        run("--fault npu.sram_stuck:offset=0x80003,value=0 --only matmul.engine --force npu.dma")
            .exits(1);
    assert_eq!(ran.with("fail"), ["npu.sram", "matmul.engine"]);
}

#[test]
fn the_full_run_reaches_every_cell() {
    let fault = "--only ddr.cells --fault ddr.cell_stuck:offset=0x123458";
    let ran = run(&format!("{fault} --full --timeout 300")).exits(1);
    assert_has(ran.message("ddr.cells"), "at 0x100123458");
    assert_eq!(ran.metric("ddr.cells", "tested"), Some(256 << 20));
}
