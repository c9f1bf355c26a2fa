//! Gets U-Boot to its prompt, and disturbs nothing else that may be on the line.
//!
//! Ctrl-C would kill a Linux job, and Enter would run a half-typed command. So until U-Boot has been
//! recognised, all that is typed is commas, with the keys that erase it. The echo tells who is reading:
//! nobody while a loader starts, U-Boot's line editor, or something else.

use std::mem;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::console::Console;
use super::stop_keys;
use super::ymodem::Line;

/// It stops most autoboots, and clears the line at the prompt.
const CTRL_C: u8 = 3;
/// U-Boot's answer to that at its prompt, before the next prompt. No Linux shell gives it, and nor
/// does U-Boot's newer one.
const INTERRUPT: &str = "<INTERRUPT>";
const BACKSPACE: u8 = 8;
const TAB: u8 = 9;
const DELETE: u8 = 0x7f;
/// It means little to a pager or an editor, or to a shell in vi's command mode.
const MARK: u8 = b',';

/// Leaves any line as it was. Like any key, it also stops most countdowns.
const ECHO_TEST: [u8; 2] = [MARK, DELETE];
/// How terminals and line editors show that they have erased it.
const ERASURES: [&str; 3] = ["\x08 \x08", "\x08\x1b[", "^?"];
/// Types two, goes left (Ctrl-B), erases the first, goes right (Ctrl-F), and erases the second.
const EDITOR_TEST: [u8; 6] = [MARK, MARK, 2, DELETE, 6, DELETE];
/// U-Boot's echo of that. It rewrites the rest of the line, where a shell only shortens it.
const U_BOOT_ECHO: &str = ",,\x08\x08, \x08\x08,\x08 \x08";
/// That of a U-Boot without CONFIG_CMDLINE_EDITING, but also of a login prompt.
const PLAIN_ECHO: &str = ",,\x02\x08 \x08\x06\x08 \x08";

/// What only comes once U-Boot has handed the console on.
const HANDOVERS: [&str; 8] = [
    "Starting kernel",
    "Booting Linux",
    "Linux version",
    "EFI stub:",
    "GNU GRUB",
    "login:",
    "TAP version",
    "^C",
];
/// In lower case.
const COUNTDOWNS: [&str; 6] = [
    "stop autoboot",
    "abort autoboot",
    "autoboot in",
    "autobooting in",
    "to enter prompt",
    "stop auto-boot",
];
/// What Linux says last, and what the firmware before U-Boot starts a line with.
const RESETS: [&str; 6] =
    ["reboot: Restarting", "NOTICE:  ", "DDR Version", "DDR V1.", "DDR version", "G12B:BL"];
/// Each starts a line, and the version follows.
const BANNERS: [&str; 3] = ["U-Boot ", "U-Boot SPL ", "U-Boot TPL "];

/// A shell that finds several keys waiting may echo only their sum.
const KEY_GAP: Duration = Duration::from_millis(20);
const KEY_REPEAT: Duration = Duration::from_millis(100);
/// An echo can wait behind this many bytes of Linux's output, which take 0.36 s at 115,200 baud.
const OUTPUT_QUEUE: usize = 4096;
/// What the board, the adapter and the host may add to that.
const LATENCY: Duration = Duration::from_millis(150);
const QUIET_TIME: Duration = Duration::from_millis(500);
/// How long a banner or a countdown shows that U-Boot has the console.
const LOADER_TIME: Duration = Duration::from_secs(15);
/// The most that is kept of what the board says.
const MAX_HEARD: usize = 16 << 10;
const MAX_COUNTDOWN: usize = 160;

/// Who reads the line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    /// Nothing echoes: the board is off, or is starting.
    Nobody,
    UBoot,
    Other,
}

struct Listener<'a, 'b, 'c> {
    console: &'a mut Console<'b, 'c>,
    deadline: Instant,
    /// The longest that an echo takes.
    echo_time: Duration,
    /// What the user says stops the autoboot.
    stop_string: Option<&'a str>,
    /// The latest line with a countdown since the last handover, as far as it has arrived.
    countdown: String,
    is_in_countdown: bool,
    /// Whether the board has been seen to reset since the last test.
    has_reset: bool,
    /// What has arrived since the last test began.
    heard: String,
    /// The line that is arriving.
    line: String,
    /// When there was last a sign of U-Boot, unless something else has shown itself since.
    sign: Option<Instant>,
    has_new_sign: bool,
    /// By the last test, or by a handover since.
    reader: Reader,
}

