//! The GICv3's registers, from its architecture specification, Arm IHI 0069.

use tock_registers::{register_bitfields, register_structs};

use crate::interrupts::register::Register;

register_bitfields![u32,
    // The Secure state, the Non-secure state and a GIC with one state agree on these.
    pub DistributorControl [
        GROUPS OFFSET(0) NUMBITS(3) [],
        NON_SECURE_GROUP_1 OFFSET(1) NUMBITS(1) [],
        SECURE_GROUP_1 OFFSET(2) NUMBITS(1) [],
        AFFINITY_ROUTING OFFSET(4) NUMBITS(1) [],
        ONE_SECURITY_STATE OFFSET(6) NUMBITS(1) [],
        WRITE_PENDING OFFSET(31) NUMBITS(1) [],
    ],
    pub RedistributorControl [WRITE_PENDING 3],
    pub RedistributorType [VLPIS 1, LAST 4],
    pub Waker [PROCESSOR_SLEEP 1, CHILDREN_ASLEEP 2],
    pub Power [POWER_DOWN 0],
];

register_structs! {
    /// The registers of each interrupt. They start at 0x80 in the distributor, and in a
    /// redistributor's second frame, which has them for the first 32 interrupts.
    pub Lines {
        (0x000 => pub group: [Register<u32>; 32]),
        (0x080 => pub set_enable: [Register<u32>; 32]),
        (0x100 => pub clear_enable: [Register<u32>; 32]),
        (0x180 => pub set_pending: [Register<u32>; 32]),
        (0x200 => pub clear_pending: [Register<u32>; 32]),
        (0x280 => _set_active),
        (0x300 => pub clear_active: [Register<u32>; 32]),
        (0x380 => pub priority: [Register<u8>; 1024]),
        (0x780 => _targets),
        (0xb80 => pub configuration: [Register<u32>; 64]),
        (0xc80 => pub group_modifier: [Register<u32>; 32]),
        (0xd00 => @END),
    },
    pub Distributor {
        (0x0000 => pub control: Register<u32, DistributorControl::Register>),
        (0x0004 => pub kind: Register<u32>),
        (0x0008 => _identity),
        (0x0080 => pub shared: Lines),
        (0x0d80 => _others),
        (0x6000 => pub route: [Register<u64>; 1024]),
        (0x8000 => @END),
    },
    pub Redistributor {
        (0x0_0000 => pub control: Register<u32, RedistributorControl::Register>),
        (0x0_0004 => pub identity: Register<u32>),
        (0x0_0008 => pub kind: Register<u32, RedistributorType::Register>),
        (0x0_000c => pub affinity: Register<u32>),
        (0x0_0010 => _status),
        (0x0_0014 => pub waker: Register<u32, Waker::Register>),
        (0x0_0018 => _partitions),
        (0x0_0024 => pub power: Register<u32, Power::Register>),
        (0x0_0028 => _message_interrupts),
        (0x1_0080 => pub private: Lines),
        (0x1_0d80 => @END),
    }
}

/// The system registers of the core that calls these, for group 1 of its own security state.
pub(crate) mod cpu_interface {
    use core::arch::asm;

    macro_rules! set {
        ($register:literal, $value:expr) => {{
            let value: u64 = $value;
            // SAFETY: it only decides which interrupts reach a core. The barriers order it with memory.
            unsafe { asm!("dsb sy", concat!("msr ", $register, ", {}"), "isb", in(reg) value, options(nostack, preserves_flags)) }
        }};
    }

    /// Switches it on, with its priority mask closed.
    pub(crate) fn initialise() {
        // SRE, and no bypass.
        set!("icc_sre_el1", 0b111);
        let_interrupts_through(false);
        // Without EOImode, ending an interrupt also deactivates it.
        set!("icc_ctlr_el1", 0);
        set!("icc_igrpen1_el1", 1);
    }

    pub(crate) fn let_interrupts_through(on: bool) {
        set!("icc_pmr_el1", if on { 0xff } else { 0 });
    }

    /// The INTID of the pending interrupt, which is then active.
    pub(crate) fn acknowledge() -> u32 {
        let id: u32;
        // SAFETY: it changes only the GIC's state.
        unsafe {
            asm!("mrs {:x}, icc_iar1_el1", "dsb sy", out(reg) id, options(nostack, preserves_flags))
        };
        id
    }

    pub(crate) fn end(id: u32) {
        set!("icc_eoir1_el1", id.into());
    }

    /// Raises an SGI on one core.
    pub(crate) fn send(sgi: u32, affinity: u64) {
        let [aff0, aff1, aff2, _, aff3, ..] = affinity.to_le_bytes().map(u64::from);
        let cluster = aff3 << 48 | (aff0 / 16) << 44 | aff2 << 32 | aff1 << 16;
        set!("icc_sgi1r_el1", cluster | u64::from(sgi) << 24 | 1 << (aff0 % 16));
    }
}
