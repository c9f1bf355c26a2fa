//! Causes in the RK3588's NPU, and in what supplies it.

use super::Describe;
use super::compute::Mismatch;
use super::harness::Wait;

choices! {
    /// Which way a transfer went.
    Transfer { Read read "read", Write write "write", }
}

built_in! {
    AtSensor<'a> { "sensor " {sensor: &'a str} ": " {cause: &'a dyn Describe} }
    OnNpuCore<'a> { "NPU core " {npu_core: usize} ": " {cause: &'a dyn Describe} }

    SensorSilent (thermometer, silent) { "it gives no reading, or one below -40 C" }
    I2cStuck<'a> (i2c, stuck) {
        {bus: &'a str} " does not get through a transfer, so a line may be held low or lack its pull-up: " {wait: Wait}
    }
    RegulatorSilent<'a> (regulator, no_answer) { "nothing on " {bus: &'a str} " answers at " {address: u32 as hex} }
    WrongRegulator<'a> (regulator, wrong_id) {
        "the regulator of " {rail: &'a str} " has the ID " {id: u8 as hex} ", and an RK8602's ends in 0xa"
    }
    RailOff<'a> (rail, switched_off) {
        "rail " {rail: &'a str} " is switched off, and firstlight writes no regulator: cycle the board's power"
    }
    RailTooLowForClock (rail, too_low_for_clock) {
        "the NPU's rail is set to " {mv: u32} " mV, and " {mhz: u32} " MHz takes " {min_mv: u32} " mV"
    }
    DomainMemoryStuck (power_domain, memory_stuck) {
        "the memory of power domain " {domain: usize} " does not switch: " {wait: Wait}
    }
    StillIdle (power_domain, idle_stuck) { "the bus of power domain " {domain: usize} " stays idle: " {wait: Wait} }
    ClockNotChosen (clock_mux, stuck) { "the NPU's clock cannot be set to GPLL: " {wait: Wait} }
    ClockNotRaised (scmi, ignored) { "TF-A accepted " {mhz: u32} " MHz, and the NPU still runs from GPLL" }
    ScmiRefused (scmi, refused) { "TF-A answered SCMI message " {message: u32} " with the status " {status: i32} }
    ScmiSilent (scmi, silent) { "TF-A's SCMI mailbox is not free: " {wait: Wait} }
    CoreResetStuck (npu_reset, stuck) { "its reset cannot be switched: " {wait: Wait} }
    NotRecovered<'a> (npu_reset, ineffective) {
        "after a stalled job and a reset, it still does not work: " {reason: &'a dyn core::fmt::Display as prose}
    }
    CoreDown (npu, down) { "it is off, idle, unclocked or in reset, so it was not touched" }
    NotRk3588 (npu, wrong_rk3588_version) { "its version is " {version: u32 as hex8} ", and the RK3588's is 0x46495245" }
    IommuStuck (iommu, stuck) { "its IOMMU cannot be switched off: " {wait: Wait} }
    TaskTimeout (npu_job, never_ends) {
        "a job had not ended after " {waited_us: u64} " us; the raw interrupt status is " {status: u32 as hex}
    }
    TaskBusError (dma, bus_error) { "its DMA got a bus error on a " {transfer: Transfer} }
    WrongWherePlaced (dma, wrong_data) {
        "with its buffers at " {address: u64 as hex} ", too much is wrong for a MAC to be the cause: " {mismatch: Mismatch}
    }
    WrongWhenFast (npu, wrong_when_fast) { "it is right at 198 MHz, and wrong at " {mhz: u32} " MHz: " {mismatch: Mismatch} }
}
