//! What the `firstlight` command does, as a library. It boots the firmware under QEMU ([`run`]) or on
//! a board ([`flash`], [`monitor`]), reads the serial log ([`log`], [`check`]), and makes a
//! [`report`] of it.
//!
//! It parses no flags and prints nothing. Results are returned or given to a callback, and progress
//! messages and warnings go to the sink that [`notice::set_sink`] installs.

#![deny(clippy::print_stdout, clippy::print_stderr)]
#![warn(unreachable_pub)]

pub mod bench;
pub mod bundle;
mod cache;
pub mod check;
mod child;
pub mod device_tree;
mod events;
pub mod exec;
pub mod extensions;
pub mod faults;
pub mod flash;
pub mod image;
mod input;
pub mod live;
pub mod log;
pub mod model;
pub mod monitor;
pub mod notice;
pub mod output;
mod port;
pub mod probe;
pub mod profile;
pub mod programs;
pub mod qemu;
pub mod report;
pub mod reporter;
pub mod run;
mod scratch;
pub mod session;
mod symbols;
pub mod tensor;
mod timeline;
