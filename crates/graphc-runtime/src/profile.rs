//! What each step of a plan does, and what it has cost.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Array, Formula, Plan, Slot, Step};

/// What one call of a kernel does. Only profiles read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    /// The nodes of the user's model that it computes.
    pub sources: Vec<String>,
    /// The one of those for which it does its main work.
    pub origin: Box<str>,
    /// Its arithmetic operations.
    pub operations: Formula,
    /// The bytes that it must read and write.
    pub bytes: Formula,
    /// The slots of the arrays that it stores into.
    pub results: Vec<Slot>,
}

/// Sums over all the calls of one step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many there were. A step in a loop has one for each iteration.
    pub calls: u64,
    /// Their time.
    pub time: Duration,
    /// Their [operations](Work::operations), which are not known for a routine.
    pub operations: u64,
    /// Their [bytes](Work::bytes).
    pub bytes: u64,
}

impl Tally {
    /// Adds a call that has just ended, at the sizes in `slots`.
    pub(crate) fn add(&mut self, time: Duration, step: &Step, slots: &[i64]) {
        let array_bytes = |array: &Array| {
            let count: usize = array.shape.iter().map(|size| size.size(slots)).product();
            count * array.scalar_type.bits() / 8
        };
        let (operations, bytes) = match step {
            Step::Kernel(call) if call.items.size(slots) == 0 => return,
            Step::Kernel(call) => (call.work.operations.size(slots), call.work.bytes.size(slots)),
            Step::Routine(call) => {
                (0, call.operands.iter().chain(&call.results).map(array_bytes).sum())
            }
            _ => (0, 0),
        };
        self.calls += 1;
        self.time += time;
        self.operations = self.operations.saturating_add(operations as u64);
        self.bytes = self.bytes.saturating_add(bytes as u64);
    }
}

impl Plan {
    /// For each kernel or routine in order, the earlier ones whose results it reads.
    pub fn feeders(&self) -> Vec<Vec<usize>> {
        // A loop reaches its arrays through slots of its own, which it sets from theirs.
        let mut arrays = HashMap::<Slot, Slot>::new();
        let mut writers = HashMap::<Slot, Vec<usize>>::new();
        let mut all = Vec::new();
        for step in &self.steps {
            let array = |slot: &Slot| *arrays.get(slot).unwrap_or(slot);
            let (reads, writes): (Vec<_>, Vec<_>) = match step {
                Step::Kernel(call) => (
                    call.arguments.iter().map(array).collect(),
                    call.work.results.iter().map(array).collect(),
                ),
                Step::Routine(call) => (
                    call.operands.iter().map(|operand| array(&operand.slot)).collect(),
                    call.results.iter().map(|result| array(&result.slot)).collect(),
                ),
                Step::Set { slot, value } => {
                    let base = base_slot(value).map(array);
                    arrays.extend(base.map(|base| (*slot, base)));
                    continue;
                }
                Step::Swap(current, next) => {
                    let last = writers.get(&array(next)).cloned().unwrap_or_default();
                    writers.insert(array(current), last);
                    continue;
                }
                _ => continue,
            };
            let reads = reads.iter().filter(|slot| !writes.contains(slot));
            let mut feeders: Vec<_> =
                reads.filter_map(|slot| writers.get(slot)).flatten().copied().collect();
            feeders.sort_unstable();
            feeders.dedup();
            writes.into_iter().for_each(|slot| writers.entry(slot).or_default().push(all.len()));
            all.push(feeders);
        }
        all
    }
}

/// The slot to which a formula adds an offset, if it is an address.
fn base_slot(formula: &Formula) -> Option<&Slot> {
    match formula {
        Formula::Slot(slot) => Some(slot),
        Formula::Sum(terms) => terms.first().and_then(base_slot),
        _ => None,
    }
}
