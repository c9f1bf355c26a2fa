//! Reads the flattened form of a device tree, in place.
//!
//! `dtoolkit` would do this, but it refuses names of over 31 characters, which real boards have.

use core::ops::Range;

pub(crate) const MAGIC: u32 = 0xd00d_feed;
pub(crate) const VERSION: u32 = 17;

// The header's words, as the Devicetree Specification names them.
const TOTALSIZE: usize = 1;
const OFF_DT_STRUCT: usize = 2;
const OFF_DT_STRINGS: usize = 3;
const OFF_MEM_RSVMAP: usize = 4;
const HEADER_VERSION: usize = 5;
const LAST_COMP_VERSION: usize = 6;
const SIZE_DT_STRINGS: usize = 8;
const SIZE_DT_STRUCT: usize = 9;

// The tokens of the structure block.
pub(crate) const FDT_BEGIN_NODE: usize = 1;
pub(crate) const FDT_END_NODE: usize = 2;
pub(crate) const FDT_PROP: usize = 3;
const FDT_NOP: usize = 4;

/// The bytes are not a flattened device tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum BadTree {
    #[error("it does not start with the magic number of a DTB")]
    Magic,
    #[error("it is cut short: its header gives it {0} bytes")]
    Short(usize),
    #[error("it cannot be read as version {VERSION} of the format")]
    Version,
    #[error("its header puts a block outside it")]
    Header,
    #[error("its structure is damaged")]
    Structure,
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_be_bytes)
}

fn text(bytes: &[u8], at: usize) -> Option<&str> {
    core::ffi::CStr::from_bytes_until_nul(bytes.get(at..)?).ok()?.to_str().ok()
}

enum Token<'a> {
    Begin(Node<'a>),
    End,
    Property { name_offset: usize, value: &'a [u8] },
}

/// A place in the structure block.
#[derive(Clone, Copy, Debug)]
struct Cursor<'a> {
    rest: &'a [u8],
    strings: &'a [u8],
}

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length.next_multiple_of(4))?;
        self.rest = rest;
        Some(&taken[..length])
    }

    fn word(&mut self) -> Option<usize> {
        word(self.take(4)?, 0).map(|word| word as usize)
    }

    /// `None` at the end of the tree, and where it is damaged.
    fn token(&mut self) -> Option<Token<'a>> {
        loop {
            return match self.word()? {
                FDT_BEGIN_NODE => {
                    let name = text(self.rest, 0)?;
                    self.take(name.len() + 1)?;
                    Some(Token::Begin(Node { name, body: *self }))
                }
                FDT_END_NODE => Some(Token::End),
                FDT_PROP => {
                    let (length, name_offset) = (self.word()?, self.word()?);
                    Some(Token::Property { name_offset, value: self.take(length)? })
                        .filter(|_| name_offset < self.strings.len())
                }
                FDT_NOP => continue,
                _ => None,
            };
        }
    }

    /// Moves past the end of the node that it is in.
    fn leave(&mut self) -> Option<()> {
        let mut depth = 1_usize;
        while depth != 0 {
            match self.token()? {
                Token::Begin(_) => depth += 1,
                Token::End => depth -= 1,
                Token::Property { .. } => {}
            }
        }
        Some(())
    }
}

/// Identifies a node, by the bytes from the start of its body to the end of the structure block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NodeId(u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node<'a> {
    pub name: &'a str,
    body: Cursor<'a>,
}

impl<'a> Node<'a> {
    pub(crate) fn property(self, wanted: &str) -> Option<&'a [u8]> {
        let mut cursor = self.body;
        while let Token::Property { name_offset, value } = cursor.token()? {
            if let Some([0, ..]) = cursor.strings[name_offset..].strip_prefix(wanted.as_bytes()) {
                return Some(value);
            }
        }
        None
    }

    /// Each name and value.
    pub(crate) fn properties(self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let mut cursor = self.body;
        core::iter::from_fn(move || match cursor.token()? {
            Token::Property { name_offset, value } => {
                Some((text(cursor.strings, name_offset).unwrap_or_default(), value))
            }
            _ => None,
        })
    }

    pub(crate) fn bytes_to_end(self) -> usize {
        self.body.rest.len() + self.body.strings.len()
    }

    pub(crate) fn id(self) -> NodeId {
        // The header gives the block's size in 32 bits.
        NodeId(self.body.rest.len().try_into().unwrap_or(u32::MAX))
    }

    /// This node or one below it, by its ID, and without its name.
    pub(crate) fn descendant(self, NodeId(left): NodeId) -> Self {
        let rest = &self.body.rest[self.body.rest.len() - left as usize..];
        Self { name: "", body: Cursor { rest, ..self.body } }
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let mut cursor = self.body;
        let next = move || loop {
            match cursor.token()? {
                Token::Begin(child) => return cursor.leave().map(|()| child),
                Token::End => return None,
                Token::Property { .. } => {}
            }
        };
        core::iter::from_fn(next).fuse()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tree<'a> {
    pub root: Node<'a>,
    reservations: &'a [u8],
}

impl<'a> Tree<'a> {
    /// Checks the header, and that every node ends. Padding may follow the tree.
    pub(crate) fn new(bytes: &'a [u8]) -> Result<Self, BadTree> {
        let field = |index: usize| word(bytes, 4 * index).map_or(usize::MAX, |word| word as usize);
        if word(bytes, 0) != Some(MAGIC) {
            return Err(BadTree::Magic);
        }
        let tree = bytes.get(..field(TOTALSIZE)).ok_or(BadTree::Short(field(TOTALSIZE)))?;
        if !(field(LAST_COMP_VERSION)..=field(HEADER_VERSION)).contains(&(VERSION as usize)) {
            return Err(BadTree::Version);
        }
        let block = |start, size| {
            tree.get(start..).and_then(|rest| rest.get(..size)).ok_or(BadTree::Header)
        };
        let mut cursor = Cursor {
            rest: block(field(OFF_DT_STRUCT), field(SIZE_DT_STRUCT))?,
            strings: block(field(OFF_DT_STRINGS), field(SIZE_DT_STRINGS))?,
        };
        let reservations = tree.get(field(OFF_MEM_RSVMAP)..).ok_or(BadTree::Header)?;
        match (cursor.token(), cursor.leave()) {
            (Some(Token::Begin(root)), Some(())) => Ok(Self { root, reservations }),
            _ => Err(BadTree::Structure),
        }
    }

    /// The entries of `/memreserve/`.
    pub(crate) fn reservations(self) -> impl Iterator<Item = Range<u64>> {
        let entries =
            self.reservations.as_chunks().0.iter().map(|entry| u128::from_be_bytes(*entry));
        entries.take_while(|&entry| entry != 0).map(|entry| {
            let [start, size] = [entry >> 64, entry & u128::from(u64::MAX)]
                .map(|half| u64::try_from(half).unwrap_or_default());
            start..start.saturating_add(size)
        })
    }
}
