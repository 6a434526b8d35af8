//! What a frontend may be told about a call in advance, and what it may ask for.

use std::collections::{BTreeMap, BTreeSet};

use graphc_tensor::{Dim, Shape, Symbol};

use crate::{Constant, Module};

/// Facts about the arguments that an importer builds into the graph. The graph's inputs stay the
/// same in number and order, but for `overridden` ones, which come last, in the order of names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Specialization {
    /// What takes the place of named dimensions: a number, or a symbol with narrower bounds.
    pub dims: BTreeMap<String, Dim>,
    /// The names of dimensions that the arguments contradict. See [`split_dimensions`].
    pub split: BTreeSet<String>,
    /// The shapes of inputs, by name. They replace the declared ones.
    pub shapes: BTreeMap<String, Shape>,
    /// The values of inputs, by name. Such an input is still declared, and then goes unused.
    pub values: BTreeMap<String, Constant>,
    /// The inputs with a default value for which the caller supplies another.
    pub overridden: BTreeSet<String>,
    /// The outputs that are states. The importer may [guess](crate::Builder::guess) that a run only
    /// appends to them, since the graph is imported again with none if that is wrong.
    pub growing: BTreeSet<String>,
}

/// The shape of `input`, in which each axis that has one of the `split` names has a symbol of its own.
pub fn split_dimensions(input: &str, shape: &[Dim], split: &BTreeSet<String>) -> Vec<Dim> {
    let size = |(axis, dim): (usize, &Dim)| match dim.as_symbol() {
        Some(symbol) if split.contains(symbol.name()) => {
            let (least, most) = symbol.bounds();
            Symbol::bounded(&format!("{input}_{axis}_{}", symbol.name()), least, most).into()
        }
        _ => dim.clone(),
    };
    shape.iter().enumerate().map(size).collect()
}

/// What an importer must be told before it can build a graph, as no one graph covers all cases.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guard {
    /// Whether it needs the shapes of all inputs.
    pub shapes: bool,
    /// The inputs whose values it needs.
    pub values: BTreeSet<String>,
    /// The node that asks, and why.
    pub reason: String,
}

/// What an importer made of a model.
#[derive(Clone, Debug)]
pub enum Imported {
    /// The model's functions.
    Module(Module),
    /// The model must be imported again with more [`Specialization`]. It may then ask for more.
    Guarded(Guard),
}
