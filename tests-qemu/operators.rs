//! The `op` stage: its figures, and that each of its checks can fail.

use firstlight_protocol::operator::OperatorKind;

use crate::support::{Ran, assert_has, run};

fn failed(ran: &Ran) -> Vec<&str> {
    ran.with("fail").into_iter().filter_map(|test| test.strip_prefix("op.")).collect()
}

#[test]
fn each_operator_takes_the_cycles_that_the_manual_says() {
    let ran = run("--only op.*").exits(0);
    let rows = include_str!("../docs/operators.md").lines().filter(|row| row.starts_with("| `op."));
    assert_eq!(rows.clone().count(), 7);
    for row in rows {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim_matches([' ', '`'])));
        let cycles = cells[3].replace(',', "").parse().unwrap();
        assert_eq!(ran.metric(cells[1], "npu_cycles"), Some(cycles), "{row}");
    }
}

#[test]
fn the_log_names_every_kind_of_operator_with_the_test_that_ran_it() {
    let log = run("--only op.*").exits(0).log;
    let infos = log.lines().filter_map(|line| line.strip_prefix("# info ")?.split_once(' '));
    let named = Vec::from_iter(
        infos.filter_map(|(test, text)| Some((test, OperatorKind::from_info(text)?))),
    );
    for kind in OperatorKind::ALL {
        assert!(named.iter().any(|(_, logged)| *logged == kind), "{kind:?} in {named:?}");
    }
    let of_pool = named.iter().filter(|(test, _)| *test == "op.pool").map(|(_, kind)| *kind);
    assert_eq!(Vec::from_iter(of_pool), [OperatorKind::MaxPool, OperatorKind::AveragePool]);
}

#[test]
fn a_stuck_mac_fails_the_operators_that_multiply() {
    let ran = run("--only op.* --force op.* --fault npu.mac_stuck").exits(1);
    assert_eq!(failed(&ran), ["concurrent", "conv3x3", "depthwise", "gemm_qkv", "soak"]);
    assert_has(ran.message("op.gemm_qkv"), "the result has the CRC");
}

#[test]
fn every_operator_sees_a_store_past_its_output() {
    let ran = run("--only op.* --force op.* --fault npu.dma_overrun").exits(1);
    assert_eq!(failed(&ran).len(), 9);
    for test in failed(&ran) {
        assert_has(ran.message(&format!("op.{test}")), "DMA wrote outside its buffer");
    }
}

#[test]
fn slow_transfers_break_every_floor_and_budget_but_no_result() {
    let ran = run("--only op.* --jitter 60000").exits(1);
    assert_eq!(
        failed(&ran),
        ["add", "conv3x3", "depthwise", "gemm_qkv", "layout", "lookup", "pool"]
    );
    for test in failed(&ran) {
        assert_has(ran.message(&format!("op.{test}")), "cycles, and may take");
    }
}

#[test]
fn the_full_soak_makes_ten_thousand_runs() {
    let ran = run("--only op.soak --skip ddr.cells --force npu.* --full --timeout 300").exits(0);
    assert_eq!(ran.metric("op.soak", "runs"), Some(10_000));
}
