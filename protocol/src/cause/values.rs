//! The general types that evidence can have.

use alloc::string::String;
use core::fmt::{Arguments, Display};

use super::{Describe, Writer};
use crate::Size;

macro_rules! describe {
    ($($($type:ty),* => |$value:ident, $writer:ident| $body:expr;)*) => {$($(
        impl Describe for $type {
            fn describe(&self, $writer: &mut Writer<'_>) {
                let $value = self;
                $body
            }
        }
    )*)*};
}

describe! {
    u8, u16, u32 => |number, writer| writer.number((*number).into());
    u64 => |number, writer| writer.number(*number);
    usize => |number, writer| writer.number(*number as u64);
    i8, i16, i32 => |number, writer| i64::from(*number).describe(writer);
    isize => |number, writer| (*number as i64).describe(writer);
    // First silicon has no room for a second formatter of integers.
    i64 => |number, writer| {
        writer.text(&format_args!("{}{}", if *number < 0 { "-" } else { "" }, number.unsigned_abs()))
    };
    bool => |value, writer| writer.text(value);
    &str, String, Arguments<'_> => |text, writer| writer.text(text);
    &dyn Display => |text, writer| writer.text(*text);
    &dyn Describe => |inner, writer| (*inner).describe(writer);
    Size => |size, writer| writer.value(format_args!("{}", size.0), format_args!("{size}"));
}

/// `None` adds nothing to the sentence, and no key.
impl<T: Describe> Describe for Option<T> {
    fn describe(&self, writer: &mut Writer<'_>) {
        if let Some(value) = self {
            value.describe(writer);
        }
    }
}
