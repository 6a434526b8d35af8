//! A plan that is being written.

use graphc_ir::{Relation, Requirement};
use graphc_runtime::{Check, Formula, Plan, Slot, Step};
use graphc_tensor::{Dim, MAX_ELEMENTS, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::{Lifetime, region, share};
use super::{Owner, Room};

/// An array whose size depends on data gets room for its greatest size, if that is at most this.
const LARGEST_BOUND: i64 = 64 << 20;

/// Symbols that are not the graph's have ids from here, clear of those that kernels use.
const FIRST_HIDDEN_ID: u32 = 1 << 31;

pub(super) struct Writer {
    pub(super) plan: Plan,
    /// The slot of each symbol that has a value by now.
    symbols: FxHashMap<Symbol, Slot>,
    /// The symbols that have a value before the first step.
    at_entry: FxHashSet<Symbol>,
    weights: FxHashMap<usize, Slot>,
    lifetimes: Vec<Lifetime>,
    /// The lifetimes of the arrays that a slot may point into.
    targets: FxHashMap<Slot, Vec<usize>>,
    /// The step and the lifetime of each use of an array, in order.
    uses: Vec<(usize, usize)>,
    pub(super) threads: Symbol,
}

impl Default for Writer {
    fn default() -> Self {
        let threads = Symbol::index(FIRST_HIDDEN_ID, MAX_ELEMENTS.into());
        Self {
            plan: Plan { slot_count: Slot::RESERVED, ..Plan::default() },
            symbols: [(threads.clone(), Slot::THREADS)].into_iter().collect(),
            at_entry: [threads.clone()].into_iter().collect(),
            weights: FxHashMap::default(),
            lifetimes: Vec::new(),
            targets: FxHashMap::default(),
            uses: Vec::new(),
            threads,
        }
    }
}

impl Writer {
    pub(super) fn finish(mut self) -> Plan {
        let of_kind = |is_growable| {
            self.lifetimes.iter().filter(move |array| array.is_growable == is_growable)
        };
        let heaps = share(of_kind(true));
        self.plan.regions = share(of_kind(false))
            .iter()
            .map(|arrays| region(arrays, |bytes| self.formula(bytes)))
            .collect();
        self.plan.heap_count = heaps.len();
        let heaps = heaps
            .iter()
            .enumerate()
            .flat_map(|(heap, arrays)| arrays.iter().map(move |array| (array.slot, heap)));
        let heaps: FxHashMap<_, _> = heaps.collect();
        for step in &mut self.plan.steps {
            if let Step::Reserve { slot, heap, .. } = step {
                *heap = heaps[slot];
            }
        }
        self.plan
    }

    pub(super) fn slot(&mut self) -> Slot {
        self.plan.slot_count += 1;
        Slot(self.plan.slot_count - 1)
    }

    /// The position of the next step.
    pub(super) fn position(&self) -> usize {
        self.plan.steps.len()
    }

    pub(super) fn push(&mut self, step: Step) {
        self.plan.steps.push(step);
    }

    pub(super) fn set(&mut self, slot: Slot, value: &Dim) {
        self.push(Step::Set { slot, value: self.formula(value) });
    }

    /// Writes a jump, taken unless `condition` is positive, for [`Writer::land`] to complete.
    pub(super) fn jump_unless(&mut self, condition: Formula) -> usize {
        self.push(Step::JumpUnless { condition, to: 0 });
        self.position() - 1
    }

    /// Makes the jump at this position go to the next step.
    pub(super) fn land(&mut self, jump: usize) {
        let here = self.position();
        if let Step::JumpUnless { to, .. } = &mut self.plan.steps[jump] {
            *to = here;
        }
    }

    /// The slot for a symbol that has a value from here on.
    pub(super) fn bind(&mut self, symbol: &Symbol) -> Slot {
        if let Some(&slot) = self.symbols.get(symbol) {
            return slot;
        }
        let slot = self.slot();
        self.symbols.insert(symbol.clone(), slot);
        self.plan.symbols.push((symbol.clone(), slot));
        slot
    }

    /// Takes a symbol's value from the caller.
    pub(super) fn take_symbol(&mut self, symbol: &Symbol) {
        self.bind(symbol);
        self.at_entry.insert(symbol.clone());
    }

    /// A symbol of the plan's own, which is not listed for the caller.
    pub(super) fn hidden_symbol(&mut self) -> Symbol {
        let slot = self.slot();
        let symbol = Symbol::index(FIRST_HIDDEN_ID + slot.0, MAX_ELEMENTS.into());
        self.symbols.insert(symbol.clone(), slot);
        symbol
    }

    pub(super) fn is_bound(&self, symbol: &Symbol) -> bool {
        self.symbols.contains_key(symbol)
    }

    pub(super) fn is_known_at_entry(&self, dim: &Dim) -> bool {
        dim.symbols().iter().all(|symbol| self.at_entry.contains(symbol))
    }

    pub(super) fn slot_of(&self, symbol: &Symbol) -> Slot {
        self.symbols[symbol]
    }

    pub(super) fn formula(&self, dim: &Dim) -> Formula {
        Formula::new(dim, &mut |symbol| self.slot_of(symbol))
    }

    /// Takes out and checks the requirements whose symbols all have values: before any step if
    /// `is_at_entry`, and else here.
    pub(super) fn check(&mut self, pending: &mut Vec<Requirement>, is_at_entry: bool) {
        let symbols = |fact: &Requirement| {
            let (mut symbols, others) = (fact.left.symbols(), fact.right.symbols());
            symbols.retain(|symbol| !others.contains(symbol));
            [symbols, others].concat()
        };
        let is_ready =
            |fact: &mut Requirement| symbols(fact).iter().all(|symbol| self.is_bound(symbol));
        for fact in pending.extract_if(.., is_ready).collect::<Vec<_>>() {
            let position =
                |symbol: &Symbol| self.plan.symbols.iter().position(|(own, _)| own == symbol);
            // That a check on a flag has failed says what the flag is.
            let is_no_flag = |symbol: &&Symbol| symbol.bounds() != (0, 1);
            let check = Check {
                left: self.formula(&fact.left),
                may_be_less: fact.relation == Relation::AtMost,
                right: self.formula(&fact.right),
                message: fact.message.to_string(),
                symbols: symbols(&fact).iter().filter(is_no_flag).filter_map(position).collect(),
            };
            if is_at_entry { self.plan.checks.push(check) } else { self.push(Step::Check(check)) }
        }
    }

    /// The slot with the address of the weight at this offset.
    pub(super) fn weight(&mut self, offset: usize) -> Slot {
        if let Some(&slot) = self.weights.get(&offset) {
            return slot;
        }
        let slot = self.slot();
        self.weights.insert(offset, slot);
        self.plan.weights.push((slot, offset));
        slot
    }

    /// Room for an array: in the workspace if the inputs' shapes limit its size.
    pub(super) fn room(&mut self, bytes: &Dim) -> Room {
        let slot = self.slot();
        let (limit, is_growable) = match bytes.bounds().1 {
            _ if self.is_known_at_entry(bytes) => (bytes.clone(), false),
            most @ ..=LARGEST_BOUND => (most.into(), false),
            _ => (bytes.clone(), true),
        };
        self.targets.insert(slot, vec![self.lifetimes.len()]);
        self.lifetimes.push(Lifetime { slot, bytes: limit, is_growable, steps: None });
        Room { slot, owner: Owner::Runtime, is_growable }
    }

    /// Makes sure that `room` holds this many bytes from here on.
    pub(super) fn reserve(&mut self, room: Room, bytes: &Dim) {
        self.grow(room, bytes, false);
    }

    /// Like [`Writer::reserve`], and if `keeps_contents` what is stored there stays.
    pub(super) fn grow(&mut self, room: Room, bytes: &Dim, keeps_contents: bool) {
        if room.is_growable {
            self.touch(room.slot);
            self.push(Step::Reserve {
                slot: room.slot,
                heap: 0,
                bytes: self.formula(bytes),
                keeps_contents,
            });
        }
    }

    /// A slot that will point into any of the arrays that `slots` point into.
    pub(super) fn alias(&mut self, slots: &[Slot]) -> Slot {
        let targets =
            slots.iter().filter_map(|slot| self.targets.get(slot)).flatten().copied().collect();
        let alias = self.slot();
        self.targets.insert(alias, targets);
        alias
    }

    /// Notes that the next step uses the array in `slot`.
    pub(super) fn touch(&mut self, slot: Slot) {
        let now = self.position();
        for &target in self.targets.get(&slot).into_iter().flatten() {
            self.lifetimes[target].steps.get_or_insert((now, now)).1 = now;
            self.uses.push((now, target));
        }
    }

    /// Keeps what the loop that began at step `start` took from outside until here, its end.
    pub(super) fn end_loop(&mut self, start: usize) {
        let now = self.position();
        for &(_, target) in self.uses.iter().rev().take_while(|(step, _)| *step >= start) {
            if let Some((first, last)) = &mut self.lifetimes[target].steps
                && *first < start
            {
                *last = now;
            }
        }
    }
}
