//! Progress messages and warnings. They go to a function that the program chooses, or else nowhere.

use std::fmt::Arguments;
use std::sync::OnceLock;

/// Text for the user. It may quote any input, control characters included.
pub enum Notice<'a> {
    /// A message without its line feed, which may be shortened for display.
    Message(Arguments<'a>),
    /// Text that has to be shown in full, such as another program's output.
    Verbatim(Arguments<'a>),
}

static SINK: OnceLock<fn(Notice<'_>)> = OnceLock::new();

/// Chooses the function that gets every notice. Only the first call has an effect.
pub fn set_sink(sink: fn(Notice<'_>)) {
    SINK.get_or_init(|| sink);
}

pub(crate) fn send(notice: Notice<'_>) {
    SINK.get().inspect(|sink| sink(notice));
}

/// Sends a [`Notice::Message`], with the arguments of `format!`.
macro_rules! tell {
    ($($arguments:tt)*) => {
        $crate::notice::send($crate::notice::Notice::Message(format_args!($($arguments)*)))
    };
}
pub(crate) use tell;
