//! Each driver on plain memory. The offsets and bits here are written out from the reference
//! drivers that `docs/consoles.md` names, apart from the drivers' own tables.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use firstlight_uarts::{Choice, Console, FAMILIES, NoRate, Rate};
use proptest::prelude::*;

/// Words of the register block, as offset and value.
type Words = &'static [(usize, u32)];

struct Case {
    option: &'static str,
    /// All that enabling writes.
    enables: Words,
    /// The status with a full FIFO, with room but still sending, and with nothing left to send.
    full: Words,
    sending: Words,
    idle: Words,
    /// All that sending the byte 0x41 writes.
    sends: Words,
    /// The byte 0x5a has come in.
    received: Words,
}

#[rustfmt::skip]
const CASES: &[Case] = &[
    Case { option: "pl011", enables: &[(0x30, 0x301)], full: &[(0x18, 0x38)], sending: &[(0x18, 0x18)], idle: &[(0x18, 0x90)], sends: &[(0, 0x41)], received: &[(0x18, 0x80), (0, 0x5a)] },
    Case { option: "sbsa", enables: &[], full: &[(0x18, 0x38)], sending: &[(0x18, 0x18)], idle: &[(0x18, 0x90)], sends: &[(0, 0x41)], received: &[(0x18, 0x80), (0, 0x5a)] },
    Case { option: "uart8250", enables: &[], full: &[], sending: &[(4, 0x2000)], idle: &[(4, 0x6000)], sends: &[(0, 0x41)], received: &[(4, 0x100), (0, 0x5a)] },
    Case { option: "uart8250,mmio16", enables: &[], full: &[], sending: &[(8, 0x20_0000)], idle: &[(8, 0x60_0000)], sends: &[(0, 0x41)], received: &[(8, 0x1_0000), (0, 0x5a)] },
    Case { option: "omap8250", enables: &[], full: &[], sending: &[(0x14, 0x20)], idle: &[(0x14, 0x60)], sends: &[(0, 0x41)], received: &[(0x14, 1), (0, 0x5a)] },
    Case { option: "tegra", enables: &[], full: &[], sending: &[(0x14, 0x20)], idle: &[(0x14, 0x60)], sends: &[(0, 0x41)], received: &[(0x14, 1), (0, 0x5a)] },
    Case { option: "mtk8250", enables: &[], full: &[], sending: &[(0x14, 0x20)], idle: &[(0x14, 0x60)], sends: &[(0, 0x41)], received: &[(0x14, 1), (0, 0x5a)] },
    Case { option: "sunxi-uart", enables: &[], full: &[], sending: &[(0x14, 0x20)], idle: &[(0x14, 0x60)], sends: &[(0, 0x41)], received: &[(0x14, 1), (0, 0x5a)] },
    Case { option: "bcm2835aux", enables: &[(0x20, 3)], full: &[], sending: &[(0x14, 0x20)], idle: &[(0x14, 0x60)], sends: &[(0, 0x41)], received: &[(0x14, 1), (0, 0x5a)] },
    Case { option: "cdns", enables: &[(0, 0x14)], full: &[(0x2c, 0x812)], sending: &[(0x2c, 0x80a)], idle: &[(0x2c, 0xa)], sends: &[(0x30, 0x41)], received: &[(0x2c, 8), (0x30, 0x5a)] },
    Case { option: "ec_imx6q", enables: &[(0x80, 1), (0x84, 7)], full: &[(0xb4, 0x10)], sending: &[], idle: &[(0x98, 8)], sends: &[(0x40, 0x41)], received: &[(0x98, 1), (0, 0x805a)] },
    Case { option: "lpuart32", enables: &[(0x18, 0xc_0000)], full: &[], sending: &[(0x14, 0x80_0000)], idle: &[(0x14, 0xc0_0000)], sends: &[(0x1c, 0x41)], received: &[(0x14, 0x20_0000), (0x1c, 0x5a)] },
    Case { option: "lpuart32_ls", enables: &[(8, 0xc_0000)], full: &[], sending: &[(4, 0x80_0000)], idle: &[(4, 0xc0_0000)], sends: &[(0xc, 0x41)], received: &[(4, 0x20_0000), (0xc, 0x5a)] },
    Case { option: "lpuart32_be", enables: &[(8, 0xc00)], full: &[], sending: &[(4, 0x8000)], idle: &[(4, 0xc000)], sends: &[(0xc, 0x4100_0000)], received: &[(4, 0x2000), (0xc, 0x5a00_0000)] },
    Case { option: "scif", enables: &[(8, 0x30)], full: &[], sending: &[(0x10, 0x20)], idle: &[(0x10, 0x60)], sends: &[(0xc, 0x41), (0x10, 0x9f)], received: &[(0x1c, 1), (0x14, 0x5a)] },
    Case { option: "hscif", enables: &[(8, 0x30)], full: &[], sending: &[(0x10, 0x20)], idle: &[(0x10, 0x60)], sends: &[(0xc, 0x41), (0x10, 0x9f)], received: &[(0x1c, 0x80), (0x14, 0x5a)] },
    Case { option: "scif_rz", enables: &[(4, 0x30)], full: &[], sending: &[(8, 0x20)], idle: &[(8, 0x60)], sends: &[(4, 0x41_0000), (8, 0x9f)], received: &[(0xc, 0x1_0000), (8, 0x5a_0000)] },
    Case { option: "ar3700_uart", enables: &[], full: &[(0xc, 0x800)], sending: &[(0xc, 0x2000)], idle: &[(0xc, 0x2040)], sends: &[(4, 0x41)], received: &[(0xc, 0x10), (0, 0x5a)] },
    Case { option: "ar3700_uart_ext", enables: &[], full: &[(0xc, 0x800)], sending: &[(0xc, 0x2000)], idle: &[(0xc, 0x2040)], sends: &[(0x1c, 0x41)], received: &[(0xc, 0x4000), (0x18, 0x5a)] },
    Case { option: "exynos4210", enables: &[(4, 5)], full: &[(8, 1), (0x18, 1 << 24)], sending: &[(8, 1)], idle: &[(8, 1), (0x10, 6)], sends: &[(0x20, 0x41)], received: &[(8, 1), (0x18, 0x100), (0x24, 0x5a)] },
    Case { option: "gs101", enables: &[(4, 5)], full: &[], sending: &[(0x10, 2)], idle: &[(0x10, 6)], sends: &[(0x20, 0x41)], received: &[(0x10, 1), (0x24, 0x5a)] },
    Case { option: "meson", enables: &[(8, 0x3000)], full: &[(0xc, 0x230_0000)], sending: &[(0xc, 0x250_0000)], idle: &[(0xc, 0x50_0000)], sends: &[(0, 0x41)], received: &[(0xc, 0x40_0000), (4, 0x5a)] },
    Case { option: "msm_serial_dm", enables: &[(0x34, 0xff_ffff), (0xa8, 5)], full: &[], sending: &[], idle: &[(0xa4, 8)], sends: &[(0x40, 1), (0xa8, 0x300), (0x100, 0x41)], received: &[(0x50, 0x80), (0x140, 0x5a)] },
    Case { option: "qcom_geni", enables: &[(0x25c, 2), (0x260, 0xf), (0x284, 0xf), (0x630, 1 << 27)], full: &[(0x40, 1)], sending: &[(0x40, 1)], idle: &[], sends: &[(0x270, 1), (0x600, 1 << 27), (0x700, 0x41)], received: &[(0x804, 1), (0x780, 0x5a)] },
];

