//! The calls that led to an interrupt on the boot core, by the chain of frame records.

use firstlight_boot::{Interrupted, layout};

/// The return addresses of the frame records, innermost first. The link register may come before
/// them: in code that has made no record yet, it alone knows the caller.
pub(crate) fn callers(at: Interrupted) -> impl Iterator<Item = usize> {
    let (mut record, mut lowest, top) = (at.fp, layout::stack().start, layout::stack().end);
    core::iter::from_fn(move || {
        // Code without frame pointers may have anything in x29.
        if !(lowest..=top - 16).contains(&record) || !record.is_multiple_of(8) {
            return None;
        }
        // SAFETY: it is aligned, and in the stack, whose owner is not running.
        let [next, caller] =
            unsafe { core::ptr::with_exposed_provenance::<[usize; 2]>(record).read_volatile() };
        (lowest, record) = (record + 16, next);
        layout::text().contains(&caller).then_some(caller)
    })
}
