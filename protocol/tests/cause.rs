//! Causes: their two lines in the log, their way through errors, and their parser.

use std::error::Error;

use firstlight_protocol::cause::harness::{OnDevice, Wait};
use firstlight_protocol::cause::power::{IsolationStuck, RailOutOfOrder};
use firstlight_protocol::cause::{self, Cause, Describe, Logged, Writer};
use firstlight_protocol::log::Line;
use firstlight_protocol::{causes, error_with_cause};
use proptest::prelude::*;

const WAIT: Wait =
    Wait { register: "STATUS", address: 0x44, read: 7, waited_us: 1000, expected: 0, mask: 2 };

fn lines(cause: &dyn Describe) -> [String; 2] {
    [cause::sentence(cause).to_string(), cause::comment("a.b", cause).to_string()]
}

#[test]
fn a_cause_keeps_its_part_and_kind_through_a_box_and_a_wrapper() {
    let error: Box<dyn Error> = IsolationStuck { domain: 1, wait: WAIT }.into();
    let wrapped: Box<dyn Error> = OnDevice { device: "npu@0", cause: &error }.into();
    let sentence = "npu@0: the isolation of power domain 1 is stuck: \
                    STATUS at 0x44 read 0x7 after 1000 us, expected 0x0 under mask 0x2";
    let comment = "cause a.b part=power_domain kind=isolation_stuck device=npu@0 domain=1 \
                   register=STATUS address=0x44 read=0x7 waited_us=1000 expected=0x0 mask=0x2";
    assert_eq!(lines(&wrapped), [sentence, comment]);
    assert_eq!(wrapped.to_string(), sentence);
    assert_eq!(lines(&Cause::from(wrapped)), [sentence, comment]);
}

#[test]
fn an_error_type_with_a_cause_is_still_its_own_type_in_a_box() {
    struct Late;
    impl Describe for Late {
        fn describe(&self, writer: &mut Writer<'_>) {
            WAIT.describe(writer);
        }
    }
    error_with_cause!(Late);
    let error: Box<dyn Error> = Late.into();
    assert!(error.is::<Late>());
    assert_eq!(lines(&error), lines(&WAIT));
}

#[test]
fn an_error_that_is_only_text_is_unclassified() {
    let error: Box<dyn Error> = "rail vdd is low".into();
    assert_eq!(lines(&error), ["rail vdd is low", "cause a.b part=unknown kind=unclassified"]);
    assert_eq!(
        lines(&Cause::from(OnDevice { device: "x", cause: &error })),
        ["x: rail vdd is low", "cause a.b part=unknown kind=unclassified device=x"]
    );
}

#[test]
fn each_style_and_an_absent_field_are_written_as_documented() {
    causes! {
        Styles<'a> (a, b) {
            {one: u8 as hex2} "{}" {two: u32 as hex8} {three: Option<i32>} {four: Option<i32>}
            {five: &'a str as prose}
        }
    }
    assert_eq!(
        lines(&Styles { one: 1, two: 2, three: Some(-3), four: None, five: " five" }),
        ["0x01{}0x00000002-3 five", "cause a.b part=a kind=b one=0x01 two=0x00000002 three=-3"]
    );
}

#[test]
fn a_value_cannot_forge_a_key_or_a_line() {
    let [_, comment] = lines(&RailOutOfOrder { rail: "é kind=x\n# 5%" });
    assert_eq!(
        comment,
        "cause a.b part=rail kind=out_of_order rail=%c3%a9%20kind%3dx%0a%23%205%25"
    );
}

#[test]
fn a_damaged_line_is_no_cause() {
    for comment in [
        "cause a.b",
        "cause a.b part=x",
        "cause a.b kind=y part=x",
        "cause a.b part= kind=y",
        "cause a.b part=X kind=y",
        "cause a.B part=x kind=y",
        "cause a.b part=x kind=y word",
        "cause a.b part=x kind=y =1",
        "causes a.b part=x kind=y",
    ] {
        assert_eq!(Logged::parse(comment), None, "{comment}");
    }
}

proptest! {
    #[test]
    fn any_text_comes_back_from_the_log_as_it_was(device in any::<String>(), rail in "(?s).{0,40}") {
        let cause = OnDevice { device: &device, cause: &RailOutOfOrder { rail: &rail } };
        let text = Line::Comment(cause::comment("a.b", &cause)).to_string();
        let Some(Ok(Line::Comment(comment))) = Line::parse(&text) else { panic!("{text}") };
        let logged = Logged::parse(comment).unwrap();
        prop_assert_eq!([logged.test, logged.part, logged.kind], ["a.b", "rail", "out_of_order"]);
        let expected = [("device", device.as_str().into()), ("rail", rail.as_str().into())];
        prop_assert_eq!(Vec::from_iter(logged.evidence()), expected);
    }

    #[test]
    fn no_line_makes_the_parser_panic_or_lose_a_field(rest in "( [a-z]{0,2}=?[%a-f0-9é= ]{0,5}){0,5}") {
        if let Some(logged) = Logged::parse(&format!("cause a.b part=x kind=y{rest}")) {
            prop_assert_eq!(logged.evidence().count(), rest.split_whitespace().count());
        }
    }
}
