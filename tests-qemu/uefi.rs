//! The image as an EFI application, started by Debian's EDK2.

use crate::cable::{attend, plug_in};
use crate::infer::staged;
use crate::partition::Card;
use crate::support::{assert_has, run};
use crate::u_boot::{Board, disk_with};

const EDK2: &str = "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd";
const CHOICE: &str = "--quick --only cpu.*,pmu.overflow*,ddr.cells";

#[test]
fn with_a_tree_the_soc_is_tested_and_a_fault_is_named() {
    let fault = "--fault ddr.data_stuck:bit=37,value=1";
    let ran = run(&format!("--machine uefi {CHOICE} {fault}")).exits(1);
    assert_eq!(ran.with("fail"), ["ddr.data_bus"]);
    assert_has(ran.message("ddr.data_bus"), "DQ37 stuck at 1");
}

#[test]
fn acpi_gives_the_console_the_cores_and_the_interrupts() {
    for machine in ["gic-version=3 --smp 3 --el 2", "gic-version=2 --smp 3 --el 1"] {
        let ran = run(&format!("--machine uefi,acpi=on,{machine} {CHOICE}")).exits(0);
        assert_has(ran.json["firmware"]["board"].as_str().unwrap(), "(ACPI)");
        assert_has(&ran.stdout, "3 of 3 cores");
        let skipped = ran.with("skip");
        assert!(!skipped.iter().any(|it| it.starts_with("cpu.") || it.starts_with("pmu.")));
        assert_eq!(ran.test("ddr.cells")["status"], "pass");
        for owner in ["uefi-runtime", "uefi-acpi"] {
            assert_has(&ran.log, owner);
        }
    }
}

#[test]
fn a_fault_is_refused_where_acpi_would_hide_the_soc() {
    for acpi in ["on", "auto", "off,acpi=on"] {
        let line = format!("run --machine uefi,acpi={acpi} --fault ddr.data_stuck --dry-run");
        crate::desk::Desk::new().call(&line).exits(2);
    }
}

/// The shell runs the line that `flash` prints, since the partition's own loader is none.
#[test]
fn the_shell_starts_the_installed_image_with_its_model() {
    let card = Card::with(&[("EFI/BOOT/BOOTAA64.EFI", "grub")]);
    let shown = card.flash(&format!("--model {}", staged())).exits(0).stdout;
    let line = r"FS0:\firstlight.efi";
    assert_has(&shown, line);
    card.write("startup.nsh", format!("{line} firstlight.only=model.*\r\n"));
    let disk = disk_with(&card.path(""));
    let drive = format!("if=virtio,format=raw,file={}", disk.path().display());
    let (cable, port) = plug_in();
    let power_on = || Board::power_on(&cable, &["-bios", EDK2, "-drive", &drive], |_| ());
    let ran = attend(&format!("monitor {port} --timeout 600"), |_| power_on()).exits(0);
    assert_eq!(ran.test("model.infer")["status"], "pass");

    card.flash("").exits(0);
    assert_eq!(std::fs::read(card.path("firstlight.bundle")).unwrap(), b"");
}
