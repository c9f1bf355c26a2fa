use proptest::prelude::*;

use super::loader::Loader;

/// The lines that the loader acts on.
fn active(loader: Loader, old: &str) -> Vec<String> {
    let new = String::from_utf8(loader.configure(old.as_bytes(), false).unwrap()).unwrap();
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

#[test]
fn the_new_entry_has_the_device_tree_of_the_default_one() {
    let entries = "label a\n fdt /a.dtb\nLABEL b\n FDTDIR /b/\r\n fdtoverlays /x /y\n";
    for (old, tree) in [
        (entries.to_string(), &["fdt /a.dtb"][..]),
        (format!("DEFAULT b\n{entries}"), &["fdtdir /b/", "fdtoverlays /x /y"]),
        (format!("default a\n{entries} menu default\n"), &["fdtdir /b/", "fdtoverlays /x /y"]),
        (format!("default gone\n{entries}"), &["fdt /a.dtb"]),
        (String::new(), &[]),
    ] {
        let lines = active(Loader::Extlinux, &old);
        let ours = lines.iter().position(|line| line.to_lowercase().contains("default")).unwrap();
        assert_eq!(
            lines[ours..][..3],
            ["default firstlight", "label firstlight", "kernel firstlight.img"]
        );
        assert_eq!(lines[ours + 3..], *tree);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn an_edit_keeps_every_line_and_a_second_changes_nothing(
        old in "((label|default|menu|fdt|kernel|include|\\[pi4\\]|#|é)?[ =\t]{0,2}(a|b|default)?\r?\n){0,12}[a-z=]{0,6}"
    ) {
        for loader in [Loader::RaspberryPi, Loader::Extlinux] {
            let new = loader.configure(old.as_bytes(), false).unwrap();
            prop_assert_eq!(&loader.configure(&new, false).unwrap(), &new);
            prop_assert!(String::from_utf8(new).unwrap().replace("#firstlight# ", "").starts_with(&old));
        }
    }
}
