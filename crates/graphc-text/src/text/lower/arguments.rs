//! Matches a call's arguments to parameters, and converts them.

use graphc_ir::{Builder, Combine, Padding, Value, ensure};
use graphc_tensor::{Dim, Number, ScalarType};

use super::Lowering;
use super::item::{Item, alike};
use super::scope::Context;
use crate::text::error::{At, Fault, Result};
use crate::text::syntax::{Argument, Expression, Name};

/// The arguments of one call, which its parameters take in their own order.
pub struct Arguments<'a> {
    pub function: &'a Name,
    positional: std::slice::Iter<'a, Argument>,
    keywords: Vec<(&'a Name, &'a Expression)>,
}

impl<'a> Arguments<'a> {
    pub fn new(function: &'a Name, arguments: &'a [Argument]) -> Self {
        let (positional, named) =
            arguments.split_at(arguments.partition_point(|argument| argument.keyword.is_none()));
        let keywords = named.iter().filter_map(|x| Some((x.keyword.as_ref()?, &x.value))).collect();
        Self { function, positional: positional.iter(), keywords }
    }

    /// The next argument by position, or else the one with this keyword.
    pub fn take(&mut self, parameter: &str) -> Option<&'a Expression> {
        self.positional.next().map(|argument| &argument.value).or_else(|| {
            let position = self.keywords.iter().position(|(name, _)| name.text == parameter)?;
            Some(self.keywords.remove(position).1)
        })
    }

    pub fn take_positional(&mut self) -> Vec<&'a Expression> {
        self.positional.by_ref().map(|argument| &argument.value).collect()
    }

    pub fn take_keywords(&mut self) -> Vec<(&'a Name, &'a Expression)> {
        std::mem::take(&mut self.keywords)
    }

    /// The error for a parameter that has neither an argument nor a default.
    pub fn missing(&self, parameter: &str) -> Fault {
        Fault::new(format!("{} needs the argument `{parameter}`", self.function))
    }

    /// Fails if an argument is left over after the `parameters` took theirs.
    pub fn finish(&mut self, parameters: &[&str]) -> Result<()> {
        let (problem, span) = match (self.positional.next(), self.keywords.first()) {
            (Some(extra), _) => ("one argument too many".into(), extra.value.span),
            (_, Some((name, _))) if parameters.contains(&&*name.text) => {
                (format!("{name} is given twice"), name.span)
            }
            (_, Some((name, _))) => (format!("there is no parameter {name}"), name.span),
            (None, None) => return Ok(()),
        };
        let (function, parameters) = (self.function, parameters.join(", "));
        Err(Fault::new(format!("{problem}: {function} takes ({parameters})")).at(span))
    }
}

/// The type of a built-in function's parameter.
pub trait Parameter: Sized {
    const CONTEXT: Context;

    fn convert(item: Item, b: &mut Builder) -> Result<Self>;

    /// The value of the parameter called `name`, if the call gives one.
    fn take<'a>(
        lowering: &mut Lowering<'a, '_>,
        arguments: &mut Arguments<'a>,
        name: &str,
    ) -> Result<Option<Self>> {
        let Some(expression) = arguments.take(name) else { return Ok(None) };
        let item = lowering.evaluate(expression, Self::CONTEXT)?;
        Self::convert(item, &mut lowering.b).at(expression.span).map(Some)
    }
}

/// All the remaining arguments that have no keyword.
pub struct Rest(pub Vec<Item>);

impl Rest {
    /// One array or more, where plain numbers take the type of the others.
    pub fn alike(&self, b: &mut Builder) -> Result<Vec<Value>> {
        ensure!(!self.0.is_empty(), "expected at least one array");
        alike(b, &self.0)
    }

    pub fn arrays(&self, b: &mut Builder) -> Result<Vec<Value>> {
        self.0.iter().map(|item| item.to_array(b)).collect()
    }
}

impl Parameter for Rest {
    const CONTEXT: Context = Context::Array;

    /// A list of arrays stands for its items, as in `concat([a, b])`.
    fn convert(item: Item, b: &mut Builder) -> Result<Self> {
        Ok(Self(match item {
            Item::List(list) if list.items.iter().any(|item| item.scalar_type(b).is_some()) => {
                list.items.clone()
            }
            item => vec![item],
        }))
    }

