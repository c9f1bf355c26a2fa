//! The SoC behind the C interface of `qemu/firstlight-bridge.h`, whose types these mirror.

use std::collections::BTreeSet;
use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;

use crate::cast::low_word;
use crate::faults::Defect;
use crate::memory_bench::{self, MemoryBench};
use crate::rk3588::{self, Rk3588, Trouble};
use crate::{Access, BusError, Host, Maintenance, Soc, map};

const ABI: u32 = 1;
const NEVER: u64 = u64::MAX;

type Context = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy)]
struct FlHost {
    ctx: Context,
    add_window: unsafe extern "C" fn(Context, *const c_char, u64, u64),
    add_memory: unsafe extern "C" fn(Context, *const c_char, u64, u64, *mut u8),
    add_irq: unsafe extern "C" fn(Context, u32),
    add_node: unsafe extern "C" fn(Context, *const c_char) -> u32,
    set_property: unsafe extern "C" fn(Context, *const c_char, *const c_char, *const u8, usize),
    set_trapped: unsafe extern "C" fn(Context, u64, u64, bool),
    set_irq: unsafe extern "C" fn(Context, u32, bool),
    now: unsafe extern "C" fn(Context) -> u64,
    set_deadline: unsafe extern "C" fn(Context, u64),
    dma_read: unsafe extern "C" fn(Context, u64, *mut u8, usize) -> bool,
    dma_write: unsafe extern "C" fn(Context, u64, *const u8, usize) -> bool,
}

/// The bridge passes each callback what `create` returned, and makes one call at a time, so they
/// take references.
#[repr(C)]
struct FlModel {
    abi: u32,
    create: unsafe extern "C" fn(&FlHost, *const c_char, *mut u8, usize) -> Option<Box<Instance>>,
    reset: extern "C" fn(&mut Instance),
    read: extern "C" fn(&mut Instance, u64, u32, &mut u64) -> u32,
    write: extern "C" fn(&mut Instance, u64, u32, u64) -> u32,
    deadline: extern "C" fn(&mut Instance),
    cache_op: extern "C" fn(&mut Instance, u32, u64, u32),
}

struct Instance {
    host: FlHost,
    chip: Chip,
}

enum Chip {
    Soc(Box<Soc>),
    MemoryBench(Box<MemoryBench>),
    Rk3588(Box<Rk3588>),
}

#[unsafe(export_name = "firstlight_model")]
static MODEL: FlModel = FlModel { abi: ABI, create, reset, read, write, deadline, cache_op };

/// Calls the host with its context.
macro_rules! call {
    ($host:expr, $function:ident $(, $argument:expr)*) => {
        // SAFETY: an FlHost comes only from the bridge, and stays valid until QEMU exits. Each
        // pointer passed is to a live string or slice, or to memory that the instance keeps.
        unsafe { ($host.$function)($host.ctx $(, $argument)*) }
    };
}

impl Host for FlHost {
    fn now(&self) -> u64 {
        call!(self, now)
    }

    fn set_deadline(&mut self, time: Option<u64>) {
        call!(self, set_deadline, time.unwrap_or(NEVER));
    }

    fn set_irq(&mut self, spi: u32, level: bool) {
        call!(self, set_irq, spi, level);
    }

    fn set_trapped(&mut self, pages: Range<u64>, trapped: bool) {
        call!(self, set_trapped, pages.start, pages.end - pages.start, trapped);
    }

    fn dma_read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        call!(self, dma_read, address, bytes.as_mut_ptr(), bytes.len())
            .then_some(())
            .ok_or(BusError)
    }

    fn dma_write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        call!(self, dma_write, address, bytes.as_ptr(), bytes.len()).then_some(()).ok_or(BusError)
    }
}

fn instantiate(host: FlHost, options: &CStr) -> Result<Box<Instance>, Box<dyn Error>> {
    let options = options.to_str()?;
    let chip = match options.strip_prefix(memory_bench::PREFIX) {
        Some(options) => {
            let bench = MemoryBench::new(options)?;
            for (name, window) in [(c"dram", bench.memory()), (c"console", memory_bench::CONSOLE)] {
                call!(host, add_window, name.as_ptr(), window.start, window.end - window.start);
            }
            Chip::MemoryBench(Box::new(bench))
        }
        None if let Some(options) = options.strip_prefix(rk3588::PREFIX) => {
            for (name, Range { start, end }) in Rk3588::windows() {
                let name = CString::new(name)?;
                call!(host, add_window, name.as_ptr(), start, end - start);
            }
            for spi in rk3588::SPIS {
                call!(host, add_irq, spi);
            }
            Chip::Rk3588(Box::new(Rk3588::new(options)?))
        }
        None => Chip::Soc(Box::new(declare_soc(host, options)?)),
    };
    Ok(Box::new(Instance { host, chip }))
}

