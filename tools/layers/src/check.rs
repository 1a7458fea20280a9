// SPDX-License-Identifier: GPL-2.0

//! Finds the imports that go up the layers, and the circles.

use crate::resolve;
use crate::tree::{Id, Tree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// For a module's file, the order of its children, lowest first.
pub type Layers = BTreeMap<PathBuf, Vec<String>>;

/// For an importer and the sibling that it imports, the first place where it does.
type Imports = BTreeMap<(Id, Id), String>;

/// Returns what is wrong with a crate, and takes its entries out of `layers`.
pub fn check(tree: &Tree, layers: &mut Layers) -> Vec<String> {
    let mut imports = imports(tree);
    let mut findings = Vec::new();
    for (id, module) in tree.0.iter().enumerate() {
        if let Some(order) = layers.remove(&module.file) {
            findings.extend(upward(tree, id, &order, &mut imports));
        }
        findings.extend(circles(tree, id, &imports));
    }
    findings
}

fn imports(tree: &Tree) -> Imports {
    let mut imports = Imports::new();
    for (id, module) in tree.0.iter().enumerate() {
        for mention in &module.mentions {
            let reached = resolve::reached(tree, id, mention).into_iter();
            for (from, to) in reached.filter_map(|other| tree.siblings(id, other)) {
                imports.entry((from, to)).or_insert_with(|| {
                    let file = module.file.display();
                    let line = mention.line;
                    let from = &tree.0[from].name;
                    let to = &tree.0[to].name;
                    let path = mention.path.join("::");
                    format!("{file}:{line}: {from} imports {to} ({path})")
                });
            }
        }
    }
    imports
}

/// Takes what it reports out of `imports`, so that no circle is blamed for the same import.
/// A child that `order` leaves out stands above all that it names.
fn upward(tree: &Tree, parent: Id, order: &[String], imports: &mut Imports) -> Vec<String> {
    let file = tree.0[parent].file.display();
    let mut findings: Vec<_> = (order.iter())
        .filter(|&name| !tree.children(parent).any(|id| tree.0[id].name == *name))
        .map(|name| format!("{file}: the layer {name} is not one of its modules"))
        .collect();
    let height = |id: Id| (order.iter().take_while(|&it| *it != tree.0[id].name)).count();
    imports.retain(|&(from, to), place| {
        let goes_up = tree.0[from].parent == Some(parent) && height(to) > height(from);
        if goes_up {
            findings.push(format!("{place}, which is above it"));
        }
        !goes_up
    });
    findings
}

/// What `start` imports, directly or not.
fn closure(start: Id, imports: &Imports) -> BTreeSet<Id> {
    let mut seen = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(id) = pending.pop() {
        let next = imports.keys().filter(|&&(from, _)| from == id);
        pending.extend(next.map(|&(_, to)| to).filter(|&to| seen.insert(to)));
    }
    seen
}

fn circles(tree: &Tree, parent: Id, imports: &Imports) -> Vec<String> {
    let circle_of = |id: Id| -> Vec<Id> {
        let imported = closure(id, imports).into_iter();
        (imported.filter(|&other| closure(other, imports).contains(&id))).collect()
    };
    let circles: BTreeSet<_> = tree.children(parent).map(circle_of).collect();
    let mut findings = Vec::new();
    for circle in circles.iter().filter(|circle| !circle.is_empty()) {
        let names: Vec<_> = circle.iter().map(|&id| tree.0[id].name.as_str()).collect();
        let file = tree.0[parent].file.display();
        findings.push(format!("{file}: a circle of {}", names.join(", ")));
        let inside =
            (imports.iter()).filter(|((a, b), _)| circle.contains(a) && circle.contains(b));
        findings.extend(inside.map(|(_, place)| format!("  {place}")));
    }
    findings
}
