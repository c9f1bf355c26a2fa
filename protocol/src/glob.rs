//! Patterns that choose tests by name: `*` stands for any run of characters, `?` for one.

pub(crate) const fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.')
}

/// Whether `glob` holds only wildcards and characters that a test's name can have.
pub fn is_valid(glob: &str) -> bool {
    let allowed = |byte| is_name_byte(byte) || matches!(byte, b'*' | b'?');
    !glob.is_empty() && glob.bytes().all(allowed)
}

/// Whether `glob` matches the whole of `name`.
pub fn matches(glob: &str, name: &str) -> bool {
    let (mut glob, mut name) = (glob.as_bytes(), name.as_bytes());
    // What follows the latest `*`, and what is left of the name if that `*` takes no more of it.
    let mut retry = None;
    loop {
        (glob, name) = match (glob, name) {
            ([], []) => return true,
            ([b'*', rest @ ..], _) => *retry.insert((rest, name)),
            ([wanted, rest @ ..], [next, left @ ..]) if wanted == next || *wanted == b'?' => {
                (rest, left)
            }
            _ => match retry {
                Some((rest, [_, left @ ..])) => *retry.insert((rest, left)),
                _ => return false,
            },
        };
    }
}
