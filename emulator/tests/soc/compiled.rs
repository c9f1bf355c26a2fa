//! The compiler's programs on the device, which refuses any that lacks a wait.

#[rustfmt::skip]
mod cases;

use firstlight_compiler::cases::{Case, benchmarks};
use firstlight_compiler::{
    Axis, Convolution, Error, INPUT, Kind, OUTPUT, Operator, Output, SECOND, product_capabilities,
};
use firstlight_emulator::map::NPU_ID;
use firstlight_emulator::testbench::{Region, npu_register};
use firstlight_gemm::{self as gemm, Shape};
use firstlight_hsi::Geometry;
use firstlight_hsi::registers::npu::Npu;
use proptest::prelude::*;

use crate::bench::running;

const POISON: u8 = 0xa5;

/// Between them, these have every number of a geometry at both of its ends, and mismatched.
const GEOMETRIES: [&str; 8] = [
    "default",
    "small",
    "tile=4,tiles=1,banks=4,sram=128K,iccm=8K",
    "tile=32,tiles=4,banks=32,sram=8M,iccm=512K",
    "tile=32,tiles=1,banks=32,sram=128K",
    "tile=4,tiles=4,banks=8,sram=4M",
    "tile=16,sram=512K,iccm=16K",
    "tile=8,banks=8,sram=1M",
];

pub fn geometries() -> [Geometry; 8] {
    GEOMETRIES.map(|text| text.parse().unwrap())
}

/// Runs a case with jitter, and returns what is in its four regions afterwards.
fn run(case: &Case, geometry: Geometry) -> [Vec<u8>; 4] {
    run_into(case, geometry, OUTPUT)
}

/// The same, with the output written over the bytes of this region.
fn run_into(case: &Case, geometry: Geometry, output: u32) -> [Vec<u8>; 4] {
    let mut contents =
        case.operator.sizes().unwrap().map(|size| vec![POISON.cast_signed(); size as usize]);
    let [input, second, _, channels] = &mut contents;
    case.fill(input, second, channels);
    let mut bench = running(&format!("seed={} jitter=300 npu={geometry}", case.seed), NPU_ID);
    let mut regions = contents.map(|bytes| bench.add_region(&bytes, false));
    regions[OUTPUT as usize] = Region { writable: true, ..regions[output as usize] };
    for job in case.operator.compile_for(geometry).unwrap().jobs() {
        bench
            .run_job(job, &regions)
            .unwrap_or_else(|why| panic!("{why}, in {case:?} on {geometry}"));
    }
    regions.map(|region| bench.bytes_of(region).to_vec())
}

#[test]
fn an_addition_in_place_is_right() {
    let additions = cases::CASES.iter().filter(|case| matches!(case.operator, Operator::Add(..)));
    assert!(additions.clone().count() >= 3);
    for case in additions {
        for operand in [INPUT, SECOND] {
            for geometry in [Geometry::DEFAULT, Geometry::SMALL] {
                assert!(run_into(case, geometry, operand)[2] == run(case, geometry)[2], "{case:?}");
            }
        }
    }
}

#[test]
fn every_fixed_case_gives_numpys_result() {
    let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    for case in cases::CASES {
        assert_eq!(crc.checksum(&run(case, Geometry::DEFAULT)[2]), case.crc, "{case:?}");
    }
    assert!(cases::CASES.len() >= 300);
    assert!(cases::CASES.iter().any(|case| case.operator.compile().unwrap().jobs().count() > 1));
}

/// Runs each fixed case on the next of these geometries.
fn fixed_cases_on(geometries: &[Geometry]) {
    let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    let mut refused = 0;
    for (case, &geometry) in cases::CASES.iter().zip(geometries.iter().cycle()) {
        // One case has a window of 100 by 100, which a sixteenth of 128 KiB does not hold.
        if matches!(case.operator.compile_for(geometry), Err(Error::Window)) {
            refused += 1;
        } else {
            assert_eq!(crc.checksum(&run(case, geometry)[2]), case.crc, "{case:?} on {geometry}");
        }
    }
    assert!(refused <= 1);
}

#[test]
fn the_fixed_cases_give_numpys_results_on_the_small_npu() {
    fixed_cases_on(&[Geometry::SMALL]);
}

#[test]
fn the_fixed_cases_give_numpys_results_on_other_geometries() {
    // The kinds of operator repeat every nine cases, so each kind meets each of seven geometries.
    fixed_cases_on(&geometries()[1..]);
}

