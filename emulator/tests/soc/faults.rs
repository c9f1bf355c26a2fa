//! Fault specs, and the table of them in `docs/soc.md`. `UPDATE_MANUAL=1 cargo test` rewrites that.

use firstlight_emulator::Config;
use firstlight_emulator::faults::{CATALOGUE, Fault};
use proptest::prelude::*;

#[test]
fn the_manual_lists_the_catalogue() {
    const START: &str = "| Kind | Parameters | What is broken |\n|---|---|---|\n";
    let row = |kind: &firstlight_emulator::faults::Kind| {
        let parameters =
            kind.parameters.iter().map(|p| format!("`{}={}` ({})", p.name, p.default, p.values));
        format!(
            "| `{}` | {} | {} |\n",
            kind.name,
            Vec::from_iter(parameters).join(", "),
            kind.meaning
        )
    };
    let manual = std::fs::read_to_string("../docs/soc.md").unwrap();
    let fresh =
        [manual.split_once(START).unwrap().0, START, &String::from_iter(CATALOGUE.iter().map(row))]
            .concat();
    match std::env::var_os("UPDATE_MANUAL") {
        Some(_) => std::fs::write("../docs/soc.md", fresh).unwrap(),
        None => {
            assert!(fresh == manual, "docs/soc.md is out of date: run UPDATE_MANUAL=1 cargo test")
        }
    }
}

#[test]
fn a_spec_takes_names_hexadecimal_and_defaults() {
    assert_eq!(
        "power.rail_low:rail=vdd_pll".parse::<Fault>().unwrap(),
        Fault::RailLow { rail: 1, percent: 12 }
    );
    assert_eq!(
        "npu.mac_stuck:col=0xf,row=1".parse::<Fault>().unwrap(),
        Fault::MacStuck { row: 1, col: 15 }
    );
}

proptest! {
    #![proptest_config(crate::bench::seeded(500))]

    #[test]
    fn a_spec_is_refused_or_reaches_the_model_unchanged(
        kind in 0..CATALOGUE.len(),
        settings in "(:((bit|value|rail|offset|percent|row|x)=?(0x)?[0-9]{0,3},?){0,2})?",
    ) {
        if let Ok(fault) = format!("{}{settings}", CATALOGUE[kind].name).parse() {
            let config = Config { seed: 3, jitter: 4, faults: vec![fault], trace: None };
            prop_assert_eq!(&config.to_string().parse::<Config>().unwrap(), &config);
            prop_assert!(firstlight_emulator::Soc::new(config).is_ok());
        }
    }
}
