//! A variant's frame with its symbols set, and the sizes that follow. Binding again allocates
//! nothing, since a growing state does it at every step.

use std::sync::Arc;

use graphc_runtime::{ALIGNMENT, Frame, Pool, StateStorage};
use graphc_tensor::{MAX_ELEMENTS, Shape};

use super::staging::Staging;
use super::state::Need;
use crate::compile::{Given, Port, Variant};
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
    pub dimensions: Vec<usize>,
    pub strides: Vec<usize>,
    pub staging: Staging,
}

impl Binding {
    pub fn new(variant: Arc<Variant>, pool: &Pool) -> Self {
        let extent = |port: &Port| {
            let zeros = vec![0; port.sizes.len()];
            Extent { dimensions: zeros.clone(), strides: zeros, staging: Staging::default() }
        };
        let interface = &variant.interface;
        Self {
            frame: variant.executable.frame(variant.index, variant.interface.extra_slots, pool),
            inputs: interface.inputs.iter().map(extent).collect(),
            outputs: interface.outputs.iter().map(extent).collect(),
            needs: vec![Need::Next { bytes: 0 }; interface.states.len()],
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
        self.frame
            .check(self.variant.plan())
            .map_err(|error| Error::Requirement(error.to_string()))?;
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
        self.variant.interface.sizes.evaluate(&mut self.frame);
        for (port, extent) in self.variant.interface.outputs.iter().zip(&mut self.outputs) {
            if port.depends_on_data {
                extent.measure(port, self.frame.slots());
            }
        }
        self.has_results = true;
    }

    /// Sets each symbol from an axis whose size it is, and says whether all arguments then fit.
    fn set_symbols(&mut self, arguments: Arguments) -> bool {
        let ports = || self.variant.interface.inputs.iter().zip((0..).map(arguments));
        let firm = || ports().filter(|(_, given)| !given.is_hint());
        for (port, given) in ports().filter(|(_, given)| given.is_hint()).chain(firm()) {
            for (axis, variable) in port.variables.iter().enumerate() {
                let Some(variable) = variable else { continue };
                let size = given.dimensions().get(axis).map_or(0, |&size| size as i64);
                self.frame.set(variable.slot, size.clamp(variable.least, variable.most));
            }
        }
        self.variant.evaluate_named_sizes(&mut self.frame);
        firm().all(|(port, given)| {
            let sizes = port.sizes.iter().map(|size| size.evaluate(self.frame.slots()));
            sizes.map(usize::try_from).eq(given.dimensions().iter().map(|&size| Ok(size)))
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
        let (interface, slots) = (&self.variant.interface, self.frame.slots());
        let mut known =
            interface.inputs.iter().chain(&interface.outputs).filter(|x| !x.depends_on_data);
        let Some(port) = known.find(|port| port.span.evaluate(slots) > MAX_ELEMENTS) else {
            return Ok(());
        };
        let shape: Shape = port.sizes.iter().map(|size| size.size(slots)).collect();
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
            self.variant.evaluate_named_sizes(&mut self.frame);
            self.measure();
            self.set_symbols(arguments);
        }
    }

    /// Evaluates the extents at the frame's symbols, and raises the needs to what they come to.
    fn measure(&mut self) {
        let (interface, slots) = (&self.variant.interface, self.frame.slots());
        let ports = interface.inputs.iter().chain(&interface.outputs);
        for (port, extent) in ports.zip(self.inputs.iter_mut().chain(&mut self.outputs)) {
            extent.measure(port, slots);
        }
        let regions = self.variant.plan().regions.iter();
        let largest = regions.map(|region| region.sizes.iter().map(|size| size.size(slots)).max());
        let end = largest.flatten().map(aligned).fold(2 * ALIGNMENT, usize::saturating_add);
        self.plan_bytes = self.plan_bytes.max(end);
        let stage = |extent: &mut Extent, bytes: usize| {
            extent.staging.bytes = extent.staging.bytes.max(aligned(bytes));
        };

        let inputs = interface.inputs.iter().zip(&mut self.inputs).take(interface.input_count());
        let outputs =
            interface.outputs.iter().zip(&mut self.outputs).take(interface.output_count());
        for (port, extent) in inputs.chain(outputs).filter(|(port, _)| port.is_supplied) {
            stage(extent, bytes(port, slots));
        }
        for (state, (storage, need)) in interface.states.iter().zip(&mut self.needs).enumerate() {
            let (input, output) = interface.state_positions(state);
            let (port, next) = (&interface.inputs[input], &interface.outputs[output]);
            let (now, then) = (&mut self.inputs[input], &mut self.outputs[output]);
            let next_bytes = if next.is_supplied { bytes(next, slots) } else { 0 };
            let now_bytes = match storage {
                Some(storage) => raise_room(need, storage, (port, next), slots),
                None => bytes(port, slots),
            };
            if let Need::Next { bytes } = need {
                *bytes = now_bytes.max(next_bytes).max(*bytes);
            }
            // The caller's array can't change its shape, so only such a state is ever staged.
            if next.depends_on_data || now.dimensions == then.dimensions {
                stage(now, now_bytes);
                stage(then, next_bytes);
            }
        }
    }
}

impl Extent {
    fn measure(&mut self, port: &Port, slots: &[i64]) {
        let formulas = port.sizes.iter().chain(&port.strides);
        for (number, formula) in self.dimensions.iter_mut().chain(&mut self.strides).zip(formulas) {
            *number = formula.size(slots);
        }
    }
}

/// Makes `need` that of an appended state at the sizes in `slots`, and returns the bytes that a run
/// fills. A need that was measured at the state's bound keeps its capacity.
fn raise_room(
    need: &mut Need,
    storage: &StateStorage,
    (now, next): (&Port, &Port),
    slots: &[i64],
) -> usize {
    let (axis, filled) = (storage.axis, storage.filled.size(slots));
    let others = now.sizes.iter().enumerate().filter(|&(other, _)| other != axis);
    let others = others.fold(1, |count: usize, (_, size)| count.saturating_mul(size.size(slots)));
    let slides = storage.filled != next.sizes[axis];
    let is_bounded =
        now.sizes[axis] == next.sizes[axis] || now.variables[axis].is_some_and(|x| x.is_bounded());
    let wanted = match *need {
        Need::Append { wanted, .. } => wanted,
        Need::Next { .. } if is_bounded && !slides => filled,
        Need::Next { .. } => filled.saturating_mul(SLACK),
    };
    let wanted = wanted.min(MAX_ELEMENTS as usize / others.max(1)).max(filled);
    *need = Need::Append { axis, filled, least: if is_bounded { wanted } else { filled }, wanted };
    now.descriptor.scalar_type().byte_count(others.saturating_mul(filled)).unwrap_or(usize::MAX)
}

fn bytes(port: &Port, slots: &[i64]) -> usize {
    port.descriptor.scalar_type().byte_count(port.span.size(slots)).unwrap_or(usize::MAX)
}

fn aligned(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)
}
