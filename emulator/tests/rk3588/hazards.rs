//! The model punishes each mistake that is reported to hang a board or to corrupt its results.

use firstlight_emulator::Maintenance;
use firstlight_emulator::rk3588::{NPU, Trouble};
use firstlight_gemm::Shape;

use crate::bench::{ALL_ON, BUFFERS, Bench, COMMANDS, CRU, PMU, our_commands, registers, set};

const SHAPE: Shape = Shape { m: 16, n: 64, k: 64 };
const RIGHT: Result<Option<Vec<(usize, usize)>>, Trouble> = Ok(Some(Vec::new()));
const RESET: u64 = CRU + 0xa78;

fn with(register: u64, value: u64) -> Vec<u64> {
    let mut commands = our_commands(SHAPE);
    set(&mut commands, register, value);
    commands
}

fn wrong(shape: Shape, commands: &[u64]) -> Vec<(usize, usize)> {
    Bench::new(ALL_ON).multiply(shape, commands).unwrap().unwrap()
}

fn scmi(bench: &mut Bench, message: u32, payload: &[u32]) -> Result<bool, Trouble> {
    let length = 4 + 4 * u32::try_from(payload.len()).unwrap();
    for (offset, word) in
        (0x14..).step_by(4).zip([length, 0x14 << 10 | message].iter().chain(payload))
    {
        bench.write(0x10_f000 + offset, *word)?;
    }
    bench.write(0x10_f004, 0)?;
    bench.chip.smc(0x8200_0010)
}

fn set_clock(bench: &mut Bench, mhz: u32) -> Result<bool, Trouble> {
    scmi(bench, 5, &[0, 6, mhz * 1_000_000, 0])
}

#[test]
fn our_tasks_are_exact_at_the_ends_of_their_range() {
    for [m, n, k] in [[4, 32, 64], [128, 128, 1024], [4, 128, 192], [124, 96, 960]] {
        let (shape, commands) = (Shape { m, n, k }, our_commands(Shape { m, n, k }));
        assert_eq!(commands.len(), firstlight_rk3588_task::COMMANDS);
        assert_eq!(wrong(shape, &commands), []);
    }
}

#[test]
fn a_fast_clock_hangs_a_domain_that_is_off_or_being_switched_and_a_reset() {
    assert_eq!(set_clock(&mut Bench::new("seed=0"), 200), Ok(true));
    assert_eq!(set_clock(&mut Bench::new("seed=0"), 600), Err(Trouble::Hang));
    assert_eq!(scmi(&mut Bench::new("seed=2"), 6, &[6]), Err(Trouble::Hang));
    assert_eq!(Bench::new("seed=2").write(PMU + 0x14c, 0x2_0000), Err(Trouble::Hang));
    for (address, value) in [(PMU + 0x14c, 0x20_0020), (RESET, 0x140_0140)] {
        let mut bench = Bench::new(ALL_ON);
        assert_eq!(set_clock(&mut bench, 600), Ok(true));
        assert_eq!(bench.write(address, value), Err(Trouble::Hang));
        assert_eq!(Bench::new(ALL_ON).write(address, value), Ok(()));
    }
}

#[test]
fn a_clock_that_is_too_fast_for_the_rail_corrupts() {
    for (mhz, is_right) in [(900, true), (1000, false)] {
        let mut bench = Bench::new(ALL_ON);
        set_clock(&mut bench, mhz).unwrap();
        assert_eq!(bench.multiply(SHAPE, &our_commands(SHAPE)) == RIGHT, is_right);
    }
}

#[test]
fn a_core_that_is_off_idle_unclocked_or_in_reset_hangs_and_so_does_its_third_page() {
    assert_eq!(Bench::new(ALL_ON).read(NPU), Ok(0x4649_5245));
    assert_eq!(Bench::new(ALL_ON).read(NPU + 0x2000), Err(Trouble::Hang));
    for (address, bit) in
        [(PMU + 0x14c, 3), (PMU + 0x10c, 1), (CRU + 0x878, 8), (CRU + 0x874, 0), (RESET, 6)]
    {
        let mut bench = Bench::new(ALL_ON);
        bench.write(address, 0x1_0001 << bit).unwrap();
        bench.machine.now += 1_000_000;
        assert_eq!(bench.read(NPU), Err(Trouble::Hang), "{address:#x}");
    }
}

#[test]
fn banks_that_are_counted_by_bytes_lose_the_last_rows() {
    // 340 rows of 96 bytes fill one bank, but each takes 128.
    let (shape, mut commands) =
        (Shape { m: 340, n: 32, k: 96 }, our_commands(Shape { m: 4, n: 32, k: 128 }));
    for (register, value) in [
        (0x1020, 0x1_0154),
        (0x1084, 0x1_0154),
        (0x1024, 0x5f_0060),
        (0x102c, 340),
        (0x1030, 96 * 32),
        (0x1034, 96),
        (0x1080, 336),
        (0x1088, 96),
        (0x3014, 339 << 16),
        (0x405c, 339 << 16),
        (0x4024, 16 * 340),
        (0x4034, 339),
        (0x40c0, 128 * 340),
        (0x5010, 339),
    ] {
        set(&mut commands, register, value);
    }
    assert_eq!(wrong(shape, &commands), []);
    set(&mut commands, 0x1040, 0xb1);
    assert_eq!(wrong(shape, &commands)[0], (256, 0));
}

