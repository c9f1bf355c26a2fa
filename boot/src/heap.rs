//! Two heaps: the kept one, for what lasts the whole run, and one for tests. An abort runs no
//! destructors, so the tests' heap is then freed as a whole, unless a static still points into it.

use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering};

use linked_list_allocator::Heap;
use spin::mutex::SpinMutex;

use crate::abort::Abort;
use crate::config::PANIC_MESSAGES;
use crate::recovery::abort;
use crate::{layout, lock};

static KEPT: SpinMutex<Heap> = SpinMutex::new(Heap::empty());
#[unsafe(link_section = ".data.unscanned")]
static TEST: SpinMutex<Heap> = SpinMutex::new(Heap::empty());
static TESTING: AtomicBool = AtomicBool::new(false);

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: the two heaps do not overlap, and each block goes back to the one that it lies in.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let heap = if TESTING.load(Ordering::Relaxed) { &TEST } else { &KEPT };
        let block = lock::with(heap, |heap| heap.allocate_first_fit(layout));
        if !PANIC_MESSAGES && block.is_err() {
            // The panic that would follow would give no message.
            let full = "a heap is full: raise FIRSTLIGHT_TEST_HEAP or FIRSTLIGHT_KEPT_HEAP";
            abort(Abort::Panic(full.try_into().unwrap_or_default()));
        }
        block.map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    // Inlined into every drop, this would be a seventh of the image.
    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller says that `alloc` gave this block, with this layout.
        unsafe {
            let heap = if layout::test_heap().contains(&block.addr()) {
                &TEST
            } else {
                // A stale word here could pass for a pointer into the tests' heap.
                block.write_bytes(0, layout.size());
                &KEPT
            };
            lock::with(heap, |heap| heap.deallocate(NonNull::new_unchecked(block), layout));
        }
    }
}

/// # Safety
///
/// Nothing that was allocated in `range` is used again.
unsafe fn empty(heap: &SpinMutex<Heap>, range: Range<usize>) {
    // SAFETY: the linker script keeps the range for this heap. If the lock is held, its holder was
    // abandoned.
    unsafe {
        heap.force_unlock();
        let empty = Heap::new(ptr::with_exposed_provenance_mut(range.start), range.len());
        lock::with(heap, |heap| *heap = empty);
    }
}

/// Sets up the heap that is kept.
///
/// # Safety
///
/// Nothing has been allocated yet.
pub(crate) unsafe fn initialise() {
    // SAFETY: as the caller says.
    unsafe { empty(&KEPT, layout::kept_heap()) };
}

fn allocating<T>(for_tests: bool, work: impl FnOnce() -> T) -> T {
    let outer = TESTING.swap(for_tests, Ordering::Relaxed);
    let result = work();
    TESTING.store(outer, Ordering::Relaxed);
    result
}

/// Runs `work` with allocations coming from the tests' heap.
pub fn for_tests<T>(work: impl FnOnce() -> T) -> T {
    allocating(true, work)
}

/// Runs `work` with allocations coming from the heap that is kept.
pub fn kept<T>(work: impl FnOnce() -> T) -> T {
    allocating(false, work)
}

/// Sets up the tests' heap.
///
/// # Safety
///
/// Nothing that was allocated inside [`for_tests`] is used or dropped again.
pub(crate) unsafe fn initialise_for_tests() {
    // SAFETY: as the caller says.
    unsafe { empty(&TEST, layout::test_heap()) };
}

/// Whether any word of the statics or of the kept heap could be a pointer into the tests' heap. A
/// static in the section `.data.unscanned` is left out: its owner knows that it holds no live one.
fn is_referenced() -> bool {
    let heap = layout::test_heap();
    layout::scanned().step_by(size_of::<usize>()).any(|address| {
        // SAFETY: it is an aligned word of the image's data. Only its bits are looked at.
        heap.contains(&unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() })
    })
}

/// Frees everything in the tests' heap, and returns true. If a static may still point into it, this
/// frees nothing, and returns false.
///
/// # Safety
///
/// No other core is at work, and no local variable that points into the heap is used or dropped again.
#[must_use]
pub unsafe fn reclaim() -> bool {
    if is_referenced() {
        assert!(
            !TEST.is_locked(),
            "an abort has damaged the tests' heap, which a static still uses"
        );
        return false;
    }
    // SAFETY: nothing can reach an allocation, from a static or from a stack.
    unsafe { initialise_for_tests() };
    true
}
