//! Fault specs, and the table of them in `docs/faults.md`. `UPDATE_MANUAL=1 cargo test` rewrites that.

use firstlight_emulator::Config;
use firstlight_emulator::faults::{CATALOGUE, Defect, Fault};
use proptest::prelude::*;

#[test]
fn the_manual_lists_the_catalogue() {
    const START: &str = "| Kind | Parameters | What is broken |\n|---|---|---|\n";
    let row = |kind: &firstlight_emulator::faults::Kind| {
        let parameters = kind
            .parameters
            .iter()
            .map(|p| format!("`{}={}` ({})", p.name, p.values.show(p.default), p.values));
        format!(
            "| `{}` | {} | {} |\n",
            kind.name,
            Vec::from_iter(parameters).join(", "),
            kind.meaning
        )
    };
    let manual = std::fs::read_to_string("../docs/faults.md").unwrap();
    let fresh =
        [manual.split_once(START).unwrap().0, START, &String::from_iter(CATALOGUE.iter().map(row))]
            .concat();
    match std::env::var_os("UPDATE_MANUAL") {
        Some(_) => std::fs::write("../docs/faults.md", fresh).unwrap(),
        None => {
            assert!(
                fresh == manual,
                "docs/faults.md is out of date: run UPDATE_MANUAL=1 cargo test"
            )
        }
    }
}

#[test]
fn a_spec_takes_names_hexadecimal_and_defaults() {
    assert_eq!(
        "power.rail_low:rail=vdd_pll".parse::<Fault>().unwrap(),
        Fault { defect: Defect::RailLow { rail: 1, per_mille: 120 }, chance: 100 }
    );
    assert_eq!(
        "npu.mac_stuck:col=0xf,chance=30,row=1".parse::<Fault>().unwrap(),
        Fault { defect: Defect::MacStuck { row: 1, col: 15 }, chance: 30 }
    );
}

#[test]
fn a_percentage_takes_one_decimal() {
    let parse = |text| format!("clock.reference_fast:percent={text}").parse::<Fault>();
    for (text, per_mille) in [("0.6", 6), ("25", 250), ("0x10", 160), ("50.0", 500)] {
        assert_eq!(parse(text).unwrap().defect, Defect::ReferenceFast { per_mille });
    }
    for text in ["0", "0.05", "50.1", "1.", "-0.6", "18446744073709551615"] {
        assert!(parse(text).unwrap_err().to_string().contains("takes 0.1 to 50,"), "{text}");
    }
}

#[test]
fn a_drawn_fault_is_one_that_a_spec_can_give() {
    let mut random = fastrand::Rng::with_seed(1);
    for kind in CATALOGUE.iter().filter(|kind| !kind.is_blind()).cycle().take(3000) {
        let fault = kind.draw(&mut random);
        assert_eq!(fault.to_string().parse::<Fault>().unwrap(), fault);
    }
}

#[test]
fn a_fault_outside_the_npu_is_refused() {
    for (inside, outside) in [
        ("mac_stuck:row=7,col=7", "mac_stuck:row=8,col=7"),
        ("mac_stuck:row=0,col=7", "mac_stuck:row=0,col=8"),
        ("sram_stuck:offset=0x1ffff", "sram_stuck:offset=0x20000"),
        ("iccm_stuck:offset=0x1fff", "iccm_stuck:offset=0x2000"),
    ] {
        let is_made = |spec| {
            let config = format!("npu=small,iccm=8K fault=npu.{spec}").parse().unwrap();
            firstlight_emulator::Soc::new(config).is_ok()
        };
        assert!(is_made(inside) && !is_made(outside), "{outside}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn a_spec_is_refused_or_reaches_the_model_unchanged(
        kind in 0..CATALOGUE.len(),
        settings in "(:((bit|value|rail|offset|percent|row|chance|x)=?(0x)?[0-9]{0,3},?){0,2})?",
    ) {
        if let Ok(fault) = format!("{}{settings}", CATALOGUE[kind].name).parse() {
            let config = Config { seed: 3, jitter: 4, coherent: kind % 2 == 0, faults: vec![fault], extensions: vec!["a b,%.so".into()], ..Config::default() };
            prop_assert_eq!(&config.to_string().parse::<Config>().unwrap(), &config);
            let loadable = Config { extensions: vec![], ..config };
            prop_assert!(firstlight_emulator::Soc::new(loadable).is_ok());
        }
    }
}
