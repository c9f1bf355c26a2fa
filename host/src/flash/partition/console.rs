//! Checks that the image will be able to print, with the tree that the loader will pass to it.

use anyhow::{Context, Result, anyhow, bail};
use firstlight_platform::Board;
use firstlight_protocol::options::Options;
use firstlight_protocol::options::Setting;
use firstlight_uarts::{Choice, Unusable, likely_consoles};

use super::card::Card;
use super::overlay;
use super::setup::Setup;
use super::tree::{self, Tree};
use crate::image::Image;

const CORES_OF_32_BITS: [&str; 7] = [
    "arm,cortex-a5",
    "arm,cortex-a7",
    "arm,cortex-a8",
    "arm,cortex-a9",
    "arm,cortex-a12",
    "arm,cortex-a15",
    "arm,cortex-a17",
];
/// Linux's terminals whose number is not that of a `serial` alias.
const NOT_UARTS: [&str; 5] = ["tty", "ttyFIQ", "ttyGS", "ttyUSB", "ttyACM"];

/// Where the image will print.
#[derive(PartialEq, Eq)]
enum Console {
    /// It needs no help. This describes the UART.
    Found(String),
    /// Only the card's settings name the UART, so this `console` option has to be built in.
    FromCard(String),
}

/// Builds a console into the image if it needs one, and returns what the user should know. It is an
/// error if the image would stay silent.
pub(crate) fn ensure_console(card: &Card, setup: &Setup, image: &mut Image) -> Result<String> {
    if image.is_first_silicon() {
        return Ok("the image carries its own device tree".into());
    }
    let options = image.options().unwrap_or_default().to_string();
    let chosen = Options::parse([&options, &setup.bootargs]).0.console;
    let given = (chosen.map(|uart| Console::Found(uart.into())))
        .or(setup.console.map(|uart| Console::FromCard(uart.into())));
    let probe = |bytes: &[u8]| console_of(bytes, &setup.linux_bootargs, image);
    let advice = "`firstlight probe` shows what a tree has; name the UART with --console";
    let (tree, console) = match &setup.tree {
        Tree::LoadersOwn => ("the loader's own device tree, which cannot be checked".into(), given),
        Tree::Missing(name) => {
            (format!("the loader's own device tree, as {name} is not on this partition"), given)
        }
        Tree::Known { name, bytes } => {
            refuse_32_bits(bytes).with_context(|| format!("the image cannot run with {name}"))?;
            let silent = |why| anyhow!("the image could not print with {name}: {why}. {advice}");
            (name.clone(), Some(given.map_or_else(|| probe(bytes).map_err(silent), Ok)?))
        }
        Tree::OneOf { files, overlays } => {
            let trees = files.iter().filter_map(|file| {
                let bytes = tree::read(file, overlays).or_else(|_| tree::read(file, &[])).ok()?;
                let console = refuse_32_bits(&bytes).and_then(|()| probe(&bytes));
                Some(console.with_context(|| card.name_of(file)))
            });
            let silent = |why| {
                anyhow!("the image could print with none of the card's trees ({why:#}). {advice}")
            };
            let console = if given.is_some() { given } else { common(trees).map_err(silent)? };
            (format!("the tree that the loader picks, of {} on the card", files.len()), console)
        }
    };
    Ok(match console {
        None => format!("it boots with {tree}"),
        Some(Console::Found(uart)) => format!("it boots with {tree}, and prints on {uart}"),
        Some(Console::FromCard(uart)) => {
            image.set_options(format!("{options} {}", Setting::Console(&uart)).trim_start())?;
            format!("it boots with {tree}, and prints on {uart}, the card's console for Linux")
        }
    })
}

/// The option that all of several trees need, if they do. Any of them may be the board's, so one
/// that needs none is enough, and those after it are not read.
fn common(consoles: impl Iterator<Item = Result<Console>>) -> Result<Option<Console>> {
    let (mut needed, mut failure) = (Vec::new(), None);
    for console in consoles {
        match console {
            Ok(Console::Found(_)) => return Ok(None),
            Ok(console) => needed.push(console),
            Err(why) => _ = failure.get_or_insert(why),
        }
    }
    needed.dedup();
    match (needed.len(), failure) {
        (0, Some(why)) => Err(why),
        (0 | 1, _) => Ok(needed.pop()),
        _ => bail!("they name no console, and Linux's is at different addresses in them"),
    }
}

fn refuse_32_bits(tree: &[u8]) -> Result<()> {
    let board = Board::parse(tree)?;
    let core = board.at("/cpus/cpu").and_then(|core| core.string("compatible"));
    match core.filter(|core| CORES_OF_32_BITS.contains(core)) {
        Some(core) => bail!("its cores are 32-bit ones, {core}"),
        None => Ok(()),
    }
}

fn console_of(tree: &[u8], linux_bootargs: &str, image: &Image) -> Result<Console> {
    let board = Board::parse(tree)?;
    let found = Choice::from_tree(&board);
    // Without a stdout-path the image has to guess, and Linux's command line knows better.
    if (found.is_err() || board.stdout_path().is_none())
        && let Some((option, uart)) = named_for_linux(tree, linux_bootargs)
        && !found.is_ok_and(|guess| guess.address == uart.address)
    {
        return Ok(Console::FromCard(option));
    }
    match found {
        Ok(uart) => Ok(Console::Found(uart.to_string())),
        Err(Unusable::Driver(node, compatible)) if image.may_drive(compatible) => {
            Ok(Console::Found(format!("{node}, by the image's own driver")))
        }
        Err(why) => match likely_consoles(&board).first() {
            Some(likely) => bail!("{why}; the likeliest is {likely}"),
            None => bail!("{why}"),
        },
    }
}

/// The UART of `earlycon=KIND,ADDRESS` or `console=ttyS2`, and the option that chooses it.
fn named_for_linux(tree: &[u8], bootargs: &str) -> Option<(String, Choice)> {
    let values = |key| bootargs.split_whitespace().rev().filter_map(move |it| it.strip_prefix(key));
    let parsed = |option: String| Choice::from_option(&option).ok().map(|uart| (option, uart));
    let by_alias = |terminal: &str| {
        let terminal = terminal.split(',').next()?;
        let (kind, number) = terminal.split_at(terminal.find(|c: char| c.is_ascii_digit())?);
        (kind.starts_with("tty") && !NOT_UARTS.contains(&kind)).then_some(())?;
        let (alias, board) = (format!("serial{number}"), Board::parse(tree).ok()?);
        board.at(&alias).filter(|node| node.is_enabled())?;
        let tree = overlay::with_console(tree, &alias).ok()?;
        parsed(Choice::from_stdout(&Board::parse(&tree).ok()?).ok()?.option()?)
    };
    (values("earlycon=").find_map(|option| parsed(option.into())))
        .or_else(|| values("console=").find_map(by_alias))
}
