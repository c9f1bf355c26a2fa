//! The default image: the library's tests and drivers, and nothing else.

#![no_std]
#![no_main]

use firstlight_firmware as _;
