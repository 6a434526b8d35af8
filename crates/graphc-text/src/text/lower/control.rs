//! Branches and loops.

use std::mem;

use graphc_ir::{Body, Error, Join, Value, ensure};
use graphc_tensor::{NDArrayDescriptor, ScalarType};

use super::Lowering;
use super::item::Item;
use super::scope::Context;
use super::statement::{SIZE_BOUNDS, check_bounds};
use crate::text::error::{At, Fault, Result};
use crate::text::lexer::Span;
use crate::text::syntax::{Block, Bounds, Choice, Declaration, Repetition, StatementKind};

/// The bounds of a loop's index for which no `where` clause gives others.
pub const INDEX_BOUNDS: (i64, i64) = (0, i64::MAX - 1);

impl<'a> Lowering<'a, '_> {
    pub(super) fn choice(
        &mut self,
        choice: &'a Choice,
        targets: &'a [Declaration],
        span: Span,
    ) -> Result<Vec<Item>> {
        let condition = self.array(&choice.condition)?;
        let types: Vec<_> = targets.iter().map(|x| Some(x.ty.as_ref()?.scalar_type)).collect();
        let [yes, no] = &choice.branches;
        let branches = match (bare_failure(yes), bare_failure(no)) {
            (Some(error), None) => {
                let no = self.branch(no, &types)?;
                [self.b.failing_branch(&no, &error)?, no]
            }
            (_, failure) => {
                let yes = self.branch(yes, &types)?;
                let types: Vec<_> = yes.results().iter().map(|x| Some(x.scalar_type())).collect();
                let no = match failure {
                    Some(error) => self.b.failing_branch(&yes, &error)?,
                    None => self.branch(no, &types)?,
                };
                [yes, no]
            }
        };
        let joins = self.named_joins(targets, &choice.bounds)?;
        self.locate(span);
        Ok(self.b.branch_naming(condition, branches, joins)?.into_iter().map(Item::from).collect())
    }

    fn branch(&mut self, block: &'a Block, types: &[Option<ScalarType>]) -> Result<Body> {
        refuse_condition(block)?;
        self.body(false, |this| this.block(block, types))
    }

    /// A new name in the type of a target stands for the size that the branch taken gives.
    fn named_joins(&mut self, targets: &'a [Declaration], bounds: &[Bounds]) -> Result<Vec<Join>> {
        let (mut joins, mut names) = (Vec::new(), Vec::new());
        for (output, target) in targets.iter().enumerate() {
            for (axis, size) in target.ty.iter().flat_map(|ty| &ty.shape).enumerate() {
                if let Some(name) = size.as_name().filter(|name| self.is_new_size(name)) {
                    let symbol = self.new_symbol(name, bounds, SIZE_BOUNDS)?;
                    self.scope.define(&name.text, Item::from(&symbol));
                    joins.push(Join { output, axis, symbol });
                    names.push(&*name.text);
                }
            }
        }
        check_bounds(bounds, |name| names.contains(&name))?;
        Ok(joins)
    }

    pub(super) fn repetition(&mut self, source: &'a Repetition, span: Span) -> Result<Vec<Item>> {
        let Repetition { index, range: [start, stop], carried, body, count, bounds } = source;
        check_bounds(bounds, |name| name == index.text || count.iter().any(|x| name == x.text))?;
        let start = self.size(start)?;
        let limit = self.size(stop)? - &start;
        let (initial, descriptors) = self.initial_values(source)?;
        let counter = self.new_symbol(index, bounds, INDEX_BOUNDS)?;
        let built = self.body(true, |this| {
            this.scope.define(&index.text, (start + &counter).into());
            let types: Vec<_> = descriptors.iter().map(|x| Some(x.scalar_type())).collect();
            for ((declaration, _), descriptor) in carried.iter().zip(descriptors) {
                let value = this.b.input("", descriptor)?;
                this.scope.define(&declaration.name.text, value.into());
            }
            let mut results = this.block(body, &types)?;
            check_carried(carried.len(), results.len()).at(body.end)?;
            results.extend(body.condition.as_ref().map(|go_on| this.array(go_on)).transpose()?);
            Ok(results)
        })?;
        let exit = match (count, &body.condition) {
            (Some(name), Some(_)) => Some(self.new_symbol(name, bounds, SIZE_BOUNDS)?),
            (None, Some(_)) => Some(self.b.fresh_symbol("steps", (0, limit.bounds().1.max(1)))),
            (_, None) => None,
        };
        if let Some(name) = count {
            self.scope.define(&name.text, exit.as_ref().map_or(limit.clone().into(), Item::from));
        }
        self.locate(span);
        let results = self.b.repeat(built, &initial, (counter, limit), exit)?;
        Ok(results.into_iter().map(Item::from).collect())
    }

    /// The first value of each carried name, and the type that the body sees it with.
    fn initial_values(
        &mut self,
        source: &'a Repetition,
    ) -> Result<(Vec<Value>, Vec<NDArrayDescriptor>)> {
        let (mut values, mut descriptors) = (Vec::new(), Vec::new());
        for (declaration, first) in &source.carried {
            let item = self.evaluate(first, Context::Array)?;
            let declared = declaration.ty.as_ref().map(|ty| self.descriptor(ty)).transpose()?;
            let ty = declared.as_ref().map_or(item.default_type(), NDArrayDescriptor::scalar_type);
            let value = item.to_array_like(&mut self.b, ty).at(first.span)?;
            let own = NDArrayDescriptor::new(self.b.scalar_type(value), self.b.shape(value));
            values.push(value);
            descriptors.push(declared.unwrap_or(own));
        }
        Ok((values, descriptors))
    }

    /// Runs a block and returns what it yields. Plain numbers take the `types`, by position.
    fn block(&mut self, block: &'a Block, types: &[Option<ScalarType>]) -> Result<Vec<Value>> {
        self.run(&block.statements)?;
        let mut results = Vec::new();
        for (position, result) in block.results.iter().flatten().enumerate() {
            let item = self.evaluate(result, Context::Array)?;
            let ty = types.get(position).copied().flatten().unwrap_or(item.default_type());
            results.push(item.to_array_like(&mut self.b, ty).at(result.span)?);
        }
        Ok(results)
    }

    fn body(
        &mut self,
        is_loop: bool,
        build: impl FnOnce(&mut Self) -> Result<Vec<Value>>,
    ) -> Result<Body> {
        self.scope.open(is_loop);
        // The builder lends itself to the closure, which puts it back in `self` for `build`.
        let mut outer = mem::take(&mut self.b);
        let body = outer.body(|b| {
            mem::swap(&mut self.b, b);
            let results = build(self);
            mem::swap(&mut self.b, b);
            results
        });
        self.b = outer;
        self.scope.close(is_loop);
        body
    }
}

/// The error of a branch that is one `fail` and nothing more.
fn bare_failure(block: &Block) -> Option<Error> {
    match (&block.statements[..], &block.results, &block.condition) {
        ([only], None, None) => match &only.kind {
            StatementKind::Fail(message) => Some(Error::invalid(message)),
            _ => None,
        },
        _ => None,
    }
}

fn check_carried(carried: usize, yielded: usize) -> Result<()> {
    ensure!(yielded >= carried, "the loop must yield the next value of each name that it carries");
    Ok(())
}

pub fn refuse_condition(block: &Block) -> Result<()> {
    match &block.condition {
        Some(condition) => Err(Fault::new("only a loop can have a `while`").at(condition.span)),
        None => Ok(()),
    }
}
