//! A plan that is being written.

use graphc_runtime::{Formula, Plan, Slot, Step};
use graphc_tensor::Dim;
use rustc_hash::FxHashMap;

use super::memory::{Lifetime, region, share};
use super::sizes::Sizes;
use super::weights::Home;
use super::{Allocation, Owner};

/// An array whose size depends on data gets room for its greatest size, if that is at most this.
const LARGEST_BOUND: i64 = 64 << 20;

pub(super) struct PlanWriter {
    pub(super) plan: Plan,
    pub(super) sizes: Sizes,
    weights: FxHashMap<Home, Slot>,
    lifetimes: Vec<Lifetime>,
    /// The lifetimes of the arrays that a slot may point into.
    targets: FxHashMap<Slot, Vec<usize>>,
    /// The step and the lifetime of each use of an array, in order.
    uses: Vec<(usize, usize)>,
}

impl Default for PlanWriter {
    fn default() -> Self {
        Self {
            plan: Plan { slot_count: Slot::RESERVED, ..Plan::default() },
            sizes: Sizes::default(),
            weights: FxHashMap::default(),
            lifetimes: Vec::new(),
            targets: FxHashMap::default(),
            uses: Vec::new(),
        }
    }
}

impl PlanWriter {
    pub(super) fn finish(mut self) -> Plan {
        let of_kind = |is_growable| {
            self.lifetimes.iter().filter(move |array| array.is_growable == is_growable)
        };
        let heaps = share(of_kind(true));
        self.plan.regions = share(of_kind(false))
            .iter()
            .map(|arrays| region(arrays, |bytes| self.sizes.formula(bytes)))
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
        let value = self.formula(value);
        let value = self.hoisted(value);
        self.push(Step::Set { slot, value });
    }

    /// Writes a jump, taken unless `condition` is positive, for [`PlanWriter::land`] to complete.
    pub(super) fn jump_unless(&mut self, condition: Formula) -> usize {
        let condition = self.hoisted(condition);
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

    /// The slot with the address of a weight.
    pub(super) fn weight(&mut self, home: Home) -> Slot {
        if let Some(&slot) = self.weights.get(&home) {
            return slot;
        }
        let slot = self.slot();
        self.weights.insert(home, slot);
        match home {
            Home::Own(offset) => self.plan.weights.push((slot, offset)),
            Home::Borrowed(recipe) => self.plan.borrowed_weights.push((slot, recipe)),
        }
        slot
    }

    /// Memory for an array: in the workspace if the inputs' shapes limit its size.
    pub(super) fn allocate(&mut self, bytes: &Dim) -> Allocation {
        let slot = self.slot();
        let (limit, is_growable) = match bytes.bounds().1 {
            _ if self.is_known_at_entry(bytes) => (bytes.clone(), false),
            most @ ..=LARGEST_BOUND => (most.into(), false),
            _ => (bytes.clone(), true),
        };
        self.targets.insert(slot, vec![self.lifetimes.len()]);
        self.lifetimes.push(Lifetime { slot, bytes: limit, is_growable, steps: None });
        Allocation { slot, owner: Owner::Runtime, is_growable }
    }

    /// Makes sure that `allocation` holds this many bytes from here on.
    pub(super) fn reserve(&mut self, allocation: Allocation, bytes: &Dim) {
        self.grow(allocation, bytes, false);
    }

    /// Like [`PlanWriter::reserve`], and if `keeps_contents` what is stored there stays.
    pub(super) fn grow(&mut self, allocation: Allocation, bytes: &Dim, keeps_contents: bool) {
        if allocation.is_growable {
            let bytes = self.formula(bytes);
            self.touch(allocation.slot);
            self.push(Step::Reserve { slot: allocation.slot, heap: 0, bytes, keeps_contents });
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
