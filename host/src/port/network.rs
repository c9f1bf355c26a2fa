//! A serial port on a console server, as a plain TCP stream or by RFC 2217.

use std::io::{self, ErrorKind, Read, Write};
use std::mem::take;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::telnet::{self, Telnet};
use super::wire::{WRITE_TIMEOUT, Wire, is_timeout};
use crate::notice::tell;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const NEGOTIATION_TIME: Duration = Duration::from_secs(5);
const SCHEMES: &str = "tcp://HOST:PORT, socket://HOST:PORT or rfc2217://HOST:PORT";

pub(super) struct Connection {
    stream: TcpStream,
    telnet: Option<Telnet>,
    /// What came from the board while the connection was being set up.
    early: Vec<u8>,
    round_trip: Duration,
}

/// Whether a port's name is meant as the address of a console server.
pub(super) fn is_url(name: &str) -> bool {
    name.contains("://")
}

impl Connection {
    pub(super) fn open(url: &str, baud: u32) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let is_telnet = match &*scheme.to_ascii_lowercase() {
            "tcp" | "socket" => false,
            "rfc2217" => true,
            _ => bail!("{url} is no address of a console server: expected {SCHEMES}"),
        };
        // pyserial's own options may follow.
        let address = rest.split(['/', '?']).next().unwrap_or_default();
        let addresses = address
            .to_socket_addrs()
            .with_context(|| format!("cannot find {url}, which has to be {SCHEMES}"))?;
        let (mut connected, mut started) = (Err(ErrorKind::NotFound.into()), Instant::now());
        for address in addresses {
            connected = connected.or_else(|_| {
                started = Instant::now();
                TcpStream::connect_timeout(&address, CONNECT_TIME)
            });
        }
        let stream = connected.with_context(|| format!("cannot connect to {url}"))?;
        // U-Boot is typed at a few bytes at a time.
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let telnet = is_telnet.then(|| Telnet::new(baud));
        let mut connection =
            Self { stream, telnet, early: Vec::new(), round_trip: started.elapsed() };
        connection.set_up(url, baud)?;
        Ok(connection)
    }

    /// Waits for the server's greeting. One whose port is busy or missing says so, and hangs up.
    fn set_up(&mut self, url: &str, baud: u32) -> Result<()> {
        let time = if self.telnet.is_some() { NEGOTIATION_TIME } else { self.backlog_pause() };
        let deadline = Instant::now() + time;
        let is_settled =
            |it: &Telnet| it.confirmed_baud.is_some() || it.takes_settings == Some(false);
        while Instant::now() < deadline && !self.telnet.as_ref().is_some_and(is_settled) {
            match self.read(deadline.saturating_duration_since(Instant::now())) {
                Ok(bytes) if self.early.len() < 1 << 20 => self.early.extend(bytes),
                Err(error) if !is_timeout(&error) => {
                    let said = String::from_utf8_lossy(&self.early);
                    let said = said.lines().rfind(|line| !line.trim().is_empty());
                    bail!(
                        "{url} hung up at once: {:.200}",
                        said.unwrap_or("its port may be in use")
                    )
                }
                _ => {}
            }
        }
        let Some(telnet) = &self.telnet else {
            ensure!(!telnet::is_greeting(&self.early), "{url} speaks Telnet: use rfc2217://");
            return Ok(());
        };
        ensure!(!telnet.refuses_binary, "{url} refuses Telnet's binary mode");
        match (telnet.takes_settings, telnet.confirmed_baud) {
            (None, _) => bail!("{url} does not speak RFC 2217: for a plain stream, use tcp://"),
            // A server gives the rate that its UART really makes.
            (_, Some(set)) => ensure!(
                set.abs_diff(baud) <= baud / 50,
                "{url} cannot do {baud} baud: its port runs at {set}"
            ),
            (_, None) => tell!("firstlight: {url} does not set the baud rate, and keeps its own"),
        }
        Ok(())
    }

    fn read(&mut self, max_wait: Duration) -> io::Result<Vec<u8>> {
        let mut buffer = [0; 4096];
        self.answer()?;
        self.stream.set_read_timeout(Some(max_wait.max(Duration::from_millis(1))))?;
        let bytes = match self.stream.read(&mut buffer)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            length => &buffer[..length],
        };
        Ok(self.telnet.as_mut().map_or(bytes.to_vec(), |telnet| telnet.decode(bytes)))
    }

    fn answer(&mut self) -> io::Result<()> {
        self.telnet.iter_mut().try_for_each(|it| self.stream.write_all(&take(&mut it.outgoing)))
    }
}

impl Wire for Connection {
    fn receive(&mut self, max_wait: Duration) -> io::Result<Vec<u8>> {
        if self.early.is_empty() { self.read(max_wait) } else { Ok(take(&mut self.early)) }
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.telnet {
            Some(_) => self.stream.write_all(&telnet::escaped(bytes)),
            None => self.stream.write_all(bytes),
        }
    }

    fn backlog_pause(&self) -> Duration {
        Duration::from_millis(100) + 2 * self.round_trip
    }
}
