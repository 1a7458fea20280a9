// SPDX-License-Identifier: GPL-2.0

//! Follows a path through imports, re-exports and globs.

use crate::tree::{Id, Meaning, Mention, ROOT, Tree};
use std::collections::BTreeSet;

/// One thing that a path stands for. A module and a function can share a name.
#[derive(Clone, Default)]
struct Target {
    /// What it is, if it is a module.
    module: Option<Id>,
    /// The modules on the way to it.
    way: Vec<Id>,
}

impl Target {
    fn module(id: Id) -> Self {
        Self {
            module: Some(id),
            way: vec![id],
        }
    }

    fn after(mut self, way: &[Id]) -> Self {
        self.way.extend(way);
        self
    }
}

/// The modules that `mention`, in the module `from`, leads through or to.
pub fn reached(tree: &Tree, from: Id, mention: &Mention) -> Vec<Id> {
    let (open, searches) = Default::default();
    let mut resolver = Resolver {
        tree,
        open,
        searches,
    };
    let targets = resolver.path(from, &mention.path);
    targets
        .into_iter()
        .filter(|target| mention.in_use || target.module.is_none())
        .flat_map(|target| target.way)
        .collect()
}

struct Resolver<'a> {
    tree: &'a Tree,
    /// The imports that are being followed, by module and index. None can explain itself.
    open: Vec<(Id, usize)>,
    /// The names that are being looked for among the globs of a module.
    searches: BTreeSet<(Id, String)>,
}

impl Resolver<'_> {
    fn path(&mut self, from: Id, path: &[String]) -> Vec<Target> {
        let Some((last, before)) = path.split_last() else {
            return Vec::new();
        };
        if before.is_empty() {
            return self.name(from, last, from);
        }
        let owners = self.path(from, before);
        let Some((module, way)) = (owners.iter()).find_map(|it| Some((it.module?, &it.way))) else {
            // The rest names a variant or an associated item.
            return owners;
        };
        let mut found = self.name(module, last, from);
        if found.is_empty() {
            // A macro defines it, or it comes from another crate.
            found.push(Target::default());
        }
        found.into_iter().map(|it| it.after(way)).collect()
    }

    /// What `name` stands for in `module`, as seen from `from`.
    fn name(&mut self, module: Id, name: &str, from: Id) -> Vec<Target> {
        match name {
            "crate" => return vec![Target::module(ROOT)],
            "self" => return vec![Target::module(module)],
            "super" => return Vec::from_iter(self.tree.0[module].parent.map(Target::module)),
            _ => {}
        }
        let tree = self.tree;
        let inside = tree.ancestry(from).any(|id| id == module);
        let mut named = Vec::new();
        let mut globs = Vec::new();
        for (index, entry) in tree.0[module].names.iter().enumerate() {
            let fits = entry.name == name || entry.name == "*";
            if !fits || (entry.private && !inside) || self.open.contains(&(module, index)) {
                continue;
            }
            self.open.push((module, index));
            match &entry.meaning {
                Meaning::Module(id) => named.push(Target::module(*id)),
                Meaning::Item(id) => named.push(Target::default().after(&[*id])),
                Meaning::Import(path) if entry.name == "*" => globs.push((index, path)),
                Meaning::Import(path) => match self.path(module, path) {
                    // Another crate's item hides those of the globs too.
                    found if found.is_empty() => named.push(Target::default()),
                    found => named.extend(found),
                },
            }
            self.open.pop();
        }
        // Searching the globs within a search of them would try them in every order.
        let search = (module, name.to_owned());
        if !named.is_empty() || !self.searches.insert(search.clone()) {
            return named;
        }
        for (index, path) in globs {
            self.open.push((module, index));
            named.extend(self.glob(module, path, name));
            self.open.pop();
        }
        self.searches.remove(&search);
        named
    }

    /// What `use path::*` in `module` makes of `name`.
    fn glob(&mut self, module: Id, path: &[String], name: &str) -> Vec<Target> {
        let mut found = Vec::new();
        for source in self.path(module, path) {
            if let Some(id) = source.module {
                let targets = self.name(id, name, module).into_iter();
                found.extend(targets.map(|it| it.after(&source.way)));
            }
        }
        found
    }
}
