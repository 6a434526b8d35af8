//! Applies the options to what a model declares, and refuses those that apply to nothing.

use std::collections::{BTreeMap, BTreeSet};

use graphc_tensor::{Dim, MAX_ELEMENTS, NDArrayDescriptor, Symbol};
use serde::{Deserialize, Serialize};

use crate::descriptor::Parameter;
use crate::fit::{Sized, contradicted, fit};
use crate::model::Source;
use crate::{CompileOptions, Error, FunctionDescriptor, Model, NameKind, Result};

/// What a function accepts under the options, before any pass has assumed more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Declaration {
    pub descriptor: FunctionDescriptor,
    /// What takes the place of named dimensions.
    pub dims: BTreeMap<String, Dim>,
    /// The inputs that the model has a default for, and the options require.
    pub overridden: Vec<String>,
    /// The names of dimensions that the options' shapes contradict.
    pub split: BTreeSet<String>,
    /// For each output that the options make a state, the input that it replaces.
    pub states: BTreeMap<String, String>,
}

/// The functions to compile, in the model's order.
pub(crate) fn declare(model: &Model, options: &CompileOptions) -> Result<Vec<Declaration>> {
    let functions = match &options.function {
        Some(name) => std::slice::from_ref(model.descriptor(name)?),
        None => model.functions(),
    };
    check_names(model.functions(), options)?;
    let names_are_hints = matches!(model.source()?, Source::Foreign(_));
    functions.iter().map(|x| Declaration::new(x.clone(), options, names_are_hints)).collect()
}

impl Model {
    /// What a function declares once options have pinned its dimensions and tied its states.
    pub fn descriptor_with(
        &self,
        function: &str,
        options: &CompileOptions,
    ) -> Result<FunctionDescriptor> {
        Ok(declare(self, &options.clone().only_function(function))?.remove(0).descriptor)
    }
}

impl Declaration {
    /// The clash of sizes in the options' shapes, if they contradict a dimension's name.
    pub fn contradiction(&self, model: &Model, options: &CompileOptions) -> Option<Error> {
        let function = model.descriptor(&self.descriptor.name).ok()?;
        Self::new(function.clone(), options, false).err()
    }

    /// The names that more than one axis of the inputs has.
    pub fn shared_names(&self) -> BTreeSet<String> {
        let mut seen = BTreeSet::new();
        let repeated = symbols(&self.descriptor).filter(|symbol| !seen.insert(symbol.clone()));
        repeated.map(|symbol| symbol.name().into()).collect()
    }

    fn new(
        descriptor: FunctionDescriptor,
        options: &CompileOptions,
        names_are_hints: bool,
    ) -> Result<Self> {
        let optional = descriptor.optional_input_names().map(String::from);
        let overridden = optional.filter(|name| options.required_inputs.contains(name)).collect();
        let (dims, split, states) = Default::default();
        let mut declaration = Self { descriptor, dims, overridden, split, states };
        declaration.move_arguments(options);
        declaration.keep_last_rows(options);
        declaration.substitute(bounded(&declaration.descriptor, options)?);
        if names_are_hints {
            declaration.split_contradicted(options);
        }
        declaration.pin_shapes(options)?;
        declaration.fix_layouts(options)?;
        Ok(declaration)
    }

    /// Puts the arguments where the imported graph will have them.
    fn move_arguments(&mut self, options: &CompileOptions) {
        let FunctionDescriptor { inputs, optional_inputs, outputs, states, .. } =
            &mut self.descriptor;
        for name in &options.required_inputs {
            inputs.extend(optional_inputs.extract_if(.., |input| input.name == *name));
        }
        for name in &options.extra_outputs {
            if outputs.iter().all(|output| output.name != *name) {
                outputs.push(Parameter { name: name.clone(), scalar_type: None, descriptor: None });
            }
        }
        for tie in &options.states {
            for (output, input) in tied_names(tie, outputs) {
                let position =
                    |all: &[Parameter], name: &str| all.iter().position(|x| x.name == name);
                if let Some((from, to)) = position(outputs, &output).zip(position(inputs, &input)) {
                    outputs.remove(from);
                    states.push(inputs.remove(to));
                    self.states.insert(output, input);
                }
            }
        }
    }

