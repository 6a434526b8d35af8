//! What an operator's function sees of its operation.

use std::cell::Cell;

use graphc_ir::{
    Builder, Constant, Error, MAX_FOLDED_ELEMENTS, MapFn, RandomStream, Result, Value, ensure,
};
use graphc_tensor::{Dim, MAX_ELEMENTS, Number, ScalarType};

use super::scope::{Item, Operand, Scope, State};
use crate::data_type::DataType;
use crate::proto::{Operation, TensorType};
use crate::registry::Operator;

/// One operation, with its parameters looked up. One that the operator's function never reads is
/// an error, so that nothing in a model is ignored.
///
/// A parameter is read as the type that its use asks for: see [`Element`].
pub(crate) struct Node<'a> {
    scope: &'a Scope<'a>,
    operation: &'a Operation,
    operator: &'a Operator,
    parameters: Vec<Parameter<'a>>,
    has_inlined: Cell<bool>,
}

struct Parameter<'a> {
    name: &'a str,
    /// Several for a tuple.
    arguments: Vec<Argument<'a>>,
    is_read: Cell<bool>,
}

/// An operand as the operator's function gets it.
pub(crate) struct Argument<'a> {
    operand: Operand<'a>,
    constant: Option<Constant>,
}

/// What a parameter can be read as.
pub(crate) trait Element: Sized {
    /// The plural, for messages.
    const KIND: &str;

    fn all_of(argument: &Argument) -> Option<Vec<Self>>;
}

impl<'a> Node<'a> {
    pub(super) fn new(
        b: &mut Builder,
        scope: &'a Scope<'a>,
        operation: &'a Operation,
        operator: &'a Operator,
    ) -> Result<Self> {
        let mut argument = |source| {
            let mut operand = scope.operand(b, source)?;
            let Item::Tensor(value) = operand.item else {
                return Ok(Argument { operand, constant: None });
            };
            if operator.widens {
                operand.item = Item::Tensor(b.widen(value)?);
            }
            Ok(Argument { operand, constant: b.known_constant(value).cloned() })
        };
        let parameter = |(name, sources): (_, Vec<_>)| {
            let arguments = sources.into_iter().map(&mut argument).collect::<Result<_>>()?;
            Ok(Parameter { name, arguments, is_read: Cell::new(false) })
        };
        let parameters = operation.parameters().map(parameter).collect::<Result<_>>()?;
        Ok(Self { scope, operation, operator, parameters, has_inlined: Cell::new(false) })
    }

    /// The elements of a parameter that may be left out.
    pub fn optional_list<T: Element>(&self, name: &str) -> Result<Option<Vec<T>>> {
        let Some(parameter) = self.parameter(name) else { return Ok(None) };
        parameter.is_read.set(true);
        let parts = parameter.arguments.iter().map(T::all_of).collect::<Option<Vec<_>>>();
        let parts =
            parts.ok_or_else(|| Error::invalid(format!("`{name}` must hold {}", T::KIND)))?;
        Ok(Some(parts.into_iter().flatten().collect()))
    }

