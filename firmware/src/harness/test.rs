//! What a test is, and how it joins the suite.

use core::time::Duration;

use firstlight_protocol::plan::Registration;
use firstlight_protocol::{DeviceRole, Stage, manifest};

use super::{Context, Part};
use crate::Outcome;

/// A test, as [`register_test!`](crate::register_test) takes it.
pub struct Test {
    pub(super) plan: Registration<'static>,
    pub(super) run: fn(&Context<'_>) -> Outcome,
    pub(crate) about: &'static str,
    pub(super) parts: &'static [Part],
    pub(super) for_each: Option<DeviceRole>,
    pub(super) uses_all_dram: bool,
    pub(super) is_across_controllers: bool,
    pub(super) is_optional: bool,
    pub(super) limit: Duration,
}

impl Test {
    /// A test named `STAGE.NAME`, in `[a-z0-9_.]`.
    pub const fn new(name: &'static str, run: fn(&Context<'_>) -> Outcome) -> Self {
        Self {
            plan: Registration {
                name,
                rank: Stage::built_in_rank(name),
                needs: &[],
                needed_by: &[],
                only_by_name: false,
                only_in_full: false,
            },
            run,
            about: "",
            parts: &[],
            for_each: None,
            uses_all_dram: false,
            is_across_controllers: false,
            is_optional: false,
            limit: Duration::from_secs(2),
        }
    }

    /// What it does, for `--list`.
    pub const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    /// The tests that it cannot run without. It runs after them, and is skipped if one fails.
    pub const fn needs(self, needs: &'static [&'static str]) -> Self {
        Self { plan: Registration { needs, ..self.plan }, ..self }
    }

    /// The tests that cannot run without it. This is how a test of one chip's own hardware comes ahead
    /// of a generic test, which does not know of it.
    pub const fn needed_by(self, needed_by: &'static [&'static str]) -> Self {
        Self { plan: Registration { needed_by, ..self.plan }, ..self }
    }

    /// The hardware that it is about. It is skipped on a board that lacks any of it. Where several
    /// devices have the role of the first part, it runs once for each, as `STAGE.NAME.DEVICE`.
    pub const fn on(self, parts: &'static [Part]) -> Self {
        Self { parts, ..self }
    }

    /// As [`on`](Self::on), for a test whose first part is a `compatible` string without a driver. It
    /// runs once for each such node, which [`Context::node`] then gives.
    pub const fn on_each(self, parts: &'static [Part]) -> Self {
        assert!(
            matches!(parts, [Part::Compatible(_), ..]),
            "on_each starts with a compatible string"
        );
        Self { parts, for_each: Some(DeviceRole::Other), ..self }
    }

    /// Runs it for each device of this part, like [`on`](Self::on), but also on a board that has none.
    pub const fn for_each(self, part: Part) -> Self {
        Self {
            for_each: Some(part.role().expect("for_each takes a part that has a driver's role")),
            ..self
        }
    }

    /// Puts it in a stage of your own, which its name has to start with.
    pub const fn in_stage(self, stage: Stage) -> Self {
        Self {
            plan: Registration { rank: Some(stage.rank_of(self.plan.name)), ..self.plan },
            ..self
        }
    }

    /// Gives it the DRAM of every controller, and not just of one. It then needs the tests of each.
    pub const fn with_all_dram(self) -> Self {
        Self { uses_all_dram: true, ..self }
    }

    /// Makes it one test of all the DDR controllers together, which a chip with one does not have.
    pub(crate) const fn across_controllers(self) -> Self {
        Self { is_across_controllers: true, ..self.with_all_dram() }
    }

    /// Keeps it out of every plan, unless the `only` option names it without wildcards.
    pub const fn only_by_name(self) -> Self {
        Self { plan: Registration { only_by_name: true, ..self.plan }, ..self }
    }

    /// Keeps it out of a plan without the `full` option, unless the `only` option names it without wildcards.
    pub const fn only_in_full(self) -> Self {
        Self { plan: Registration { only_in_full: true, ..self.plan }, ..self }
    }

    /// On a board that lacks its hardware, leaves it out of the plan and does not skip it. That is for
    /// hardware which a board may well lack although its stage is required.
    pub const fn only_if_present(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// How long it may take by the board's timer, in place of 2 seconds.
    pub const fn limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Stops the build if its name is bad.
    #[doc(hidden)]
    pub const fn checked(self) -> Self {
        Stage::check_test(self.plan.name, self.plan.rank.is_some());
        self
    }

    /// Its name, padded with NULs, for the ELF file's list of tests.
    #[doc(hidden)]
    pub const fn padded_name<const N: usize>(&self) -> [u8; N] {
        let mut padded = [0; N];
        padded.split_at_mut(self.plan.name.len()).0.copy_from_slice(self.plan.name.as_bytes());
        padded
    }

    /// Its line of the ELF file's manifest.
    #[doc(hidden)]
    pub const fn manifest<const N: usize>(&self) -> manifest::Writer<N> {
        let mut line = manifest::Writer::EMPTY
            .fields(manifest::TEST, &[self.plan.name])
            .fields(manifest::NEEDS, self.plan.needs)
            .fields(manifest::NEEDED_BY, self.plan.needed_by)
            .fields(manifest::ONLY_BY_NAME, if self.plan.only_by_name { &[""] } else { &[] });
        let mut parts = self.parts;
        while let [part, others @ ..] = parts {
            line = match (part, part.role()) {
                (Part::Compatible(it), _) => line.fields(manifest::COMPATIBLE, &[it]),
                (Part::Dram, _) | (_, None) => line,
                (_, Some(role)) => line.fields(manifest::ROLE, &[role.label()]),
            };
            parts = others;
        }
        line.end()
    }

    #[doc(hidden)]
    pub const fn name_len(&self) -> usize {
        self.plan.name.len()
    }
}

#[doc(hidden)]
#[linkme::distributed_slice]
pub static FIRSTLIGHT_TESTS: [Test];

/// Adds a [`Test`] to the image, from any crate. A bad name fails the build.
///
/// ```no_run
/// use firstlight_firmware::prelude::*;
///
/// register_test!(
///     Test::new("ext.cool_start", cool_start).on(&[Part::Power]).needs(&["power.rails"])
/// );
///
/// fn cool_start(t: &Context<'_>) -> Outcome {
///     let celsius = t.power()?.temperature()?.celsius;
///     t.metric("temperature", celsius, "C");
///     ensure!(celsius < 60, "the chip is already at {celsius} C");
///     Ok(())
/// }
/// ```
#[macro_export]
macro_rules! register_test {
    ($test:expr) => {
        const _: () = {
            #[$crate::private::linkme::distributed_slice($crate::FIRSTLIGHT_TESTS)]
            #[linkme(crate = $crate::private::linkme)]
            static TEST: $crate::Test = $crate::Test::checked($test);

            // The host checks globs against this section, which is not loaded.
            #[used]
            #[unsafe(link_section = ".firstlight.tests")]
            static TEST_NAME: [u8; TEST.name_len() + 1] = TEST.padded_name();

            #[used]
            #[unsafe(link_section = ".firstlight.manifest")]
            static MANIFEST: [u8; TEST.manifest::<0>().length] = TEST.manifest().bytes;
        };
    };
}
