//! The log's lines, the options and the globs, by example and by property.

use firstlight_protocol::bundle::{self, BadBundle, Section};
use firstlight_protocol::data::{Data, LINE_BYTES, Piece};
use firstlight_protocol::layer::Layer;
use firstlight_protocol::log::{Header, Line, Malformed, Status, Totals, Verdict};
use firstlight_protocol::options::Setting;
use firstlight_protocol::{Number, glob};
use proptest::prelude::*;

#[test]
fn every_kind_of_line_has_its_documented_text() {
    let header = Header { version: "0.1.0", format: 1, build: "3f9c21a", board: "Pi 4", entry: 2 };
    let metric = |value, unit| Line::Metric { test: "a.b", name: "m", value, unit };
    let end = |verdict, fail| Line::End(verdict, Totals { pass: 2, fail, skip: 1 });
    let result = |status| Line::Result { number: 3, test: "a.b", status };
    for (line, text) in [
        (Line::Version, "TAP version 13"),
        (Line::Plan(4), "1..4"),
        (
            Line::Header(header),
            "# firstlight 0.1.0 format=1 build=3f9c21a board=\"Pi 4\" entry=EL2",
        ),
        (Line::Start("a.b"), "# start a.b"),
        (metric(802.into(), "mV"), "# metric a.b m 802 mV"),
        (metric(u64::MAX.into(), ""), "# metric a.b m 18446744073709551615"),
        (metric((-5).into(), "C"), "# metric a.b m -5 C"),
        (metric(Number::ratio(1, 16, 3).unwrap(), "%"), "# metric a.b m 0.062 %"),
        (Line::Info("a.b", "fine # really"), "# info a.b fine # really"),
        (Line::Error("a.b", "DQ13"), "# error a.b DQ13"),
        (result(Status::Pass), "ok 3 a.b"),
        (result(Status::Fail), "not ok 3 a.b"),
        (result(Status::Skip("needs c.d")), "ok 3 a.b # SKIP needs c.d"),
        (end(Verdict::Fail, 1), "# end FAIL pass=2 fail=1 skip=1"),
        (end(Verdict::Incomplete, 0), "# end INCOMPLETE pass=2 fail=0 skip=1"),
        (
            Line::Coverage { what: "cores", tested: 1, present: 4 },
            "# coverage cores tested=1 present=4",
        ),
        (Line::Untested("npu@0"), "# untested npu@0"),
        (Line::Incomplete("why"), "# incomplete why"),
        (Line::Listed("a.b", "Checks"), "# test a.b Checks"),
        (Line::Refusal("x"), "Bail out! bad options: x"),
        (Line::BailOut("x"), "Bail out! x"),
        (Line::Comment("trace 00ff"), "# trace 00ff"),
    ] {
        assert_eq!(line.to_string(), text);
        assert_eq!(Line::parse(text), Some(Ok(line)));
    }
}

#[test]
fn damage_is_told_from_other_peoples_text() {
    for text in [
        "ok 3 a.B",
        "not ok 3 a.b # SKIP x",
        "ok 3 a.b # TODO",
        "# metric a.b m 8o2",
        "# end PASS pass=2 fail=1 skip=0",
        "# firstlight 0.1.0 format=1",
    ] {
        assert_eq!(Line::parse(text), Some(Err(Malformed::Damaged)), "{text}");
    }
    for text in ["U-Boot 2023.01", "ok then", "1..x", "#12 0.5", ""] {
        assert_eq!(Line::parse(text), None, "{text}");
    }
    let newer = Line::parse("# firstlight 9.0.0 format=2 anything");
    assert_eq!(newer, Some(Err(Malformed::NewerFormat(2))));
}

#[test]
fn options_are_picked_out_of_bootargs() {
    let bootargs = "console=ttyAMA0 firstlight.only=\"ddr.*,npu.dma\"\tfirstlight.full quiet";
    let found: Result<Vec<_>, _> = Setting::all(bootargs).collect();
    assert_eq!(found.unwrap(), [Setting::Only("ddr.*,npu.dma"), Setting::Full(true)]);
}

#[test]
fn a_bad_option_is_named() {
    let error = |text| Setting::all(text).next().unwrap().unwrap_err().to_string();
    assert!(error("firstlight.onyl=x").starts_with("firstlight.onyl is no option"));
    assert_eq!(error("firstlight.full=yes"), "firstlight.full takes 0 or 1, not 'yes'");
    assert!(error("firstlight.skip=a,,b").contains("takes test names"));
}

#[test]
fn times_and_ranges_take_their_usual_forms() {
    for (key, value, expected) in [
        ("duration", "90", Some(Setting::Duration(90))),
        ("duration", "10m", Some(Setting::Duration(600))),
        ("duration", "8h", Some(Setting::Duration(28_800))),
        ("duration", "5ms", None),
        ("exclude", "0x1000+4096", Some(Setting::Exclude(0x1000, 0x2000))),
        ("exclude", "0x1000-0X2000", Some(Setting::Exclude(0x1000, 0x2000))),
        ("exclude", "0x2000-0x1000", None),
        ("exclude", "0xffffffffffffffff+2", None),
        ("repeat", "0", None),
        ("expect_memory", "1.5G", Some(Setting::ExpectMemory(3 << 29))),
        ("expect_memory", "512mb", Some(Setting::ExpectMemory(1 << 29))),
        ("expect_memory", "0x1000", Some(Setting::ExpectMemory(4096))),
        ("expect_memory", "1.5", None),
        ("expect_memory", "99999999T", None),
    ] {
        assert_eq!(Setting::new(key, value).ok(), expected, "{value}");
    }
}

