//! What one loader is to be given, and what it will then do.

use super::tree::Tree;

pub(crate) struct Setup {
    /// The new bytes of the loader's file.
    pub file: Vec<u8>,
    pub tree: Tree,
    /// Whether the tree is from a FIT or has overlays applied, and so has to be written beside the image.
    pub writes_tree: bool,
    /// The command line that the loader will pass to the image.
    pub bootargs: String,
    /// The one that it passed to Linux, which may name the console.
    pub linux_bootargs: String,
    /// A `--console` that the card's settings call for, whatever the tree says.
    pub console: Option<&'static str>,
    /// Whether the loader's file shows that it is an ODROID's, whatever the tree says.
    pub is_for_odroid: bool,
}

impl Setup {
    pub(crate) fn new(file: Vec<u8>, tree: Tree) -> Self {
        Self {
            file,
            tree,
            writes_tree: false,
            bootargs: String::new(),
            linux_bootargs: String::new(),
            console: None,
            is_for_odroid: false,
        }
    }
}
