use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use graphc_tensor::{NDArrayView, NDArrayViewMut};

use crate::context::{RUNS_PER_TRIM, place_by_name};
use crate::descriptor::Parameter;
use crate::fit::fit;
use crate::{Context, Error, FunctionDescriptor, NameKind, Outputs, Program, Result, RunOptions};

/// One function of a [`Program`], to run from any number of threads at once. It is cheap to clone.
///
/// ```
/// # use graphc::{CompileOptions, Model, NDArray};
/// let model = Model::parse("fn main(x: i32[n]) -> (total) { total = sum(x) }")?;
/// let main = model.compile(&CompileOptions::default())?.function("main")?;
/// std::thread::scope(|scope| {
///     for n in 1..4 {
///         let main = &main;
///         scope.spawn(move || {
///             let x = NDArray::full(2, [n]).unwrap();
///             let outputs = main.run([("x", x.view())]).unwrap();
///             assert_eq!(outputs["total"].get::<i32>([]).unwrap(), 2 * n as i32);
///         });
///     }
/// });
/// # Ok::<(), graphc::Error>(())
/// ```
#[derive(Clone)]
pub struct Function {
    program: Program,
    index: usize,
    options: RunOptions,
    idle: Arc<Mutex<IdleContexts>>,
}

/// The contexts of finished calls, whose workspaces later calls reuse.
#[derive(Default)]
struct IdleContexts {
    /// Each with the number of the call that it last served, the latest last.
    contexts: VecDeque<(Context, u64)>,
    /// How many calls have finished.
    calls: u64,
    /// How many contexts there are, idle or not, which is about the number of callers.
    alive: usize,
}

impl IdleContexts {
    /// The context that was used last. If there is none, the caller makes one.
    fn take(&mut self) -> Option<Context> {
        self.alive += usize::from(self.contexts.is_empty());
        self.contexts.pop_back().map(|(context, _)| context)
    }

    /// Takes a context back, and returns one to drop that has not been needed for long. That one
    /// would never run again, and so never give its memory back.
    fn put(&mut self, context: Context) -> Option<Context> {
        self.calls += 1;
        self.contexts.push_back((context, self.calls));
        let patience = (RUNS_PER_TRIM * self.alive) as u64;
        let stale = self.contexts.pop_front_if(|(_, last)| self.calls - *last > patience);
        self.alive -= usize::from(stale.is_some());
        stale.map(|(context, _)| context)
    }
}

impl Function {
    pub(crate) fn new(program: Program, index: usize) -> Self {
        Self { program, index, options: RunOptions::default(), idle: Arc::default() }
    }

    /// The same function, whose runs and new contexts have these options. It is as cheap as a clone.
    #[must_use]
    pub fn with_options(&self, options: RunOptions) -> Self {
        Self { options, ..self.clone() }
    }

    /// What it takes and gives, with the layouts that need no copy.
    pub fn descriptor(&self) -> &FunctionDescriptor {
        &self.program.functions()[self.index]
    }

    /// Runs on inputs of any layout, by name. A function with states needs
    /// [`run_with`](Self::run_with) or a [`Context`].
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, NDArrayView<'a>)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, [])
    }

    /// As [`run`](Self::run), with the caller's arrays for all states and for any outputs. States
    /// are updated in place, and must keep their shapes. The result holds the other outputs.
    ///
    /// ```
    /// # use graphc::{CompileOptions, Model, NDArray};
    /// let model = Model::parse(
    ///     "fn main(x: f32[2], state total: f32[2]) -> (y) { y = -x; total <- total + x }",
    /// )?;
    /// let main = model.compile(&CompileOptions::default())?.function("main")?;
    /// let x = NDArray::from_elements(&[1.0_f32, 2.0], [2])?;
    /// let (mut y, mut total) = (NDArray::full(0.0_f32, [2])?, NDArray::full(10.0_f32, [2])?);
    /// main.run_with([("x", x.view())], [("y", y.view_mut()), ("total", total.view_mut())])?;
    /// assert_eq!(y.as_slice::<f32>()?, [-1.0, -2.0]);
    /// assert_eq!(total.as_slice::<f32>()?, [11.0, 12.0]);
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn run_with<'a, 'b>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, NDArrayView<'a>)>,
        arrays: impl IntoIterator<Item = (&'b str, NDArrayViewMut<'b>)>,
    ) -> Result<Outputs> {
        let FunctionDescriptor { states, outputs, .. } = self.descriptor();
        let mut arrays = place_by_name(states.iter().chain(outputs), NameKind::Output, arrays)?;
        let outputs = arrays.split_off(states.len());
        let require = |(array, state): (Option<_>, &Parameter)| {
            array.ok_or_else(|| Error::MissingArgument {
                kind: NameKind::State,
                name: state.name.clone(),
            })
        };
        let mut states = arrays.into_iter().zip(states).map(require).collect::<Result<Vec<_>>>()?;

        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().take();
        let mut context = reused.unwrap_or_else(|| Context::new(self.program.clone(), self.index));
        context.set_options(self.options.clone());
        let outcome = context.run_by_name(inputs, outputs, Some(&mut states));
        context.set_options(RunOptions::default());
        // It is freed after the lock has been released.
        let _stale = idle().put(context);
        outcome
    }

    /// A new context, whose states are zero. If no input has a dynamic shape, its shapes are set.
    pub fn context(&self) -> Result<Context> {
        let mut context = Context::new(self.program.clone(), self.index);
        context.set_options(self.options.clone());
        context.start(self.is_real_time())?;
        Ok(context)
    }

    /// Whether [`Context::run_into`] makes no allocation, lock or system call once shapes are set,
    /// in a program with one thread.
    ///
    /// That is not so if the graph depends on its arguments, if it calls a routine such as a sort,
    /// or if a state, or a size that follows from data, has no bound.
    pub fn is_real_time(&self) -> bool {
        let general = self.program.shared.general.get(self.index);
        let general = general.filter(|general| !general.interface.guesses);
        general.is_some_and(|x| x.plan().is_real_time() && x.interface.has_bounded_states())
    }

    /// The strides, in elements, with which an argument of this shape needs no copy. They go with
    /// its descriptor's interleave.
    ///
    /// ```
    /// # use graphc::{CompileOptions, Layout, Model};
    /// let model = Model::parse("fn main(x: f32[n, 3]) -> (y) { y = -x }")?;
    /// let options = CompileOptions::default().layout("x", Layout::ordered(vec![1, 0]));
    /// let main = model.compile(&options)?.function("main")?;
    /// assert_eq!(main.fill_strides("x", [5, 3])?, [1, 5]);
    /// assert_eq!(main.fill_strides("y", [5, 3])?, [3, 1]);
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn fill_strides(&self, name: &str, shape: impl AsRef<[usize]>) -> Result<Vec<usize>> {
        let descriptor = self.descriptor().argument(name)?.known_descriptor()?;
        fit(&[(name, descriptor, shape.as_ref())])?;
        Ok(descriptor.resolving_dynamic_dimensions(shape)?.preferred_strides()?)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(self.descriptor()).finish()
    }
}
