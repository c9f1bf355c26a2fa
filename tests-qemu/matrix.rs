//! `firstlight faults`: the list, and a quick sample of the detection matrix.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Ran, assert_has, call, run};

/// `faults run`, with its JSON and its page.
fn matrix(arguments: &str) -> (Ran, Value, String) {
    let folder = tempfile::tempdir().unwrap();
    let [json, html] = ["json", "html"].map(|name| folder.path().join(name));
    let ran = call(&format!(
        "faults run {arguments} --json '{}' --html '{}'",
        json.display(),
        html.display()
    ));
    let [json, html] = [json, html].map(|path| fs::read_to_string(path).unwrap());
    (ran, serde_json::from_str(&json).unwrap(), html)
}

#[test]
fn the_list_has_each_parameter_s_range_and_every_default_is_accepted() {
    assert_has(&call("faults").exits(0).stdout, "    bit=13                 0 to 63\n");
    let list: Value = serde_json::from_str(&call("faults --json").exits(0).stdout).unwrap();
    let kinds = list["kinds"].as_array().unwrap();
    let stuck = kinds.iter().find(|kind| kind["name"] == "ddr.addr_stuck").unwrap();
    assert_eq!(
        stuck["parameters"][0],
        json!({ "name": "bit", "default": 17, "min": 3, "max": 27 })
    );
    let flags = kinds.iter().map(|kind| {
        let settings = kind["parameters"]
            .as_array()
            .unwrap()
            .iter()
            .map(|p| format!("{}={}", p["name"], p["default"]));
        format!(" --fault {}:{}", kind["name"], Vec::from_iter(settings).join(","))
    });
    assert!(kinds.len() >= 100);
    let (of_rk3588, ours): (Vec<_>, Vec<_>) = flags.partition(|flag| flag.contains("rk3588."));
    call(&format!("run --dry-run{}", ours.concat())).exits(0);
    call(&format!("run --dry-run --machine rk3588{}", of_rk3588.concat())).exits(0);
}

#[test]
fn a_sample_is_named_and_each_row_can_be_run_again() {
    let only = "clock.pll_no_lock,ddr.*_short,ddr.addr_stuck,npu.dma_swaps,npu.mac_stuck";
    let (ran, json, html) = matrix(&format!("--only {only} --healthy 1 --seed 7"));
    let ran = ran.exits(0);
    assert_has(&ran.stdout, "right part named: 6 of 6 (100.0 %)\nfalse alarms: 0 of 1");
    assert_has(&ran.stdout, "never the first to fail here: clock.cores, clock.gates, clock.rates,");
    assert_has(&ran.stderr, "[7/7] ");

    let row = &json["rows"][1];
    assert_eq!([&row["finding"], &row["test"]], ["named", "ddr.data_bus"]);
    let diagnosis = row["diagnosis"].as_str().unwrap();
    assert_eq!(run(row["arguments"].as_str().unwrap()).exits(1).message("ddr.data_bus"), diagnosis);
    assert_has(&ran.stdout, diagnosis);

    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let page = roxmltree::Document::parse_with_options(&html, options).unwrap();
    let shown = Vec::from_iter(page.descendants().filter(|node| node.has_tag_name("samp")));
    assert_eq!((shown.len(), shown[1].text()), (6, Some(diagnosis)));
}

#[test]
fn blind_faults_are_drawn_from_what_a_healthy_run_does() {
    let (ran, json, _) = matrix("--blind 3");
    assert_has(&ran.exits(0).stdout, "blind faults detected: ");
    let rows = json["rows"].as_array().unwrap();
    for (row, kind) in rows.iter().zip(["blind.register:", "blind.dma:", "blind.address:"]) {
        assert!(row["fault"].as_str().unwrap().starts_with(kind), "{row}");
        // The rule does not look at the verdict, so this checks it.
        assert!(row["observable"] == true || row["finding"] == "missed", "{row}");
    }
    assert!(rows.iter().any(|row| row["finding"] == "detected"));
}

#[test]
fn a_request_that_makes_no_sense_is_refused() {
    for (arguments, says) in [
        ("faults run --only gpu.*", "matches no kind"),
        ("faults run --draws 0 --healthy 0", "nothing to boot"),
        ("faults run --blind 2 --only ddr.*", "cannot be used with"),
        ("faults run --json /no/such/folder/x", "cannot write"),
        ("run --fault ddr.data_short:bit=4,other=4", "bit and other have to differ"),
        ("run --fault ddr.data_stuck:bit=4,bit=5", "bit of ddr.data_stuck is given twice"),
        ("run --fault npu.irq_lost:chance=0", "takes 1 to 100"),
        ("run --fault npu.dma_swaps:bytes=3", "takes 2 or 4 or 8 or 16"),
        ("run --fault blind.data:block=power,bit=40", "has no data line 40"),
        ("run --fault blind.address:block=sram,bit=27", "that its block lacks"),
        ("run --fault blind.register:address=0xb000002", "no register at 0xb000002"),
    ] {
        assert_has(&call(arguments).exits(2).stderr, says);
    }
}
