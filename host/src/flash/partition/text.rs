//! The change that a flash makes to a loader's text file: some lines are switched off, and a block
//! is added at the end. The other lines keep their bytes.

const OFF: &[u8] = b"#firstlight# ";
/// The end of [`OFF`], which alone makes an ordinary comment.
const COMMENT: &[u8] = b"# ";
const BEGIN: &str = "# Begin firstlight. `firstlight flash --undo` restores this file.";
const END: &str = "# End firstlight.";

/// One line, with its line end.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub bytes: &'a [u8],
    pub is_from_flash: bool,
}

impl<'a> Line<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, is_from_flash: false }
    }

    /// Its first word in lower case, and what follows the spaces or `=` after that.
    pub(crate) fn setting(&self) -> (String, &'a [u8]) {
        let line = self.bytes.trim_ascii();
        let end = line.iter().position(|byte| b" \t=".contains(byte)).unwrap_or(line.len());
        let (key, rest) = (&line[..end], line[end..].trim_ascii());
        let value = rest.strip_prefix(b"=").unwrap_or(rest).trim_ascii();
        (String::from_utf8_lossy(key).to_ascii_lowercase(), value)
    }

    /// Its first word in lower case.
    pub(crate) fn key(&self) -> String {
        let (key, _) = self.setting();
        key
    }

    fn is(&self, text: &str) -> bool {
        String::from_utf8_lossy(self.bytes).trim() == text.trim()
    }

    /// Whether it is a conditional filter of `config.txt`, such as `[pi4]`.
    pub(crate) fn is_filter(&self) -> bool {
        self.bytes.trim_ascii().starts_with(b"[")
    }

    fn switched_on(&self) -> Self {
        Self { bytes: self.bytes.strip_prefix(OFF).unwrap_or(self.bytes), ..*self }
    }
}

pub(crate) fn lines(file: &[u8]) -> Vec<Line<'_>> {
    file.split_inclusive(|&byte| byte == b'\n').map(Line::new).collect()
}

/// Whether the word "firstlight" is anywhere in these bytes.
pub(crate) fn mentions_firstlight(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains("firstlight")
}

/// `lines`, with each that `conflicts` with the block as comments, and then `block`.
pub(crate) fn edit(
    lines: &[Line<'_>],
    conflicts: impl Fn(&Line<'_>) -> bool,
    block: &[Vec<u8>],
    line_end: &[u8],
) -> Vec<u8> {
    let mut file = Vec::new();
    for line in lines {
        if conflicts(line) {
            file.extend(OFF);
        }
        file.extend(line.bytes);
    }
    if file.last().is_some_and(|&byte| byte != b'\n') {
        file.extend(line_end);
    }
    for line in [&[BEGIN.into()], block, &[END.into()]].concat() {
        file.extend(line);
        file.extend(line_end);
    }
    file
}

/// The lines of the block in a file that [`edit`] made.
pub(crate) fn block_of(file: &[u8]) -> Vec<String> {
    let lines = lines(file);
    let block = lines.iter().skip_while(|line| !line.is(BEGIN)).skip(1);
    let block = block.take_while(|line| !line.is(END));
    block.map(|line| String::from_utf8_lossy(line.bytes).trim().into()).collect()
}

/// What comes before the block, with every line switched on.
pub(crate) fn before_block(file: &[u8]) -> Vec<u8> {
    let lines = lines(file).into_iter().take_while(|line| !line.is(BEGIN));
    lines.flat_map(|line| line.switched_on().bytes).copied().collect()
}

/// What tells the lines of a flash from those that others have put among them.
pub(crate) struct BlockHints<'a> {
    /// The lines that a flash may have put in the block.
    pub added: &'a [String],
    /// The key with which the block makes the loader choose the image, then any that go with it.
    pub choosing_keys: &'a [&'a str],
    /// Whether a line that mentions firstlight is known to be from a flash, even outside a block.
    pub has_own_name: bool,
}

impl BlockHints<'_> {
    fn has_added(&self, line: &Line<'_>) -> bool {
        self.added.iter().any(|added| line.is(added))
    }
}

/// The lines of a flashed file, switched on again, with those from the flash marked. `None` if the
/// file has no trace of a flash.
pub(crate) fn mark_flash_lines<'a>(
    file: &'a [u8],
    hints: &BlockHints<'_>,
) -> Option<Vec<Line<'a>>> {
    let mut lines = lines(file);
    let unmarked_start = start_without_comment(&lines, hints);
    let (mut is_in_block, mut filters) = (false, 0);
    for (index, line) in lines.iter_mut().enumerate() {
        if line.is(BEGIN) || unmarked_start == Some(index) {
            (is_in_block, filters) = (true, 0);
        }
        is_in_block &= !line.is(END);
        // A block has one filter, at its start. A later one ends someone else's.
        filters += usize::from(line.is_filter());
        let is_added = is_in_block && hints.has_added(line) && !(line.is_filter() && filters > 1);
        line.is_from_flash = is_added || line.is(BEGIN) || line.is(END);
    }
    if !lines.iter().any(|line| line.is_from_flash || line.bytes.starts_with(OFF)) {
        return None;
    }

    // A kernel update may have rewritten our line, which was the only active one with its key. What
    // the update has set anew is then out of date in the earlier lines, which stay comments.
    let is_set_anew = |key: &&str| {
        let setting = Vec::from_iter(lines.iter().filter(|line| line.key() == *key));
        !setting.is_empty() && setting.iter().all(|line| !line.is_from_flash)
    };
    let outdated = Vec::from_iter(hints.choosing_keys.iter().copied().take_while(is_set_anew));
    for line in lines.iter_mut().filter(|line| line.bytes.starts_with(OFF)) {
        let is_outdated = outdated.contains(&&*line.switched_on().key());
        line.bytes = &line.bytes[OFF.len() - if is_outdated { COMMENT.len() } else { 0 }..];
    }
    Some(lines)
}

/// Where the block starts, if someone has deleted the comment that says so.
fn start_without_comment(lines: &[Line<'_>], hints: &BlockHints<'_>) -> Option<usize> {
    if !hints.has_own_name || lines.iter().any(|line| line.is(BEGIN)) {
        return None;
    }
    let is_added = |line: &Line<'_>| hints.has_added(line);
    let named = lines.iter().position(|line| is_added(line) && mentions_firstlight(line.bytes))?;
    // In config.txt, a filter comes before the first line that has our name.
    let is_our_filter = |&at: &usize| lines[at].is_filter() && is_added(&lines[at]);
    Some(named.checked_sub(1).filter(is_our_filter).unwrap_or(named))
}

/// Takes off the line end that [`edit`] gave the last line of `original`, if that line is still the
/// last, as it was or edited in place.
pub(crate) fn trim_added_line_end(file: &mut Vec<u8>, original: &[u8]) {
    let (now, before) = (lines(file), lines(original));
    let (Some(last), Some(unended)) = (now.last(), before.last()) else { return };
    let ends = [&b"\r\n"[..], b"\n"].into_iter();
    let mut trimmed = ends.filter_map(|end| last.bytes.strip_suffix(end));
    let edited = trimmed.clone().next().filter(|_| now.len() == before.len());
    if !original.ends_with(b"\n")
        && let Some(kept) = trimmed.find(|&kept| kept == unended.bytes).or(edited)
    {
        file.truncate(file.len() - last.bytes.len() + kept.len());
    }
}
