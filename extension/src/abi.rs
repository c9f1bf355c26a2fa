//! The types of `firstlight-extension.h`, which describes them.

#![expect(missing_docs, reason = "the header does")]

use std::ffi::{c_char, c_void};

pub const MAGIC: u32 = 0xCAFF_EE01;
pub const MAJOR: u16 = 1;
pub const MINOR: u16 = 0;
pub const SYMBOL: &str = "firstlight_extension";

pub const NAME_BYTES: usize = 32;
pub const BUFFERS: usize = 4;
pub const PARAMETERS: usize = 7;
pub const ALIGNMENT: usize = 64;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FlBuffer {
    pub data: *mut u8,
    pub size: usize,
}

#[repr(C)]
pub struct FlCall {
    pub buffers: [FlBuffer; BUFFERS],
    pub parameters: [i32; PARAMETERS],
    pub context: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FlOperand {
    pub name: *const c_char,
    pub access: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FlBytes {
    pub data: *const u8,
    pub size: usize,
}

#[repr(C)]
pub struct FlVector {
    pub name: *const c_char,
    pub result: i32,
    pub parameters: [i32; PARAMETERS],
    pub buffers: [FlBytes; BUFFERS],
    pub initial: [FlBytes; BUFFERS],
}

/// The start of a descriptor of any version.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FlHeader {
    pub magic: u32,
    pub abi_major: u16,
    pub abi_minor: u16,
}

#[repr(C)]
pub struct FlExtension {
    pub header: FlHeader,
    pub uuid: [u8; 16],
    pub name: [u8; NAME_BYTES],
    pub version: [u16; 3],
    pub attributes: u16,
    pub context_size: u32,
    pub max_sram: u32,
    pub max_cycles: u32,
    pub buffers: [FlOperand; BUFFERS],
    pub parameters: [*const c_char; PARAMETERS],
    pub verify: Option<unsafe extern "C" fn(&FlCall) -> i32>,
    pub cycles: Option<unsafe extern "C" fn(&FlCall) -> u64>,
    pub execute: Option<unsafe extern "C" fn(&FlCall) -> i32>,
    pub vectors: *const FlVector,
    pub vector_count: usize,
}

// SAFETY: a descriptor and all that it points to never change.
unsafe impl Sync for FlExtension {}
