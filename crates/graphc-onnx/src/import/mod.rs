//! One import of a model: from its inputs, through its nodes, to its outputs.
//!
//! A node that needs a value which isn't known adds to the import's [`Guard`] and fails. The walk
//! goes on without that node's results, to learn what else is needed, and then returns the guard.

mod attributes;
mod known;
mod node;
mod scope;

use std::cell::{Cell, RefCell};

use graphc_ir::{
    Builder, Error, Guard, Imported, Module, Result, Specialization, Value, ensure,
    split_dimensions,
};
use graphc_tensor::{Dim, NDArrayDescriptor};
use rustc_hash::FxHashMap;

pub(crate) use node::{Item, Node};
use scope::{Frame, Scope};

use crate::{DeclaredValue, OnnxModel, expansion};

/// What all graphs of one import share.
struct Import<'a> {
    model: &'a OnnxModel,
    specialization: &'a Specialization,
    /// The names of the inputs whose values are not known.
    unknown_inputs: FxHashMap<Value, &'a str>,
    guard: RefCell<Guard>,
    /// Whether a size that follows from small inputs is asked for, instead of bound in mid-run.
    prefers_guards: bool,
    /// Whether an operand that shapes the graph has been left for the run to read.
    has_deferred: Cell<bool>,
    /// How many nodes and subgraphs have been visited, with repeats.
    visits: Cell<usize>,
}

/// Sizes that are bound in mid-run serve every call. A model that fails with them, since some node
/// needs numbers, gets guards for them instead if it can.
pub(crate) fn import(model: &OnnxModel, specialization: &Specialization) -> Result<Imported> {
    let new = |prefers_guards| Import {
        model,
        specialization,
        unknown_inputs: FxHashMap::default(),
        guard: RefCell::default(),
        prefers_guards,
        has_deferred: Cell::new(false),
        visits: Cell::new(0),
    };
    let mut import = new(false);
    match import.run() {
        Err(error) if import.has_deferred.get() => new(true).run().or(Err(error)),
        outcome => outcome,
    }
}

impl<'a> Import<'a> {
    fn run(&mut self) -> Result<Imported> {
        let mut b = Builder::importing();
        let outcome = self.declare_inputs(&mut b).and_then(|inputs| self.main(&mut b, inputs));
        if self.is_guarded() {
            return Ok(Imported::Guarded(self.guard.take()));
        }
        outcome.map(|()| Imported::Module(Module { functions: vec![("main".into(), b.finish())] }))
    }

    fn main(&self, b: &mut Builder, inputs: Vec<(&'a str, Value)>) -> Result<()> {
        let graph = &self.model.graph;
        let frame = Frame::outermost(&self.model.opsets);
        let mut scope = Scope::outermost(self, &frame);
        scope.define_initializers(b, graph)?;
        inputs.into_iter().for_each(|(name, value)| scope.define(b, name, value.into()));
        scope.run(b, &graph.node)?;
        for output in &self.model.signature().outputs {
            let origin = format!("the output `{}`", output.name);
            let value = scope.item(&output.name).and_then(|item| item.tensor());
            b.output(&output.name, value.map_err(|error| error.at(&origin))?)?;
        }
        Ok(())
    }

    /// Declares the inputs without a default, and then the overridden ones.
    fn declare_inputs(&mut self, b: &mut Builder) -> Result<Vec<(&'a str, Value)>> {
        let declared = &self.model.signature().inputs;
        let mut inputs: Vec<_> = declared.iter().filter(|input| !input.has_default).collect();
        for name in &self.specialization.overridden {
            let input = declared.iter().find(|input| input.has_default && input.name == *name);
            let unknown = || Error::invalid(format!("no input with a default is named `{name}`"));
            inputs.push(input.ok_or_else(unknown)?);
        }
        let declare = |input: &'a DeclaredValue| {
            let origin = format!("the input `{}`", input.name);
            b.set_origin(&*origin);
            let value = self.declare_input(b, input).map_err(|error| error.at(&origin))?;
            Ok((input.name.as_str(), value))
        };
        inputs.into_iter().map(declare).collect()
    }

    fn declare_input(&mut self, b: &mut Builder, input: &'a DeclaredValue) -> Result<Value> {
        let scalar_type = input.scalar_type.ok_or_else(|| Error::invalid("it has no type"))?;
        let descriptor = NDArrayDescriptor::new(scalar_type, self.input_shape(input)?);
        let value = b.input(&input.name, descriptor)?;
        let Some(constant) = self.specialization.values.get(&input.name) else {
            self.unknown_inputs.insert(value, &input.name);
            return Ok(value);
        };
        let given = constant.scalar_type();
        ensure!(given == scalar_type, "it is {scalar_type}, and was given {given}");
        b.constant(constant.clone())
    }

    fn input_shape(&self, input: &DeclaredValue) -> Result<Vec<Dim>> {
        let Specialization { dims, shapes, split, .. } = self.specialization;
        match (shapes.get(&input.name), &input.shape) {
            (Some(given), _) => Ok(given.dimensions().iter().map(Dim::from).collect()),
            (None, Some(declared)) => {
                let pin = |dim: &Dim| dim.substitute(&|symbol| dims.get(symbol.name()).cloned());
                let pinned: Vec<_> = declared.iter().map(pin).collect();
                Ok(split_dimensions(&input.name, &pinned, split))
            }
            (None, None) => {
                let reason = format!("the input `{}` has no declared rank", input.name);
                Err(self.ask(Guard { shapes: true, reason, ..Guard::default() }))
            }
        }
    }

    /// Counts a step of the walk, which loops that are unrolled make longer than the model.
    fn visit(&self) -> Result<()> {
        self.visits.update(|visits| visits + 1);
        expansion::check_count(self.visits.get())
    }

    /// Adds to the guard, and returns an error for the asking node to stop with.
    fn ask(&self, more: Guard) -> Error {
        let mut guard = self.guard.borrow_mut();
        guard.shapes |= more.shapes;
        guard.values.extend(more.values);
        if guard.reason.is_empty() {
            guard.reason.clone_from(&more.reason);
        }
        Error::unsupported(more.reason)
    }

    fn is_guarded(&self) -> bool {
        !self.guard.borrow().reason.is_empty()
    }
}
