//! The imports between a crate's parts, and what is wrong with them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use petgraph::algo::astar;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::NodeFiltered;

use crate::source::Crate;

pub struct Imports {
    modules: Vec<String>,
    /// For each part, the parts that it imports, each with the first place where it does.
    places: BTreeMap<String, BTreeMap<String, String>>,
}

impl Imports {
    pub fn of(root: &Path) -> Self {
        let source = Crate::read(root);
        let mut places = BTreeMap::<_, BTreeMap<_, _>>::new();
        for reference in &source.references {
            if let (Some(from), Some(to)) = (source.importer(reference), source.imported(reference))
                && from != to
            {
                let mention = &reference.mention;
                let place = format!(
                    "{}:{}: {}",
                    reference.file.display(),
                    mention.line,
                    mention.segments.join("::")
                );
                places.entry(from).or_default().entry(to).or_insert(place);
            }
        }
        Self { modules: source.top_level_modules().cloned().collect(), places }
    }

    fn graph(&self) -> DiGraphMap<&str, ()> {
        let edges = self.places.iter().flat_map(|(from, imported)| {
            imported.keys().map(move |to| (from.as_str(), to.as_str()))
        });
        edges.collect()
    }

    /// A chain of imports, and then a line for the place of each.
    fn describe(&self, chain: &[&str]) -> String {
        let places =
            chain.windows(2).map(|pair| format!("\n    {}", self.places[pair[0]][pair[1]]));
        chain.join(" -> ") + &places.collect::<String>()
    }

    /// For each module that is on a cycle, the shortest one.
    pub fn cycles(&self) -> Vec<String> {
        let graph = self.graph();
        let (mut seen, mut cycles) = (BTreeSet::new(), Vec::new());
        for module in self.modules.iter().map(String::as_str) {
            let ways_back = graph
                .neighbors(module)
                .filter_map(|next| astar(&graph, next, |part| part == module, |_| 1, |_| 0));
            if let Some((_, way_back)) = ways_back.min()
                && seen.insert(BTreeSet::from_iter(way_back.clone()))
            {
                cycles.push(self.describe(&[&[module], &way_back[..]].concat()));
            }
        }
        cycles
    }

    /// What contradicts `layers`, which has the lowest first. Modules of one layer may import each other.
    pub fn against(&self, layers: &[Vec<String>]) -> Vec<String> {
        let unknown = layers.iter().flatten().filter(|name| !self.modules.contains(name));
        let mut problems: Vec<_> =
            unknown.map(|name| format!("the layers list {name}, which is no module")).collect();
        let graph = self.graph();
        for module in &self.modules {
            let Some(layer) = layers.iter().position(|layer| layer.contains(module)) else {
                problems
                    .push(format!("{module} is in none of the layers that the crate's root lists"));
                continue;
            };
            for higher in layers[layer + 1..].iter().flatten() {
                // Directly, or by way of the root's items.
                let nearby = NodeFiltered::from_fn(&graph, |part| {
                    part == module || part == higher || part.starts_with("crate::")
                });
                if let Some((_, chain)) =
                    astar(&nearby, module.as_str(), |part| part == higher, |_| 1, |_| 0)
                {
                    problems.push(format!("a higher layer is imported: {}", self.describe(&chain)));
                }
            }
        }
        problems
    }
}

/// The numbered list under the heading `# Layers` of a crate's documentation. Each entry names its
/// modules in backticks, on its first line and before any colon.
pub fn documented_layers(root: &str) -> Vec<Vec<String>> {
    let documentation = root.lines().filter_map(|line| line.strip_prefix("//! "));
    let section = documentation
        .skip_while(|line| *line != "# Layers")
        .skip(1)
        .take_while(|line| !line.starts_with('#'));
    let entries = section.filter_map(|line| {
        line.split_once(". ").filter(|(number, _)| number.parse::<u8>().is_ok())
    });
    let names =
        entries.map(|(_, entry)| entry.split(": ").next().unwrap().split('`').skip(1).step_by(2));
    names.map(|names| names.map(String::from).collect()).collect()
}
