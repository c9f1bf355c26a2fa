//! Finds strings in quotes, as JSON, YAML, CSV, logfmt and Python write them.

use std::ops::Range;
use std::str::Chars;

/// The strings of a line: where each is, with its quotes, and its text with the escapes undone.
pub(crate) fn strings(line: &str) -> impl Iterator<Item = (Range<usize>, String)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let mut quotes = line[end..].match_indices(['"', '\'']).map(|(at, _)| end + at);
        let start = quotes.find(|&at| !is_apostrophe(line, at))?;
        let mut rest = line[start..].chars();
        let text = until_closed(rest.next()?, &mut rest)?;
        end = line.len() - rest.as_str().len();
        Some((start..end, text))
    })
}

/// A `'` after a letter begins no string, but for Python's `b'`.
fn is_apostrophe(line: &str, at: usize) -> bool {
    let before = line[..at].strip_suffix('b').unwrap_or(&line[..at]);
    line[at..].starts_with('\'') && before.ends_with(char::is_alphanumeric)
}

fn until_closed(quote: char, rest: &mut Chars<'_>) -> Option<String> {
    // Some programs escape nothing. A quote that a word follows at once then opens an inner pair.
    let (mut text, mut in_pair) = (String::new(), false);
    loop {
        let (c, after) = (rest.next()?, rest.as_str());
        text.push(match c {
            '\\' => escaped(rest)?,
            _ if c != quote => c,
            _ if in_pair || after.starts_with(char::is_alphanumeric) => {
                in_pair = !in_pair;
                quote
            }
            // CSV and YAML double a quote.
            _ if after.starts_with(quote) => rest.next()?,
            _ => return Some(text),
        });
    }
}

/// The character that the text after a backslash stands for.
fn escaped(rest: &mut Chars<'_>) -> Option<char> {
    let digits = match rest.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'e' => return Some('\x1b'),
        '0' => return Some('\0'),
        'x' => 2,
        'u' => 4,
        itself => return Some(itself),
    };
    let code = u32::from_str_radix(&String::from_iter(rest.take(digits)), 16);
    Some(code.ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER))
}
