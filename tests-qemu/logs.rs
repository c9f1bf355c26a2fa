//! Logs that are written out here, for tests that need no boot.

/// As the first release wrote it, without options or coverage.
pub const PASSING: &str = r#"TAP version 13
1..2
# firstlight 0.1.0 format=1 build=3f9c21a board="acme,evk" entry=EL2
# start power.rails
# metric power.rails vdd_npu 802 mV
ok 1 power.rails
ok 2 npu.identity # SKIP no NPU
# end PASS pass=1 fail=0 skip=1
"#;

pub const FAILING: &str = r#"TAP version 13
1..4
# firstlight 0.1.0 format=1 build=3f9c21a board="acme,evk" entry=EL2
# start power.rails
# metric power.rails vdd_npu 802 mV
ok 1 power.rails
# start ddr.data_bus
# error ddr.data_bus DQ7 stuck at 1
# error ddr.data_bus a second finding
not ok 2 ddr.data_bus
ok 3 ddr.addr_bus # SKIP needs ddr.data_bus
ok 4 ddr.cells # SKIP needs ddr.data_bus
# end FAIL pass=1 fail=1 skip=2
"#;

/// A log without a failure. A test is its name, then a skip's directive or lines of its own.
pub fn log_of(after_header: &str, tests: &[impl AsRef<str>]) -> String {
    let header = PASSING.lines().nth(2).unwrap();
    let mut log = format!("TAP version 13\n1..{}\n{header}\n{after_header}\n", tests.len());
    for (number, test) in (1..).zip(tests) {
        let (result, lines) = test.as_ref().split_once('\n').unwrap_or((test.as_ref(), ""));
        log += &format!("{lines}\nok {number} {result}\n");
    }
    let skip = log.matches("# SKIP").count();
    log + &format!("# end PASS pass={} fail=0 skip={skip}\n", tests.len() - skip)
}