/// The cycles that a benchmark takes, and its budget. Neither depends on the operands.
fn timed(benchmark: benchmarks::Benchmark, geometry: Geometry) -> [u64; 2] {
    let (mut bench, mut totals) = (running(&format!("npu={geometry}"), NPU_ID), [0; 4]);
    for Case { operator, .. } in benchmark.cases {
        let sizes = operator.sizes().unwrap();
        let regions = sizes.map(|size| bench.add_region(&vec![0; size as usize], true));
        for job in operator.compile_for(geometry).unwrap().jobs() {
            bench.run_job(job, &regions).unwrap();
            let counters = [Npu::CYCLES, Npu::MACS, Npu::LOADED_BYTES, Npu::STORED_BYTES];
            for (total, counter) in totals.iter_mut().zip(counters) {
                *total += bench.read(npu_register(counter), 8);
            }
        }
    }
    let [cycles, macs, loaded, stored] = totals;
    [cycles, benchmark.budget(macs, loaded + stored, geometry)]
}

#[test]
fn every_geometry_meets_its_budgets_and_none_is_idle() {
    for geometry in geometries() {
        for &benchmark in benchmarks::ALL {
            let [cycles, budget] = timed(benchmark, geometry);
            let what = format!("{cycles} of {budget} cycles for {benchmark:?} on {geometry}");
            assert!(cycles <= budget, "{what}");
            if [Geometry::DEFAULT, Geometry::SMALL].contains(&geometry) {
                assert!(2 * cycles > budget, "an NPU of half the speed would pass: {what}");
            }
        }
    }
}

#[test]
fn a_product_within_the_capabilities_has_at_most_a_mebibyte_of_instructions() {
    for geometry in geometries() {
        let gemm::Capabilities { max, max_macs, .. } = product_capabilities(geometry);
        assert!(max.k >= 140_000 && max_macs >= 4 * max.k);
        let rest = |one: usize, other: usize, most: usize| (max_macs / one / other).clamp(1, most);
        let mut shapes = Vec::new();
        for short in [1, 65, 129] {
            shapes.push([max.m, rest(max.m, short, max.n), short]);
            shapes.push([rest(max.n, short, max.m), max.n, short]);
            for other in [1, 17, max.m] {
                let k = rest(short, other, max.k);
                shapes.extend([[short, other, k], [other, short, k]]);
            }
        }
        for [m, n, k] in shapes.into_iter().map(|sides| sides.map(|it| it.try_into().unwrap())) {
            let operator = Operator::Convolution(Convolution::product(m, n, k, Output::Sums));
            let bytes: usize =
                operator.compile_for(geometry).unwrap().jobs().map(size_of_val).sum();
            assert!(bytes <= 1 << 20, "{bytes} bytes for {m}, {n}, {k} on {geometry}");
        }
    }
}

#[test]
fn an_operator_that_makes_no_sense_is_refused() {
    let plain = Convolution::product(8, 8, 8, Output::Sums);
    let with = |x| Convolution { x, ..plain };
    for (convolution, expected) in [
        (Convolution { kind: Kind::Dense(0), ..plain }, Error::Empty),
        (with(Axis { stride: 0, ..plain.x }), Error::Empty),
        (with(Axis { taps: 9, ..plain.x }), Error::Empty),
        (with(Axis { taps: 3, padding: [3, 0], ..plain.x }), Error::Padding),
        (with(Axis::plain(1 << 30)), Error::Tensor),
        (with(Axis { size: 1 << 20, taps: 2, dilation: 1 << 19, ..plain.x }), Error::Window),
    ] {
        assert_eq!(Operator::Convolution(convolution).compile().unwrap_err(), expected);
    }
}

#[test]
fn a_widely_dilated_convolution_keeps_its_tiles_large() {
    for dilation in [12, 24, 36] {
        let axis = Axis { taps: 3, dilation, padding: [dilation; 2], ..Axis::plain(65) };
        let layer =
            Convolution { y: axis, x: axis, ..Convolution::product(1, 256, 2048, Output::Sums) };
        let jobs = Operator::Convolution(layer).compile().unwrap().jobs().count();
        assert!(jobs < 200, "{jobs} jobs with a dilation of {dilation}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(60))]

    #[test]
    fn a_product_of_any_shape_is_the_scalar_one(m in 1..700_u32, n in 1..300_u32, k in 1..2200_u32, seed: u32, which in 0..GEOMETRIES.len()) {
        let k = k.min(3_000_000 / (m * n)).max(1);
        let operator = Operator::Convolution(Convolution::product(m, n, k, Output::Sums));
        let [a, b, c, _] = run(&Case { operator, seed, exponent: 0, crc: 0 }, geometries()[which]);
        let [a, b] = [a, b].map(|bytes| Vec::from_iter(bytes.into_iter().map(u8::cast_signed)));
        let mut expected = vec![0; c.len() / 4];
        gemm::scalar(Shape { m: m as usize, n: n as usize, k: k as usize }, &a, &b, &mut expected);
        prop_assert!(expected.into_iter().flat_map(i32::to_le_bytes).eq(c));
    }
}
