//! Custom instructions, through `fakes/extension.c`. `examples/extensions/compare.py` runs the examples.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::IMAGE;
use crate::infer::staged;
use crate::support::{ROOT, Ran, assert_has, firstlight, judged, succeed};

/// A user's folder, in which the command is run.
pub struct Folder(TempDir);

const PLUS: &str = "plus from=0 from_bytes=4 to=64 to_bytes=4";
const OTHER: &str = ".name = \"other\", .uuid = { 9 }";

impl Folder {
    /// With `plus.so`, whose descriptor has these changes.
    pub fn new(changes: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.build("plus.so", changes, &[]);
        folder
    }

    pub fn build(&self, name: &str, changes: &str, flags: &[&str]) {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o", name, &format!("-DCHANGES={changes}")]).args(flags);
        cc.arg("-I").arg(ROOT.join("extension")).arg(ROOT.join("tests-qemu/fakes/extension.c"));
        succeed(cc.current_dir(&self.0));
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = firstlight();
        command.args(shlex::split(arguments).unwrap()).current_dir(&self.0);
        command
    }

    fn call(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    pub fn judged(&self, arguments: &str) -> Ran {
        judged(&mut self.command(arguments))
    }

    /// Runs `body` with the bytes 1, 2, 3, 4 at 0 in SRAM, and stores those at 64 once it signals 2.
    fn exec(&self, body: &str, flags: &str) -> Ran {
        let first = "matmul a=0 b=0 c=0 m=1 n=1 k=1 a_stride=1 b_stride=1 c_stride=4 init=0x04030201 signal=1";
        let clear = "load region=0 sram=0 bytes=1 signal=3";
        self.write(
            "job.npu",
            format!("{clear}\n{first} wait=3\n{body}\nstore region=1 sram=64 bytes=4 wait=2"),
        );
        let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}\n";
        let length = u16::try_from(header.len()).unwrap().to_le_bytes();
        self.write(
            "zero.npy",
            [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), &[0]].concat(),
        );
        self.judged(&format!(
            "exec job.npu --extension plus.so --input zero.npy --output out.npy:uint8:4 {flags}"
        ))
    }
}

#[test]
fn the_assembler_the_device_and_the_reports_know_it_by_name() {
    let folder = Folder::new("");
    let body = format!("{PLUS} add=10 mode=4 wait=1\n{PLUS} add=20 mode=0 signal=2");
    let ran = folder.exec(&body, "--trace trace.json --html page.html").exits(0);
    // The first one's write to its input went no further than its copy.
    assert!(folder.read("out.npy").ends_with(&[21, 22, 23, 24]));
    assert_eq!(
        ["ext.plus.runs", "ext.plus.cycles"].map(|name| ran.metric("op.exec", name)),
        [Some(2), Some(2000)]
    );
    assert_has(str::from_utf8(&folder.read("page.html")).unwrap(), "<td>plus</td><td>op.exec</td>");
    let trace: Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    let slice = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .rfind(|event| event["name"] == "plus")
        .unwrap();
    assert_eq!(slice["args"]["assembly"], format!("{PLUS} add=20 mode=0 signal=2"));

    folder.call("asm job.npu -o job.bin --extension plus.so").exits(0);
    assert_has(
        &folder.call("disasm job.bin --extension plus.so").exits(0).stdout,
        &format!("{PLUS} add=10 mode=4 wait=1  ; 2"),
    );
    assert_has(&folder.call("asm job.npu -o job.bin").exits(2).stderr, "'plus' is no instruction");
    assert_has(
        &folder.call("asm job.npu -o plus.so --extension plus.so").exits(2).stderr,
        "would be overwritten",
    );
    assert_has(
        &folder.call("run --log plus.so --extension plus.so").exits(2).stderr,
        "would be overwritten",
    );
}

#[test]
fn a_program_does_not_run_on_another_extension_that_got_its_opcode() {
    let folder = Folder::new("");
    folder.build("other.so", OTHER, &[]);
    folder.write("job.npu", format!("{PLUS} add=1 mode=0"));
    folder.call("asm job.npu -o job.bin --extension plus.so").exits(0);
    let both = "job.bin --extension other.so --extension plus.so";
    assert_has(&folder.call(&format!("disasm {both}")).exits(2).stderr, "in that order");
    assert_has(
        folder.judged(&format!("exec {both}")).exits(1).message("op.exec"),
        "unknown opcode",
    );
}