    fn keep_last_rows(&mut self, options: &CompileOptions) {
        let cut =
            self.descriptor.outputs.iter_mut().filter(|x| options.last_rows.contains(&x.name));
        for descriptor in cut.filter_map(|output| output.descriptor.as_mut()) {
            let mut shape = descriptor.shape().to_vec();
            shape.iter_mut().rev().nth(1).into_iter().for_each(|rows| *rows = Dim::ONE);
            *descriptor = NDArrayDescriptor::new(descriptor.scalar_type(), shape);
        }
    }

    fn split_contradicted(&mut self, options: &CompileOptions) {
        self.split = contradicted(&self.pinned(options));
        let FunctionDescriptor { inputs, optional_inputs, states, .. } = &mut self.descriptor;
        for parameter in [inputs, optional_inputs, states].into_iter().flatten() {
            *parameter = parameter.splitting(&self.split);
        }
    }

    /// The arguments to which the options give a shape.
    fn pinned<'a>(&'a self, options: &'a CompileOptions) -> Vec<Sized<'a>> {
        let sized = |Parameter { name, descriptor, .. }: &'a Parameter| {
            Some((&**name, descriptor.as_ref()?, options.shapes.get(name)?.dimensions()))
        };
        self.descriptor.sources().filter_map(sized).collect()
    }

    fn pin_shapes(&mut self, options: &CompileOptions) -> Result<()> {
        let FunctionDescriptor { inputs, states, .. } = &mut self.descriptor;
        for Parameter { name, scalar_type, descriptor } in inputs.iter_mut().chain(states) {
            if let (None, Some(ty), Some(shape)) =
                (&descriptor, scalar_type, options.shapes.get(name))
            {
                *descriptor = Some(NDArrayDescriptor::new(*ty, shape.dimensions()));
            }
        }
        let sizes = fit(&self.pinned(options))?.into_iter();
        self.substitute(sizes.map(|(symbol, size)| (symbol.name().into(), size.into())).collect());
        Ok(())
    }

    fn fix_layouts(&mut self, options: &CompileOptions) -> Result<()> {
        for state in &self.descriptor.states {
            if options.layouts.get(&state.name).is_some_and(|layout| !layout.is_row_major()) {
                return Err(Error::Unsupported(format!("the state `{}` is row-major", state.name)));
            }
        }
        for Parameter { name, descriptor, .. } in self.parameters() {
            let Some((descriptor, layout)) = descriptor.as_mut().zip(options.layouts.get(name))
            else {
                continue;
            };
            if !layout.fits_rank(descriptor.rank()) || descriptor.scalar_type().bits() < 8 {
                let cause = format!("`{name}` is {descriptor}, and can't have {layout}");
                return Err(Error::Invalid(cause));
            }
            *descriptor = descriptor.clone().with_layout(layout.clone());
        }
        Ok(())
    }

    fn substitute(&mut self, dims: BTreeMap<String, Dim>) {
        let change = |dim: &Dim| dim.substitute(&|symbol| dims.get(symbol.name()).cloned());
        for descriptor in self.parameters().filter_map(|x| x.descriptor.as_mut()) {
            *descriptor = descriptor.map_dims(change);
        }
        self.dims.extend(dims);
    }

    fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let FunctionDescriptor { inputs, optional_inputs, outputs, states, .. } =
            &mut self.descriptor;
        [inputs, optional_inputs, outputs, states].into_iter().flatten()
    }
}

