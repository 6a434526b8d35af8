//! A run by position, which is the path that allocates nothing.

use graphc_ir::RandomKey;
use graphc_runtime::ALIGNMENT;
use graphc_tensor::{NDArrayView, NDArrayViewMut};

use super::staging::same;
use super::state::{Need, State};
use super::{Binding, Context};
use crate::compile::{Given, unanswered};
use crate::descriptor::Parameter;
use crate::{Error, NameKind, Result};

/// Memory of the caller's that one run uses in place of the context's own.
#[derive(Debug, Default)]
#[must_use]
pub struct Buffers<'a, 'b> {
    pub(super) states: Option<&'a mut [NDArrayViewMut<'b>]>,
    pub(super) workspace: Option<&'a mut [u8]>,
}

impl<'a, 'b> Buffers<'a, 'b> {
    /// An array in any layout for each state, by position. Each is updated in place, at the cost
    /// of a copy, and must keep its shape.
    pub fn states(self, states: &'a mut [NDArrayViewMut<'b>]) -> Self {
        Self { states: Some(states), ..self }
    }

    /// At least [`Context::workspace_size`] bytes, with any alignment and contents. Nothing stays
    /// in them from run to run, so contexts that take turns can share them.
    pub fn workspace(self, workspace: &'a mut [u8]) -> Self {
        Self { workspace: Some(workspace), ..self }
    }
}

/// An array for an output, or none if the output is fetched afterwards.
pub(super) trait Destination<'a> {
    fn array(&mut self) -> Option<&mut NDArrayViewMut<'a>>;
}

impl<'a> Destination<'a> for NDArrayViewMut<'a> {
    #[inline]
    fn array(&mut self) -> Option<&mut Self> {
        Some(self)
    }
}

impl<'a> Destination<'a> for Option<NDArrayViewMut<'a>> {
    fn array(&mut self) -> Option<&mut NDArrayViewMut<'a>> {
        self.as_mut()
    }
}

