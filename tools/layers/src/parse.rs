// SPDX-License-Identifier: GPL-2.0

//! Reads a crate's files into a [`Tree`], whatever their `cfg` attributes say.

use crate::tree::{Id, Meaning, Mention, Module, Name, ROOT, Tree};
use anyhow::{Context, Result, anyhow};
use proc_macro2::{Ident, TokenStream, TokenTree};
use std::fs;
use std::path::Path;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, ItemMod, Lit, UseTree, Visibility};

pub fn read_crate(root: &Path) -> Result<Tree> {
    let mut tree = Tree(vec![Module::default()]);
    read_file(&mut tree, ROOT, root, &root.with_file_name(""))?;
    Ok(tree)
}

/// `directory` holds the files of the module's children.
fn read_file(tree: &mut Tree, id: Id, file: &Path, directory: &Path) -> Result<()> {
    let text = fs::read_to_string(file).with_context(|| file.display().to_string())?;
    let syntax = syn::parse_file(&text)
        .map_err(|error| anyhow!("{}:{}: {error}", file.display(), error.span().start().line))?;
    tree.0[id].file = file.into();
    read_items(tree, id, &syntax.items, directory)
}

fn read_items(tree: &mut Tree, id: Id, items: &[Item], directory: &Path) -> Result<()> {
    for item in items {
        match item {
            Item::Mod(child) => read_child(tree, id, child, directory)?,
            item => Reader { tree, id }.visit_item(item),
        }
    }
    Ok(())
}

fn read_child(tree: &mut Tree, parent: Id, child: &ItemMod, directory: &Path) -> Result<()> {
    let id = tree.0.len();
    let name = child.ident.to_string();
    let own = directory.join(&name);
    let parents_file = tree.0[parent].file.clone();
    Reader { tree, id: parent }.define(&name, Meaning::Module(id), &child.vis);
    tree.0.push(Module {
        name,
        file: parents_file.clone(),
        parent: Some(parent),
        ..Module::default()
    });
    if let Some((_, items)) = &child.content {
        read_items(tree, id, items, &own)
    } else if let Some(path) = child.attrs.iter().find_map(path_attribute) {
        let file = parents_file.with_file_name(path);
        read_file(tree, id, &file, &file.with_file_name(""))
    } else if own.join("mod.rs").exists() {
        read_file(tree, id, &own.join("mod.rs"), &own)
    } else {
        read_file(tree, id, &own.with_extension("rs"), &own)
    }
}

fn path_attribute(attribute: &Attribute) -> Option<String> {
    let pair = attribute.meta.require_name_value().ok()?;
    match &pair.value {
        Expr::Lit(value) if pair.path.is_ident("path") => match &value.lit {
            Lit::Str(path) => Some(path.value()),
            _ => None,
        },
        _ => None,
    }
}

/// Notes the names and paths of one module. Those of its blocks count as its own.
struct Reader<'a> {
    tree: &'a mut Tree,
    id: Id,
}

impl Reader<'_> {
    fn define(&mut self, name: &str, meaning: Meaning, visibility: &Visibility) {
        self.tree.0[self.id].names.push(Name {
            name: name.into(),
            meaning,
            private: matches!(visibility, Visibility::Inherited),
        });
    }

    fn mention(&mut self, path: Vec<String>, line: usize, in_use: bool) {
        let mentions = &mut self.tree.0[self.id].mentions;
        mentions.push(Mention { path, line, in_use });
    }

    fn import(&mut self, mut path: Vec<String>, rest: &UseTree, visibility: &Visibility) {
        let (span, last, name) = match rest {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, visibility);
            }
            UseTree::Group(group) => {
                let each = |rest| self.import(path.clone(), rest, visibility);
                return group.items.iter().for_each(each);
            }
            UseTree::Name(it) => (it.ident.span(), Some(&it.ident), None),
            UseTree::Rename(it) => (
                it.ident.span(),
                Some(&it.ident),
                Some(it.rename.to_string()),
            ),
            UseTree::Glob(it) => (it.star_token.span, None, Some("*".into())),
        };
        path.extend(last.filter(|&last| last != "self").map(Ident::to_string));
        if let Some(name) = name.or(path.last().cloned()) {
            self.define(&name, Meaning::Import(path.clone()), visibility);
        }
        self.mention(path, span.start().line, true);
    }

    /// Finds the paths in a macro, whose grammar is unknown. `prefix` stood before its `::{`.
    fn scan(&mut self, prefix: &[String], tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, after @ ..] = rest {
            rest = after;
            match first {
                TokenTree::Group(group) => self.scan(&[], group.stream()),
                TokenTree::Ident(ident) => rest = self.scan_path(prefix, ident, rest),
                _ => {}
            }
        }
    }

    /// Returns what follows the path that starts with `first`.
    fn scan_path<'t>(
        &mut self,
        prefix: &[String],
        first: &Ident,
        mut rest: &'t [TokenTree],
    ) -> &'t [TokenTree] {
        let mut path = [prefix, &[first.to_string()]].concat();
        while let [TokenTree::Punct(a), TokenTree::Punct(b), next, after @ ..] = rest {
            match (a.as_char(), b.as_char(), next) {
                (':', ':', TokenTree::Ident(next)) => path.push(next.to_string()),
                (':', ':', TokenTree::Group(group)) => self.scan(&path, group.stream()),
                _ => break,
            }
            rest = after;
        }
        self.mention(path, first.span().start().line, !prefix.is_empty());
        rest
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        let defined = match item {
            Item::Const(it) => Some((&it.ident, &it.vis)),
            Item::Enum(it) => Some((&it.ident, &it.vis)),
            Item::Fn(it) => Some((&it.sig.ident, &it.vis)),
            Item::Static(it) => Some((&it.ident, &it.vis)),
            Item::Struct(it) => Some((&it.ident, &it.vis)),
            Item::Trait(it) => Some((&it.ident, &it.vis)),
            Item::Type(it) => Some((&it.ident, &it.vis)),
            Item::Union(it) => Some((&it.ident, &it.vis)),
            _ => None,
        };
        if let Some((name, visibility)) = defined {
            self.define(&name.to_string(), Meaning::Item(self.id), visibility);
        }
        visit::visit_item(self, item);
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.import(Vec::new(), &item.tree, &item.vis);
        }
    }

    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        let exported = (item.attrs.iter()).any(|it| it.path().is_ident("macro_export"));
        if let Some(name) = item.ident.as_ref().filter(|_| exported) {
            self.tree.0[ROOT].names.push(Name {
                name: name.to_string(),
                meaning: Meaning::Item(self.id),
                private: false,
            });
        }
        self.visit_macro(&item.mac);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(&[], call.tokens.clone());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let is_relative = path.leading_colon.is_none();
        if let Some(first) = path.segments.first().filter(|_| is_relative) {
            let names = path.segments.iter().map(|it| it.ident.to_string());
            self.mention(names.collect(), first.ident.span().start().line, false);
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}
