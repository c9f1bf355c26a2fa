//! Mesa's `rocket` driver, which runs on real boards, judges the model and our driver's commands.
//! `scripts/build-rocket` builds it, and `scripts/test --long` runs these.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::sync::Mutex;

use fastrand::Rng;
use firstlight_gemm::Shape;
use firstlight_rk3588_task::{self as task, Addresses, Kind};

use crate::bench::{ALL_ON, Bench, registers};

/// The same as in `mesa/fake_device.c`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Case {
    input: [u32; 2],
    output: [u32; 2],
    channels: u32,
    kernels: u32,
    kernel_side: u32,
    stride: u32,
    padding: u32,
    input_zero_point: i32,
    weight_zero_point: i32,
    output_zero_point: i32,
    output_scale: f32,
}

struct Operands {
    input: Vec<u8>,
    weights: Vec<u8>,
    biases: Vec<i32>,
}

/// What Mesa asked of the NPU.
#[derive(Default)]
struct Submitted {
    tasks: Vec<Vec<u64>>,
    memory: Vec<u8>,
}

type Submit = unsafe extern "C" fn(&mut Submitted, *mut u8, usize, u32, u32);
type Convolve =
    unsafe extern "C" fn(&Case, *const u8, *const u8, *const i32, *mut u8, Submit, *mut c_void);

unsafe extern "C" fn submit(
    seen: &mut Submitted,
    memory: *mut u8,
    bytes: usize,
    address: u32,
    count: u32,
) {
    // SAFETY: the fake device passes its memory, which nothing else uses meanwhile.
    let memory = unsafe { std::slice::from_raw_parts_mut(memory, bytes) };
    let mut bench = Bench::new(ALL_ON);
    bench.machine.ram = memory.to_vec();
    assert_eq!(bench.run(address, count, 1), Ok(true));
    memory.copy_from_slice(&bench.machine.ram);
    let commands = &memory[address as usize..].as_chunks().0[..count as usize];
    seen.tasks.push(commands.iter().map(|&command| u64::from_le_bytes(command)).collect());
    seen.memory = bench.machine.ram;
}

impl Case {
    fn operands(&self, random: &mut Rng) -> Operands {
        let mut bytes = |count: u32| Vec::from_iter((0..count).map(|_| random.u8(..)));
        let input = bytes(self.input[0] * self.input[1] * self.channels);
        let weights = bytes(self.kernels * self.kernel_side.pow(2) * self.channels);
        Operands {
            input,
            weights,
            biases: (0..self.kernels).map(|_| random.i32(-20_000..20_000)).collect(),
        }
    }

    fn by_mesa(&self, operands: &Operands) -> (Vec<u8>, Submitted) {
        static FAKE_DEVICE: Mutex<()> = Mutex::new(());
        let path =
            std::env::var_os("FIRSTLIGHT_ROCKET").expect("the library from scripts/build-rocket");
        let mut output = vec![0; (self.output[0] * self.output[1] * self.kernels) as usize];
        let (mut seen, _only_user) = (Submitted::default(), FAKE_DEVICE.lock());
        let Operands { input, weights, biases } = operands;
        // SAFETY: that is the function's type, and each buffer has the size that the case gives it.
        unsafe {
            let library = libloading::Library::new(path).unwrap();
            let convolve = library.get::<Convolve>(b"convolve").unwrap();
            convolve(
                self,
                input.as_ptr(),
                weights.as_ptr(),
                biases.as_ptr(),
                output.as_mut_ptr(),
                submit,
                (&raw mut seen).cast(),
            );
        }
        (output, seen)
    }

    /// One value of the output by the definition, before it is rounded and clamped.
    fn exact(&self, operands: &Operands, at: u32) -> f64 {
        let (pixel, kernel, side) = (at / self.kernels, at % self.kernels, self.kernel_side);
        let mut sum = operands.biases[kernel as usize];
        for tap in 0..side * side {
            let row =
                (pixel / self.output[1] * self.stride + tap / side).wrapping_sub(self.padding);
            let column =
                (pixel % self.output[1] * self.stride + tap % side).wrapping_sub(self.padding);
            if row < self.input[0] && column < self.input[1] {
                let input =
                    &operands.input[((row * self.input[1] + column) * self.channels) as usize..];
                let weights =
                    &operands.weights[((kernel * side * side + tap) * self.channels) as usize..];
                for (&a, &b) in input.iter().zip(weights).take(self.channels as usize) {
                    sum += (i32::from(a) - self.input_zero_point)
                        * (i32::from(b) - self.weight_zero_point);
                }
            }
        }
        f64::from(sum) / f64::from(self.output_scale) + f64::from(self.output_zero_point)
    }
}

