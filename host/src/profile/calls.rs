//! Samples as stacks of functions: the table of the hottest, and the folded form.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use firstlight_protocol::profile::{MAX_DEPTH, OUTSIDE, ROOT_SYMBOL, Source as Counted};

use super::samples::{SampledBoot, Stack};
use crate::image::Image;
use crate::notice::tell;
use crate::symbols::{self, DebugInfo, Function};

const UNKNOWN: &str = "[unknown]";
const DEEPER: &str = "[deeper]";
const LOST: &str = "[no room for the stack]";

/// The sampled call stacks of a boot, with their functions named.
pub struct Calls {
    /// For each stack, the test first and the running function last: its samples times their period.
    pub(super) stacks: BTreeMap<Vec<String>, u128>,
    samples: u64,
    /// `instructions` or `cycles`.
    pub(super) unit: &'static str,
}

/// The weight of the samples in which a function was running, and of those that have it anywhere.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Share {
    own: u128,
    with_callees: u128,
}

/// The functions of a stack, outermost first. The harness's are left out: [`ROOT_SYMBOL`], which calls
/// each test, and its callers.
fn functions(stack: &[u32], function_at: impl Fn(u32) -> Option<Function>) -> Vec<String> {
    let [pc, link, records @ ..] = stack else { return Vec::new() };
    // A return address is one instruction past its call.
    let caller = |&at: &u32| if at == OUTSIDE { None } else { function_at(at.saturating_sub(4)) };
    let running = function_at(*pc);
    // The link register has the caller only until the function makes a frame record or a call.
    let unrecorded =
        caller(link).filter(|it| Some(it) != running.as_ref() && records.first() != Some(link));
    let found = [running].into_iter().chain(unrecorded.map(Some)).chain(records.iter().map(caller));
    let names = found.map(|function| function.map_or(UNKNOWN.into(), |function| function.name));
    let mut names = Vec::from_iter(names);
    match names.iter().position(|name| name == ROOT_SYMBOL) {
        Some(root) => names.truncate(root.max(1)),
        None if stack.len() == MAX_DEPTH => names.push(DEEPER.into()),
        None => {}
    }
    names.reverse();
    names
}

impl Calls {
    /// Names the functions by the ELF file of `image`, or by a built-in one: whichever wrote the log.
    pub fn new(boot: &SampledBoot, image: &Image) -> Result<Self> {
        let build = &boot.build;
        let elf = symbols::elf_of(build, image).with_context(|| {
            format!("to name the functions, give --image the ELF file of build {build}")
        })?;
        let source = DebugInfo::read(elf)?;
        if !source.has_function(ROOT_SYMBOL) {
            tell!(
                "firstlight: build {build} has no symbol {ROOT_SYMBOL} to show where a test begins, so \
                 its stacks include the harness's functions"
            );
        }
        let mut calls = Self { stacks: BTreeMap::new(), samples: 0, unit: "instructions" };
        for sampled in &boot.tests {
            if sampled.header.source == Counted::Cycles {
                calls.unit = "cycles";
            }
            let named = sampled.stacks.iter().map(|Stack { samples, offsets }| {
                (*samples, functions(offsets, |offset| source.function_at(offset.into())))
            });
            for (count, names) in named.chain([(sampled.header.lost, vec![LOST.into()])]) {
                let weight = u128::from(count) * u128::from(sampled.header.period);
                if weight != 0 {
                    let stack = [sampled.test.clone()].into_iter().chain(names).collect();
                    *calls.stacks.entry(stack).or_default() += weight;
                    calls.samples += u64::from(count);
                }
            }
        }
        Ok(calls)
    }

    pub(super) fn total(&self) -> u128 {
        self.stacks.values().sum()
    }

    /// The functions that most samples fell in, each with its own share and that with its callees.
    pub fn table(&self, top: usize) -> String {
        let mut shares = HashMap::<&str, Share>::new();
        for (stack, weight) in &self.stacks {
            for function in HashSet::<_>::from_iter(&stack[1..]) {
                let Share { own, with_callees } = shares.entry(function).or_default();
                *own += if stack.last() == Some(function) { *weight } else { 0 };
                *with_callees += weight;
            }
        }
        let mut rows = Vec::from_iter(shares);
        rows.sort_by_key(|&(function, share)| (Reverse(share), function));
        let (Self { samples, unit, .. }, total) = (self, self.total());
        let mut lines = vec![
            format!("{samples} samples of about {total} {unit} on the boot core"),
            format!("{:>7} {:>7} {unit:>13}  function", "self", "total"),
        ];
        lines.extend(rows.iter().take(top).map(|(function, share)| {
            let [own, all] =
                [share.own, share.with_callees].map(|weight| 100.0 * weight as f64 / total as f64);
            format!("{own:>6.2}% {all:>6.2}% {:>13}  {function}", share.own)
        }));
        lines.join("\n")
    }

    /// A line for each stack: its functions with semicolons between, a space, and its weight.
    pub fn folded(&self) -> String {
        let line = |(stack, weight): (&Vec<String>, _)| {
            let names = Vec::from_iter(stack.iter().map(|name| name.replace(';', ",")));
            format!("{} {weight}\n", names.join(";"))
        };
        self.stacks.iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_link_register_counts_only_where_it_adds_a_caller() {
        let names = ["leaf", "middle", "outer", ROOT_SYMBOL, "main"];
        let at = |offset: u32| {
            let name = names.get(offset as usize / 100)?.to_string();
            Some(Function { address: (offset / 100).into(), name })
        };
        for (stack, expected) in [
            // No record yet; a record; a record, and a call that has returned; x30 put to other use.
            (&[8, 108, 208, 308, 408][..], "outer;middle;leaf"),
            (&[8, 108, 108, 208, 308], "outer;middle;leaf"),
            (&[8, 20, 108, 208, 308], "outer;middle;leaf"),
            (&[8, OUTSIDE, 108, 208], "outer;middle;leaf"),
            // A call that is a function's last instruction.
            (&[8, 200, 208], "outer;middle;leaf"),
            (&[OUTSIDE, 108], "middle;[unknown]"),
        ] {
            assert_eq!(functions(stack, at).join(";"), expected, "{stack:?}");
        }
        assert_eq!(functions(&[8; MAX_DEPTH], at)[0], DEEPER);
    }
}
