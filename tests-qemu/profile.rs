//! `profile`, and `--baseline`.

use std::fs;
use std::path::Path;

use firstlight_protocol::profile::ROOT_SYMBOL;
use serde_json::Value;

use crate::harness::IMAGE;
use crate::support::{STOCK_QEMU, assert_has, call, run};

/// A function's own share in the table, in percent.
fn share(table: &str, function: &str) -> f64 {
    let row = table.lines().find(|line| line.ends_with(function)).expect(table);
    row.split('%').next().unwrap().trim().parse().unwrap()
}

#[test]
fn a_split_of_three_to_one_is_found_by_every_counter() {
    let stock = format!("--qemu {STOCK_QEMU}");
    for (flags, unit) in
        [("", "instructions"), ("--cpu cortex-a53", "instructions"), (&stock, "cycles")]
    {
        let table = call(&format!("profile --only pmu.profile {flags}")).exits(0).stdout;
        assert_has(&table, &format!(" {unit} on the boot core"));
        assert!((share(&table, "::three_parts") - 75.0).abs() < 2.0, "{table}");
        assert!((share(&table, "::one_part") - 25.0).abs() < 2.0, "{table}");
    }
}

#[test]
fn a_kernels_samples_add_up_to_its_count_in_the_folded_stacks_and_the_flame_graph() {
    let counted = run("--only matmul.cpu_sdot").metric("matmul.cpu_sdot", "instructions").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [folded, flame] =
        ["folded", "svg"].map(|name| folder.path().join(name).display().to_string());
    for flags in ["", "--cpu cortex-a76", &format!("--qemu {STOCK_QEMU}")] {
        call(&format!("profile --only matmul.cpu_sdot --folded {folded} --flame {flame} {flags}"))
            .exits(0);
        let stacks = fs::read_to_string(&folded).unwrap();
        let measured = stacks.lines().filter(|line| line.contains("measure_call"));
        let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        // The end of the handler is in each period, and adds about 1 %.
        assert!(measured.map(weight).sum::<u64>().abs_diff(counted) < counted / 25, "{stacks}");
        assert!(stacks.lines().all(|line| line.starts_with("matmul.cpu_sdot;")));
        assert_has(&stacks, "blocking::multiply;<firstlight_firmware::kernels::tiles::Sdot as ");

        let svg = fs::read_to_string(&flame).unwrap();
        let svg = roxmltree::Document::parse(&svg).unwrap();
        let titled = |part: &str| {
            let title =
                svg.descendants().find(|it| it.text().is_some_and(|it| it.starts_with(part)));
            let rect = title
                .unwrap()
                .children()
                .chain(title.unwrap().next_siblings())
                .find(|it| it.has_tag_name("rect"));
            rect.unwrap().attribute("width").unwrap().to_string()
        };
        assert_eq!(titled("matmul.cpu_sdot: 100.00 %"), "1200.00");
        assert_ne!(titled("<firstlight_firmware::kernels::tiles::Sdot as "), "1200.00");
    }
}

#[test]
fn a_boards_saved_log_gives_the_same_profile_and_damage_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let [image, log] = ["image", "log"].map(|name| folder.path().join(name).display().to_string());
    call(&format!("image -o {image} --only cpu.*,matmul.cpu_smmla --sample")).exits(0);
    let saved = run(&format!("--image {image}")).exits(0).log;
    let of = |text: &str, flags: &str| {
        fs::write(&log, text).unwrap();
        call(&format!("profile {log} {flags}"))
    };
    let table = of(&saved, "").exits(0).stdout;
    assert_has(&table, "tiles::Smmla as ");
    let stamped = String::from_iter(saved.lines().map(|line| format!("[12:00:01] {line}\n")));
    assert_eq!(of(&format!("U-Boot 2024\n{stamped}"), "").exits(0).stdout, table);
    assert_eq!(of(&saved, "--top 2").exits(0).stdout.lines().count(), 4);

    let line = saved.lines().find(|line| line.starts_with("# data matmul.cpu_smmla")).unwrap();
    assert_has(
        &of(&saved.replacen(line, "", 1), "").exits(3).stderr,
        "matmul.cpu_smmla are damaged",
    );
    let (before, after) = saved.split_once("build=").unwrap();
    let other = format!("{before}build=0000000{}", &after[7..]);
    assert_has(&of(&other, "").exits(2).stderr, "give --image the ELF file of build 0000000");
    assert_has(
        &of(&run("--only cpu.timer").log, "").exits(2).stderr,
        "has to be made with --sample",
    );
    assert_has(&of(&saved, &format!("--flame {log}")).exits(2).stderr, "given twice");
    of(&saved, "--only cpu.*").exits(2);
    assert_eq!(fs::read_to_string(&log).unwrap(), saved);
}

