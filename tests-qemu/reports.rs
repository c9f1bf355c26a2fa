//! What other tools and people read: JUnit XML, the LAVA pattern, and a fault's function and line.

use std::fs;
use std::process::Command;

use roxmltree::Document;
use tempfile::TempDir;

use crate::harness::IMAGE;
use crate::logs::{FAILING, PASSING};
use crate::support::{ROOT, Ran, assert_has, call, run, succeed};

const MIXED: &str = "--only ddr.* --fault ddr.data_stuck";

/// `check` on a log, and the JUnit XML that it wrote.
fn check(log: &str, flags: &str) -> (Ran, String) {
    let folder = TempDir::new().unwrap();
    let [saved, xml] = ["log", "xml"].map(|name| folder.path().join(name));
    fs::write(&saved, log).unwrap();
    let ran = call(&format!("check {} --junit {} {flags}", saved.display(), xml.display()));
    (ran, fs::read_to_string(xml).unwrap())
}

/// For each case with this element: its name, the element's message, and its text.
fn cases_with(xml: &str, element: &str) -> Vec<[String; 3]> {
    let document = Document::parse(xml).unwrap();
    let found = document.descendants().filter(|node| node.has_tag_name(element));
    let parts = found.map(|node| {
        [node.parent().unwrap().attribute("name"), node.attribute("message"), node.text()]
    });
    parts.map(|parts| parts.map(|part| part.unwrap_or_default().into())).collect()
}

