//! `flash`, against Debian's U-Boot in the stock QEMU: over a serial cable, and from a FAT disk.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use tempfile::{NamedTempFile, TempDir};

use crate::cable::{attend, open_raw, plug_in};
use crate::infer::staged;
use crate::linux_console::Linux;
use crate::support::{OUR_QEMU, Ran, STOCK_QEMU, assert_has, call, succeed};
use crate::trees::{SCRIPT_WITH_SETTINGS, fit, fit_image, fit_script, overlay, script};

const U_BOOT: &str = "/usr/lib/u-boot/qemu_arm64/u-boot.bin";
const MACHINE: &str =
    "-machine virt,virtualization=on -cpu cortex-a53 -m 256M -nodefaults -nic none -display none";
/// Tests that hold without `-icount`, however busy the host is.
const CHOICE: &str = "--only cpu.exceptions";
const PATIENT: &str = "--timeout 600";

/// QEMU, with its console on a cable.
pub struct Board(Child);

impl Board {
    /// `garble` may change each piece that the board is sent.
    pub fn power_on(
        cable: &File,
        arguments: &[&str],
        garble: impl FnMut(&mut [u8]) + Send + 'static,
    ) -> Self {
        let mut qemu = Command::new(STOCK_QEMU);
        qemu.args(MACHINE.split(' ')).args(["-serial", "stdio"]).args(arguments);
        Self::start(&mut qemu, cable, garble)
    }

    fn start(
        qemu: &mut Command,
        cable: &File,
        mut garble: impl FnMut(&mut [u8]) + Send + 'static,
    ) -> Self {
        let mut qemu = qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut rx, mut tx) = (qemu.stdin.take().unwrap(), qemu.stdout.take().unwrap());
        let [mut from_host, mut to_host] = [(); 2].map(|()| cable.try_clone().unwrap());
        // What comes before the board has set its UART up is lost, as on a real one. QEMU would queue
        // it, and may then take no more.
        let awake = Arc::new(AtomicBool::new(false));
        let has_spoken = awake.clone();
        thread::spawn(move || {
            io::copy(&mut (&mut tx).take(16), &mut to_host)?;
            has_spoken.store(true, Relaxed);
            io::copy(&mut tx, &mut to_host)
        });
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = from_host.read(&mut buffer) {
                garble(&mut buffer[..length]);
                if awake.load(Relaxed) {
                    rx.write_all(&buffer[..length])?;
                }
            }
            io::Result::Ok(())
        });
        Self(qemu)
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn flash(flags: &str, u_boot: &str, garble: impl FnMut(&mut [u8]) + Send + 'static) -> Ran {
    let (cable, port) = plug_in();
    let arguments = format!("flash --serial {port} {PATIENT} {flags}");
    attend(&arguments, |_| Board::power_on(&cable, &["-bios", u_boot], garble))
}

/// A copy of U-Boot in which strings are replaced by others as long.
pub fn u_boot_with(replacements: &[(&str, &str)]) -> NamedTempFile {
    let mut bytes = fs::read(U_BOOT).unwrap();
    for (old, new) in replacements {
        while let Some(at) = bytes.windows(old.len()).position(|text| text == old.as_bytes()) {
            bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
        }
    }
    let copy = NamedTempFile::new().unwrap();
    fs::write(&copy, bytes).unwrap();
    copy
}

/// Writes the machine's device tree, under another name for the board.
fn write_tree(path: &Path) {
    let dump = format!("dumpdtb={}", path.display());
    succeed(
        Command::new(STOCK_QEMU)
            .args(MACHINE.split(' '))
            .args(["-bios", U_BOOT, "-machine", &dump]),
    );
    succeed(Command::new("fdtput").args(["-t", "s"]).arg(path).args(["/", "model", "my board"]));
    // This also drops QEMU's padding.
    succeed(Command::new("dtc").args(["-q", "-I", "dtb", "-O", "dtb", "-o"]).args([path, path]));
}

