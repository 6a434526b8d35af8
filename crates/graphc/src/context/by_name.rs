//! A run by name, which allocates its outputs.

use graphc_ir::RandomKey;
use graphc_tensor::{NDArray, NDArrayView, NDArrayViewMut, StridedShape, memory};
use rustc_hash::FxHashMap;

use super::{Buffers, Context};
use crate::descriptor::Parameter;
use crate::{Error, FunctionDescriptor, NameKind, Outputs, Result};

impl Context {
    /// Runs on inputs of any layout, by name, and updates the context's states.
    pub fn run<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'a str, NDArrayView<'a>)>,
    ) -> Result<Outputs> {
        let outputs = self.function().outputs.iter().map(|_| None).collect();
        self.run_by_name(inputs, outputs, None)
    }

    /// Returns the outputs for which `supplied` has no array.
    pub(crate) fn run_by_name<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'a str, NDArrayView<'a>)>,
        mut supplied: Vec<Option<NDArrayViewMut<'_>>>,
        mut states: Option<&mut [NDArrayViewMut<'_>]>,
    ) -> Result<Outputs> {
        let (inputs, overridden) = order_inputs(self.function(), inputs)?;
        self.bind_arrays(&overridden, &inputs, states.as_deref())?;
        let random_key = &mut None;
        match self.run_bound(&inputs, &mut supplied, states.as_deref_mut(), random_key) {
            Err(error) if self.recover(&error, &inputs, states.as_deref()) => {
                self.run_bound(&inputs, &mut supplied, states, random_key)
            }
            outcome => outcome,
        }
    }

    fn run_bound(
        &mut self,
        inputs: &[NDArrayView<'_>],
        supplied: &mut [Option<NDArrayViewMut<'_>>],
        states: Option<&mut [NDArrayViewMut<'_>]>,
        random_key: &mut Option<RandomKey>,
    ) -> Result<Outputs> {
        let binding = self.selector.binding.as_ref().expect("the arrays have been bound");
        memory::check(binding.footprint())?;
        let variant = binding.variant.clone();
        let mut made = Vec::new();
        for ((port, extent), given) in
            variant.interface.outputs.iter().zip(&binding.outputs).zip(&*supplied)
        {
            let shape = StridedShape::borrowed(&extent.dimensions, &extent.strides)
                .with_interleave(port.descriptor.interleave_layout());
            let new = || NDArray::to_overwrite(port.descriptor.scalar_type(), shape, &self.results);
            made.push((given.is_none() && !port.depends_on_data).then(new).transpose()?);
        }
        self.results.clear();
        let both = supplied.iter_mut().zip(&mut made);
        let mut destinations: Vec<_> = both
            .map(|(given, made)| match given {
                Some(given) => Some(given.view_mut()),
                None => made.as_mut().map(NDArray::view_mut),
            })
            .collect();
        self.execute(inputs, &mut destinations, Buffers { states, workspace: None }, random_key)?;
        drop(destinations);

        let binding = self.selector.binding.as_ref().expect("the arrays have been bound");
        let mut outputs = Outputs::default();
        for (position, made) in made.into_iter().enumerate().filter(|x| supplied[x.0].is_none()) {
            let array = match made {
                Some(array) => array,
                None => binding.result(position)?.to_array()?,
            };
            let name = &variant.interface.outputs[position].name;
            outputs.0.push((name.clone(), array.with_name(name)));
        }
        Ok(outputs)
    }
}

/// The inputs by position, followed by the optional ones that are given, and the names of those.
fn order_inputs<'a>(
    function: &FunctionDescriptor,
    named: impl IntoIterator<Item = (&'a str, NDArrayView<'a>)>,
) -> Result<(Vec<NDArrayView<'a>>, Vec<String>)> {
    let parameters = function.inputs.iter().chain(&function.optional_inputs);
    let mut placed = place_by_name(parameters, NameKind::Input, named)?.into_iter();
    let mut inputs = Vec::new();
    for Parameter { name, .. } in &function.inputs {
        let missing = || Error::MissingArgument { kind: NameKind::Input, name: name.clone() };
        inputs.push(placed.next().flatten().ok_or_else(missing)?);
    }
    let optional = function.optional_input_names().zip(placed);
    let mut optional: Vec<_> =
        optional.filter_map(|(name, x)| Some((name.to_owned(), x?))).collect();
    optional.sort_by(|a, b| a.0.cmp(&b.0));
    let (overridden, arrays): (_, Vec<_>) = optional.into_iter().unzip();
    inputs.extend(arrays);
    Ok((inputs, overridden))
}

/// For each parameter, the item that has its name.
pub(crate) fn place_by_name<'a, 'b, T>(
    parameters: impl Iterator<Item = &'a Parameter> + Clone,
    kind: NameKind,
    named: impl IntoIterator<Item = (&'b str, T)>,
) -> Result<Vec<Option<T>>> {
    let names = || parameters.clone().map(|parameter| &*parameter.name);
    let positions: FxHashMap<_, usize> = names().zip(0..).collect();
    let mut placed: Vec<_> = names().map(|_| None).collect();
    for (name, item) in named {
        let position = *positions.get(name).ok_or_else(|| Error::unknown(kind, name, names()))?;
        if placed[position].replace(item).is_some() {
            return Err(Error::RepeatedArgument { name: name.into() });
        }
    }
    Ok(placed)
}
