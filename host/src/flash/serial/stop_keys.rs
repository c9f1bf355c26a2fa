//! The keys that a U-Boot with `CONFIG_AUTOBOOT_KEYED` asks for in its countdown.

const ESCAPE: u8 = 0x1b;
const MAX_WORD: usize = 16;

/// What to type for this line, besides Ctrl-C. It is never more than letters, digits, spaces and Esc.
pub(crate) fn asked_for(countdown: &str) -> Vec<u8> {
    let lower = countdown.to_ascii_lowercase();
    let has = |words: &str| lower.contains(words);
    // Rockchip's U-Boot looks at one key only, so no other may be waiting.
    if countdown.is_empty() || has("any key") || has("ctrl") {
        return Vec::new();
    }
    if has("space") {
        return vec![b' '];
    }
    if has("esc") {
        return vec![ESCAPE; 2];
    }
    let quoted = countdown.split(['\'', '"', '<', '>']).skip(1).step_by(2);
    let mut words = quoted.filter(|word| {
        (1..=MAX_WORD).contains(&word.len()) && word.bytes().all(|it| it.is_ascii_alphanumeric())
    });
    // U-Boot's default line names no key. These two are the commonest in its configurations.
    words.next().map_or(vec![b' ', ESCAPE, ESCAPE], Vec::from)
}

#[cfg(test)]
mod tests {
    use super::asked_for;

    #[test]
    fn the_key_is_taken_from_the_countdown() {
        for (countdown, keys) in [
            ("Hit any key to stop autoboot:  2 ", ""),
            ("Hit key to stop autoboot('CTRL+C'):  0 ", ""),
            ("Press SPACE to abort autoboot in 2 seconds", " "),
            ("Autobooting in 3 seconds, press \"<Esc><Esc>\" to stop", "\x1b\x1b"),
            ("Autoboot in 1 seconds, to stop use 's' key", "s"),
            ("Enter 'shc' to enter prompt (times out) 3", "shc"),
            ("Autoboot in 2 seconds", " \x1b\x1b"),
            ("Autoboot in 2 seconds, type 'rm -r *;'", " \x1b\x1b"),
        ] {
            assert_eq!(asked_for(countdown), keys.as_bytes(), "{countdown}");
        }
    }
}
