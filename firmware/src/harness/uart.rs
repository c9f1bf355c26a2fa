//! Finds the UART that the log goes to, and makes its driver.

use firstlight_boot::mmu::{self, Kind};
use firstlight_platform::{Board, Device};
use firstlight_uarts::{Choice, Family};

use crate::hal::{self, Console, Constructor, Powered, Role};
use crate::memory::{cpu_address, cpu_range};
use crate::{config, console};

/// The device tree's console, if a driver is registered for it.
fn registered(board: &Board<'static>) -> Option<(Device<'static>, Constructor<dyn Console>)> {
    let node = config::console_node(board)?;
    let new = hal::roles_of(&node)
        .find_map(|role| if let Role::Console(new) = role { Some(new) } else { None })?;
    Some((node, new))
}

#[cfg(not(feature = "first-silicon"))]
pub(crate) fn has_registered_driver(board: &Board<'static>) -> bool {
    registered(board).is_some()
}

/// Opens the UART of the `console` option, or else the board's, unless one is open. Returns the one
/// that the log goes to.
pub(crate) fn open(
    option: Option<Choice>,
    board: Option<Board<'static>>,
) -> Option<&'static dyn Console> {
    let by_registered_driver = || {
        let board = board.filter(|_| option.is_none())?;
        let (node, new) = registered(&board)?;
        new(&Powered { board, node: &node, reset: None }).ok()
    };
    let by_built_in_driver = || {
        let Choice { family, address, layout } = config::console_uart(option, board.as_ref())?;
        mmu::map(cpu_range(&(address..address + Family::SPAN)), Kind::Device).ok()?;
        // SAFETY: the device tree or the user says that this UART is there, and it stays mapped.
        Some(unsafe { (family.open)(cpu_address(address), layout) })
    };
    if console::uart().is_none() {
        console::set_uart(by_registered_driver().or_else(by_built_in_driver)?);
    }
    console::uart()
}

/// Gives a way to tell whether a node is the UART that [`open`] takes.
pub(crate) fn recognise(
    option: Option<Choice>,
    board: &Board<'static>,
) -> impl Fn(&Device<'static>) -> bool {
    let registered = registered(board).filter(|_| option.is_none());
    let built_in = option.or_else(|| config::console_uart(None, Some(board)));
    move |node| match &registered {
        Some((console, _)) => console == node,
        // The option may give an address a few registers into the block.
        None => built_in
            .zip(Choice::from_node(node).ok())
            .is_some_and(|(uart, own)| uart.address.wrapping_sub(own.address) <= 0x10),
    }
}
