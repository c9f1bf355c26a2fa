//! A board as a lab has it: QEMU behind a power switch, with its console on Debian's `ser2net`.
//! Everything listens on loopback.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::cable::{open_raw, plug_in};
use crate::rig::Rig;

/// A process that ends with the test.
pub struct Daemon(pub Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Waits for a server. Connecting to find out would use up a console.
pub fn await_listener(port: u16) {
    let (start, address) = (Instant::now(), format!(":{port:04X} "));
    let is_listening = |table| {
        let sockets = std::fs::read_to_string(table).unwrap_or_default();
        sockets.lines().any(|line| line.contains(&address) && line.contains(" 0A "))
    };
    while !["/proc/net/tcp", "/proc/net/tcp6"].into_iter().any(is_listening) {
        assert!(start.elapsed() < Duration::from_secs(120), "nothing listens on {port}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Serves `device` by the scheme `tcp`, `socket` or `rfc2217`, at 9600 baud. Returns its URL.
pub fn ser2net(scheme: &str, device: &str) -> (Daemon, String) {
    let (port, telnet) = (free_port(), if scheme == "rfc2217" { "telnet(rfc2217)," } else { "" });
    let connection = format!(
        "connection: &board#  accepter: {telnet}tcp,127.0.0.1,{port}#  \
         connector: serialdev(nouucplock=true),{device},9600n81,local"
    );
    let mut ser2net = Command::new("/usr/sbin/ser2net");
    let daemon = Daemon(ser2net.args(["-n", "-Y", &connection]).spawn().unwrap());
    await_listener(port);
    (daemon, format!("{scheme}://127.0.0.1:{port}"))
}

/// The command line of `virt` with U-Boot and the emulated SoC, and with these flags of `run`.
pub fn u_boot_machine(flags: &str) -> Vec<String> {
    let mut rig = Rig::with_models(&format!("--machine u-boot {flags}"));
    for option in ["-kernel", "-append"] {
        let at = rig.line.iter().position(|word| word == option).unwrap();
        rig.line.drain(at..=at + 1);
    }
    // U-Boot's `loady` waits by counting, which at one instruction a nanosecond takes long.
    *rig.value("-icount") = "shift=4,sleep=off".into();
    rig.line
}

struct Power {
    line: Vec<String>,
    cable: File,
    qemu: Option<(Daemon, ChildStdin)>,
    /// What comes before the board has set its UART up is lost, as on a real one. QEMU would queue it,
    /// and may then take no more.
    has_spoken: Arc<AtomicBool>,
    switched_on: usize,
    /// After this many more bytes from the host, the power is cycled. The last comes first.
    glitches: Vec<usize>,
    bytes_to_board: usize,
    /// In what the board prints, the character after this text is replaced.
    garbled_after: &'static [u8],
}

impl Power {
    fn switch(&mut self, is_on: bool) {
        self.qemu = None;
        if is_on {
            let mut qemu = Command::new(&self.line[0]);
            qemu.args(&self.line[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut qemu = qemu.stderr(Stdio::null()).spawn().unwrap();
            let (rx, tx) = (qemu.stdin.take().unwrap(), qemu.stdout.take().unwrap());
            let (mut cable, mark) = (self.cable.try_clone().unwrap(), self.garbled_after);
            self.has_spoken = Arc::default();
            let has_spoken = self.has_spoken.clone();
            thread::spawn(move || {
                let mut sent = Vec::new();
                BufReader::new(tx).bytes().try_for_each(|byte| {
                    sent.push(if !mark.is_empty() && sent.ends_with(mark) { b'x' } else { byte? });
                    has_spoken.store(sent.len() > 8, Relaxed);
                    cable.write_all(&sent[sent.len() - 1..])
                })
            });
            (self.qemu, self.switched_on) = (Some((Daemon(qemu), rx)), self.switched_on + 1);
        }
    }

    fn receive(&mut self, bytes: &[u8]) {
        self.bytes_to_board += bytes.len();
        if let Some(left) = self.glitches.last_mut() {
            *left = left.saturating_sub(bytes.len());
        }
        if self.glitches.pop_if(|left| *left == 0).is_some() {
            self.switch(true);
        } else if let Some((_, rx)) = self.qemu.as_mut().filter(|_| self.has_spoken.load(Relaxed)) {
            let _ = rx.write_all(bytes);
        }
    }
}

/// It starts switched off.
pub struct Board {
    /// Its serial port.
    pub device: String,
    /// Where its switch takes `GET /0`, `GET /1` and `GET /cycle`.
    pub switch_port: u16,
    power: Arc<Mutex<Power>>,
    /// Without this, the other end of the pseudo-terminal hangs up between its users.
    _keeps_open: File,
}

impl Board {
    pub fn new(line: Vec<String>) -> Self {
        let (mut cable, device) = plug_in();
        let _keeps_open = open_raw(&device);
        let power = Arc::new(Mutex::new(Power {
            line,
            cable: cable.try_clone().unwrap(),
            qemu: None,
            has_spoken: Arc::default(),
            switched_on: 0,
            glitches: Vec::new(),
            bytes_to_board: 0,
            garbled_after: b"",
        }));
        let (to_board, switched) = (Arc::downgrade(&power), Arc::downgrade(&power));
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let (Ok(length @ 1..), Some(power)) =
                (cable.read(&mut buffer), to_board.upgrade())
            {
                power.lock().unwrap().receive(&buffer[..length]);
            }
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let switch_port = listener.local_addr().unwrap().port();
        let serve = move |mut client: TcpStream| -> io::Result<()> {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let power = switched.upgrade().ok_or(io::ErrorKind::NotFound)?;
            power.lock().unwrap().switch(!request[0].starts_with("GET /0"));
            client.write_all(b"HTTP/1.0 200 OK\r\n\r\n")
        };
        thread::spawn(move || listener.incoming().try_for_each(|client| serve(client?)));
        Self { device, switch_port, power, _keeps_open }
    }

    /// The flag that has the command cycle its power.
    pub fn power_cycle(&self) -> String {
        let port = self.switch_port;
        format!(
            r#"--power-cycle "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}; (echo GET /cycle; echo) >&3; read <&3'""#
        )
    }

    pub fn switch_on(&self) {
        self.power.lock().unwrap().switch(true);
    }

    /// Has it reset after each of these counts of bytes from the host.
    pub fn with_glitches(self, counts: &[usize]) -> Self {
        self.power.lock().unwrap().glitches = counts.iter().rev().copied().collect();
        self
    }

    pub fn garbled_after(self, text: &'static str) -> Self {
        self.power.lock().unwrap().garbled_after = text.as_bytes();
        self
    }

    pub fn times_switched_on(&self) -> usize {
        self.power.lock().unwrap().switched_on
    }

    pub fn bytes_received(&self) -> usize {
        self.power.lock().unwrap().bytes_to_board
    }
}
