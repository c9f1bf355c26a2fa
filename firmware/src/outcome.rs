//! How a test or a driver call ends, and the macros that end one early.

use alloc::boxed::Box;
use alloc::string::String;
use core::error::Error;

/// What a driver returns. Its error ends up in the log, so it should say what was read.
pub type Result<T> = core::result::Result<T, Box<dyn Error>>;

/// The hardware cannot do this, or it has been done before the image started. A test that gets this
/// error is skipped, with it as the reason.
#[derive(Clone, Copy, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub &'static str);
firstlight_boot::debug_as_display!(Unsupported);

/// What a test returns. Any error converts into a failure, or [`Unsupported`] into a skip.
pub type Outcome = core::result::Result<(), Stop>;

/// Why a test ends early.
#[derive(Debug)]
pub enum Stop {
    /// It found this.
    Fail(Box<dyn Error>),
    /// It cannot run here, for this reason.
    Skip(String),
}

impl<E: Into<Box<dyn Error>>> From<E> for Stop {
    fn from(error: E) -> Self {
        let error = error.into();
        match error.downcast_ref() {
            Some(&Unsupported(why)) => Self::Skip(why.into()),
            None => Self::Fail(error),
        }
    }
}

/// Returns a formatted error from a test or a driver, unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::private::format!($($message)+).into());
        }
    };
}

/// Skips the rest of the test, with a formatted reason.
#[macro_export]
macro_rules! skip {
    ($($reason:tt)+) => {
        return Err($crate::Stop::Skip($crate::private::format!($($reason)+)))
    };
}
