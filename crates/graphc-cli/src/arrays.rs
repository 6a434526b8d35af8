//! The arrays that a command runs on: read from files, or made up.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use graphc::file::{Role, read_array, read_arrays};
use graphc::{
    CompileOptions, Dim, Error, FunctionDescriptor, NDArray, NDArrayDescriptor, NDArrayView, Number,
};
use graphc_tensor::memory;

use crate::arguments::Inputs;
use crate::inspect::printable;

/// Made-up inputs are the same in every run.
const SEED: u64 = 1;

/// Inputs and first values of states, by name.
#[derive(Default)]
pub struct Arrays {
    named: Vec<(String, NDArray)>,
    /// If they are made up, the size that each dynamic dimension was given.
    assumed: Option<BTreeMap<String, i64>>,
}

impl Arrays {
    /// A folder's positions are those of `declared`. `--input` replaces what `--inputs` gave.
    pub fn read(flags: &Inputs, declared: &FunctionDescriptor) -> Result<Self> {
        let names = declared.input_names().chain(declared.optional_input_names());
        let names: Vec<_> = names.chain(declared.state_names()).collect();
        let read = flags.inputs.as_ref().map(|path| read_arrays(path, Role::Input, &names));
        let mut arrays = read.transpose()?.unwrap_or_default();
        arrays.retain(|(name, _)| flags.input.iter().all(|(replaced, _)| replaced != name));
        for (name, path) in &flags.input {
            arrays.push((name.clone(), read_array(path)?));
        }
        Ok(Self { named: arrays, assumed: None })
    }

    /// Floats from -1 to 1, and other types 0 or 1. A dynamic dimension is 1, or its least size.
    pub fn make_up(function: &FunctionDescriptor) -> Result<Self> {
        let zeros = |name: &str| {
            let descriptor = function.input_descriptor(name).with_context(|| {
                format!("`{name}` has no declared rank, so it can't be made up; give --inputs")
            })?;
            Ok((
                name.to_owned(),
                NDArray::zeros(descriptor.scalar_type(), smallest_shape(descriptor))?,
            ))
        };
        // Zeros take no memory yet, so the total can be refused before any array is filled.
        let mut arrays: Vec<_> = function.input_names().map(zeros).collect::<Result<_>>()?;
        memory::check(arrays.iter().map(|(_, array)| array.allocation_size()).sum())?;
        let mut random = fastrand::Rng::with_seed(SEED);
        for (_, array) in &mut arrays {
            *array = random_like(array, &mut random)?;
        }
        let descriptors = function.input_names().filter_map(|name| function.input_descriptor(name));
        let symbols = descriptors.flat_map(NDArrayDescriptor::shape).flat_map(Dim::symbols);
        let assumed = symbols.map(|symbol| (symbol.name().to_owned(), smallest(&symbol))).collect();
        Ok(Self { named: arrays, assumed: Some(assumed) })
    }

    /// Adds to an error what was assumed, if the arrays are made up.
    pub fn blame<T>(&self, outcome: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
        outcome.map_err(Into::into).map_err(|error| {
            let is_stopped = matches!(error.downcast_ref(), Some(Error::TimedOut { .. } | Error::Unsupported(_)));
            let Some(assumed) = self.assumed.as_ref().filter(|_| !is_stopped) else { return error };
            let sizes = Vec::from_iter(assumed.iter().map(|(name, size)| format!("{name}={size}")));
            match sizes.is_empty() {
                true => anyhow!("{error:#}\nthe inputs were made up; give real ones with --inputs"),
                false => anyhow!(
                    "{error:#}\nthe inputs were made up, with {}; give other sizes with --dim NAME=N, \
                     or real inputs with --inputs",
                    printable(&sizes.join(", "))
                ),
            }
        })
    }

    pub fn views(&self) -> impl Iterator<Item = (&str, NDArrayView<'_>)> {
        self.named.iter().map(|(name, array)| (&**name, array.view()))
    }

    /// `options`, with the given optional inputs required, and unless `is_dynamic` with each
    /// input's shape pinned. States are left free to grow.
    pub fn apply(
        &self,
        options: CompileOptions,
        function: &FunctionDescriptor,
        is_dynamic: bool,
    ) -> CompileOptions {
        let inputs = self.views().filter(|(name, _)| function.state_names().all(|x| x != *name));
        inputs.fold(options, |options, (name, array)| match is_dynamic {
            true => options.require_input(name),
            false => options.require_input(name).shape(name, array.shape()),
        })
    }
}

fn smallest(symbol: &graphc::Symbol) -> i64 {
    1.clamp(symbol.bounds().0, symbol.bounds().1)
}

fn smallest_shape(descriptor: &NDArrayDescriptor) -> Vec<usize> {
    let size = |dim: &Dim| dim.evaluate(&|x| Some(smallest(x))).unwrap_or(0).max(0) as usize;
    descriptor.shape().iter().map(size).collect()
}

fn random_like(zeros: &NDArray, random: &mut fastrand::Rng) -> Result<NDArray> {
    let ty = zeros.scalar_type();
    let mut bytes = zeros.to_bytes()?.into_owned();
    for index in 0..zeros.count() {
        let number = match ty.is_float() {
            true => Number::from(random.f64() * 2.0 - 1.0),
            false => Number::from(i64::from(random.bool())),
        };
        ty.write_bits(&mut bytes, index, ty.encode(number));
    }
    Ok(NDArray::from_bytes(ty, &bytes, zeros.shape())?)
}
