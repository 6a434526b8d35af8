//! Evaluates expressions.

use std::f64::consts::PI;

use graphc_ir::Value;
use graphc_tensor::Dim;

use super::arguments::Arguments;
use super::item::Item;
use super::scope::{Context, literal};
use super::{Lowering, is_built_in, operators};
use crate::text::error::{At, Fault, Result};
use crate::text::syntax::{Argument, Expression, ExpressionKind, Link, Name};

impl<'a> Lowering<'a, '_> {
    pub(super) fn evaluate(
        &mut self,
        expression: &'a Expression,
        context: Context,
    ) -> Result<Item> {
        self.nested(|this| match &expression.kind {
            ExpressionKind::Number(number) => Ok(Item::Number(*number)),
            ExpressionKind::Text(text) => Ok(Item::Text(text.as_str().into())),
            ExpressionKind::Name(name) => this.meaning(name, context),
            ExpressionKind::List(items) => Item::list(this.evaluate_all(items, context)?),
            ExpressionKind::Unary(function, operand) => {
                let operand = this.evaluate(operand, context)?;
                this.locate(expression.span);
                operators::map(&mut this.b, *function, &[operand])
            }
            ExpressionKind::Chain(first, links) => this.chain(first, links, context),
            ExpressionKind::Call(function, arguments) => this.call(function, arguments, context),
            ExpressionKind::Index(array, subscripts) => this.index(array, subscripts, context),
        })
        .at(expression.span)
    }

    pub(super) fn evaluate_all(
        &mut self,
        expressions: &'a [Expression],
        context: Context,
    ) -> Result<Vec<Item>> {
        expressions.iter().map(|expression| self.evaluate(expression, context)).collect()
    }

    pub(super) fn array(&mut self, expression: &'a Expression) -> Result<Value> {
        self.evaluate(expression, Context::Array)?.to_array(&mut self.b).at(expression.span)
    }

    pub(super) fn size(&mut self, expression: &'a Expression) -> Result<Dim> {
        self.evaluate(expression, Context::Size)?.to_dim().at(expression.span)
    }

    fn meaning(&self, name: &Name, context: Context) -> Result<Item> {
        let local = || self.scope.get(&name.text, context);
        let found = match context {
            Context::Word => Some(Item::Text(name.text.as_str().into())),
            Context::Size if self.scope.has_size(&name.text) => local(),
            _ => literal(name).or_else(local),
        };
        found
            .or_else(|| self.top_level(name).cloned())
            .or_else(|| (name.text == "pi").then(|| Item::Number(PI.into())))
            .ok_or_else(|| Fault::new(format!("{name} is not defined")))
    }

    fn top_level(&self, name: &Name) -> Option<&Item> {
        let (item, position) = self.file.constants.get(&*name.text)?;
        (*position < self.scope.position).then_some(item)
    }

    /// Whether `name` means nothing yet where a size is expected.
    pub(super) fn is_new_size(&self, name: &Name) -> bool {
        !self.scope.has_size(&name.text) && self.top_level(name).and_then(Item::as_dim).is_none()
    }

    pub(super) fn chain(
        &mut self,
        first: &'a Expression,
        links: &'a [Link],
        context: Context,
    ) -> Result<Item> {
        let mut left = self.evaluate(first, context)?;
        for link in links {
            let right = self.evaluate(&link.operand, context)?;
            self.locate(link.span);
            left = operators::binary(&mut self.b, link.operator, left, right).at(link.span)?;
        }
        Ok(left)
    }

    /// The file's functions hide built-in ones, so that a new built-in breaks no old file.
    fn call(
        &mut self,
        name: &'a Name,
        arguments: &'a [Argument],
        context: Context,
    ) -> Result<Item> {
        let mut arguments = Arguments::new(name, arguments);
        let own = self.file.functions.get(&*name.text).filter(|(function, position)| {
            let is_hidden = function.name.is_quoted && !name.is_quoted && is_built_in(&name.text);
            *position < self.scope.position && !is_hidden
        });
        match own {
            Some(&(function, position)) => self.inline(function, position, &mut arguments),
            None => self.built_in(&mut arguments, context),
        }
    }
}
