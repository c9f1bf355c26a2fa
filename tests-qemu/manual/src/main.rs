//! An image as a user would write one, out of the examples in the documentation.

#![no_std]
#![no_main]

mod released;

include!(concat!(env!("OUT_DIR"), "/examples.rs"));