/// Waits for a U-Boot that is starting, or already at its prompt. Returns the prompt, with the line
/// feed before it, or `None` at the deadline.
///
/// If the board `is_restarting`, nothing is typed before U-Boot has shown itself. Any prompt until then
/// is about to go.
pub(super) fn stop(
    console: &mut Console<'_, '_>,
    is_restarting: bool,
    stop_string: Option<&str>,
    deadline: Instant,
) -> Result<Option<String>> {
    let mut listener = Listener {
        echo_time: console.time_for(OUTPUT_QUEUE) + LATENCY,
        stop_string,
        countdown: String::new(),
        is_in_countdown: false,
        has_reset: false,
        console,
        deadline,
        heard: String::new(),
        line: String::new(),
        sign: None,
        has_new_sign: false,
        reader: Reader::Other,
    };
    if is_restarting {
        while !listener.has_sign() && listener.receive(deadline)? && !listener.is_late() {}
        listener.reader = Reader::Nobody;
    } else {
        listener.identify()?;
    }
    while !listener.is_late() {
        if listener.has_loader() {
            if let Some(prompt) = listener.interrupt()? {
                return Ok(Some(prompt));
            }
        } else {
            listener.wait_for_sign_or_prompt()?;
            if !listener.has_loader() && !listener.is_late() {
                listener.identify()?;
            }
        }
    }
    Ok(None)
}

impl Listener<'_, '_, '_> {
    fn is_late(&self) -> bool {
        Instant::now() >= self.deadline
    }

    fn has_sign(&self) -> bool {
        self.sign.is_some_and(|at| at.elapsed() < LOADER_TIME)
    }

    fn has_loader(&self) -> bool {
        self.reader != Reader::Other && self.has_sign()
    }

    /// Finds out who reads the line.
    fn identify(&mut self) -> Result<()> {
        let is_erased = |it: &Self| ERASURES.iter().any(|erasure| it.heard.contains(erasure));
        self.heard.clear();
        // After a reset, the wait for an echo goes on through the banner, and is not begun again.
        let awaits_sign = !(mem::take(&mut self.has_new_sign) | mem::take(&mut self.has_reset));
        self.type_keys(&ECHO_TEST)?;
        self.listen(self.echo_time, |it| is_erased(it) || awaits_sign && it.has_new_sign)?;
        if awaits_sign && self.has_new_sign && !is_erased(self) {
            // The board may have been off for those keys, and its countdown can be as short as 0.
            self.type_keys(&ECHO_TEST)?;
            self.listen(self.echo_time, is_erased)?;
        }
        self.reader = if !is_erased(self) {
            if self.heard.starts_with(char::from(MARK)) { Reader::Other } else { Reader::Nobody }
        } else if self.heard.contains("^?") {
            // This terminal erases with the other key.
            self.type_keys(&[BACKSPACE; 2])?;
            Reader::Other
        } else if self.heard.contains(ERASURES[0]) {
            self.identify_editor()?
        } else {
            Reader::Other
        };
        match self.reader {
            Reader::Nobody => {}
            Reader::UBoot => self.sign = Some(Instant::now()),
            Reader::Other => self.sign = None,
        }
        Ok(())
    }

    /// For a reader that erases as U-Boot does. So do a login prompt, and Linux while a job runs.
    fn identify_editor(&mut self) -> Result<Reader> {
        let is_u_boot = |it: &Self| {
            it.heard.contains(U_BOOT_ECHO) || it.has_sign() && it.heard.contains(PLAIN_ECHO)
        };
        self.heard.clear();
        self.type_keys(&EDITOR_TEST)?;
        self.listen(self.echo_time, is_u_boot)?;
        if is_u_boot(self) {
            return Ok(Reader::UBoot);
        }
        if self.heard.contains(PLAIN_ECHO) {
            // A login prompt echoes a tab as it is. U-Boot gives spaces, or a bell if it completes
            // commands: none ends in the commas that are still on the line.
            self.heard.clear();
            self.type_keys(&[TAB])?;
            self.listen(self.echo_time, |it| !it.heard.is_empty())?;
            if !self.heard.is_empty() && self.heard.chars().all(|c| c == ' ' || c == '\x07') {
                return Ok(Reader::UBoot);
            }
            let typed = 2 + usize::from(self.heard.contains(char::from(TAB)));
            self.type_keys(&vec![DELETE; typed])?;
            self.listen(self.echo_time, |_| false)?;
        } else if self.heard.contains("^B") || self.heard.contains('\x02') {
            // It took the cursor keys for text, and so erased those.
            self.type_keys(&[DELETE; 2])?;
            self.listen(self.echo_time, |_| false)?;
        }
        Ok(Reader::Other)
    }

    /// A prompt is an unfinished line with silence after it. A reset ends the wait too, so that it is
    /// known by the time of U-Boot's banner that Linux has gone.
    fn wait_for_sign_or_prompt(&mut self) -> Result<()> {
        // What came during a test that nobody answered may be a prompt too.
        if self.reader != Reader::Nobody {
            self.heard.clear();
        }
        self.has_new_sign = false;
        while !self.has_new_sign && !self.has_reset && !self.is_late() {
            let has_spoken = self.receive(Instant::now() + QUIET_TIME)?;
            let news = self.heard.rsplit('\n').next().unwrap_or_default();
            if !has_spoken && news.contains(|c: char| c.is_ascii_graphic()) {
                break;
            }
        }
        Ok(())
    }

    /// Sends Ctrl-C, and any keys that the countdown asks for, for as long as U-Boot has the console.
    /// Returns the prompt, if it comes.
    fn interrupt(&mut self) -> Result<Option<String>> {
        self.heard.clear();
        while self.has_loader() && !self.is_late() {
            if self.reader == Reader::Nobody && !self.heard.contains(INTERRUPT) {
                let asked = stop_keys::asked_for(&self.countdown);
                for key in self.stop_string.map_or(asked, Vec::from) {
                    if self.has_loader() {
                        self.type_keys(&[key])?;
                    }
                }
            }
            if !self.has_loader() {
                break;
            }
            self.console.send(&[CTRL_C])?;
            self.listen(KEY_REPEAT, |_| false)?;
            let is_answered = self.heard.matches(INTERRUPT).count() >= 2;
            if is_answered || ends_in_repeats(&self.heard) {
                // Without that answer, only the echo shows that this is U-Boot's prompt.
                if !is_answered {
                    self.identify()?;
                }
                if (is_answered || self.reader == Reader::UBoot)
                    && let Some(prompt) = self.ask_for_prompt()?
                    && self.ask_for_prompt()?.as_ref() == Some(&prompt)
                {
                    return Ok(Some(format!("\n{prompt}")));
                }
            }
        }
        (self.reader, self.sign) = (Reader::Other, None);
        Ok(None)
    }

    /// The unfinished line with which U-Boot answers one Ctrl-C.
    fn ask_for_prompt(&mut self) -> Result<Option<String>> {
        let prompt = |it: &Self| {
            let line = it.heard.rsplit('\n').next().unwrap_or_default();
            (!line.trim().is_empty() && !line.contains(INTERRUPT)).then(|| line.to_string())
        };
        if !self.has_loader() {
            return Ok(None);
        }
        self.heard.clear();
        self.console.send(&[CTRL_C])?;
        self.listen(QUIET_TIME, |it| prompt(it).is_some())?;
        self.listen(KEY_REPEAT, |_| false)?;
        Ok(prompt(self))
    }

    fn type_keys(&mut self, keys: &[u8]) -> Result<()> {
        for &key in keys {
            self.console.send(&[key])?;
            self.listen(KEY_GAP, |_| false)?;
        }
        Ok(())
    }

    fn listen(&mut self, time: Duration, is_enough: impl Fn(&Self) -> bool) -> Result<()> {
        let end = Instant::now() + time;
        while !is_enough(self) && self.receive(end)? {}
        Ok(())
    }

    /// Waits for more text, and looks for signs in it. Returns false if none has come by `end`.
    fn receive(&mut self, end: Instant) -> Result<bool> {
        let Some(bytes) = self.console.take(end.min(self.deadline))? else { return Ok(false) };
        let text = String::from_utf8_lossy(&bytes);
        for character in text.chars() {
            self.line.push(character);
            if HANDOVERS.iter().any(|handover| self.line.ends_with(handover)) {
                (self.reader, self.sign) = (Reader::Other, None);
                self.countdown.clear();
            } else if ends_in_countdown(&self.line) || ends_in_banner(&self.line) {
                (self.sign, self.has_new_sign) = (Some(Instant::now()), true);
                self.is_in_countdown |= ends_in_countdown(&self.line);
            } else if self.reader == Reader::Other {
                self.has_reset |= RESETS.iter().any(|words| self.line.ends_with(words));
            }
            if self.is_in_countdown && self.line.len() <= MAX_COUNTDOWN {
                self.countdown.clone_from(&self.line);
            }
            if matches!(character, '\n' | '\r') || self.line.len() > MAX_HEARD {
                self.is_in_countdown = false;
                self.line.clear();
            }
        }
        self.heard
            .drain(..self.heard.floor_char_boundary(self.heard.len().saturating_sub(MAX_HEARD)));
        self.heard += &text;
        Ok(true)
    }
}

