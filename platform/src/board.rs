//! The whole tree: finding nodes, and the parts that every board has.

use crate::tree::Tree;
use crate::{BadTree, Device};

/// A board, as its device tree describes it.
#[derive(Clone, Copy, Debug)]
pub struct Board<'a> {
    pub(crate) tree: Tree<'a>,
}

impl<'a> Board<'a> {
    /// Checks the tree's structure.
    pub fn parse(dtb: &'a [u8]) -> Result<Self, BadTree> {
        Ok(Self { tree: Tree::new(dtb)? })
    }

    pub(crate) fn root(&self) -> Device<'a> {
        Device::root(self.tree.root)
    }

    /// The board's model, or failing that its first `compatible`.
    pub fn name(&self) -> &'a str {
        let root = self.root();
        let name = root.string("model").or_else(|| root.string("compatible"));
        name.unwrap_or("unknown")
    }

    /// The serial number that the loader put in the tree, if any.
    pub fn serial_number(&self) -> Option<&'a str> {
        self.root().string("serial-number").map(str::trim).filter(|text| !text.is_empty())
    }

    /// The node at `path`, which may start with an alias, and leave out unit addresses.
    pub fn at(&self, path: &str) -> Option<Device<'a>> {
        let (alias, rest) = path.split_once('/').unwrap_or((path, ""));
        let start = match alias {
            "" => "",
            _ => self.at("/aliases")?.string(alias)?,
        };
        let steps = start.split('/').chain(rest.split('/'));
        steps
            .filter(|step| !step.is_empty())
            .try_fold(self.root(), |node, step| node.children().find(|child| child.is_named(step)))
    }

    /// The first `Some` that `ask` returns for an enabled node, in the tree's order.
    pub fn find_map<T>(&self, mut ask: impl FnMut(&Device<'a>) -> Option<T>) -> Option<T> {
        let mut answer = None;
        self.root().search(&mut |node| {
            answer = ask(node);
            answer.is_some()
        });
        answer
    }

    /// The first enabled node that is `wanted`.
    pub fn find(&self, wanted: impl Fn(&Device<'a>) -> bool) -> Option<Device<'a>> {
        self.find_map(|device| wanted(device).then(|| device.clone()))
    }

    /// The enabled node that has this phandle.
    pub fn with_phandle(&self, phandle: u32) -> Option<Device<'a>> {
        self.find(|node| node.cells("phandle").next() == Some(phandle))
    }

    /// Calls `visit` for every enabled node.
    pub fn for_each(&self, mut visit: impl FnMut(&Device<'a>)) {
        self.find_map::<()>(|device| {
            visit(device);
            None
        });
    }

    /// The command line that the loader passed.
    pub fn bootargs(&self) -> &'a str {
        let chosen = self.at("/chosen");
        chosen.and_then(|chosen| chosen.string("bootargs")).unwrap_or_default()
    }

    /// A device's `clock-frequency`, or else that of the first of its `clocks`, if that is fixed.
    pub fn clock_hz(&self, device: &Device<'a>) -> Option<u64> {
        device.number("clock-frequency").or_else(|| {
            let clock = self.with_phandle(device.cells("clocks").next()?)?;
            clock.number("clock-frequency").filter(|_| clock.is_compatible("fixed-clock"))
        })
    }

    /// The node of the Arm generic timer.
    pub fn timer(&self) -> Option<Device<'a>> {
        self.find(|node| {
            node.is_compatible("arm,armv8-timer") || node.is_compatible("arm,armv7-timer")
        })
    }

    /// The timer's frequency, where the tree overrides CNTFRQ_EL0.
    pub fn timer_hz(&self) -> Option<u64> {
        self.timer()?.number("clock-frequency").filter(|&hz| hz != 0)
    }
}
