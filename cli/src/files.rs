//! Which files a command line reads and writes. Any path that is not listed here as an output is an
//! input, so a new flag's file is safe from being overwritten.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::{ArgMatches, FromArgMatches};
use firstlight_host::output::{self, Files, Input, Kind, Output};
use firstlight_host::qemu::{self, Model};
use firstlight_host::tensor::Wanted;

use crate::board;
use crate::flags::Extensions;

/// The flags that name a report, without their dashes.
const REPORTS: [&str; 4] = ["json", "junit", "html", "csv"];
const STDIN: &str = "/dev/stdin";

/// What an argument writes, by its name in the structures of flags.
fn kind_of(command: &str, id: &str) -> Option<Kind> {
    match id {
        // Without `run`, this is the catalogue, which has no verdict.
        "json" if command == "faults" => Some(Kind::Product),
        _ if REPORTS.contains(&id) => Some(Kind::Report),
        "log" => Some(Kind::Log),
        "trace" => Some(Kind::Trace),
        "output" | "elf" | "folded" | "flame" => Some(Kind::Product),
        _ => None,
    }
}

/// The argument's values, if they have this type.
fn values<'a, T: Clone + Send + Sync + 'static>(
    matches: &'a ArgMatches,
    id: &str,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    matches.try_get_many(id).ok().flatten().into_iter().flatten()
}

fn paths(matches: &ArgMatches, id: &str) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(values::<PathBuf>(matches, id).cloned());
    paths.extend(values::<Wanted>(matches, id).map(|wanted| wanted.path.clone()));
    paths.extend(values::<Model>(matches, id).filter_map(Model::library).map(PathBuf::from));
    paths.extend(values::<String>(matches, id).filter(|_| id == "port").map(PathBuf::from));
    paths
}

pub(crate) fn named_by(mut matches: &ArgMatches) -> Files {
    let mut command = "";
    while let Some(inner) = matches.subcommand() {
        (command, matches) = inner;
    }
    let (mut files, input) = (Files::default(), |path| Input { role: "an input", path });
    if values(matches, "dry_run").any(|&dry: &bool| dry) {
        return files;
    }
    for id in matches.ids().map(|id| id.as_str()) {
        for path in paths(matches, id) {
            match (kind_of(command, id), id) {
                (Some(kind), _) => files.outputs.push(Output { kind, path }),
                (None, "saved") if path == *"-" => files.inputs.push(input(STDIN.into())),
                (None, "source") => files.inputs.push(Input { role: "the source", path }),
                (None, _) => files.inputs.push(input(path)),
            }
        }
    }
    if command == "image" && matches.contains_id("model") {
        let bundles = values(matches, "output").map(|it: &PathBuf| board::bundle_beside(it));
        files.outputs.extend(bundles.map(|path| Output { kind: Kind::Product, path }));
    }
    if matches.try_contains_id("config").is_ok()
        && let Ok(extensions) = Extensions::from_arg_matches(matches)
    {
        files.inputs.extend(extensions.get().files().map(|path| input(path.into())));
    }
    files.inputs.extend(std::env::current_exe().map(|path| Input { role: "this command", path }));
    files.inputs.extend(qemu::ours().map(|path| Input { role: "our QEMU", path }));
    files
}

/// For a command line that could not be parsed: empties the earlier reports that it names, so that
/// none is taken for this command's result.
pub(crate) fn empty_old_reports(words: &[OsString]) {
    let pieces = words.iter().map(|word| word.as_bytes()).flat_map(|word| {
        word.splitn(if word.starts_with(b"--") { 2 } else { 1 }, |&byte| byte == b'=')
    });
    let mut others = Vec::from([STDIN, "/dev/stdout", "/dev/stderr"].map(PathBuf::from));
    let (mut reports, mut after_flag) = (Vec::new(), false);
    for piece in pieces.map(OsStr::from_bytes) {
        if piece == "--dry-run" {
            return;
        }
        if after_flag { &mut reports } else { &mut others }.push(piece.into());
        let flag = piece.to_str().and_then(|piece| piece.strip_prefix("--"));
        after_flag = flag.is_some_and(|flag| REPORTS.contains(&flag));
    }
    output::empty_old_reports(&reports, &others);
}