fn declare_soc(host: FlHost, options: &str) -> Result<Soc, Box<dyn Error>> {
    let text = |name: &str| CString::new(name).expect("our names have no NUL");
    let mut soc = Soc::new(options.parse()?)?;
    let geometry = soc.geometry();
    for (name, window) in [
        (c"power", map::POWER),
        (c"clocks", map::CLOCKS),
        (c"ddr-controller", map::DDR_CONTROLLER),
        (c"watchdog", map::WATCHDOG),
        (c"npu", map::NPU),
        (c"npu-iccm", map::iccm(geometry)),
    ] {
        call!(host, add_window, name.as_ptr(), window.start, window.end - window.start);
    }
    for (name, ram) in soc.memories() {
        let Range { start, end } = ram.window;
        call!(host, add_memory, text(name).as_ptr(), start, end - start, ram.as_mut_ptr());
    }
    let mut lines = BTreeSet::from([map::NPU_SPI]);
    for defect in soc.defects() {
        match defect {
            Defect::IrqWrongLine { spi } => _ = lines.insert(low_word(spi)),
            Defect::TimerMisstated { ghz, mhz } => {
                let mhz = if mhz == 0 { 1000 * ghz } else { mhz };
                let (node, name, hz) =
                    (c"/timer", c"clock-frequency", (mhz * 1_000_000).to_be_bytes());
                call!(host, set_property, node.as_ptr(), name.as_ptr(), hz.as_ptr(), hz.len());
            }
            _ => {}
        }
    }
    for spi in lines {
        call!(host, add_irq, spi);
    }
    map::describe(geometry, |path, properties| {
        let path = text(path);
        let phandle = call!(host, add_node, path.as_ptr());
        for (name, value) in properties {
            call!(
                host,
                set_property,
                path.as_ptr(),
                text(name).as_ptr(),
                value.as_ptr(),
                value.len()
            );
        }
        phandle
    });
    Ok(soc)
}

/// # Safety
///
/// `options` is a C string, and `error` has room for `error_size` bytes, at least one.
unsafe extern "C" fn create(
    host: &FlHost,
    options: *const c_char,
    error: *mut u8,
    error_size: usize,
) -> Option<Box<Instance>> {
    // SAFETY: the caller says that it is a C string.
    let instance = instantiate(*host, unsafe { CStr::from_ptr(options) });
    instance
        .inspect_err(|why| {
            let mut text = why.to_string().into_bytes();
            text.truncate(error_size - 1);
            text.push(0);
            // SAFETY: `text` is no longer than the room that the caller gave.
            unsafe { error.copy_from(text.as_ptr(), text.len()) };
        })
        .ok()
}

extern "C" fn reset(Instance { host, chip }: &mut Instance) {
    match chip {
        Chip::Soc(soc) => soc.reset(host),
        Chip::Rk3588(chip) => chip.reset(host),
        Chip::MemoryBench(_) => {}
    }
}

extern "C" fn deadline(Instance { host, chip }: &mut Instance) {
    match chip {
        Chip::Soc(soc) => soc.advance(host),
        Chip::Rk3588(chip) => chip.advance(host),
        Chip::MemoryBench(_) => {}
    }
}

#[unsafe(no_mangle)]
extern "C" fn firstlight_wants_cache_ops(instance: &Instance) -> bool {
    match &instance.chip {
        Chip::Soc(soc) => soc.models_the_cache(),
        Chip::Rk3588(chip) => chip.models_the_cache(),
        Chip::MemoryBench(_) => false,
    }
}

#[unsafe(no_mangle)]
extern "C" fn firstlight_wants_reset(instance: &Instance) -> bool {
    match &instance.chip {
        Chip::Soc(soc) => soc.wants_reset(),
        Chip::Rk3588(chip) => chip.wants_reset(),
        Chip::MemoryBench(_) => false,
    }
}

