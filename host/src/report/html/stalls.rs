//! Where the matrix engine's cycles went.

use std::fmt::{self, Formatter};

use super::job::Job;
use super::markup::{bar, count, note, percent, table, text};

/// Each part's class and heading.
const PARTS: [(&str, &str); 5] =
    [("macs", "MACs"), ("dma", "DMA"), ("bank", "Bank"), ("sync", "Sync"), ("rest", "Rest")];

pub(crate) fn write(f: &mut Formatter<'_>, jobs: &[Job<'_>]) -> fmt::Result {
    let (used, unused): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.macs > 0);
    if !used.is_empty() {
        note(
            f,
            "MACs is the time that the work needs at peak. In a stall the engine waits for a transfer \
             (DMA), a bank of SRAM, or another engine (sync). The rest is start-up, partly filled \
             tiles, and the time after its last instruction.",
        )?;
        let keys = PARTS.map(|(class, name)| format!(r#"<span class="key {class}"></span>{name}"#));
        let headings =
            ["Test", "Share of its cycles"].into_iter().chain(keys.iter().map(String::as_str));
        table(f, &Vec::from_iter(headings), used.into_iter().map(row))?;
    }
    if !unused.is_empty() {
        let names = Vec::from_iter(unused.iter().map(|job| text(&job.test.name)));
        note(f, &format!("The matrix engine had no work in {}.", names.join(", ")))?;
    }
    Ok(())
}

fn row(job: &Job<'_>) -> Vec<String> {
    let name = job.label();
    let stalls = ["dma_stall", "bank_stall", "sync_stall"].map(|stall| count(job.test, stall));
    let [Some(dma), Some(bank), Some(sync)] = stalls.map(|stall| Some(job.rate(stall?))) else {
        return vec![name, "Its stalls are not in the log.".into()];
    };
    let macs = job.share_of_peak();
    let shares = [macs, dma, bank, sync, (1.0 - macs - dma - bank - sync).max(0.0)];
    let parts = PARTS.into_iter().zip(shares).scan(0.0, |end, ((class, _), share)| {
        let start = std::mem::replace(end, *end + share);
        Some((class, start, share))
    });
    [name, bar(parts)].into_iter().chain(shares.map(percent)).collect()
}
