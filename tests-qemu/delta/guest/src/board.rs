//! The devices of QEMU's `virt`.

use core::arch::asm;
use core::fmt;

const GICD: u64 = 0x0800_0000;
const GICD_ISENABLER: u64 = GICD + 0x100;
const GICD_ISPENDR: u64 = GICD + 0x200;
const GICD_ITARGETSR: u64 = GICD + 0x800;
const GICD_SGIR: u64 = GICD + 0xf00;
const GICC: u64 = 0x0801_0000;
const GICC_PMR: u64 = GICC + 4;
const UART: u64 = 0x0900_0000;
const SECURE_GPIO: u64 = 0x090b_0000;

/// RAM that neither the device tree nor the guest occupies.
pub const SPARE_RAM: u64 = 0x4100_0000;
/// An address at which nothing answers.
pub const HOLE: u64 = 0x0bff_0000;

pub fn read<T>(address: u64) -> T {
    // SAFETY: the guest passes only aligned addresses of devices, the device tree and spare RAM,
    // where no Rust object lives, and reads only integers.
    unsafe { (address as *const T).read_volatile() }
}

pub fn write<T>(address: u64, value: T) {
    // SAFETY: as for `read`.
    unsafe { (address as *mut T).write_volatile(value) }
}

pub struct Console;

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(|byte| write(UART, byte));
        Ok(())
    }
}

/// Lets every interrupt that is then enabled reach this core as an IRQ.
pub fn init_gic() {
    write(GICD, 1u32);
    write(GICC_PMR, 0xffu32);
    write(GICC, 1u32);
}

pub fn enable_interrupt(id: u64) {
    write(GICD_ITARGETSR + id, 1u8);
    write(GICD_ISENABLER + id / 32 * 4, 1u32 << (id % 32));
}

pub fn is_pending(id: u64) -> bool {
    read::<u32>(GICD_ISPENDR + id / 32 * 4) & (1 << (id % 32)) != 0
}

/// Sends SGI 0, which stays pending because nothing acknowledges it.
pub fn interrupt_core_1() {
    write(GICD_SGIR, 2u32 << 16);
}

/// Raises pin 1 of the Secure GPIO, which restarts the machine.
pub fn reset() -> ! {
    const PIN: u32 = 1 << 1;
    write(SECURE_GPIO + 0x400, PIN);
    write(SECURE_GPIO + u64::from(PIN << 2), PIN);
    loop {
        crate::cpu::sleep();
    }
}

pub fn exit(status: u64) -> ! {
    const SYS_EXIT: u64 = 0x18;
    const APPLICATION_EXIT: u64 = 0x20026;
    let block = [APPLICATION_EXIT, status];
    // SAFETY: this semihosting call reads the two words and ends QEMU.
    unsafe { asm!("hlt #0xf000", in("x0") SYS_EXIT, in("x1") &block, options(noreturn)) }
}
