//! `flash --undo` and a second `flash`, on cards that others have changed since the first.

use std::fs::{self, File};
use std::process::Command;
use std::time::SystemTime;

use crate::partition::{Card, is_killed};
use crate::support::{ROOT, assert_has, succeed};
use crate::trees::{CHOSEN, board};

const EXTLINUX: &str = "extlinux/extlinux.conf";
const CONFIG: &str = "config.txt";
const SCRIPT: &str = "boot.scr";

/// Each kind of loader file, for one version of the kernel.
fn loader_files(version: &str) -> [(&'static str, String); 3] {
    [
        (CONFIG, format!("kernel=vmlinuz-{version}\n[pi4]\narm_boost=1\n")),
        (EXTLINUX, format!("default a\nlabel a\n linux /vmlinuz-{version}\n fdt /dtb-{version}\n")),
        (SCRIPT, format!("load mmc 0 vmlinuz-{version}")),
    ]
}

fn flashed(files: &[(&str, &str)]) -> Card {
    let card = Card::with(files);
    card.flash("").exits(0);
    card
}

fn edit(card: &Card, name: &str, old: &str, new: &str) {
    assert_has(&card.text(name), old);
    card.write(name, card.text(name).replace(old, new));
}

/// Undoes, and checks that the card has these files and nothing else.
#[track_caller]
fn assert_undone_to(card: &Card, files: &[(&str, &str)]) {
    card.flash("--undo").exits(0);
    for (name, text) in files {
        assert_eq!(card.text(name), *text);
    }
    let [found, wanted] =
        [card, &Card::with(files)].map(|it| Vec::from_iter(it.contents().into_keys()));
    assert_eq!(found, wanted);
}

/// Checks the undo of each card that `changed` makes, with and without a second flash before it.
#[track_caller]
fn assert_always_undone_to(changed: impl Fn() -> Card, files: &[(&str, &str)]) {
    assert_undone_to(&changed(), files);
    let card = changed();
    card.flash("").exits(0);
    assert_undone_to(&card, files);
}

#[test]
fn a_loader_file_that_a_kernel_update_wrote_anew_is_kept() {
    for ((name, old), (_, new)) in loader_files("5.10").iter().zip(&loader_files("6.12")) {
        let updated = || {
            let card = flashed(&[(name, old)]);
            card.write(name, new);
            card
        };
        assert_always_undone_to(updated, &[(name, new)]);
    }
}

#[test]
fn a_kernel_update_that_edits_the_flashed_file_is_kept() {
    for ((name, old), (_, new)) in loader_files("5.10").iter().zip(&loader_files("6.12")).take(2) {
        let updated = || {
            let card = Card::with(&[(name, old)]);
            card.write("dtb-5.10", board(CHOSEN));
            card.flash("").exits(0);
            fs::remove_file(card.path("dtb-5.10")).unwrap();
            edit(&card, name, "5.10", "6.12");
            card
        };
        assert_always_undone_to(updated, &[(name, new)]);
    }
    // This one replaces the active lines, and so finds only ours.
    let card = flashed(&[(CONFIG, "kernel=vmlinuz-5.10\ninitramfs initrd-5.10\n")]);
    let new = "kernel=vmlinuz-6.12\ninitramfs initrd-6.12\n";
    edit(&card, CONFIG, "kernel=firstlight.img\n", new);
    assert_undone_to(
        &card,
        &[(CONFIG, &format!("# kernel=vmlinuz-5.10\n# initramfs initrd-5.10\n{new}"))],
    );
}

#[test]
fn lines_added_to_config_txt_are_kept_and_still_apply_to_every_pi() {
    let edited = || {
        let card = flashed(&[(CONFIG, "enable_uart=0\n[pi4]\narm_boost=1")]);
        edit(&card, CONFIG, "os_check=0\n", "os_check=0\ngpu_mem=16\n");
        card.write(CONFIG, format!("# Mine.\n{}dtoverlay=disable-bt\n", card.text(CONFIG)));
        card
    };
    let kept = "[pi4]\narm_boost=1\n[all]\ngpu_mem=16\ndtoverlay=disable-bt\n";
    let card = edited();
    card.flash("").exits(0);
    assert_has(&card.text(CONFIG), kept);
    assert_always_undone_to(edited, &[(CONFIG, &format!("# Mine.\nenable_uart=0\n{kept}"))]);
}

#[test]
fn lines_added_to_our_entry_stay_with_it_and_never_join_the_users() {
    let linux = "label linux\n fdt /a.dtb\n append root=/dev/sda\n";
    let card = Card::with(&[(EXTLINUX, linux)]);
    let trees = ["a.dtb", "b.dtb"];
    trees.iter().for_each(|name| card.write(name, board(CHOSEN)));
    card.flash("").exits(0);
    edit(&card, EXTLINUX, "  fdt /a.dtb\n", " fdt /b.dtb\n append quiet\n");
    card.write(EXTLINUX, card.text(EXTLINUX) + "label rescue\n append single\n");
    card.flash("").exits(0);
    assert_has(
        &card.text(EXTLINUX),
        "  kernel firstlight.img\n# End firstlight.\n fdt /b.dtb\n append quiet\n",
    );
    trees.iter().for_each(|name| fs::remove_file(card.path(name)).unwrap());
    let parked = "#firstlight entry#  fdt /b.dtb\n#firstlight entry#  append quiet\n";
    assert_undone_to(
        &card,
        &[(EXTLINUX, &format!("{linux}{parked}label rescue\n append single\n"))],
    );
}

#[test]
fn the_users_bytes_are_kept_around_an_edit_however_the_file_was_saved() {
    let saves: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{}", text.trim_end()).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| [b"# caf\xe9\n", text.as_bytes()].concat(),
    ];
    for (name, text) in &loader_files("5.10")[..2] {
        for save in saves {
            let card = Card::with(&[]);
            card.write(name, save(text));
            card.flash("").exits(0);
            let mut now = fs::read(card.path(name)).unwrap();
            while let Some(at) = now.windows(4).position(|bytes| bytes == b"5.10") {
                now[at..][..4].copy_from_slice(b"6.12");
            }
            card.write(name, now);
            card.flash("--undo").exits(0);
            assert_eq!(fs::read(card.path(name)).unwrap(), save(&text.replace("5.10", "6.12")));
        }
        // An editor saves the flashed file in its own form.
        for save in &saves[..2] {
            let card = flashed(&[(name, text)]);
            card.write(name, save(&card.text(name)));
            card.flash("--undo").exits(0);
            assert_eq!(fs::read(card.path(name)).unwrap(), save(text));
        }
    }
}

