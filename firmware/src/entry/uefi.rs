//! A start from UEFI: gathers the command line, the hardware, the bundle and the memory map into a
//! device tree, ends the boot services, and enters the image with that tree.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, slice};
use core::ffi::c_void;
use core::fmt::Write;
use core::ops::Range;
use core::ptr::with_exposed_provenance;

use firstlight_boot::layout;
use firstlight_platform::Board;
use firstlight_platform::uefi::{Handover, Region, Tables};
use firstlight_protocol::log::Line;
use firstlight_protocol::options::Options;
use firstlight_uarts::Choice;
use uefi::boot::{self, AllocateType, MemoryType, PAGE_SIZE};
use uefi::mem::memory_map::MemoryMap;
use uefi::proto::device_path::DevicePath;
use uefi::proto::loaded_image::LoadedImage;
use uefi::proto::media::file::{File, FileAttribute, FileMode, RegularFile};
use uefi::proto::media::load_file::LoadFile2;
use uefi::table::cfg::ConfigTableEntry;
use uefi::{Guid, Handle, Status, cstr16, guid, system};

use crate::harness::{only_called_with, uart};

const DEVICE_TREE: Guid = guid!("b1b621d5-f19c-41a5-830b-d9152c69aae0");
/// The device from which Linux asks for its initrd.
const INITRD: Guid = guid!("5568e427-68fc-4f3d-ac74-ca555231cc68");
/// The most that the firmware's tree may have, so that its copies fit the heap.
const MAX_TREE: usize = 768 << 10;
/// Room for the memory nodes, beyond the rest of the tree. A region takes under 64 bytes.
const ROOM_FOR_MEMORY: usize = 512 << 10;

// No board has this string, and `flash --serial` never starts the image through UEFI.
only_called_with!(main, COMPATIBLE = "firstlight,uefi");

/// Returns to UEFI, with a reason on its console, if the image could not print a log.
///
/// # Safety
///
/// The arguments are those that UEFI passed.
#[inline(never)]
pub(super) unsafe fn main(image: *mut c_void, system_table: *const c_void) -> usize {
    // SAFETY: as the caller says.
    let Some(image) = (unsafe { Handle::from_ptr(image) }) else {
        return Status::INVALID_PARAMETER.0;
    };
    // SAFETY: likewise.
    unsafe {
        boot::set_image_handle(image);
        uefi::table::set_system_table(system_table.cast());
    }
    let Err(why) = start();
    // As a log, so that `monitor` has the reason if this console is a serial line.
    let lines = [Line::Version, Line::BailOut(&*why)];
    system::with_stdout(|console| lines.iter().for_each(|line| _ = writeln!(console, "{line}")));
    Status::LOAD_ERROR.0
}

fn start() -> Result<core::convert::Infallible, String> {
    let (hardware, command_line) = (hardware()?, command_line());
    let board = Board::parse(hardware)
        .map_err(|why| format!("UEFI's device tree cannot be read: {why}"))?;
    let bootargs = if command_line.is_empty() { board.bootargs() } else { &command_line };
    let handover = Handover { memory: &[], command_line: bootargs, initrd: bundle()? };
    check_console(Board::parse(board.with_uefi(&handover).leak()).map_err(|why| why.to_string())?)?;
    let room = allocate(hardware.len() + bootargs.len() + ROOM_FOR_MEMORY)?;
    // A firmware that has none refuses this.
    let _ = boot::set_watchdog_timer(0, 0x1_0000, None);

    // SAFETY: nothing of the boot services is used or dropped from here on.
    let map = unsafe { boot::exit_boot_services(None) };
    let regions = Vec::from_iter(map.entries().map(|it| Region {
        range: it.phys_start
            ..it.phys_start.saturating_add(it.page_count.saturating_mul(PAGE_SIZE as u64)),
        kind: it.ty.0,
        attributes: it.att.bits(),
    }));
    let mut tree = board.with_uefi(&Handover { memory: &regions, ..handover.clone() });
    if tree.len() > room.len() {
        // Without memory, the run says that it is incomplete.
        tree = board.with_uefi(&handover);
    }
    room[..tree.len()].copy_from_slice(&tree);
    // SAFETY: the boot services have ended, and the pages are ours.
    unsafe { firstlight_boot::efi::enter(room) }
}

/// Pages that stay ours. The harness keeps the tests off a tree and an initrd.
fn allocate(bytes: usize) -> Result<&'static mut [u8], String> {
    let pages = boot::allocate_pages(
        AllocateType::AnyPages,
        MemoryType::LOADER_DATA,
        bytes.div_ceil(PAGE_SIZE).max(1),
    );
    let start =
        pages.map_err(|why| format!("UEFI has no room for {bytes} bytes: {}", why.status()))?;
    // SAFETY: the pages hold that many bytes, and are never freed.
    Ok(unsafe { slice::from_raw_parts_mut(start.as_ptr(), bytes) })
}

/// A boot entry's options need not be text, so they count as far as they are.
fn command_line() -> String {
    let image = boot::open_protocol_exclusive::<LoadedImage>(boot::image_handle()).ok();
    let bytes = image.as_ref().and_then(|image| image.load_options_as_bytes()).unwrap_or_default();
    let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
    let text = char::decode_utf16(units).map_while(Result::ok).take_while(|&it| it != '\0');
    text.take(16 << 10).collect::<String>().trim().into()
}

