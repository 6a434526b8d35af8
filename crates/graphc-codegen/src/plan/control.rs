//! The steps for the nodes that the runtime carries out. Bodies are written in line, with jumps.

use graphc_ir::{If, Loop, NodeId, Op, Requirement, Routine};
use graphc_runtime::{Array, Formula, RoutineCall, Slot, Step};
use graphc_schedule::fused::{Fused, Kernel};
use graphc_schedule::typical;
use graphc_tensor::{Dim, Symbol};

use super::writer::PlanWriter;
use super::{Allocation, Owner, Place, Planner, Scope, bounds_of, byte_count, launch, limits};

/// A loop is one kernel, on one thread, if a step has fewer operations than this. That is about where
/// the runtime starts to share a kernel between threads.
const MOST_FUSED_OPERATIONS: usize = 1 << 20;

/// Nor is it if its weights have more bytes than this. They then overflow one core's L2, where threads
/// would each keep a share in their own.
const MOST_FUSED_WEIGHT_BYTES: usize = 768 << 10;

impl Planner<'_> {
    pub(super) fn node(
        &mut self,
        writer: &mut PlanWriter,
        scope: &mut Scope,
        id: NodeId,
        bodies: &[Fused],
    ) {
        let node = scope.graph.node(id);
        if let Op::Call(routine) = &node.op {
            return call(writer, scope, id, routine);
        }
        let operands: Vec<_> =
            node.operands.iter().map(|&operand| scope.place(writer, operand)).collect();
        match &node.op {
            Op::Bind(symbol) => {
                let from = operands[0].slot;
                bind(writer, symbol, &node.origin, |slot| Step::Read {
                    slot,
                    from,
                    is_bool: false,
                });
            }
            Op::If(choice) => self.choice(writer, scope, (id, choice), &operands, bodies),
            Op::Loop(repeat) => writer.conditionally(|writer| {
                self.repeat(writer, scope, (id, repeat), &operands, &bodies[0]);
            }),
            other => unreachable!("kernels compute {}", other.name()),
        }
    }

    /// Both branches store their results in the same allocations.
    fn choice(
        &mut self,
        writer: &mut PlanWriter,
        scope: &mut Scope,
        (id, choice): (NodeId, &If),
        operands: &[Place],
        branches: &[Fused],
    ) {
        let results = &scope.graph.node(id).results;
        let allocation = |(port, result)| {
            let given = scope.allocations.get(&id.result(port)).copied();
            given.unwrap_or_else(|| writer.allocate(&byte_count(result)))
        };
        let allocations: Vec<_> = results.iter().enumerate().map(allocation).collect();
        let condition = read_bool(writer, operands[0].slot);
        let mut skip = writer.jump_unless(condition);
        let mut arguments = operands[1..].iter().cloned();
        for (position, branch) in branches.iter().enumerate() {
            let outputs = branch.graph.outputs();
            writer.conditionally(|writer| {
                self.body(writer, branch, arguments.by_ref(), &allocations);
                for join in &choice.joins {
                    let slot = writer.bind(&join.symbol);
                    writer.set(slot, &branch.graph.shape(outputs[join.output].value)[join.axis]);
                }
            });
            let this = skip;
            if position == 0 {
                skip = writer.jump_unless(Formula::Constant(0));
            }
            writer.land(this);
        }
        for (port, (result, allocation)) in results.iter().zip(allocations).enumerate() {
            scope
                .places
                .insert(id.result(port), Place::dense(allocation.slot, result, allocation.owner));
        }
    }

    /// A carried value has two arrays, which trade places after each iteration, unless it is
    /// updated in place. A stacked one is stored straight into its row of the stack.
    fn repeat(
        &mut self,
        writer: &mut PlanWriter,
        scope: &mut Scope,
        (id, repeat): (NodeId, &Loop),
        operands: &[Place],
        body: &Fused,
    ) {
        let results = &scope.graph.node(id).results;
        let (mut arguments, mut allocations, mut stacks) =
            (operands.to_vec(), Vec::new(), Vec::new());
        let aliased = |slot| Allocation { slot, owner: Owner::Runtime, is_growable: false };
        let (inputs, outputs) = (body.graph.inputs(), body.graph.outputs());
        let is_in_place =
            |port: usize| body.overwrites.get(&outputs[port].value) == Some(&inputs[port].value);
        for (port, result) in results.iter().enumerate() {
            if port < repeat.carried && is_in_place(port) {
                let slot = operands[port].slot;
                allocations.push(aliased(slot));
                scope.places.insert(id.result(port), Place::dense(slot, result, Owner::Runtime));
                continue;
            }
            let allocation = writer.allocate(&byte_count(result));
            writer.touch(allocation.slot);
            let slot = if port < repeat.carried {
                writer.reserve(allocation, &byte_count(result));
                let arrays = [operands[port].slot, allocation.slot];
                let [current, next] = arrays.map(|first| {
                    let slot = writer.alias(&arrays);
                    writer.push(Step::Set { slot, value: Formula::Slot(first) });
                    slot
                });
                arguments[port].slot = current;
                allocations.push(aliased(next));
                current
            } else {
                let row_bytes = byte_count(body.graph.descriptor(outputs[port].value));
                writer.reserve(
                    allocation,
                    &if repeat.exit.is_some() { Dim::ZERO } else { byte_count(result) },
                );
                allocations.push(aliased(writer.alias(&[allocation.slot])));
                stacks.push((allocation, row_bytes, allocations[port].slot));
                allocation.slot
            };
            scope.places.insert(id.result(port), Place::dense(slot, result, Owner::Runtime));
        }
        allocations.extend(repeat.exit.as_ref().map(|_| writer.allocate(&Dim::ONE)));

        let (counter, index) = (writer.bind(&repeat.index), Dim::from(&repeat.index));
        let next = Formula::Sum(vec![Formula::Slot(counter), Formula::Constant(1)]);
        let done = Formula::Product(vec![Formula::Constant(-1), Formula::Slot(counter)]);
        writer.set(counter, &Dim::ZERO);
        let remaining = Formula::Sum(vec![writer.formula(&repeat.limit), done]);
        let head = writer.position();
        let mut exits = vec![writer.jump_unless(remaining)];
        // With sizes that are symbolic, a call takes one version or the other.
        if let Some(recurrence) = body.as_recurrence(repeat)
            && let spare_operations = Dim::from(MOST_FUSED_OPERATIONS) - body.operations()
            && spare_operations.bounds().1 > 0
            && typical(&recurrence.0.weight_bytes(&body.graph)) <= MOST_FUSED_WEIGHT_BYTES
        {
            let is_small =
                (spare_operations.bounds().0 <= 0).then(|| writer.formula(&spare_operations));
            let skip = is_small.map(|is_small| writer.jump_unless(is_small));
            let stacks: Vec<_> = stacks.iter().map(|(stack, ..)| stack.slot).collect();
            let results = (&allocations[..repeat.carried], &stacks[..]);
            writer.conditionally(|writer| {
                self.recurrence(writer, body, recurrence, &arguments, results)
            });
            let Some(skip) = skip else { return writer.land(exits[0]) };
            exits.push(writer.jump_unless(Formula::Constant(0)));
            writer.land(skip);
        }
        let origin = &scope.graph.node(id).origin;
        if let Some(trips) = &repeat.exit {
            // The stacks may have room for no more rows than the count's bounds allow.
            let [_, at_most] = bounds_of(trips, &index + 1, origin);
            writer.check([at_most], false);
        }
        for (stack, row_bytes, row) in stacks {
            if repeat.exit.is_some() {
                writer.grow(stack, &((&index + 1) * &row_bytes), true);
            }
            let offset = writer.formula(&(&index * row_bytes));
            writer.push(Step::Set {
                slot: row,
                value: Formula::Sum(vec![Formula::Slot(stack.slot), offset]),
            });
        }
        self.body(writer, body, arguments.iter().cloned(), &allocations);
        for port in (0..repeat.carried).filter(|&port| !is_in_place(port)) {
            writer.push(Step::Swap(arguments[port].slot, allocations[port].slot));
        }
        writer.push(Step::Set { slot: counter, value: next });
        if repeat.exit.is_some() {
            let goes_on = read_bool(writer, allocations[results.len()].slot);
            exits.push(writer.jump_unless(goes_on));
        }
        writer.push(Step::JumpUnless { condition: Formula::Constant(0), to: head });
        writer.end_loop(head);
        exits.into_iter().for_each(|exit| writer.land(exit));
        if let Some(trips) = &repeat.exit {
            bind(writer, trips, origin, |slot| Step::Set { slot, value: Formula::Slot(counter) });
        }
    }

    /// Calls the one kernel that takes all the steps of a loop.
    fn recurrence(
        &mut self,
        writer: &mut PlanWriter,
        body: &Fused,
        (kernel, mut requirements): (Kernel, Vec<Requirement>),
        arguments: &[Place],
        (carried, stacks): (&[Allocation], &[Slot]),
    ) {
        let (graph, mut scope) = (&*body.graph, Scope::new(body));
        scope.places.extend(graph.inputs().iter().map(|x| x.value).zip(arguments.iter().cloned()));
        let (next, stacked) = graph.outputs().split_at(carried.len());
        next.iter()
            .zip(carried)
            .for_each(|(output, &allocation)| scope.store_in(output.value, allocation));
        for (output, &slot) in stacked.iter().zip(stacks) {
            let row = graph.descriptor(output.value);
            let mut place = Place::dense(slot, row, Owner::Runtime);
            place.addressing.strides.insert(0, row.count());
            scope.places.insert(output.value, place);
        }
        self.place_weights(writer, &mut scope, body);
        requirements.extend(limits::requirements(body));
        writer.check(requirements, false);
        launch::call(self.library, writer, &mut scope, &kernel);
    }

    fn body(
        &mut self,
        writer: &mut PlanWriter,
        body: &Fused,
        arguments: impl Iterator<Item = Place>,
        allocations: &[Allocation],
    ) {
        let mut scope = Scope::new(body);
        scope.places.extend(body.graph.inputs().iter().map(|input| input.value).zip(arguments));
        for (output, &allocation) in body.graph.outputs().iter().zip(allocations) {
            scope.store_in(output.value, allocation);
        }
        self.graph(writer, &mut scope, body, false);
    }
}

