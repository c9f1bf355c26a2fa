//! What kind of run a report or a log is from. Counts of two kinds say nothing about each other.

use firstlight_hsi::Geometry;
use firstlight_protocol::options::Setting;

use crate::log::{Boot, Outcome};

/// The boot options that change how much work a test does, or what is counted with that work.
const OPTIONS: [&str; 5] = ["full", "quick", "sample", "repeat", "duration"];

/// The properties of a run that decide its counts, always in the same order.
pub(crate) struct RunKind {
    properties: Vec<Property>,
}

struct Property {
    name: String,
    /// None if the run does not state it.
    value: Option<String>,
}

impl RunKind {
    pub(crate) fn of(run: &Boot) -> Self {
        let (firmware, options, tests) = (run.firmware.as_ref(), run.options.as_ref(), &run.tests);
        let test = |name| tests.iter().find(|it| it.name == name && it.status == Outcome::Pass);
        let info = |name, lead: &str| {
            test(name)?.message.lines().find_map(|line| line.strip_prefix(lead)).map(String::from)
        };
        let metric = |name, metric: &str| Some(test(name)?.metrics.get(metric)?.to_string());
        let source = info("pmu.detect", "instructions counted by ");
        let cycles = test("pmu.detect").map(|it| it.message.contains("emulator's virtual time"));
        let cores = run.coverage.cores.map(|cores| cores.present.to_string());
        // The first release knew only the default geometry, and did not log it.
        let identities = tests.iter().filter(|it| {
            it.status == Outcome::Pass && firstlight_protocol::selects("npu.identity", &it.name)
        });
        let geometries = identities.map(|it| {
            let logged = it.message.lines().find_map(|line| line.strip_prefix("geometry: "));
            logged.map_or_else(|| Geometry::DEFAULT.to_string(), String::from)
        });
        let facts = [
            ("the board", firmware.map(|it| it.board.clone())),
            ("the entry level", firmware.map(|it| it.entry.clone())),
            ("the CPU", info("cpu.identity", "").filter(|line| line.contains("MIDR_EL1"))),
            ("the CPU's feature set", info("cpu.identity", "features: ")),
            ("the number of cores", cores.or(metric("cpu.cores", "cores"))),
            ("the instruction counter", source.and_then(|it| it.split(':').next().map(Into::into))),
            ("time", cycles.map(|is_virtual| if is_virtual { "virtual" } else { "real" }.into())),
            ("the NPU's geometry", geometries.reduce(|all, next| format!("{all} and {next}"))),
            // This gives `--full` away where the options are not stated.
            ("the size of matmul.cpu_scalar", metric("matmul.cpu_scalar", "macs")),
        ];
        let facts = facts.into_iter().map(|(name, value)| Property { name: name.into(), value });
        let options = OPTIONS.map(|key| {
            let value = options.map(|_| match run.option(key).last() {
                None | Some("0") => "off".into(),
                Some(value) => match Setting::new(key, value) {
                    Ok(Setting::Full(_) | Setting::Quick(_)) => "on".into(),
                    Ok(Setting::Duration(seconds)) => format!("{seconds}s"),
                    _ => value.into(),
                },
            });
            Property { name: format!("--{key}"), value }
        });
        Self { properties: options.into_iter().chain(facts).collect() }
    }

    /// How the run of `now` differs from this one, as far as both tell.
    pub(crate) fn differences(&self, now: &Self) -> Option<String> {
        let short = |value: &String| format!("{value:.80}").replace(char::is_control, " ");
        let changed = self.properties.iter().zip(&now.properties).filter_map(|(old, new)| {
            let (before, after) =
                old.value.as_ref().zip(new.value.as_ref()).filter(|(a, b)| a != b)?;
            Some(format!("{} was '{}', and is '{}'", old.name, short(before), short(after)))
        });
        changed.reduce(|all, next| format!("{all}; {next}"))
    }
}
