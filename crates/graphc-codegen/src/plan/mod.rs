//! From fused graphs to plans: where every array lives, and which steps run.

mod control;
mod flatten;
mod launch;
pub(crate) mod limits;
mod memory;
mod sizes;
mod stand_ins;
mod weights;
mod work;
mod writer;

use graphc_ir::{Graph, Relation, Requirement, Value};
use graphc_runtime::{Argument, Catalog, Plan, Setup, Slot, StateStorage};
use graphc_schedule::fused::{Fused, Step as FusedStep};
use graphc_tensor::{Dim, InterleaveLayout, NDArrayDescriptor, Symbol};
use rustc_hash::FxHashMap;

use self::weights::Weights;
use self::writer::PlanWriter;
use crate::library::Library;

/// Plans the functions of one module, which share kernels and weights.
pub(crate) struct Planner<'a> {
    library: &'a mut Library,
    /// Where the set-up plan's kernels go, if they run on another machine than the others.
    setup_library: Option<&'a mut Library>,
    weights: Weights<'a>,
}

/// Where a value's elements are.
#[derive(Clone, Debug)]
struct Place {
    slot: Slot,
    addressing: Addressing,
    owner: Owner,
}

/// How an array's indices become offsets.
#[derive(Clone, Debug)]
struct Addressing {
    strides: Vec<Dim>,
    interleave: Option<InterleaveLayout>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    /// Memory that ends where the array does: the caller's, or a file's.
    Foreign,
    Runtime,
    Weights,
}

/// Memory for a value that is yet to be stored.
#[derive(Clone, Copy, Debug)]
struct Allocation {
    slot: Slot,
    owner: Owner,
    /// Whether it must be grown to the value's size first.
    is_growable: bool,
}

/// The values of one graph.
struct Scope<'a> {
    graph: &'a Graph,
    places: FxHashMap<Value, Place>,
    /// The values that must be stored in given memory.
    allocations: FxHashMap<Value, Allocation>,
    /// As in [`Fused::overwrites`].
    overwrites: &'a FxHashMap<Value, Value>,
    /// See [`work::outgrows_caches`].
    outgrows_caches: bool,
}

impl Place {
    fn dense(slot: Slot, descriptor: &NDArrayDescriptor, owner: Owner) -> Self {
        let layout = descriptor.layout();
        let strides = layout.strides(descriptor.shape()).0;
        Self { slot, addressing: Addressing { strides, interleave: layout.interleave }, owner }
    }
}

impl Addressing {
    fn offset(&self, index: &[Dim]) -> Dim {
        let terms = index.iter().zip(&self.strides).enumerate().map(
            |(axis, (position, stride))| match self.interleave.filter(|cut| cut.dimension == axis) {
                Some(cut) => position / cut.factor * stride + position % cut.factor,
                None => position * stride,
            },
        );
        terms.sum::<Dim>().recombined()
    }
}

fn byte_count(descriptor: &NDArrayDescriptor) -> Dim {
    descriptor.layout().strides(descriptor.shape()).1 * (descriptor.scalar_type().bits() / 8)
}

impl<'a> Scope<'a> {
    fn new(fused @ Fused { graph, overwrites, .. }: &'a Fused) -> Self {
        let (places, allocations) = Default::default();
        Self {
            graph,
            places,
            allocations,
            overwrites,
            outgrows_caches: work::outgrows_caches(fused),
        }
    }

    /// The first value to lie where `value` does, under which its place and its allocation are listed.
    fn first(&self, value: Value) -> Value {
        self.overwrites.get(&value).copied().unwrap_or(value)
    }

    fn store_in(&mut self, value: Value, allocation: Allocation) {
        self.allocations.insert(self.first(value), allocation);
    }

