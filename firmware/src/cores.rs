//! Runs work on the board's other cores. Each is started once, and is parked between pieces of work:
//! some firmware, such as the Raspberry Pi 5's, cannot start a core again after PSCI's CPU_OFF.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::{AtomicBool, Ordering};

use aarch64_cpu::asm::barrier::{SY, dsb, isb};
use aarch64_cpu::asm::{sev, wfe};
use firstlight_boot::abort::Abort;
use firstlight_boot::recovery::catch;
use firstlight_boot::this_core::affinity;
pub use firstlight_boot::this_core::give_way;
use firstlight_boot::{cores as entry, heap, layout, without_interrupts};
use firstlight_platform::{Board, Conduit, Start};
use smccc::{Hvc, Smc, psci};
use spin::Once;
use spin::mutex::SpinMutex;

use crate::cause::cpu::{self as cause, CoreId};
use crate::cause::{Cause, Describe, Writer};
use crate::interrupts::{self, doorbell::Doorbell};
use crate::memory::Word;
use crate::time::{Duration, wait_until};
use crate::{config, outcome};

/// A hypervisor on a busy host may take this long.
const START_TIME: Duration = Duration::from_millis(900);
const RECALL_TIME: Duration = Duration::from_secs(1);

type Work = Box<dyn FnOnce() + Send>;

/// One of the cores that did not boot the image.
pub struct Core {
    /// Its place in the device tree's `/cpus`.
    pub number: usize,
    affinity: u64,
    start: Result<Start, &'static str>,
    work: SpinMutex<Option<Work>>,
    /// It has work that it has not finished.
    busy: AtomicBool,
    /// It has taken work in this run.
    used: AtomicBool,
    /// It is set when the core is first started.
    doorbell: Once<Option<Box<dyn Doorbell>>>,
    /// It sleeps until its doorbell rings, and not until an event.
    uses_doorbell: AtomicBool,
    /// It once failed to start, and is not waited for again.
    lost: Once<String>,
}

