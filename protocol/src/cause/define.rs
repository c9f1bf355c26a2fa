//! The macros that define causes.

/// Defines kinds of cause. Each has a struct's name, its part and its kind, and then its sentence, with
/// each field of the struct in braces where its value goes. The field's name is its key in the log.
///
/// ```
/// use firstlight_protocol::{cause, causes};
///
/// causes! {
///     FuseBlank<'a> (fuse, blank) { "fuse " {fuse: &'a str} " reads " {read: u32 as hex} }
/// }
///
/// let blank = FuseBlank { fuse: "lot", read: 0 };
/// assert_eq!(blank.to_string(), "fuse lot reads 0x0");
/// let comment = cause::comment("ext.fuses", &blank).to_string();
/// assert_eq!(comment, "cause ext.fuses part=fuse kind=blank fuse=lot read=0x0");
/// ```
///
/// A field's type implements [`Describe`](crate::cause::Describe). After it, `as hex` writes a number
/// in hexadecimal, and `as hex2` and `as hex8` pad it to that many digits. `as prose` keeps free text
/// out of the `# cause` line.
///
/// A field may be another struct from this macro, which adds its own words and keys. The outermost
/// part and kind count. So a struct that has none can be shared evidence, or can wrap any cause.
#[macro_export]
macro_rules! causes {
    ($(
        $(#[$attribute:meta])*
        $name:ident $(<$a:lifetime>)? $(($part:ident, $kind:ident))? {
            $($start:literal)? $({$key:ident: $type:ty $(as $style:ident)?} $($text:literal)?)*
        }
    )*) => {$(
        $(#[$attribute])*
        #[doc = concat!(
            $("`part=", stringify!($part), " kind=", stringify!($kind), "`: ",)?
            "`", $($start,)? $("{", stringify!($key), "}", $($text,)?)* "`"
        )]
        pub struct $name $(<$a>)? {
            $(#[doc = concat!("The value of `{", stringify!($key), "}`.")] pub $key: $type,)*
        }

        impl $(<$a>)? $name $(<$a>)? {
            // One string for one interpreter takes far less code than a `Display` for each kind.
            const DEFINITION: &'static str = concat!(
                $(stringify!($part), " ", stringify!($kind),)? "\0", $($start,)?
                $("\0", stringify!($key), $($crate::causes!(@style $style),)? "\0", $($text,)?)*
            );
        }

        const _: () = assert!(
            $crate::cause::private::is_word(concat!(
                $(stringify!($part), stringify!($kind),)? $(stringify!($key),)*
            )),
            "a part, a kind and a key are made of a-z, 0-9 and _"
        );


        impl $(<$a>)? $crate::cause::Describe for $name $(<$a>)? {
            fn describe(&self, writer: &mut $crate::cause::Writer<'_>) {
                writer.expand(Self::DEFINITION, &[$(&self.$key),*]);
            }
        }

        impl $(<$a>)? ::core::fmt::Display for $name $(<$a>)? {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Display::fmt(&$crate::cause::sentence(self), f)
            }
        }

        impl $(<$a>)? From<$name $(<$a>)?> for $crate::cause::Cause {
            #[inline(always)]
            fn from(_cause: $name $(<$a>)?) -> Self {
                Self::new($name::DEFINITION, &[$(&_cause.$key),*])
            }
        }

        impl $(<$a>)? From<$name $(<$a>)?> for $crate::cause::private::Box<dyn ::core::error::Error> {
            #[inline(always)]
            fn from(_cause: $name $(<$a>)?) -> Self {
                $crate::cause::Cause::boxed($name::DEFINITION, &[$(&_cause.$key),*])
            }
        }
    )*};
    (@style hex) => { " 1" };
    (@style hex2) => { " 2" };
    (@style hex8) => { " 8" };
    (@style prose) => { " p" };
}

/// Whether `text` has only the characters that a part, a kind and a key may have.
pub const fn is_word(text: &str) -> bool {
    let mut rest = text.as_bytes();
    while let [b'a'..=b'z' | b'0'..=b'9' | b'_', after @ ..] = rest {
        rest = after;
    }
    rest.is_empty()
}

/// Defines a module's built-in causes, and lists them for the test that keeps the manual complete.
macro_rules! built_in {
    ($($(#[$attribute:meta])* $name:ident $(<$a:lifetime>)? $(($($kind:tt)*))? {
        $($start:literal)? $({$key:ident: $type:ty $(as $style:ident)?} $($text:literal)?)*
    })*) => {
        crate::causes! {$($(#[$attribute])* $name $(<$a>)? $(($($kind)*))? {
            $($start)? $({$key: $type $(as $style)?} $($text)?)*
        })*}

        #[cfg(test)]
        pub(super) const STRUCTS: &[super::manual::Struct] = &[$(super::manual::Struct {
            name: stringify!($name),
            definition: $name::DEFINITION,
            field_types: &[$(stringify!($type)),*],
        }),*];
    };
}

/// Defines enums for evidence. A variant has a word for the `# cause` line, and a phrase for the sentence.
macro_rules! choices {
    ($(#[doc = $doc:literal] $name:ident { $($variant:ident $word:ident $phrase:literal,)* })*) => {
        $(
            #[doc = $doc]
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub enum $name {
                $(#[doc = concat!("`", stringify!($word), "`")] $variant,)*
            }

            impl super::Describe for $name {
                fn describe(&self, writer: &mut super::Writer<'_>) {
                    match self {
                        $(Self::$variant => writer.choice(stringify!($word), $phrase),)*
                    }
                }
            }
        )*

        #[cfg(test)]
        pub(super) const ENUMS: &[super::manual::Enum] = &[$(super::manual::Enum {
            name: stringify!($name),
            words: &[$(stringify!($word)),*],
        }),*];
    };
}
