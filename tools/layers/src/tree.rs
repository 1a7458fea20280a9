// SPDX-License-Identifier: GPL-2.0

//! A crate as its modules, the names that each has and the paths that each mentions.

use std::iter;
use std::path::PathBuf;

/// The index of a module in its [`Tree`].
pub type Id = usize;
pub const ROOT: Id = 0;

/// What a name stands for.
pub enum Meaning {
    Module(Id),
    /// Any other item, and the module that defines it.
    Item(Id),
    /// What this path of a `use` stands for.
    Import(Vec<String>),
}

pub struct Name {
    /// `*` for a glob.
    pub name: String,
    pub meaning: Meaning,
    pub private: bool,
}

pub struct Mention {
    pub path: Vec<String>,
    pub line: usize,
    /// Only in a `use` can a path end in a module.
    pub in_use: bool,
}

#[derive(Default)]
pub struct Module {
    pub name: String,
    pub file: PathBuf,
    pub parent: Option<Id>,
    pub names: Vec<Name>,
    pub mentions: Vec<Mention>,
}

/// A module comes before those inside it.
pub struct Tree(pub Vec<Module>);

impl Tree {
    /// `id`, its parent, and so on to the root.
    pub fn ancestry(&self, id: Id) -> impl Iterator<Item = Id> {
        iter::successors(Some(id), |&id| self.0[id].parent)
    }

    pub fn children(&self, parent: Id) -> impl Iterator<Item = Id> {
        (0..self.0.len()).filter(move |&id| self.0[id].parent == Some(parent))
    }

    /// The siblings that hold `a` and `b`, unless one of the two holds the other.
    pub fn siblings(&self, a: Id, b: Id) -> Option<(Id, Id)> {
        self.ancestry(a)
            .flat_map(|a| self.ancestry(b).map(move |b| (a, b)))
            .find(|&(a, b)| a != b && self.0[a].parent == self.0[b].parent)
    }
}