#[test]
fn the_image_is_sent_and_booted_although_the_line_damages_blocks() {
    // Flips a bit after the header of block 10, and of block 20, once each.
    let (mut victims, mut last) = (vec![20_u8, 10], [0; 3]);
    let garble = move |piece: &mut [u8]| {
        for byte in piece {
            if victims.pop_if(|&mut number| last == [2, number, !number]).is_some() {
                *byte ^= 0x10;
            }
            last = [last[1], last[2], *byte];
        }
    };
    let ran = flash(CHOICE, U_BOOT, garble).exits(0);
    assert_eq!(ran.with("pass"), ["cpu.exceptions"]);
    assert_eq!(ran.json["firmware"]["board"], "linux,dummy-virt");
    assert_has(&ran.log, "Hit any key to stop autoboot");
    // A C between two ACKs asks for a block again, or for the end of the batch.
    assert!(ran.log.matches("\x06C\x06").count() >= 3, "no block was asked for again");
}

#[test]
fn the_address_and_the_device_tree_can_be_chosen() {
    let folder = TempDir::new().unwrap();
    let tree = folder.path().join("my.dtb");
    write_tree(&tree);
    let flags = format!("{CHOICE} --baud 1500000 --load-addr 45080000 --dtb {}", tree.display());
    let ran = flash(&flags, U_BOOT, |_| ()).exits(0);
    assert_eq!(ran.json["firmware"]["board"], "my board");
    assert_has(&ran.log, "Moving Image from 0x45080000 to 0x45200000");
}

#[test]
fn what_u_boot_cannot_do_is_explained() {
    let ran = flash(NOT_RAM, U_BOOT, |_| ()).exits(2);
    assert_has(&ran.stderr, REFUSAL);

    let without_loady = u_boot_with(&[("loady\0", "toady\0")]);
    let ran = flash("", without_loady.path().to_str().unwrap(), |_| ()).exits(2);
    for verb in ["load mmc 0:1", "tftpboot"] {
        assert_has(
            &ran.stderr,
            &format!("{verb} 0x40400000 firstlight.img\n  booti 0x40400000 - 0x40000000\n"),
        );
    }
}

/// Reads the port until the board has said `text`.
fn read_through(port: &mut File, text: &str) {
    let mut said = Vec::new();
    while !said.ends_with(text.as_bytes()) {
        said.push(0);
        let last = said.len() - 1;
        port.read_exact(&mut said[last..]).unwrap();
    }
}

/// Only a U-Boot whose prompt has been reached can refuse this address, and that takes no transfer.
const NOT_RAM: &str = "--load-addr 0x2080000";
const REFUSAL: &str = "the board's RAM is 0x40000000..0x50000000";

#[test]
fn a_u_boot_that_waits_at_its_prompt_is_recognised_and_runs_nothing_half_typed() {
    let (cable, port) = plug_in();
    let mut terminal = open_raw(&port);
    let _board = Board::power_on(&cable, &["-bios", U_BOOT], |_| ());
    read_through(&mut terminal, "stop autoboot");
    terminal.write_all(b" ").unwrap();
    read_through(&mut terminal, "=> ");
    terminal.write_all(b"poweroff").unwrap();
    read_through(&mut terminal, "poweroff");
    let ran = attend(&format!("flash --serial {port} {PATIENT} {NOT_RAM}"), |_| ()).exits(2);
    assert_has(&ran.stderr, REFUSAL);
}

#[test]
fn a_board_that_is_reset_out_of_linux_is_caught_in_u_boot() {
    let (cable, port) = plug_in();
    let linux = Linux::start(&["bash", "--norc", "-i"], "vt220");
    let ran = attend(&format!("flash --serial {port} {PATIENT} {NOT_RAM}"), |_| {
        linux.relay(&cable, |typed| typed.contains(&0x7f));
        Board::power_on(&cable, &["-bios", U_BOOT], |_| ())
    });
    assert_has(&ran.exits(2).stderr, REFUSAL);
}

#[test]
fn an_autoboot_without_a_countdown_is_stopped() {
    let hasty = u_boot_with(&[("bootdelay=2", "bootdelay=0")]);
    let ran = flash(NOT_RAM, hasty.path().to_str().unwrap(), |_| ()).exits(2);
    assert_has(&ran.log, "Hit any key to stop autoboot:  0");
    assert_has(&ran.stderr, REFUSAL);
}

