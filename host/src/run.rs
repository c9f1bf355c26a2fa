//! A run under QEMU, from its settings to its report. Everything that boots QEMU goes through
//! [`Run::start`] and [`Session::follow`].

mod outputs;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use firstlight_protocol::log::Verdict;
use firstlight_protocol::options::Setting;
use firstlight_protocol::selects;

use self::outputs::Outputs;
use crate::bundle::Workload;
use crate::cache;
use crate::image::Image;
use crate::live::{self, End, Limits, SILENCE};
use crate::log::{Boot, HostNote, InputLine, Outcome, Reader, Test};
use crate::notice::{self, Notice, tell};
use crate::qemu::{self, Exit, Launch, Machine, Process, Purpose};
use crate::report::Report;
use crate::reporter::{Reporter, Reporting};
use crate::scratch::Scratch;
use crate::timeline::Timeline;

/// The settings of a boot under QEMU.
pub struct Run<'a> {
    /// The machine to boot.
    pub machine: Machine,
    /// The firmware.
    pub image: Image,
    /// The firmware's boot options, which choose and tune the tests.
    pub options: Vec<Setting<'a>>,
    /// The limit for all the boots. Without one, only silence ends it early.
    pub timeout: Option<Duration>,
    /// How often the machine is switched on, for a run each time.
    pub boots: usize,
    /// What the log is held to, and which files are written about it.
    pub reporting: Reporting,
    /// Whether Ctrl-C ends the boot with a report. Only one run of a process may ask for that.
    pub catch_interrupt: bool,
    workload: Option<Workload>,
}

/// A boot that has begun. QEMU ends when this is dropped.
pub struct Session<'a> {
    run: &'a Run<'a>,
    reporter: Reporter<'a>,
    // The fields are dropped in order, and QEMU has to go before the files that it uses.
    qemu: Process,
    _timeline: Option<Timeline<'a>>,
    initrd: Option<Scratch>,
}

impl<'a> Run<'a> {
    /// A run of the image's default tests, which writes no files.
    pub fn new(machine: Machine, image: Image) -> Self {
        Self {
            machine,
            image,
            options: Vec::new(),
            timeout: None,
            boots: 1,
            reporting: Reporting::default(),
            catch_interrupt: false,
            workload: None,
        }
    }

    /// Passes a bundle to the firmware, and runs only the test that reads it, which may not be skipped.
    pub fn with_workload(mut self, workload: Workload) -> Self {
        self.reporting.require.push(workload.test.into());
        Self { workload: Some(workload), ..self }
    }

    /// The kernel command line.
    fn bootargs(&self) -> Result<String> {
        self.image.check_globs(&self.options)?;
        let ours = [
            self.workload.as_ref().map(|workload| Setting::Only(workload.test)),
            Some(Setting::Semihosting(true)),
            // When a debugger stops the core, virtual time jumps to the running test's limit.
            self.machine.gdb.map(|_| Setting::Limits(false)),
        ];
        let options = self.options.iter().chain(ours.iter().flatten());
        Ok(Vec::from_iter(options.map(Setting::to_string)).join(" "))
    }

    /// QEMU's command line. Nothing is built or fetched, so files that it names may be missing.
    pub fn command_line(&self) -> Result<Vec<String>> {
        Ok(Launch::new(Purpose::DryRun, &self.machine, &self.image, &self.bootargs()?)?.line)
    }

    fn launch(&self, boot: usize, initrd: Option<&Scratch>) -> Result<Launch> {
        let machine = Machine { boot: boot.try_into()?, ..self.machine.clone() };
        let mut launch = Launch::new(Purpose::Run, &machine, &self.image, &self.bootargs()?)?;
        if let Some(initrd) = initrd {
            launch.line.extend(["-initrd".into(), initrd.path().display().to_string()]);
        }
        Ok(launch)
    }

    /// Builds QEMU if need be, and starts it.
    pub fn start(&self) -> Result<Session<'_>> {
        let Self { machine, image, workload, .. } = self;
        ensure!(
            workload.is_none() || machine.el != Some(3),
            "with --el 3 there is no loader to pass the bundle: use 1 or 2"
        );
        let initrd = workload.as_ref().map(|it| Scratch::holding(&it.bundle)).transpose()?;
        let launch = self.launch(0, initrd.as_ref())?;
        let reporter = Reporter::new(&self.reporting, image)?;
        if launch.ours {
            qemu::setup()?;
        }
        let _timeline = machine.trace.as_deref().map(Timeline::begin).transpose()?;
        if let Some(port) = machine.gdb {
            explain_gdb(image, &launch, port)?;
        }
        let qemu = Process::start(&launch, self.catch_interrupt)?;
        Ok(Session { run: self, reporter, qemu, _timeline, initrd })
    }
}