#[test]
fn the_change_is_found_without_its_comments_or_its_record() {
    for (name, text) in &loader_files("5.10")[..2] {
        for deleted in [&["# Begin"][..], &["# End"], &["# Begin", "# End"]] {
            let card = flashed(&[(name, text)]);
            let now = card.text(name);
            let is_kept = |line: &&str| !deleted.iter().any(|start| line.starts_with(start));
            card.write(name, String::from_iter(now.split_inclusive('\n').filter(is_kept)));
            assert_undone_to(&card, &[(name, text)]);
        }
        let unrecorded = || {
            let card = flashed(&[(name, text)]);
            fs::remove_dir_all(card.path("firstlight.undo")).unwrap();
            card
        };
        assert_always_undone_to(unrecorded, &[(name, text)]);
    }
    let card = flashed(&[(SCRIPT, "mine")]);
    fs::remove_dir_all(card.path("firstlight.undo")).unwrap();
    assert_has(&card.flash("--undo").exits(2).stderr, "put your script back");
}

#[test]
fn what_was_deleted_since_the_flash_stays_deleted() {
    let without_folder = || {
        let card = flashed(&[(EXTLINUX, "label a\n"), ("boot/boot.scr", "a"), (SCRIPT, "b")]);
        for folder in ["extlinux", "boot"] {
            fs::remove_dir_all(card.path(folder)).unwrap();
        }
        card
    };
    assert_always_undone_to(without_folder, &[(SCRIPT, "b")]);
    let moved_on = || {
        let card = flashed(&[(SCRIPT, "load vmlinuz-5.10")]);
        fs::remove_file(card.path(SCRIPT)).unwrap();
        card.write(EXTLINUX, "label new\n");
        card
    };
    assert_always_undone_to(moved_on, &[(EXTLINUX, "label new\n")]);
}

