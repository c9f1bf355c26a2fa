//! Puts an exception syndrome (ESR_ELx) into words.

use core::fmt;

/// The value of ESR_ELx.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syndrome(pub u64);

impl Syndrome {
    /// The class of an undefined instruction.
    pub const UNDEFINED: u64 = 0x00;
    /// The class of an SVC instruction.
    pub const SVC: u64 = 0x15;
    /// The class of a trapped access to a system register.
    pub const TRAPPED_REGISTER: u64 = 0x18;
    /// The class of a data abort taken without a change of level.
    pub const DATA_ABORT: u64 = 0x25;
    /// The class of an SError.
    pub const SERROR: u64 = 0x2f;
    /// The class of a BRK instruction.
    pub const BRK: u64 = 0x3c;

    /// The exception class, EC.
    pub fn class(self) -> u64 {
        self.0 >> 26 & 0x3f
    }

    /// Whether FAR_ELx holds the address at fault.
    pub fn has_address(self) -> bool {
        let not_valid = self.0 >> 10 & 1 != 0;
        match self.class() {
            0x20 | 0x21 | 0x24 | 0x25 => !not_valid,
            0x22 | 0x34 | 0x35 => true,
            _ => false,
        }
    }

    /// Whether it is a load or store that nothing answered, at the address in FAR_ELx.
    pub fn is_bus_error(self) -> bool {
        self.class() == Self::DATA_ABORT && self.0 & 0x3f == 0x10 && self.has_address()
    }

    fn status(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (code, level) = (self.0 & 0x3f, self.0 & 3);
        match code {
            0x00..=0x03 => write!(f, "address size fault at level {level}"),
            0x04..=0x07 => write!(f, "translation fault at level {level}"),
            0x08..=0x0b => write!(f, "access flag fault at level {level}"),
            0x0c..=0x0f => write!(f, "permission fault at level {level}"),
            0x10 => f.write_str("bus error (synchronous external abort)"),
            0x14..=0x17 => write!(f, "bus error in the table walk at level {level}"),
            0x18 | 0x1c..=0x1f => f.write_str("parity or ECC error"),
            0x21 => f.write_str("alignment fault"),
            0x30 => f.write_str("TLB conflict"),
            _ => write!(f, "fault status {code:#x}"),
        }
    }
}

impl fmt::Display for Syndrome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = |shift: u32, width: u32| self.0 >> shift & ((1 << width) - 1);
        match self.class() {
            Self::UNDEFINED => f.write_str("undefined instruction"),
            0x01 => f.write_str("trapped WFI or WFE"),
            0x07 => f.write_str("trapped FP or SIMD instruction"),
            0x0e => f.write_str("illegal execution state"),
            Self::SVC => write!(f, "SVC #{:#x}", bits(0, 16)),
            0x16 => write!(f, "HVC #{:#x}", bits(0, 16)),
            0x17 => write!(f, "SMC #{:#x}", bits(0, 16)),
            Self::TRAPPED_REGISTER => {
                let way = if bits(0, 1) == 1 { "read" } else { "write" };
                let (op0, op1, op2) = (bits(20, 2), bits(14, 3), bits(17, 3));
                write!(f, "trapped {way} of S{op0}_{op1}_C{}_C{}_{op2}", bits(10, 4), bits(1, 4))
            }
            0x19 => f.write_str("trapped SVE instruction"),
            0x20 | 0x21 => f.write_str("instruction abort: ").and_then(|()| self.status(f)),
            0x22 => f.write_str("misaligned PC"),
            0x24 | Self::DATA_ABORT => {
                let way = if bits(6, 1) == 1 { "write" } else { "read" };
                write!(f, "data abort on a {way}: ").and_then(|()| self.status(f))
            }
            0x26 => f.write_str("misaligned SP"),
            0x2c => f.write_str("floating-point exception"),
            0x2f => f.write_str("SError (asynchronous: its cause came before the PC)"),
            0x30..=0x35 => f.write_str("debug exception"),
            Self::BRK => write!(f, "BRK #{:#x}", bits(0, 16)),
            class => write!(f, "exception class {class:#x}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Syndrome;

    #[test]
    fn well_known_syndromes_are_put_into_words() {
        for (esr, has_address, words) in [
            (0x9600_0045, true, "data abort on a write: translation fault at level 1"),
            (0x9600_0010, true, "data abort on a read: bus error (synchronous external abort)"),
            (0x9600_0410, false, "data abort on a read: bus error (synchronous external abort)"),
            (0x8600_000f, true, "instruction abort: permission fault at level 3"),
            (0x0200_0000, false, "undefined instruction"),
            (0xf200_0800, false, "BRK #0x800"),
            (0x6230_e41b, false, "trapped read of S3_3_C9_C13_0"),
        ] {
            assert_eq!(Syndrome(esr).to_string(), words);
            assert_eq!(Syndrome(esr).has_address(), has_address);
        }
    }
}
