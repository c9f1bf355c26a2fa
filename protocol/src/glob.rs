//! Patterns that choose tests by name: `*` stands for any run of characters, `?` for one.

/// Whether `glob` holds only wildcards and characters that a test's name can have.
pub fn is_valid(glob: &str) -> bool {
    let allowed = |byte| crate::is_name_byte(byte) || matches!(byte, b'*' | b'?');
    !glob.is_empty() && glob.bytes().all(allowed)
}

/// Whether `glob` matches the whole of `name`.
pub fn matches(glob: &str, name: &str) -> bool {
    let Some((head, rest)) = glob.split_once('*') else {
        return fits(glob.as_bytes(), name.as_bytes());
    };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let name = name.as_bytes();
    let Some(free) = name.len().checked_sub(head.len() + tail.len()) else {
        return false;
    };
    let (start, name) = name.split_at(head.len());
    let (mut name, end) = name.split_at(free);
    // Taking each inner piece at its earliest place leaves the most room for the others.
    let inner_pieces_fit = middle.split('*').filter(|p| !p.is_empty()).all(|piece| {
        let mut places = name.windows(piece.len());
        let found = places.position(|text| fits(piece.as_bytes(), text));
        found.map(|at| name = &name[at + piece.len()..]).is_some()
    });
    inner_pieces_fit && fits(head.as_bytes(), start) && fits(tail.as_bytes(), end)
}

fn fits(piece: &[u8], text: &[u8]) -> bool {
    piece.len() == text.len() && piece.iter().zip(text).all(|(p, t)| *p == b'?' || p == t)
}