/// What the options' pins and bounds make of the function's dimensions.
fn bounded(
    function: &FunctionDescriptor,
    options: &CompileOptions,
) -> Result<BTreeMap<String, Dim>> {
    let mut dims = BTreeMap::new();
    for symbol in symbols(function) {
        let (name, (least, most)) = (symbol.name(), symbol.bounds());
        let Some(&(low, high)) = options.dims.get(name) else { continue };
        let clamp = |size: usize| size.min(MAX_ELEMENTS as usize + 1) as i64;
        let dim = match (least.max(clamp(low)), most.min(clamp(high))) {
            (first, last) if first == last => first.into(),
            (first, last) if first < last => Symbol::bounded(name, first, last).into(),
            _ => {
                let wanted =
                    if low == high { low.to_string() } else { format!("from {low} to {high}") };
                let cause =
                    format!("`{name}` must be from {least} to {most}, and can't be {wanted}");
                return Err(Error::Invalid(cause));
            }
        };
        dims.insert(name.into(), dim);
    }
    Ok(dims)
}

/// The pairs of an output's and an input's name that a tie stands for. A `*` in both is any text that
/// completes the name of one of the `outputs`. A tie that matches none stands for itself.
fn tied_names((output, input): (&String, &String), outputs: &[Parameter]) -> Vec<(String, String)> {
    let pair = |Parameter { name, .. }: &Parameter| {
        let (before, after) = output.split_once('*').filter(|_| input.contains('*'))?;
        let text = name.strip_prefix(before)?.strip_suffix(after)?;
        Some((name.clone(), input.replacen('*', text, 1)))
    };
    let pairs: Vec<_> = outputs.iter().filter_map(pair).collect();
    let is_literal = pairs.is_empty() || outputs.iter().any(|x| x.name == *output);
    if is_literal { vec![(output.clone(), input.clone())] } else { pairs }
}

fn symbols(function: &FunctionDescriptor) -> impl Iterator<Item = Symbol> {
    let descriptors = function.sources().filter_map(|source| source.descriptor.as_ref());
    descriptors.flat_map(NDArrayDescriptor::shape).flat_map(Dim::symbols)
}

fn check_names(functions: &[FunctionDescriptor], options: &CompileOptions) -> Result<()> {
    let all = || functions.iter();
    let symbols: Vec<_> = all().flat_map(symbols).collect();
    check_known(NameKind::Dimension, options.dims.keys(), symbols.iter().map(Symbol::name))?;

    let sources = || all().flat_map(FunctionDescriptor::sources).map(|source| &*source.name);
    check_known(NameKind::Input, options.shapes.keys().chain(&options.required_inputs), sources())?;

    let extra_outputs = || options.extra_outputs.iter().map(String::as_str);
    let outputs = || all().flat_map(FunctionDescriptor::output_names).chain(extra_outputs());
    check_known(NameKind::Output, &options.last_rows, outputs())?;
    check_known(NameKind::Argument, options.layouts.keys(), sources().chain(outputs()))?;

    let all_outputs: Vec<_> = all().flat_map(|function| function.outputs.clone()).collect();
    for (output, input) in
        &options.states.iter().flat_map(|x| tied_names(x, &all_outputs)).collect::<Vec<_>>()
    {
        let required = || options.required_inputs.iter().map(String::as_str);
        let has_input =
            |x: &&FunctionDescriptor| x.input_names().chain(required()).any(|x| x == input);
        let inputs = all().flat_map(FunctionDescriptor::input_names).chain(required());
        check_known(NameKind::Input, [input], inputs)?;
        let outputs = all().filter(has_input).flat_map(FunctionDescriptor::output_names);
        check_known(NameKind::Output, [output], outputs.chain(extra_outputs()))?;
    }
    Ok(())
}

fn check_known<'a>(
    kind: NameKind,
    names: impl IntoIterator<Item = &'a String>,
    known: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let known: BTreeSet<_> = known.collect();
    match names.into_iter().find(|name| !known.contains(name.as_str())) {
        Some(name) => Err(Error::unknown(kind, name, known)),
        None => Ok(()),
    }
}
