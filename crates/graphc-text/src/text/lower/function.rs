//! Functions: built as a graph of their own, or inlined where they are called.

use std::mem;

use graphc_ir::{Graph, Relation, Value, ensure, verify};
use graphc_tensor::{Dim, Symbol};
use rustc_hash::FxHashMap;

use super::Lowering;
use super::arguments::Arguments;
use super::control::refuse_condition;
use super::item::Item;
use super::scope::{Context, Scope, check_assignable};
use super::statement::{SIZE_BOUNDS, bounds_of, check_bounds};
use crate::text::error::{At, Fault, Result};
use crate::text::syntax::{Bounds, Declaration, Expression, ExpressionKind, Function, Name, Type};

/// The inputs that are states, by name.
type States<'a> = FxHashMap<&'a str, Value>;

impl<'a> Lowering<'a, '_> {
    /// The graph of a function whose parameters all have types.
    pub(super) fn graph(mut self, function: &'a Function) -> Result<Graph> {
        let states = self.declare_inputs(function)?;
        self.target = &function.name.text;
        let results = self.results(function)?;
        self.declare_outputs(function, &results, &states)?;
        let graph = self.b.finish();
        verify(&graph)?;
        Ok(graph)
    }

    fn declare_inputs(&mut self, function: &'a Function) -> Result<States<'a>> {
        let typed = || {
            let parameters = function.parameters.iter();
            parameters.filter_map(|x| Some((&x.declaration.name, x.declaration.ty.as_ref()?, x)))
        };
        for size in typed().flat_map(|(_, ty, _)| &ty.shape) {
            self.declare_dimensions(size, &function.bounds)?;
        }
        check_bounds(&function.bounds, |name| self.scope.has_size(name))?;
        let mut states = States::default();
        for (name, ty, parameter) in typed() {
            let value = self.input(name, ty).at(name.span)?;
            states.extend(parameter.is_state.then_some((&*name.text, value)));
        }
        Ok(states)
    }

    /// Makes a symbol of each new name in the size of an input.
    fn declare_dimensions(&mut self, size: &'a Expression, bounds: &[Bounds]) -> Result<()> {
        let parts = match &size.kind {
            ExpressionKind::Name(name) if self.is_new_size(name) => {
                let (least, most) = bounds_of(name, bounds, SIZE_BOUNDS)?;
                self.scope
                    .define(&name.text, Item::from(&Symbol::bounded(&name.text, least, most)));
                Vec::new()
            }
            ExpressionKind::Unary(_, operand) => vec![&**operand],
            ExpressionKind::Chain(first, links) => {
                [&**first].into_iter().chain(links.iter().map(|link| &link.operand)).collect()
            }
            ExpressionKind::Call(_, arguments) => arguments.iter().map(|x| &x.value).collect(),
            _ => Vec::new(),
        };
        parts.into_iter().try_for_each(|part| self.declare_dimensions(part, bounds))
    }

    fn input(&mut self, name: &'a Name, ty: &'a Type) -> Result<Value> {
        check_assignable(name)?;
        let mut descriptor = self.descriptor(ty)?;
        if let Some(layout) = &ty.layout {
            ensure!(layout.fits_rank(descriptor.rank()), "{layout} is no layout for {descriptor}");
            descriptor = descriptor.with_layout(layout.clone());
        }
        self.target = &name.text;
        self.locate(name.span);
        let value = self.b.input(&name.text, descriptor)?;
        self.scope.define(&name.text, value.into());
        Ok(value)
    }

    /// Runs the body. The results are what it returns, or else what their names then mean.
    fn results(&mut self, function: &'a Function) -> Result<Vec<Item>> {
        let (body, declarations) = (&function.body, &function.results);
        refuse_condition(body)?;
        self.run(&body.statements)?;
        let items = match &body.results {
            Some(returned) if returned.len() != declarations.len() => {
                let (declared, given) = (declarations.len(), returned.len());
                let message =
                    format!("the results are {declared} in number, and the values {given}");
                return Err(Fault::new(message).at(body.end));
            }
            Some(returned) => self.evaluate_all(returned, Context::Array)?,
            None => {
                let names = declarations.iter().map(|result| &result.declaration.name);
                names.map(|name| self.assigned(name)).collect::<Result<_>>()?
            }
        };
        let pairs = declarations.iter().map(|result| &result.declaration).zip(items);
        pairs.map(|(result, item)| self.declared(result, item).at(result.name.span)).collect()
    }

    fn assigned(&self, name: &Name) -> Result<Item> {
        let missing = || Fault::new(format!("the result {name} is never assigned")).at(name.span);
        self.scope.get(&name.text, Context::Array).ok_or_else(missing)
    }

    fn declare_outputs(
        &mut self,
        function: &'a Function,
        results: &[Item],
        states: &States,
    ) -> Result<()> {
        let mut waiting = states.clone();
        let mut state = |name: &Name| {
            waiting.remove(&*name.text);
            let not_one = || Fault::new(format!("{name} is not a `state` parameter")).at(name.span);
            states.get(&*name.text).copied().ok_or_else(not_one)
        };
        for (result, item) in function.results.iter().zip(results) {
            let name = &result.declaration.name;
            let value = item.to_array(&mut self.b).at(name.span)?;
            match &result.updates {
                Some(input) => self.b.update_as(state(input)?, value, Some(&name.text)),
                None => self.b.output(&name.text, value),
            }
            .at(name.span)?;
        }
        for (name, next) in mem::take(&mut self.scope.updates) {
            self.b.update(state(name)?, next).at(name.span)?;
        }
        let mut names = function.parameters.iter().map(|parameter| &parameter.declaration.name);
        match names.find(|name| waiting.contains_key(&*name.text)) {
            Some(name) => {
                Err(Fault::new(format!("the state {name} is never updated with `<-`"))
                    .at(name.span))
            }
            None => Ok(()),
        }
    }

    /// Builds the body of `function` here, on the arguments of a call.
    pub(super) fn inline(
        &mut self,
        function: &'a Function,
        position: usize,
        arguments: &mut Arguments<'a>,
    ) -> Result<Item> {
        let has_state = function.parameters.iter().any(|parameter| parameter.is_state);
        ensure!(!has_state, "{} has a state, so it can't be called", function.name);
        let names: Vec<_> = function.parameters.iter().map(|x| &*x.declaration.name.text).collect();
        let items = self.operands(arguments, &names, Context::Array)?;

        let caller = mem::replace(&mut self.scope, Scope::new(position));
        self.scope.is_inlined = true;
        let results = self.pass(function, items).and_then(|()| {
            let call = arguments.function;
            let note = || format!(", in the call of {call} in line {}", call.span.line);
            let is_outermost = !caller.is_inlined;
            self.results(function)
                .map_err(|why| if is_outermost { why.noting(&note()) } else { why })
        });
        self.scope = caller;
        Item::results(results?)
    }

    /// Gives the parameters their arguments, and the dimensions in their types the sizes.
    fn pass(&mut self, function: &'a Function, items: Vec<Item>) -> Result<()> {
        let mut typed = Vec::new();
        for (parameter, mut item) in function.parameters.iter().zip(items) {
            let Declaration { name, ty } = &parameter.declaration;
            if let Some(ty) = ty {
                let value = item.to_array_like(&mut self.b, ty.scalar_type)?;
                for (size, dim) in ty.shape.iter().zip(self.b.shape(value)) {
                    if let Some(name) = size.as_name().filter(|name| self.is_new_size(name)) {
                        self.pass_dimension(name, dim, &function.bounds)?;
                    }
                }
                let rank = ty.shape.len();
                let actual = self.b.descriptor(value);
                ensure!(actual.rank() == rank, "{name} must be of rank {rank}, and is {actual}");
                typed.push((name, ty, value));
                item = value.into();
            }
            self.scope.define(&name.text, item);
        }
        for (name, ty, value) in typed {
            let declared = self.descriptor(ty)?;
            self.conform(name, value, &declared, |_, _| true)?;
        }
        check_bounds(&function.bounds, |name| self.scope.has_size(name))
    }

    fn pass_dimension(&mut self, name: &'a Name, dim: Dim, bounds: &[Bounds]) -> Result<()> {
        if bounds.iter().any(|bounds| bounds.name.text == name.text) {
            let (least, most) = bounds_of(name, bounds, SIZE_BOUNDS)?;
            let why = format!("{name} must be from {least} to {most}, and is {dim}");
            self.b.require(least.into(), Relation::AtMost, dim.clone(), &why)?;
            self.b.require(dim.clone(), Relation::AtMost, most.into(), &why)?;
        }
        self.scope.define(&name.text, dim.into());
        Ok(())
    }
}