#[test]
fn only_what_a_flash_wrote_is_deleted() {
    let others = [("firstlight.img", "my own"), ("firstlight.undo/notes.txt", "mine too")];
    let changed = || {
        let card = flashed(&[(SCRIPT, "mine")]);
        others.iter().for_each(|(name, text)| card.write(name, text));
        card
    };
    assert_always_undone_to(changed, &[(SCRIPT, "mine"), others[0], others[1]]);

    // Edits to our script cannot be told from it, so it is saved whole.
    let card = flashed(&[(SCRIPT, "mine")]);
    card.write(SCRIPT, "echo hello; load firstlight.img");
    assert_undone_to(
        &card,
        &[(SCRIPT, "mine"), ("boot.scr.edited-1", "echo hello; load firstlight.img")],
    );
}

#[test]
fn an_update_is_kept_wherever_the_next_flash_or_the_undo_is_cut_off() {
    let updated = [(SCRIPT, "load vmlinuz-6.12"), (EXTLINUX, "label a\n linux /vmlinuz-6.12\n")];
    for flags in [&[][..], &["--undo"]] {
        let cuts = (1..).take_while(|&nth| {
            let card = flashed(&[(SCRIPT, "old"), (EXTLINUX, "label a\n linux /vmlinuz-5.10\n")]);
            card.write(SCRIPT, updated[0].1);
            edit(&card, EXTLINUX, "5.10", "6.12");
            let killed = is_killed(&card, flags, nth);
            assert_undone_to(&card, &updated);
            killed
        });
        assert!(cuts.count() >= 8);
    }
}

/// A card as version 0.1.0 left it, with an undo record of format 1. See `released/README.md`.
fn released(name: &str) -> Card {
    let card = Card::with(&[]);
    let source = ROOT.join("tests-qemu/released/cards").join(name).join(".");
    succeed(Command::new("cp").arg("-R").arg(source).arg(card.path("")));
    assert_has(&card.text("firstlight.undo/record.json"), "\"format\": 1");
    card
}

#[test]
fn a_card_with_a_record_of_format_1_is_undone() {
    let config = "\u{feff}kernel=vmlinuz-5.10\r\n[pi4]\r\narm_boost=1";
    assert_always_undone_to(|| released("pi"), &[(CONFIG, config)]);
    let edited = || {
        let card = released("pi");
        edit(&card, CONFIG, "5.10", "6.12");
        card
    };
    assert_always_undone_to(edited, &[(CONFIG, &config.replace("5.10", "6.12"))]);

    // Here a kernel update came between two flashes, and the backup is from before it.
    let [_, (_, extlinux), (_, script)] = loader_files("6.12");
    let aside = "boot.scr.edited-1";
    let with_older = |name: &str| {
        let card = released("u-boot");
        File::open(card.path(name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        card
    };
    let files = [(EXTLINUX, &*extlinux), (aside, &script), (SCRIPT, &script)];
    assert_always_undone_to(|| with_older("firstlight.undo/boot.scr"), &files);
    // A script that was saved before the backup was made is not the newer one.
    let files = [files[0], files[1], (SCRIPT, "load mmc 0 vmlinuz-5.10")];
    assert_always_undone_to(|| with_older(aside), &files);
}

#[test]
fn an_undo_that_keeps_an_edit_from_between_two_flashes_says_so() {
    let card = flashed(&[(CONFIG, "gpu_mem=16\n")]);
    edit(&card, CONFIG, "gpu_mem=16", "gpu_mem=32");
    card.flash("").exits(0);
    assert_has(&card.flash("--undo").exits(0).stdout, "is kept");
    assert_eq!(card.text(CONFIG), "gpu_mem=32\n");
}
