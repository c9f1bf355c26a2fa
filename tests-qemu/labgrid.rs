//! `examples/labgrid` against labgrid's own coordinator and exporter, on loopback.
//!
//! It is ignored unless it is asked for, and then a missing tool is a failure.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::rack::{Board, Daemon, await_listener, free_port, u_boot_machine};
use crate::support::{ROOT, Ran, assert_has, call, python, succeed};

/// The exporter has `ser2net` listen on every address.
const LOOPBACK_SER2NET: &str =
    "#!/bin/bash\nexec /usr/sbin/ser2net \"${@/,tcp,/,tcp,127.0.0.1,}\"\n";
const PLACES: [(&str, &str); 3] = [
    ("good", ""),
    ("bad-line", "--fault ddr.data_stuck:bit=13,value=0"),
    ("hangs", "--fault npu.bus_hang"),
];

/// The exporter, with the consoles that it has started.
struct Group(Daemon);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0.0), Signal::KILL);
    }
}

#[test]
#[ignore = "needs labgrid, which scripts/test installs"]
fn three_boards_run_at_once_and_each_test_is_a_case() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let (coordinator, path) = (format!("127.0.0.1:{port}"), |name| folder.path().join(name));
    let module = |name: &str| {
        let mut command = python();
        command.args(["-m", name]).current_dir(&folder).env("LG_COORDINATOR", &coordinator);
        command.env("PATH", format!("{}:{}", folder.path().display(), env!("PATH")));
        command.env("no_proxy", "127.0.0.1").env("PYTHONPATH", ROOT.join("examples/labgrid"));
        command
    };
    let start = |command: &mut Command| {
        std::os::unix::process::CommandExt::process_group(command, 0);
        Group(Daemon(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()))
    };
    let client =
        |arguments: &str| succeed(module("labgrid.remote.client").args(arguments.split(' ')));

    let boards =
        PLACES.map(|(_, fault)| Board::new(u_boot_machine(&format!("--watchdog {fault}"))));
    let exports =
        PLACES.iter().zip(&boards).map(|((place, _), Board { device, switch_port, .. })| {
            format!(
                "{place}:\n  RawSerialPort: {{port: {device}}}\n  NetworkPowerPort: \
             {{model: simplerest, index: 0, host: 'http://127.0.0.1:{switch_port}/{{value}}'}}\n"
            )
        });
    fs::write(path("exports.yaml"), String::from_iter(exports)).unwrap();
    fs::write(path("ser2net"), LOOPBACK_SER2NET).unwrap();
    fs::set_permissions(path("ser2net"), Permissions::from_mode(0o755)).unwrap();
    let _coordinator = start(module("labgrid.remote.coordinator").args(["--listen", &coordinator]));
    await_listener(port);
    let exporter = ["--name", "lab", "--hostname", "127.0.0.1", "exports.yaml"];
    let _exporter = start(module("labgrid.remote.exporter").args(exporter));
    let began = Instant::now();
    while client("resources").lines().count() < 2 * PLACES.len() {
        assert!(began.elapsed() < Duration::from_secs(120), "the exporter does not come up");
        thread::sleep(Duration::from_millis(200));
    }
    for (place, _) in PLACES {
        client(&format!("-p {place} create"));
        client(&format!("-p {place} add-match lab/{place}/*"));
    }

    let mut pytest = module("pytest");
    pytest.args(["-p", "pytest_firstlight", "--junitxml=cases.xml"]);
    pytest.arg(concat!("--firstlight-command=", env!("CARGO_BIN_EXE_firstlight")));
    pytest.arg("--firstlight-args=--watchdog --only ddr.addr_bus,npu.identity,matmul.cpu_neon");
    for place in PLACES.map(|(place, _)| place).into_iter().chain(["absent"]) {
        pytest.args(["--firstlight-place", place]);
    }
    let ran = Ran::from(pytest.output().unwrap()).exits(1);

    let xml = fs::read_to_string(path("cases.xml")).unwrap();
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let cases = Vec::from_iter(xml.descendants().filter(|it| it.has_tag_name("testcase")));
    let with = |element: &str| {
        let those = cases.iter().filter(|case| case.children().any(|it| it.has_tag_name(element)));
        Vec::from_iter(
            those.map(|it| ["classname", "name"].map(|key| it.attribute(key).unwrap()).join(" ")),
        )
    };
    let failed = [
        "bad-line ddr.data_bus",
        "bad-line verdict",
        "hangs npu.identity",
        "hangs verdict",
        "absent verdict",
    ];
    assert_eq!(with("failure"), failed, "{}", ran.stdout);
    assert_eq!(with("skipped"), ["bad-line ddr.addr_bus"]);
    assert_has(&ran.stdout, "DQ13 stuck at 0");
    assert_has(&ran.stdout, "the board hung, or was reset, while it ran");
    for (place, _) in PLACES {
        let report = fs::read(path("firstlight-logs").join(format!("{place}.json"))).unwrap();
        let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
        let own =
            Vec::from_iter(cases.iter().filter(|it| it.attribute("classname") == Some(place)));
        assert_eq!(own.len(), report["tests"].as_array().unwrap().len() + 1);
        let training = own.iter().find(|it| it.attribute("name") == Some("ddr.train")).unwrap();
        let seconds: f64 = training.attribute("time").unwrap().parse().unwrap();
        // pytest adds the case's own set-up.
        assert!(seconds >= report["durations"]["ddr.train"].as_f64().unwrap());
    }
    assert_eq!(client("who").lines().count(), 1, "every place is released");
    assert_eq!(
        boards.each_ref().map(Board::times_switched_on),
        [1; 3],
        "the watchdog ended the hang"
    );
    let batch = call(&format!("check {}", path("firstlight-logs").display())).exits(1);
    assert_has(&batch.stdout, "FAIL: 3 logs: 1 passed, 2 failed");
}
