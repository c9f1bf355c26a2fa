//! The compiler's programs on the device, which refuses any that lacks a wait.

#[rustfmt::skip]
mod cases;

use firstlight_compiler::cases::Case;
use firstlight_compiler::{
    Axis, Convolution, Error, INPUT, Kind, OUTPUT, Operator, Output, SECOND,
};
use firstlight_emulator::map::NPU_ID;
use firstlight_emulator::testbench::Region;
use firstlight_gemm::{self as gemm, Shape};
use proptest::prelude::*;

use crate::bench::running;

const POISON: u8 = 0xa5;

/// Runs a case with jitter, and returns what is in its four regions afterwards.
fn run(case: &Case) -> [Vec<u8>; 4] {
    run_into(case, OUTPUT)
}

/// The same, with the output written over the bytes of this region.
fn run_into(case: &Case, output: u32) -> [Vec<u8>; 4] {
    let mut contents =
        case.operator.sizes().unwrap().map(|size| vec![POISON.cast_signed(); size as usize]);
    let [input, second, _, channels] = &mut contents;
    case.fill(input, second, channels);
    let mut bench = running(&format!("seed={} jitter=300", case.seed), NPU_ID);
    let mut regions = contents.map(|bytes| bench.add_region(&bytes, false));
    regions[OUTPUT as usize] = Region { writable: true, ..regions[output as usize] };
    for job in case.operator.compile().unwrap().jobs() {
        bench.run_job(job, &regions).unwrap_or_else(|why| panic!("{why}, in {case:?}"));
    }
    regions.map(|region| bench.bytes_of(region).to_vec())
}

#[test]
fn an_addition_in_place_is_right() {
    let additions = cases::CASES.iter().filter(|case| matches!(case.operator, Operator::Add(..)));
    assert!(additions.clone().count() >= 3);
    for case in additions {
        for operand in [INPUT, SECOND] {
            assert!(run_into(case, operand)[2] == run(case)[2], "{case:?}");
        }
    }
}

#[test]
fn every_fixed_case_gives_numpys_result() {
    let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    for case in cases::CASES {
        assert_eq!(crc.checksum(&run(case)[2]), case.crc, "{case:?}");
    }
    assert!(cases::CASES.len() >= 300);
    assert!(cases::CASES.iter().any(|case| case.operator.compile().unwrap().jobs().count() > 1));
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
    #![proptest_config(ProptestConfig::with_cases(40))]

    #[test]
    fn a_product_of_any_shape_is_the_scalar_one(m in 1..700_u32, n in 1..300_u32, k in 1..2200_u32, seed: u32) {
        let k = k.min(3_000_000 / (m * n)).max(1);
        let operator = Operator::Convolution(Convolution::product(m, n, k, Output::Sums));
        let [a, b, c, _] = run(&Case { operator, seed, exponent: 0, crc: 0 });
        let [a, b] = [a, b].map(|bytes| Vec::from_iter(bytes.into_iter().map(u8::cast_signed)));
        let mut expected = vec![0; c.len() / 4];
        gemm::scalar(Shape { m: m as usize, n: n as usize, k: k as usize }, &a, &b, &mut expected);
        prop_assert!(expected.into_iter().flat_map(i32::to_le_bytes).eq(c));
    }
}
