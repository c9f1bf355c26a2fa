//! The trace, against the device's own counters.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use firstlight_compiler::{Convolution, OUTPUT, Operator, Output};
use firstlight_emulator::Config;
use firstlight_emulator::map::{self, NPU_ID};
use firstlight_emulator::testbench::{POWERED, Testbench, domain_control, npu_register};
use firstlight_emulator::trace::TraceFile;
use firstlight_hsi::instruction::Instruction;
use firstlight_hsi::registers::npu::{Engine, Npu};
use serde_json::Value;

use crate::bench::running;
use crate::npu::{DOT_PRODUCT, encode, start_encoded};

struct Trace {
    _folder: tempfile::TempDir,
    path: PathBuf,
}

fn traced(options: &str) -> (Testbench, Trace) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(OsStr::from_bytes(b"a b,\t%41=\xff\n.json"));
    let config = Config { trace: Some(path.clone()), ..options.parse().unwrap() };
    (running(&config.to_string(), NPU_ID), Trace { _folder: folder, path })
}

fn number(event: &Value, key: &str) -> u64 {
    event["args"][key].as_u64().unwrap()
}

impl Trace {
    fn track(&self, name: &str) -> Vec<Value> {
        let json: Value = serde_json::from_slice(&fs::read(&self.path).unwrap()).unwrap();
        let events = json["traceEvents"].as_array().unwrap();
        let thread = &events.iter().find(|event| event["args"]["name"] == name).unwrap()["tid"];
        let on_track = events.iter().filter(|event| event["tid"] == *thread && event["ph"] != "M");
        let events = Vec::from_iter(on_track.cloned());
        assert!(events.is_sorted_by_key(|event| event["ts"].as_f64().unwrap()));
        events
    }

    /// The beginning and the end of each slice. All have to have ended.
    fn slices(&self, name: &str) -> Vec<[Value; 2]> {
        let events = self.track(name);
        let (slices, []) = events.as_chunks() else { panic!("a slice of {name} is open") };
        assert!(slices.iter().all(|[begin, end]| begin["ph"] == "B" && end["ph"] == "E"));
        slices.to_vec()
    }

    /// Compares a trace of one job with the counters, and returns their totals by kind.
    fn assert_matches_counters(&self, bench: &mut Testbench) -> [u64; 4] {
        let mut totals = [0; 4];
        for (engine, name) in ["load", "matrix", "vector", "store"].into_iter().enumerate() {
            let mut cycles = [0; 4];
            for [begin, end] in self.slices(name) {
                let stalls = ["DMA stall", "bank stall", "sync stall"];
                let kind = stalls.iter().position(|&s| begin["name"] == s).map_or(0, |at| at + 1);
                let length = number(&end, "end_cycle") - number(&begin, "cycle");
                let micros = end["ts"].as_f64().unwrap() - begin["ts"].as_f64().unwrap();
                assert_eq!((micros * 1000.0).round(), length as f64, "the clock is 1 GHz");
                cycles[kind] += length;
                totals[kind] += length;
            }
            let first = Npu::ENGINE + engine * size_of::<Engine>() + Engine::BUSY_CYCLES;
            assert_eq!(cycles, [0, 8, 16, 24].map(|at| bench.read(npu_register(first + at), 8)));
        }
        totals
    }
}

#[test]
fn the_slices_add_up_to_the_jobs_counters() {
    let (mut bench, trace) = traced("seed=2 jitter=50");
    let output = Output::Int8 { zero: 0, min: -128, max: 127, single: false };
    let program = Operator::Convolution(Convolution::product(300, 300, 64, output)).compile();
    let program = program.unwrap();
    let job = program.jobs().next().unwrap();
    let regions = [0, 1, 2, 3].map(|number| bench.add_region(&vec![0; 1 << 20], number == OUTPUT));
    bench.start_job(job, &regions);
    while bench.read(npu_register(Npu::STATUS), 4) == 1 {
        bench.wait(7);
    }
    let [busy, dma, _, sync] = trace.assert_matches_counters(&mut bench);
    assert!(busy > 0 && dma > 0 && sync > 0);

    let slices = ["load", "matrix", "vector", "store"].map(|name| trace.slices(name)).concat();
    let working = slices.iter().filter(|[begin, _]| !begin["name"].to_string().contains("stall"));
    let mut listing = Vec::from_iter(working.map(|[begin, _]| {
        (number(begin, "index"), begin["args"]["assembly"].as_str().unwrap().to_string())
    }));
    listing.sort();
    let assembly = job.iter().map(|encoded| Instruction::decode(encoded).unwrap().to_string());
    assert_eq!(listing, Vec::from_iter((0..).zip(assembly)));

    let bus = trace.slices("DDR bus");
    for (verb, counter) in [("read", Npu::LOADED_BYTES), ("write", Npu::STORED_BYTES)] {
        let transfers = bus.iter().filter(|[begin, _]| begin["name"] == verb);
        let bytes: u64 = transfers.map(|[begin, _]| number(begin, "bytes")).sum();
        assert_eq!(bytes, bench.read(npu_register(counter), 8));
    }
    assert_eq!(
        number(&trace.slices("jobs")[0][1], "cycles"),
        bench.read(npu_register(Npu::CYCLES), 8)
    );
}

