//! Which node is a board's console. A UART that nothing names may have no clock, and then an access
//! to it hangs the bus, so there is no guessing here.

use alloc::format;

use crate::{Board, Device};

/// Why the tree names no console.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoConsole<'a> {
    /// It has no `stdout-path`.
    #[error("/chosen has no stdout-path, and there is no enabled serial0")]
    Unnamed,
    /// Its `stdout-path` leads nowhere.
    #[error("stdout-path names '{0}', which is not in the tree")]
    Missing(&'a str),
    /// Its `stdout-path` names a framebuffer.
    #[error("stdout-path names '{0}', which is a screen")]
    Screen(&'a str),
    /// It has no `stdout-path`, and this device is wired to `serial0`.
    #[error("/chosen has no stdout-path, and serial0 is wired to its device '{0}'")]
    Wired(&'a str),
    /// It has no `stdout-path`, and Rockchip's debugger is told to use no UART that is there.
    #[error("/chosen has no stdout-path, and the fiq-debugger's rockchip,serial-id names no UART")]
    Debugger,
}

/// The two parts of a `stdout-path`.
#[derive(Clone, Copy, Debug)]
pub struct StdoutPath<'a> {
    /// A node's path, or an alias.
    pub path: &'a str,
    /// The line's settings, such as `115200n8`, or nothing.
    pub line: &'a str,
}

impl<'a> Board<'a> {
    /// The node of `stdout-path`, or without that property the alias `serial0`. A first-silicon
    /// image, whose tree is written for it, looks no further.
    pub fn stdout(&self) -> Result<Device<'a>, NoConsole<'a>> {
        let Some(StdoutPath { path, .. }) = self.stdout_path() else {
            return self.at("serial0").filter(Device::is_enabled).ok_or(NoConsole::Unnamed);
        };
        self.at(path).ok_or(NoConsole::Missing(path))
    }

    /// The UART of `stdout-path`. If that names none, the one that the board's loader falls back on.
    pub fn console(&self) -> Result<Device<'a>, NoConsole<'a>> {
        let Some(StdoutPath { path, .. }) = self.stdout_path().filter(|it| !it.path.is_empty())
        else {
            return self.default_console();
        };
        let why = match self.at(path) {
            Some(node) if !is_screen(&node) => return Ok(node),
            Some(_) => NoConsole::Screen(path),
            None => NoConsole::Missing(path),
        };
        self.default_console().or(Err(why))
    }

    fn default_console(&self) -> Result<Device<'a>, NoConsole<'a>> {
        // In Rockchip's own trees this node drives the console, and the UART's node is disabled.
        if let Some(debugger) = self.find(|node| node.is_compatible("rockchip,fiq-debugger")) {
            let id = debugger.cells("rockchip,serial-id").next();
            return id.and_then(|id| self.serial(id)).ok_or(NoConsole::Debugger);
        }
        // U-Boot tries these two aliases.
        let enabled = |alias| self.at(alias).filter(Device::is_enabled);
        if let Some(uart) = enabled("console").filter(|uart| uart.wired_device().is_none()) {
            return Ok(uart);
        }
        let uart = enabled("serial0").ok_or(NoConsole::Unnamed)?;
        uart.wired_device().map_or(Ok(uart), |device| Err(NoConsole::Wired(device)))
    }

    /// The node of the alias `serialN`, enabled or not.
    pub fn serial(&self, number: u32) -> Option<Device<'a>> {
        self.at(&format!("serial{number}"))
    }

    /// The `stdout-path` of `/chosen`.
    pub fn stdout_path(&self) -> Option<StdoutPath<'a>> {
        let chosen = self.at("/chosen")?;
        let named = chosen.string("stdout-path").or(chosen.string("linux,stdout-path"))?;
        let (path, line) = named.split_once(':').unwrap_or((named, ""));
        Some(StdoutPath { path, line })
    }
}

impl<'a> Device<'a> {
    /// The name of the device at the other end of this UART, such as a Bluetooth or GNSS chip.
    pub fn wired_device(&self) -> Option<&'a str> {
        self.children().find(Device::is_enabled).map(|child| child.name())
    }
}

fn is_screen(node: &Device<'_>) -> bool {
    node.is_named("framebuffer") || node.is_compatible("simple-framebuffer")
}