#[test]
fn each_refusal_and_each_defect_latches_its_code() {
    let folder = Folder::new("");
    let in_place = "plus from=0 from_bytes=4 to=0 to_bytes=4 add=60 mode=0";
    for (body, says) in [
        // One instruction three times, on data that it makes too large itself.
        (
            format!("{in_place} wait=1\n{in_place}\n{in_place}"),
            "fault 75 (EOVERFLOW: an extension's verifier found that a result would not fit) at instruction 4",
        ),
        (
            "plus from=0 from_bytes=4 to=64 to_bytes=5 add=0 mode=0 wait=1".into(),
            "fault 22 (EINVAL",
        ),
        (
            ".unchecked plus from=0x1ffffe from_bytes=4 to=64 to_bytes=4 add=0 mode=0 wait=1"
                .into(),
            "past the end of SRAM",
        ),
        (
            ".unchecked plus from=0 from_bytes=33 to=64 to_bytes=33 add=0 mode=0 wait=1".into(),
            "fault 12 (",
        ),
        (format!("{PLUS} add=0 mode=2 wait=1"), "fault 12 ("),
        (format!("{PLUS} add=1 mode=1 wait=1"), "fault 13 ("),
        (format!("{PLUS} add=0 mode=3 wait=1"), "fault 13 ("),
        (format!("{PLUS} add=0 mode=0"), "a wait is missing"),
    ] {
        assert_has(folder.exec(&format!("{body} signal=2"), "").exits(1).message("op.exec"), says);
    }
    let crashed = folder.exec(&format!("{PLUS} add=0 mode=5 wait=1 signal=2"), "").exits(3);
    assert_has(&crashed.stdout, "QEMU crashed with the extension plus.so in it");
}

#[test]
fn the_assembler_holds_buffers_to_sram_and_to_the_declared_size() {
    let folder = Folder::new("");
    folder.write("job.npu", "plus from=0 from_bytes=4 to=0x1ffffe to_bytes=4 add=0 mode=0\nplus from=0 from_bytes=33 to=64 to_bytes=33 add=0 mode=0");
    let stderr = folder.call("asm job.npu -o job.bin --extension plus.so").exits(2).stderr;
    assert_has(&stderr, "job.npu:1:29: the bytes at to reach 0x200001, past the end of SRAM");
    assert_has(
        &stderr,
        "job.npu:2:1: the buffers have 66 bytes together, and this extension declares at most 64",
    );
}

#[test]
fn a_privileged_one_needs_a_privileged_job() {
    let folder = Folder::new(".attributes = FL_PRIVILEGED");
    let body = format!("{PLUS} add=1 mode=0 wait=1 signal=2");
    assert_has(
        folder.exec(&body, "").exits(1).message("op.exec"),
        "fault 11 (a privileged extension",
    );
    folder.exec(&body, "--privileged").exits(0);
    let ran = folder.judged("run --only ext.* --extension plus.so").exits(0);
    let listed = "plus 2.1.7, opcode 0x80, UUID 01020300-0000-0000-0000-000000000000, privileged";
    assert_eq!(ran.message("ext.instructions"), listed);
    assert_eq!(
        ["good", "bad"].map(|kind| ran.metric("ext.instructions", &format!("ext.plus.{kind}"))),
        [Some(2), Some(2)]
    );
}

#[test]
fn only_a_parallel_one_shares_its_cycles_with_another_engine() {
    let product =
        "matmul a=0x20000 b=0x20000 c=0x40000 m=128 n=128 k=128 a_stride=1 b_stride=1 c_stride=512";
    let cycles = |changes| {
        let ran = Folder::new(changes)
            .exec(&format!("{PLUS} add=1 mode=0 wait=1 signal=2\n{product}"), "")
            .exits(0);
        ran.metric("op.exec", "npu_cycles").unwrap()
    };
    // Alone, it holds the product's 272 cycles back, and of those only 101 overlap the store.
    assert_eq!(cycles("") - cycles(".attributes = FL_PARALLEL"), 272 - 101);
}

