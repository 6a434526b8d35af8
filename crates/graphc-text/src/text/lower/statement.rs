//! Runs statements, and checks declared types.

use graphc_ir::{Constant, MapFn, Relation, Requirement, Value, ensure};
use graphc_tensor::{Dim, MAX_ELEMENTS, NDArrayDescriptor, ScalarType, Symbol};

use super::Lowering;
use super::item::Item;
use super::scope::Context;
use crate::text::error::{At, Fault, Result};
use crate::text::syntax::{
    Bounds, Declaration, Expression, ExpressionKind, Name, Operator, Source, Statement,
    StatementKind, Type,
};

/// The bounds of a dimension for which no `where` clause gives others.
pub const SIZE_BOUNDS: (i64, i64) = (0, MAX_ELEMENTS);

impl<'a> Lowering<'a, '_> {
    pub(super) fn run(&mut self, statements: &'a [Statement]) -> Result<()> {
        let outer = self.target;
        for statement in statements {
            self.target = match &statement.kind {
                StatementKind::Assign(targets, _) if !targets.is_empty() => &targets[0].name.text,
                StatementKind::Update(name, _) | StatementKind::Bind(name, ..) => &name.text,
                _ => outer,
            };
            self.locate(statement.span);
            self.nested(|this| this.statement(statement)).at(statement.span)?;
        }
        self.target = outer;
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<()> {
        match &statement.kind {
            StatementKind::Assign(targets, source) => {
                let items = match source {
                    Source::Expression(expression) => self.unpacked(expression, targets.len())?,
                    Source::If(choice) => self.choice(choice, targets, statement.span)?,
                    Source::For(repetition) => self.repetition(repetition, statement.span)?,
                };
                self.assign(targets, items)
            }
            StatementKind::Update(state, next) => self.update(state, next),
            StatementKind::Bind(name, size, bounds) => self.bind(name, size, bounds),
            StatementKind::Require(condition, message) => {
                self.require(condition, message.as_deref()).at(condition.span)
            }
            StatementKind::Fail(message) => {
                self.b.fail(message);
                Ok(())
            }
        }
    }

    /// The items for `count` targets. Several take a list apart.
    fn unpacked(&mut self, expression: &'a Expression, count: usize) -> Result<Vec<Item>> {
        Ok(match self.evaluate(expression, Context::Array)? {
            Item::List(list) if count > 1 => list.items.clone(),
            item => vec![item],
        })
    }

    fn assign(&mut self, targets: &'a [Declaration], items: Vec<Item>) -> Result<()> {
        let (names, values) = (targets.len(), items.len());
        ensure!(names == values, "the names are {names} in number, and the values {values}");
        for (target, item) in targets.iter().zip(items) {
            let item = match self.declared(target, item)? {
                Item::Constant(constant) => self.b.constant(constant)?.into(),
                item => item,
            };
            if let (Item::Array(value), false) = (&item, self.scope.is_inlined) {
                self.b.name(*value, &target.name.text);
            }
            self.scope.assign(&target.name, item).at(target.name.span)?;
        }
        Ok(())
    }

    fn update(&mut self, state: &'a Name, next: &'a Expression) -> Result<()> {
        ensure!(!self.scope.is_in_block(), "a state can't be updated inside a branch or loop");
        ensure!(!self.scope.is_inlined, "a function that is called can't update a state");
        let item = self.evaluate(next, Context::Array)?;
        let now = self.scope.get(&state.text, Context::Array);
        let ty = now.and_then(|now| now.scalar_type(&self.b)).unwrap_or(item.default_type());
        let next = item.to_array_like(&mut self.b, ty).at(next.span)?;
        self.scope.updates.push((state, next));
        Ok(())
    }

    fn bind(&mut self, name: &'a Name, size: &'a Expression, bounds: &[Bounds]) -> Result<()> {
        check_bounds(bounds, |bounded| bounded == name.text)?;
        let size = self.array(size)?;
        ensure!(self.b.scalar_type(size).is_integer(), "{} is no size", self.b.descriptor(size));
        let size = self.b.reshape(size, &[])?;
        let size = self.b.cast(size, ScalarType::I64)?;
        let symbol = self.new_symbol(name, bounds, SIZE_BOUNDS)?;
        let dim = self.b.bind_symbol(size, symbol)?;
        self.scope.define(&name.text, dim.into());
        Ok(())
    }

    fn require(&mut self, condition: &'a Expression, message: Option<&str>) -> Result<()> {
        let malformed = || Fault::new("expected two sizes with ==, <=, <, >= or > between them");
        let ExpressionKind::Chain(first, links) = &condition.kind else { return Err(malformed()) };
        let (last, before) = links.split_last().ok_or_else(malformed)?;
        let left = self.chain(first, before, Context::Size)?.to_dim()?;
        let right = self.size(&last.operand)?;
        let (left, relation, right) = match last.operator {
            Operator::Map(MapFn::Eq) => (left, Relation::Equal, right),
            Operator::Map(MapFn::Le) => (left, Relation::AtMost, right),
            Operator::Map(MapFn::Lt) => (left + 1, Relation::AtMost, right),
            Operator::Swapped(MapFn::Le) => (right, Relation::AtMost, left),
            Operator::Swapped(MapFn::Lt) => (right + 1, Relation::AtMost, left),
            _ => return Err(malformed()),
        };
        let mut fact = Requirement { left, relation, right, message: "".into(), implied: false };
        let (line, column) = (condition.span.line, condition.span.column);
        let plain = || format!("{fact} is required at {line}:{column}");
        fact.message = message.map_or_else(plain, String::from).into();
        Ok(self.b.restore(fact)?)
    }

    /// A symbol for a dimension that is bound in mid-run.
    pub(super) fn new_symbol(
        &mut self,
        name: &Name,
        bounds: &[Bounds],
        default: (i64, i64),
    ) -> Result<Symbol> {
        Ok(self.b.fresh_symbol(&name.text, bounds_of(name, bounds, default)?))
    }

    pub(super) fn descriptor(&mut self, ty: &'a Type) -> Result<NDArrayDescriptor> {
        let shape = ty.shape.iter().map(|size| self.size(size)).collect::<Result<Vec<_>>>()?;
        Ok(NDArrayDescriptor::new(ty.scalar_type, shape))
    }

    /// `item`, as an array of the declared type if there is one.
    pub(super) fn declared(&mut self, declaration: &'a Declaration, item: Item) -> Result<Item> {
        let Some(ty) = &declaration.ty else { return Ok(item) };
        let declared = self.descriptor(ty)?;
        let value = match (item, declared.fixed_shape()) {
            (Item::Bytes(data), Some(shape)) => {
                self.b.constant(Constant::new(ty.scalar_type, shape, data)?)?
            }
            (item, _) => item.to_array_like(&mut self.b, ty.scalar_type)?,
        };
        // Plain sizes that differ are a slip. Longer expressions may be equal without a proof.
        let is_plain = |dim: &Dim| dim.as_constant().is_some() || dim.as_symbol().is_some();
        let may_agree = |a: &Dim, b: &Dim| a == b || !is_plain(a) || !is_plain(b);
        self.conform(&declaration.name, value, &declared, may_agree).at(ty.span)?;
        Ok(value.into())
    }

    /// Checks `value` against its declaration. Sizes that only `may_agree` are required to.
    pub(super) fn conform(
        &mut self,
        name: &Name,
        value: Value,
        declared: &NDArrayDescriptor,
        may_agree: impl Fn(&Dim, &Dim) -> bool,
    ) -> Result<()> {
        let actual = self.b.descriptor(value).clone();
        let message = || format!("{name} is declared as {declared}, and is {actual}");
        let kind = |x: &NDArrayDescriptor| (x.scalar_type(), x.rank());
        ensure!(kind(&actual) == kind(declared), "{}", message());
        for (a, b) in actual.shape().iter().zip(declared.shape()).filter(|(a, b)| a != b) {
            let may_hold = Requirement::verdict(a, Relation::Equal, b) != Some(false);
            ensure!(may_hold && may_agree(a, b), "{}", message());
            self.b.require(a.clone(), Relation::Equal, b.clone(), &message())?;
        }
        Ok(())
    }
}

/// What a `where` clause says of `name`, with `default` for what it leaves open.
pub fn bounds_of(name: &Name, bounds: &[Bounds], default: (i64, i64)) -> Result<(i64, i64)> {
    let own = || bounds.iter().filter(|bounds| bounds.name.text == name.text);
    let least = own().filter_map(|bounds| bounds.least).max().unwrap_or(default.0);
    let most = own().filter_map(|bounds| bounds.most).min().unwrap_or(default.1);
    if least > most {
        return Err(Fault::new(format!("{name} can't be from {least} to {most}")).at(name.span));
    }
    Ok((least, most))
}

/// Checks that a `where` clause is only about the dimensions that its statement introduces.
pub fn check_bounds(bounds: &[Bounds], is_introduced: impl Fn(&str) -> bool) -> Result<()> {
    match bounds.iter().find(|bounds| !is_introduced(&bounds.name.text)) {
        Some(Bounds { name, .. }) => {
            Err(Fault::new(format!("{name} is not a dimension that starts here")).at(name.span))
        }
        None => Ok(()),
    }
}
