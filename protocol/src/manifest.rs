//! What each test and driver of an image is for, as text in a section of its ELF file that is not
//! loaded. `flash --serial` reads it to find out what a board cannot run.
//!
//! There is a line for each, made of `KEY=VALUE` fields that each end in a tab.

use alloc::vec::Vec;

/// The name of the section.
pub const SECTION: &str = ".firstlight.manifest";

/// The name of the test that the line is about. A line without this or [`FUNCTION`] is about a driver.
pub const TEST: &str = "test";
/// The path of a function that is only called with the line's hardware, or with its [`SHELL`].
pub const FUNCTION: &str = "function";
/// Only the bench shell calls this function. The field has no value.
pub const SHELL: &str = "shell";
/// A test that this one cannot run without.
pub const NEEDS: &str = "needs";
/// A test that cannot run without this one.
pub const NEEDED_BY: &str = "needed_by";
/// Only its exact name chooses this test. The field has no value.
pub const ONLY_BY_NAME: &str = "only_by_name";
/// The [label](crate::DeviceRole::label) of a role that a test needs a device in, or that a driver has.
pub const ROLE: &str = "role";
/// A `compatible` string that a test needs a node with, or that a driver serves.
pub const COMPATIBLE: &str = "compatible";

/// Builds a line at compile time. With `N` = 0, it finds out how long the line is.
pub struct Writer<const N: usize> {
    /// As much of the line as fits.
    pub bytes: [u8; N],
    /// The length of the whole line.
    pub length: usize,
}

impl<const N: usize> Writer<N> {
    /// A line without fields.
    pub const EMPTY: Self = Self { bytes: [0; N], length: 0 };

    const fn push(mut self, text: &str) -> Self {
        let mut rest = text.as_bytes();
        while let [byte, others @ ..] = rest {
            if self.length < N {
                self.bytes[self.length] = *byte;
            }
            (self.length, rest) = (self.length + 1, others);
        }
        self
    }

    /// Adds a field with this key for each of the values.
    pub const fn fields(mut self, key: &str, mut values: &[&str]) -> Self {
        while let [value, others @ ..] = values {
            self = self.push(key).push("=").push(value).push("\t");
            values = others;
        }
        self
    }

    /// Ends the line.
    pub const fn end(self) -> Self {
        self.push("\n")
    }
}

/// One line, as the host reads it.
pub struct Item<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Item<'a> {
    /// The lines of the section.
    pub fn all(section: &'a str) -> impl Iterator<Item = Self> {
        let fields = |line: &'a str| line.split('\t').filter_map(|field| field.split_once('='));
        section.lines().map(move |line| Self(fields(line).collect()))
    }

    /// Whether it has a field with this key.
    pub fn has(&self, key: &str) -> bool {
        self.values(key).next().is_some()
    }

    /// The values of its fields with this key.
    pub fn values(&self, key: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |field| field.0 == key).map(|field| field.1)
    }
}
