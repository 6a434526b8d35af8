//! Keeps named sizes out of kernels.
//!
//! A kernel with a named size takes each of its sizes, divisions and all, as an argument with a
//! plain symbol. Lowering then has short expressions to work on, and the links of a long chain,
//! which differ only in their sizes, become one kernel.

use std::cell::RefCell;

use graphc_runtime::{Formula, Slot};
use graphc_schedule::flat::FlatKernel;
use graphc_tensor::{Dim, Symbol};
use rustc_hash::FxHashMap;

use super::writer::PlanWriter;

/// The symbols that take the place of sizes in one kernel.
#[derive(Default)]
pub(super) struct StandIns {
    by_size: FxHashMap<Dim, Symbol>,
    /// The graph's symbol or named size for each.
    originals: FxHashMap<Symbol, Symbol>,
}

impl StandIns {
    /// Replaces all sizes in a kernel.
    pub(super) fn replace(kernel: &mut FlatKernel) -> Self {
        let stand_ins = RefCell::new(Self::default());
        kernel.replace_sizes(&|size| stand_ins.borrow_mut().of(size));
        stand_ins.into_inner()
    }

    /// Only gives the kernel's symbols other names, in the order in which they appear.
    pub(super) fn rename(kernel: &mut FlatKernel) -> Self {
        let stand_ins = RefCell::new(Self::default());
        let renamed = |symbol: &Symbol| {
            Some(stand_ins.borrow_mut().add(&symbol.into(), symbol.clone(), symbol.bounds()))
        };
        kernel.replace_sizes(&|size| size.substitute_leaves(&renamed));
        stand_ins.into_inner()
    }

    /// Every stand-in.
    pub(super) fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.originals.keys()
    }

    /// An expression over the kernel's symbols as one over the graph's.
    pub(super) fn restored(&self, dim: &Dim) -> Dim {
        dim.substitute_leaves(&|symbol| self.originals.get(symbol).map(Dim::from))
    }

    /// The slot with the value of one of the kernel's symbols.
    pub(super) fn slot_of(&self, writer: &mut PlanWriter, symbol: &Symbol) -> Slot {
        writer.slot_of(self.originals.get(symbol).unwrap_or(symbol))
    }

    /// The formula for an expression over the kernel's symbols.
    pub(super) fn formula(&self, writer: &mut PlanWriter, dim: &Dim) -> Formula {
        Formula::new(dim, &mut |symbol| self.slot_of(writer, symbol))
    }

    fn of(&mut self, size: &Dim) -> Dim {
        let Some(original) = size.to_one_symbol().leaves().pop() else {
            return size.to_one_symbol();
        };
        self.add(size, original, rounded_outwards(size.bounds()))
    }

    fn add(&mut self, size: &Dim, original: Symbol, (least, most): (i64, i64)) -> Dim {
        let number = self.by_size.len();
        let new = || Symbol::bounded(&format!("size{number}"), least, most);
        let symbol = self.by_size.entry(size.clone()).or_insert_with(new);
        self.originals.insert(symbol.clone(), original);
        symbol.clone().into()
    }
}

/// Wider bounds, at powers of two, so that sizes with nearly the same ones count as alike. Past 32
/// bits a bound tells a kernel nothing.
fn rounded_outwards((least, most): (i64, i64)) -> (i64, i64) {
    let rounded = |x: i64| match u32::try_from(x) {
        Ok(x) => u32::MAX.checked_shr(x.leading_zeros()).unwrap_or(0).into(),
        Err(_) => i64::MAX,
    };
    (if least < 0 { !rounded(!least) } else { least.min(1) }, rounded(most.max(0)))
}
