//! What to check next, for each part that a cause can name.

use crate::log::Cause;

pub(super) const AFTER_A_HANG: &str = "If the run was only cut short, as by --timeout or a lost connection, \
    repeat it. If the board has hung, an access may have gone to a block that is off, unclocked or in reset: \
    check what that test's hardware needs. With --watchdog, the run goes on after a hang, except under UEFI.";
pub(super) const WITHOUT_A_CAUSE: &str = "Read the test's own lines in the log.";

/// Parts, with a space between them and `:KIND` where only one kind is meant. The first match counts.
const ADVICE: [(&str, &str); 43] = [
    (
        "rail:switched_off",
        "Cycle the board's power: the last system may have switched the rail off.",
    ),
    ("rail:too_low_for_clock", "Choose a lower --npu-mhz, or have the loader raise the rail."),
    (
        "rail",
        "Measure the rail at the chip, at rest and under load. Then check its regulator's feedback, its enable pin, and for a short.",
    ),
    ("supply", "Try another power supply and cable, and measure the input under load."),
    (
        "regulator i2c",
        "Check that the regulator is fitted and powered, and look at SCL and SDA and their pull-ups with a scope.",
    ),
    ("chip", "Check the heat sink, its paste and the fan. Then run again from cold."),
    (
        "thermometer",
        "Check the thermometer's clock and its reset. If other sensors read well, suspect the chip.",
    ),
    (
        "power_domain",
        "Check that the domain's rail is on and that its clock runs. If they are, suspect its switch in the chip.",
    ),
    (
        "mailbox scmi",
        "Update the board's own firmware, and check that the device tree is the one for this board.",
    ),
    (
        "oscillator",
        "Probe the crystal, and check its load capacitors and the rate that the device tree gives.",
    ),
    ("pll", "Check the PLL's supply and its reference clock for noise, and then its dividers."),
    (
        "clock_gate clock_mux",
        "Check that no secure firmware owns this clock. If none does, suspect the clock controller.",
    ),
    (
        "timer",
        "Compare CNTFRQ_EL0 and the timer's node with the real rate, and check the node's interrupts.",
    ),
    ("watchdog", "Check the watchdog's clock and its reset."),
    (
        "core",
        "Check the core's rail and clock, its entry in the device tree, and the firmware that starts it.",
    ),
    (
        "cpu_kernel",
        "Lower that core's clock, or raise its rail. If the error stays, suspect the core.",
    ),
    (
        "gic interrupt npu_interrupt",
        "Compare the interrupt's number and trigger in the device tree with the chip's manual, and check that secure firmware does not keep it.",
    ),
    (
        "pmu",
        "Check that the firmware at EL3 and EL2 lets EL1 count, and the PMU's interrupt in the device tree.",
    ),
    (
        "data_line",
        "Inspect that line's solder joints and trace, at the chip and at the memory. For DRAM, --ddr-map names the package.",
    ),
    (
        "address_line",
        "Inspect that line and its termination, and check that the fitted memory is as large as configured.",
    ),
    ("byte_mask", "Inspect that lane's DM pin and trace."),
    (
        "byte_lane strobe",
        "Look at that lane's DQS and its trace lengths. --shmoo shows whether another termination helps.",
    ),
    ("ddr_pads", "Run with the termination and drive that it names, and check the ZQ resistor."),
    (
        "cell decoder",
        "Replace the memory that has this address; for DRAM, --ddr-map names the package. --exclude tests the rest meanwhile.",
    ),
    (
        "ecc",
        "Replace the DRAM at that address if errors repeat there. If ECC did not act, check that the controller has it on.",
    ),
    ("ddr_channel", "Check the DRAM's clock, and that every channel and rank is in use."),
    (
        "ddr_controller",
        "Check the controller's rail, clock and reset, and the settings that it was given.",
    ),
    (
        "dram",
        "Check that the right DRAM is fitted, and its rails, clock and reset. --full looks harder for the line or the cell.",
    ),
    (
        "image",
        "Something overwrote the firmware: check the memory that holds it, and for DMA that the loader left running.",
    ),
    (
        "bus device register",
        "Check that the block is powered, clocked and out of reset, that secure firmware does not keep it, and its address in the device tree.",
    ),
    ("device_tree", "Correct the device tree. `firstlight probe` says how the firmware reads it."),
    ("cache", "Check whether the device is coherent, and the driver's cache maintenance."),
    (
        "dma iommu",
        "Check the device's dma-ranges, and any IOMMU or firewall between it and memory.",
    ),
    (
        "mac_array vector_unit",
        "Run again at a lower clock. If the same results are wrong, the unit is defective.",
    ),
    ("npu_sram npu_iccm", "Check the NPU's rail. If it is good, that memory is defective."),
    ("npu:wrong_when_fast", "Choose a lower --npu-mhz, and measure the rail under load."),
    (
        "npu npu_reset",
        "Check the NPU's rail, clock and reset, and that the device tree is for this chip.",
    ),
    (
        "npu_engine npu_job npu_queue npu_counter npu_debug npu_checks",
        "Read the driver's events, which --tap shows, for the last thing that the NPU did. On a slow prototype, try --stretch.",
    ),
    ("extension", "Check the extension's library, and the vectors that it tests itself with."),
    ("bundle", "Make the bundle again with this firstlight, and copy it beside the image."),
    ("test:hang", AFTER_A_HANG),
    ("test unknown", WITHOUT_A_CAUSE),
    (
        SYMPTOMS,
        "A wrong result names no part by itself. Run the ddr, npu and matmul stages with --full.",
    ),
];

/// What shows that something is wrong, and not what.
const SYMPTOMS: &str = "product operator model program accelerator";
const SYMPTOMS_IN_DRAM: &str =
    "dram:wrong_read dram:wrong_reads dram:wrong_sum dram:bad_under_buffers";

fn is_among(cause: &Cause, parts: &str) -> bool {
    parts
        .split(' ')
        .any(|it| it == cause.part || it.split_once(':') == Some((&cause.part, &cause.kind)))
}

pub(super) fn is_symptom(cause: &Cause) -> bool {
    is_among(cause, SYMPTOMS) || is_among(cause, SYMPTOMS_IN_DRAM)
}

/// `None` for a part of a port's own.
pub(super) fn about(cause: &Cause) -> Option<&'static str> {
    ADVICE.iter().find(|(parts, _)| is_among(cause, parts)).map(|&(_, advice)| advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_cause_has_advice() {
        let manual = include_str!("../../../docs/causes.md");
        let kinds = manual.split("\n## The built-in kinds").nth(1).unwrap();
        let is_a_kind = |row: &&str| row.starts_with("| `") && row.matches(" |").count() >= 5;
        let rows = Vec::from_iter(kinds.lines().filter(is_a_kind));
        assert!(rows.len() > 200);
        for row in rows {
            let mut words = row.split('`').skip(1).step_by(2).map(String::from);
            let (part, kind) = (words.next().unwrap(), words.next().unwrap());
            assert!(about(&Cause { part, kind, ..Cause::default() }).is_some(), "{row}");
        }
    }
}
