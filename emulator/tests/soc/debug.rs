//! Hazards, the breakpoint and single steps.

use firstlight_emulator::map::{self, NPU_ID};
use firstlight_emulator::testbench::{RAM, Testbench, npu_register};
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::registers::npu::Npu;
use proptest::prelude::*;

use crate::bench::running;
use crate::npu::{DONE, DOT_PRODUCT, encode, start, start_encoded};

/// The two instructions and the address, if the program has a hazard.
fn hazard(source: &str) -> Option<[u64; 3]> {
    let mut bench = start(source);
    bench.wait(100_000);
    let code = bench.read(npu_register(Npu::FAULT_CODE), 4);
    assert!(code == 0 || code == FaultCode::Hazard as u64, "{code} for {source}");
    let latched = [(Npu::FAULT_OTHER, 4), (Npu::FAULT_INDEX, 4), (Npu::FAULT_ADDRESS, 8)];
    (code != 0).then(|| latched.map(|(offset, size)| bench.read(npu_register(offset), size)))
}

#[test]
fn each_missing_wait_is_a_hazard_with_both_instructions() {
    assert_eq!(hazard(DOT_PRODUCT), None);
    assert_eq!(hazard(&DOT_PRODUCT.replace("wait=1", "")), Some([0, 1, 0]));
    // The store's latency alone would have been long enough.
    assert_eq!(hazard(&DOT_PRODUCT.replace("wait=2", "wait=1")), Some([1, 2, 8]));
    assert_eq!(hazard(&format!("{DOT_PRODUCT}\nload region=0 sram=3 bytes=1")), Some([1, 3, 3]));
    // Regions 0 and 1 are the same memory.
    assert_eq!(
        hazard(&format!("{DOT_PRODUCT}\nload region=1 offset=19 sram=99 bytes=1")),
        Some([2, 3, RAM + 19])
    );
}

#[test]
fn order_through_a_third_engine_and_interleaved_columns_are_no_hazard() {
    assert_eq!(
        hazard(&format!("{DOT_PRODUCT} signal=3\nload region=0 sram=0 bytes=12 wait=3")),
        None
    );
    let columns = "bytes=16 x=100 sram_x=32 ddr_x=32";
    assert_eq!(
        hazard(&format!(
            "load region=0 sram=0 {columns}\nstore region=0 offset=16 sram=16 {columns}"
        )),
        None
    );
}

#[test]
fn a_breakpoint_halts_the_clock_and_each_step_finishes_one_instruction() {
    const HALTED: u64 = 0b1_0001;
    let mut bench = running("", NPU_ID);
    bench.machine.ram[..4].copy_from_slice(&[2, 3, 5, 7]);
    bench.write(npu_register(Npu::BREAKPOINT), 4, 1 << 31 | 1);
    start_encoded(&mut bench, &encode(DOT_PRODUCT));
    bench.write_and_settle(npu_register(Npu::IRQ_ENABLE), 0b100);
    assert!(bench.machine.irq);
    let look = |bench: &mut Testbench| {
        let [status, cycles, sum] = [
            (npu_register(Npu::STATUS), 4),
            (npu_register(Npu::CYCLES), 8),
            (map::SRAM.start + 8, 4),
        ];
        [status, cycles, sum].map(|(address, size)| bench.read(address, size))
    };
    assert_eq!(look(&mut bench), [HALTED, 101, 0]);
    bench.write_and_settle(npu_register(Npu::COMMAND), 0b1000);
    assert_eq!(look(&mut bench), [HALTED, 118, 31]);
    assert_eq!(bench.machine.ram[16], 0);
    bench.write_and_settle(npu_register(Npu::COMMAND), 0b100);
    assert_eq!((look(&mut bench), bench.machine.ram[16]), ([DONE, 219, 31], 31));
}

/// A load, a look-up or a store on a few bytes, which waits for up to two earlier instructions.
fn any_step() -> impl Strategy<Value = (usize, u64, u64, [prop::sample::Index; 2])> {
    (0..3_usize, 0..12_u64, 1..4_u64, any::<[prop::sample::Index; 2]>())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(400))]

    #[test]
    fn hazards_are_those_that_a_search_of_all_pairs_finds(steps in prop::collection::vec(any_step(), 2..8)) {
        let (mut source, mut before, mut racing) = (String::new(), Vec::<u32>::new(), Vec::new());
        for (index, &(engine, at, bytes, waits)) in steps.iter().enumerate() {
            let [wait, wait2] = waits.map(|wait| wait.index(index + 1));
            let operation = match engine {
                0 => format!("load region=0 sram={at} bytes={bytes}"),
                1 => format!("lookup from={at} to={at} count={bytes} table=0x1000"),
                _ => format!("store region=0 offset=64 sram={at} bytes={bytes}"),
            };
            source += &format!("{operation} signal={} wait={wait} wait2={wait2}\n", index + 1);
            let direct = (0..index).filter(|&other| steps[other].0 == engine || [wait, wait2].contains(&(other + 1)));
            before.push(direct.fold(0, |mask, other| mask | before[other] | 1 << other));
            let overlaps = |other: &usize| steps[*other].1 < at + bytes && at < steps[*other].1 + steps[*other].2;
            let unordered = (0..index).filter(|other| before[index] >> other & 1 == 0);
            racing.extend(unordered.filter(overlaps).map(|other| [other as u64, index as u64]));
        }
        match hazard(&source) {
            Some([other, index, _]) => prop_assert!(racing.contains(&[other, index]), "{}", source),
            None => prop_assert!(racing.is_empty(), "{}", source),
        }
    }
}
