//! The UART that Linux's command line names, for a tree that names none.

use firstlight_platform::{Board, Device};

use super::{Choice, lookup};

/// Linux takes no more `console=` parameters than this.
const MAX_CONSOLES: usize = 8;

/// What Linux calls the ports of each family, by the family's first name.
const TTYS: &[(&str, &[&str])] = &[
    // Amlogic's own kernels use this one too.
    ("ttyS", &["uart8250", "omap8250", "tegra", "mtk8250", "bcm2835aux", "sunxi-uart", "meson"]),
    ("ttyAMA", &["pl011", "sbsa"]),
    ("ttyAML", &["meson"]),
    ("ttyAS", &["sunxi-uart"]),
    ("ttyLP", &["lpuart32", "lpuart32_ls", "lpuart32_be"]),
    ("ttyMSM", &["msm_serial_dm", "qcom_geni"]),
    ("ttyMV", &["ar3700_uart", "ar3700_uart_ext"]),
    ("ttyPS", &["cdns"]),
    ("ttySAC", &["exynos4210", "gs101"]),
    ("ttySC", &["scif", "hscif", "scif_rz"]),
    ("ttymxc", &["ec_imx6q"]),
];

/// The UART of `earlycon=`, which has to work as the loader left it. Otherwise that of the last
/// `console=` that names one.
pub(crate) fn console(board: &Board<'_>) -> Option<Choice> {
    let values = |key: &'static str| {
        // Those after `--` are not the kernel's.
        let words = board.bootargs().split_ascii_whitespace().take_while(|&word| word != "--");
        let values = words.filter_map(move |word| word.trim_start_matches('"').strip_prefix(key));
        values.map(|value| value.trim_matches('"')).take(MAX_CONSOLES)
    };
    let by_address = |value| Choice::from_option(value).ok().map(|uart| uart.on(board));
    let by_either = |value| by_address(value).or_else(|| by_tty(board, value));
    values("earlycon=")
        .find_map(by_address)
        .or_else(|| values("console=").filter_map(by_either).last())
}

/// The UART that a value such as `ttyS2,115200n8` stands for.
fn by_tty(board: &Board<'_>, value: &str) -> Option<Choice> {
    let name = value.split(',').next()?;
    let (driver, number) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let (number, &(_, kinds)) =
        (number.parse().ok()?, TTYS.iter().find(|(tty, _)| *tty == driver)?);
    let is_of_driver = |node: &Device<'_>| {
        lookup::of_node(node).is_some_and(|family| kinds.contains(&family.names[0]))
    };
    // Without aliases, a driver counts its ports in the tree's order.
    let in_order = || {
        let mut numbers = 0..;
        board.find_map(|node| {
            (is_of_driver(node) && numbers.next() == Some(number)).then(|| node.clone())
        })
    };
    let node = board.serial(number).or_else(|| board.serial(0).is_none().then(in_order)?)?;
    (is_of_driver(&node) && node.is_enabled() && node.wired_device().is_none())
        .then(|| Choice::from_node(&node).ok())?
}