pub(super) fn call(writer: &mut PlanWriter, scope: &mut Scope, id: NodeId, routine: &Routine) {
    let node = scope.graph.node(id);
    let results = (0..node.results.len()).map(|port| id.result(port));
    let mut arrays = Vec::new();
    for value in node.operands.iter().copied().chain(results) {
        let slot = scope.place(writer, value).slot;
        let shape = scope.graph.shape(value).iter().map(|size| writer.formula(size)).collect();
        arrays.push(Array { slot, scalar_type: scope.graph.scalar_type(value), shape });
    }
    arrays.iter().for_each(|array| writer.touch(array.slot));
    let results = arrays.split_off(node.operands.len());
    let (routine, origin) = (routine.clone(), node.origin.to_string());
    writer.push(Step::Routine(RoutineCall { routine, operands: arrays, results, origin }));
}

/// Gives `symbol` its value with the step that `fill` makes for its slot, and checks its bounds.
fn bind(writer: &mut PlanWriter, symbol: &Symbol, origin: &str, fill: impl FnOnce(Slot) -> Step) {
    // A symbol with one possible value reads as that constant, so its check needs another symbol.
    let is_fixed = Dim::from(symbol).as_constant().is_some();
    let read = if is_fixed { writer.hidden_symbol() } else { symbol.clone() };
    let slot = writer.bind(&read);
    writer.push(fill(slot));
    writer.check(bounds_of(symbol, read.into(), origin), false);
}

fn read_bool(writer: &mut PlanWriter, from: Slot) -> Formula {
    let slot = writer.slot();
    writer.touch(from);
    writer.push(Step::Read { slot, from, is_bool: true });
    Formula::Slot(slot)
}
