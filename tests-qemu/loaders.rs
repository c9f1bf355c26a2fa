//! What `flash --to` foresees that a card's loader will do. `u_boot.rs` lets U-Boot judge.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::partition::Card;
use crate::support::assert_has;
use crate::trees::{
    self, CHOSEN, SCRIPT_WITH_SETTINGS, board, fit, fit_image, model_of, overlay, script,
};

const EXTLINUX: &str = "extlinux/extlinux.conf";
const PI_FIRMWARE: (&str, &str) = ("start4.elf", "gpu");

/// A card with these text files, and a tree with a console at each of the paths in `trees`.
fn card(files: &[(&str, &str)], trees: &[&str]) -> Card {
    let (card, tree) = (Card::with(files), board(CHOSEN));
    trees.iter().for_each(|name| card.write(name, &tree));
    card
}

/// Flashes twice, looks at the card, and checks that an undo restores it. Returns what was printed.
#[track_caller]
fn flash_and_undo(card: &Card, flags: &str, look: impl FnOnce()) -> String {
    let before = card.contents();
    let shown = card.flash(flags).exits(0).stdout;
    let once = card.contents();
    card.flash(flags).exits(0);
    let is_record = |path: &&std::path::PathBuf| path.ends_with("record.json");
    let twice = card.contents();
    assert!(
        twice.keys().filter(|path| !is_record(path)).all(|path| once.get(path) == twice.get(path))
    );
    look();
    card.flash("--undo").exits(0);
    assert!(card.contents() == before, "{:?}", card.contents().keys());
    shown
}

#[track_caller]
fn assert_refused(card: &Card, flags: &str, reason: &str) {
    let before = card.contents();
    assert_has(&card.flash(flags).exits(2).stderr, reason);
    assert!(card.contents() == before);
}

fn active_lines(card: &Card, name: &str) -> Vec<String> {
    let text = card.text(name);
    text.lines().filter(|line| !line.starts_with('#')).map(|line| line.trim().into()).collect()
}

fn has_built_in(card: &Card, image: &str, option: &str) -> bool {
    String::from_utf8_lossy(&fs::read(card.path(image)).unwrap()[..0x500]).contains(option)
}

#[test]
fn the_new_entry_has_the_tree_of_the_entry_that_u_boot_would_boot() {
    let [a, b] = ["a", "b"].map(|it| format!("LABEL {it}\n kernel /Image\n fdt /{it}.dtb\n"));
    let gone = "label gone\n kernel /Image\n fdt /gone.dtb\n";
    for (text, tree) in [
        (format!("{a}{b}"), "a.dtb"),
        (format!("default b\n{a} menu default\n{b}"), "b.dtb"),
        (format!("{gone}{b} menu default\n{a} menu default\n"), "b.dtb"),
        (format!("{a}include more.conf\n"), "b.dtb"),
        (format!("{a}include more.conf\ndefault a\n"), "a.dtb"),
        ("menu include /extlinux/more.conf\r\n".into(), "b.dtb"),
        (format!("default gone\n{gone}{b}{a}"), "b.dtb"),
        (gone.into(), "the loader's own device tree, as /gone.dtb is not on this partition"),
    ] {
        let more = format!("default b\n{b}");
        let card = card(&[(EXTLINUX, &text), ("extlinux/more.conf", &more)], &["a.dtb", "b.dtb"]);
        let shown = flash_and_undo(&card, "", || {
            let lines = active_lines(&card, EXTLINUX);
            let ours = lines.iter().position(|line| line == "kernel firstlight.img").unwrap();
            let wanted = tree.ends_with(".dtb").then(|| format!("fdt /{tree}"));
            assert_eq!(lines[ours + 1..], *wanted.as_slice(), "{text}");
            assert!(!card.text(EXTLINUX).starts_with("menu include"));
        });
        assert_has(&shown, &format!("it boots with {tree}"));
    }
}

