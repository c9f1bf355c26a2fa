//! The PMU's system registers, which `aarch64-cpu` lacks.
//!
//! No access is `nomem`, so the compiler moves no measured load or store across one.

use tock_registers::register_bitfields;

register_bitfields![u64,
    pub Control [
        E OFFSET(0) NUMBITS(1) [],
        P OFFSET(1) NUMBITS(1) [],
        C OFFSET(2) NUMBITS(1) [],
        LC OFFSET(6) NUMBITS(1) [],
        LP OFFSET(7) NUMBITS(1) [],
        N OFFSET(11) NUMBITS(5) [],
    ],
    pub DebugFeatures0 [PMUVER OFFSET(8) NUMBITS(4) []],
    pub DebugFeatures1 [PMICNTR OFFSET(36) NUMBITS(4) []],
];

macro_rules! system_registers {
    ($($name:ident: $fields:ty = $encoding:literal;)*) => {$(
        #[expect(non_camel_case_types, reason = "the architecture's name")]
        pub(crate) struct $name;

        impl tock_registers::interfaces::Readable for $name {
            type T = u64;
            type R = $fields;

            fn get(&self) -> u64 {
                let value;
                // SAFETY: a PMU register holds no state that Rust relies on.
                unsafe { core::arch::asm!(concat!("mrs {}, ", $encoding), out(reg) value, options(nostack, preserves_flags)) };
                value
            }
        }

        impl tock_registers::interfaces::Writeable for $name {
            type T = u64;
            type R = $fields;

            fn set(&self, value: u64) {
                // SAFETY: as for `get`.
                unsafe { core::arch::asm!(concat!("msr ", $encoding, ", {}"), "isb", in(reg) value, options(nostack, preserves_flags)) };
            }
        }
    )*};
}
pub(crate) use system_registers;

self::system_registers! {
    // Read-only ones go by their encodings, since an unoptimised build assembles a write to each.
    ID_AA64DFR0_EL1: DebugFeatures0::Register = "s3_0_c0_c5_0";
    ID_AA64DFR1_EL1: DebugFeatures1::Register = "s3_0_c0_c5_1";
    PMCR_EL0: Control::Register = "pmcr_el0";

    PMCEID0_EL0: () = "s3_3_c9_c12_6";
    PMCEID1_EL0: () = "s3_3_c9_c12_7";
    PMCNTENSET_EL0: () = "pmcntenset_el0";
    PMCNTENCLR_EL0: () = "pmcntenclr_el0";
    PMINTENSET_EL1: () = "pmintenset_el1";
    PMINTENCLR_EL1: () = "pmintenclr_el1";
    PMOVSSET_EL0: () = "pmovsset_el0";
    PMOVSCLR_EL0: () = "pmovsclr_el0";
    PMCCNTR_EL0: () = "pmccntr_el0";
    PMCCFILTR_EL0: () = "pmccfiltr_el0";
    PMSELR_EL0: () = "pmselr_el0";
    PMXEVCNTR_EL0: () = "pmxevcntr_el0";
    PMXEVTYPER_EL0: () = "pmxevtyper_el0";
    PMICNTR_EL0: () = "S3_3_C9_C4_0";
    PMICFILTR_EL0: () = "S3_3_C9_C6_0";
}
