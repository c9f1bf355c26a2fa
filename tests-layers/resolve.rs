//! Says which part of a crate a path leads to. A part is a top-level module, or an item of the root.
//!
//! Re-exports are followed through the root, and through a top-level module of nothing but
//! re-exports, such as a prelude. A path into any other module counts as an import of that module.

use crate::paths::Kind;
use crate::source::{Crate, ModulePath, Reference};

/// A module, or an item in one.
struct Target {
    module: ModulePath,
    item: Option<String>,
}

impl Target {
    fn module(module: &[String]) -> Self {
        Self { module: module.into(), item: None }
    }

    fn item(module: &[String], name: &str) -> Self {
        Self { module: module.into(), item: Some(name.into()) }
    }
}

impl Crate {
    /// The top-level modules that are parts.
    pub fn top_level_modules(&self) -> impl Iterator<Item = &String> {
        let with_code =
            self.modules.iter().filter(|(path, module)| path.len() == 1 && module.has_code);
        with_code.map(|(path, _)| &path[0])
    }

    /// The part that a reference is written in.
    pub fn importer(&self, reference: &Reference) -> Option<String> {
        match &reference.module[..] {
            [] => self.part(Search::new(self, &[]).path(&[], &reference.item, false)?),
            module => self.part(Target::module(module)),
        }
    }

    /// The part that a reference leads to.
    pub fn imported(&self, Reference { mention, module, .. }: &Reference) -> Option<String> {
        let target =
            Search::new(self, module).path(module, &mention.segments, mention.kind == Kind::Glob);
        match (&mention.kind, &mention.segments[..]) {
            (Kind::Macro, [name]) => self.part(target.or_else(|| self.crate_wide_macro(name))?),
            // A lone word in code is a variable or the like, even if a module has that name.
            (Kind::Code, [_]) => self.part(target.filter(|target| target.item.is_some())?),
            _ => self.part(target?),
        }
    }

    fn part(&self, target: Target) -> Option<String> {
        match target.module.first() {
            Some(top) => self.modules[&target.module[..1]].has_code.then(|| top.clone()),
            None => target.item.map(|item| format!("crate::{item}")),
        }
    }

    fn crate_wide_macro(&self, name: &str) -> Option<Target> {
        Some(Target::item(self.macros.get(name)?, name))
    }
}

/// The resolution of one path.
struct Search<'a> {
    source: &'a Crate,
    /// The module in which the path is written.
    origin: &'a [String],
    /// The names that are being looked up, since globs can import each other.
    pending: Vec<ModulePath>,
}

impl<'a> Search<'a> {
    fn new(source: &'a Crate, origin: &'a [String]) -> Self {
        Self { source, origin, pending: Vec::new() }
    }

    fn is_other_part(&self, module: &[String]) -> bool {
        !module.is_empty()
            && module.first() != self.origin.first()
            && self.source.modules[&module[..1]].has_code
    }

    fn path(
        &mut self,
        from: &[String],
        segments: &[String],
        ends_in_module: bool,
    ) -> Option<Target> {
        let mut target = Target::module(from);
        for (index, name) in segments.iter().enumerate() {
            target = match name.as_str() {
                _ if target.item.is_some() => break,
                _ if index == 0 && self.source.own_names.contains(name) => Target::module(&[]),
                "crate" => Target::module(&[]),
                "self" => target,
                "super" => Target::module(target.module.split_last()?.1),
                _ => match self.name(
                    &target.module,
                    name,
                    ends_in_module || index + 1 < segments.len(),
                ) {
                    // A macro may have defined it there.
                    None if index > 0 && self.is_other_part(&target.module) => break,
                    found => found?,
                },
            };
        }
        Some(target)
    }

    fn name(&mut self, module: &[String], name: &str, wants_module: bool) -> Option<Target> {
        let child = [module, &[name.into()]].concat();
        let as_module = self.source.modules.contains_key(&child).then(|| Target::module(&child));
        if (wants_module && as_module.is_some()) || self.pending.contains(&child) {
            return as_module;
        }
        self.pending.push(child);
        let found = self
            .declared(module, name, wants_module)
            .or(as_module)
            .or_else(|| self.through_globs(module, name, wants_module));
        self.pending.pop();
        match found {
            Some(found) if self.is_other_part(module) && found.module.first() != module.first() => {
                Some(Target::item(module, name))
            }
            None if module.is_empty() => self.source.crate_wide_macro(name),
            found => found,
        }
    }

    fn declared(&mut self, module: &[String], name: &str, wants_module: bool) -> Option<Target> {
        let contents = &self.source.modules[module];
        if let Some(item) = contents.definitions.get(name) {
            return Some(Target::item(module, item));
        }
        let import = contents
            .imports
            .iter()
            .find(|import| import.kind == Kind::Import { name: name.into() })?;
        // What comes from another crate belongs to the module that imports it.
        self.path(module, &import.segments, wants_module).or(Some(Target::item(module, name)))
    }

    fn through_globs(
        &mut self,
        module: &[String],
        name: &str,
        wants_module: bool,
    ) -> Option<Target> {
        let mut globs =
            self.source.modules[module].imports.iter().filter(|import| import.kind == Kind::Glob);
        globs.find_map(|glob| {
            let source =
                self.path(module, &glob.segments, true).filter(|source| source.item.is_none())?;
            self.name(&source.module, name, wants_module)
        })
    }
}
