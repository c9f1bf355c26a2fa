//! A session with a board on a serial port, from its first boot to the report. It restarts the board
//! after a hang, and between the runs of `--boots`.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use firstlight_protocol::RESET_REQUEST;
use firstlight_protocol::checkpoint::Checkpoint;
use firstlight_protocol::log::Line;

use crate::live::{self, End, Event, Limits, SILENCE};
use crate::log::{Boot, HostNote, InputLine, Reader};
use crate::notice::tell;
use crate::output::Log;
use crate::port::Port;
use crate::report::Report;
use crate::reporter::Reporter;

/// How long the board has to start, unless there is a `--timeout`.
pub(crate) const POWER_ON: Duration = Duration::from_secs(60);
/// A board that has not started this many times in a row is given up.
const MAX_DEAD_BOOTS: u32 = 3;

/// A board's serial console, and how to restart the board.
pub struct Serial<'a> {
    /// The port, such as `/dev/ttyUSB0` or `rfc2217://HOST:PORT`.
    pub port: &'a str,
    /// Its baud rate.
    pub baud: u32,
    /// The limit for the whole session. Without one, only silence ends it early.
    pub timeout: Option<Duration>,
    /// A shell command that switches the board off and on.
    pub power_cycle: Option<&'a str>,
    /// How many runs are wanted.
    pub boots: usize,
}

/// The board or the line failed, and not the user's input: there is no verdict.
#[derive(Debug)]
pub(crate) struct NoAnswer(pub String);

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoAnswer {}

/// What the board is doing.
pub(crate) enum BoardState {
    /// It may be off, at its loader's prompt, or running anything.
    Unknown,
    /// It is being restarted, and its loader has printed this so far.
    Restarting(Vec<u8>),
}

/// What puts the image on the board for each boot.
pub(crate) trait Loader {
    /// Whether a line shows that the loader has started again.
    const IS_BANNER: fn(&str) -> bool;
    /// Whether it can have a boot carry on from a checkpoint.
    fn resumes(&self) -> bool;
    /// What to check on a board that sends text, but no log.
    fn advice(&self) -> &'static str;
    /// Starts the image, and returns what has arrived of its log.
    fn load(
        &mut self,
        link: &mut Link<'_>,
        state: BoardState,
        resume: Option<&Checkpoint>,
    ) -> Result<Vec<u8>>;
}

/// The open port, and what goes with it.
pub(crate) struct Link<'a> {
    pub port: Port,
    pub limits: Limits,
    reporter: Reporter<'a>,
}

impl<'a> Link<'a> {
    /// Opens the port. `first_line` is how long a boot may take to print one, and `doing` says
    /// what the command is about to do.
    pub(crate) fn open(
        serial: &Serial<'_>,
        mut reporter: Reporter<'a>,
        first_line: Duration,
        doing: &str,
    ) -> Result<Self> {
        let Serial { port: name, baud, power_cycle, .. } = *serial;
        let port = Port::open(name, baud, power_cycle)?;
        reporter.log.iter_mut().for_each(Log::begin);
        reporter.saves_notes = power_cycle.is_some() || serial.boots > 1;
        let request = if power_cycle.is_none() { "; switch the board on, or reset it" } else { "" };
        tell!("firstlight: {doing} on {name} at {baud} baud{request}");
        Ok(Self { port, limits: Limits::new(serial.timeout, first_line, SILENCE), reporter })
    }

    /// Waits for what happens next on the line, and saves it in the log.
    pub(crate) fn next(&mut self, max_wait: Duration) -> Event {
        let event = self.port.next(max_wait.min(self.limits.left().unwrap_or(max_wait)));
        if let (Event::Serial(bytes), Some(log)) = (&event, &mut self.reporter.log) {
            log.write(bytes);
        }
        event
    }

    /// Whether nothing more can be done: the port has gone, the time is up, or the user said so.
    pub(crate) fn has_ended(&self) -> bool {
        self.port.has_ended() || self.limits.expired().is_some()
    }

    /// The last power cycle may not have ended, if the run was short.
    fn wait_for_power_switch(&mut self) {
        while self.port.is_switching() && !self.has_ended() {
            self.next(Duration::from_millis(100));
        }
    }

    /// Cycles the power, if there is a command for that.
    pub(crate) fn cycle_power(&mut self) -> BoardState {
        if !self.port.has_power_switch() {
            return BoardState::Unknown;
        }
        self.wait_for_power_switch();
        if !self.has_ended() {
            tell!("firstlight: cycling the power");
            self.reporter.save(HostNote::PowerCycle);
            self.port.cycle_power();
        }
        BoardState::Restarting(Vec::new())
    }

    /// Asks the firmware, which has finished a run, to reset the board.
    fn request_reset(&mut self) -> BoardState {
        tell!("firstlight: asking the firmware to reset the board");
        for &key in RESET_REQUEST {
            // The UART may hold only one byte. What arrives meanwhile stays in the port's buffer.
            std::thread::sleep(Duration::from_millis(10) + self.port.time_for(2));
            self.port.write(&[key]);
        }
        BoardState::Restarting(Vec::new())
    }