#[test]
fn junit_has_every_result_and_text_stays_text() {
    let ran = run(MIXED).exits(1);
    let markup = r#"</failure>]]><b a="1">&amp;'"#;
    let (checked, xml) = check(&ran.log.replace("DQ", &format!("{markup}\x0c\u{ffff}DQ")), "");
    checked.exits(1);
    assert_eq!(cases_with(&xml, "testcase").len(), ran.tests().len());
    let skipped = cases_with(&xml, "skipped");
    assert_eq!(Vec::from_iter(skipped.iter().map(|[name, ..]| name)), ran.with("skip"));
    let [[name, message, text]] = &cases_with(&xml, "failure")[..] else { panic!("{xml}") };
    assert_eq!(name, "ddr.data_bus");
    assert_has(message, markup);
    assert_has(text, markup);
    assert_has(&xml, &format!(r#"failures="1" errors="0" skipped="{}""#, skipped.len()));
}

#[test]
fn junit_has_an_error_when_there_is_no_verdict() {
    let log = run("--only power.*").exits(0).log;
    let before = |text| &log[..log.find(text).unwrap()];
    for (log, name) in [
        (before("ok 1"), "power.rails"),
        (before("# end"), "firstlight.verdict"),
        ("", "firstlight.verdict"),
    ] {
        let (checked, xml) = check(log, "");
        let [[case, why, _]] = &cases_with(&xml, "error")[..] else { panic!("{xml}") };
        assert_eq!(case, name);
        assert_has(&checked.exits(3).stdout, &format!("NO VERDICT: {why}"));
    }
}

/// The rules of `junit-10.xsd` in Jenkins's xUnit plugin, for the elements that a report has: the
/// attributes that each must have, those that it may have, and the elements that it may hold.
const JENKINS: [(&str, &str, &str, &str); 9] = [
    ("testsuites", "", "name time tests failures errors", "testsuite"),
    ("testsuite", "name tests failures errors", "skipped time", "properties testcase system-out"),
    ("properties", "", "", "property"),
    ("property", "name value", "", ""),
    ("testcase", "name", "classname time", "skipped error failure system-out"),
    ("skipped", "", "type message", ""),
    ("error", "", "type message", ""),
    ("failure", "", "type message", ""),
    ("system-out", "", "", ""),
];

#[test]
fn junit_keeps_to_jenkinss_schema_and_has_the_metrics() {
    for log in [PASSING, FAILING, &FAILING[..FAILING.find("not ok").unwrap()], ""] {
        let (_, xml) = check(log, "");
        for node in Document::parse(&xml).unwrap().descendants().filter(|it| it.is_element()) {
            let name = node.tag_name().name();
            let (_, must, may, holds) = JENKINS.into_iter().find(|rule| rule.0 == name).unwrap();
            let lists = |list: &str, word: &str| list.split(' ').any(|it| it == word);
            assert!(must.split_whitespace().all(|it| node.has_attribute(it)), "{name}");
            for attribute in node.attributes().map(|it| it.name()) {
                assert!(lists(must, attribute) || lists(may, attribute), "{attribute} of {name}");
            }
            for child in node.children().filter(|it| it.is_element()) {
                assert!(lists(holds, child.tag_name().name()), "{child:?} in {name}");
            }
        }
        let metric = r#"<property name="power.rails:vdd_npu" value="802"/>"#;
        assert_eq!(xml.contains(metric), !log.is_empty());
    }
}

#[test]
fn the_manuals_lava_pattern_gives_each_test_its_status() {
    let manual = fs::read_to_string(ROOT.join("docs/ci.md")).unwrap();
    let value = |key: &str| {
        let found =
            manual.lines().find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(": "));
        found.unwrap_or_else(|| panic!("no {key}")).trim_matches('\'')
    };
    // LAVA matches in Python as the bytes arrive, so half a line must not match as something else.
    const LAVA: &str = r"
import re, sys
start, end, pattern, log = sys.argv[1:]
seen = ''
for byte in log[re.search(start, log).end():re.search(end, log).start()]:
    seen += byte
    if found := re.search(pattern, seen, re.DOTALL):
        print(found['test_case_id'], found['result'])
        seen = seen[found.end():]
";
    let ran = run(MIXED).exits(1);
    let arguments = ["-c", LAVA, value("start"), value("end"), value("pattern"), &ran.log];
    let found = succeed(Command::new("python3").args(arguments));
    let found = Vec::from_iter(found.lines().filter_map(|line| line.split_once(' ')));
    assert_eq!(found.len(), ran.tests().len());
    for status in ["pass", "fail", "skip"] {
        let with_it = found.iter().filter(|(_, word)| value(&format!("'{word}'")) == status);
        assert_eq!(Vec::from_iter(with_it.map(|&(name, _)| name)), ran.with(status));
        assert!(!ran.with(status).is_empty());
    }
}

#[test]
fn the_manuals_lava_job_is_valid_by_lavas_own_schema() {
    const VALIDATE: &str = "import sys, yaml, lava_common.schemas as s; s.validate(yaml.safe_load(sys.argv[1]), strict=True)";
    let manual = fs::read_to_string(ROOT.join("docs/ci.md")).unwrap();
    let job = manual
        .split("```")
        .find_map(|it| it.strip_prefix("yaml\n").filter(|it| it.contains("job_name")));
    // Debian's own Python has the package lava-common.
    let validate = |job: &str| {
        Ran::from(Command::new("/usr/bin/python3").args(["-c", VALIDATE, job]).output().unwrap())
    };
    validate(job.unwrap()).exits(0);
    assert_has(&validate(&job.unwrap().replace(": skip", ": skipped")).exits(1).stderr, "Invalid");
}

#[test]
fn a_faults_pc_is_shown_as_a_line_only_for_the_build_that_wrote_the_log() {
    let source = fs::read_to_string(ROOT.join("tests-qemu/image/src/main.rs")).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("str xzr")).unwrap();
    let place = format!("tests-qemu/image/src/main.rs:{line}\n");
    let image = format!("--image '{}'", *IMAGE);
    let ran = run(&format!("{image} --only ext.abort.fault")).exits(1);
    assert_has(&ran.stdout, &place);
    assert_has(&ran.stdout, "LR image+0x");
    let (checked, xml) = check(&ran.log, &image);
    assert_has(&checked.exits(1).stdout, &place);
    assert_has(&xml, &place);

    // An ELF file names its build as a flat image does.
    let own = run("--only power.rails").log;
    assert_has(&check(&own, &image).0.exits(3).stdout, "NO VERDICT: the board ran build");

    let (checked, _) = check(&ran.log, "");
    assert!(!checked.stdout.contains(" is in "));
    let build = ran.json["firmware"]["build"].as_str().unwrap();
    assert_has(&checked.exits(1).stderr, &format!("give --image the ELF file of build {build}"));

    // The built-in image needs no flag. Its entry code is assembly, which has a symbol and no lines.
    let fatal = "Bail out! outside any test: PC 0x40200440 (image+0x440)\r\nok 1";
    let (checked, _) = check(&own.replace("ok 1", fatal), "");
    assert_has(&checked.exits(3).stdout, "PC image+0x440 is in _start");
}
