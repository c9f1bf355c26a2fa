//! The CPU's kernels: their counts, their choice, and that their trials catch wrong ones.

use object::{Object, ObjectSection, ObjectSymbol};

use crate::harness::{IMAGE, misbehave};
use crate::support::{assert_has, call, run};

const MACS: u64 = 384 * 384 * 384;

#[test]
fn bench_shows_each_kernel_between_its_floor_and_its_target() {
    let ladder = call("bench kernels").exits(0).stdout;
    for (test, floor, target) in [
        ("scalar", 1.0, 6.1),
        ("neon", 0.25, 0.28),
        ("sdot", 0.0625, 0.074),
        ("smmla", 0.03125, 0.042),
    ] {
        let row = ladder.lines().find(|line| line.starts_with(&format!("matmul.cpu_{test} ")));
        let words = Vec::from_iter(row.unwrap().split_whitespace());
        let [instructions, macs] = [words[1], words[2]].map(|word| word.parse::<u64>().unwrap());
        assert_eq!(macs, MACS);
        assert!((floor..target).contains(&(instructions as f64 / macs as f64)), "{ladder}");
        // The manual has the figure of this build.
        let manual = std::fs::read_to_string(crate::support::ROOT.join("docs/kernels.md")).unwrap();
        let ratio = format!(
            "{:.*}",
            if test == "scalar" { 2 } else { 3 },
            instructions as f64 / macs as f64
        );
        assert_has(&manual, &format!("| `matmul.cpu_{test}` | {ratio} |"));
    }
}

#[test]
fn a_kernel_that_the_core_lacks_is_skipped_and_the_others_run_on_every_core() {
    for (cpu, lacks) in [
        ("cortex-a53", &["matmul.cpu_sdot", "matmul.cpu_smmla"][..]),
        ("cortex-a76", &["matmul.cpu_smmla"]),
    ] {
        let ran =
            run(&format!("--cpu {cpu} --smp 3 --only matmul.cpu_*,matmul.sustained")).exits(0);
        assert_eq!(ran.with("skip"), lacks);
        assert_has(ran.message("matmul.cpu_smmla"), "ID_AA64ISAR1_EL1.I8MM is 0");
        assert_eq!(ran.metric("matmul.cpu_neon", "cores"), Some(3));
        assert_eq!(ran.metric("matmul.cpu_neon", "macs"), Some(MACS));
        assert!(ran.metric("matmul.sustained", "core2_products") >= Some(4 - lacks.len() as u64));
    }
}

#[test]
fn the_trials_catch_each_planted_mistake() {
    let ran = misbehave("--only ext.kernel.wrong.*").exits(1);
    for (kernel, says) in [
        ("after_a", "translation fault at level 3, ESR 0x96000007, FAR 0xffffffe04000"),
        ("before_b", "translation fault at level 3, ESR 0x96000007, FAR 0xffffffe80fff"),
        ("after_c", "translation fault at level 3, ESR 0x96000007, FAR 0xfffffff04000"),
        ("gaps", "(0x5a5a5a5a), got 0"),
        ("stride", "strides [11, 11, 11]"),
        ("alignment", "at page offsets 4095"),
        ("pairs", "all -128"),
    ] {
        assert_has(ran.message(&format!("ext.kernel.wrong.{kernel}")), says);
    }
    assert_eq!(ran.with("pass"), ["ext.kernel.wrong.zz_right"]);
}

#[test]
fn the_sustained_run_keeps_every_core_busy_and_names_one_wrong_product() {
    let ran = run("--smp 4 --full --only matmul.sustained").exits(0);
    assert!(ran.metric("matmul.sustained", "duration") >= Some(50));
    for core in 0..4 {
        assert!(ran.metric("matmul.sustained", &format!("core{core}_products")) > Some(20));
    }
    let ran = misbehave("--smp 3 --only ext.kernel.flaky").exits(1);
    assert_eq!(ran.metric("ext.kernel.flaky", "wrong_products"), Some(1));
    assert_has(ran.message("ext.kernel.flaky"), "core 1: 1 of ");
    assert_has(
        ran.message("ext.kernel.flaky"),
        "product 5, by planted: 1 of 4 results wrong, first C[1][1]",
    );
}

#[test]
fn the_count_of_the_smmla_tile_is_that_of_its_machine_code() {
    let bytes = std::fs::read(&*IMAGE).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let is_tile = |name: &str| name.contains("Smmla") && name.contains("8multiply");
    let symbol = elf.symbols().find(|symbol| symbol.name().is_ok_and(is_tile)).unwrap();
    let text = elf.section_by_name(".text").unwrap();
    let code = text.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
    let words = Vec::from_iter(code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));

    // A B.cond with a negative offset ends a loop: the unrolled one, then that for the remainder.
    let backward = words.iter().enumerate().filter(|(_, word)| *word & 0xff80_0010 == 0x5480_0000);
    let loops =
        backward.map(|(at, word)| &words[at - (0x8_0000 - (word >> 5 & 0x7_ffff) as usize)..=at]);
    let [unrolled, remainder] = Vec::from_iter(loops)[..] else { panic!("{words:x?}") };
    let smmla = unrolled.iter().filter(|word| *word & 0xffe0_fc00 == 0x4e80_a400).count();
    let trips = 8 * 8 * 384 / 32 / smmla;
    let expected = words.len() - remainder.len() + (trips - 1) * unrolled.len();
    assert_eq!((smmla, unrolled.len()), (64, 74));

    let ran = misbehave("--only ext.kernel.tile").exits(0);
    assert_eq!(ran.metric("ext.kernel.tile", "instructions"), Some(expected as u64));
}