    /// Follows the port to the end of a boot.
    fn follow<L: Loader>(
        &mut self,
        reader: &mut Reader,
        mut watch: impl FnMut(InputLine<'_>) -> Result<()>,
    ) -> Result<End> {
        let Self { port, limits, reporter } = self;
        let (mut has_warned, has_begun) = (false, Cell::new(false));
        let next = |max_wait| {
            if has_begun.take() {
                port.board_is_up();
            }
            // A boot ROM may use another rate than the loader, so noise is no reason to stop.
            if !has_warned && let Some(warning) = port.wrong_baud_rate() {
                tell!("firstlight: {warning}");
                has_warned = true;
            }
            port.next(max_wait)
        };
        live::follow(next, limits, reader, reporter.log.as_mut(), L::IS_BANNER, |seen| {
            has_begun.update(|so_far| so_far || matches!(seen, InputLine::Log(_, Line::Version)));
            watch(seen)
        })
    }

    /// One boot, which it leaves closed in `reader`.
    fn boot<L: Loader>(
        &mut self,
        loader: &mut L,
        state: BoardState,
        resume: Option<&Checkpoint>,
        reader: &mut Reader,
        mut watch: impl FnMut(InputLine<'_>) -> Result<()>,
    ) -> Result<End> {
        if let BoardState::Restarting(_) = state {
            reader.await_boot();
        }
        match loader.load(self, state, resume) {
            Ok(first_bytes) => reader.feed(&first_bytes, &mut watch)?,
            // After the first boot, no error may cost the report.
            Err(error) if error.is::<NoAnswer>() || reader.runs() != 0 => {
                let why = format!("{error:#}");
                self.reporter.note(reader, HostNote::NoBoot(&why));
                return Ok(if self.has_ended() { End::Early(why) } else { End::Silent(why) });
            }
            Err(error) => return Err(error),
        }
        let mut end = self.follow::<L>(reader, watch)?;
        let cause = match &end {
            End::Over => String::new(),
            End::Early(cause) | End::Silent(cause) => cause.clone(),
            End::Reset(_) => "the board was reset".into(),
            End::Closed => self.port.gone(),
        };
        match (reader.current(), &end) {
            (None, _) => {
                let mut why = Boot::no_output(&cause);
                if !matches!(end, End::Closed | End::Reset(_)) {
                    why += &format!("; {}", self.port.diagnosis(loader.advice()));
                }
                self.reporter.note(reader, HostNote::NoBoot(&why));
            }
            // The next boot would refuse the same options.
            (Some(boot), _) if boot.refusal.is_some() => end = End::Early(cause.clone()),
            (Some(boot), _) if boot.checkpoint.is_some() && reader.keeps_resetting() => tell!(
                "firstlight: the run begins afresh after each reset, so its record does not \
                 survive in this board's RAM; `flash --serial` passes it on"
            ),
            _ => {}
        }
        reader.close_boot(&cause);
        Ok(end)
    }

    /// Boots the board until it has made `runs` runs or can make no more, and reports on them. Each
    /// has to be of `build`, if there is one.
    pub(crate) fn run(
        mut self,
        loader: &mut impl Loader,
        runs: usize,
        build: Option<String>,
        mut watch: impl FnMut(InputLine<'_>) -> Result<()>,
    ) -> Result<Report> {
        self.limits.cycles_power = self.port.has_power_switch() && (runs > 1 || loader.resumes());
        let mut reader = self.reporter.criteria.reader(build).timing_tests();
        let (mut state, mut resume, mut dead_boots) = (self.cycle_power(), None, 0);
        loop {
            let boots_before = reader.boots();
            let end = self.boot(loader, state, resume.as_ref(), &mut reader, &mut watch)?;
            dead_boots = if reader.boots() == boots_before { dead_boots + 1 } else { 0 };
            resume = reader.checkpoint().filter(|_| loader.resumes()).cloned();
            if (resume.is_none() && reader.runs() >= runs) || dead_boots == MAX_DEAD_BOOTS {
                break;
            }
            state = match end {
                // The next run has to begin with a power cycle, if that is what the user asked for.
                End::Reset(banner) if resume.is_some() || !self.port.has_power_switch() => {
                    BoardState::Restarting(banner)
                }
                End::Over | End::Silent(_) | End::Reset(_) if self.port.has_power_switch() => {
                    self.cycle_power()
                }
                End::Over => self.request_reset(),
                _ => break,
            };
            match resume {
                Some(_) => tell!("firstlight: carrying the run on after the hang"),
                None => tell!("firstlight: boot {} of {runs}", reader.runs() + 1),
            }
        }
        self.wait_for_power_switch();
        // If the power was not cycled, the run may have been one that was under way already.
        if let Some(why) = reader.shortfall(runs).or_else(|| self.port.power_failure()) {
            self.reporter.note(&mut reader, HostNote::Incomplete(&why));
        }
        let (boots, boot) = (reader.boots(), reader.finish(""));
        Ok(self.reporter.finish(boot, boots))
    }

    /// Ends a session in which the image could not be started.
    pub(crate) fn give_up(self, problem: &str) -> Report {
        let mut reader = Reader::default();
        reader.note(HostNote::NoBoot(problem));
        self.reporter.finish(reader.finish(""), 0)
    }
}
