//! The web page, read back with an XML parser.

use std::fs;
use std::sync::LazyLock;

use roxmltree::{Document, Node, ParsingOptions};
use tempfile::TempDir;

use crate::logs::log_of;
use crate::support::{Ran, assert_has, call, run};

/// A healthy run of the operators, and the page that it wrote.
static HEALTHY: LazyLock<(Ran, String)> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    let html = folder.path().join("html");
    let ran = run(&format!("--only op.* --html {}", html.display())).exits(0);
    (ran, fs::read_to_string(html).unwrap())
});

/// The page that `check` makes of a log.
#[track_caller]
pub fn check(log: &str, status: i32) -> String {
    let folder = TempDir::new().unwrap();
    let [saved, html] = ["log", "html"].map(|name| folder.path().join(name));
    fs::write(&saved, log).unwrap();
    call(&format!("check {} --html {}", saved.display(), html.display())).exits(status);
    fs::read_to_string(html).unwrap()
}

pub fn parse(html: &str) -> Document<'_> {
    Document::parse_with_options(html, ParsingOptions { allow_dtd: true, ..Default::default() })
        .unwrap()
}

pub fn all<'a>(node: Node<'a, 'a>, tag: &str) -> Vec<Node<'a, 'a>> {
    node.descendants().filter(|node| node.has_tag_name(tag)).collect()
}

pub fn words(node: Node<'_, '_>) -> String {
    node.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

pub fn section<'a>(page: &'a Document<'a>, id: &str) -> Node<'a, 'a> {
    page.descendants().find(|node| node.attribute("id") == Some(id)).unwrap()
}

pub fn rows(page: &Document<'_>, id: &str) -> Vec<Vec<String>> {
    let rows = all(section(page, id), "tr").into_iter();
    let rows = rows.map(|row| Vec::from_iter(all(row, "td").into_iter().map(words)));
    rows.filter(|cells| !cells.is_empty()).collect()
}

fn number(node: Node<'_, '_>, attribute: &str) -> f64 {
    node.attribute(attribute).unwrap().trim_end_matches('%').parse().unwrap()
}

/// The healthy log, with new values for some metrics of the tests whose names start with `test`.
fn with_metrics(test: &str, values: &[(&str, &str)]) -> String {
    let change = |line: &str| {
        let mut words = Vec::from_iter(line.split(' '));
        if let ["#", "metric", name, metric, value, ..] = &mut words[..]
            && name.starts_with(test)
        {
            *value = values.iter().find(|(name, _)| name == metric).map_or(value, |new| new.1);
        }
        words.join(" ") + "\n"
    };
    let log = String::from_iter(HEALTHY.0.log.lines().map(change));
    assert!(log.lines().ne(HEALTHY.0.log.lines()), "{test} has none of {values:?}");
    log
}

#[test]
fn the_page_comes_from_the_log_alone_and_needs_nothing_else() {
    let (ran, html) = &*HEALTHY;
    assert_eq!(&check(&ran.log, 0), html);
    for outside in ["<script", "<link", "src=", "href=", "url(", "@import"] {
        assert!(!html.contains(outside), "{outside}");
    }
    assert_has(html, "NPU cycles are modelled");
    let results = rows(&parse(html), "stages");
    let passed = results.iter().filter(|row| row[1] == "pass").map(|row| &row[0]);
    assert_eq!(Vec::from_iter(passed), ran.with("pass"));
    assert_has(&call("run --list --html unused").exits(2).stderr, "cannot be used with");
}

#[test]
fn a_healthy_run_covers_every_operator_and_has_each_job_in_one_chart() {
    let (ran, html) = &*HEALTHY;
    let page = parse(html);
    let coverage = rows(&page, "coverage");
    assert!(coverage.iter().all(|row| row[2] == "pass"), "{coverage:?}");
    let (dots, bars) = (all(page.root(), "circle"), rows(&page, "roofline"));
    for test in ran.with("pass").into_iter().filter(|test| test.starts_with("op.")) {
        let row = coverage.iter().find(|row| row[1] == test).unwrap();
        assert_eq!(row[3].replace(',', "").parse().ok(), ran.metric(test, "npu_cycles"));
        let dot = dots.iter().any(|dot| words(*dot).starts_with(&format!("{test} ")));
        let bar = bars.iter().any(|row| row[0] == test);
        let macs = ran.metric(test, "macs");
        assert_eq!((dot, bar), (macs > Some(0), macs == Some(0)), "{test}");
    }
}

