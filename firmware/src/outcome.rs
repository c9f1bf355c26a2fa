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
    #[inline(always)]
    fn from(error: E) -> Self {
        Self::from_boxed(error.into())
    }
}

impl Stop {
    #[inline(never)]
    fn from_boxed(error: Box<dyn Error>) -> Self {
        match error.downcast_ref() {
            Some(&Unsupported(why)) => Self::Skip(why.into()),
            None => Self::Fail(error),
        }
    }
}

/// Returns an error from a test or a driver, unless the condition holds. After the condition comes a
/// [cause](crate::cause) as a struct literal, or a message with its format arguments.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($cause:ident)::+ { $($evidence:tt)* } $(,)?) => {
        if !$condition {
            return Err($($cause)::+ { $($evidence)* }.into());
        }
    };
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