#[test]
fn a_hybrid_waits_for_its_cpu_half_in_the_user_s_image() {
    let folder = Folder::new(".attributes = FL_HYBRID");
    let (body, image) =
        (format!("{PLUS} add=10 mode=0 wait=1 signal=2"), format!("--image '{}'", *IMAGE));
    assert_has(
        folder.exec(&body, "").exits(1).message("op.exec"),
        "plus is a hybrid, and this image has no CPU half",
    );
    folder.exec(&body, &image).exits(0);
    assert!(folder.read("out.npy").ends_with(&[14, 13, 12, 11]));
    for (add, says) in [(11, "the buffer is read-only"), (12, "outside its buffer of 4 bytes")] {
        let ran = folder.exec(&format!("{PLUS} add={add} mode=0 wait=1 signal=2"), &image).exits(1);
        assert_has(ran.message("op.exec"), says);
    }
    let alone = folder.judged("run --only ext.instructions --extension plus.so").exits(0);
    assert_has(alone.message("ext.instructions"), "only the NPU's half is tested");
    let ran = folder
        .judged(&format!("run --only ext.instructions,ext.hybrid --extension plus.so {image}"))
        .exits(1);
    assert_eq!(ran.with("fail"), ["ext.instructions"]);
    assert_has(
        ran.message("ext.instructions"),
        "plus, vector 'adds': byte 0 of buffer 1 is 0x64, expected 0x63",
    );
    assert_eq!(ran.metric("ext.hybrid", "runs"), Some(3));
}

#[test]
fn a_vector_that_does_not_hold_fails_the_ext_stage() {
    let folder = Folder::new("");
    let vectors = r#"-DVECTORS={ "wrong sum", FL_OK, { 1 }, { { "ab", 2 }, { "bd", 2 } } },
        { "lax", FL_EINVAL, { 1 }, { { "a", 1 }, { "b", 1 } } }, { "strict", FL_OK, { 1 }, { { "z", 1 }, { "b", 1 } } }"#;
    folder.build("other.so", OTHER, &[&vectors.replace('\n', "")]);
    let ran = folder.judged("run --only ext.* --extension other.so --extension plus.so").exits(1);
    for says in [
        "other, vector 'wrong sum': byte 1 of buffer 1 is 0x63, expected 0x64",
        "other, vector 'lax': expected fault 22 (EINVAL",
        "other, vector 'strict': expected success, got fault 75",
    ] {
        assert_has(ran.message("ext.instructions"), says);
    }
    assert_eq!(ran.metric("ext.instructions", "ext.plus.good"), Some(2));
}

#[test]
fn a_bad_library_is_refused_with_what_was_expected_and_what_was_found() {
    let folder = Folder::new("");
    let refusal = |library: &str| {
        folder.call(&format!("run --extension plus.so --extension {library}")).exits(2).stderr
    };
    for (changes, says) in [
        (".magic = 0xCAFE", "expected the magic 0xCAFFEE01, found 0x0000CAFE"),
        (".abi_major = 2", "expected the ABI's major version 1, found 2"),
        (
            ".name = \"other\"",
            "expected a UUID of its own, found 01020300-0000-0000-0000-000000000000, which plus.so has",
        ),
        (".uuid = { 9 }", "expected a name of its own, found plus, which plus.so has"),
        (".uuid = { 9 }, .name = \"load\"", "which a built-in instruction has"),
        (".name = \"<b>\"", "from a letter on, found '<b>'"),
        (".parameters = { \"add\", \"wait\" }", "found 'wait' twice"),
        (".attributes = 8", "expected attributes within 0x7, found 0x8"),
        (".buffers[1].access = FL_CPU_WRITE", "in a hybrid FL_CPU_WRITE, found 3"),
        (".execute = 0", "expected the function execute, found NULL"),
        (".vector_count = 0", "expected a self-test vector that is accepted, found none"),
        (".context_size = 0x100001", "the context quota: expected at most 1048576, found 1048577"),
    ] {
        folder.build("bad.so", changes, &[]);
        let said = refusal("bad.so");
        assert_has(&said, "the extension bad.so: ");
        assert_has(&said, says);
    }
    folder.build("bad.so", "", &["-Dfirstlight_extension=something_else"]);
    assert_has(&refusal("bad.so"), "bad.so: expected the symbol firstlight_extension, found none");
    folder.build("bad.so", "", &["-Dmemcmp=forgotten"]);
    assert_has(&refusal("bad.so"), "undefined symbol: forgotten");
    folder.write("text.so", "not a library");
    assert_has(&refusal("text.so"), "text.so: cannot be loaded");
    assert_has(&refusal("gone.so"), "gone.so does not exist");
}