impl Context {
    /// Runs on arrays of any layout, by position, and updates the context's states.
    ///
    /// Each output's array has exactly its shape. Where that depends on data, the array may be
    /// larger: the result goes at the start of each axis, and
    /// [`output_dimensions`](Self::output_dimensions) gives its size. After an error in mid-run
    /// the outputs hold unspecified values.
    ///
    /// Shapes are bound again when they change. A [real-time](crate::Function::is_real_time)
    /// function allocates nothing at the shapes that were set, nor as its states grow.
    pub fn run_into(
        &mut self,
        inputs: &[NDArrayView<'_>],
        outputs: &mut [NDArrayViewMut<'_>],
    ) -> Result<()> {
        self.run_into_with(inputs, outputs, Buffers::default())
    }

    /// As [`run_into`](Self::run_into), with the caller's states or workspace.
    ///
    /// ```
    /// # use graphc::{Buffers, CompileOptions, Model, NDArrayView, NDArrayViewMut};
    /// let model = Model::parse("fn main(x: f32[2], state sum: f32[2]) -> () { sum <- sum + x }")?;
    /// let mut context = model.compile(&CompileOptions::default())?.function("main")?.context()?;
    /// let (mut sum, mut workspace) = ([10.0_f32, 20.0], vec![0; context.workspace_size()]);
    ///
    /// let mut states = [NDArrayViewMut::from_slice(&mut sum, [2])?];
    /// let buffers = Buffers::default().states(&mut states).workspace(&mut workspace);
    /// context.run_into_with(&[NDArrayView::from_slice(&[1.0_f32, 2.0], [2])?], &mut [], buffers)?;
    /// drop(states);
    /// assert_eq!(sum, [11.0, 22.0]);
    /// # Ok::<(), graphc::Error>(())
    /// ```
    #[inline]
    pub fn run_into_with(
        &mut self,
        inputs: &[NDArrayView<'_>],
        outputs: &mut [NDArrayViewMut<'_>],
        buffers: Buffers<'_, '_>,
    ) -> Result<()> {
        let Buffers { mut states, mut workspace } = buffers;
        self.bind_arrays(&[], inputs, states.as_deref())?;
        let first = Buffers { states: states.as_deref_mut(), workspace: workspace.as_deref_mut() };
        let random_key = &mut None;
        match self.execute(inputs, outputs, first, random_key) {
            Err(error) if self.recover(&error, inputs, states.as_deref()) => {
                self.execute(inputs, outputs, Buffers { states, workspace }, random_key)
            }
            outcome => outcome,
        }
    }

    /// See [`Selector::recover`](super::Selector::recover).
    #[cold]
    pub(super) fn recover(
        &mut self,
        error: &Error,
        inputs: &[NDArrayView<'_>],
        lent: Option<&[NDArrayViewMut<'_>]>,
    ) -> bool {
        self.selector.recover(error, &|position| given(position, inputs, lent, &self.states))
    }

    /// Leaves a valid binding whose types and shapes are those of the arrays.
    #[inline]
    pub(super) fn bind_arrays(
        &mut self,
        overridden: &[String],
        inputs: &[NDArrayView<'_>],
        states: Option<&[NDArrayViewMut<'_>]>,
    ) -> Result<()> {
        let function = self.function();
        check_count(NameKind::Input, function.inputs.len() + overridden.len(), inputs.len())?;
        if let Some(states) = states {
            check_count(NameKind::State, function.states.len(), states.len())?;
        }
        match overridden.is_empty() && self.is_bound_to(inputs, states) {
            true => Ok(()),
            false => self.bind_again(overridden, inputs, states),
        }
    }

    #[inline]
    fn is_bound_to(
        &self,
        inputs: &[NDArrayView<'_>],
        states: Option<&[NDArrayViewMut<'_>]>,
    ) -> bool {
        let Some(binding) = self.selector.binding.as_ref().filter(|x| x.is_valid) else {
            return false;
        };
        let (ports, key) = (&binding.variant.interface.inputs, &binding.variant.key);
        let fits = |position: usize, scalar_type, dimensions: &[usize]| {
            ports[position].descriptor.scalar_type() == scalar_type
                && same(&binding.inputs[position].dimensions, dimensions)
        };
        let first_state = inputs.len();
        key.values.is_empty()
            && key.overridden.is_empty()
            && inputs.iter().zip(0..).all(|(x, at)| fits(at, x.scalar_type(), x.dimensions()))
            && match states {
                Some(states) => states
                    .iter()
                    .zip(first_state..)
                    .all(|(x, at)| fits(at, x.scalar_type(), x.dimensions())),
                None => (self.states.iter().zip(&binding.inputs[first_state..]))
                    .all(|(state, extent)| same(state.dimensions(), &extent.dimensions)),
            }
    }

    fn bind_again(
        &mut self,
        overridden: &[String],
        inputs: &[NDArrayView<'_>],
        states: Option<&[NDArrayViewMut<'_>]>,
    ) -> Result<()> {
        let state_types = states.into_iter().flatten().map(NDArrayViewMut::scalar_type);
        let types = inputs.iter().map(NDArrayView::scalar_type).chain(state_types);
        let mut typed = self.function().given(overridden).zip(types);
        typed.try_for_each(|(parameter, found)| parameter.check_type(found))?;
        drop(typed);
        let given = |position| given(position, inputs, states, &self.states);
        self.selector.select(overridden, &given)?.map_or(Ok(()), |guard| Err(unanswered(&guard)))
    }

    /// Runs on the arrays that [`bind_arrays`](Self::bind_arrays) has just accepted.
    /// `random_key` keeps the run's key for a second attempt, which must draw the same numbers.
    #[inline]
    pub(super) fn execute<'a>(
        &mut self,
        inputs: &[NDArrayView<'_>],
        outputs: &mut [impl Destination<'a>],
        Buffers { states, workspace }: Buffers<'_, '_>,
        random_key: &mut Option<RandomKey>,
    ) -> Result<()> {
        self.trim_when_due();
        let has_own_states = states.is_none() && !self.states.is_empty();
        if has_own_states {
            self.check_next_states(false)?;
        }
        let binding = self.selector.binding.as_mut().expect("the arrays have been bound");
        check_results(binding, outputs, states.as_deref())?;
        let lent =
            workspace.map(|lent| aligned_start(lent, binding.workspace_bytes)).transpose()?;
        binding.place(match lent {
            Some(start) => start,
            None => self.workspace.reserve(binding.plan_bytes).map_err(Error::of_runtime)?,
        });
        for (position, input) in inputs.iter().enumerate() {
            binding.give_input(position, input, lent)?;
        }
        for (position, output) in outputs.iter_mut().enumerate() {
            binding.give_output(position, output.array(), lent)?;
        }
        match &states {
            Some(arrays) => (arrays.iter().enumerate())
                .try_for_each(|(at, array)| binding.give_state(at, &array.view(), lent))?,
            None => give_states(binding, &mut self.states)?,
        }

        let Binding { variant, frame, has_results, .. } = binding;
        *has_results = false;
        if let Some(slot) = variant.interface.random_key {
            let sequence = self.sequence.as_ref().unwrap_or(&self.selector.program.sequence);
            let random_key = random_key.get_or_insert_with(|| sequence.next_key());
            frame.set_address(slot, random_key.0.as_ptr().cast());
        }
        let (pool, watchdog) = (&self.selector.program.pool, &self.options.watchdog);
        // SAFETY: the binding is valid and its workspace placed. Every argument has been given an
        // array of its port's type, shape and layout, and those that are written are exclusive.
        // The random key outlives the run.
        let outcome = unsafe { variant.executable.run(variant.index, frame, pool, watchdog) };
        outcome.map_err(Error::of_runtime)?;
        binding.measure_results();
        if has_own_states {
            self.check_next_states(true)?;
        }

        let binding = self.selector.binding.as_mut().expect("the arrays have been bound");
        for (position, output) in outputs.iter_mut().enumerate() {
            output.array().map_or(Ok(()), |array| binding.take_output(position, array))?;
        }
        match states {
            Some(arrays) => take_states(binding, arrays, lent),
            None => advance_states(binding, &mut self.states),
        }
    }

    /// Refuses a run that takes a state outside its declared bounds, where no later run would
    /// accept it. It looks at the next states whose shapes depend on data, or at the others.
    #[inline]
    fn check_next_states(&self, depends_on_data: bool) -> Result<()> {
        let binding = self.selector.binding.as_ref().expect("the arrays have been bound");
        let interface = &binding.variant.interface;
        for (index, state) in self.states.iter().enumerate() {
            let (input, output) = interface.state_positions(index);
            let (now, next) =
                (&binding.inputs[input].dimensions, &binding.outputs[output].dimensions);
            if interface.outputs[output].depends_on_data == depends_on_data
                && !same(now, next)
                && let Some(axis) = state.axis_out_of_bounds(next)
            {
                return Err(wrong_next_size(
                    &self.selector.declared().states[index],
                    axis,
                    next[axis],
                ));
            }
        }
        Ok(())
    }
}

#[cold]
fn wrong_next_size(state: &Parameter, axis: usize, found: usize) -> Error {
    let descriptor = state.descriptor.as_ref().expect("its bounds come from its descriptor");
    let (name, expected) = (state.name.clone(), descriptor.shape()[axis].clone());
    Error::WrongSize { name, axis, expected, found, is_next_state: true }
}

/// The argument at `position`: an input, or a state that is lent or the context's own.
fn given<'a>(
    position: usize,
    inputs: &'a [NDArrayView<'a>],
    lent: Option<&'a [NDArrayViewMut<'_>]>,
    own: &'a [State],
) -> Given<'a> {
    match (position.checked_sub(inputs.len()), lent) {
        (None, _) => Given::Array(&inputs[position]),
        (Some(state), Some(lent)) => Given::Shape(lent[state].dimensions()),
        (Some(state), None) => own[state].given(),
    }
}

#[inline]
fn check_count(kind: NameKind, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        Ok(())
    } else {
        Err(Error::WrongArgumentCount { kind, expected, found })
    }
}

/// Checks the arrays that a run writes, as far as their shapes are known before it.
#[inline]
fn check_results<'a>(
    binding: &Binding,
    outputs: &mut [impl Destination<'a>],
    states: Option<&[NDArrayViewMut<'_>]>,
) -> Result<()> {
    let ports = &binding.variant.interface.outputs;
    let first_state = binding.variant.interface.output_count();
    check_count(NameKind::Output, first_state, outputs.len())?;
    let check = |position: usize, array: &NDArrayViewMut<'_>, may_be_larger| {
        let port = &ports[position];
        let (expected, found) = (port.descriptor.scalar_type(), array.scalar_type());
        if expected != found {
            return Err(Error::WrongType { name: port.name.clone(), expected, found });
        }
        if port.depends_on_data {
            return Ok(());
        }
        binding.check_output(position, array.dimensions(), may_be_larger)
    };
    let follows_values = !binding.variant.key.values.is_empty();
    for (position, output) in outputs.iter_mut().enumerate() {
        output.array().map_or(Ok(()), |array| check(position, array, follows_values))?;
    }
    states.into_iter().flatten().zip(first_state..).try_for_each(|(x, at)| check(at, x, false))
}

fn aligned_start(workspace: &mut [u8], bytes: usize) -> Result<*mut u8> {
    let (expected, found) = (bytes.saturating_add(ALIGNMENT), workspace.len());
    if found < expected {
        return Err(Error::WorkspaceTooSmall { expected, found });
    }
    Ok(workspace.as_mut_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT)))
}

/// Makes room in each state, and tells the plan where it is.
#[inline]
pub(super) fn give_states(binding: &mut Binding, states: &mut [State]) -> Result<()> {
    let Binding { variant, frame, inputs, needs, .. } = binding;
    let interface = &variant.interface;
    for (index, state) in states.iter_mut().enumerate() {
        let (input, output) = interface.state_positions(index);
        state.prepare(&inputs[input].dimensions, needs[index])?;
        frame.set_address(interface.inputs[input].slot, state.address());
        match (&interface.states[index], &interface.outputs[output]) {
            (Some(storage), _) => frame.set(storage.capacity, state.capacity() as i64),
            (None, next) if next.is_supplied => frame.set_address(next.slot, state.next_address()),
            (None, _) => {}
        }
    }
    Ok(())
}

/// What can fail comes first, so that all states advance or none does.
#[inline]
fn advance_states(binding: &Binding, states: &mut [State]) -> Result<()> {
    let interface = &binding.variant.interface;
    let nexts = || (interface.output_count()..).zip(&binding.needs);
    for (state, (output, need)) in states.iter_mut().zip(nexts()) {
        if matches!(need, Need::Next { .. }) && !interface.outputs[output].is_supplied {
            state.receive(&binding.result(output)?)?;
        }
    }
    for (state, (output, &need)) in states.iter_mut().zip(nexts()) {
        state.advance(&binding.outputs[output].dimensions, need);
    }
    Ok(())
}

fn take_states(
    binding: &mut Binding,
    states: &mut [NDArrayViewMut<'_>],
    lent: Option<*mut u8>,
) -> Result<()> {
    let mut nexts = states.iter().zip(binding.variant.interface.output_count()..);
    nexts
        .try_for_each(|(state, output)| binding.check_output(output, state.dimensions(), false))?;
    states
        .iter_mut()
        .enumerate()
        .try_for_each(|(index, state)| binding.take_state(index, state, lent))
}