/// Its image is square, since Mesa takes the height of any other for its width.
fn convolution(random: &mut Rng, side: u32, channels: u32, kernel_side: u32) -> Case {
    let (stride, padding) = (random.u32(1..=2), random.u32(0..=kernel_side / 2));
    let terms = u16::try_from(kernel_side.pow(2) * channels).unwrap();
    Case {
        input: [side; 2],
        output: [(side + 2 * padding - kernel_side) / stride + 1; 2],
        channels,
        kernels: 16 * random.u32(1..=6),
        kernel_side,
        stride,
        padding,
        input_zero_point: random.i32(112..144),
        weight_zero_point: random.i32(120..136),
        output_zero_point: random.i32(100..156),
        output_scale: f32::from(terms).sqrt() * (120.0 + 60.0 * random.f32()),
    }
}

#[test]
#[ignore = "it needs Mesa"]
fn mesas_convolutions_come_out_within_1_of_exact_arithmetic() {
    let (mut random, mut split, mut values, mut off_by_one) = (Rng::with_seed(1), 0, 0, 0);
    for number in 0..100 {
        let kernel_side = [1, 3, 3, 5][number % 4];
        // The largest do not fit the buffer, so Mesa splits them into several tasks.
        let (side, channels) = match number {
            ..94 => (random.u32(kernel_side.max(2)..=20), 16 * random.u32(1..=8)),
            _ => (random.u32(80..=112), 64),
        };
        let case = convolution(&mut random, side, channels, kernel_side);
        let operands = case.operands(&mut random);
        let (output, submitted) = case.by_mesa(&operands);
        for (at, &found) in (0..).zip(&output) {
            let error =
                (f64::from(found) - case.exact(&operands, at).round().clamp(0.0, 255.0)).abs();
            assert!(error <= 1.0, "{case:?} is off by {error} at {at}");
            off_by_one += usize::from(error != 0.0);
        }
        let distinct = BTreeSet::from_iter(&output).len();
        assert!(distinct >= output.len().min(128) / 4, "{case:?} shows too little");
        (split, values) = (split + usize::from(submitted.tasks.len() > 1), values + output.len());
    }
    println!(
        "100 convolutions, {split} in several tasks: {off_by_one} of {values} values are off by 1"
    );
    assert!(split > 0 && 100 * off_by_one < values);
}

/// The registers in which the manual says that we differ from Mesa.
fn listed_differences() -> BTreeSet<u64> {
    let manual = include_str!("../../../docs/rk3588.md");
    let section = manual.split("### Where our commands differ from Mesa's").nth(1).unwrap();
    let cells =
        section.split("\n#").next().unwrap().lines().filter_map(|row| row.split('|').nth(1));
    let words = cells.flat_map(|cell| cell.split([' ', ',']));
    words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect()
}

#[test]
#[ignore = "it needs Mesa"]
fn our_commands_and_layouts_are_mesas_but_for_the_listed_registers() {
    let (mut random, mut differing) = (Rng::with_seed(2), BTreeSet::new());
    let sides = |step: u32, most: u32| (step..=most).step_by(step as usize);
    let shapes = sides(4, 128)
        .flat_map(|m| sides(32, 128).flat_map(move |n| sides(64, 1024).map(move |k| [m, n, k])));
    for [m, n, k] in shapes {
        let case = Case {
            input: [1, m],
            output: [1, m],
            kernels: n,
            stride: 1,
            input_zero_point: 128,
            weight_zero_point: 128,
            output_zero_point: 128,
            ..convolution(&mut random, 1, k, 1)
        };
        let operands = case.operands(&mut random);
        let Submitted { tasks, memory } = case.by_mesa(&operands).1;
        let [theirs] = &tasks[..] else { panic!("Mesa splits {case:?}") };
        let values: BTreeMap<_, _> = registers(theirs);
        let [input, weights, output] =
            [0x1070, 0x1110, 0x4020].map(|it| u32::try_from(values[&it]).unwrap());
        let shape = Shape { m: m as usize, n: n as usize, k: k as usize };
        let ours = task::commands(shape, Addresses { input, weights, output }, Kind::Product);

        assert_eq!(ours.len(), theirs.len());
        for (ours, theirs) in ours.iter().zip(theirs).filter(|(ours, theirs)| ours != theirs) {
            assert_eq!((ours ^ theirs) & 0xffff_0000_0000_ffff, 0, "the order differs");
            differing.insert(ours & 0xffff);
        }
        let signed = |byte: &u8| (byte ^ 0x80).cast_signed();
        let a = Vec::from_iter(operands.input.iter().map(signed));
        let b = Vec::from_iter(
            (0..shape.k * shape.n)
                .map(|at| signed(&operands.weights[at % shape.n * shape.k + at / shape.n])),
        );
        let (mut our_input, mut our_weights) = (a.clone(), b.clone());
        task::pack_input(shape, &a, &mut our_input);
        task::pack_weights(shape, &b, &mut our_weights);
        for (ours, address) in [(our_input, input), (our_weights, weights)] {
            let theirs = memory[address as usize..].iter().map(|byte| byte.cast_signed());
            assert!(theirs.take(ours.len()).eq(ours), "a layout differs for {shape}");
        }
    }
    assert_eq!(differing, listed_differences());
}
