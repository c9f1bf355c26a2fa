use proptest::prelude::*;
use proptest::sample::Index;

use super::card::Card;
use super::loader::Loader;
use super::unflashed::{File, State};
use super::{extlinux, fit, overlay, raspberry_pi, script};

const TEXT_LOADERS: [Loader; 2] = [Loader::RaspberryPi, Loader::Extlinux];
const TEXT: &str = "((label|default|menu|fdt|kernel|include|\\[pi4\\]|#|é)?[ =\t]{0,2}(a|b|default)?\n){0,12}[a-z=]{0,6}";
const SCRIPT: &str = "((if|then|elif|else|fi|for|in|do|done|while|test|-e|-z|-o|!|=|&&|\\|\\||;|\n|\"|'|\\\\|#|é|\\$|\\$\\{|a|b|\\$a|\\$\\{b\\}|\
    setenv|run a;|load m 0 1 a;|env import 1;|source 1;|fdt addr 1;|fdt apply 1;|booti 2 - 1) ?){0,40}";

/// The lines that the loader acts on.
fn active(loader: Loader, old: &str) -> Vec<String> {
    let new = String::from_utf8(loader.predicted_flash(old.as_bytes(), false).unwrap()).unwrap();
    new.lines().map(|line| line.trim().to_string()).filter(|line| !line.starts_with('#')).collect()
}

#[test]
fn nothing_in_config_txt_is_left_in_the_images_way() {
    let old = "kernel=a\n[pi4]\n kernel = b\ninitramfs initrd followkernel\ndevice_tree=\n[none]\ndevice_tree=my.dtb";
    let clean = active(Loader::RaspberryPi, old);
    assert_eq!(
        clean[..5],
        ["[pi4]", "[none]", "device_tree=my.dtb", "[all]", "kernel=firstlight.img"]
    );
    assert_eq!(
        active(Loader::RaspberryPi, &format!("\u{feff}{}\r\n", old.replace('\n', "\r\n"))),
        clean
    );
    assert_eq!(active(Loader::RaspberryPi, "os_prefix=a/\n")[2], "kernel=/firstlight.img");
}

proptest! {
    #[test]
    fn taking_a_flash_out_gives_back_every_byte_however_the_file_was_saved(
        text in TEXT, line_end in "\n|\r\n|\r", encoding in 0..4, with_bundle: bool
    ) {
        let text = text.replace('\n', &line_end);
        let marked = format!("\u{feff}{text}");
        let old: Vec<u8> = match encoding {
            0 => text.into(),
            1 => marked.into(),
            2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        };
        for loader in TEXT_LOADERS {
            let new = loader.predicted_flash(&old, with_bundle).unwrap();
            prop_assert_eq!(&loader.take_out(&new, Some(&old), &[]).unwrap(), &old);
            prop_assert_eq!(loader.take_out(&old, Some(&old), &[]), None);
        }
    }

    #[test]
    fn a_line_that_is_added_anywhere_is_kept_with_all_the_others(text in TEXT, full_path: Index) {
        for loader in TEXT_LOADERS {
            let new = String::from_utf8(loader.predicted_flash(text.as_bytes(), true).unwrap()).unwrap();
            let mut lines = Vec::from_iter(new.lines());
            lines.insert(full_path.index(lines.len() + 1), "timeout 5");
            let edited = lines.join("\n") + "\n";
            let rest = loader.take_out(edited.as_bytes(), Some(text.as_bytes()), &[]).unwrap();
            let rest = String::from_utf8(rest).unwrap();
            let (added, others): (Vec<_>, Vec<_>) =
                rest.lines().filter(|&line| line != "[all]").partition(|&line| line == "timeout 5");
            prop_assert_eq!((added.len(), others), (1, Vec::from_iter(text.lines())));
        }
    }

    #[test]
    fn no_script_makes_it_panic_or_run_on(text in SCRIPT) {
        let folder = tempfile::TempDir::new().unwrap();
        std::fs::write(folder.path().join("a"), "a=run a; run a\nb=${b}${b}").unwrap();
        let card = Card::around(folder.path(), "boot.ini".as_ref()).unwrap();
        let old = Some(format!("ODROIDC4-UBOOT-CONFIG\n{text}").into_bytes());
        let file = File { path: "boot.ini".into(), state: State::Intact, now: None, unflashed: old };
        if let Ok(setup) = script::set_up(&card, &file, false) {
            let last = "booti ${fl_kernel} - ${fl_tree}\n";
            prop_assert!(script::is_marked(&setup.file) && setup.file.ends_with(last.as_bytes()));
        }
    }

    #[test]
    fn any_text_is_refused_or_gets_the_image_as_its_last_kernel(text in TEXT) {
        let folder = tempfile::TempDir::new().unwrap();
        std::fs::write(folder.path().join("a"), &text).unwrap();
        let card = Card::around(folder.path(), "a".as_ref()).unwrap();
        let old = text.as_bytes();
        let setups = [extlinux::set_up(&card, old, false), raspberry_pi::set_up(&card, old, false, "")];
        for file in setups.into_iter().flatten().map(|setup| String::from_utf8(setup.file).unwrap()) {
            let kernel = file.lines().rfind(|line| line.trim().starts_with("kernel") && !line.contains("_address"));
            prop_assert!(kernel.unwrap().ends_with("firstlight.img"));
        }
    }

    #[test]
    fn no_damage_to_a_tree_or_a_fit_makes_it_panic(full_path: Index, byte: u8) {
        let whole = fit::pack_script("main", "boot");
        prop_assert_eq!(script::source(&overlay::apply(&whole, &whole).unwrap()), "boot");
        let mut damaged = whole.clone();
        damaged[full_path.index(whole.len())] = byte;
        let _ = (overlay::apply(&damaged, &whole), overlay::apply(&whole, &damaged), script::source(&damaged));
    }

    #[test]
    fn no_bytes_make_it_panic(file: Vec<u8>, original: Vec<u8>) {
        for loader in TEXT_LOADERS {
            let flashed = loader.predicted_flash(&original, false).unwrap_or_default();
            let rest = loader.take_out(&[&flashed[..], &file].concat(), Some(&original), &[]);
            prop_assert_eq!(rest.is_some(), !flashed.is_empty());
        }
    }
}