/// Whether a line is U-Boot's banner, or that of its SPL or TPL.
pub(super) fn is_banner(line: &str) -> bool {
    let mut versions = BANNERS.iter().filter_map(|start| line.strip_prefix(start));
    versions.any(|version| version.starts_with(|c: char| c.is_ascii_digit()))
}

/// Linux can print a banner or a countdown too, from a saved log.
fn ends_in_banner(line: &str) -> bool {
    let before_digit = line.strip_suffix(|c: char| c.is_ascii_digit());
    before_digit.is_some_and(|start| BANNERS.contains(&start))
}

fn ends_in_countdown(line: &str) -> bool {
    let end = |length| line.get(line.len().saturating_sub(length)..).unwrap_or_default();
    COUNTDOWNS.iter().any(|words| end(words.len()).eq_ignore_ascii_case(words))
}

/// Whether the same text has come three times in a row, as the prompt of U-Boot's newer shell does
/// after three Ctrl-Cs. A row of dots or hashes does not count.
fn ends_in_repeats(heard: &str) -> bool {
    (2..=64).any(|length| {
        let last = Vec::from_iter(heard.as_bytes().rchunks_exact(length).take(3));
        matches!(last[..], [a, b, c] if a == b && b == c && a.iter().any(|&byte| byte != a[0]))
    })
}
