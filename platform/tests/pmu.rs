//! The PMU's interrupt, in the forms that boards give it.

use std::io::Write;
use std::process::{Command, Stdio};

use firstlight_platform::Board;

/// The INTIDs of three cores, in a tree with these nodes.
fn interrupts(nodes: &str) -> [Option<u32>; 3] {
    let source = format!(
        r#"/dts-v1/; / {{ interrupt-parent = <&gic>;
        cpus {{ #address-cells = <1>; #size-cells = <0>; cpu-map {{ }};
            a: cpu@0 {{ device_type = "cpu"; reg = <0>; }};
            b: cpu@1 {{ device_type = "cpu"; reg = <1>; }};
            c: cpu@100 {{ device_type = "cpu"; reg = <0x100>; }}; }};
        gic: gic {{ compatible = "arm,gic-400"; interrupt-controller; #interrupt-cells = <3>; }};
        power {{ compatible = "rockchip,rk3399-pmu"; interrupts = <0 1 4>; }};
        cluster {{ compatible = "arm,dsu-pmu"; interrupts = <0 2 4>; }};
        {nodes} }};"#
    );
    let mut dtc = Command::new("dtc");
    let mut dtc = dtc.arg("-q").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    dtc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let tree = dtc.wait_with_output().unwrap().stdout;
    let board = Board::parse(&tree).unwrap();
    [0, 1, 0x100].map(|affinity| board.pmu_interrupt(affinity).map(|interrupt| interrupt.id))
}

#[test]
fn each_core_finds_its_own_line_and_not_that_of_another_kind_of_pmu() {
    assert_eq!(interrupts(""), [None; 3]);
    let private = r#"pmu { compatible = "arm,armv8-pmuv3"; interrupts = <1 7 4>; };"#;
    assert_eq!(interrupts(private), [Some(23); 3]);
    let in_order = r#"pmu { compatible = "arm,cortex-a53-pmu"; interrupts = <0 8 4>, <0 9 4>; };"#;
    assert_eq!(interrupts(in_order), [Some(40), Some(41), None]);
    let clusters = r#"
        little { compatible = "arm,cortex-a55-pmu"; interrupts = <0 8 4>, <0 9 4>; interrupt-affinity = <&b &a>; };
        big { compatible = "arm,cortex-a76-pmu"; interrupts = <0 10 4>; interrupt-affinity = <&c>; };"#;
    assert_eq!(interrupts(clusters), [Some(41), Some(40), Some(42)]);
}
