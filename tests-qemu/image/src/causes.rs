//! A test that defines a cause of its own, as a user's would.

use firstlight_firmware::prelude::*;

causes! {
    BadFuse<'a> (fuse, bad) { "fuse " {fuse: &'a str} " reads " {read: u32 as hex} }
}

register_test!(Test::new("ext.causes", report));

fn report(t: &Context<'_>) -> Outcome {
    t.report(BadFuse { fuse: "a b=c", read: 42 });
    t.error("just text");
    Ok(check_lot(0)?)
}

fn check_lot(read: u32) -> firstlight_firmware::hal::Result<()> {
    ensure!(read != 0, BadFuse { fuse: "lot", read });
    Ok(())
}
