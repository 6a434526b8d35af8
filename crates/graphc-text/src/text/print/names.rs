//! Chooses names for values and symbols, so that no two in a function are the same.

use std::fmt::{self, Display};

use graphc_ir::{Graph, Value};
use graphc_tensor::dim::Name;
use graphc_tensor::{Dim, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

/// The words that would be misread where a value's name can stand.
const KEYWORDS: [&str; 7] = ["if", "for", "while", "true", "false", "inf", "nan"];

/// Displays the name of a value, in backticks if it needs them.
pub struct ValueName<'a>(pub &'a str);

impl Display for ValueName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if KEYWORDS.contains(&self.0) { write!(f, "`{}`", self.0) } else { Name(self.0).fmt(f) }
    }
}

/// The names that `graph` itself has for values: first those of inputs, then those of outputs.
pub fn given(graph: &Graph) -> FxHashMap<Value, Vec<String>> {
    let inputs = graph.inputs().iter().map(|input| (&input.name, input.value));
    let outputs = graph.outputs().iter().map(|output| (&output.name, output.value));
    let others = graph.names().iter().map(|(name, value)| (name, *value));
    let (mut names, mut taken) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
    for (name, value) in inputs.chain(outputs).chain(others) {
        if taken.insert(name) {
            names.entry(value).or_default().push(name.clone());
        }
    }
    names
}

/// Every name that `graph` brings to its function, for values and for its inputs' dimensions.
pub fn reserved(graph: &Graph) -> impl Iterator<Item = String> {
    let dimensions = input_symbols(graph).map(|symbol| symbol.name().to_owned());
    given(graph).into_values().flatten().chain(dimensions)
}

fn input_symbols(graph: &Graph) -> impl Iterator<Item = Symbol> {
    graph.inputs().iter().flat_map(|input| graph.shape(input.value)).flat_map(Dim::symbols)
}

pub struct Names {
    taken: FxHashSet<String>,
    /// The symbols that are written with another name than their own.
    renamed: FxHashMap<Symbol, Symbol>,
    next_value: usize,
    next_suffix: usize,
}

impl Names {
    pub fn new<'a>(graph: &Graph, top_level: impl Iterator<Item = &'a str>) -> Self {
        let taken = reserved(graph).chain(top_level.map(String::from)).collect();
        Self { taken, renamed: FxHashMap::default(), next_value: 0, next_suffix: 0 }
    }

    pub fn fresh_value(&mut self) -> String {
        loop {
            let name = format!("v{}", self.next_value);
            self.next_value += 1;
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }

    /// The symbols in the inputs' shapes, as they are written. They keep their names, unless two
    /// differ only in their bounds.
    pub fn declare_inputs(&mut self, graph: &Graph) -> Vec<Symbol> {
        let (mut seen, mut names) = (FxHashSet::default(), FxHashSet::default());
        let symbols = input_symbols(graph).filter(|symbol| seen.insert(symbol.clone()));
        let keep = |x: Symbol| if names.insert(x.name().to_owned()) { x } else { self.declare(&x) };
        symbols.map(keep).collect()
    }

    /// Names the symbols that the nodes of `graph` bind, ahead of the types that mention them.
    pub fn plan(&mut self, graph: &Graph) {
        for (_, node) in graph.nodes() {
            for symbol in node.op.bound_symbols() {
                self.declare(symbol);
            }
        }
    }

    /// `symbol` with a name that nothing else has, which it goes by from now on.
    pub fn declare(&mut self, symbol: &Symbol) -> Symbol {
        let own = symbol.name();
        let name = if self.taken.insert(own.into()) { own.into() } else { self.fresh(own) };
        let (least, most) = symbol.bounds();
        let written = Symbol::bounded(&name, least, most);
        if written != *symbol {
            self.renamed.insert(symbol.clone(), written.clone());
        }
        written
    }

    pub fn symbol(&self, symbol: &Symbol) -> Symbol {
        self.renamed.get(symbol).unwrap_or(symbol).clone()
    }

    /// `dim` as it is written, with a plain symbol for each named size.
    pub fn dim(&mut self, dim: &Dim) -> Dim {
        for leaf in dim.leaves() {
            if leaf.definition().is_some() && !self.renamed.contains_key(&leaf) {
                let (least, most) = leaf.bounds();
                let written = Symbol::bounded(&self.fresh("size"), least, most);
                self.renamed.insert(leaf, written);
            }
        }
        dim.substitute_leaves(&|symbol| self.renamed.get(symbol).map(Dim::from))
    }

    /// `stem` with a number, which makes a name that nothing else has.
    fn fresh(&mut self, stem: &str) -> String {
        loop {
            self.next_suffix += 1;
            let name = format!("{stem}_{}", self.next_suffix);
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