#[test]
fn a_bundle_of_version_1_has_these_bytes_and_any_damage_shows() {
    let sections = [Section::Program(b"P"), Section::Input(b"in"), Section::Output(7)];
    let mut bytes = Vec::new();
    bundle::write(&sections, |piece| bytes.extend(piece)).unwrap();
    assert_eq!(bytes[..16], *b"FLBUNDLE\x01\0\0\0\x1b\0\0\0");
    assert_eq!(bytes[20..], *b"\x01\0\0\0\x01\0\0\0P\x02\0\0\0\x02\0\0\0in\x03\0\0\0\x07\0\0\0");
    assert!(bundle::read(&[&bytes[..], &[0; 9]].concat()).unwrap().eq(sections));
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 3;
        assert!(bundle::read(&damaged).is_err() && bundle::read(&bytes[..at]).is_err(), "{at}");
    }
    bytes[8] = 5;
    assert_eq!(bundle::read(&bytes).err(), Some(BadBundle::Version(5)));
}

#[test]
fn a_bundle_has_a_later_version_only_for_the_sections_that_need_it() {
    for (section, version, kind) in [
        (Section::Expected(b"x"), 2, 5),
        (Section::Checksums(b"x"), 2, 6),
        (Section::Graph(b"x"), 3, 7),
    ] {
        let (sections, mut bytes) = ([Section::Output(7), section], Vec::new());
        bundle::write(&sections, |piece| bytes.extend(piece)).unwrap();
        assert_eq!([bytes[8], bytes[28]], [version, kind]);
        assert!(bundle::read(&bytes).unwrap().eq(sections));
        bytes[8] = 1;
        assert_eq!(bundle::read(&bytes).err(), Some(BadBundle::Damaged));
    }
}

#[test]
fn data_goes_through_the_log_in_lines_of_any_length() {
    let lines = Vec::from_iter(Data::lines("a.b", "x", b"123456789").map(|line| line.to_string()));
    assert_eq!(lines, ["data a.b x MTIzNDU2Nzg5", "data a.b x end 9 cbf43926"]);
    for length in 0..200_u8 {
        let bytes = Vec::from_iter(0..length);
        for line in Data::lines("a.b", "x", &bytes) {
            assert_eq!(Data::parse(&line.to_string(), &mut [0; LINE_BYTES]), Some(line));
        }
    }
    assert_eq!(
        Data::parse("data a.b x MTIz*DU2", &mut [0; LINE_BYTES]).map(|line| line.piece),
        None::<Piece>
    );
}

fn slow_match(glob: &[u8], name: &[u8]) -> bool {
    match (glob.split_first(), name.split_first()) {
        (Some((b'*', rest)), _) => (0..=name.len()).any(|at| slow_match(rest, &name[at..])),
        (Some((g, rest)), Some((n, name))) => (*g == b'?' || g == n) && slow_match(rest, name),
        _ => glob.is_empty() && name.is_empty(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn a_layers_line_keeps_its_counts_whatever_its_name(counts: [u64; 9], name in "(?s).{0,120}") {
        let layer = Layer { test: "a.b", number: 7, operator: "ADD", engine: "npu", counts, name: &name };
        let text = layer.to_string();
        prop_assert!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        prop_assert_eq!(Layer::parse(&text).map(|read| Layer { name: &name, ..read }), Some(layer));
    }

    #[test]
    fn globs_match_as_backtracking_does(glob in "[ab*?]{0,7}", name in "[ab]{0,7}") {
        prop_assert_eq!(glob::matches(&glob, &name), slow_match(glob.as_bytes(), name.as_bytes()));
    }

    #[test]
    fn no_text_escapes_its_line(text in "(.|\n|\r|\x1b){0,40}") {
        let written = Line::Error("a.b", &text).to_string();
        prop_assert!(written.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        prop_assert!(matches!(Line::parse(&written), Some(Ok(Line::Error("a.b", _)))));
    }

    #[test]
    fn what_parses_is_written_back_to_the_same_line(
        text in "(ok |not ok |1\\.\\.|# (metric a m|end FAIL|start|info|firstlight) )[-0-9a .=#]{0,45}"
    ) {
        if let Some(Ok(line)) = Line::parse(&text) {
            let written = line.to_string();
            prop_assert_eq!(Line::parse(&written), Some(Ok(line)));
        }
    }

    #[test]
    fn options_that_parse_are_written_back_to_the_same_option(
        text in "firstlight\\.(only|skip|force|full|repeat|duration|exclude|expect_memory|stretch|list|.)=?[-+.019ahGx*,\"=é]{0,6}"
    ) {
        for setting in Setting::all(&text).flatten() {
            let written = setting.to_string();
            prop_assert_eq!(Setting::all(&written).next(), Some(Ok(setting)));
        }
    }
}
