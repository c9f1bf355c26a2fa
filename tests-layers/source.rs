//! Reads a crate's files into its modules.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Item, ItemMacro, ItemMod, Meta, Visibility};

use crate::paths::{self, Kind, Mention};

/// A module's path from the crate's root, whose own path is empty.
pub type ModulePath = Vec<String>;

#[derive(Default)]
pub struct Crate {
    pub modules: BTreeMap<ModulePath, Module>,
    /// The module that defines each macro that the whole crate sees.
    pub macros: BTreeMap<String, ModulePath>,
    /// The names from `extern crate self as NAME`.
    pub own_names: Vec<String>,
    pub references: Vec<Reference>,
}

#[derive(Default)]
pub struct Module {
    /// Each name that it defines, and the item that does so: the same name, or a macro's.
    pub definitions: BTreeMap<String, String>,
    pub imports: Vec<Mention>,
    /// Whether it has anything besides re-exports.
    pub has_code: bool,
}

/// A path, and where it is written.
pub struct Reference {
    pub mention: Mention,
    pub file: PathBuf,
    pub module: ModulePath,
    /// The name of the item that it is in. For an `impl`, that is the type's path.
    pub item: Vec<String>,
}

/// Where some items are written.
#[derive(Clone)]
struct Scope {
    module: ModulePath,
    file: PathBuf,
    /// The folder in which `mod NAME;` looks for its file.
    children: PathBuf,
    /// The folder from which `#[path]` starts.
    path_base: PathBuf,
    /// Whether its macros are seen outside it.
    macro_use: bool,
}

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut read = Self::default();
        read.file(Vec::new(), root.into(), root.parent().unwrap().into(), true);
        read
    }

    fn file(&mut self, module: ModulePath, file: PathBuf, children: PathBuf, macro_use: bool) {
        let text = std::fs::read_to_string(&file)
            .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let syntax =
            syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        if !paths::is_test_only(&syntax.attrs) {
            let path_base = file.parent().unwrap().into();
            self.items(&Scope { module, file, children, path_base, macro_use }, &syntax.items);
        }
    }

    fn items(&mut self, scope: &Scope, items: &[Item]) {
        self.module(scope);
        for item in items.iter().filter(|item| !paths::is_test_only(&paths::attributes(item))) {
            let re_exports =
                matches!(item, Item::Use(item) if !matches!(item.vis, Visibility::Inherited));
            self.module(scope).has_code |= !re_exports;
            let name = match item {
                Item::Mod(child) => {
                    self.child(scope, child);
                    continue;
                }
                Item::ExternCrate(item) if item.ident == "self" => {
                    self.own_names.extend(item.rename.iter().map(|(_, name)| name.to_string()));
                    continue;
                }
                Item::Macro(item) => vec![self.macro_item(scope, item)],
                Item::Impl(item) => match &*item.self_ty {
                    syn::Type::Path(own) => {
                        own.path.segments.iter().map(|segment| segment.ident.to_string()).collect()
                    }
                    _ => Vec::new(),
                },
                _ => Vec::from_iter(name_of(item).inspect(|name| self.define(scope, name, name))),
            };
            for mention in paths::mentions(item) {
                if matches!(mention.kind, Kind::Import { .. } | Kind::Glob) {
                    self.module(scope).imports.push(mention.clone());
                }
                self.refer(scope, &name, mention);
            }
        }
    }

    fn module(&mut self, scope: &Scope) -> &mut Module {
        self.modules.entry(scope.module.clone()).or_default()
    }

    fn define(&mut self, scope: &Scope, name: &str, item: &str) {
        self.module(scope).definitions.insert(name.into(), item.into());
    }

    fn refer(&mut self, scope: &Scope, item: &[String], mention: Mention) {
        let (file, module) = (scope.file.clone(), scope.module.clone());
        self.references.push(Reference { mention, file, module, item: item.into() });
    }

    fn child(&mut self, parent: &Scope, child: &ItemMod) {
        let name = child.ident.to_string();
        let module = [&parent.module[..], std::slice::from_ref(&name)].concat();
        let macro_use = parent.macro_use && has(&child.attrs, "macro_use");
        let paths: Vec<_> =
            child.attrs.iter().flat_map(|attribute| path_values(&attribute.meta)).collect();
        let children = parent.children.join(&name);
        if let Some((_, items)) = &child.content {
            let children = paths.first().map_or(children, |path| parent.path_base.join(path));
            let (file, path_base) = (parent.file.clone(), children.clone());
            return self.items(&Scope { module, file, children, path_base, macro_use }, items);
        }
        for file in paths.iter().map(|path| parent.path_base.join(path)) {
            self.file(module.clone(), file.clone(), file.parent().unwrap().into(), macro_use);
        }
        match module_file(&children) {
            Some(file) if !has(&child.attrs, "path") => {
                self.file(module, file, children, macro_use)
            }
            _ => assert!(!paths.is_empty(), "{}: `mod {name}` has no file", parent.file.display()),
        }
    }

    /// Takes a macro's definition or call, and returns the macro's name. Macros are not expanded: a
    /// word that follows `struct` or the like is defined, and one that names a file is a module.
    fn macro_item(&mut self, scope: &Scope, item: &ItemMacro) -> String {
        let name = item
            .ident
            .as_ref()
            .unwrap_or(&item.mac.path.segments.last().unwrap().ident)
            .to_string();
        self.define(scope, &name, &name);
        if item.ident.is_some() && (scope.macro_use || has(&item.attrs, "macro_export")) {
            self.macros.insert(name.clone(), scope.module.clone());
        }
        let words = words(item.mac.tokens.clone());
        for pair in words.windows(2) {
            if ["const", "enum", "fn", "static", "struct", "trait", "type"]
                .iter()
                .any(|word| pair[0] == word)
            {
                self.define(scope, &pair[1].to_string(), &name);
            }
        }
        for word in words.iter().filter(|_| item.ident.is_none()) {
            let file = module_file(&scope.children.join(word.to_string()));
            if file.is_some_and(|file| file != scope.file) {
                self.child(scope, &syn::parse_quote!(mod #word;));
                let segments = vec!["self".into(), word.to_string()];
                let mention =
                    Mention { segments, line: word.span().start().line, kind: Kind::Code };
                self.refer(scope, std::slice::from_ref(&name), mention);
            }
        }
        name
    }
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

fn has(attributes: &[Attribute], name: &str) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident(name))
}

/// The files that `#[path]` or `#[cfg_attr(..., path)]` names.
fn path_values(meta: &Meta) -> Vec<String> {
    match meta {
        Meta::NameValue(pair) if pair.path.is_ident("path") => {
            vec![syn::parse2::<syn::LitStr>(pair.value.to_token_stream()).unwrap().value()]
        }
        _ => paths::arguments(meta, "cfg_attr").iter().flat_map(path_values).collect(),
    }
}

fn module_file(folder: &Path) -> Option<PathBuf> {
    [folder.with_extension("rs"), folder.join("mod.rs")].into_iter().find(|file| file.is_file())
}

/// The identifiers and keywords, at any depth.
fn words(tokens: TokenStream) -> Vec<Ident> {
    let flattened = tokens.into_iter().flat_map(|token| match token {
        TokenTree::Group(group) => words(group.stream()),
        TokenTree::Ident(word) => vec![word],
        _ => Vec::new(),
    });
    flattened.collect()
}
