//! `asm` and `disasm`.

use std::fs;
use std::path::Path;

use crate::support::{ROOT, Ran, assert_has, firstlight};

fn asm(source: &Path, output: &Path) -> Ran {
    firstlight().arg("asm").arg(source).arg("-o").arg(output).output().unwrap().into()
}

fn disasm(program: &Path) -> Ran {
    firstlight().arg("disasm").arg(program).output().unwrap().into()
}

#[test]
fn each_of_the_firmwares_programs_survives_the_round_trip() {
    let folder = tempfile::tempdir().unwrap();
    let [first, text, second] = ["first", "text", "second"].map(|name| folder.path().join(name));
    let sources = Vec::from_iter(fs::read_dir(ROOT.join("firmware/programs")).unwrap());
    assert!(sources.len() > 5);
    for source in sources {
        asm(&source.unwrap().path(), &first).exits(0);
        fs::write(&text, disasm(&first).exits(0).stdout).unwrap();
        asm(&text, &second).exits(0);
        assert_eq!(fs::read(&first).unwrap(), fs::read(&second).unwrap());
    }
}

#[test]
fn every_mistake_is_located_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let [source, output] = ["bad.npu", "out"].map(|name| folder.path().join(name));
    fs::write(&source, "load region=9 sram=0 bytes=1\r\n\r\n  jump\r\n").unwrap();
    let stderr = asm(&source, &output).exits(2).stderr;
    assert_has(&stderr, "bad.npu:1:13: region must be from 0 to 7, not 9");
    assert_has(&stderr, "bad.npu:3:3: 'jump' is no instruction");
    assert!(!output.exists());
    assert_has(&disasm(&source).exits(2).stderr, "not whole instructions");
    fs::write(&output, [0x7f; 64]).unwrap();
    assert_has(&disasm(&output).exits(2).stderr, "instruction 0: unknown opcode");
}