/// Why a core gave no result.
pub enum CoreError {
    /// Nothing here knows how to start it.
    Unstartable(&'static Core, &'static str),
    /// It should have started.
    Dead(&'static Core, &'static str),
    /// Its work did not end.
    Stuck(&'static Core),
    /// Its work was abandoned.
    Aborted(&'static Core, Cause),
}
firstlight_protocol::error_with_cause!(CoreError);

impl Describe for CoreError {
    fn describe(&self, writer: &mut Writer<'_>) {
        match *self {
            Self::Unstartable(core, reason) => {
                cause::CoreUnstartable { core: core.id(), reason }.describe(writer)
            }
            Self::Dead(core, reason) => {
                cause::CoreDead { core: core.id(), reason }.describe(writer)
            }
            Self::Stuck(core) => cause::CoreStuck { core: core.id() }.describe(writer),
            Self::Aborted(core, ref cause) => {
                cause::CoreAborted { core: core.id(), cause }.describe(writer)
            }
        }
    }
}

static CORES: Once<Vec<Core>> = Once::new();
static BOOT_NUMBER: Once<usize> = Once::new();
static RECALLED: AtomicBool = AtomicBool::new(false);

pub(crate) fn discover(board: Board<'_>, entry_level: u8) {
    let usable = |start| match start {
        None => Err("the device tree gives it neither PSCI nor a spin table"),
        Some(Start::Psci(Conduit::Smc)) if entry_level == 3 => {
            Err("after entry at EL3, nothing answers PSCI")
        }
        Some(Start::Psci(Conduit::Hvc)) if entry_level >= 2 => Err("nothing at EL2 answers PSCI"),
        Some(start) => Ok(start),
    };
    let (all, own) = (board.cores(), affinity());
    BOOT_NUMBER.call_once(|| all.iter().position(|core| core.affinity == own).unwrap_or(0));
    let others = all.iter().enumerate().filter(|(_, core)| core.affinity != own);
    let others = others.enumerate().map(|(index, (number, core))| Core {
        number,
        affinity: core.affinity,
        start: match index < layout::room_for_cores() {
            true => usable(core.start),
            false => Err("the image has no stack for it: raise FIRSTLIGHT_CORE_STACKS"),
        },
        work: SpinMutex::new(None),
        busy: AtomicBool::new(false),
        used: AtomicBool::new(false),
        doorbell: Once::new(),
        uses_doorbell: AtomicBool::new(false),
        lost: Once::new(),
    });
    CORES.call_once(|| others.take(config::MAX_OTHER_CORES).collect());
}

/// The cores besides the one that runs the tests.
///
/// ```no_run
/// use firstlight_firmware::prelude::*;
/// use firstlight_firmware::{cores, time::Duration};
///
/// fn all_can_add(_: &Context<'_>) -> Outcome {
///     for core in cores::others() {
///         let sum = core.spawn(|| (1..=100).sum::<u32>())?.join(Duration::from_millis(10))?;
///         ensure!(sum == 5050, "{core} made it {sum}");
///     }
///     Ok(())
/// }
/// ```
pub fn others() -> &'static [Core] {
    CORES.get().map_or(&[], Vec::as_slice)
}

/// The boot core's place in `/cpus`.
pub fn boot_number() -> usize {
    BOOT_NUMBER.get().copied().unwrap_or(0)
}

/// Whether the test has ended. Long work on another core has to ask, and return if so.
pub fn recalled() -> bool {
    RECALLED.load(Ordering::Relaxed)
}

/// Ends the other cores' work. Returns one that is still at it.
pub(crate) fn recall() -> Option<&'static Core> {
    let working = || {
        others().iter().find(|core| core.busy.load(Ordering::Acquire) && !core.lost.is_completed())
    };
    RECALLED.store(true, Ordering::Relaxed);
    let stubborn = (!wait_until(RECALL_TIME, || working().is_none())).then(working).flatten();
    stubborn.inspect(|core| _ = core.lost.call_once(|| "it never finished earlier work".into()));
    RECALLED.store(false, Ordering::Relaxed);
    stubborn
}

/// Whether any core still has work, even one that was given up on.
pub(crate) fn any_busy() -> bool {
    others().iter().any(|core| core.busy.load(Ordering::Acquire))
}

/// How many cores have run any part of a test since [`forget_use`], the boot core included.
pub(crate) fn count_used() -> u64 {
    1 + others().iter().filter(|core| core.used.load(Ordering::Relaxed)).count() as u64
}

pub(crate) fn forget_use() {
    others().iter().for_each(|core| core.used.store(false, Ordering::Relaxed));
}

/// The first core that should start, and has been given up on.
pub(crate) fn first_lost() -> Option<&'static Core> {
    others().iter().find(|core| core.lost.is_completed())
}

/// Work that a core is doing.
pub struct Running<T> {
    core: &'static Core,
    result: Arc<SpinMutex<Option<Result<T, Abort>>>>,
}

impl<T> Running<T> {
    /// Whether it has ended.
    pub fn is_done(&self) -> bool {
        !self.core.busy.load(Ordering::Acquire)
    }

    /// Waits for its result.
    pub fn join(self, timeout: Duration) -> Result<T, CoreError> {
        let result =
            wait_until(timeout, || self.is_done()).then(|| self.result.lock().take()).flatten();
        let result = result.ok_or(CoreError::Stuck(self.core))?;
        result.map_err(|abort| CoreError::Aborted(self.core, abort.into()))
    }
}

