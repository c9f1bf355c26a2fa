//! The client's side of Telnet (RFC 854) in binary mode, with the serial port's settings of RFC 2217.
//! It does no I/O itself.

use std::mem::take;

/// "Interpret as command". As data, this byte is sent twice.
const IAC: u8 = 255;
const DONT: u8 = 254;
const DO: u8 = 253;
const WONT: u8 = 252;
const WILL: u8 = 251;
const SUBOPTION: u8 = 250;
const END_OF_SUBOPTION: u8 = 240;

const BINARY: u8 = 0;
const ECHO: u8 = 1;
const SUPPRESS_GO_AHEAD: u8 = 3;
const COM_PORT: u8 = 44;
/// The options that we use, and those that we let the server use.
const OURS: [u8; 3] = [BINARY, SUPPRESS_GO_AHEAD, COM_PORT];
const THEIRS: [u8; 4] = [BINARY, ECHO, SUPPRESS_GO_AHEAD, COM_PORT];

const SET_BAUD_RATE: u8 = 1;
/// Each is a command and its value: 8 data bits, no parity, 1 stop bit, and no flow control.
const LINE_SETTINGS: [[u8; 2]; 4] = [[2, 8], [3, 1], [4, 1], [5, 1]];
/// The server answers a command with its number plus this.
const ANSWER: u8 = 100;
/// No suboption that we read is longer.
const MAX_SUBOPTION: usize = 8;

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Data,
    Command,
    /// After WILL, WONT, DO or DONT.
    Option(u8),
    Suboption,
    CommandInSuboption,
}

pub(super) struct Telnet {
    state: State,
    suboption: Vec<u8>,
    baud: u32,
    /// The WILLs and DOs that we have sent. Neither is sent twice, or the two sides would never stop.
    offered: Vec<[u8; 2]>,
    /// What has to go to the server.
    pub outgoing: Vec<u8>,
    /// Whether the server takes the port's settings, once it has said.
    pub takes_settings: Option<bool>,
    /// The baud rate that it has confirmed.
    pub confirmed_baud: Option<u32>,
    /// Whether it has refused to pass all eight bits unchanged.
    pub refuses_binary: bool,
}

/// Data as it goes on the connection.
pub(super) fn escaped(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().flat_map(|&byte| [byte].repeat(1 + usize::from(byte == IAC))).collect()
}

/// Whether a server that begins with these bytes speaks Telnet. Noise from a UART has single IACs too.
pub(super) fn is_greeting(bytes: &[u8]) -> bool {
    matches!(bytes, [IAC, WILL..=DONT, ..=49, IAC, WILL..=DONT, ..])
}

impl Telnet {
    pub(super) fn new(baud: u32) -> Self {
        let mut telnet = Self {
            state: State::Data,
            suboption: Vec::new(),
            baud,
            offered: Vec::new(),
            outgoing: Vec::new(),
            takes_settings: None,
            confirmed_baud: None,
            refuses_binary: false,
        };
        OURS.into_iter().for_each(|option| telnet.offer(WILL, option));
        [BINARY, SUPPRESS_GO_AHEAD].into_iter().for_each(|option| telnet.offer(DO, option));
        telnet
    }

    fn offer(&mut self, verb: u8, option: u8) {
        if !self.offered.contains(&[verb, option]) {
            self.offered.push([verb, option]);
            self.outgoing.extend([IAC, verb, option]);
        }
    }

    /// The board's bytes among those that came from the server.
    pub(super) fn decode(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut data = Vec::new();
        for &byte in bytes {
            self.state = match (self.state, byte) {
                (State::Data, IAC) => State::Command,
                (State::Data, _) | (State::Command, IAC) => {
                    data.push(byte);
                    State::Data
                }
                (State::Command, WILL..=DONT) => State::Option(byte),
                (State::Command, SUBOPTION) => State::Suboption,
                (State::Command, _) => State::Data,
                (State::Option(verb), option) => {
                    self.negotiate(verb, option);
                    State::Data
                }
                (State::Suboption, IAC) => State::CommandInSuboption,
                (State::Suboption, _) | (State::CommandInSuboption, IAC) => {
                    self.suboption.extend((self.suboption.len() < MAX_SUBOPTION).then_some(byte));
                    State::Suboption
                }
                (State::CommandInSuboption, _) => {
                    if let [COM_PORT, command, a, b, c, d] = take(&mut self.suboption)[..]
                        && command == ANSWER + SET_BAUD_RATE
                    {
                        self.confirmed_baud = Some(u32::from_be_bytes([a, b, c, d]));
                    }
                    State::Data
                }
            };
        }
        data
    }

    fn negotiate(&mut self, verb: u8, option: u8) {
        match verb {
            DO if OURS.contains(&option) => self.offer(WILL, option),
            WILL if THEIRS.contains(&option) => self.offer(DO, option),
            DO => self.outgoing.extend([IAC, WONT, option]),
            WILL => self.outgoing.extend([IAC, DONT, option]),
            _ => {}
        }
        match (verb, option) {
            (DO, COM_PORT) if self.takes_settings.replace(true) != Some(true) => {
                self.set(&[&[SET_BAUD_RATE][..], &self.baud.to_be_bytes()].concat());
                LINE_SETTINGS.iter().for_each(|setting| self.set(setting));
            }
            (DONT, COM_PORT) => self.takes_settings = Some(false),
            (DO | DONT, BINARY) => self.refuses_binary = verb == DONT,
            _ => {}
        }
    }

    fn set(&mut self, setting: &[u8]) {
        self.outgoing.extend([IAC, SUBOPTION, COM_PORT]);
        self.outgoing.extend(escaped(setting));
        self.outgoing.extend([IAC, END_OF_SUBOPTION]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_rate_with_the_command_byte_in_it_is_set_and_confirmed() {
        let mut telnet = Telnet::new(0x1ff);
        telnet.outgoing.clear();
        telnet.decode(b"\xff\xfd\x2c\xff\xfd\x2c\xff\xfd\x18");
        let sent = take(&mut telnet.outgoing);
        assert!(sent.starts_with(b"\xff\xfa\x2c\x01\0\0\x01\xff\xff\xff\xf0"), "{sent:x?}");
        assert_eq!(sent.len(), 11 + 4 * 7 + 3, "the settings are sent once");
        assert!(sent.ends_with(b"\xff\xfc\x18"), "an unknown option is refused");
        assert_eq!(telnet.decode(b"a\xff\xfa\x2c\x65\0\0\x01\xff\xff\xff\xf0b"), b"ab");
        assert_eq!(telnet.confirmed_baud, Some(0x1ff));
    }

    proptest! {
        #[test]
        fn data_survives_commands_between_its_bytes_and_any_split(
            pieces in prop::collection::vec(
                prop::collection::vec(prop_oneof![Just(IAC), any::<u8>()], 0..20), 0..8),
            size in 1..9_usize,
        ) {
            let commands = b"\xff\xf1\xff\xfb\x01\xff\xfa\x2c\x6b\xff\xff\xff\xf0";
            let sent = Vec::from_iter(pieces.iter().map(|it| escaped(it))).join(&commands[..]);
            let mut telnet = Telnet::new(115_200);
            let received = Vec::from_iter(sent.chunks(size).flat_map(|it| telnet.decode(it)));
            prop_assert_eq!(received, pieces.concat());
        }
    }
}
