//! What the commands that run a model share: opening it, reading its inputs, and compiling it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use graphc::{
    CompileOptions, Context, Function, FunctionDescriptor, Model, NDArray, NDArrayView, Outputs,
    Program, RunOptions,
};

use crate::arguments::{Call, Inputs, Source};
use crate::arrays::Arrays;
use crate::progress;

/// What a command does when no flag gives it inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum WithoutInputs {
    Refuse,
    MakeUp,
}

/// A compiled function, and the arrays to run it on.
pub struct Session {
    pub program: Program,
    pub function: Function,
    pub arrays: Arrays,
    /// The time to open and compile the model, without that to read the arrays.
    pub preparation: Duration,
}

impl Session {
    pub fn open(call: &Call, without_inputs: WithoutInputs) -> Result<Self> {
        let (started, mut reading) = (Instant::now(), Duration::ZERO);
        let mut read = |declared: &FunctionDescriptor, function: &FunctionDescriptor| {
            let (started, flags) = (Instant::now(), &call.inputs);
            let has_none = flags.inputs.is_none() && flags.input.is_empty();
            let arrays = progress::during("preparing the inputs", || {
                match has_none && without_inputs == WithoutInputs::MakeUp {
                    true => Arrays::make_up(function),
                    false => Arrays::read(flags, declared),
                }
            });
            reading = started.elapsed();
            arrays
        };
        let source = &call.source;
        let (program, arrays) = if call.trust {
            // SAFETY: with `--trust`, the user vouches for the file.
            let program = unsafe { Program::load_trusted(&source.model)? };
            let function = program.function(function_name(source, program.functions())?)?;
            let arrays = read(function.descriptor(), function.descriptor())?;
            let program = source.seed.map(|seed| program.with_seed(seed)).unwrap_or(program);
            (program.with_threads(source.thread_count()), arrays)
        } else {
            let (model, options) = open_model(source)?;
            let name = function_name(source, model.functions())?;
            let function = model.descriptor_with(name, &options)?;
            let arrays = read(model.descriptor(name)?, &function)?;
            let options = arrays.apply(options.only_function(name), &function, call.inputs.dynamic);
            let options = options.perf_map(call.perf_map);
            (arrays.blame(progress::during("compiling", || model.compile(&options)))?, arrays)
        };
        let mut function = program.function(function_name(source, program.functions())?)?;
        if let Some(timeout) = call.timeout {
            function = function.with_options(RunOptions::default().timeout(timeout));
        }
        Ok(Self { program, function, arrays, preparation: started.elapsed() - reading })
    }

    /// A context whose states have their first values.
    pub fn context(&self) -> Result<Context> {
        let mut context = self.function.context()?;
        self.restart(&mut context)?;
        Ok(context)
    }

    pub fn restart(&self, context: &mut Context) -> Result<()> {
        context.reset_states()?;
        let mut states = self.arrays.views().filter(|(name, _)| self.is_state(name));
        Ok(states.try_for_each(|(name, value)| context.set_state(name, &value))?)
    }

    pub fn inputs(&self) -> impl Iterator<Item = (&str, NDArrayView<'_>)> {
        self.arrays.views().filter(|(name, _)| !self.is_state(name))
    }

    /// The outputs of a run, and then the states after it.
    pub fn results(&self, outputs: Outputs, context: &Context) -> Result<Vec<(String, NDArray)>> {
        let states = self.function.descriptor().state_names();
        let states = states.map(|name| Ok((name.to_owned(), context.state(name)?.to_array()?)));
        outputs.into_iter().map(Ok).chain(states).collect()
    }

    fn is_state(&self, name: &str) -> bool {
        self.function.descriptor().state_names().any(|state| state == name)
    }
}

/// A model that is not going to run, and so needs no inputs, though it may be pinned to some.
pub fn open_with_inputs(
    source: &Source,
    flags: &Inputs,
) -> Result<(Model, CompileOptions, Arrays)> {
    let (model, mut options) = open_model(source)?;
    let mut arrays = Arrays::default();
    if flags.inputs.is_some() || !flags.input.is_empty() {
        let name = function_name(source, model.functions())?;
        let function = model.descriptor_with(name, &options)?;
        arrays = Arrays::read(flags, model.descriptor(name)?)?;
        options = arrays.apply(options.only_function(name), &function, flags.dynamic);
    }
    Ok((model, options, arrays))
}

pub fn open_model(source: &Source) -> Result<(Model, CompileOptions)> {
    let model = progress::during("loading", || Model::load(&source.model))?;
    let options = source.options(model.saved_options());
    Ok((model, options))
}

/// The function that `--function` names, or else the only one, or else `main`.
pub fn function_name<'a>(
    source: &'a Source,
    functions: &'a [FunctionDescriptor],
) -> Result<&'a str> {
    let names: Vec<_> = functions.iter().map(FunctionDescriptor::name).collect();
    match (&source.function, &names[..]) {
        (Some(name), _) => Ok(name),
        (None, []) => bail!("the model has no function"),
        (None, [only]) => Ok(only),
        (None, _) if names.contains(&"main") => Ok("main"),
        (None, _) => bail!("choose a function with --function: {}", names.join(", ")),
    }
}