    /// The place of `value`, for the step that is written next. Its first use gives it one.
    fn place(&mut self, writer: &mut PlanWriter, value: Value) -> Place {
        let value = self.first(value);
        let place = self.places.entry(value).or_insert_with(|| {
            let descriptor = self.graph.descriptor(value);
            let bytes = byte_count(descriptor);
            let allocation =
                self.allocations.get(&value).copied().unwrap_or_else(|| writer.allocate(&bytes));
            writer.reserve(allocation, &bytes);
            Place::dense(allocation.slot, descriptor, allocation.owner)
        });
        writer.touch(place.slot);
        place.clone()
    }
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        library: &'a mut Library,
        setup_library: Option<&'a mut Library>,
        existing: &'a Catalog,
    ) -> Self {
        Self { library, setup_library, weights: Weights::new(existing) }
    }

    pub(crate) fn finish(self) -> Setup {
        self.weights.finish()
    }

    pub(crate) fn function(&mut self, fused: &Fused) -> Plan {
        let graph = &*fused.graph;
        let (mut writer, mut scope) = (PlanWriter::default(), Scope::new(fused));
        for input in graph.inputs() {
            let (descriptor, slot) = (graph.descriptor(input.value).clone(), writer.slot());
            descriptor
                .shape()
                .iter()
                .flat_map(Dim::symbols)
                .for_each(|symbol| writer.take_symbol(&symbol));
            scope.places.insert(input.value, Place::dense(slot, &descriptor, Owner::Foreign));
            writer.plan.inputs.push(Argument { descriptor, slot, is_supplied: true });
        }
        let appends = graph.appends();
        for append in &appends {
            let input = graph.inputs()[append.state.input].value;
            let (capacity, mut shape) =
                (writer.hidden_size("capacity"), graph.shape(input).to_vec());
            shape[append.axis] = capacity.clone().into();
            let storage = NDArrayDescriptor::new(graph.scalar_type(input), shape);
            let place = Place::dense(scope.places[&input].slot, &storage, Owner::Foreign);
            scope.places.extend([(input, place.clone()), (append.joined, place)]);
            let (filled, capacity) = (
                writer.formula(&graph.shape(append.joined)[append.axis]),
                writer.slot_of(&capacity),
            );
            let state =
                StateStorage { input: append.state.input, axis: append.axis, capacity, filled };
            writer.plan.appended_states.push(state);
        }
        for (position, output) in graph.outputs().iter().enumerate() {
            let descriptor = graph.descriptor(output.value).clone();
            let (slot, is_supplied) =
                match appends.iter().find(|append| append.state.output == position) {
                    Some(append) => (scope.places[&append.joined].slot, false),
                    None => {
                        let is_supplied =
                            descriptor.shape().iter().all(|size| writer.is_known_at_entry(size));
                        let allocation = match is_supplied {
                            true => Allocation {
                                slot: writer.slot(),
                                owner: Owner::Foreign,
                                is_growable: false,
                            },
                            false => writer.allocate(&byte_count(&descriptor)),
                        };
                        scope.store_in(output.value, allocation);
                        (allocation.slot, is_supplied)
                    }
                };
            writer.plan.outputs.push(Argument { descriptor, slot, is_supplied });
        }
        self.graph(&mut writer, &mut scope, fused, true);
        writer.finish()
    }

    fn place_weights(&mut self, writer: &mut PlanWriter, scope: &mut Scope, fused: &Fused) {
        let library = self.setup_library.as_deref_mut().unwrap_or(self.library);
        for (value, home) in self.weights.prepare(library, fused) {
            let slot = writer.weight(home);
            scope
                .places
                .insert(value, Place::dense(slot, scope.graph.descriptor(value), Owner::Weights));
        }
    }

    /// Writes the steps of a function or a body, whose inputs have places.
    fn graph(
        &mut self,
        writer: &mut PlanWriter,
        scope: &mut Scope,
        fused: &Fused,
        is_outermost: bool,
    ) {
        self.place_weights(writer, scope, fused);
        let requirements = [scope.graph.requirements(), &limits::requirements(fused)].concat();
        let mut checks = writer.schedule_checks(scope.graph, requirements);
        writer.check(checks.remove(&None).unwrap_or_default(), is_outermost);
        for step in &fused.steps {
            match step {
                FusedStep::Kernel(kernel) if !kernel.is_invariant => {
                    launch::call(self.library, writer, scope, kernel)
                }
                FusedStep::Node(id, bodies) if !scope.graph.node(*id).is_invariant => {
                    self.node(writer, scope, *id, bodies);
                    writer.check(checks.remove(&Some(*id)).unwrap_or_default(), false);
                }
                _ => {}
            }
        }
        let mut stored: Vec<_> = scope.allocations.keys().copied().collect();
        stored.sort_unstable();
        stored.into_iter().for_each(|value| _ = scope.place(writer, value));
    }
}

/// The checks that `symbol`, which the node at `origin` takes from data, is within its bounds.
fn bounds_of(symbol: &Symbol, value: Dim, origin: &str) -> [Requirement; 2] {
    let (least, most) = symbol.bounds();
    let message: std::sync::Arc<str> =
        format!("{origin}: {symbol} must be from {least} to {most}").into();
    let at_most = |(left, right)| Requirement {
        left,
        relation: Relation::AtMost,
        right,
        message: message.clone(),
        implied: true,
    };
    [(least.into(), value.clone()), (value, most.into())].map(at_most)
}