/// The bytes at `address`, whose count is the word at offset 4, as in a tree and in an ACPI table.
///
/// # Safety
///
/// Such a table is there, and stays until the boot services have ended.
unsafe fn sized(address: usize, number: fn([u8; 4]) -> u32) -> &'static [u8] {
    let start = with_exposed_provenance::<u8>(address);
    // SAFETY: as the caller says.
    unsafe { slice::from_raw_parts(start, number(start.add(4).cast::<[u8; 4]>().read()) as usize) }
}

/// The firmware's device tree, or if that has no hardware, one that is made from ACPI.
fn hardware() -> Result<&'static [u8], String> {
    let address_of = |guid| {
        let find = |tables: &[ConfigTableEntry]| {
            Some(tables.iter().find(|it| it.guid == guid)?.address.expose_provenance())
        };
        system::with_config_table(find).filter(|&address| address != 0)
    };
    // SAFETY: UEFI says that a tree is there.
    let tree = address_of(DEVICE_TREE).map(|address| unsafe { sized(address, u32::from_be_bytes) });
    let board = tree.and_then(|tree| Board::parse(tree).ok());
    match (tree, address_of(ConfigTableEntry::ACPI2_GUID)) {
        (_, Some(root)) if !board.is_some_and(|it| it.has_hardware()) => {
            // SAFETY: UEFI says that the RSDP is there. It has the XSDT's address at 24, and that has
            // the addresses of the other tables after its header.
            let tables = unsafe {
                let xsdt = sized(
                    with_exposed_provenance::<usize>(root + 24).read_unaligned(),
                    u32::from_le_bytes,
                );
                let addresses = xsdt.get(36..).unwrap_or_default().as_chunks().0.iter();
                let addresses = addresses.map(|&it| usize::from_le_bytes(it)).filter(|&it| it != 0);
                Vec::from_iter(addresses.map(|address| sized(address, u32::from_le_bytes)))
            };
            Ok(Tables(&tables).to_tree(board).map_err(|why| why.to_string())?.leak())
        }
        (Some(_), _) if board.is_some_and(|it| it.used_bytes() > MAX_TREE) => {
            Err(format!("UEFI's device tree has over {} KiB", MAX_TREE >> 10))
        }
        (Some(tree), _) => Ok(tree),
        (None, _) => Err("UEFI gives neither a device tree nor ACPI tables".into()),
    }
}

/// Once the boot services have ended, only a UART that the image can drive is left to print on.
fn check_console(board: Board<'static>) -> Result<(), String> {
    let options = Options::parse([layout::built_in_options(), board.bootargs()]).0;
    match options.console.map(Choice::from_option) {
        Some(chosen) => chosen.map(drop).map_err(|why| why.to_string()),
        None if uart::has_registered_driver(&board) => Ok(()),
        None => Choice::from_tree(&board).map(drop).map_err(|why| {
            format!(
                "there is no UART for the log: {why}. Name one with firstlight.console=KIND,ADDRESS"
            )
        }),
    }
}

/// What the loader offers as Linux's initrd, or else the bundle that `flash --to` put beside the image.
fn bundle() -> Result<Option<Range<u64>>, String> {
    let bytes = offered_initrd()?.map_or_else(bundle_file, |bytes| Ok(Some(bytes)))?;
    Ok(bytes.map(|it| it.as_ptr().addr() as u64..it.as_ptr_range().end.addr() as u64))
}

fn offered_initrd() -> Result<Option<&'static [u8]>, String> {
    // A vendor's node of a medium, and the end of the path.
    let path = [&[4, 3, 20, 0][..], &INITRD.to_bytes(), &[0x7f, 0xff, 4, 0]].concat();
    let Ok(mut path) = <&DevicePath>::try_from(&path[..]) else { return Ok(None) };
    let handle = boot::locate_device_path::<LoadFile2>(&mut path);
    let Ok(mut protocol) = handle.and_then(boot::open_protocol_exclusive::<LoadFile2>) else {
        return Ok(None);
    };
    // The crate's own method would load it into our heap, which is too small.
    let raw =
        core::ptr::from_mut(&mut *protocol).cast::<uefi_raw::protocol::media::LoadFile2Protocol>();
    let load = |size: &mut usize, buffer: *mut u8| {
        // SAFETY: `LoadFile2` is transparent, and `buffer` is null or has `size` bytes.
        unsafe {
            ((*raw).load_file)(raw, path.as_ffi_ptr().cast(), false.into(), size, buffer.cast())
        }
    };
    let mut size = 0;
    if load(&mut size, core::ptr::null_mut()) != Status::BUFFER_TOO_SMALL {
        return Ok(None);
    }
    let bytes = allocate(size)?;
    match load(&mut size, bytes.as_mut_ptr()) {
        Status::SUCCESS => Ok(Some(bytes)),
        status => Err(format!("the initrd cannot be loaded: {status}")),
    }
}

fn bundle_file() -> Result<Option<&'static [u8]>, String> {
    let open = || -> Option<RegularFile> {
        let mut root =
            boot::get_image_file_system(boot::image_handle()).ok()?.open_volume().ok()?;
        root.open(cstr16!("firstlight.bundle"), FileMode::Read, FileAttribute::empty())
            .ok()?
            .into_regular_file()
    };
    let Some(mut file) = open() else { return Ok(None) };
    let unreadable =
        |why: uefi::Error| format!("firstlight.bundle cannot be read: {}", why.status());
    let size = file
        .set_position(RegularFile::END_OF_FILE)
        .and_then(|()| file.get_position())
        .map_err(unreadable)?;
    if size == 0 {
        return Ok(None);
    }
    let bytes = allocate(usize::try_from(size).unwrap_or(usize::MAX))?;
    let length = file.set_position(0).and_then(|()| file.read(bytes)).map_err(unreadable)?;
    Ok(bytes.get(..length))
}