    fn take<'a>(
        lowering: &mut Lowering<'a, '_>,
        arguments: &mut Arguments<'a>,
        _name: &str,
    ) -> Result<Option<Self>> {
        let mut items = Vec::new();
        for expression in arguments.take_positional() {
            let item = lowering.evaluate(expression, Self::CONTEXT)?;
            items.extend(Self::convert(item, &mut lowering.b)?.0);
        }
        Ok(Some(Self(items)))
    }
}

/// A list, for which one item alone may stand.
impl<T: Parameter> Parameter for Vec<T> {
    const CONTEXT: Context = T::CONTEXT;

    fn convert(item: Item, b: &mut Builder) -> Result<Self> {
        match item {
            Item::List(list) => list.items.iter().map(|x| T::convert(x.clone(), b)).collect(),
            item => Ok(vec![T::convert(item, b)?]),
        }
    }
}

impl<T: Parameter> Parameter for Option<T> {
    const CONTEXT: Context = T::CONTEXT;

    fn convert(item: Item, b: &mut Builder) -> Result<Self> {
        T::convert(item, b).map(Some)
    }
}

impl<T: Parameter> Parameter for (T, T) {
    const CONTEXT: Context = T::CONTEXT;

    fn convert(item: Item, b: &mut Builder) -> Result<Self> {
        match &item {
            Item::List(list) if list.items.len() == 2 => {
                Ok((T::convert(list.items[0].clone(), b)?, T::convert(list.items[1].clone(), b)?))
            }
            _ => Err(item.is_not("a list of two")),
        }
    }
}

impl Parameter for Item {
    const CONTEXT: Context = Context::Array;

    fn convert(item: Item, _: &mut Builder) -> Result<Self> {
        Ok(item)
    }
}

impl Parameter for Value {
    const CONTEXT: Context = Context::Array;

    fn convert(item: Item, b: &mut Builder) -> Result<Self> {
        item.to_array(b)
    }
}

impl Parameter for Dim {
    const CONTEXT: Context = Context::Size;

    fn convert(item: Item, _: &mut Builder) -> Result<Self> {
        item.to_dim()
    }
}

/// `"same"`, or for each axis an amount for both sides or a pair of them.
impl Parameter for Padding {
    const CONTEXT: Context = Context::Size;

    fn convert(item: Item, b: &mut Builder) -> Result<Self> {
        if text(&item) == Some("same") {
            return Ok(Self::SameUpper);
        }
        let axes = Vec::<Item>::convert(item, b)?;
        let amounts = axes.into_iter().map(|axis| match axis.as_dim() {
            Some(both) => Ok((both.clone(), both)),
            None => Parameter::convert(axis, b),
        });
        amounts.collect::<Result<_>>().map(Self::Explicit)
    }
}

/// Parameters that are read straight from an item, each with what a message calls it.
macro_rules! plain_parameters {
    ($($ty:ty, $context:ident, $what:literal, |$item:ident| $read:expr;)*) => {$(
        impl Parameter for $ty {
            const CONTEXT: Context = Context::$context;

            fn convert(item: Item, _: &mut Builder) -> Result<Self> {
                let $item = &item;
                $read.ok_or_else(|| item.is_not($what))
            }
        }
    )*};
}

plain_parameters! {
    i64, Size, "a fixed whole number", |item| item.as_dim().and_then(|dim| dim.as_constant());
    usize, Size, "a fixed number from 0 up", |item| item.as_dim().and_then(|dim| dim.as_size());
    f64, Size, "a fixed number", |item| item.as_number().map(Number::to_f64);
    bool, Array, "`true` or `false`", |item| if let Item::Bool(x) = item { Some(*x) } else { None };
    String, Size, "a text in double quotes", |item| text(item).map(String::from);
    ScalarType, Word, "a scalar type such as f32", |item| text(item).and_then(Self::from_name);
    Combine, Word, "sum, product, min or max", |item| text(item).and_then(Self::from_name);
}

fn text(item: &Item) -> Option<&str> {
    if let Item::Text(text) = item { Some(text) } else { None }
}
