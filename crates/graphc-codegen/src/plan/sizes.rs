//! The slots of a plan's symbols, the steps that compute named sizes, and the checks on them.
//!
//! A named size that follows from the inputs' shapes is computed when those are bound. Any other is
//! computed by a step just before its first use, and again after the branch or loop of that step.

use std::collections::VecDeque;

use graphc_ir::{Graph, NodeId, Relation, Requirement};
use graphc_runtime::{Check, Formula, Slot, Step};
use graphc_tensor::{Dim, MAX_ELEMENTS, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::writer::PlanWriter;

/// Symbols that are not the graph's have ids from here, clear of those that kernels use.
const FIRST_HIDDEN_ID: u32 = 1 << 31;

/// How many symbols are looked at for one message, which keeps it short behind any chain of names.
const MAX_EXPLAINED: usize = 32;

pub(super) struct Sizes {
    /// The slot of each symbol that has a value by now.
    slots: FxHashMap<Symbol, Slot>,
    /// The position of each symbol in the plan's list.
    positions: FxHashMap<Symbol, usize>,
    /// For the symbols that have been asked about, whether they have a value before the first step.
    is_at_entry: FxHashMap<Symbol, bool>,
    /// The named sizes that steps have computed and that still have their values, oldest first.
    computed: Vec<Symbol>,
    /// The slots of the sizes that have a value before the first step.
    entry_slots: FxHashSet<Slot>,
    /// The slot of each formula that has been [hoisted](PlanWriter::hoisted).
    hoisted: FxHashMap<Formula, Slot>,
    pub(super) threads: Symbol,
}

impl Default for Sizes {
    fn default() -> Self {
        let threads = Symbol::index(FIRST_HIDDEN_ID, MAX_ELEMENTS.into());
        Self {
            slots: [(threads.clone(), Slot::THREADS)].into_iter().collect(),
            positions: FxHashMap::default(),
            is_at_entry: [(threads.clone(), true)].into_iter().collect(),
            computed: Vec::new(),
            entry_slots: FxHashSet::default(),
            hoisted: FxHashMap::default(),
            threads,
        }
    }
}

impl Sizes {
    /// The formula for `dim`, whose leaves all have slots.
    pub(super) fn formula(&self, dim: &Dim) -> Formula {
        Formula::new(dim, &mut |symbol| self.slots[symbol])
    }
}

impl PlanWriter {
    /// The slot for a symbol that has a value from here on.
    pub(super) fn bind(&mut self, symbol: &Symbol) -> Slot {
        if let Some(&slot) = self.sizes.slots.get(symbol) {
            return slot;
        }
        let (slot, (least, most)) = (self.slot(), symbol.bounds());
        // The list is for callers and messages, which need no definitions.
        let plain = symbol.definition().map(|_| Symbol::bounded(symbol.name(), least, most));
        self.sizes.slots.insert(symbol.clone(), slot);
        self.sizes.positions.insert(symbol.clone(), self.plan.symbols.len());
        self.plan.symbols.push((plain.unwrap_or_else(|| symbol.clone()), slot));
        slot
    }

    /// Takes a symbol's value from the caller.
    pub(super) fn take_symbol(&mut self, symbol: &Symbol) {
        let slot = self.bind(symbol);
        self.sizes.entry_slots.insert(slot);
        self.sizes.is_at_entry.insert(symbol.clone(), true);
    }

    /// A symbol of the plan's own, which is not listed for the caller.
    pub(super) fn hidden_symbol(&mut self) -> Symbol {
        let slot = self.slot();
        let symbol = Symbol::index(FIRST_HIDDEN_ID + slot.0, MAX_ELEMENTS.into());
        self.sizes.slots.insert(symbol.clone(), slot);
        symbol
    }

    /// A size of the plan's own, with a name that no input's has. It is not listed for the caller.
    pub(super) fn hidden_size(&mut self, name: &str) -> Symbol {
        let slot = self.slot();
        let names = (0..).map(|count| format!("{name}#{}{}", slot.0, "'".repeat(count)));
        let mut symbols = names.map(|name| Symbol::bounded(&name, 0, MAX_ELEMENTS));
        let symbol = symbols.find(|symbol| !self.is_bound(symbol)).expect("the names never end");
        self.sizes.slots.insert(symbol.clone(), slot);
        symbol
    }

    pub(super) fn is_bound(&self, symbol: &Symbol) -> bool {
        self.sizes.slots.contains_key(symbol)
    }

    /// Whether `dim` follows from the inputs' shapes. If so, its leaves have slots afterwards.
    pub(super) fn is_known_at_entry(&mut self, dim: &Dim) -> bool {
        let is_known = |sizes: &Sizes, dim: &Dim| dim.leaves().iter().all(|x| sizes.is_at_entry[x]);
        for symbol in dim.dependencies(|symbol| self.sizes.is_at_entry.contains_key(symbol)) {
            let definition = symbol.definition().filter(|dim| is_known(&self.sizes, dim));
            if let Some(definition) = definition {
                let size = (self.bind(&symbol), self.sizes.formula(definition));
                self.sizes.entry_slots.insert(size.0);
                self.plan.sizes.0.push(size);
            }
            self.sizes.is_at_entry.insert(symbol.clone(), definition.is_some());
        }
        is_known(&self.sizes, dim)
    }

    /// The slot of a symbol that has a value by now, or of a named size of such symbols.
    pub(super) fn slot_of(&mut self, symbol: &Symbol) -> Slot {
        self.compute_named(&symbol.into());
        self.sizes.slots[symbol]
    }

    /// The formula for `dim` in the next step, which may take some steps first.
    pub(super) fn formula(&mut self, dim: &Dim) -> Formula {
        self.compute_named(dim);
        self.sizes.formula(dim)
    }

    /// `formula` as a slot that is filled when the inputs' shapes are bound, if it follows from those.
    /// A model's layers repeat a few long formulas, which a run would otherwise fetch from memory in
    /// hundreds of copies.
    pub(super) fn hoisted(&mut self, formula: Formula) -> Formula {
        let is_plain = matches!(formula, Formula::Constant(_) | Formula::Slot(_));
        if is_plain || !formula.reads_only(&|slot| self.sizes.entry_slots.contains(&slot)) {
            return formula;
        }
        Formula::Slot(self.sizes.hoisted.get(&formula).copied().unwrap_or_else(|| {
            let slot = self.slot();
            self.plan.sizes.0.push((slot, formula.clone()));
            self.sizes.hoisted.insert(formula, slot);
            slot
        }))
    }

    /// Writes steps that a run may skip or repeat, so later ones can't use the sizes they compute.
    pub(super) fn conditionally<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.sizes.computed.len();
        let written = write(self);
        for symbol in self.sizes.computed.split_off(before) {
            self.sizes.slots.remove(&symbol);
        }
        written
    }

    /// Sorts a graph's requirements by the node after which their symbols all have values. `None`
    /// has those that need none of its nodes.
    pub(super) fn schedule_checks(
        &self,
        graph: &Graph,
        requirements: Vec<Requirement>,
    ) -> FxHashMap<Option<NodeId>, Vec<Requirement>> {
        let mut after: FxHashMap<Symbol, Option<NodeId>> = FxHashMap::default();
        for (id, node) in graph.nodes() {
            after.extend(node.op.bound_symbols().into_iter().map(|x| (x.clone(), Some(id))));
        }
        let latest = |after: &FxHashMap<Symbol, Option<NodeId>>, dim: &Dim| {
            dim.leaves().iter().filter_map(|leaf| *after.get(leaf)?).max()
        };
        let mut schedule: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for fact in requirements {
            for side in [&fact.left, &fact.right] {
                for symbol in side.dependencies(|x| after.contains_key(x) || self.is_bound(x)) {
                    let node = symbol.definition().and_then(|dim| latest(&after, dim));
                    after.insert(symbol, node);
                }
            }
            let node = latest(&after, &fact.left).max(latest(&after, &fact.right));
            schedule.entry(node).or_default().push(fact);
        }
        schedule
    }

    /// Checks requirements whose symbols all have values: before any step if `is_at_entry`, and
    /// else here.
    pub(super) fn check(
        &mut self,
        facts: impl IntoIterator<Item = Requirement>,
        is_at_entry: bool,
    ) {
        for fact in facts {
            let (left, right) = (self.formula(&fact.left), self.formula(&fact.right));
            let [left, right] =
                if is_at_entry { [left, right] } else { [left, right].map(|x| self.hoisted(x)) };
            let symbols = explaining_symbols(&fact);
            let check = Check {
                follows_from_shapes: self.is_known_at_entry(&fact.left)
                    && self.is_known_at_entry(&fact.right),
                left,
                may_be_less: fact.relation == Relation::AtMost,
                right,
                message: fact.message.to_string(),
                symbols: symbols
                    .iter()
                    .filter_map(|x| self.sizes.positions.get(x))
                    .copied()
                    .collect(),
            };
            if is_at_entry { self.plan.checks.push(check) } else { self.push(Step::Check(check)) }
        }
    }

    fn compute_named(&mut self, dim: &Dim) {
        if !dim.has_named_size() || self.is_known_at_entry(dim) {
            return;
        }
        for symbol in dim.dependencies(|symbol| self.is_bound(symbol)) {
            if let Some(definition) = symbol.definition() {
                let (slot, value) = (self.bind(&symbol), self.sizes.formula(definition));
                self.push(Step::Set { slot, value });
                self.sizes.computed.push(symbol);
            }
        }
    }
}

/// The symbols whose values go into the message of a failed requirement. A named size that the
/// message doesn't show gives way to the symbols behind it.
fn explaining_symbols(fact: &Requirement) -> Vec<Symbol> {
    let on_the_right = fact.right.leaves();
    let mut pending: VecDeque<_> = fact.left.leaves().into();
    pending.retain(|symbol| !on_the_right.contains(symbol));
    pending.extend(on_the_right);
    let (mut symbols, mut seen) = (Vec::new(), FxHashSet::default());
    while let Some(symbol) = pending.pop_front().filter(|_| seen.len() < MAX_EXPLAINED) {
        match symbol.definition().filter(|_| !fact.message.contains(symbol.name())) {
            _ if !seen.insert(symbol.clone()) => {}
            Some(definition) => pending.extend(definition.leaves()),
            // The failure itself tells the value of a symbol that is 0 or 1.
            None => symbols.extend((symbol.bounds() != (0, 1)).then_some(symbol)),
        }
    }
    symbols
}
