//! `flash --serial` sends zeros in place of the code that it expects a board not to reach. This checks
//! that it was right, before any such code could run and fail a good board.

use firstlight_protocol::plan::Plan;

use super::Devices;
use super::instances::Instance;
use crate::hal;

/// Says in the manifest that a function of this module is only called under a condition, which is a
/// key of [`firstlight_protocol::manifest`] and its value. The function has to be `#[inline(never)]`.
macro_rules! only_called_with {
    ($function:ident, $key:ident = $value:expr) => {
        const _: () = {
            use firstlight_protocol::manifest::{self, Writer};

            const fn line<const N: usize>() -> Writer<N> {
                let path = concat!(module_path!(), "::", stringify!($function));
                Writer::EMPTY
                    .fields(manifest::FUNCTION, &[path])
                    .fields(manifest::$key, &[$value])
                    .end()
            }

            #[used]
            #[unsafe(link_section = ".firstlight.manifest")]
            static MANIFEST: [u8; line::<0>().length] = line().bytes;
        };
    };
}
pub(crate) use only_called_with;

/// No function begins with a word of zeros, which is an undefined instruction.
fn is_zeros(function: *const ()) -> bool {
    // SAFETY: the image's code is mapped for reading, and is aligned.
    unsafe { function.cast::<u32>().read_volatile() == 0 }
}

/// A test of the plan that this board can run, or a device of it, whose code was left out.
pub(super) fn first_missing(
    plan: &Plan<'_>,
    instances: &[Instance],
    devices: &Devices,
) -> Option<&'static str> {
    let tests = plan.order().iter().map(|&index| instances[index].test);
    let test = tests
        .filter(|test| is_zeros(test.run as _))
        .find(|test| test.parts.iter().all(|&part| devices.lacks(part).is_none()));
    let device = || devices.board.find(|node| hal::roles_of(node).any(|it| is_zeros(it.code())));
    test.map(|test| test.plan.name).or_else(|| Some(device()?.name()))
}