#[test]
fn a_wrong_stride_between_planes_corrupts() {
    assert!(!wrong(SHAPE, &with(0x1080, 8)).is_empty());
    // These two matter only from the second plane of the output on.
    for commands in [with(0x4050, 0x124), with(0x40c0, 32 * 16)] {
        assert_eq!(wrong(SHAPE, &commands).iter().map(|it| it.1).min(), Some(4));
    }
}

#[test]
fn a_second_input_or_a_missing_block_stalls_the_core_until_it_is_reset() {
    let mut without_rdma = our_commands(SHAPE);
    set(&mut without_rdma, 0x08, 0x0d);
    for commands in [with(0x5044, 0x7800), without_rdma] {
        let mut bench = Bench::new(ALL_ON);
        assert_eq!(bench.multiply(SHAPE, &commands), Ok(None));
        assert!(bench.product(SHAPE).iter().all(|&sum| sum == 0));
        assert_eq!(bench.multiply(SHAPE, &our_commands(SHAPE)), Ok(None));
        bench.write(RESET, 0x140_0140).and_then(|()| bench.write(RESET, 0x140_0000)).unwrap();
        assert_eq!(bench.multiply(SHAPE, &our_commands(SHAPE)), RIGHT);
    }
}

#[test]
fn a_chained_int32_task_gives_garbage() {
    let (mut bench, mut commands) = (Bench::new(ALL_ON), our_commands(SHAPE));
    commands[126] = 0x0101 << 48 | u64::from(COMMANDS) << 16 | 0x10;
    set(&mut commands, 0x14, 64);
    let expected = bench.prepare(SHAPE, &commands);
    for tasks in [1, 2] {
        assert_eq!(bench.run(COMMANDS, 130, tasks), Ok(true));
        assert_eq!(bench.product(SHAPE) == expected, tasks == 1);
    }
}

#[test]
fn a_wrong_address_overwrites_other_memory() {
    let mut bench = Bench::new(ALL_ON);
    bench.multiply(SHAPE, &with(0x4020, 0x18_0000)).unwrap();
    assert_ne!(bench.machine.ram[0x18_0000..][..64], [0; 64]);
}

#[test]
fn dma_needs_each_step_of_cache_maintenance() {
    use Maintenance::{Clean, CleanInvalidate, Invalidate};
    let steps = [
        (BUFFERS.input, Clean),
        (BUFFERS.weights, Clean),
        (BUFFERS.output, CleanInvalidate),
        (BUFFERS.output, Invalidate),
    ];
    for left_out in 0..=steps.len() {
        let mut bench = Bench::new("seed=1");
        bench.read(NPU).unwrap();
        let expected = bench.prepare(SHAPE, &our_commands(SHAPE));
        for (place, (start, step)) in [(COMMANDS, Clean)].into_iter().chain(steps).enumerate() {
            if step == Invalidate {
                assert_eq!(bench.run(COMMANDS, 130, 1), Ok(true));
            }
            for line in
                (start..start + 4096).step_by(64).filter(|_| place == 0 || place != left_out)
            {
                bench.chip.maintain(&mut bench.machine, step, line.into());
            }
        }
        assert_eq!(bench.product(SHAPE) == expected, left_out == 0, "{left_out}");
    }
}

#[test]
fn no_register_of_a_task_can_be_left_out_or_be_nonsense() {
    for register in registers(&our_commands(SHAPE)).into_keys().filter(|&it| it != 0x1184) {
        let mut without = our_commands(SHAPE);
        without.iter_mut().filter(|it| **it & 0xffff == register).for_each(|it| *it = 0);
        let found = Bench::new(ALL_ON).multiply(SHAPE, &without);
        assert!(matches!(found, Err(Trouble::NotUnderstood(_))), "{register:#x}");
        assert_ne!(
            Bench::new(ALL_ON).multiply(SHAPE, &with(register, 0xffff_ffff)),
            RIGHT,
            "{register:#x}"
        );
    }
}

#[test]
fn other_blocks_bits_unknown_registers_and_a_write_to_the_regulator_are_errors() {
    for (address, value) in [
        (CRU + 0x878, 0xffff_0000),
        (PMU + 0x14c, 0x1_0001),
        (PMU, 0),
        (0xfea9_0010, 3),
        (0xfec0_0018, 0),
    ] {
        let found = Bench::new(ALL_ON).write(address, value);
        assert!(matches!(found, Err(Trouble::NotUnderstood(_))), "{address:#x}");
    }
}
