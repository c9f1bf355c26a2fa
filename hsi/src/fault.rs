//! The codes that the NPU latches when it stops a job.

macro_rules! fault_codes {
    ($($name:ident = $code:literal, $meaning:literal;)*) => {
        /// Why the NPU stopped a job.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        pub enum FaultCode {
            $(#[doc = $meaning] #[error($meaning)] $name = $code,)*
        }

        impl FaultCode {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

fault_codes! {
    Program = 1, "the program does not lie inside ICCM";
    Opcode = 2, "unknown opcode";
    Operand = 3, "an operand or a reserved byte has a value that is not allowed";
    SramRange = 4, "an operand reaches past the end of SRAM";
    RegionRange = 5, "a transfer reaches past the end of its region";
    ReadOnly = 6, "a store to a region that is not writable";
    Bus = 7, "a transfer ended in a bus error";
    EventReused = 8, "an event is signalled by more than one instruction";
    Deadlock = 9, "every engine is waiting for an event that cannot come";
    Hazard = 10, "two engines use the same byte, one to write it, with no event between them";
    Privileged = 11, "a privileged extension is used in a job that is not privileged";
    Quota = 12, "an extension's instruction takes more SRAM or cycles than the extension declares";
    Defective = 13, "an extension wrote outside a buffer, panicked, or returned an unknown code";
    Invalid = 22, "EINVAL: an extension's verifier found an operand that makes no sense";
    Overflow = 75, "EOVERFLOW: an extension's verifier found that a result would not fit";
}

impl FaultCode {
    /// The code that `FAULT_CODE` stands for, if it is one that this version knows.
    pub fn from_register(value: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| *code as u32 == value)
    }
}
