//! Which UART a device tree, its `bootargs` or the option leads to.

use std::io::Write;
use std::process::{Command, Stdio};

use firstlight_platform::Board;
use firstlight_uarts::{Choice, PI_5_HEADER, likely_consoles};
use proptest::prelude::*;

const UARTS: &str = r#"
    a: serial@1000 { compatible = "ns16550a"; reg = <0 0x1000 0 0x100>; };
    b: serial@2000 { compatible = "ns16550a"; reg = <0 0x2000 0 0x100>; };
    c: serial@3000 { compatible = "arm,pl011"; reg = <0 0x3000 0 0x100>; };
    d: serial@4000 { compatible = "ns16550a"; reg = <0 0x4000 0 0x100>; status = "disabled"; };
    screen: display@5000 { compatible = "simple-framebuffer"; };
    odd: serial@6000 { compatible = "test,uart"; reg = <0 0x6000 0 0x100>; };"#;
const ALIASES: &str = "aliases { serial0 = &a; serial1 = &b; serial2 = &c; serial3 = &d; };";
const BLUETOOTH: &str = r#"serial@1000 { bluetooth { compatible = "test,radio"; }; };"#;

/// A tree with [`UARTS`], and each of `parts` added to its root.
fn tree(parts: &[&str]) -> Vec<u8> {
    let mut dtc = Command::new("dtc");
    let dtc = dtc.args(["-q", "-O", "dtb"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut dtc = dtc.spawn().expect("dtc, from the package device-tree-compiler");
    let parts = parts.join("}; / {");
    let source = format!(
        "/dts-v1/; / {{ #address-cells = <2>; #size-cells = <2>; {UARTS} }}; / {{ {parts} }};"
    );
    dtc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    dtc.wait_with_output().unwrap().stdout
}

fn console(parts: &[&str]) -> String {
    let dtb = tree(parts);
    let choice = Choice::from_tree(&Board::parse(&dtb).unwrap());
    choice.map_or_else(|why| why.to_string(), |uart| uart.to_string())
}

fn chosen(property: &str, value: &str) -> String {
    format!("chosen {{ {property} = {value:?}; }};")
}

#[test]
fn a_stdout_path_that_names_no_uart_gives_way_to_the_aliases() {
    for path in ["/gone", "serial9:115200n8", "/display@5000", ""] {
        let path = chosen("stdout-path", path);
        assert_eq!(console(&[ALIASES, &path]), "uart8250 at 0x1000");
        assert_eq!(console(&[ALIASES, &path, "aliases { console = &c; };"]), "pl011 at 0x3000");
    }
    assert!(console(&[&chosen("stdout-path", "/gone")]).contains("'/gone', which is not in"));
    assert!(console(&[&chosen("stdout-path", "/display")]).contains("is a screen"));
    // The cable is on that UART, and serial0 may have no clock.
    assert!(console(&[ALIASES, &chosen("stdout-path", "/serial@6000")]).contains("has no driver"));
}

#[test]
fn a_serial0_with_a_device_on_it_is_no_console() {
    assert!(console(&[ALIASES, BLUETOOTH]).contains("wired to its device 'bluetooth'"));
    assert!(console(&[ALIASES, "serial@1000 { gnss { }; };"]).contains("'gnss'"));
    let off = r#"serial@1000 { bluetooth { status = "disabled"; }; };"#;
    assert_eq!(console(&[ALIASES, BLUETOOTH, off]), "uart8250 at 0x1000");
}

#[test]
fn allwinners_own_trees_give_their_16550_no_layout() {
    for name in ["sun50i-uart", "sun55i-uart", "uart-v100"] {
        let uart = format!(r#"serial@2000 {{ compatible = "allwinner,{name}"; }};"#);
        for named in [chosen("stdout-path", "serial1"), chosen("bootargs", "console=ttyAS1,115200")]
        {
            assert_eq!(console(&[ALIASES, BLUETOOTH, &uart, &named]), "sunxi-uart at 0x2000");
        }
    }
}

#[test]
fn rockchips_debugger_names_a_disabled_uart() {
    let debugger = |id: &str, status: &str| {
        format!(
            r#"fiq-debugger {{ compatible = "rockchip,fiq-debugger"; rockchip,serial-id = <{id}>; status = "{status}"; }};"#
        )
    };
    assert_eq!(console(&[ALIASES, &debugger("3", "okay")]), "uart8250 at 0x4000");
    assert_eq!(console(&[ALIASES, &debugger("3", "disabled")]), "uart8250 at 0x1000");
    assert!(console(&[ALIASES, &debugger("0xffffffff", "okay")]).contains("names no UART"));
    let named = chosen("stdout-path", "serial2");
    assert_eq!(console(&[ALIASES, &debugger("3", "okay"), &named]), "pl011 at 0x3000");
}

#[test]
fn bootargs_name_the_uart_where_the_nodes_do_not() {
    for (bootargs, expected) in [
        ("console=ttyS1,115200n8 console=tty0", Some("uart8250 at 0x2000")),
        ("console=ttyS1 console=\"ttyAMA2\"", Some("pl011 at 0x3000")),
        ("earlycon=aml-uart,0x7000 console=ttyS1", Some("meson at 0x7000")),
        ("earlycon earlycon=efifb console=uart,mmio,0x8000,9600", Some("uart8250 at 0x8000")),
        // One with a device on it, a disabled one, one of another driver, and one that is not there.
        ("console=ttyS0 console=ttyS3 console=ttyS2 console=ttyAMA0 console=ttyS4", None),
        ("xconsole=ttyS1 -- console=ttyS1", None),
    ] {
        let found = console(&[ALIASES, BLUETOOTH, &chosen("bootargs", bootargs)]);
        assert_eq!(found.contains(" at 0x").then_some(&*found), expected, "{bootargs}");
    }
    assert_eq!(console(&[ALIASES, &chosen("bootargs", "console=ttyS1")]), "uart8250 at 0x1000");
    assert_eq!(console(&[&chosen("bootargs", "console=ttyS1")]), "uart8250 at 0x2000");
    assert_eq!(console(&[&chosen("bootargs", "console=ttyAMA0")]), "pl011 at 0x3000");
}

#[test]
fn the_rp1s_uart_is_where_the_firmware_left_it() {
    let pcie = r#"pcie { #address-cells = <3>; #size-cells = <2>;
        ranges = <0x2000000 0 0 0x1f 0 0 0xfffffffc>;
        rp1 { #address-cells = <2>; #size-cells = <2>;
            ranges = <0xc0 0x40000000 0x2000000 0 0 0 0x410000>;
            serial@30000 { compatible = "arm,pl011-axi"; reg = <0xc0 0x40030000 0 0x100>; };
        }; };"#;
    let header = Choice::from_option(PI_5_HEADER).unwrap().to_string();
    assert_eq!(console(&[pcie, &chosen("stdout-path", "/pcie/rp1/serial")]), header);
    let on_chip = r#"uart { compatible = "arm,pl011-axi"; reg = <0 0x40030000 0 0x100>; };"#;
    assert_eq!(console(&[on_chip, &chosen("stdout-path", "/uart")]), "pl011 at 0x40030000");
}

#[test]
fn the_likely_consoles_are_ranked_and_their_options_name_them() {
    let likely = |parts: &[&str]| {
        let dtb = tree(parts);
        let likely = likely_consoles(&Board::parse(&dtb).unwrap());
        assert!(likely.iter().all(|uart| Choice::from_option(&uart.option).is_ok()));
        Vec::from_iter(likely.iter().map(ToString::to_string))
    };
    let more = r#"serial@2000 { uart-has-rtscts; reg-shift = <2>; reg-io-width = <4>; };
        serial@7000 { compatible = "ns16550a"; reg = <0 0x7000 0 0x100>; reg-shift = <2>; };
        serial@8000 { compatible = "qcom,geni-debug-uart"; reg = <0 0x8000 0 0x100>; status = "disabled"; };"#;
    assert_eq!(
        likely(&[BLUETOOTH, more]),
        [
            "--console qcom_geni,0x8000 (serial@8000, which the tree disables)",
            "--console pl011,0x3000 (serial@3000)",
            "--console tegra,0x7000 (serial@7000)",
            "--console uart8250,mmio32,0x2000 (serial@2000)",
        ]
    );
    let gone = "/delete-node/ serial@2000; /delete-node/ serial@3000;";
    assert_eq!(
        likely(&[BLUETOOTH, gone]),
        ["--console uart8250,0x4000 (serial@4000, which the tree disables)"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn no_tty_leads_to_a_uart_that_is_disabled_or_in_use(
        bootargs in "((console|earlycon)=\"?tty(S|AMA|)([0-4]|[0-9]{0,12})(,.{0,1}[0-9n]{0,4})? ){1,10}",
    ) {
        let bytes = Vec::from_iter(bootargs.bytes().map(|byte| format!("{byte:02x}"))).join(" ");
        let found = console(&[ALIASES, BLUETOOTH, &format!("chosen {{ bootargs = [{bytes} 00]; }};")]);
        prop_assert!(!found.contains("0x1000") && !found.contains("0x4000"), "{found}");
    }
}
