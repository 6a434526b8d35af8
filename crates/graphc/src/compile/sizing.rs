//! All the sizes that binding a variant needs, as one program and the slots in which it leaves them.

use graphc_runtime::{Check, Frame, Plan, SizeProgram, SizeProgramBuilder, Slot};
use smallvec::SmallVec;

use super::interface::{Interface, Port, Variable};

/// A value for each axis. Those of an array of a usual rank lie in place, with no pointer to follow.
pub(crate) type PerAxis<T> = SmallVec<[T; 4]>;

pub(crate) struct Sizing {
    pub program: SizeProgram,
    /// One for each port of the interface.
    pub inputs: Vec<PortSizes>,
    pub outputs: Vec<PortSizes>,
    /// The axes of the inputs and the states whose whole size is a symbol.
    pub symbolic_axes: Vec<SymbolicAxis>,
    /// For each state, how it grows, if it is appended to.
    pub growth: Vec<Option<Growth>>,
    /// The bytes of each region of the workspace.
    pub regions: Vec<Slot>,
    /// The two sides of each of the plan's checks.
    checks: Vec<[Slot; 2]>,
    /// Whether the shape of some output is known only after a run.
    pub depends_on_data: bool,
}

/// The slots of a [`Port`]'s formulas. Equal formulas have the same slot.
pub(crate) struct PortSizes {
    pub sizes: PerAxis<Slot>,
    pub strides: PerAxis<Slot>,
    pub span: Slot,
}

/// How a run appends to a state.
pub(crate) struct Growth {
    pub axis: usize,
    /// See [`StateStorage::filled`](graphc_runtime::StateStorage::filled).
    pub filled: Slot,
    /// Whether a run also drops the oldest positions.
    pub slides: bool,
    /// Whether the axis has a greatest size.
    pub is_bounded: bool,
}

pub(crate) struct SymbolicAxis {
    /// A position in [`Interface::inputs`].
    pub input: usize,
    pub axis: usize,
    pub variable: Variable,
}

impl Sizing {
    pub fn new(plan: &Plan, interface: &Interface) -> Self {
        let mut builder = SizeProgramBuilder::new(plan.slot_count + interface.extra_slots as u32);
        builder.define(&plan.sizes);
        builder.define(&interface.sizes);
        let [inputs, outputs] = [&interface.inputs, &interface.outputs]
            .map(|ports| ports.iter().map(|port| PortSizes::new(port, &mut builder)).collect());
        let growth = (0..interface.states.len())
            .map(|state| Growth::new(interface, state, &mut builder))
            .collect();
        let sides = |check: &Check| [&check.left, &check.right].map(|side| builder.compute(side));
        Self {
            inputs,
            outputs,
            symbolic_axes: symbolic_axes(interface).collect(),
            growth,
            checks: plan.checks.iter().map(sides).collect(),
            regions: plan.regions.iter().map(|region| builder.largest(&region.sizes)).collect(),
            depends_on_data: interface.outputs.iter().any(|port| port.depends_on_data),
            program: builder.finish(),
        }
    }

    /// As [`Frame::check`], once the program has run.
    pub fn check(&self, plan: &Plan, frame: &Frame) -> Result<(), graphc_runtime::Error> {
        let holds = |(check, sides): (&Check, &[Slot; 2])| {
            let [left, right] = sides.map(|side| frame.slots()[side.index()]);
            check.holds(left, right)
        };
        if plan.checks.iter().zip(&self.checks).all(holds) { Ok(()) } else { frame.check(plan) }
    }
}

impl PortSizes {
    fn new(port: &Port, builder: &mut SizeProgramBuilder) -> Self {
        let [sizes, strides] = [&port.sizes, &port.strides]
            .map(|formulas| formulas.iter().map(|formula| builder.compute(formula)).collect());
        Self { sizes, strides, span: builder.compute(&port.span) }
    }
}

impl Growth {
    fn new(interface: &Interface, state: usize, builder: &mut SizeProgramBuilder) -> Option<Self> {
        let storage = interface.states[state].as_ref()?;
        let (input, output) = interface.state_positions(state);
        let (axis, now, next) =
            (storage.axis, &interface.inputs[input], &interface.outputs[output]);
        Some(Self {
            axis,
            filled: builder.compute(&storage.filled),
            slides: storage.filled != next.sizes[axis],
            is_bounded: now.sizes[axis] == next.sizes[axis]
                || now.variables[axis].is_some_and(|x| x.is_bounded()),
        })
    }
}

fn symbolic_axes(interface: &Interface) -> impl Iterator<Item = SymbolicAxis> {
    interface.inputs.iter().enumerate().flat_map(|(input, port)| {
        let axes = port.variables.iter().enumerate();
        axes.filter_map(move |(axis, &x)| Some(SymbolicAxis { input, axis, variable: x? }))
    })
}
