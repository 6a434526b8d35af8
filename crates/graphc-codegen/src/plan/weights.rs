//! The set-up plan, which makes each weight once, from the constants, in the layout that kernels
//! read. Functions that derive the same weight in the same way share it.

use graphc_ir::{Constant, Graph, Op, Value};
use graphc_runtime::{ALIGNMENT, Setup, Slot, Step};
use graphc_schedule::fused::{Fused, Nest, Step as FusedStep};
use graphc_tensor::{Blob, Layout};
use rustc_hash::{FxHashMap, FxHashSet};

use super::writer::Writer;
use super::{Owner, Place, Room, Scope, byte_count, control, flatten};
use crate::library::Library;

/// Stands for how a value derives from constants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Recipe(usize);

#[derive(Default)]
pub(super) struct Weights {
    writer: Writer,
    recipes: FxHashMap<(Op, Vec<Recipe>, usize, Layout), Recipe>,
    /// Where each weight that has been made lies.
    offsets: FxHashMap<Recipe, usize>,
    sources: Vec<(Blob, Slot)>,
    bytes: usize,
}

impl Weights {
    pub(super) fn finish(self) -> Setup {
        Setup { plan: self.writer.finish(), sources: self.sources, weight_bytes: self.bytes }
    }

    /// Makes the invariant values that the graph's runs read, and returns their offsets.
    pub(super) fn prepare(&mut self, library: &mut Library, fused: &Fused) -> Vec<(Value, usize)> {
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
            (self.recipes(graph), Scope::new(fused), FxHashSet::default());
        for &value in &wanted {
            if self.offsets.contains_key(&recipes[&value]) {
                continue;
            }
            self.offsets.insert(recipes[&value], self.bytes);
            let slot = self.writer.weight(self.bytes);
            let size = byte_count(graph.descriptor(value)).as_size().unwrap_or_default();
            self.bytes += size.next_multiple_of(ALIGNMENT).max(ALIGNMENT);
            if let Some(constant) = graph.constant(value) {
                let source = self.source(constant);
                self.writer.push(Step::CopySource { source, to: slot });
            } else {
                scope.give_room(value, Room { slot, owner: Owner::Runtime, is_growable: false });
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
        wanted.into_iter().map(|value| (value, self.offsets[&recipes[&value]])).collect()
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
        let place = Place::dense(self.sources[source].1, &constant.descriptor(), Owner::Foreign);
        scope.places.insert(value, place);
        source
    }

    fn write(&mut self, library: &mut Library, scope: &mut Scope, step: &FusedStep) {
        match step {
            FusedStep::Kernel(kernel) => flatten::call(library, &mut self.writer, scope, kernel),
            FusedStep::Node(id, _) => {
                if let Op::Call(routine) = &scope.graph.node(*id).op {
                    control::call(&mut self.writer, scope, *id, routine);
                }
            }
        }
    }

    fn source(&mut self, constant: &Constant) -> usize {
        self.sources.push((constant.data().clone(), self.writer.slot()));
        self.sources.len() - 1
    }

    fn recipes(&mut self, graph: &Graph) -> FxHashMap<Value, Recipe> {
        let mut recipes = FxHashMap::default();
        for (id, node) in graph.nodes().filter(|(_, node)| node.is_invariant) {
            for (port, result) in node.results.iter().enumerate() {
                let operands = node.operands.iter().map(|operand| recipes[operand]).collect();
                let next = Recipe(self.recipes.len());
                let recipe = self.recipes.entry((node.op.clone(), operands, port, result.layout()));
                recipes.insert(id.result(port), *recipe.or_insert(next));
            }
        }
        recipes
    }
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
