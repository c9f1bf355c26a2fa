//! Which UART to use: the one that the `console` option or the device tree names.

mod bootargs;
pub(crate) mod lookup;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use firstlight_platform::{Board, Device, NoConsole};
use firstlight_protocol::options::number;

use crate::config::ALL_VARIANTS;
use crate::{Family, Layout, NoRate, Rate, lpuart, rp1};

/// The layouts that the option can give.
const ACCESSES: [(&str, Layout); 3] = [
    ("mmio", Layout { shift: 0, width: 1 }),
    ("mmio16", Layout { shift: 1, width: 2 }),
    ("mmio32", Layout { shift: 2, width: 4 }),
];

/// A UART, and where it is.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// Its kind.
    pub family: &'static Family,
    /// Its physical address.
    pub address: u64,
    /// How its registers are accessed.
    pub layout: Layout,
}

/// Why there is no UART to print on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Unusable<'a> {
    #[error("{0}")]
    Unnamed(NoConsole<'a>),
    #[error("{0} is a {1}, which has no driver")]
    Driver(&'a str, &'a str),
    #[error("{0} has no aligned address that the CPU can reach")]
    Address(&'a str),
    #[error("{0} has a reg-shift, reg-io-width or byte order that its driver lacks")]
    Layout(&'a str),
}

/// A `console` option that names no UART.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the console '{0}' is not KIND,[mmio|mmio16|mmio32,]ADDRESS with a KIND of{KINDS}", KINDS = kinds())]
pub struct BadOption<'a>(&'a str);

fn kinds() -> impl fmt::Display {
    fmt::from_fn(|f| lookup::all().try_for_each(|family| write!(f, " {}", family.names[0])))
}

impl Choice {
    /// The console of a board: the one that its nodes name, or failing that its `bootargs`.
    pub fn from_tree<'a>(board: &Board<'a>) -> Result<Self, Unusable<'a>> {
        let named =
            board.console().map_err(Unusable::Unnamed).and_then(|node| Self::from_node(&node));
        named.or_else(|why| bootargs::console(board).ok_or(why))
    }

    /// The console of a first-silicon image, which looks only at [`Board::stdout`].
    pub fn from_stdout<'a>(board: &Board<'a>) -> Result<Self, Unusable<'a>> {
        Self::from_node(&board.stdout().map_err(Unusable::Unnamed)?)
    }

    /// The UART that a node is.
    pub fn from_node<'a>(node: &Device<'a>) -> Result<Self, Unusable<'a>> {
        let name = node.name();
        let family = lookup::of_node(node).ok_or(Unusable::Driver(
            name,
            node.string("compatible").unwrap_or("node without compatible"),
        ))?;
        let property = |name, default: u8| node.number(name).map_or(Ok(default), u8::try_from);
        let layout = match (
            property("reg-shift", family.layout.shift),
            property("reg-io-width", family.layout.width),
        ) {
            (Ok(shift @ ..=8), Ok(width @ (1 | 2 | 4)))
                if 1 << shift >= u32::from(width)
                    && (width == 1 || node.bytes("big-endian").is_none()) =>
            {
                Layout { shift, width }
            }
            _ => return Err(Unusable::Layout(name)),
        };
        let on_rp1 = if ALL_VARIANTS { rp1::address(node) } else { None };
        let address = on_rp1
            .or_else(|| node.reg(0)?.start.checked_add(node.number("reg-offset").unwrap_or(0)));
        address.and_then(|address| Self::at(family, address, layout)).ok_or(Unusable::Address(name))
    }

    /// The UART that a `console` option names, as Linux's `earlycon` would.
    pub fn from_option(text: &str) -> Result<Self, BadOption<'_>> {
        let parse = || {
            let mut words = text.split(',');
            let (name, second) = (words.next()?, words.next()?);
            let (access, address) = match second.starts_with("mmio") {
                true => (second, number(words.next()?)?),
                false => ("", number(second)?),
            };
            let (name, access) = match (name, access) {
                ("lpuart32", "mmio32be") if ALL_VARIANTS => ("lpuart32_be", "mmio32"),
                ("lpuart32", _) if lpuart::is_past_identity(address) => ("lpuart32_ls", ""),
                (_, "mmio32native") => (name, "mmio32"),
                _ => (name, access),
            };
            let family = lookup::named(name)?;
            let layout = match access {
                "" => family.layout,
                _ => ACCESSES.iter().find(|(known, _)| *known == access)?.1,
            };
            // A baud rate may follow. The loader's stays.
            let is_line_setting =
                |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric());
            words.all(is_line_setting).then(|| Self::at(family, address, layout))?
        };
        parse().ok_or(BadOption(text))
    }

    /// The variant of this UART that the board has at its address, where the option's name stands
    /// for several.
    pub fn on(self, board: &Board<'_>) -> Self {
        let name = self.family.names[0];
        // No chip has more of them, and each takes a look at all the buses above it.
        let mut tries = 0..64;
        let variant = board.find_map(|node| {
            lookup::of_node(node).filter(|family| family.names[1..].contains(&name))?;
            tries.next()?;
            Self::from_node(node).ok().filter(|uart| uart.address == self.address)
        });
        variant.unwrap_or(self)
    }

    /// The `console` option that names it, if one can give its layout.
    pub fn option(&self) -> Option<String> {
        let Self { family, address, layout } = *self;
        let name = family.names[0];
        if layout == family.layout {
            return Some(format!("{name},{address:#x}"));
        }
        match ACCESSES.iter().find(|(_, known)| *known == layout) {
            Some((access, _)) => Some(format!("{name},{access},{address:#x}")),
            // This is a plain 16550 with bytes that are a word apart.
            None => (name == "uart8250" && layout == lookup::named("tegra")?.layout)
                .then(|| format!("tegra,{address:#x}")),
        }
    }

    fn at(family: &'static Family, address: u64, layout: Layout) -> Option<Self> {
        let aligned = address.is_multiple_of(layout.width.max(1 << family.layout.shift).into());
        (aligned && (1..(1 << 48) - Family::SPAN).contains(&address)).then_some(Self {
            family,
            address,
            layout,
        })
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:#x}", self.family.names[0], self.address)?;
        match self.layout {
            layout if layout == self.family.layout => Ok(()),
            Layout { shift, width } => write!(f, ", reg-shift {shift}, reg-io-width {width}"),
        }
    }
}

impl Choice {
    /// Gives `rate` back if this UART can be set to it. Its driver finds that out on plain memory.
    pub fn rehearse(&self, rate: Rate) -> Result<Rate, NoRate> {
        let mut registers = Vec::from_iter((0..Family::SPAN / 4).map(|_| 0_u32));
        // SAFETY: the memory is as large as any UART, and the driver is dropped first.
        unsafe { (self.family.open)(registers.as_mut_ptr().expose_provenance(), self.layout) }
            .set_rate(rate)
            .map(|()| rate)
    }
}
