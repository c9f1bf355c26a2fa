//! The tree that is made from UEFI's memory map and from ACPI. The offsets are those of ACPI 6.5.

use firstlight_platform::uefi::{BadAcpi, Handover, Region, Tables};
use firstlight_platform::{Board, Conduit, Gic, Start, bytes_in, free_pages};
use proptest::prelude::*;

const MIB: u64 = 1 << 20;

/// So many bytes, with little-endian numbers at some offsets. Each has its width.
fn record(length: usize, fields: &[(usize, usize, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; length];
    for &(at, width, value) in fields {
        bytes[at..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
    bytes
}

fn table(signature: &str, mut bytes: Vec<u8>) -> Vec<u8> {
    bytes[..4].copy_from_slice(signature.as_bytes());
    bytes
}

/// Three cores of which one is fused off, two regions of redistributors, two watchdogs and a 16550.
fn server() -> Vec<Vec<u8>> {
    let core =
        |mpidr, flags| record(80, &[(0, 2, 0x500b), (12, 4, flags), (20, 4, 23), (68, 8, mpidr)]);
    let redistributors = |base| record(16, &[(0, 2, 0x100e), (4, 8, base), (12, 4, 0x4_0000)]);
    let watchdog = |base, flags| {
        record(28, &[(0, 3, 0x1c01), (4, 8, base), (12, 8, base + 0x1000), (24, 4, flags)])
    };
    let madt = [
        record(44, &[]),
        core(0x8000_0000, 1),
        core(0x8000_0100, 0),
        core(0x1_8000_0200, 1),
        record(24, &[(0, 2, 0x180c), (8, 8, 0x800_0000), (20, 1, 3)]),
        redistributors(0x810_0000),
        redistributors(0x40_0810_0000),
    ];
    let gtdt = [
        record(104, &[(56, 4, 30), (64, 4, 27), (88, 4, 2), (92, 4, 104)]),
        watchdog(0xa00_0000, 4),
        watchdog(0xb00_0000, 0),
    ];
    vec![
        table("FACP", record(276, &[(129, 2, 1)])),
        table("APIC", madt.concat()),
        table("GTDT", gtdt.concat()),
        table("SPCR", record(80, &[(36, 1, 0x12), (43, 1, 3), (44, 8, 0x900_0000)])),
    ]
}

fn to_tree(tables: &[Vec<u8>]) -> Result<Vec<u8>, BadAcpi> {
    Tables(&Vec::from_iter(tables.iter().map(Vec::as_slice))).to_tree(None)
}

#[test]
fn the_tables_give_the_hardware() {
    let tree = to_tree(&server()).unwrap();
    let board = Board::parse(&tree).unwrap();
    let cores = Vec::from_iter(board.cores().iter().map(|it| (it.affinity, it.start)));
    assert_eq!(cores, [0, 0x1_0000_0200].map(|it| (it, Some(Start::Psci(Conduit::Smc)))));
    let Some(Gic::V3 { distributor, redistributors }) = board.gic() else { panic!("no GICv3") };
    assert_eq!(distributor.start, 0x800_0000);
    assert_eq!(redistributors.regions, [0x810_0000..0x814_0000, 0x40_0810_0000..0x40_0814_0000]);
    let interrupts =
        [board.physical_timer(), board.virtual_timer(), board.pmu_interrupt(0x1_0000_0200)];
    assert_eq!(interrupts.map(|it| it.unwrap().id), [30, 27, 23]);
    let watchdog = board.find(|it| it.is_compatible("arm,sbsa-gwdt")).unwrap();
    assert_eq!([0, 1].map(|at| watchdog.reg(at).unwrap().start), [0xb00_1000, 0xb00_0000]);
    let uart = board.console().unwrap();
    assert!(uart.is_compatible("ns16550a"));
    assert_eq!((uart.reg(0).unwrap().start, uart.number("reg-shift")), (0x900_0000, Some(2)));
}

#[test]
fn a_table_that_is_missing_or_cut_short_is_named() {
    for (index, name) in ["FADT", "MADT", "GTDT"].into_iter().enumerate() {
        let mut tables = server();
        tables[index].truncate(60);
        assert_eq!(to_tree(&tables), Err(BadAcpi::Damaged(name)));
        tables.remove(index);
        assert_eq!(to_tree(&tables), Err(BadAcpi::Missing(name)));
    }
}

#[test]
fn damage_among_the_other_timers_costs_only_the_watchdogs_after_it() {
    let has_watchdog = |damage: fn(&mut Vec<u8>)| {
        let mut tables = server();
        damage(&mut tables[2]);
        let tree = to_tree(&tables).unwrap();
        Board::parse(&tree).unwrap().find(|it| it.is_compatible("arm,sbsa-gwdt")).is_some()
    };
    assert!(has_watchdog(|gtdt| gtdt.extend([0; 4])));
    assert!(!has_watchdog(|gtdt| gtdt[93] = 9) && !has_watchdog(|gtdt| gtdt.truncate(150)));
}

#[test]
fn only_memory_that_is_free_after_the_boot_services_is_free() {
    const WRITE_BACK: u64 = 8;
    // A MiB of each type, and then conventional memory that is for the runtime, special, or not cached.
    let others = [WRITE_BACK | 1 << 63, WRITE_BACK | 1 << 18, 1].map(|attributes| (7, attributes));
    let kinds = (0..16).map(|kind| (kind, WRITE_BACK)).chain(others).zip(0..);
    let memory = Vec::from_iter(kinds.map(|((kind, attributes), at)| Region {
        range: at * MIB..(at + 1) * MIB,
        kind,
        attributes,
    }));
    let hardware = to_tree(&server()).unwrap();
    let handover = Handover { memory: &memory, command_line: "firstlight.quick=1", initrd: None };
    let tree = Board::parse(&hardware).unwrap().with_uefi(&handover);
    let board = Board::parse(&tree).unwrap();
    assert_eq!(free_pages(&board.memory(), &board.claims()), [MIB..5 * MIB, 7 * MIB..8 * MIB]);
    assert_eq!(bytes_in(&board.memory()), 14 * MIB);
    assert_eq!(board.faulty_memory(), std::slice::from_ref(&(8 * MIB..9 * MIB)));
    assert_eq!((board.bootargs(), board.cores().len()), ("firstlight.quick=1", 2));
}

proptest! {
    #[test]
    fn damaged_tables_give_a_tree_or_an_error(
        changes in prop::collection::vec((0..4_usize, 4..340_usize, any::<u8>()), 1..8),
        cut in (0..4_usize, 0..700_usize),
    ) {
        let mut tables = server();
        for (table, at, byte) in changes {
            tables[table].get_mut(at).into_iter().for_each(|old| *old = byte);
        }
        tables[cut.0].truncate(cut.1);
        if let Ok(tree) = to_tree(&tables) {
            let board = Board::parse(&tree).unwrap();
            let _ = (board.gic(), board.console());
            prop_assert!(!board.cores().is_empty());
        }
    }
}
