//! Each rule that the assembler holds an instruction to, on both sides of its limit.

use firstlight_hsi::assembler::{assemble, assemble_checked};
use firstlight_hsi::instruction::Instruction;

/// Asserts that `{}` in `line` may be `good`, and that `bad` gets this message, pointed at `operand`.
#[track_caller]
fn rule(line: &str, [good, bad]: [u32; 2], operand: &str, message: &str) {
    let [good, bad] = [good, bad].map(|value| line.replace("{}", &value.to_string()));
    let checked =
        |line: &str| assemble_checked(line, &[]).next().unwrap().map_err(|error| error.to_string());
    assert_eq!(checked(&good).err(), None);
    let column = bad.find(&format!(" {operand}=")).unwrap() + operand.len() + 3;
    assert_eq!(checked(&format!("; first\n{bad}")), Err(format!("2:{column}: {message}")));

    let encoded = assemble(&bad).next().unwrap().unwrap();
    let disassembled = Instruction::decode(&encoded).unwrap().to_string();
    assert!(disassembled.starts_with(".unchecked "), "{disassembled}");
    assert_eq!(checked(&disassembled), Ok(encoded));
}

#[test]
fn a_transfer_is_bounded_and_only_a_load_pads() {
    rule(
        "load region=0 sram=0 bytes=1 x=256 y=256 after_y={}",
        [0, 1],
        "x",
        "a transfer's runs (x * y * z, with padding) must be at most 65536, not 65792",
    );
    rule(
        "load region=0 sram=0 bytes=0x100000 z=2 tail={}",
        [0, 1],
        "bytes",
        "a transfer's size (bytes * x * y * z, with padding) must be at most 2097152, not 2097154",
    );
    rule(
        "store region=0 sram=0 bytes=2 offset={}",
        [u32::MAX - 2, u32::MAX - 1],
        "offset",
        "the bytes at offset reach 0xffffffff, past the end of any region, which has less than 4 GiB",
    );
    for operand in ["pad", "tail", "before_x", "after_x", "before_y", "after_y"] {
        let message = format!("{operand} must be 0 in a store: only a load may pad");
        rule(&format!("store region=0 sram=0 bytes=1 {operand}={{}}"), [0, 1], operand, &message);
    }
}

#[test]
fn a_matmul_is_bounded_and_has_whole_rows_of_int32() {
    let matmul = |operands| format!("matmul a=0 b=0 a_stride=0 b_stride=0 {operands}");
    rule(
        &matmul("m=1 n=1 k=1 c_stride=0 c={}"),
        [4, 6],
        "c",
        "c must be a multiple of 4, not 6, since C's elements are INT32",
    );
    rule(
        &matmul("m=1 n=1 k=1 c=0 c_stride={}"),
        [4, 5],
        "c_stride",
        "c_stride must be a multiple of 4, not 5, since C's elements are INT32",
    );
    rule(
        &matmul("m=1 lines=2 n=3 k=1 c=0 c_stride={}"),
        [12, 8],
        "c_stride",
        "c_stride must be at least 4 * n, which is 12, not 8: the rows of C may not overlap",
    );
    rule(
        &matmul("m=1 n=1 c=0 c_stride=0 taps_x=4 k={}"),
        [32767, 32768],
        "k",
        "the terms of a sum (k * taps_x * taps_y) must be at most 131071, not 131072",
    );
    rule(
        &matmul("m=1 k=2048 c=0 c_stride=0 n={}"),
        [1024, 1025],
        "n",
        "the elements of B (n * k * taps_x * taps_y) must be at most 2097152, not 2099200",
    );
    rule(
        &matmul("n=64 k=32768 c=0 c_stride=256 m={}"),
        [1024, 1025],
        "m",
        "a matmul's MACs (lines * m * n * k * taps_x * taps_y) must be at most 2147483648, not 2149580800",
    );
}

#[test]
fn a_vector_instruction_is_bounded() {
    rule(
        "requant from=0 to=0 channels=0 from_stride=0 to_stride=0 columns=8192 rows={}",
        [8192, 8193],
        "rows",
        "the elements that are read (rows * columns) must be at most 67108864, not 67117056",
    );
    rule(
        "pool from=0 to=0 channels=8192 taps_x={}",
        [8192, 8193],
        "channels",
        "the elements that are read (channels * x * y * taps_x * taps_y) must be at most 67108864, not 67117056",
    );
    rule(
        "pool from=0 to=0 channels=1 x=256 from_x=2 from_y=1024 y={}",
        [256, 257],
        "from",
        "an operand's separate runs of bytes must be at most 65536, not 65792",
    );
}

#[test]
fn every_operand_lies_inside_sram() {
    let add = "add count=8 a_multiplier=0 a_exponent=0 b_multiplier=0 b_exponent=0 multiplier=0 exponent=0";
    // The bytes from each operand's first to its last.
    for (line, spans) in [
        ("load region=0 bytes=3 tail=1 before_x=1 sram_x=16", &[("sram", 20)][..]),
        ("store region=0 bytes=4 z=3 sram_z=8", &[("sram", 20)]),
        (
            "matmul m=2 n=3 k=4 a_stride=8 b_stride=3 c_stride=16",
            &[("a", 12), ("b", 12), ("c", 28)],
        ),
        (
            "matmul m=2 n=1 k=4 a_stride=8 b_stride=1 c_stride=4 transpose=1",
            &[("a", 26), ("b", 4), ("c", 8)],
        ),
        (
            "requant rows=2 columns=3 from_stride=12 to_stride=4",
            &[("from", 24), ("channels", 36), ("to", 7)],
        ),
        (add, &[("a", 8), ("b", 8), ("to", 8)]),
        ("pool channels=2 x=2 from_x=4 to_x=2 taps_y=2 tap_y=16", &[("from", 22), ("to", 4)]),
        ("lookup count=5", &[("from", 5), ("table", 256), ("to", 5)]),
    ] {
        for &(operand, span) in spans {
            let addresses = spans
                .iter()
                .map(|(name, _)| format!(" {name}={}", if *name == operand { "{}" } else { "0" }));
            let highest = 0x20_0000 - span;
            let message =
                format!("the bytes at {operand} reach 0x200003, past the end of SRAM at 0x1fffff");
            rule(
                &format!("{line}{}", String::from_iter(addresses)),
                [highest, highest + 4],
                operand,
                &message,
            );
        }
    }
}

#[test]
fn an_instruction_cannot_wait_for_itself() {
    rule(
        "load region=0 sram=0 bytes=1 signal=7 wait2={}",
        [6, 7],
        "wait2",
        "wait2 must differ from signal: event 7 is set only when this instruction has finished",
    );
}
