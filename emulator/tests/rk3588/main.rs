//! The RK3588's model, without QEMU and without our driver's bring-up.

mod bench;
mod hazards;
mod mesa;
