//! The UARTs that the firmware can print on, and the choice of one for a board. This builds for the
//! host too, so that `firstlight probe` makes the very same choice.
//!
//! Every driver enables the transmitter and the receiver, and leaves the baud rate and the line's
//! settings as the loader made them, unless it is asked to set a [`Rate`]. To add one, write its file
//! and name it in `families!` below.

#![no_std]
#![warn(unreachable_pub)]

extern crate alloc;

mod choice;
#[cfg_attr(feature = "first-silicon", path = "config/first_silicon.rs")]
mod config;
mod driver;
mod likely;
mod rate;
mod rp1;
mod spaced;

pub use choice::{BadOption, Choice, Unusable};
use driver::{Block, low_byte, settle};
pub use driver::{Console, Family, Layout};
pub use likely::{Likely, likely_consoles};
pub use rate::{NoRate, Rate};
pub use rp1::{PI_5_HEADER, PI_5_HEADER_CONFIG};
use spaced::Spaced;

/// A slice. The first-silicon build leaves out the items after the semicolon.
macro_rules! list {
    ($($always:expr),*; $($larger:expr),* $(,)?) => {
        if $crate::config::ALL_VARIANTS { &[$($always,)* $($larger),*] } else { &[$($always),*] }
    };
}

macro_rules! families {
    ($($always:ident),*; $($larger:ident,)*) => {
        $(mod $always;)*
        $(mod $larger;)*

        /// Every kind of UART that has a driver.
        pub const FAMILIES: &[&[Family]] = list![$($always::FAMILIES),*; $($larger::FAMILIES),*];
    };
}

families! {
    cadence,
    geni,
    imx,
    lpuart,
    meson,
    mini,
    msm,
    ns16550,
    pl011;
    // The first-silicon build has no room for these.
    armada,
    samsung,
    scif,
}
