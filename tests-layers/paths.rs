//! Finds the paths that a piece of code names.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Meta, Token, UseTree};

/// A path, as it is written.
#[derive(Clone)]
pub struct Mention {
    pub segments: Vec<String>,
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    /// `use PATH as NAME`
    Import { name: String },
    /// `use PATH::*`
    Glob,
    /// `PATH!`
    Macro,
    /// A type, an expression or a pattern.
    Code,
}

/// Every path in an item, outside its `#[cfg(test)]` parts.
pub fn mentions(item: &syn::Item) -> Vec<Mention> {
    let mut finder = Finder(Vec::new());
    finder.visit_item(item);
    finder.0
}

/// The arguments of an attribute such as `cfg(...)`.
pub fn arguments(meta: &Meta, name: &str) -> Vec<Meta> {
    let list = meta.require_list().ok().filter(|list| list.path.is_ident(name));
    let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
    list.and_then(|list| list.parse_args_with(parser).ok()).into_iter().flatten().collect()
}

pub fn is_test_only(attributes: &[Attribute]) -> bool {
    fn needs_test(condition: &Meta) -> bool {
        ["test", "doctest"].iter().any(|name| condition.path().is_ident(name))
            || arguments(condition, "all").iter().any(needs_test)
    }
    attributes.iter().any(|attribute| arguments(&attribute.meta, "cfg").iter().any(needs_test))
}

/// The attributes in front of any piece of syntax.
pub fn attributes(syntax: &impl ToTokens) -> Vec<Attribute> {
    let leading = |input: ParseStream<'_>| {
        let attributes = input.call(Attribute::parse_outer);
        input.parse::<TokenStream>().and(attributes)
    };
    leading.parse2(syntax.to_token_stream()).unwrap()
}

struct Finder(Vec<Mention>);

impl Finder {
    fn add<'a>(&mut self, path: impl IntoIterator<Item = &'a Ident>, kind: Kind) {
        let path: Vec<_> = path.into_iter().collect();
        if let Some(last) = path.last() {
            let segments = path.iter().map(ToString::to_string).collect();
            self.0.push(Mention { segments, line: last.span().start().line, kind });
        }
    }

    fn use_tree(&mut self, prefix: &[&Ident], tree: &UseTree) {
        let mut import = |last: &Ident, name: &Ident| {
            let path = prefix.iter().copied().chain((last != "self").then_some(last));
            let name = if name == "self" { prefix[prefix.len() - 1] } else { name };
            self.add(path, Kind::Import { name: name.to_string() });
        };
        match tree {
            UseTree::Name(name) => import(&name.ident, &name.ident),
            UseTree::Rename(rename) => import(&rename.ident, &rename.rename),
            UseTree::Glob(_) => self.add(prefix.iter().copied(), Kind::Glob),
            UseTree::Path(path) => self.use_tree(&[prefix, &[&path.ident]].concat(), &path.tree),
            UseTree::Group(group) => {
                group.items.iter().for_each(|tree| self.use_tree(prefix, tree))
            }
        }
    }

    /// Finds paths where there is no syntax tree: in macros and attributes. `prefix` is what stands
    /// before the braces of `a::{b, c}`.
    fn tokens(&mut self, prefix: &[Ident], tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is =
            |token: &TokenTree, mark| matches!(token, TokenTree::Punct(p) if p.as_char() == mark);
        let mut path = prefix.to_vec();
        for (index, token) in tokens.iter().enumerate() {
            let (before, after) = (&tokens[..index], &tokens[index + 1..]);
            match token {
                TokenTree::Ident(name) => {
                    path.push(name.clone());
                    if matches!(after, [a, b, TokenTree::Ident(_) | TokenTree::Group(_), ..] if is(a, ':') && is(b, ':'))
                    {
                        continue;
                    }
                    let is_member = matches!(before, [.., a, dot] if is(dot, '.') && !is(a, '.'));
                    let is_macro =
                        matches!(after, [bang, TokenTree::Group(_), ..] if is(bang, '!'));
                    if !is_member {
                        self.add(&path, if is_macro { Kind::Macro } else { Kind::Code });
                    }
                }
                TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                    self.tokens(&path, group.stream())
                }
                TokenTree::Group(group) => self.tokens(&[], group.stream()),
                TokenTree::Punct(_) | TokenTree::Literal(_) => continue,
            }
            path = prefix.to_vec();
        }
    }
}

macro_rules! skip_test_code {
    ($($visit:ident: $syntax:ident),*) => {$(
        fn $visit(&mut self, syntax: &syn::$syntax) {
            if !is_test_only(&attributes(syntax)) {
                visit::$visit(self, syntax);
            }
        }
    )*};
}

impl Visit<'_> for Finder {
    skip_test_code!(
        visit_item: Item, visit_impl_item: ImplItem, visit_trait_item: TraitItem, visit_stmt: Stmt,
        visit_field: Field, visit_field_value: FieldValue, visit_variant: Variant, visit_arm: Arm
    );

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.use_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(path.segments.iter().map(|segment| &segment.ident), Kind::Code);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add(call.path.segments.iter().map(|segment| &segment.ident), Kind::Macro);
        self.tokens(&[], call.tokens.clone());
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let Meta::List(list) = &attribute.meta else { return };
        self.tokens(&[], list.tokens.clone());
        // Serde takes paths as strings.
        for token in list.tokens.clone() {
            let text = syn::parse2::<syn::LitStr>(token.into());
            if let Ok(path) = text.and_then(|text| text.parse::<syn::Path>()) {
                self.visit_path(&path);
            }
        }
    }

    /// `pub(in PATH)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