#[test]
fn firstlight_toml_gives_search_paths_an_order_and_quotas() {
    let folder = Folder::new("");
    fs::create_dir(folder.0.path().join("libs")).unwrap();
    let longest = "o".repeat(32);
    folder.build("libs/other.so", &format!(".name = \"{longest}\", .uuid = {{ 9 }}"), &[]);
    let listed = "search = ['none', 'libs']\n[[extension]]\nlibrary = 'other.so'\n[[extension]]\nlibrary = 'plus.so'\n";
    folder.write(
        "firstlight.toml",
        format!("{listed}major = 2\n[quotas]\ncontext = 200\nsram = 64\ncycles = 1000"),
    );
    let ran = folder.judged("run --only ext.* --require ext.* --config firstlight.toml").exits(0);
    assert_has(ran.message("ext.instructions"), &format!("{longest} 2.1.7, opcode 0x80"));
    assert_has(ran.message("ext.instructions"), "plus 2.1.7, opcode 0x81");

    for (more, says) in [
        ("major = 3", "plus.so: expected the major version 3, found 2.1.7"),
        (
            "[quotas]\ncontext = 199",
            "other.so: it exceeds the context quota: expected at most 199, found 200",
        ),
        ("[quotas]\nsram = 63", "the sram quota: expected at most 63, found 64"),
        ("[quotas]\ncycles = 999", "the cycles quota: expected at most 999, found 1000"),
        ("[quotas]\nram = 1", "unknown field `ram`, expected one of `context`, `sram`, `cycles`"),
        ("[[extension]]\nlibrary = 'gone.so'", "tried none/gone.so, libs/gone.so, gone.so"),
    ] {
        folder.write("other.toml", format!("{listed}{more}"));
        assert_has(&folder.call("run --config other.toml").exits(2).stderr, says);
    }
    folder.write("firstlight.toml", "format = 2\nnew = 1");
    assert_has(
        &folder.call("run --config firstlight.toml").exits(2).stderr,
        "firstlight.toml: expected the format 1, found 2",
    );
}

#[test]
fn a_firstlight_toml_that_nobody_named_stops_the_command_and_runs_nothing() {
    let folder = Folder::new("");
    let witness = "#include <stdio.h>\n\
        __attribute__((constructor)) static void loaded(void) { fclose(fopen(\"loaded\", \"w\")); }";
    folder.write("witness.c", witness);
    folder.build("listed.so", OTHER, &["witness.c"]);
    folder.write("job.npu", "load region=0 sram=0 bytes=1");
    folder.write("kept.log", "an earlier run's");
    folder.call("asm job.npu -o job.bin").exits(0);
    folder.write("firstlight.toml", "[[extension]]\nlibrary = 'listed.so'");
    for command in [
        "asm job.npu -o other.bin",
        "disasm job.bin",
        "disasm job.bin --extension plus.so",
        "exec job.bin",
        "exec job.npu",
        "run --dry-run",
        "run --list",
        "run --first-silicon",
        "run --log kept.log",
        "profile",
        &format!("infer {}", staged()),
    ] {
        assert_has(&folder.call(command).exits(2).stderr, "add `--config firstlight.toml`");
    }
    assert_eq!(folder.read("kept.log"), b"an earlier run's");
    // These have no use for the file.
    for command in ["disasm job.bin --config /dev/null", "run --machine raspi4b --dry-run"] {
        folder.call(command).exits(0);
    }
    assert!(!folder.0.path().join("loaded").exists());
    folder.call("disasm job.bin --config firstlight.toml").exits(0);
    assert!(folder.0.path().join("loaded").exists());
}

#[test]
fn the_settings_are_read_once_and_in_any_form_that_an_editor_saves() {
    let folder = Folder::new("");
    folder.write("job.npu", format!("{PLUS} add=1 mode=0"));
    let text = "\u{feff}# Mine.\r[[extension]]\rlibrary = 'plus.so'\r";
    folder.write("mine.toml", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    // A pipe has nothing for a second reading.
    let piped = r#"cat mine.toml | "$0" asm job.npu -o job.bin --config /dev/stdin"#;
    folder.call("asm job.npu -o job.bin --config mine.toml").exits(0);
    let library = folder.0.path().join("plus.so");
    folder.write("mine.toml", format!("[[extension]]\nlibrary = '{}'", library.display()));
    let mut sh = Command::new("sh");
    succeed(sh.args(["-c", piped, env!("CARGO_BIN_EXE_firstlight")]).current_dir(&folder.0));
}
