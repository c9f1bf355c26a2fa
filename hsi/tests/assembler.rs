//! The assembler and the encoding, by example and by property.

use firstlight_hsi::assembler::{assemble, assemble_checked};
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{EXTENSION_OPCODES, Encoded, Instruction, OPCODES};
use proptest::prelude::*;

const MATMUL: &str = "matmul a=1 b=2 c=0x030405 m=6 n=7 k=8 a_stride=9 b_stride=10 c_stride=11";

fn one(source: &str) -> Encoded {
    assemble(source).next().unwrap().unwrap()
}

#[test]
fn operands_land_in_their_bytes_little_endian() {
    let mut expected = vec![0x10, 0, 1, 2, 3, 0, 0, 0, 0, 0, 1, 0, 0, 2, 0, 0, 5, 4, 3];
    expected.extend([6, 0, 7, 0, 8, 0, 9, 0, 0, 10, 0, 0, 11, 0, 0, 1, 0, 0xfe, 0xff, 0xff, 0xff]);
    expected.extend([1, 0, 0, 0, 0, 1, 1]);
    expected.resize(64, 0);
    let source = format!("{MATMUL} transpose=1 init=-2 signal=513 wait=3");
    assert_eq!(one(&source), *expected);
}

#[test]
fn a_file_from_a_windows_editor_assembles_the_same() {
    let saved = "\u{feff}; title\r\n.equ N, 64\r\n\tload region=0, sram=0, bytes=N ; note\r\n";
    assert_eq!(one(saved), one("load region=0 sram=0 bytes=64"));
}

#[test]
fn a_mistake_comes_with_its_line_and_column() {
    for (source, expected) in [
        ("\n  lod", "2:3: 'lod' is no instruction"),
        ("load sram", "1:6: expected NAME=VALUE, found 'sram'"),
        ("load m=1", "1:6: load has no operand 'm'"),
        ("load x=1 x=2", "1:10: 'x' is given twice"),
        ("load region=0 sram=0", "1:1: load needs the operand 'bytes'"),
        ("load region=8", "1:13: region must be from 0 to 7, not 8"),
        ("load offset=-1", "1:13: offset must be from 0 to 4294967295, not -1"),
        ("load sram=A", "1:11: 'A' is neither a number nor a constant defined above"),
        (".unchecked", "1:1: expected an instruction after .unchecked"),
        (".unchecked load region=8", "1:24: region must be from 0 to 7, not 8"),
        (".equ A 1\n.equ A 2", "2:6: 'A' is given twice"),
    ] {
        let error = assemble(source).find_map(Result::err).unwrap();
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn decoding_refuses_unknown_opcodes_reserved_bytes_and_bad_operands() {
    for (byte, value, fault) in [
        (0, 0, FaultCode::Opcode),
        (63, 1, FaultCode::Operand),
        (19, 0, FaultCode::Operand),
        (34, 2, FaultCode::Operand),
    ] {
        let mut encoded = one(MATMUL);
        encoded[byte] = value;
        assert_eq!(Instruction::decode(&encoded), Err(fault));
    }
}

#[test]
fn fields_fit_their_bytes_and_do_not_overlap() {
    for opcode in OPCODES {
        assert!(!EXTENSION_OPCODES.contains(&opcode.code));
        let mut taken = [false; 64];
        taken[0] = true;
        for field in opcode.fields() {
            let (low, high) = (*field.range.start(), *field.range.end());
            let limit = 1 << (8 * field.bytes - usize::from(low < 0));
            assert!(-limit <= low && high < limit, "{field:?}");
            for byte in &mut taken[field.offset..][..field.bytes] {
                assert!(!std::mem::replace(byte, true), "{field:?}");
            }
        }
    }
}

fn any_source_line() -> impl Strategy<Value = String> {
    (0..OPCODES.len()).prop_flat_map(|index| {
        let opcode = &OPCODES[index];
        let operand = |field: &'static firstlight_hsi::instruction::Field| {
            field.range.clone().prop_map(|value| format!("{}={value}", field.name))
        };
        let operands: Vec<_> = opcode.fields().map(operand).collect();
        operands.prop_map(|operands| format!("{} {}", opcode.mnemonic, operands.join(" ")))
    })
}

proptest! {
    #[test]
    fn printing_an_instruction_gives_assembly_for_the_same_bytes(source in any_source_line()) {
        let encoded = one(&source);
        let printed = Instruction::decode(&encoded).unwrap().to_string();
prop_assert_eq!(assemble_checked(&printed, &[]).next(), Some(Ok(encoded)));
    }

    #[test]
    fn any_text_gives_valid_instructions_or_errors_inside_it(
        source in "((load|matmul|\\.equ|region=|sram=|bytes=|init=|0x|-|9{1,20}|é|;|=|\n) ?){0,14}"
    ) {
        for result in assemble_checked(&source, &[]) {
            match result {
                Ok(encoded) => prop_assert!(Instruction::decode(&encoded).is_ok()),
                Err(error) => {
                    let line = source.lines().nth(error.line - 1).unwrap();
                    prop_assert!(error.column <= line.chars().count() + 1);
                }
            }
        }
    }
}