#[test]
fn a_shell_that_does_not_answer_ctrl_c_is_found_and_an_fdt_addr_in_flash_is_left_alone() {
    let changed = u_boot_with(&[
        ("<INTERRUPT>", "\0INTERRUPT>"),
        ("fdt_addr=0x40000000", "fdt_addr=0x04000000"),
        ("loady\0", "toady\0"),
    ]);
    let ran = flash("", changed.path().to_str().unwrap(), |_| ()).exits(2);
    assert_has(&ran.stderr, "booti 0x40400000 - 0x4e");
    assert!(!ran.log.contains("INTERRUPT") && !ran.log.contains("fdt addr"));
}

#[test]
fn a_board_without_u_boot_has_no_verdict() {
    let (_cable, port) = plug_in();
    let ran = attend(&format!("flash --serial {port} --timeout 0.3"), |_| ()).exits(3);
    assert_has(ran.json["reason"].as_str().unwrap(), "before U-Boot's prompt; /dev/pts");
    assert_has(
        &call(&format!("flash --serial {port} --dtb Cargo.toml")).exits(2).stderr,
        "not a DTB",
    );
}

/// A board's U-Boot has these two variables, and QEMU's does not.
const BOARD_VARIABLES: [(&str, &str); 2] = [
    ("ramdisk_addr_r=0x44000000", "fdt_addr_r=0x000044000000"),
    ("pxefile_addr_r=0x40300000", "fdtfile=vendor-boards.dtb"),
];

/// Flashes a folder, copies it to the FAT partition of a disk, and lets U-Boot boot that by itself.
fn boot_from_disk(files: &Path) -> Ran {
    boot_flashed(files, CHOICE, &BOARD_VARIABLES)
}

fn boot_flashed(files: &Path, flags: &str, variables: &[(&str, &str)]) -> Ran {
    call(&format!("flash --to {} {flags}", files.display())).exits(0);
    boot_unattended(files, variables)
}

/// A disk that has the folder's files.
pub fn disk_with(files: &Path) -> NamedTempFile {
    const SECTORS: u32 = 16 << 11;
    let disk = NamedTempFile::new().unwrap();
    // One bootable FAT partition, from sector 2048.
    let entry = [0x80, 0x0e, 2048, SECTORS].map(u32::to_le_bytes);
    fs::write(&disk, [&[0; 446][..], entry.as_flattened(), &[0; 48], &[0x55, 0xaa]].concat())
        .unwrap();
    disk.as_file().set_len(u64::from(2048 + SECTORS) * 512).unwrap();
    let partition = format!("{}@@1M", disk.path().display());
    succeed(Command::new("mformat").args(["-i", &partition, "-T", &SECTORS.to_string(), "::"]));
    let entries = fs::read_dir(files).unwrap().map(|entry| entry.unwrap().path());
    succeed(Command::new("mcopy").args(["-s", "-i", &partition]).args(entries).arg("::"));
    disk
}

fn boot_unattended(files: &Path, variables: &[(&str, &str)]) -> Ran {
    let disk = disk_with(files);
    let drive = format!("if=virtio,format=raw,file={}", disk.path().display());
    let u_boot = u_boot_with(&[variables, &[("bootdelay=2", "bootdelay=0")]].concat());
    let arguments = ["-bios", u_boot.path().to_str().unwrap(), "-drive", &drive];
    let (cable, port) = plug_in();
    let power_on = || Board::power_on(&cable, &arguments, |_| ());
    let ran = attend(&format!("monitor {port} {PATIENT}"), |_| power_on());
    assert_eq!(ran.with("pass")[0], "cpu.exceptions");
    ran
}

#[test]
fn u_boot_boots_the_entry_in_extlinux_conf_with_the_users_device_tree() {
    let files = TempDir::new().unwrap();
    let folder = files.path().join("boot/extlinux");
    fs::create_dir_all(&folder).unwrap();
    write_tree(&files.path().join("my.dtb"));
    // This menu would wait for a key, and its default entry is in another file.
    let menu = "menu title Choose\ndefault linux\nlabel old\n menu default\n kernel /old\ninclude more.conf\n";
    fs::write(folder.join("extlinux.conf"), menu).unwrap();
    fs::write(folder.join("more.conf"), "label linux\n kernel /Image\n fdt /my.dtb").unwrap();
    assert_eq!(boot_from_disk(files.path()).json["firmware"]["board"], "my board");
}

/// A folder with these files, and the machine's tree at `tree`.
fn folder_with(files: &[(&str, &[u8])], tree: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files.iter().chain(&[(tree, &[][..])]) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    write_tree(&folder.path().join(tree));
    folder
}