#[test]
fn a_menu_gets_a_timeout_only_if_it_would_wait() {
    for (start, waits) in [
        ("menu title Choose\n", true),
        ("prompt 1\ntimeout 0\n", true),
        ("include menu.conf\ntimeout 36000\n", true),
        ("menu title Choose\ntimeout 50\n", false),
        ("prompt 0\n", false),
    ] {
        let text = format!("{start}label a\n menu label A\n kernel /Image\n");
        let card = Card::with(&[(EXTLINUX, &text), ("extlinux/menu.conf", "menu title Choose")]);
        flash_and_undo(&card, "", || {
            assert_eq!(card.text(EXTLINUX).contains("\ntimeout 10\n"), waits, "{start}");
        });
    }
}

#[test]
fn the_tree_inside_a_fit_is_written_beside_the_image() {
    let tree = |name: &str| board(&format!("{CHOSEN} }}; / {{ model = \"{name}\";"));
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&tree("two")).unwrap();
    let images = [
        fit_image("fdt-1", "flat_dt", &tree("one"), ""),
        fit_image("fdt-2", "flat_dt", &packed.finish().unwrap(), r#"compression = "gzip";"#),
        fit_image("fdt-3", "flat_dt", &overlay(r#"&{/} { model = "three"; };"#), ""),
        fit_image("fdt-4", "flat_dt", b"packed", r#"compression = "zstd";"#),
        format!("fdt-5 {{ data-offset = <0>; data-size = <{}>; }};", tree("five").len()),
    ];
    let configurations =
        String::from_iter((1..=5).map(|n| format!(r#"c{n} {{ fdt = "fdt-{n}"; }};"#)));
    let mut file = fit(&images.concat(), &format!(r#"default = "c1"; {configurations}"#));
    file.resize(file.len().next_multiple_of(4), 0);
    file.extend(tree("five"));
    let card_with = |name: &str, bytes: &[u8]| {
        let card = card(&[], &["own.dtb"]);
        card.write("linux.itb", &file);
        card.write(name, bytes);
        card
    };
    let entry = |lines: &str| card_with(EXTLINUX, format!("label a\n{lines}\n").as_bytes());
    for (lines, model) in [
        ("kernel /linux.itb", "one"),
        ("kernel ../linux.itb#c2\nfdt ../linux.itb#c2", "two"),
        ("kernel /linux.itb#c2#c3", "three"),
        ("kernel /linux.itb#c5", "five"),
    ] {
        let card = entry(lines);
        flash_and_undo(&card, "", || {
            assert_has(&card.text(EXTLINUX), "firstlight.img\n  fdt firstlight.dtb\n# End");
            assert_eq!(model_of(&card.path("extlinux/firstlight.dtb")), model);
        });
    }
    assert_has(
        &flash_and_undo(&entry("kernel /linux.itb\nfdt /own.dtb"), "", || ()),
        "with own.dtb",
    );
    assert_refused(&entry("kernel /linux.itb#c4"), "", "compressed with zstd");
    assert_refused(&entry("kernel /linux.itb#c9"), "", "no configuration c9");

    let card = card_with("boot.scr", &script("load mmc 0 $loadaddr linux.itb; bootm $loadaddr#c2"));
    let shown =
        flash_and_undo(&card, "", || assert_eq!(model_of(&card.path("firstlight.dtb")), "two"));
    assert_has(&shown, "${fl_dir}firstlight.dtb");
}

#[test]
fn a_tree_without_a_console_is_refused_unless_something_else_names_one() {
    let silent = |lines: &str| {
        let card = Card::with(&[(EXTLINUX, &format!("label a\n kernel /Image\n{lines}\n"))]);
        card.write("dtbs/vendor/board.dtb", board(""));
        card.write(
            "uart.dtbo",
            overlay(&format!("&{{/}} {{ {CHOSEN} }}; &second {{ reg = <0x3000 4>; }};")),
        );
        card.write("misfit.dtbo", overlay(r#"&absent { status = "okay"; };"#));
        card
    };
    let image = "extlinux/firstlight.img";
    for tree in ["fdt /dtbs/vendor/board.dtb", "fdtdir /dtbs"] {
        assert_refused(&silent(tree), "", "the likeliest is --console");
        flash_and_undo(&silent(tree), "--console pl011,0x1000", || ());
        flash_and_undo(&silent(&format!("{tree}\nfdtoverlays /gone.dtbo /uart.dtbo")), "", || ());
        for (append, option) in [
            ("console=ttyS1,115200 console=tty1", "console=uart8250,mmio32,0x2000"),
            ("earlycon=pl011,0x1000 console=ttyFIQ0", "console=pl011,0x1000"),
        ] {
            let card = silent(&format!("{tree}\nappend {append}"));
            flash_and_undo(&card, "--full", || {
                assert!(has_built_in(&card, image, option) && has_built_in(&card, image, "full"));
            });
        }
    }
    let with =
        |overlay: &str| silent(&format!("fdt /dtbs/vendor/board.dtb\nfdtoverlays /{overlay}.dtbo"));
    assert_has(&flash_and_undo(&with("uart"), "", || ()), "prints on uart8250 at 0x3000");
    assert_refused(&with("misfit"), "", "cannot apply");
}

#[test]
fn the_script_is_followed_through_its_settings_and_links() {
    let with = |settings: &str| {
        let card = card(&[("boot/armbianEnv.txt", settings)], &["boot/trees-6.1/v/named.dtb"]);
        std::os::unix::fs::symlink("/boot/trees-6.1", card.path("boot/trees")).unwrap();
        card.write("boot/trees-6.1/v/silent.dtb", board(""));
        card.write("boot/boot.scr", script(SCRIPT_WITH_SETTINGS));
        card
    };
    let shown = |card: &Card| card.flash("--dry-run").exits(0).stdout;
    let named = shown(&with("\u{feff}fdtfile=v/named.dtb\r\n"));
    assert_has(&named, "with boot/trees-6.1/v/named.dtb, and prints on uart8250 at 0x2000");
    assert_has(&named, "${fl_dir}trees/v/named.dtb");
    assert_has(&shown(&with("verbosity=1")), "the tree that the loader picks, of 2 on the card");
    assert_has(&shown(&with("fdtfile=v/silent.dtb")), "uart8250,mmio32,0x2000, the card's console");
    assert_refused(&with("fdtfile=v/silent.dtb\nconsole=display"), "", "could not print");
    assert_refused(&with("fdtfile=v/gone.dtb"), "", "fdtfile=v/gone.dtb, which is not on the card");
}

#[test]
fn armbians_settings_count_even_if_the_script_cannot_be_read() {
    let settings = "fdtfile=v/b.dtb\noverlay_prefix=soc\noverlays=uart gone\nuser_overlays=mine\n";
    let card = Card::with(&[("boot.scr", "unreadable"), ("armbianEnv.txt", settings)]);
    card.write("dtb/v/b.dtb", board(""));
    card.write("dtb/v/overlay/soc-uart.dtbo", overlay(&format!("&{{/}} {{ {CHOSEN} }};")));
    card.write(
        "overlay-user/mine.dtbo",
        overlay(
            "&second { reg = <0x3000 4>; a_label_of_more_than_thirty_one_characters: pins {}; };",
        ),
    );
    let shown = flash_and_undo(&card, "", || assert!(card.path("firstlight.dtb").exists()));
    assert_has(&shown, "with dtb/v/b.dtb, and prints on uart8250 at 0x3000");
    // If U-Boot picks the tree, it has to apply the overlays too.
    card.write("armbianEnv.txt", settings.replace("fdtfile", "#"));
    assert_has(&flash_and_undo(&card, "", || ()), "${fl_dir}overlay-user/mine.dtbo");
}

#[test]
fn an_odroids_boot_ini_keeps_its_heading_and_its_choice_of_tree() {
    let text = "ODROIDN2-UBOOT-CONFIG\r\nsetenv tree n2.dtb\r\n\
                if test \"${variant}\" = \"plus\"; then setenv tree plus.dtb; fi\r\n\
                fatload mmc 0:1 0x1000000 ${tree}\r\nbooti 0x1080000 - 0x1000000\r\n";
    let card = card(&[("boot.ini", text)], &["n2.dtb", "plus.dtb"]);
    flash_and_undo(&card, "", || {
        let ours = card.text("boot.ini");
        assert!(ours.starts_with("ODROIDN2-UBOOT-CONFIG\n"));
        assert_has(&ours, "test \"x${variant}\" = \"xplus\" && test -e ${fl_from} plus.dtb");
        assert!(ours.find("plus.dtb") < ours.find("n2.dtb"));
        // Hardkernel's U-Boot would move it into the 16 MiB that the firmware keeps.
        let image = fs::read(card.path("firstlight.img")).unwrap();
        assert_eq!(image[8..16], (18_u64 << 20).to_le_bytes());
    });
    card.flash("").exits(0);
    card.write("boot.ini", card.text("boot.ini") + "echo mine\n");
    card.flash("--undo").exits(0);
    assert_eq!(card.text("boot.ini"), text);
    assert_has(&card.text("boot.ini.edited-1"), "echo mine");
}

#[test]
fn a_script_is_added_where_u_boot_looks_for_one_and_is_undone_even_without_the_record() {
    let efi = ("EFI/BOOT/BOOTAA64.EFI", "grub");
    for card in [card(&[("Image", "linux")], &["imx8mp-evk.dtb"]), card(&[efi], &["dtb/v/b.dtb"])] {
        flash_and_undo(&card, "", || assert!(card.path("boot.scr").exists()));
        let before = card.contents();
        card.flash("").exits(0);
        fs::remove_dir_all(card.path("firstlight.undo")).unwrap();
        card.flash("--undo").exits(0);
        assert!(card.contents() == before);
    }
    let name = "ls1046ardb_boot.scr";
    let card = Card::with(&[(name, "old")]);
    flash_and_undo(&card, "", || assert_ne!(fs::read(card.path(name)).unwrap(), b"old"));
}

#[test]
fn an_efi_partition_gets_one_more_application_and_keeps_its_loader() {
    let grub = ("EFI/BOOT/BOOTAA64.EFI", "grub");
    let boot_order = ("ubootefi.var", "B\0o\0o\0t\0O\0r\0d\0e\0r\0");
    for files in [vec![grub], vec![grub, boot_order], vec![grub, ("FIRSTLIGHT.EFI", "mine")]] {
        let card = Card::with(&files);
        let before = card.contents();
        let shown = flash_and_undo(&card, "", || {
            let mut changed = card.contents();
            changed.retain(|path, now| {
                !path.starts_with("firstlight.undo") && before.get(path) != Some(now)
            });
            let [(path, image)] = &Vec::from_iter(changed)[..] else { panic!("not one file") };
            assert!(path.as_os_str().eq_ignore_ascii_case("firstlight.efi"));
            assert!(image.as_ref().unwrap().starts_with(b"MZ"));
        });
        assert_has(&shown, "chainloader /firstlight.efi");
        assert_eq!(shown.contains("bootefi"), files.contains(&boot_order));
    }
}

#[test]
fn a_card_that_would_not_start_the_image_is_refused_with_the_reason() {
    let pi = |config| vec![PI_FIRMWARE, ("config.txt", config)];
    let and = |config, file| [pi(config), vec![file]].concat();
    for (files, reason) in [
        (vec![("Image", "linux"), ("r9a07g044.dtb", "")], "no boot script"),
        (vec![("boot.ini", "[boot loader]\ntimeout=30")], "is not a boot partition"),
        (vec![("boot.ini", "ODROIDXU-UBOOT-CONFIG\n")], "32-bit"),
        (vec![("extlinux.conf", "label a\n")], "move it into a folder named extlinux"),
        (vec![(EXTLINUX, "include gone.conf\n")], "gives up at `include gone.conf`"),
        (vec![(EXTLINUX, "include extlinux.conf\n")], "in a circle"),
        (vec![(EXTLINUX, "label a\n append\n")], "`append` and no value"),
        (vec![(EXTLINUX, "label a\n fdt /a.dtb\n"), ("a.dtb", "rot")], "a.dtb"),
        (vec![(EXTLINUX, "label a\n"), ("uEnv.txt", "uenvcmd=booti 0")], "uenvcmd"),
        (and("include a.txt", ("a.txt", "[pi4]\rarmstub=UEFI.fd")), "a.txt, whose `armstub` line"),
        (and("include a.txt", ("a.txt", "device_tree_address=0x300000")), "`device_tree_address`"),
        (and("", ("armstub8-gic.bin", "..._FVH...")), "armstub8-gic.bin"),
        (
            and("", ("autoboot.txt", "boot_partition=2\n[tryboot]\nboot_partition=1")),
            "boot_partition=2",
        ),
        (and("boot_ramdisk=1", ("boot.img", "fat")), "boot.img"),
        (pi("include config.txt"), "in a circle"),
        // A Zero 2 W passes this filter.
        (and("[pi0]\ninclude a.txt", ("a.txt", "kernel_old=1")), "`kernel_old`"),
        (and("", ("bcm2709-rpi-2-b.dtb", "")), "only for 32-bit Pis"),
        (pi("device_tree=gone.dtb"), "device_tree=gone.dtb is not on the card"),
    ] {
        assert_refused(&Card::with(&files), "", reason);
    }
    let signed = fit(&fit_image("s", "script", b"boot", "signature-1 {};"), "");
    let old_core = format!(r#"{CHOSEN} cpus {{ cpu@0 {{ compatible = "arm,cortex-a7"; }}; }};"#);
    for (name, bytes, reason) in [
        ("boot.scr", signed, "it is signed"),
        ("boot.scr", script("bootz 0x8000"), "32-bit"),
        ("a.dtb", board(&old_core), "32-bit"),
    ] {
        let card = card(&[(EXTLINUX, "label a\n fdt /a.dtb\n")], &["a.dtb"]);
        card.write(name, bytes);
        assert_refused(&card, "", reason);
    }
}

#[test]
fn a_pi_keeps_only_an_armstub_that_starts_the_kernel() {
    let config = "armstub=RPI_EFI.fd\ndevice_tree_address=0x3e0000\ndevice_tree_end=0x400000\n\
                  [pi4]\narmstub=bl31.bin\n[pi3]\narmstub=armstub8-fip.bin\n[all]\ninclude more.txt\n";
    let card = Card::with(&[
        PI_FIRMWARE,
        ("config.txt", config),
        ("more.txt", "kernel=u-boot.bin\n[none]\narmstub=RPI_EFI.fd\n"),
        ("RPI_EFI.fd", "uefi"),
        ("bl31.bin", "psci"),
        ("armstub8-fip.bin", "U-Boot 2024.01"),
    ]);
    flash_and_undo(&card, "", || {
        let kept = ["[pi4]", "armstub=bl31.bin", "[pi3]", "[all]", "include more.txt", "[all]"];
        assert_eq!(active_lines(&card, "config.txt")[..6], kept);
    });
    card.write("bcm2711-rpi-4-b.dtb", trees::board(""));
    assert_refused(&card, "", "bcm2711-rpi-4-b.dtb");
}

#[test]
fn a_pi_5_can_print_on_its_header() {
    let header = "console=pl011,0x1c00030000";
    for (config, flags, is_built_in) in [
        ("pciex4_reset=1", "--console pl011,0x1c00030000", true),
        ("enable_rp1_uart=1", "", true),
        ("enable_rp1_uart=1", "--console pl011,0x107d001000", false),
        // This card may go into a Pi 4 too.
        ("[pi5]\nenable_rp1_uart=1", "", false),
    ] {
        let card = Card::with(&[PI_FIRMWARE, ("config.txt", config)]);
        flash_and_undo(&card, flags, || {
            let mut lines = active_lines(&card, "config.txt");
            lines.retain(|line| line.contains("rp1") || line.contains("pciex4"));
            assert_eq!(lines, ["enable_rp1_uart=1", "pciex4_reset=0"]);
            assert_eq!(has_built_in(&card, "firstlight.img", header), is_built_in, "{config}");
        });
    }
    let pi_4 = card(&[("config.txt", "enable_rp1_uart=1")], &["bcm2711-rpi-4-b.dtb"]);
    flash_and_undo(&pi_4, "", || assert!(!has_built_in(&pi_4, "firstlight.img", header)));
    assert_refused(&Card::with(&[PI_FIRMWARE]), "--console pl011,0x1f00030000", "0x1c00030000");
}

#[test]
fn linuxs_boot_folder_is_not_taken_for_the_partition_that_is_mounted_inside_it() {
    let note = "This file is now in /boot/firmware.\n";
    let pi = card(&[("config.txt", note), ("cmdline.txt", note)], &[]);
    fs::create_dir(pi.path("firmware")).unwrap();
    assert_refused(&pi, "", "mounts at /boot/firmware");

    let efi = card(&[("grub2/grub.cfg", "")], &["dtb/v/b.dtb"]);
    fs::create_dir(efi.path("efi")).unwrap();
    assert_refused(&efi, "", "mounts at /boot/efi");
    efi.write("efi/EFI/BOOT/BOOTAA64.EFI", "grub");
    assert_refused(&efi, "", "mounts at /boot/efi");
}

#[test]
fn the_image_for_an_amlogic_board_stays_clear_of_the_start_of_ram() {
    for (chip, offset) in [("amlogic, g12b", 18_u64 << 20), ("rockchip,rk3399", 0)] {
        for tree in ["FDT /dtb/b.dtb", "FDTDIR /dtb"] {
            let card = Card::with(&[(EXTLINUX, &format!("LABEL a\n LINUX /Image\n {tree}\n"))]);
            card.write(
                "dtb/b.dtb",
                board(&format!(r#"}}; / {{ compatible = "b", "{chip}"; {CHOSEN}"#)),
            );
            card.flash("").exits(0);
            let image = fs::read(card.path("extlinux/firstlight.img")).unwrap();
            assert_eq!(image[8..16], offset.to_le_bytes(), "{chip}, {tree}");
        }
    }
}

#[test]
fn a_script_may_choose_its_tree_by_a_name_with_spaces() {
    let card = card(&[], &["a.dtb", "b.dtb"]);
    let text = "setenv t a.dtb; test \"${board_name}\" = \"Kit B (v2)\" && setenv t b.dtb\n\
                load mmc 0 1 ${t}; booti 2 - 1";
    card.write("boot.scr", script(text));
    assert_has(&flash_and_undo(&card, "", || ()), "= \"xKit B (v2)\" && test -e ${fl_from} b.dtb");
}

#[test]
fn a_loaders_files_have_a_limit_alone_and_together() {
    let comments = format!("#{}\n", "-".repeat(600 << 10));
    for (name, more) in [(EXTLINUX, "extlinux/more"), ("config.txt", "more")] {
        let card =
            Card::with(&[(name, "include more\ninclude more\nkernel a\n"), (more, &comments)]);
        assert_refused(&card, "", "includes have more than 1 MiB");
        card.write(name, comments.repeat(2) + "kernel a\n");
        assert_refused(&card, "", "larger than 1 MiB");
    }
    let card = Card::with(&[("boot.scr", "")]);
    fs::File::create(card.path("boot.scr")).unwrap().set_len(1 << 30).unwrap();
    assert_has(&card.flash("").exits(2).stderr, "larger than 16 MiB");
}

#[test]
fn a_script_is_followed_only_so_far_however_long_its_words_and_files_are() {
    for costly in [format!("echo {}", "x".repeat(100_000)), "source 3".into()] {
        let card = card(&[("filler", &" ".repeat(100_000))], &["a.dtb"]);
        let rounds = "a ".repeat(100);
        let text = format!(
            "load mmc 0 3 filler; for i in {rounds}; do {costly}; done\n\
             load mmc 0 1 a.dtb; booti 2 - 1"
        );
        card.write("boot.scr", script(&text));
        assert_has(&card.flash("--dry-run").exits(0).stdout, "the tree that the loader picks");
    }
}