struct Fake(&'static [AtomicU32]);

impl Fake {
    fn open(option: &str) -> (Self, Box<dyn Console>) {
        Self::open_with(option, &[])
    }

    /// Opens one that a loader has left with these words.
    fn open_with(option: &str, left: Words) -> (Self, Box<dyn Console>) {
        let words = Vec::from_iter((0..0x400).map(|_| AtomicU32::new(0))).leak();
        Self(words).replace(left);
        let choice = Choice::from_option(&format!("{option},0x1000")).unwrap();
        // SAFETY: the words are leaked, and may be changed through a shared reference.
        (Self(words), unsafe {
            (choice.family.open)(words.as_ptr().expose_provenance(), choice.layout)
        })
    }

    /// Makes these the only words that are not 0, and returns those that were not 0 before.
    fn replace(&self, words: Words) -> Vec<(usize, u32)> {
        let before =
            (0..).step_by(4).zip(self.0).map(|(offset, word)| (offset, word.swap(0, Relaxed)));
        let before = before.filter(|&(_, value)| value != 0).collect();
        words.iter().for_each(|&(offset, value)| self.0[offset / 4].store(value, Relaxed));
        before
    }
}

#[test]
fn each_driver_uses_the_registers_that_its_reference_does() {
    for case in CASES {
        let ((fake, uart), name) = (Fake::open(case.option), case.option);
        assert_eq!(fake.replace(case.full), case.enables, "{name}");
        assert!(!uart.has_room() && !uart.is_idle(), "{name}");
        fake.replace(case.sending);
        assert!(uart.has_room() == (case.sending != case.full) && !uart.is_idle(), "{name}");
        fake.replace(case.idle);
        assert!(uart.has_room() && uart.is_idle() && uart.receive().is_none(), "{name}");
        fake.replace(&[]);
        uart.send(0x41);
        assert_eq!(fake.replace(case.received), case.sends, "{name}");
        assert_eq!(uart.receive(), Some(0x5a), "{name}");
    }
    for family in FAMILIES.iter().copied().flatten() {
        assert!(CASES.iter().any(|case| case.option == family.names[0]), "{family:?}");
    }
}

#[test]
fn a_16550_is_written_with_the_width_that_it_was_given() {
    for (option, after) in
        [("uart,mmio", 0xffff_ff41), ("uart,mmio16", 0xffff_0041), ("uart,mmio32", 0x41)]
    {
        let (fake, uart) = Fake::open(option);
        fake.replace(&[(0, !0)]);
        uart.send(0x41);
        assert_eq!(fake.replace(&[]), [(0, after)]);
    }
}

#[test]
fn a_rate_is_set_as_the_reference_does_it() {
    #[rustfmt::skip]
    let cases: [(_, _, _, Words); 3] = [
        // The example in the PL011's manual: 1 and 5 sixty-fourths.
        ("pl011", 4_000_000, 230_400, &[(0x24, 1), (0x28, 5), (0x2c, 0x70), (0x30, 0x301)]),
        // 312.5 rounds to 0x139.
        ("uart8250,mmio32", 48_000_000, 9600, &[(0, 0x39), (4, 1), (8, 7), (0xc, 3)]),
        // 124 times 7 cycles for a bit.
        ("cdns", 100_000_000, 115_200, &[(0, 0x17), (4, 0x20), (0x18, 124), (0x34, 6)]),
    ];
    for (option, clock, baud, expected) in cases {
        let (fake, uart) = Fake::open(option);
        uart.set_rate(Rate::new(clock, baud).unwrap()).unwrap();
        assert_eq!(fake.replace(&[]), expected, "{option}");
        let too_fast = Rate::new(clock, clock / 3).unwrap();
        assert_eq!(uart.set_rate(too_fast), Err(NoRate::Unreachable(too_fast)), "{option}");
        assert_eq!(fake.replace(&[]), [], "{option}");
    }
    assert_eq!(
        Fake::open("sbsa").1.set_rate(Rate::new(24_000_000, 9600).unwrap()),
        Err(NoRate::Driver)
    );
}

#[test]
fn tis_mode_is_set_only_if_it_is_off() {
    assert_eq!(Fake::open_with("omap8250", &[(0x20, 7)]).0.replace(&[]), []);
    assert_eq!(Fake::open_with("omap8250", &[(0x20, 3)]).0.replace(&[]), [(0x20, 3)]);
    let (tegra, uart) = Fake::open_with("tegra", &[(0x20, 7)]);
    uart.set_rate(Rate::new(48_000_000, 115_200).unwrap()).unwrap();
    assert!(tegra.replace(&[]).contains(&(0x20, 7)));
}

#[test]
fn a_serial_engine_that_runs_i2c_is_not_written() {
    let (fake, uart) = Fake::open_with("qcom_geni", &[(0x68, 0x300)]);
    uart.send(0x41);
    assert_eq!(fake.replace(&[]), [(0x68, 0x300)]);
}

#[test]
fn a_packed_word_gives_its_four_bytes_in_order() {
    let (fake, uart) = Fake::open("msm_serial_dm");
    fake.replace(&[(0xa4, 1), (0x140, 0x706c_6568)]);
    let first = uart.receive();
    fake.replace(&[]);
    assert_eq!(
        Vec::from_iter(first.into_iter().chain(std::iter::from_fn(|| uart.receive()))),
        b"help"
    );
}

#[test]
fn the_option_takes_what_earlycon_does() {
    let shown = |text| Choice::from_option(text).map(|choice| choice.to_string()).ok();
    let rockchip = shown("uart8250,mmio32,0xff1a0000,1500000n8");
    assert_eq!(rockchip.unwrap(), "uart8250 at 0xff1a0000, reg-shift 2, reg-io-width 4");
    for (option, expected) in [
        ("lpuart32,0x5a060000,115200", "lpuart32 at 0x5a060000"),
        ("lpuart32,mmio32,0x5a060000", "lpuart32 at 0x5a060000"),
        ("lpuart32,mmio32,0x44380010", "lpuart32_ls at 0x44380010"),
        ("lpuart32,mmio32be,0x2950000", "lpuart32_be at 0x2950000"),
        ("mtk8250,mmio32native,0x1000", "mtk8250 at 0x1000"),
    ] {
        assert_eq!(shown(option).unwrap(), expected);
    }
    for bad in [
        "exynos4210,0x1001",
        "uart,mmio32be,0x1000",
        "pl011",
        "pl012,0x1000",
        "pl011,0",
        "pl011,mmio,0x1001",
        "uart,io,0x3f8",
        "pl011,0x1000,a b",
    ] {
        assert_eq!(shown(bad), None, "{bad}");
    }
}

proptest! {
    #[test]
    fn a_divisor_is_within_3_percent_or_refused(clock in 1_u32.., baud in prop_oneof![1_u32.., 50_u32..4_000_000]) {
        let exact = f64::from(clock) / 16.0 / f64::from(baud);
        match Rate::new(clock, baud).unwrap().divisor(16, 1..=0xffff) {
            Ok(divisor) => prop_assert!((f64::from(divisor) / exact - 1.0).abs() <= 0.030_001),
            Err(_) => prop_assert!(!(17.0..65_535.0).contains(&exact)),
        }
    }

    #[test]
    fn an_option_that_parses_names_an_aligned_address(text in "(pl011|uart|mtk8250)(,mmio(16|32)?)?,(0x)?[0-9f]{1,17}(,.{0,3})?") {
        if let Ok(Choice { address, layout, .. }) = Choice::from_option(&text) {
            prop_assert!(address != 0 && address < 1 << 48 && address % u64::from(layout.width) == 0);
        }
    }
}
