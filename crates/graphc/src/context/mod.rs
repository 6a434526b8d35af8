//! One caller's shapes, workspace and states.
//!
//! A run first gets a [`Binding`] for its arguments' shapes, which the [`Selector`] keeps from run
//! to run. It then hands the plan an address for each array: the caller's own if the layout is
//! right, and else that of a copy. States change only after a success.

mod binding;
mod by_name;
mod profile;
mod run;
mod selector;
mod shapes;
mod staging;
mod state;

use std::collections::BTreeSet;
use std::fmt;

use graphc_runtime::ScratchBuffer;
use graphc_tensor::{NDArrayView, Recycler};

use self::binding::Binding;
pub(crate) use self::by_name::place_by_name;
pub use self::profile::KernelTime;
pub use self::run::Buffers;
use self::selector::Selector;
pub use self::shapes::OutputShape;
use self::state::State;
use crate::descriptor::position;
use crate::fit::fit;
use crate::sequence::Sequence;
use crate::{Error, FunctionDescriptor, NameKind, Program, Result, RunOptions};

/// Memory is given back once it has gone mostly unused for this many runs, or at most twice as
/// many. A run writes what it allocates, so having to allocate again costs it little more.
pub(crate) const RUNS_PER_TRIM: usize = 4;

/// The shapes, the workspace and the states with which one thread runs a [`Function`].
///
/// It stays usable after any error, and an error never changes a state. Unless its shapes have
/// been set, it gives back the memory of a large run after a few small ones.
///
/// ```
/// # use graphc::{CompileOptions, Model, NDArray};
/// let model = Model::parse(
///     "fn main(x: f32[1], state seen: f32[n]) -> () { seen <- concat(seen, x) }",
/// )?;
/// let options = CompileOptions::default().dim_bounds("n", 0..=100);
/// let mut context = model.compile(&options)?.function("main")?.context()?;
/// for step in [1.0_f32, 2.0, 3.0] {
///     context.run_into(&[NDArray::full(step, [1])?.view()], &mut [])?;
/// }
/// assert_eq!(context.state("seen")?.to_vec::<f32>()?, [1.0, 2.0, 3.0]);
/// context.reset_states()?;
/// assert_eq!(context.state("seen")?.count(), 0);
/// # Ok::<(), graphc::Error>(())
/// ```
///
/// [`Function`]: crate::Function
pub struct Context {
    selector: Selector,
    states: Vec<State>,
    workspace: ScratchBuffer,
    /// The memory of the outputs that have been dropped since the last run by name.
    results: Recycler,
    /// `None` once shapes have been set.
    runs_until_trim: Option<usize>,
    options: RunOptions,
    /// `None` if its runs count as the program's.
    sequence: Option<Sequence>,
}

impl Context {
    /// A context that can run on the caller's states only.
    pub(crate) fn new(program: Program, function: usize) -> Self {
        let selector = Selector::new(program, function);
        let (states, workspace, results, options) = Default::default();
        Self {
            selector,
            states,
            workspace,
            results,
            runs_until_trim: Some(RUNS_PER_TRIM),
            options,
            sequence: None,
        }
    }

    /// Makes the states, and sets the shapes if nothing is left to choose. Only a real-time
    /// function then keeps its memory, as the caller has not asked for that.
    pub(crate) fn start(&mut self, is_real_time: bool) -> Result<()> {
        self.sequence = Some(Sequence::new(self.selector.program.sequence.seed));
        let states = self.function().states.iter().zip(&self.selector.declared().states);
        self.states =
            states.map(|(state, declared)| State::new(state, declared)).collect::<Result<_>>()?;
        let mut inputs = self.function().inputs.iter();
        if inputs.all(|x| x.descriptor.as_ref().is_some_and(|x| !x.has_dynamic_shape())) {
            // A state may yet be given the shape that the model needs. If not, a run fails as this.
            let _ = self.set_dynamic_shapes([]);
            self.runs_until_trim = (!is_real_time).then_some(RUNS_PER_TRIM);
        }
        Ok(())
    }

