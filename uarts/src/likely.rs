//! The UARTs for a user to try, on a board whose tree names no console.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use firstlight_platform::{Board, Device};

use crate::choice::{Choice, lookup};

const MAX_LISTED: usize = 8;

/// A UART that may be a board's console. It is shown as the flag that selects it, and its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Likely<'a> {
    /// The value of `--console` for it.
    pub option: String,
    /// The name of its node.
    pub node: &'a str,
    /// Whether the tree enables it. If not, it may well have no clock.
    pub is_enabled: bool,
}

/// How much speaks for a UART, most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The chip's debug UART, which loaders use whatever the tree says.
    Debug,
    Enabled,
    /// Consoles seldom have RTS and CTS.
    FlowControlled,
    Disabled,
}

/// Up to eight UARTs that have a driver and no device wired to them, the likeliest first. Those
/// that the tree disables are left out, unless they are debug UARTs or there are no others.
pub fn likely_consoles<'a>(board: &Board<'a>) -> Vec<Likely<'a>> {
    let mut found = Vec::new();
    board.at("/").iter().for_each(|root| collect(root, true, &mut found));
    found.sort_by_key(|&(rank, is_enabled, _)| (rank, !is_enabled));
    if found.first().is_some_and(|&(rank, ..)| rank != Rank::Disabled) {
        found.retain(|&(rank, ..)| rank != Rank::Disabled);
    }
    let likely = found.into_iter().take(MAX_LISTED).filter_map(|(_, is_enabled, node)| {
        Some(Likely {
            option: Choice::from_node(&node).ok()?.option()?,
            node: node.name(),
            is_enabled,
        })
    });
    likely.collect()
}

fn collect<'a>(bus: &Device<'a>, bus_is_enabled: bool, found: &mut Vec<(Rank, bool, Device<'a>)>) {
    for node in bus.children() {
        let is_enabled = bus_is_enabled && node.is_enabled();
        if lookup::of_node(&node).is_none() {
            collect(&node, is_enabled, found);
        } else if node.wired_device().is_none() {
            let rank = match is_enabled {
                _ if node.is_compatible("qcom,geni-debug-uart") => Rank::Debug,
                true if node.bytes("uart-has-rtscts").is_some() => Rank::FlowControlled,
                true => Rank::Enabled,
                false => Rank::Disabled,
            };
            found.push((rank, is_enabled, node));
        }
    }
}

impl fmt::Display for Likely<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = if self.is_enabled { "" } else { ", which the tree disables" };
        write!(f, "--console {} ({}{status})", self.option, self.node)
    }
}
