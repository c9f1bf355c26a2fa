//! How a loader's text file was saved. A loader reads only plain bytes with line feeds, so a flash
//! writes those, and an undo goes back to the user's format.

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct TextFormat {
    /// The encoding that the file's byte-order mark names, if it has one.
    marked: Option<&'static Encoding>,
    /// Whether its lines end in CR alone.
    has_only_cr: bool,
}

/// A text file, taken apart.
pub(crate) struct Decoded {
    pub format: TextFormat,
    /// Its text with line feeds, and without a byte-order mark.
    pub plain: Vec<u8>,
}

impl TextFormat {
    /// Only UTF-16 is converted, so Latin-1 keeps its bytes.
    pub(crate) fn decode(file: &[u8]) -> Decoded {
        let mark = Encoding::for_bom(file);
        let mut plain = match mark {
            None => file.to_vec(),
            Some((encoding, length)) if encoding == UTF_8 => file[length..].to_vec(),
            Some((encoding, _)) => encoding.decode(file).0.as_bytes().to_vec(),
        };
        let has_only_cr = plain.contains(&b'\r') && !plain.contains(&b'\n');
        if has_only_cr {
            replace(&mut plain, b'\r', b'\n');
        }
        Decoded { format: Self { marked: mark.map(|(encoding, _)| encoding), has_only_cr }, plain }
    }

    /// The file that has this plain text in this format.
    pub(crate) fn encode(self, mut plain: Vec<u8>) -> Vec<u8> {
        if self.has_only_cr && !plain.contains(&b'\r') {
            replace(&mut plain, b'\n', b'\r');
        }
        let Some(encoding) = self.marked else { return plain };
        let marked = ["\u{feff}".as_bytes(), &plain].concat();
        if encoding == UTF_8 {
            return marked;
        }
        let bytes_of = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        String::from_utf8_lossy(&marked).encode_utf16().flat_map(bytes_of).collect()
    }
}

fn replace(text: &mut [u8], old: u8, new: u8) {
    text.iter_mut().filter(|byte| **byte == old).for_each(|byte| *byte = new);
}
