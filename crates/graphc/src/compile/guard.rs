//! Variants of a function that no one graph covers, each for the arguments that match its key.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use graphc_ir::{Constant, Guard, Specialization};
use graphc_tensor::{NDArrayView, ScalarType, Shape};

use super::{Declaration, Variant};
use crate::descriptor::Parameter;
use crate::fit::{Sized, fit};
use crate::{CompileOptions, Error, Result};

/// The most variants that a program keeps. They share their weights, and each has its own code.
const MAX_VARIANTS: usize = 8;

/// The most guards that a program keeps. They lead to variants, and are small.
const MAX_GUARDS: usize = 64;

/// What is known of an input or a state when shapes are bound.
#[derive(Clone, Copy)]
pub(crate) enum Given<'a> {
    /// The shape that an unused state takes, as far as no other argument says otherwise.
    Hint(&'a [usize]),
    Shape(&'a [usize]),
    Array(&'a NDArrayView<'a>),
}

impl<'a> Given<'a> {
    pub fn dimensions(self) -> &'a [usize] {
        match self {
            Self::Hint(dimensions) | Self::Shape(dimensions) => dimensions,
            Self::Array(array) => array.dimensions(),
        }
    }

    pub fn is_hint(self) -> bool {
        matches!(self, Self::Hint(_))
    }
}

/// The facts about a call that are built into a variant. The general variant has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Key {
    /// The optional inputs that are given, in the order of their names.
    pub overridden: Vec<String>,
    /// The names of dimensions that the arguments contradict.
    pub split: BTreeSet<String>,
    pub shapes: BTreeMap<String, Shape>,
    pub values: BTreeMap<String, (ScalarType, Shape, Vec<u8>)>,
    /// Whether the importer must not guess how states grow.
    pub is_cautious: bool,
}

impl Key {
    /// Adds what `guard` asks for, from arguments that must fit their parameters. The result is
    /// false if that was nothing new.
    pub fn answer(&mut self, guard: &Guard, arguments: &[(&Parameter, Given<'_>)]) -> Result<bool> {
        let before = (self.shapes.len(), self.values.len());
        let parameters: Vec<_> = arguments.iter().map(|(x, _)| x.splitting(&self.split)).collect();
        let arguments: Vec<_> = parameters.iter().zip(arguments.iter().map(|x| x.1)).collect();
        let sizes = fit(&firm_shapes(&arguments))?;
        for (Parameter { name, descriptor, .. }, given) in arguments {
            if guard.shapes {
                let dims = descriptor.iter().flat_map(|descriptor| descriptor.shape());
                let mut implied =
                    dims.map(|dim| dim.evaluate(&|symbol| sizes.get(symbol).copied()));
                let size =
                    |&own: &usize| implied.next().flatten().map_or(own, |size| size as usize);
                self.shapes.insert(name.clone(), given.dimensions().iter().map(size).collect());
            }
            if let (true, Given::Array(array)) = (guard.values.contains(name), given) {
                let value = (array.scalar_type(), array.shape(), array.to_bytes()?.into_owned());
                self.values.insert(name.clone(), value);
                self.shapes.insert(name.clone(), array.shape());
            }
        }
        Ok(before != (self.shapes.len(), self.values.len()))
    }

    pub fn specialization(
        &self,
        options: &CompileOptions,
        function: &Declaration,
    ) -> Result<Specialization> {
        let mut values = BTreeMap::new();
        for (name, (scalar_type, shape, bytes)) in self.values.clone() {
            values.insert(name, Constant::new(scalar_type, shape, bytes.into())?);
        }
        let growing = function.states.keys().filter(|_| !self.is_cautious).cloned().collect();
        Ok(Specialization {
            growing,
            dims: function.dims.clone(),
            split: &function.split | &self.split,
            shapes: options.shapes.clone().into_iter().chain(self.shapes.clone()).collect(),
            values,
            overridden: function.overridden.iter().chain(&self.overridden).cloned().collect(),
        })
    }
}

/// The arguments whose shapes are declared, and are given as more than a hint.
pub(crate) fn firm_shapes<'a>(arguments: &[(&'a Parameter, Given<'a>)]) -> Vec<Sized<'a>> {
    let firm = arguments.iter().filter(|(_, given)| !given.is_hint());
    let sized = firm.filter_map(|&(parameter, given)| {
        Some((&*parameter.name, parameter.descriptor.as_ref()?, given.dimensions()))
    });
    sized.collect()
}

/// The error for a guard that nothing given can answer.
pub(crate) fn unanswered(guard: &Guard) -> Error {
    let values: Vec<_> = guard.values.iter().map(|name| format!("`{name}`")).collect();
    let needed = match values.is_empty() {
        true => "the shapes of the inputs".into(),
        false => format!("the values of {} as inputs", values.join(", ")),
    };
    Error::Unsupported(format!("the model needs {needed} first: {}", guard.reason))
}

/// What importing gave for recent keys, the most recently used last.
#[derive(Default)]
pub(crate) struct VariantCache {
    variants: VecDeque<Arc<Variant>>,
    guards: VecDeque<(Key, Guard)>,
}

impl VariantCache {
    /// The cache of a model whose import asks for `guard` at once.
    pub fn of_guard(guard: Guard) -> Self {
        Self { variants: VecDeque::new(), guards: [(Key::default(), guard)].into() }
    }

    pub fn get(&mut self, key: &Key) -> Option<std::result::Result<Arc<Variant>, Guard>> {
        if let Some(variant) = touch(&mut self.variants, |variant| variant.key == *key) {
            return Some(Ok(variant.clone()));
        }
        touch(&mut self.guards, |(own, _)| own == key).map(|(_, guard)| Err(guard.clone()))
    }

    pub fn variants(&self) -> impl Iterator<Item = &Arc<Variant>> {
        self.variants.iter()
    }

    pub fn insert(&mut self, key: &Key, outcome: &std::result::Result<Arc<Variant>, Guard>) {
        match outcome {
            Ok(variant) => self.variants.push_back(variant.clone()),
            Err(guard) => self.guards.push_back((key.clone(), guard.clone())),
        }
        self.variants.drain(..self.variants.len().saturating_sub(MAX_VARIANTS));
        self.guards.drain(..self.guards.len().saturating_sub(MAX_GUARDS));
    }
}

/// Finds an entry, and moves it to the end.
fn touch<T>(entries: &mut VecDeque<T>, is_wanted: impl Fn(&T) -> bool) -> Option<&T> {
    let entry = entries.remove(entries.iter().position(is_wanted)?)?;
    entries.push_back(entry);
    entries.back()
}
