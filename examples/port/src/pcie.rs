//! A stage of our own, for hardware that firstlight has no tests for: the PCIe link.

use firstlight_firmware::hal::prelude::*;
use firstlight_firmware::prelude::*;

register_bitfields![u32,
    Control [TRAIN 0],
    Status [UP OFFSET(0) NUMBITS(1) [], LANES OFFSET(4) NUMBITS(4) []],
];

register_structs! {
    Registers {
        (0x00 => control: WriteOnly<u32, Control::Register>),
        (0x04 => status: ReadOnly<u32, Status::Register>),
        (0x08 => @END),
    }
}

causes! {
    DeadLane (pcie_lane, dead) { "the link came up without lane " {lane: u32} }
}

const COMPATIBLE: &str = "acme,pcie";
const LANES: u32 = 4;
const PCIE: Stage = Stage::new("pcie").after("ddr");

register_test!(
    Test::new("pcie.link", link)
        .in_stage(PCIE)
        .about("Trains the link, and checks that it has all its lanes")
        .on_each(&[Part::Compatible(COMPATIBLE)])
        .needs(&["power.rails"])
);

fn link(t: &Context<'_>) -> Outcome {
    let node = t.node(COMPATIBLE)?;
    // SAFETY: the node is compatible with this layout.
    let registers: &Registers = unsafe { t.switch_on(&node)?.registers(0)? };
    registers.control.write(Control::TRAIN::SET);
    wait_for("STATUS", &registers.status, Status::UP::SET, Duration::from_millis(100))?;
    let lanes = registers.status.read(Status::LANES);
    t.metric("lanes", lanes.count_ones(), "");
    let lane = lanes.trailing_ones();
    ensure!(lane == LANES, DeadLane { lane });
    Ok(())
}