    pub fn list<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        self.optional_list(name)?.ok_or_else(|| missing(name))
    }

    /// A list of this length, whose entries are all `default` if it is left out.
    pub fn each<T: Element + Clone>(
        &self,
        name: &str,
        length: usize,
        default: T,
    ) -> Result<Vec<T>> {
        of_length(name, self.optional_list(name)?.unwrap_or(vec![default; length]), length)
    }

    /// The one element of a parameter that may be left out.
    pub fn optional<T: Element>(&self, name: &str) -> Result<Option<T>> {
        let list = self.optional_list(name)?.map(|list| of_length(name, list, 1)).transpose()?;
        Ok(list.and_then(|mut list| list.pop()))
    }

    pub fn get<T: Element>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| missing(name))
    }

    pub fn or<T: Element>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// The tensor `x`, which most operators have.
    pub fn x(&self) -> Result<Value> {
        self.get("x")
    }

    /// A function of each element of `x`, and of `y` if it takes two operands.
    pub fn map(&self, b: &mut Builder, function: MapFn) -> Result<Value> {
        let operands = ["x", "y"][..function.arity()].iter().map(|name| self.get(name));
        b.map(function, &operands.collect::<Result<Vec<_>>>()?)
    }

    /// The position of the axis of `x` that the parameter `axis` names.
    pub fn axis(&self, b: &Builder, x: Value, default: i64) -> Result<usize> {
        b.axis(x, self.or("axis", default)?)
    }

    /// The different axes of `x` that the parameter `axes` names, in rising order, or else all.
    pub fn axes(&self, b: &Builder, x: Value) -> Result<Vec<usize>> {
        let listed = self.optional_list("axes")?.unwrap_or_else(|| (0..b.rank(x) as i64).collect());
        let mut axes = listed.iter().map(|&axis| b.axis(x, axis)).collect::<Result<Vec<_>>>()?;
        axes.sort_unstable();
        ensure!(axes.is_sorted_by(|a, b| a < b), "the axes {listed:?} repeat");
        Ok(axes)
    }

    /// The meaning of the word that a parameter holds. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let listed = || self.operator.parameters.values_of(name).unwrap_or_default();
        let is_chosen = |word: &str| choices.iter().any(|(own, _)| *own == word);
        debug_assert!(listed().into_iter().all(is_chosen), "the row has more words for `{name}`");
        let word = self.or(name, choices[0].0.to_owned())?;
        let chosen = choices.iter().find(|(own, _)| own.eq_ignore_ascii_case(&word));
        let unknown = || Error::unsupported(format!("`{name}` can't be `{word}`"));
        chosen.map(|&(_, meaning)| meaning).ok_or_else(unknown)
    }

    /// The type that a parameter names.
    pub fn scalar_type(&self, name: &str, default: ScalarType) -> Result<ScalarType> {
        let word = self.optional::<String>(name)?.map(|word| word.to_ascii_lowercase());
        word.map_or(Ok(default), |word| Ok(DataType::named(&word)?.scalar_type))
    }

    /// The elements of a tensor of integers as expressions. Any that is bound in mid-run is a size.
    pub fn sizes(&self, b: &mut Builder, name: &str) -> Result<Vec<Dim>> {
        self.dims(b, name, 0)
    }

    /// Like [`Node::sizes`], for one size.
    pub fn size(&self, b: &mut Builder, name: &str) -> Result<Dim> {
        Ok(of_length(name, self.sizes(b, name)?, 1)?.remove(0))
    }

    /// Like [`Node::sizes`], for this many positions, which may be negative.
    pub fn positions(&self, b: &mut Builder, name: &str, length: usize) -> Result<Vec<Dim>> {
        of_length(name, self.dims(b, name, -MAX_ELEMENTS - 1)?, length)
    }

    pub fn has(&self, name: &str) -> bool {
        self.parameter(name).is_some()
    }

    /// The number in the name of the function's opset.
    pub fn opset(&self) -> u32 {
        self.scope.import.opset
    }

    pub fn output_count(&self) -> usize {
        self.operation.outputs.len()
    }

    /// The size that the model's writer saw along an axis of a parameter, unless it was flexible.
    pub fn declared_size(&self, name: &str, axis: usize) -> Option<usize> {
        size_of(self.parameter(name)?.arguments.first()?.operand.declared?, axis)
    }

    /// Like [`Node::declared_size`], for the first result.
    pub fn declared_result_size(&self, axis: usize) -> Option<usize> {
        size_of(self.operation.outputs.first()?.r#type.content()?, axis)
    }

    /// Whether the model's writer says that the first result holds integers.
    pub fn declares_integers(&self) -> bool {
        let tensor = self.operation.outputs.first().and_then(|output| output.r#type.content());
        let ty = tensor.and_then(|tensor| DataType::numbered(tensor.data_type).ok());
        ty.is_some_and(|ty| ty.scalar_type.is_integer())
    }

    /// Adds the operations of one of the operation's two blocks, and returns its outputs. A loop
    /// says which iteration this is.
    pub fn inline(
        &self,
        b: &mut Builder,
        which: usize,
        given: &[Value],
        iteration: Option<&Dim>,
    ) -> Result<Vec<Value>> {
        let blocks = &self.operation.blocks;
        ensure!(blocks.len() == 2, "it must have 2 blocks, and has {}", blocks.len());
        self.has_inlined.set(true);
        let stream = self.random_stream().child(which).in_iteration(iteration);
        let results = self.scope.inline(b, &blocks[which], given, stream);
        b.set_origin(self.operation.origin());
        results
    }

    /// What the operation draws from, if it has no seed.
    pub fn random_stream(&self) -> RandomStream {
        self.scope.random_stream()
    }

    pub(super) fn check_all_read(&self) -> Result<()> {
        ensure!(self.operation.blocks.is_empty() || self.has_inlined.get(), "it takes no block");
        match self.parameters.iter().find(|parameter| !parameter.is_read.get()) {
            Some(Parameter { name, .. }) => {
                Err(Error::unsupported(format!("`{name}` is not supported with these operands")))
            }
            None => Ok(()),
        }
    }

    fn parameter(&self, name: &str) -> Option<&Parameter<'a>> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    /// Like [`Node::sizes`], where an element that is bound in mid-run may be as low as `least`.
    pub fn dims(&self, b: &mut Builder, name: &str, least: i64) -> Result<Vec<Dim>> {
        let x = self.get(name)?;
        let length = b.descriptor(x).count().as_size().filter(|&n| n <= MAX_FOLDED_ELEMENTS);
        let Some(length) = length.filter(|_| b.scalar_type(x).is_integer()) else {
            let cause = format!("`{name}` is {}, and no short list of sizes", b.descriptor(x));
            return Err(Error::unsupported(cause));
        };
        let flat = b.reshape(x, &[length.into()])?;
        // One by one, since known sizes may be joined with unknown ones, and must stay known.
        let dim = |position: usize| {
            let element = b.slice(flat, 0, position, 1)?;
            let known = b.known_sizes(element).and_then(|mut known| known.pop());
            known.map_or_else(|| b.bind(element, "size", (least, MAX_ELEMENTS)), Ok)
        };
        (0..length).map(dim).collect()
    }
}

fn size_of(declared: &TensorType, axis: usize) -> Option<usize> {
    declared.sizes()?.get(axis)?.filter(|&size| size > 0)
}

fn missing(name: &str) -> Error {
    Error::invalid(format!("the parameter `{name}` is missing"))
}

fn of_length<T>(name: &str, list: Vec<T>, length: usize) -> Result<Vec<T>> {
    ensure!(list.len() == length, "`{name}` has {} entries, and must have {length}", list.len());
    Ok(list)
}

impl Argument<'_> {
    fn numbers<T>(&self, convert: impl Fn(Number) -> Option<T>) -> Option<Vec<T>> {
        let is_short = |constant: &&Constant| constant.shape().count() <= MAX_FOLDED_ELEMENTS;
        self.constant.as_ref().filter(is_short)?.numbers().map(convert).collect()
    }

    fn integers_from<T: TryFrom<i128>>(&self, least: i128) -> Option<Vec<T>> {
        self.numbers(|number| match number {
            Number::Int(x) if (least..=MAX_ELEMENTS.into()).contains(&x) => x.try_into().ok(),
            _ => None,
        })
    }
}

macro_rules! elements {
    ($($ty:ty, $kind:literal: |$argument:ident| $all:expr;)*) => {$(
        impl Element for $ty {
            const KIND: &str = $kind;

            fn all_of($argument: &Argument) -> Option<Vec<Self>> {
                $all
            }
        }
    )*};
}

elements! {
    i64, "constant integers": |x| x.integers_from(i32::MIN.into());
    usize, "constant integers of at least 1": |x| x.integers_from(1);
    f64, "constant numbers": |x| x.numbers(|number| Some(number.to_f64()));
    bool, "constant truth values": |x| x.numbers(|number| Some(number.to_i64() != 0));
    Constant, "constants": |x| Some(vec![x.constant.clone()?]);
    Value, "tensors": |x| match x.operand.item {
        Item::Tensor(value) => Some(vec![value]),
        _ => None,
    };
    String, "strings": |x| match x.operand.item {
        Item::Text(text) => Some(vec![text.into()]),
        _ => None,
    };
    State, "states": |x| match &x.operand.item {
        Item::State(state) => Some(vec![state.clone()]),
        _ => None,
    };
}