impl Core {
    /// Starts `work` on this core, and returns once it has begun. It must not write to the log.
    pub fn spawn<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Running<T>, CoreError> {
        if !config::OTHER_CORES {
            return Err(CoreError::Unstartable(self, "a first-silicon build uses one core"));
        }
        let start = self.start.map_err(|why| CoreError::Unstartable(self, why))?;
        if let Some(why) = self.lost.get() {
            return Err(CoreError::Dead(self, why));
        } else if self.busy.swap(true, Ordering::Acquire) {
            return Err(CoreError::Stuck(self));
        }
        let result = Arc::new(SpinMutex::new(None));
        let slot = Arc::clone(&result);
        // SAFETY: after an abort, what `work` owned is only leaked.
        self.put(Some(Box::new(move || *slot.lock() = Some(unsafe { catch(work) }))));
        if let Err(why) = self.wake(start) {
            self.put(None);
            self.busy.store(false, Ordering::Relaxed);
            // The reason outlives the test, and the tests' heap.
            let why = self.lost.call_once(|| heap::kept(|| why.to_string()));
            return Err(CoreError::Dead(self, why));
        }
        self.used.store(true, Ordering::Relaxed);
        Ok(Running { core: self, result })
    }

    pub(crate) fn id(&self) -> CoreId {
        CoreId { core: self.number, mpidr: self.affinity }
    }

    fn put(&self, work: Option<Work>) {
        without_interrupts(|| *self.work.lock() = work);
    }

    /// Has it leave its firmware or its spin table.
    fn release(&'static self, start: Start) -> outcome::Result<()> {
        let index = others().iter().position(|core| core::ptr::eq(core, self)).unwrap_or_default();
        self.doorbell.call_once(|| heap::kept(|| interrupts::doorbell(self.affinity)));
        // SAFETY: each core has an index of its own, and is released once.
        let entry = unsafe { entry::invite(self.affinity, index) }? as u64;
        let answer = match start {
            Start::Psci(Conduit::Smc) => psci::cpu_on::<Smc>(self.affinity, entry, 0),
            Start::Psci(Conduit::Hvc) => psci::cpu_on::<Hvc>(self.affinity, entry, 0),
            Start::SpinTable(address) => {
                // SAFETY: the device tree says that the core polls this word, and what for.
                unsafe { Word::at(address, 8)?.write(entry) };
                Ok(())
            }
        };
        Ok(answer.map_err(|why| alloc::format!("PSCI CPU_ON answered: {why}"))?)
    }

    /// The doorbell that it waits for, if it has one that works.
    fn working_doorbell(&self) -> Option<&(dyn Doorbell + 'static)> {
        self.doorbell.get()?.as_deref().filter(|_| self.uses_doorbell.load(Ordering::SeqCst))
    }

    fn wake(&'static self, start: Start) -> outcome::Result<()> {
        let is_parked = self.doorbell.is_completed();
        if !is_parked {
            self.release(start)?;
        }
        self.working_doorbell().inspect(|doorbell| doorbell.ring());
        dsb(SY);
        sev();
        let taken =
            || without_interrupts(|| self.work.try_lock().is_some_and(|work| work.is_none()));
        match (wait_until(START_TIME, taken), is_parked) {
            (true, _) => Ok(()),
            (false, true) => Err("it ran earlier, and does not wake".into()),
            (false, false) => {
                Err(alloc::format!("it was sent to the image by {start}, and never arrived").into())
            }
        }
    }
}

/// What each of the other cores runs, once its MMU is on.
pub(crate) fn serve(index: usize) -> ! {
    if !config::OTHER_CORES {
        firstlight_boot::park()
    }
    let core = &others()[index];
    if let Some(Some(doorbell)) = core.doorbell.get() {
        // SAFETY: an abort leaks no more than an error.
        let works = unsafe { catch(|| without_interrupts(|| doorbell.works())) };
        core.uses_doorbell.store(works.unwrap_or(false), Ordering::SeqCst);
    }
    loop {
        let work = core.work.lock().take();
        match (work, core.working_doorbell()) {
            (Some(work), _) => {
                // The boot core may have mapped memory for it while this core was parked.
                isb(SY);
                work();
                core.busy.store(false, Ordering::Release);
            }
            (None, Some(doorbell)) => doorbell.wait(),
            (None, None) => wfe(),
        }
    }
}

impl fmt::Display for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}

impl fmt::Debug for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
