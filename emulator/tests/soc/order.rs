//! The order of bring-up is enforced.

use firstlight_emulator::Access::BusError;
use firstlight_emulator::map::{self, DDR_ID, NPU_ID};
use firstlight_emulator::testbench::{
    CLOCK_GATED, CLOCK_RUNNING, POWERED, RELEASED, Testbench, at, clock_register, domain_control,
    rail_register,
};
use firstlight_hsi::registers::clocks::Output;
use firstlight_hsi::registers::ddr::Ddr;
use firstlight_hsi::registers::power::Rail;

use crate::bench::{at_power_on, running, with_supplies};

#[test]
fn a_rail_stays_off_if_the_one_ahead_of_it_is_not_good_yet() {
    let mut bench = at_power_on("");
    assert_eq!(bench.try_read(map::CLOCKS.start + 4, 4), BusError);
    bench.write(rail_register(0, Rail::CONTROL), 4, 1);
    bench.write_and_settle(rail_register(1, Rail::CONTROL), 1);
    assert_eq!([0, 1].map(|index| bench.read(rail_register(index, Rail::STATUS), 4)), [0b01, 0b10]);
    assert_eq!(bench.read(rail_register(1, Rail::MILLIVOLTS), 4), 0);
    assert_eq!(bench.read(map::CLOCKS.start + 4, 4), 0);
}

#[test]
fn a_pll_locks_after_a_while_and_only_in_its_range() {
    let mut bench = with_supplies("");
    for (multiplier, locks) in [(63, 0), (64, 1), (128, 1), (129, 0)] {
        bench.write(clock_register(0, Output::PLL), 4, multiplier << 8 | 1);
        assert_eq!(bench.read(clock_register(0, Output::STATUS), 4), 0);
        bench.wait(100_000);
        assert_eq!(bench.read(clock_register(0, Output::STATUS), 4), locks);
    }
}

#[test]
fn the_npu_answers_only_after_power_and_clock_then_release() {
    let power = (domain_control(NPU_ID), POWERED);
    let clock = (clock_register(NPU_ID, Output::CONTROL), CLOCK_RUNNING);
    let release = (domain_control(NPU_ID), RELEASED);
    let still_isolated = (domain_control(NPU_ID), 0b011);
    for (steps, answers) in [
        (vec![power, clock, release], true),
        (vec![power, clock], false),
        (vec![clock, release], false),
        (vec![power, release, clock], false),
        (vec![power, clock, still_isolated, release], false),
        (vec![power, clock, release, (clock.0, CLOCK_GATED)], false),
        (vec![power, clock, release, (rail_register(2, Rail::CONTROL), 0)], false),
    ] {
        let mut bench = with_supplies("");
        steps.iter().for_each(|&(address, value)| bench.write_and_settle(address, value));
        for window in [map::NPU, map::ICCM, map::SRAM] {
            assert_eq!(bench.try_read(window.start, 4) != BusError, answers, "{steps:x?}");
        }
        assert_eq!(bench.machine.untrapped.contains(&map::SRAM), answers);
    }
}

#[test]
fn a_register_answers_only_to_its_own_size_and_place() {
    let mut bench = running("", NPU_ID);
    for (offset, size) in [(0, 1), (0, 8), (2, 4), (0x40, 4), (0x198, 4)] {
        assert_eq!(bench.try_read(map::NPU.start + offset, size), BusError);
    }
}

/// The delays at which lane 0 reads right, with these pads.
fn window(bench: &mut Testbench, pads: u64) -> Vec<u64> {
    bench.write(at(map::DDR_CONTROLLER, Ddr::PADS), 4, pads);
    bench.write(map::DDR.start, 8, 0);
    let reads_right = |tap: &u64| {
        bench.write(at(map::DDR_CONTROLLER, Ddr::LANE), 4, *tap);
        (0..8).all(|_| bench.read(map::DDR.start, 1) == 0)
    };
    (0..64).filter(reads_right).collect()
}

#[test]
fn dram_is_unusable_until_trained_and_bad_pads_narrow_its_windows() {
    for seed in 0..20 {
        let mut bench = running(&format!("seed={seed}"), DDR_ID);
        assert_eq!(bench.try_read(map::DDR.start, 8), BusError);
        bench.write_and_settle(at(map::DDR_CONTROLLER, Ddr::CONTROL), 0b11);
        let (narrow, wide) = (window(&mut bench, 40 << 8 | 80), window(&mut bench, 40 << 8 | 48));
        assert_eq!(narrow, wide[4..wide.len() - 4]);
        assert!(wide[0] > 0 && wide.is_sorted_by(|a, b| a + 1 == *b));

        bench.write(at(map::DDR_CONTROLLER, Ddr::LANE), 4, wide[0]);
        bench.write_and_settle(at(map::DDR_CONTROLLER, Ddr::CONTROL), 0b01);
        assert_eq!(bench.read(map::DDR.start, 1), 0);
        assert_ne!(bench.read(map::DDR.start, 8), 0);
        assert!(!bench.machine.untrapped.contains(&map::DDR));
    }
}