#[unsafe(no_mangle)]
extern "C" fn firstlight_smc(instance: &mut Instance, function: u32) -> u32 {
    code_of(match &mut instance.chip {
        Chip::Rk3588(chip) => match chip.smc(function) {
            Ok(false) => Access::BusError,
            answered => access_of(answered.map(|_| 0)),
        },
        _ => Access::BusError,
    })
}

/// What the RK3588's model does not understand ends QEMU, so that no firmware can overlook it.
fn access_of(result: Result<u32, Trouble>) -> Access {
    match result {
        Ok(value) => Access::Done(value.into()),
        Err(Trouble::Hang) => Access::Hang,
        Err(Trouble::NotUnderstood(what)) => {
            eprintln!("the RK3588's model does not understand {what}");
            std::process::exit(1)
        }
    }
}

extern "C" fn cache_op(Instance { host, chip }: &mut Instance, op: u32, address: u64, size: u32) {
    match chip {
        Chip::Soc(soc) => soc.maintain(host, maintenance_of(op), address, size as usize),
        Chip::Rk3588(chip) => chip.maintain(host, maintenance_of(op), address),
        Chip::MemoryBench(_) => {}
    }
}

fn maintenance_of(op: u32) -> Maintenance {
    match op {
        1 => Maintenance::Clean,
        2 => Maintenance::Invalidate,
        _ => Maintenance::CleanInvalidate,
    }
}

extern "C" fn read(
    Instance { host, chip }: &mut Instance,
    address: u64,
    size: u32,
    value: &mut u64,
) -> u32 {
    let access = match chip {
        Chip::Soc(soc) => soc.read(host, address, size as usize),
        Chip::MemoryBench(bench) => bench.access(address, size as usize, None, host.now()),
        Chip::Rk3588(chip) => access_of(chip.access(host, address, size as usize, None)),
    };
    if let Access::Done(read) = access {
        *value = read;
    }
    code_of(access)
}

extern "C" fn write(
    Instance { host, chip }: &mut Instance,
    address: u64,
    size: u32,
    value: u64,
) -> u32 {
    code_of(match chip {
        Chip::Soc(soc) => soc.write(host, address, size as usize, value),
        Chip::MemoryBench(bench) => bench.access(address, size as usize, Some(value), host.now()),
        Chip::Rk3588(chip) => {
            access_of(chip.access(host, address, size as usize, Some(low_word(value))))
        }
    })
}

fn code_of(access: Access) -> u32 {
    match access {
        Access::Done(_) => 0,
        Access::BusError => 1,
        Access::SError => 2,
        Access::Hang => 3,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::c_header::{assert_matches, layout};

    #[test]
    fn the_types_and_constants_are_the_headers() {
        let structs = [
            layout!(FlHost {
                ctx,
                add_window,
                add_memory,
                add_irq,
                add_node,
                set_property,
                set_trapped,
                set_irq,
                now,
                set_deadline,
                dma_read,
                dma_write
            }),
            layout!(FlModel { abi, create, reset, read, write, deadline, cache_op }),
        ];
        let cache_op = |step| (1..=3).find(|&op| maintenance_of(op) == step).unwrap().into();
        let constants = [
            ("FL_BRIDGE_ABI", MODEL.abi.into()),
            ("FL_PAGE_SIZE", crate::ram::PAGE),
            ("FL_NEVER", NEVER),
            ("FL_ACCESS_OK", code_of(Access::Done(0)).into()),
            ("FL_ACCESS_BUS_ERROR", code_of(Access::BusError).into()),
            ("FL_ACCESS_SERROR", code_of(Access::SError).into()),
            ("FL_ACCESS_HANG", code_of(Access::Hang).into()),
            ("FL_CACHE_CLEAN", cache_op(Maintenance::Clean)),
            ("FL_CACHE_INVALIDATE", cache_op(Maintenance::Invalidate)),
            ("FL_CACHE_CLEAN_INVALIDATE", cache_op(Maintenance::CleanInvalidate)),
            ("sizeof(FlAccess)", size_of::<u32>() as u64),
            ("sizeof(FlCacheOp)", size_of::<u32>() as u64),
        ];
        assert_matches("qemu/firstlight-bridge.h", &structs, &constants);
    }
}