impl Session<'_> {
    /// QEMU itself, for a caller that talks to the firmware's shell in place of following a log.
    pub fn qemu(&mut self) -> &mut Process {
        &mut self.qemu
    }

    /// Shows each line of the log to `watch` until the run is over. Then writes the workload's
    /// outputs and the reports.
    pub fn follow(mut self, mut watch: impl FnMut(InputLine<'_>) -> Result<()>) -> Result<Report> {
        let (run, mut reader) = (self.run, self.reporter.criteria.reader(None));
        let mut outputs = run.workload.as_ref().map(Outputs::new);
        let silence = if run.machine.gdb.is_some() { Duration::MAX } else { SILENCE };
        let mut limits = Limits::new(run.timeout, silence, silence);
        limits.cycles_power = run.boots > 1;
        self.reporter.saves_notes = run.boots > 1;
        loop {
            let (cause, can_go_on) = self.read_to_end(&limits, &mut reader, |seen| {
                outputs.iter_mut().for_each(|outputs| outputs.take(&seen));
                watch(seen)
            })?;
            let can_go_on = can_go_on && reader.current().is_some_and(|it| it.refusal.is_none());
            if reader.current().is_none() {
                self.reporter.note(&mut reader, HostNote::NoBoot(&Boot::no_output(&cause)));
            }
            reader.close_boot(&cause);
            if !can_go_on || reader.runs() >= run.boots {
                break;
            }
            // A new QEMU is a power cycle.
            let launch = run.launch(reader.runs(), self.initrd.as_ref());
            match launch.and_then(|launch| Process::start(&launch, run.catch_interrupt)) {
                Ok(qemu) => self.qemu = qemu,
                Err(error) => {
                    self.reporter.note(&mut reader, HostNote::NoBoot(&format!("{error:#}")));
                    break;
                }
            }
        }
        drop(self.qemu);
        if let Some(why) = reader.shortfall(run.boots) {
            self.reporter.note(&mut reader, HostNote::Incomplete(&why));
        }
        let (boots, mut boot) = (reader.boots(), reader.finish(""));
        outputs.inspect(|outputs| outputs.write(&mut boot));
        // An image of the first release states no options, and does not check this itself.
        if boot.options.is_none() && boot.verdict() == Verdict::Pass {
            boot.incomplete = globs_not_run(&run.options, &boot.tests);
        }
        let refusal = boot.refusal.clone();
        let report = self.reporter.finish(boot, boots);
        match refusal {
            Some(refusal) => bail!("{refusal}; --list shows the tests"),
            None => Ok(report),
        }
    }

    /// Reads the serial line to the end of a run. Returns why that came early, if it did, and whether
    /// another run may follow.
    fn read_to_end(
        &mut self,
        limits: &Limits,
        reader: &mut Reader,
        watch: impl FnMut(InputLine<'_>) -> Result<()>,
    ) -> Result<(String, bool)> {
        let Self { run, qemu, reporter, .. } = self;
        let (next, log) = (|max_wait| qemu.next(max_wait), reporter.log.as_mut());
        let end = live::follow(next, limits, reader, log, |_| false, watch)?;
        if let Some(cause) = qemu::library_failure(&run.machine, qemu, &end, reader)? {
            return Ok((cause, !matches!(end, End::Early(_))));
        }
        Ok(match end {
            End::Over | End::Reset(_) => (String::new(), true),
            End::Early(cause) => (cause, false),
            End::Silent(cause) => (cause, true),
            End::Closed => match qemu.wait()? {
                Exit { status, stderr } if reader.boots() == 0 && status.code().is_some() => {
                    bail!("QEMU did not start the image ({status}): {stderr}")
                }
                Exit { status, .. } if status.success() => {
                    ("the machine was reset or switched off".into(), true)
                }
                Exit { status, stderr } => {
                    tell!("{stderr}");
                    (format!("QEMU ended with {status}"), false)
                }
            },
        })
    }
}

/// A sentence for each `only` option that ran none of its tests.
fn globs_not_run(options: &[Setting<'_>], tests: &[Test]) -> Vec<String> {
    let ran = || tests.iter().filter(|test| test.status != Outcome::Skip);
    let not_run = |option: &Setting<'_>| match option {
        Setting::Only(glob) if !ran().any(|test| selects(glob, &test.name)) => {
            Some(format!("'{glob}' was asked for, and none of its tests ran"))
        }
        _ => None,
    };
    options.iter().filter_map(not_run).collect()
}

fn explain_gdb(image: &Image, launch: &Launch, port: u16) -> Result<()> {
    let mut gdb = vec!["gdb-multiarch".to_string()];
    if let (Some(elf), Some(address)) = (&image.elf, launch.load_address) {
        let symbols = cache::file("elf", elf)?;
        gdb.extend(["-ex".into(), format!("symbol-file -o {:#x} {}", address, symbols.display())]);
    }
    gdb.extend(["-ex".into(), format!("target remote 127.0.0.1:{port}")]);
    let gdb = shlex::try_join(gdb.iter().map(String::as_str))?;
    notice::send(Notice::Verbatim(format_args!("firstlight: waiting for GDB:\n  {gdb}\n")));
    Ok(())
}