    /// Replaces the options of later runs, which at first are the function's.
    pub fn set_options(&mut self, options: RunOptions) {
        self.options = options;
    }

    /// Starts the context's random numbers again, as those of a new context of a program with this
    /// [seed](crate::CompileOptions::seed). Its states stay as they are.
    pub fn set_seed(&mut self, seed: u64) {
        self.sequence = Some(Sequence::new(Some(seed)));
    }

    /// The present value of a state.
    pub fn state(&self, name: &str) -> Result<NDArrayView<'_>> {
        self.states[position(&self.function().states, NameKind::State, name)?].view()
    }

    /// Copies `value`, in any layout, into a state, which takes its shape.
    pub fn set_state(&mut self, name: &str, value: &NDArrayView<'_>) -> Result<()> {
        let index = position(&self.function().states, NameKind::State, name)?;
        let parameter = &self.selector.declared().states[index];
        parameter.check_type(value.scalar_type())?;
        if let Some(descriptor) = &parameter.descriptor {
            fit(&[(name, descriptor, value.dimensions())])?;
        }
        self.states[index].set(value)
    }

    /// Makes every state zeros of the shape that it started with, so a growing one is empty again.
    /// The dimensions that a state shares with the inputs follow the next run's.
    pub fn reset_states(&mut self) -> Result<()> {
        self.selector.is_cautious = false;
        self.states.iter_mut().try_for_each(State::reset)
    }

    /// Keeps only the first `length` positions along a named dimension, in every state that has it.
    /// A language model's caches can so go back to the end of a prompt. That copies nothing in a
    /// state to which runs only append.
    ///
    /// ```
    /// # use graphc::{CompileOptions, Model, NDArray};
    /// let source = "fn main(x: f32[2], state seen: f32[n]) -> () { seen <- concat(seen, x) }";
    /// let program = Model::parse(source)?.compile(&CompileOptions::default())?;
    /// let mut context = program.function("main")?.context()?;
    /// context.run_into(&[NDArray::from_elements(&[1.0_f32, 2.0], [2])?.view()], &mut [])?;
    /// context.truncate_states("n", 1)?;
    /// assert_eq!(context.state("seen")?.to_vec::<f32>()?, [1.0]);
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn truncate_states(&mut self, dimension: &str, length: usize) -> Result<()> {
        let declared = self.selector.declared().states.iter().enumerate();
        let axes = declared.flat_map(|(index, state)| {
            let dims = state.descriptor.iter().flat_map(|x| x.shape()).enumerate();
            dims.filter_map(move |(axis, dim)| Some((index, axis, dim.as_symbol()?)))
        });
        let named = axes.clone().filter(|(.., symbol)| symbol.name() == dimension);
        if named.clone().next().is_none() {
            let known: BTreeSet<_> = axes.map(|(.., symbol)| symbol.name()).collect();
            return Err(Error::unknown(NameKind::Dimension, dimension, known));
        }
        for (index, axis, symbol) in named.clone() {
            let (least, now) =
                (symbol.bounds().0.max(0) as usize, self.states[index].dimensions()[axis]);
            if !(least..=now).contains(&length) {
                let cause = format!(
                    "`{dimension}` can be cut to a length from {least} to {now}, not {length}"
                );
                return Err(Error::Invalid(cause));
            }
        }
        for (index, axis, _) in named {
            self.states[index].truncate(axis, length);
        }
        Ok(())
    }

    /// Counts a run that is about to start, and now and then gives unused memory back.
    #[inline]
    fn trim_when_due(&mut self) {
        let Some(left) = &mut self.runs_until_trim else { return };
        *left -= 1;
        if *left == 0 {
            *left = RUNS_PER_TRIM;
            self.workspace.trim();
            self.selector.binding.iter_mut().for_each(Binding::trim);
        }
    }

    fn function(&self) -> &FunctionDescriptor {
        self.selector.descriptor()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(self.function()).finish()
    }
}