#[test]
fn u_boot_boots_with_the_tree_from_a_fit() {
    let files =
        folder_with(&[("extlinux/extlinux.conf", b"label a\n kernel /linux.itb\n")], "linux.itb");
    let path = files.path().join("linux.itb");
    let image = fit_image("tree", "flat_dt", &fs::read(&path).unwrap(), "");
    fs::write(path, fit(&image, r#"default = "only"; only { fdt = "tree"; };"#)).unwrap();
    assert_eq!(boot_from_disk(files.path()).json["firmware"]["board"], "my board");
}

#[test]
fn u_boot_takes_the_tree_the_overlays_and_the_console_of_armbians_settings() {
    let settings =
        "fdtfile=v/b.dtb\noverlay_prefix=soc\noverlays=name\nextraargs=earlycon=pl011,0x9000000\n";
    let files = [
        ("boot/boot.scr", &script(SCRIPT_WITH_SETTINGS)[..]),
        ("boot/armbianEnv.txt", settings.as_bytes()),
        ("boot/trees/extra/soc-name.dtbo", &overlay(r#"&{/} { model = "overlaid"; };"#)),
    ];
    let files = folder_with(&files, "boot/trees/v/b.dtb");
    let tree = files.path().join("boot/trees/v/b.dtb");
    succeed(Command::new("fdtput").arg("-d").arg(tree).args(["/chosen", "stdout-path"]));
    assert_eq!(boot_from_disk(files.path()).json["firmware"]["board"], "overlaid");
}

#[test]
fn u_boot_runs_our_script_from_a_fit_and_survives_an_overlay_that_does_not_apply() {
    let files = [
        ("boot.scr", &fit_script(SCRIPT_WITH_SETTINGS)[..]),
        ("armbianEnv.txt", b"fdtfile=b.dtb\noverlay_prefix=soc\noverlays=misfit\n"),
        ("trees/extra/soc-misfit.dtbo", &overlay(r#"&absent { status = "okay"; };"#)),
    ];
    let files = folder_with(&files, "trees/b.dtb");
    assert_eq!(boot_from_disk(files.path()).json["firmware"]["board"], "my board");
    assert!(fs::read(files.path().join("boot.scr")).unwrap().starts_with(&[0xd0, 0x0d]));
}

#[test]
fn u_boot_runs_the_script_that_is_added_to_an_efi_partition() {
    let files = folder_with(&[("EFI/BOOT/BOOTAA64.EFI", b"grub")], "dtb/vendor-boards.dtb");
    assert_eq!(boot_from_disk(files.path()).json["firmware"]["board"], "my board");
}

#[test]
fn u_boots_bootefi_starts_the_image_with_its_bootargs_and_its_built_in_options() {
    let commands = "setenv bootargs firstlight.only=cpu.exceptions,ddr.cells\n\
        load virtio 0:1 $kernel_addr_r firstlight.efi; bootefi $kernel_addr_r\n";
    let files = folder_with(&[("boot.scr", &fit_script(commands))], "unused.dtb");
    // So long that the last option lies past the part of the headers that U-Boot loads.
    let options = format!("--skip {} --quick", ["ddr.hammer"; 30].join(","));
    call(&format!("image {options} -o {}", files.path().join("firstlight.efi").display())).exits(0);
    let ran = boot_unattended(files.path(), &[]).exits(0);
    assert_eq!(ran.test("ddr.cells")["status"], "pass");
    assert_has(&ran.log, "uefi-runtime");
    assert_has(&ran.log, " quick=1");
}

/// Debian's U-Boot stands in for the vendors': it is given only the variables that theirs have, and
/// then runs our commands. It has no `mmc`, so NXP's disk is renamed.
#[test]
fn our_commands_boot_with_only_the_variables_of_nxps_or_hardkernels_u_boot() {
    let ini = b"ODROIDC4-UBOOT-CONFIG\nload mmc 0:1 0x44000000 odroid${variant}.dtb\nbooti 1 - 0x44000000\n";
    let nxp = "setenv mmcdev 0; setenv mmcpart 1; setenv devtype; setenv devnum; \
               setenv fdt_file imx8mm-evk.dtb; setenv fdt_addr 0x43000000";
    for (file, tree, written, variables) in [
        (("Image", &b"linux"[..]), "imx8mm-evk.dtb", "boot.scr", nxp),
        (("boot.ini", ini), "odroidc4.dtb", "boot.ini", "setenv variant c4"),
    ] {
        let files = folder_with(&[file], tree);
        call(&format!("flash --to {} {CHOICE}", files.path().display())).exits(0);
        let ours =
            String::from_utf8_lossy(&fs::read(files.path().join(written)).unwrap()).into_owned();
        let ours = ours[ours.find("# Written").unwrap()..].replace("\"mmc ", "\"virtio ");
        let ours = ours.replace("${distro_bootpart}", "${unset}").replace("${prefix}", "${unset}");
        let start =
            format!("setenv loadaddr ${{kernel_addr_r}}; setenv kernel_addr_r; {variables}\n");
        fs::write(files.path().join("boot.scr"), fit_script(&(start + &ours))).unwrap();
        assert_eq!(boot_unattended(files.path(), &[]).json["firmware"]["board"], "my board");
    }
}

#[test]
fn u_boot_runs_the_boot_script_which_takes_the_boards_device_tree_if_it_is_there() {
    let files = TempDir::new().unwrap();
    fs::write(files.path().join("BOOT.SCR"), "the user's").unwrap();
    assert_eq!(boot_from_disk(files.path()).json["firmware"]["board"], "linux,dummy-virt");
    fs::create_dir(files.path().join("dtb")).unwrap();
    write_tree(&files.path().join("dtb/vendor-boards.dtb"));
    assert_eq!(boot_from_disk(files.path()).json["firmware"]["board"], "my board");
}

#[test]
fn a_model_goes_over_the_cable_with_the_image_and_runs_on_the_npu() {
    let line = shlex::split(&call("run --machine u-boot --dry-run").exits(0).stdout).unwrap();
    // U-Boot's `loady` is slow with -icount, and without it time is the busy host's.
    let is_dropped = |word: &String| ["-kernel", "-append", "-icount"].contains(&word.as_str());
    let kept = line.windows(2).filter(|pair| !pair.iter().any(is_dropped)).map(|pair| &pair[1]);
    let mut qemu = Command::new(&*OUR_QEMU);
    qemu.args(kept);
    let (cable, port) = plug_in();
    let arguments =
        format!("flash --serial {port} {PATIENT} {CHOICE} --stretch 100 --model {}", staged());
    let ran = attend(&arguments, |_| Board::start(&mut qemu, &cable, |_| ())).exits(0);
    assert_eq!(ran.metric("model.infer", "exact_layers"), Some(7));
}

#[test]
fn u_boot_takes_a_models_bundle_from_the_disk_as_the_initrd() {
    for (name, text) in [("boot.scr", "the user's"), ("extlinux/extlinux.conf", "label linux\n")] {
        let files = TempDir::new().unwrap();
        fs::create_dir(files.path().join("extlinux")).unwrap();
        fs::write(files.path().join(name), text).unwrap();
        let ran = boot_flashed(files.path(), &format!("{CHOICE} --model {}", staged()), &[]);
        assert_has(&ran.log, "Loading Ramdisk to");
        assert_eq!(ran.exits(0).metric("model.infer", "exact_layers"), Some(7));
    }
}

#[test]
fn a_log_of_another_build_than_the_one_that_was_sent_has_no_verdict() {
    let (mut cable, port) = plug_in();
    let [near, far] =
        <[_; 2]>::from(UnixStream::pair().unwrap()).map(OwnedFd::from).map(File::from);
    let (mut from_host, mut to_board) = (cable.try_clone().unwrap(), near.try_clone().unwrap());
    let ran = attend(&format!("flash --serial {port} {PATIENT} {CHOICE}"), |_| {
        thread::spawn(move || io::copy(&mut from_host, &mut to_board));
        thread::spawn(move || {
            let mut sent = Vec::new();
            for byte in io::BufReader::new(near).bytes() {
                sent.push(if sent.ends_with(b" build=") { b'x' } else { byte? });
                cable.write_all(&sent[sent.len() - 1..])?;
            }
            io::Result::Ok(())
        });
        Board::power_on(&far, &["-bios", U_BOOT], |_| {})
    });
    assert_has(&ran.exits(3).stdout, "NO VERDICT: the board ran build x");
}
