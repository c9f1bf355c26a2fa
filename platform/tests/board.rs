//! Discovery on a tree that `dtc` compiled.

use std::process::Command;
use std::sync::LazyLock;

use firstlight_platform::{Board, Claim, Conduit, Gic, Interrupt, Start, free_pages};
use proptest::prelude::*;

static DTB: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let output = Command::new("dtc").args(["-q", "-O", "dtb", "tests/board.dts"]).output();
    output.expect("dtc, from the package device-tree-compiler").stdout
});

fn board() -> Board<'static> {
    Board::parse(&DTB).unwrap()
}

#[test]
fn the_console_is_found_through_its_alias_and_two_buses() {
    assert_eq!(board().console().unwrap().reg(0), Some(0x1_f010_2000..0x1_f010_2100));
    assert_eq!(board().name(), "Test board");
    assert_eq!(board().bootargs(), "quiet firstlight.full=1");
}

#[test]
fn a_disabled_node_is_passed_over() {
    let uart = board().find(|node| node.is_compatible("test,uart")).unwrap();
    assert_eq!(uart.name(), "serial@2000");
}

#[test]
fn what_the_cpu_or_the_gic_cannot_reach_is_not_guessed() {
    let outside = board().at("/soc/bus/outside").unwrap();
    assert_eq!(outside.reg(0), None);
    assert_eq!(board().interrupt(&outside, 0), None);
}

#[test]
fn interrupts_get_the_gics_numbers() {
    let board = board();
    let expected = Gic::V2 {
        distributor: 0x1_f000_1000..0x1_f000_2000,
        cpu_interface: 0x1_f000_2000..0x1_f000_4000,
    };
    assert_eq!(board.gic(), Some(expected));
    // The tree calls it an edge, as some vendors' do.
    assert_eq!(board.virtual_timer(), Some(Interrupt { id: 27, edge: false }));
    let uart = board.interrupt(&board.console().unwrap(), 0);
    assert_eq!(uart, Some(Interrupt { id: 37, edge: true }));
}

#[test]
fn free_memory_leaves_out_every_page_that_is_someone_elses() {
    let image = 0x2_0000_0800..0x2_0000_1800;
    let expected = [
        0x8000_1000..0x8010_0000,
        0x8020_0000..0x8030_0000,
        0x8030_1000..0x803f_f000,
        0x2_0000_2000..0x2_0010_0000,
    ];
    let claims = [board().claims(), vec![Claim::new(image, "image")]].concat();
    assert_eq!(free_pages(&board().memory(), &claims), expected);
}

#[test]
fn each_core_has_its_way_to_start() {
    let cores = board().cores().into_iter().map(|core| (core.affinity, core.start));
    let expected = [
        (0, None),
        (0x100, Some(Start::Psci(Conduit::Smc))),
        (1 << 32, Some(Start::SpinTable(0x803f_fff8))),
    ];
    assert_eq!(Vec::from_iter(cores), expected);
}

#[test]
fn dma_goes_through_dma_ranges() {
    let uart = board().console().unwrap();
    assert_eq!(
        [0x8000_1234, 0x8040_0000].map(|cpu| uart.dma_address(cpu)),
        [Some(0xc000_1234), None]
    );
}

#[test]
fn a_buffer_has_to_lie_in_one_piece_within_dma_ranges() {
    let uart = board().console().unwrap();
    for (buffer, address) in [
        (0x803f_f000..0x8040_0000, Some(0xc03f_f000)),
        (0x803f_f000..0x8040_0001, None),
        // Both its ends are reached, and its middle is not.
        (0x803f_f000..0x8100_0800, None),
        // Two entries that continue each other, and two that do not.
        (0x8100_0800..0x8100_1800, Some(0xc100_0800)),
        (0x8100_1800..0x8100_2800, None),
    ] {
        assert_eq!(uart.dma_address_of(buffer), address);
    }
    assert_eq!(uart.dma_reach()[..2], [0x8000_0000..0x8040_0000, 0x8100_0000..0x8100_1000]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn a_damaged_tree_is_refused_or_read_without_a_panic(
        damage in prop::collection::vec((0..DTB.len(), any::<u8>()), 1..3)
    ) {
        let mut dtb = DTB.clone();
        for (at, byte) in damage {
            dtb[at] = byte;
        }
        if let Ok(board) = Board::parse(&dtb) {
            let _ = (board.name(), board.bootargs(), board.gic());
            let _ = board.console().map(|uart| (uart.reg(0), board.interrupt(&uart, 0)));
            let _ = board.console().map(|uart| board.clock_hz(&uart));
            let _ = board.early_writes().map(Iterator::count);
            for free in free_pages(&board.memory(), &board.claims()) {
                let apart = |r: &std::ops::Range<u64>| r.is_empty() || r.end <= free.start || free.end <= r.start;
                prop_assert!(board.claims().iter().map(|claim| &claim.range).all(apart));
            }
        }
    }
}
