//! The set-up plan, which makes each weight once, from the constants, in the layout that kernels
//! read. Functions that derive the same weight in the same way share it, and so do the variants of
//! a function.

use std::hash::{DefaultHasher, Hash, Hasher};

use graphc_ir::{Constant, Graph, MAX_FOLDED_ELEMENTS, Op, Value};
use graphc_runtime::{ALIGNMENT, Catalog, Recipe, Setup, Slot, Step};
use graphc_schedule::fused::{Fused, Nest, Step as FusedStep};
use rustc_hash::{FxHashMap, FxHashSet};

use super::writer::PlanWriter;
use super::{Allocation, Owner, Place, Scope, byte_count, control, launch};
use crate::library::Library;

/// A constant of up to this many bytes goes into a recipe by its content, since folding makes it anew
/// in each compilation. A larger one is the model's own, and goes in by its location, unread.
const HASHED_BYTES: usize = MAX_FOLDED_ELEMENTS * size_of::<u64>();

/// Where a run finds a weight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Home {
    /// At this offset in the module's own weights.
    Own(usize),
    /// In the weights of an earlier compilation.
    Borrowed(Recipe),
}

pub(super) struct Weights<'a> {
    existing: &'a Catalog,
    writer: PlanWriter,
    homes: FxHashMap<Recipe, Home>,
    /// All but its plan, which `writer` has.
    setup: Setup,
}

impl<'a> Weights<'a> {
    pub(super) fn new(existing: &'a Catalog) -> Self {
        let (writer, homes, setup) = Default::default();
        Self { existing, writer, homes, setup }
    }

    pub(super) fn finish(self) -> Setup {
        Setup { plan: self.writer.finish(), ..self.setup }
    }

    /// Makes the invariant values that the graph's runs read, unless they exist, and says where they lie.
    pub(super) fn prepare(&mut self, library: &mut Library, fused: &Fused) -> Vec<(Value, Home)> {
        let graph = &*fused.graph;
        let (once, each_run): (Vec<_>, Vec<_>) = fused.steps.iter().partition(|step| match step {
            FusedStep::Kernel(kernel) => kernel.is_invariant,
            FusedStep::Node(id, _) => graph.node(*id).is_invariant,
        });
        let mut seen: FxHashSet<_> = each_run.iter().flat_map(|step| writes(graph, step)).collect();
        let read = each_run.iter().flat_map(|step| reads(graph, step));
        let wanted: Vec<_> = read
            .filter(|&value| graph.producer(value).is_invariant && seen.insert(value))
            .collect();

        let (recipes, mut scope, mut needed) =
            (recipes(graph), Scope::new(fused), FxHashSet::default());
        for &value in &wanted {
            let recipe = recipes[&value];
            if let Some(weight) = self.existing.get(&recipe) {
                self.setup.borrowed.insert(recipe, weight.clone());
                self.homes.insert(recipe, Home::Borrowed(recipe));
            }
            if self.homes.contains_key(&recipe) {
                continue;
            }
            let slot =
                self.add(recipe, byte_count(graph.descriptor(value)).as_size().unwrap_or_default());
            if let Some(constant) = graph.constant(value) {
                let source = self.source(constant);
                self.writer.push(Step::CopySource { source, to: slot });
            } else {
                scope.store_in(
                    value,
                    Allocation { slot, owner: Owner::Runtime, is_growable: false },
                );
                needed.insert(value);
            }
        }
        let mut steps = Vec::new();
        for step in once.into_iter().rev() {
            if writes(graph, step).iter().any(|value| needed.contains(value)) {
                needed.extend(reads(graph, step));
                steps.push(step);
            }
        }
        steps.reverse();
        self.write_all(library, &mut scope, &steps);
        wanted.into_iter().map(|value| (value, self.homes[&recipes[&value]])).collect()
    }