#[test]
fn a_test_that_aborts_keeps_its_samples_and_a_board_without_the_interrupt_says_so() {
    let ran = call(&format!("profile --image '{}' --only ext.abort.*,ext.pmu.full_heap", *IMAGE))
        .exits(1);
    assert_has(&ran.stderr, "FAIL: 1 passed, 7 failed");
    assert_has(&ran.stdout, "misbehaving_image::pmu::rounds");
    let ran = call("profile --cpu max,pmu=off --only cpu.timer").exits(2);
    assert_has(&ran.stderr, "there are no samples: the core has no PMUv3");
}

#[test]
fn the_harness_is_cut_from_each_stack_or_else_the_user_is_told() {
    let folder = tempfile::tempdir().unwrap();
    let [renamed, folded] = ["elf", "folded"].map(|name| folder.path().join(name));
    let mut elf = fs::read(&*IMAGE).unwrap();
    for at in 0..elf.len() {
        if elf[at..].starts_with(ROOT_SYMBOL.as_bytes()) {
            elf[at] = b'_';
        }
    }
    fs::write(&renamed, elf).unwrap();
    for (image, has_symbol) in [(Path::new(&*IMAGE), true), (&renamed, false)] {
        let ran =
            call(&format!("profile --image {image:?} --only matmul.cpu_sdot --folded {folded:?}"))
                .exits(0);
        let stacks = fs::read_to_string(&folded).unwrap();
        assert_has(&stacks, "tiles::Sdot as ");
        assert_eq!(stacks.contains(&ROOT_SYMBOL[1..]), !has_symbol, "{stacks}");
        assert_eq!(ran.stderr.contains(&format!("has no symbol {ROOT_SYMBOL}")), !has_symbol);
    }
}

#[test]
fn a_baseline_catches_a_regression_of_one_percent() {
    const TEST: &str = "matmul.cpu_smmla";
    let folder = tempfile::tempdir().unwrap();
    let [baseline, log] =
        ["json", "log"].map(|name| folder.path().join(name).display().to_string());
    let first = run(&format!("--only {TEST}")).exits(0);
    fs::write(&log, &first.log).unwrap();
    let save = |factor: f64| {
        let mut json = first.json.clone();
        let count = first.metric(TEST, "instructions").unwrap() as f64;
        json["tests"][0]["metrics"]["instructions"] = Value::from((count * factor).round());
        fs::write(&baseline, json.to_string()).unwrap();
    };
    let check = |flags: &str| call(&format!("check {log} --baseline {baseline} {flags}"));

    save(1.0);
    assert_has(&check("").exits(0).stdout, " 0 changed, 0 past the threshold");
    save(1.1);
    assert_has(&check("").exits(0).stdout, "(-9.09 %)");
    save(1.0 / 1.01);
    let worse = run(&format!("--only {TEST} --baseline {baseline}")).exits(1);
    assert_has(&worse.stdout, &format!("# changed: {TEST}: instructions went from "));
    assert_has(worse.message(TEST), "(+1.00 %), past the threshold of 0.5 %");
    assert_eq!((worse.with("fail"), &worse.json["verdict"]), (vec![TEST], &"fail".into()));
    assert_eq!(worse.json["baseline"]["changes"][0]["regression"], true);
    check("").exits(1);
    check("--threshold 2").exits(0);

    let before = fs::read(&baseline).unwrap();
    assert_has(&check(&format!("--json {baseline}")).exits(2).stderr, "given twice");
    assert_has(
        &call(&format!("run --baseline {baseline} --trace {baseline}")).exits(2).stderr,
        "given twice",
    );
    assert_eq!(fs::read(&baseline).unwrap(), before);
    let unrelated = run(&format!("--only cpu.timer --baseline {baseline}")).exits(2);
    assert_has(&unrelated.stderr, "the baseline has no metric of any test that ran");
}
