//! Runs a syntax tree against a [`Builder`].

mod arguments;
mod control;
mod expression;
mod function;
mod index;
mod item;
mod library;
mod operators;
mod routine;
mod scope;
mod statement;
mod weights;

use std::path::Path;

use graphc_ir::{Builder, Module, ensure};
use rustc_hash::FxHashMap;

pub use self::control::INDEX_BOUNDS;
use self::item::Item;
pub use self::library::is_built_in;
use self::scope::Scope;
pub use self::statement::SIZE_BOUNDS;
use self::weights::Weights;
use super::MAX_NESTING;
use super::error::{At, Fault, Result};
use super::lexer::Span;
use super::syntax::{Declaration, Definition, Expression, Function};

pub fn lower(definitions: &[Definition], folder: &Path) -> Result<Module> {
    let weights = Weights::new(folder);
    let mut file =
        File { weights, constants: FxHashMap::default(), functions: FxHashMap::default() };
    let mut module = Module::default();
    for (position, definition) in definitions.iter().enumerate() {
        match definition {
            Definition::Constant(declaration, value) => {
                file.define_constant(declaration, value, position).at(declaration.name.span)?;
            }
            Definition::Function(function) => {
                file.define_function(function, position, &mut module).at(function.name.span)?;
            }
        }
    }
    ensure!(!module.functions.is_empty(), "there is no `fn` whose parameters all have types");
    Ok(module)
}

/// The definitions so far, each with its position: a definition sees only those before it.
struct File<'a> {
    weights: Weights<'a>,
    constants: FxHashMap<&'a str, (Item, usize)>,
    functions: FxHashMap<&'a str, (&'a Function, usize)>,
}

impl<'a> File<'a> {
    fn define_constant(
        &mut self,
        declaration: &'a Declaration,
        value: &'a Expression,
        position: usize,
    ) -> Result<()> {
        let name = &declaration.name;
        ensure!(!self.constants.contains_key(&*name.text), "{name} is defined twice");
        scope::check_assignable(name)?;
        let item = Lowering::new(self, position).constant(declaration, value).at(value.span)?;
        self.constants.insert(&name.text, (item, position));
        Ok(())
    }

    /// A function with an untyped parameter is only there to be called, and stays out of `module`.
    fn define_function(
        &mut self,
        function: &'a Function,
        position: usize,
        module: &mut Module,
    ) -> Result<()> {
        let name = &function.name;
        ensure!(!self.functions.contains_key(&*name.text), "{name} is defined twice");
        if function.parameters.iter().all(|parameter| parameter.declaration.ty.is_some()) {
            let graph = Lowering::new(self, position).graph(function)?;
            module.functions.push((name.text.clone(), graph));
        }
        self.functions.insert(&name.text, (function, position));
        Ok(())
    }
}

/// The work on one top-level definition.
struct Lowering<'a, 'f> {
    file: &'f File<'a>,
    b: Builder,
    scope: Scope<'a>,
    /// The name that the current statement assigns, for the origins of its nodes.
    target: &'a str,
    depth: usize,
}

impl<'a, 'f> Lowering<'a, 'f> {
    fn new(file: &'f File<'a>, position: usize) -> Self {
        Self { file, b: Builder::new(), scope: Scope::new(position), target: "", depth: 0 }
    }

    /// The value of a top-level assignment, which belongs to no graph.
    fn constant(mut self, declaration: &'a Declaration, value: &'a Expression) -> Result<Item> {
        let item = self.evaluate(value, scope::Context::Array)?;
        let item = self.declared(declaration, item)?;
        if let Item::Array(array) = item
            && let Some(constant) = self.b.known_constant(array)
        {
            return Ok(Item::Constant(constant.clone()));
        }
        ensure!(self.b.graph().node_count() == 0, "arrays can only be computed inside a function");
        Ok(item)
    }

    /// Says that the nodes that follow come from `span`.
    fn locate(&mut self, Span { line, column, .. }: Span) {
        self.b.set_origin(format!("`{}` at {line}:{column}", self.target));
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            let message = format!("with calls, the nesting is past the limit of {MAX_NESTING}");
            return Err(Fault::limit(message));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }
}
