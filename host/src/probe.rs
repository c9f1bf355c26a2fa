//! What the firmware's own discovery makes of a device tree.

use std::path::Path;

use anyhow::Result;
use firstlight_platform::{Board, Gic, bytes_in, free_pages};
use firstlight_uarts::{Choice, PI_5_HEADER, PI_5_HEADER_CONFIG, likely_consoles};

use crate::device_tree;

/// What the firmware would use on a board, or what it lacks.
pub struct Findings {
    /// The board's name, and then a line for each part.
    pub text: String,
    /// Whether the image could print without `--console`.
    pub has_console: bool,
}

/// Runs the firmware's discovery on the device tree at `path`.
pub fn probe(path: &Path) -> Result<Findings> {
    let bytes = device_tree::read(path)?;
    let board = Board::parse(&bytes)?;
    let mut text = board.name().escape_debug().to_string();
    let others = [
        ("interrupts", interrupts(&board)),
        ("timer", timer(&board)),
        ("cores", cores(&board)),
        ("memory", memory(&board)),
    ];
    for (part, line) in consoles(&board).into_iter().chain(others) {
        text += &format!("\n  {part:<11}{}", line.replace(char::is_control, "?"));
    }
    Ok(Findings { text, has_console: Choice::from_tree(&board).is_ok() })
}

/// The lines about the console, each with its heading.
fn consoles(board: &Board<'_>) -> Vec<(&'static str, String)> {
    let mut lines = match Choice::from_tree(board) {
        Ok(uart) => vec![("console", uart.to_string())],
        Err(why) => {
            let none =
                ("console", format!("none, so the image cannot print without --console: {why}"));
            let candidates =
                likely_consoles(board).into_iter().map(|uart| ("try", uart.to_string()));
            Vec::from_iter([none].into_iter().chain(candidates))
        }
    };
    if board.at("/").is_some_and(|root| root.is_compatible("brcm,bcm2712")) {
        let config = PI_5_HEADER_CONFIG.join(" and ");
        lines.push((
            "header",
            format!("pins 8 and 10 are --console {PI_5_HEADER}, and need {config} in config.txt"),
        ));
    }
    lines
}

fn interrupts(board: &Board<'_>) -> String {
    match board.gic() {
        Some(Gic::V2 { distributor, .. }) => format!("GICv2 at {:#x}", distributor.start),
        Some(Gic::V3 { distributor, .. }) => format!("GICv3 at {:#x}", distributor.start),
        None => "no GIC, so the tests that need one are skipped".into(),
    }
}

fn timer(board: &Board<'_>) -> String {
    let rate =
        board.timer_hz().map_or("at the rate in CNTFRQ_EL0".into(), |hz| format!("at {hz} Hz"));
    match board.virtual_timer() {
        Some(interrupt) => format!("generic timer {rate}, INTID {}", interrupt.id),
        None => {
            format!("generic timer {rate}, with no interrupt on a GIC, so overruns are not caught")
        }
    }
}

fn cores(board: &Board<'_>) -> String {
    let cores = board.cores();
    let groups = cores.chunk_by(|a, b| {
        a.start.map(|start| start.to_string()) == b.start.map(|start| start.to_string())
    });
    let groups = groups.map(|group| match group[0].start {
        Some(start) => format!("{} by {start}", group.len()),
        None => format!("{} with no known way to start", group.len()),
    });
    if cores.is_empty() { "none listed".into() } else { Vec::from_iter(groups).join(", ") }
}

fn memory(board: &Board<'_>) -> String {
    let (banks, claims) = (board.memory(), board.claims());
    let each = banks
        .iter()
        .map(|bank| format!("{} MiB at {:#x}", (bank.end - bank.start) >> 20, bank.start));
    let size = match banks.is_empty() {
        true => "no size: the loader has to fill it in".into(),
        false => format!(
            "{}; {} MiB free",
            Vec::from_iter(each).join(", "),
            bytes_in(&free_pages(&banks, &claims)) >> 20
        ),
    };
    let mut unreadable =
        Vec::from_iter(claims.iter().filter(|it| it.unreadable).map(|it| it.owner));
    unreadable.dedup();
    match unreadable.is_empty() {
        true => size,
        false => format!("{size}; {} cannot be read, so no run will pass", unreadable.join(", ")),
    }
}
