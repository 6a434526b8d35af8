//! A variant's frame with its symbols set, and the sizes that follow. Binding again allocates
//! nothing, since a growing state does it at every step.

use std::sync::Arc;

use graphc_runtime::{ALIGNMENT, Frame, Pool};
use graphc_tensor::{MAX_ELEMENTS, Shape};

use super::staging::{Staging, same};
use super::state::Need;
use crate::compile::{Given, Growth, PerAxis, Port, PortSizes, SymbolicAxis, Variant};
use crate::fit::fit;
use crate::{Error, Result};

/// The room that a state gets, as a multiple of what it fills, if it slides or has no bound. With
/// 2, moving it costs no more per step than the new part does.
const SLACK: usize = 2;

/// What is known of the input or the state at each position of an interface.
pub(super) type Arguments<'a, 'b> = &'b dyn Fn(usize) -> Given<'a>;

pub(super) struct Binding {
    pub variant: Arc<Variant>,
    pub frame: Frame,
    /// One for each port of the interface.
    pub inputs: Vec<Extent>,
    pub outputs: Vec<Extent>,
    /// What each state needs for a run.
    pub needs: Vec<Need>,
    /// The bytes of each region of the workspace.
    pub region_bytes: Vec<usize>,
    /// The workspace that the plan needs, with room for states to grow.
    pub plan_bytes: usize,
    /// That, and the copies of arguments for which room is set aside.
    pub workspace_bytes: usize,
    /// The address from which the frame's workspace is laid out, or 0.
    pub workspace: usize,
    /// Whether the frame is set for the extents. After an error they are those of the last success.
    pub is_valid: bool,
    /// Whether the extents of outputs whose shapes depend on data are those of a finished run.
    pub has_results: bool,
}

/// The shape of a port's array, and its strides in the plan's layout.
pub(super) struct Extent {
    pub dimensions: PerAxis<usize>,
    pub strides: PerAxis<usize>,
    /// The elements that it spans.
    span: usize,
    pub staging: Staging,
}

impl Binding {
    pub fn new(variant: Arc<Variant>, pool: &Pool) -> Self {
        let extent = |port: &Port| {
            let zeros = PerAxis::from_elem(0, port.sizes.len());
            Extent {
                dimensions: zeros.clone(),
                strides: zeros,
                span: 0,
                staging: Staging::default(),
            }
        };
        let interface = &variant.interface;
        Self {
            frame: variant.executable.frame(
                variant.index,
                variant.sizing.program.slot_count(),
                pool,
            ),
            inputs: interface.inputs.iter().map(extent).collect(),
            outputs: interface.outputs.iter().map(extent).collect(),
            needs: vec![Need::Next { bytes: 0 }; interface.states.len()],
            region_bytes: vec![0; variant.sizing.regions.len()],
            plan_bytes: 0,
            workspace_bytes: 0,
            workspace: 0,
            is_valid: false,
            has_results: false,
            variant,
        }
    }

    pub fn bind(&mut self, arguments: Arguments) -> Result<()> {
        self.is_valid = false;
        if !self.set_symbols(arguments) {
            return Err(self.explain(arguments));
        }
        let checked = self.variant.sizing.check(self.variant.plan(), &self.frame);
        checked.map_err(|error| Error::Requirement(error.to_string()))?;
        self.check_limits()?;
        self.reserve_for_growth(arguments);
        self.measure();
        self.lay_out_copies();
        (self.workspace, self.is_valid, self.has_results) = (0, true, false);
        Ok(())
    }

    /// Reads the shapes that depend on data, after a run.
    #[inline]
    pub fn measure_results(&mut self) {
        let sizing = &self.variant.sizing;
        if sizing.depends_on_data {
            sizing.program.run(&mut self.frame);
            for (sizes, extent) in sizing.outputs.iter().zip(&mut self.outputs) {
                extent.measure(sizes, &self.frame);
            }
        }
        self.has_results = true;
    }

    /// Sets each symbol from an axis whose size it is, and says whether all arguments then fit.
    fn set_symbols(&mut self, arguments: Arguments) -> bool {
        let sizing = &self.variant.sizing;
        // A hint gives way to any other argument with the same symbol.
        for is_hint in [true, false] {
            for &SymbolicAxis { input, axis, variable } in &sizing.symbolic_axes {
                let given = arguments(input);
                if given.is_hint() == is_hint {
                    let size = given.dimensions().get(axis).map_or(0, |&size| size as i64);
                    self.frame.set(variable.slot, size.clamp(variable.least, variable.most));
                }
            }
        }
        sizing.program.run(&mut self.frame);
        sizing.inputs.iter().zip((0..).map(arguments)).all(|(port, given)| {
            let sizes = port.sizes.iter().map(|size| self.frame.slots()[size.index()]);
            given.is_hint()
                || sizes.map(usize::try_from).eq(given.dimensions().iter().map(|&size| Ok(size)))
        })
    }

    #[cold]
    fn explain(&self, arguments: Arguments) -> Error {
        let ports = self.variant.interface.inputs.iter().zip((0..).map(arguments));
        let firm = ports.filter(|(_, given)| !given.is_hint());
        let sized = firm.map(|(port, given)| (&*port.name, &port.descriptor, given.dimensions()));
        let otherwise =
            || Error::Requirement("the inputs don't fit the shapes of the states".into());
        fit(&sized.collect::<Vec<_>>()).err().unwrap_or_else(otherwise)
    }