#[test]
fn figures_worked_by_hand_land_where_they_should() {
    // 320 operations a byte at half of peak: straight below the ridge.
    let counts = [("npu_cycles", "1000"), ("macs", "4096000"), ("ddr_bytes", "25600")];
    let stalls = [("dma_stall", "250"), ("bank_stall", "50"), ("sync_stall", "125")];
    let html = check(&with_metrics("op.gemm_qkv", &[counts, stalls].concat()), 0);
    let page = parse(&html);
    let row = |id, column: usize| {
        let row = rows(&page, id).into_iter().find(|row| row[column] == "op.gemm_qkv").unwrap();
        row[2..].join("|").replace("\u{a0}%", "")
    };
    assert_eq!(row("stalls", 0), "50.0|25.0|5.0|12.5|7.5");
    assert_eq!(row("coverage", 1), "pass|1,000|50.0|50.0");

    let find = |tag, start| {
        all(page.root(), tag).into_iter().find(|node| words(*node).starts_with(start)).unwrap()
    };
    let roof = all(page.root(), "polyline")[0].attribute("points").unwrap();
    let roof = Vec::from_iter(roof.split([' ', ',']).map(|at| at.parse::<f64>().unwrap()));
    // The roof climbs from 10 operations a byte to 320, which is five doublings.
    let (dot, doubling) = (find("circle", "op.gemm_qkv"), (roof[1] - roof[3]) / 5.0);
    assert_eq!(number(find("text", "10"), "x"), roof[0]);
    assert_eq!(number(dot, "cx"), roof[2]);
    assert!((number(dot, "cy") - roof[3] - doubling).abs() < 0.2);
}

#[test]
fn a_window_is_drawn_over_its_taps() {
    let html =
        check(&with_metrics("ddr.train", &[("lane0_centre", "23"), ("lane0_width", "16")]), 0);
    let page = parse(&html);
    assert_eq!(rows(&page, "training")[0][2..], ["16 to 31", "23", "16"]);
    let window = all(section(&page, "training"), "rect")[0];
    assert_eq!([number(window, "x"), number(window, "width")], [25.0, 25.0]);
}

#[test]
fn a_failed_run_shows_the_lane_and_its_text_stays_text() {
    let log = run("--only op.add --fault ddr.no_window:lane=7").exits(1).log;
    let markup = r#"</samp><script>&amp;"'"#;
    let html = check(&log.replace("reads wrong", &format!("{markup}\x0c")), 1);
    let page = parse(&html);
    assert_has(&words(all(page.root(), "header")[0]), markup);
    let open = all(page.root(), "details").into_iter().filter(|stage| stage.has_attribute("open"));
    let [stage] = Vec::from_iter(open)[..] else { panic!("{html}") };
    assert_has(&words(stage), "ddr fail");
    assert_has(&words(stage), markup);
    let lanes = rows(&page, "training");
    assert_eq!(lanes.iter().position(|lane| lane[2] == "no window"), Some(7));
    assert!(rows(&page, "coverage").iter().all(|row| row[2] == "not run"));
}

#[test]
fn a_page_says_what_its_log_lacks() {
    let board = run("--machine raspi3b --only ddr.train,op.add,cpu.*").exits(3).log;
    for log in [&*board, ""] {
        let page = words(parse(&check(log, 3)).root());
        for lack in ["did not train DDR", "there is no roofline", "0 of 11 were run"] {
            assert_has(&page, lack);
        }
    }
    let log = &HEALTHY.0.log;
    let html = check(&log[..log.find("# metric op.add").unwrap()], 3);
    let page = parse(&html);
    let header = words(all(page.root(), "header")[0]);
    assert_has(&header, "NO VERDICT");
    assert_has(&header, "while op.add was running");
    assert!(rows(&page, "coverage").iter().any(|row| row[1..3] == ["op.add", "unfinished"]));
}

#[test]
fn a_stage_of_which_most_was_skipped_is_not_shown_as_a_pass() {
    for (results, badge) in [
        (["", " # SKIP no PMU", " # SKIP no PMU"], "partial"),
        (["", "", " # SKIP no PMU"], "pass"),
    ] {
        let tests = ["pmu.a", "pmu.b", "pmu.c"].into_iter().zip(results);
        let html = check(&log_of("", &Vec::from_iter(tests.map(|(a, b)| format!("{a}{b}")))), 0);
        let page = parse(&html);
        let shown = all(all(page.root(), "summary")[0], "span")[0];
        assert_eq!(shown.attribute("class").unwrap(), format!("badge {badge}"));
        assert_eq!(words(shown), badge);
    }
}

#[test]
fn odd_metrics_leave_the_charts_whole() {
    let metrics = [
        "npu_cycles",
        "macs",
        "ddr_bytes",
        "dma_stall",
        "lanes",
        "taps",
        "lane0_centre",
        "lane0_width",
    ];
    let (most, beyond) = (u64::MAX.to_string(), i128::MAX.to_string());
    for value in ["0", "1", "-1", "0.5", &most, &beyond] {
        let all_at_once = metrics.map(|metric| (metric, value));
        for change in all_at_once.chunks(1).chain([&all_at_once[..]]) {
            let html = check(&with_metrics("", change), 0);
            let page = parse(&html);
            let text = words(page.root());
            let mut text = text.split(|c: char| !c.is_alphabetic());
            assert!(!text.any(|word| matches!(word, "NaN" | "inf")), "{change:?}");
            for (tag, attribute, limit) in [
                ("circle", "cx", 900.0),
                ("circle", "cy", 372.0),
                ("rect", "x", 100.0),
                ("rect", "width", 100.0),
            ] {
                let inside = |node| (0.0..=limit).contains(&number(node, attribute));
                assert!(all(page.root(), tag).into_iter().all(inside), "{change:?}: {attribute}");
            }
        }
    }
}