    /// Loads each constant for the first step that reads it, and releases it after the last, so that
    /// few weights are in memory twice.
    fn write_all(&mut self, library: &mut Library, scope: &mut Scope, steps: &[&FusedStep]) {
        let (graph, mut last_reader) = (scope.graph, FxHashMap::default());
        for (position, step) in steps.iter().enumerate() {
            last_reader.extend(reads(graph, step).into_iter().map(|value| (value, position)));
        }
        let mut loaded = FxHashMap::default();
        for (position, step) in steps.iter().enumerate() {
            let read = reads(graph, step);
            for &value in &read {
                if let Some(constant) = graph.constant(value) {
                    loaded.entry(value).or_insert_with(|| self.load(scope, value, constant));
                }
            }
            self.write(library, scope, step);
            let finished = read.iter().filter(|value| last_reader[value] == position);
            for source in finished.filter_map(|value| loaded.remove(value)) {
                self.writer.push(Step::ReleaseSource(source));
            }
        }
    }

    fn load(&mut self, scope: &mut Scope, value: Value, constant: &Constant) -> usize {
        let source = self.source(constant);
        self.writer.push(Step::LoadSource(source));
        let place =
            Place::dense(self.setup.sources[source].1, &constant.descriptor(), Owner::Foreign);
        scope.places.insert(value, place);
        source
    }

    fn write(&mut self, library: &mut Library, scope: &mut Scope, step: &FusedStep) {
        match step {
            FusedStep::Kernel(kernel) => launch::call(library, &mut self.writer, scope, kernel),
            FusedStep::Node(id, _) => {
                if let Op::Call(routine) = &scope.graph.node(*id).op {
                    control::call(&mut self.writer, scope, *id, routine);
                }
            }
        }
    }

    fn source(&mut self, constant: &Constant) -> usize {
        self.setup.sources.push((constant.data().clone(), self.writer.slot()));
        self.setup.sources.len() - 1
    }

    /// Sets room aside for a weight, and returns the set-up plan's slot for it.
    fn add(&mut self, recipe: Recipe, bytes: usize) -> Slot {
        let offset = self.setup.weight_bytes;
        self.setup.weight_bytes += bytes.next_multiple_of(ALIGNMENT).max(ALIGNMENT);
        self.setup.made.push((recipe, offset..self.setup.weight_bytes));
        self.homes.insert(recipe, Home::Own(offset));
        self.writer.weight(Home::Own(offset))
    }
}

/// The recipe of each invariant value.
fn recipes(graph: &Graph) -> FxHashMap<Value, Recipe> {
    let mut recipes = FxHashMap::default();
    for (id, node) in graph.nodes().filter(|(_, node)| node.is_invariant) {
        let operands: Vec<_> = node.operands.iter().map(|operand| recipes[operand]).collect();
        for (port, result) in node.results.iter().enumerate() {
            let recipe = match &node.op {
                Op::Constant(small) if small.data().len() <= HASHED_BYTES => {
                    digest((&small.data()[..], result))
                }
                op => digest((op, &operands, port, result.layout())),
            };
            recipes.insert(id.result(port), recipe);
        }
    }
    recipes
}

/// 128 bits, too many for two recipes to share by chance.
fn digest(parts: impl Hash) -> Recipe {
    Recipe([0_u8, 1].map(|half| {
        let mut hasher = DefaultHasher::new();
        (half, &parts).hash(&mut hasher);
        hasher.finish()
    }))
}

fn reads(graph: &Graph, step: &FusedStep) -> Vec<Value> {
    match step {
        FusedStep::Kernel(kernel) => {
            kernel.nests.iter().flat_map(Nest::loads).map(|load| load.value).collect()
        }
        FusedStep::Node(id, _) => graph.node(*id).operands.clone(),
    }
}

fn writes(graph: &Graph, step: &FusedStep) -> Vec<Value> {
    match step {
        FusedStep::Kernel(kernel) => kernel.stored().collect(),
        FusedStep::Node(id, _) => {
            (0..graph.node(*id).results.len()).map(|port| id.result(port)).collect()
        }
    }
}
