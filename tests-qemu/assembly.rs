//! The sizes and encodings that `asm`, `disasm` and `exec` take.

use crate::desk::Desk;
use crate::support::assert_has;

#[test]
fn disasm_reads_a_program_that_is_larger_than_any_source() {
    let (desk, lines) = (Desk::new(), (16 << 20) / 64 + 1);
    desk.write("long.npu", "load region=0 sram=0 bytes=1\n".repeat(lines));
    desk.call("asm long.npu -o long.bin").exits(0);
    assert_eq!(desk.call("disasm long.bin").exits(0).stdout.lines().count(), lines);
    assert_has(&desk.call("disasm /dev/zero").exits(2).stderr, "larger than 64 MiB");
    assert_has(&desk.call("asm /dev/zero -o long.bin").exits(2).stderr, "larger than 16 MiB");
}

#[test]
fn a_source_is_the_same_program_however_it_was_saved() {
    let desk = Desk::new();
    desk.call("asm p.npu -o clean.bin").exits(0);
    let source = desk.read("p.npu");
    // Whole instructions in length, as an assembled program is.
    let marked = format!("\u{feff}{:<2047}", source.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(marked.encode_utf16().flat_map(bytes));
    let with_cr = source.replace('\n', "\r").into_bytes();
    for saved in [with_cr, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        desk.write("saved.npu", saved);
        desk.call("asm saved.npu -o saved.bin && cmp clean.bin saved.bin").exits(0);
        desk.call("exec saved.npu --input a.npy --input a.npy --output c.npy:int32:3x3").exits(0);
    }
    desk.write("bad.npu", "; one\r\r  jump\r");
    assert_has(&desk.call("asm bad.npu -o bad.bin").exits(2).stderr, "bad.npu:3:3: 'jump'");
    let cut = desk.sh("head -c 100 clean.bin > cut.bin; firstlight exec cut.bin");
    assert_has(&cut.exits(2).stderr, "not whole instructions");
}

#[test]
fn a_broken_rule_is_located_and_the_npu_refuses_it_when_it_is_unchecked() {
    let desk = Desk::new();
    let source = desk.read("p.npu").replace("c_stride=12", "c_stride=8");
    let line = 1 + source.lines().position(|line| line.starts_with("matmul")).unwrap();
    desk.write("bad.npu", &source);
    for command in ["asm bad.npu -o bad.bin", "exec bad.npu"] {
        let expected =
            format!("bad.npu:{line}:63: c_stride must be at least 4 * n, which is 12, not 8");
        assert_has(&desk.call(command).exits(2).stderr, &expected);
    }
    desk.write("bad.npu", source.replace("\nmatmul", "\n.unchecked matmul"));
    desk.call("asm bad.npu -o bad.bin").exits(0);
    desk.write("again.npu", desk.call("disasm bad.bin").exits(0).stdout);
    desk.call("asm again.npu -o again.bin && cmp bad.bin again.bin").exits(0);
    let ran = desk.call("exec bad.bin --input a.npy --input a.npy --output c.npy:int32:3x3");
    assert_has(&ran.exits(1).stdout, "fault 3 (");
}
