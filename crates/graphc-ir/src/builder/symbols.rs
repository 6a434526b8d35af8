//! What a builder knows of the symbols in its graph.

use graphc_tensor::{Dim, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Builder;

#[derive(Debug, Default)]
pub(super) struct Symbols {
    /// The names that are taken.
    pub names: FxHashSet<String>,
    /// For each symbol that has been met, whether it gets its value in mid-run.
    is_from_data: FxHashMap<Symbol, bool>,
}

impl Symbols {
    /// Notes a size of one of the function's own inputs.
    pub fn add_input(&mut self, dim: &Dim) {
        for symbol in dim.leaves() {
            self.names.insert(symbol.name().to_owned());
            self.is_from_data.insert(symbol, false);
        }
    }

    /// Notes any other size.
    pub fn add(&mut self, dim: &Dim) {
        for symbol in dim.dependencies(|symbol| self.is_from_data.contains_key(symbol)) {
            let is_from_data = symbol.definition().is_none_or(|dim| self.has_leaf_from_data(dim));
            self.names.insert(symbol.name().to_owned());
            self.is_from_data.insert(symbol, is_from_data);
        }
    }

    /// Whether an input's shape gives `symbol` its value.
    pub fn is_of_input(&self, symbol: &Symbol) -> bool {
        symbol.definition().is_none() && self.is_from_data.get(symbol) == Some(&false)
    }

    fn has_leaf_from_data(&self, dim: &Dim) -> bool {
        dim.leaves().iter().any(|leaf| self.is_from_data[leaf])
    }
}

impl Builder {
    /// Whether `size` is known only in mid-run. What a graph assumes of any other size is checked
    /// before the run, when the program can still choose another variant.
    #[doc(hidden)]
    pub fn depends_on_data(&mut self, size: &Dim) -> bool {
        self.symbols.add(size);
        self.symbols.has_leaf_from_data(size)
    }

    /// Whether an input's shape gives `symbol` its value.
    #[doc(hidden)]
    pub fn is_input_symbol(&self, symbol: &Symbol) -> bool {
        self.symbols.is_of_input(symbol)
    }

    /// A symbol whose name, made from `hint`, no other has.
    #[doc(hidden)]
    pub fn fresh_symbol(&mut self, hint: &str, (least, most): (i64, i64)) -> Symbol {
        let mut name = hint.to_owned();
        let mut number = self.symbols.names.len();
        while !self.symbols.names.insert(name.clone()) {
            name = format!("{hint}_{number}");
            number += 1;
        }
        Symbol::bounded(&name, least, most)
    }
}
