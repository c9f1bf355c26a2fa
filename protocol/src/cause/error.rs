//! How a cause survives `?` and `Box<dyn Error>`.

use alloc::boxed::Box;
use core::error::Error;
use core::fmt;

use super::{Cause, Describe, Writer};

/// Gives a type that implements [`Describe`] its sentence as `Display` and as `Debug`, and makes it an
/// `Error` whose cause can still be logged once it is boxed.
#[macro_export]
macro_rules! error_with_cause {
    (@error $error:ty) => {
        impl ::core::fmt::Display for $error {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Display::fmt(&$crate::cause::sentence(self), f)
            }
        }

        // A boxed error links its `Debug`, and a derived one is too large for first silicon.
        impl ::core::fmt::Debug for $error {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Display::fmt(self, f)
            }
        }

        impl ::core::error::Error for $error {
            fn source(&self) -> Option<&(dyn ::core::error::Error + 'static)> {
                Some(&$crate::cause::private::Provider(|error| Some(error.downcast_ref::<Self>()?)))
            }
        }
    };
    ($error:ty) => {
        $crate::error_with_cause!(@error $error);

        impl From<$error> for $crate::cause::Cause {
            fn from(error: $error) -> Self {
                Self::of(&error)
            }
        }
    };
}

/// The `source` of an error that has a cause, which can downcast that error. It stands in for the
/// unstable `Error::provide`, so that the harness needs no list of the drivers' error types.
pub struct Provider(pub for<'a> fn(&'a (dyn Error + 'static)) -> Option<&'a dyn Describe>);

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("see the log's cause line")
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for Provider {}

/// An error without a cause has its text as the sentence, and no evidence.
impl Describe for Box<dyn Error> {
    fn describe(&self, writer: &mut Writer<'_>) {
        let provider = self.source().and_then(|source| source.downcast_ref());
        match provider.and_then(|Provider(downcast)| downcast(&**self)) {
            Some(cause) => cause.describe(writer),
            None => writer.prose(format_args!("{self}")),
        }
    }
}

impl From<Box<dyn Error>> for Cause {
    fn from(error: Box<dyn Error>) -> Self {
        Self::of(&error)
    }
}

impl Cause {
    /// [`Cause::new`], boxed. Out of line, it keeps each `?` short.
    #[doc(hidden)]
    #[inline(never)]
    pub fn boxed(definition: &'static str, fields: &[&dyn Describe]) -> Box<dyn Error> {
        Box::new(Self::new(definition, fields))
    }
}