#[test]
fn a_bank_stall_is_shown_and_a_halt_leaves_a_gap() {
    let (mut bench, trace) = traced("");
    bench.write(npu_register(Npu::BREAKPOINT), 4, 1 << 31 | 1);
    let source =
        "lookup from=0 to=0x2000 table=0x4000 count=8192\nload region=0 sram=0x8000 bytes=64";
    start_encoded(&mut bench, &encode(source));
    bench.wait(5000);
    bench.write(npu_register(Npu::COMMAND), 4, 1 << 2);
    bench.wait(5000);
    assert_eq!(trace.assert_matches_counters(&mut bench)[2], 4 + 8192 / 64 - 100);
    let [begin, end] = &trace.slices("jobs")[0];
    assert!(end["ts"].as_f64().unwrap() - begin["ts"].as_f64().unwrap() > 5.0);
}

#[test]
fn a_job_that_faults_or_is_stopped_or_reset_says_so() {
    let (mut bench, trace) = traced("");
    start_encoded(&mut bench, &encode("load region=1 sram=0 bytes=4 offset=0x100000"));
    start_encoded(&mut bench, &encode(DOT_PRODUCT));
    bench.wait(50);
    bench.write(npu_register(Npu::COMMAND), 4, 1 << 1);
    start_encoded(&mut bench, &encode(DOT_PRODUCT));
    bench.wait(30);
    bench.write_and_settle(domain_control(NPU_ID), POWERED);
    let jobs = trace.slices("jobs");
    let results = Vec::from_iter(jobs.iter().map(|[_, end]| end["args"]["result"].clone()));
    assert_eq!(results, ["fault RegionRange at 0", "stopped", "stopped"]);
    let loads = trace.slices("load");
    assert_eq!(Vec::from_iter(loads.iter().map(|[_, end]| number(end, "end_cycle"))), [50, 30]);
}

#[test]
fn every_access_is_counted_and_polls_and_bursts_take_two_events() {
    let (mut bench, trace) = traced("");
    let before = trace.track("CPU bus").len();
    bench.write(npu_register(Npu::SCRATCH), 4, 0xabc);
    (0..100).for_each(|_| assert_eq!(bench.read(npu_register(Npu::SCRATCH), 4), 0xabc));
    map::ICCM.step_by(8).take(10).for_each(|address| bench.write(address, 8, 7));
    bench.try_read(map::DDR_CONTROLLER.start, 4);
    let seen = Vec::from_iter(trace.track("CPU bus").into_iter().skip(before).map(|event| {
        let [address, value, result, count] =
            ["address", "value", "result", "count"].map(|key| &event["args"][key]);
        format!("{} {address} {value} {result} {count}", event["name"]).replace('"', "")
    }));
    let expected = [
        "write npu 0xb100014 0xabc done 1",
        "read npu 0xb100014 0xabc done 1",
        "read npu 0xb100014 0xabc done 99",
        "write iccm 0xb110000 0x7 done 1",
        "write iccm 0xb110048 0x7 done 9",
        "read ddr-controller 0xb002000 null bus error 1",
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_write_that_is_torn_at_any_byte_is_mended() {
    let (mut bench, trace) = traced("");
    let (old, events) = (fs::read(&trace.path).unwrap(), trace.track("CPU bus").len());
    bench.write(npu_register(Npu::SCRATCH), 4, 1);
    let new = fs::read(&trace.path).unwrap();
    for torn in old.len() - 30..=new.len() {
        fs::write(&trace.path, [&new[..torn], old.get(torn..).unwrap_or(&[])].concat()).unwrap();
        assert!(TraceFile::mend(&trace.path).unwrap());
        assert!(trace.track("CPU bus").len().abs_diff(events) <= 1);
    }
    fs::write(&trace.path, "").unwrap();
    assert!(TraceFile::mend(&trace.path).unwrap() && trace.track("jobs").is_empty());
}