    fn check_limits(&self) -> Result<()> {
        let Variant { interface, sizing, .. } = &*self.variant;
        let ports = interface.inputs.iter().chain(&interface.outputs);
        let is_too_large = |(port, sizes): &(&Port, &PortSizes)| {
            self.frame.size(sizes.span) > MAX_ELEMENTS as usize && !port.depends_on_data
        };
        let Some((port, sizes)) =
            ports.zip(sizing.inputs.iter().chain(&sizing.outputs)).find(is_too_large)
        else {
            return Ok(());
        };
        let shape: Shape = sizes.sizes.iter().map(|&size| self.frame.size(size)).collect();
        Err(Error::Limit(format!(
            "`{}` has the shape {shape}, past the limit of {MAX_ELEMENTS} elements",
            port.name
        )))
    }

    /// Finds what the workspace and the states need once bounded states are as large as they get.
    fn reserve_for_growth(&mut self, arguments: Arguments) {
        self.plan_bytes = 0;
        self.stagings().for_each(|staging| staging.bytes = 0);
        self.needs.fill(Need::Next { bytes: 0 });
        let mut bounded =
            self.variant.interface.growing.iter().filter(|x| x.is_bounded()).peekable();
        if bounded.peek().is_some() {
            bounded.for_each(|variable| self.frame.set(variable.slot, variable.most));
            self.variant.sizing.program.run(&mut self.frame);
            self.measure();
            self.set_symbols(arguments);
        }
    }

    /// Evaluates the extents at the frame's symbols, and raises the needs to what they come to.
    fn measure(&mut self) {
        let (Variant { interface, sizing, .. }, frame) = (&*self.variant, &self.frame);
        let ports = sizing.inputs.iter().chain(&sizing.outputs);
        for (sizes, extent) in ports.zip(self.inputs.iter_mut().chain(&mut self.outputs)) {
            extent.measure(sizes, frame);
        }
        for (bytes, &size) in self.region_bytes.iter_mut().zip(&sizing.regions) {
            *bytes = aligned(frame.size(size));
        }
        let end = self.region_bytes.iter().copied().fold(2 * ALIGNMENT, usize::saturating_add);
        self.plan_bytes = self.plan_bytes.max(end);

        let inputs = interface.inputs.iter().zip(&mut self.inputs).take(interface.input_count());
        let outputs =
            interface.outputs.iter().zip(&mut self.outputs).take(interface.output_count());
        for (port, extent) in inputs.chain(outputs).filter(|(port, _)| port.is_supplied) {
            extent.stage(port.bytes(extent.span));
        }
        (0..self.needs.len()).for_each(|state| self.measure_state(state));
    }

    fn measure_state(&mut self, state: usize) {
        let Variant { interface, sizing, .. } = &*self.variant;
        let (input, output) = interface.state_positions(state);
        let (port, next) = (&interface.inputs[input], &interface.outputs[output]);
        let (now, then) = (&mut self.inputs[input], &mut self.outputs[output]);
        let need = &mut self.needs[state];
        let next_bytes = if next.is_supplied { next.bytes(then.span) } else { 0 };
        let now_bytes = port.bytes(match &sizing.growth[state] {
            Some(growth) => {
                raise_room(need, growth, &now.dimensions, self.frame.size(growth.filled))
            }
            None => now.span,
        });
        if let Need::Next { bytes } = need {
            *bytes = now_bytes.max(next_bytes).max(*bytes);
        }
        // The caller's array can't change its shape, so only such a state is ever staged.
        if next.depends_on_data || same(&now.dimensions, &then.dimensions) {
            now.stage(now_bytes);
            then.stage(next_bytes);
        }
    }
}

impl Extent {
    fn measure(&mut self, port: &PortSizes, frame: &Frame) {
        for (numbers, slots) in
            [(&mut self.dimensions, &port.sizes), (&mut self.strides, &port.strides)]
        {
            numbers.iter_mut().zip(slots).for_each(|(number, &slot)| *number = frame.size(slot));
        }
        self.span = frame.size(port.span);
    }

    /// Raises the room for a copy to `bytes`.
    fn stage(&mut self, bytes: usize) {
        self.staging.bytes = self.staging.bytes.max(aligned(bytes));
    }
}

/// Makes `need` that of an appended state of the shape `now`, and returns the elements that a run
/// fills. A need that was measured at the state's bound keeps its capacity.
fn raise_room(need: &mut Need, growth: &Growth, now: &[usize], filled: usize) -> usize {
    let Growth { axis, slides, is_bounded, .. } = *growth;
    let others = now.iter().enumerate().filter(|&(other, _)| other != axis);
    let others = others.fold(1, |count: usize, (_, &size)| count.saturating_mul(size));
    let wanted = match *need {
        Need::Append { wanted, .. } => wanted,
        Need::Next { .. } if is_bounded && !slides => filled,
        Need::Next { .. } => filled.saturating_mul(SLACK),
    };
    let wanted = wanted.min(MAX_ELEMENTS as usize / others.max(1)).max(filled);
    *need = Need::Append { axis, filled, least: if is_bounded { wanted } else { filled }, wanted };
    others.saturating_mul(filled)
}

fn aligned(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)
}
