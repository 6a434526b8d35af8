//! Operands that shape the graph, such as axes and sizes, and how they come to be known.
//!
//! Most are constants or follow from shapes. Any other size is bound to a symbol in mid-run. What
//! can't be a symbol, such as an axis, is asked for with a guard if it follows from small inputs.

use std::collections::BTreeSet;

use graphc_ir::{Builder, Error, Guard, MapFn, Op, Result, Value, ensure};
use graphc_tensor::{Dim, MAX_ELEMENTS, Number, ScalarType, Symbol};
use rustc_hash::FxHashSet;

use super::Node;

/// An array of more elements than this is data, and never the subject of a guard.
const SMALL: i64 = 64;

/// The most elements of an operand that is read during the import.
const MAX_LIST: usize = 1 << 16;

/// How many concatenations, one inside the other, are searched for known sizes.
const MAX_JOINS: usize = 32;

/// The bounds of a size, for [`Node::dims`].
const SIZE: (i64, i64) = (0, MAX_ELEMENTS);

/// What must be known for some values to be known.
#[derive(Default)]
struct Sources {
    inputs: BTreeSet<String>,
    /// Whether the size of an input's axis is among them.
    has_symbols: bool,
}

impl Node<'_> {
    /// The elements of `x`, which must be known during the import.
    pub fn numbers(&self, b: &Builder, x: Value) -> Result<Vec<Number>> {
        self.length(b, x)?;
        if let Some(constant) = b.known_constant(x) {
            return Ok(constant.numbers().collect());
        }
        let sizes = b
            .known_sizes(x)
            .and_then(|dims| dims.iter().map(|dim| dim.as_constant().map(Number::from)).collect());
        sizes.ok_or_else(|| self.demand(self.sources(b, vec![x], vec![]), "an operand's value"))
    }

    /// Like [`Node::numbers`], for integers.
    pub fn integers(&self, b: &Builder, x: Value) -> Result<Vec<i64>> {
        ensure!(!b.scalar_type(x).is_float(), "{} must hold integers", b.descriptor(x));
        Ok(self.numbers(b, x)?.into_iter().map(Number::to_i64).collect())
    }

    /// Like [`Node::numbers`], for one number.
    pub fn number(&self, b: &Builder, x: Value) -> Result<Number> {
        only(b, x, self.numbers(b, x)?)
    }

    /// Integers that were an attribute before the opset `moved`, and are an input since.
    pub fn integer_list(
        &self,
        b: &Builder,
        (name, position): (&str, usize),
        moved: i64,
    ) -> Result<Option<Vec<i64>>> {
        if self.opset < moved {
            return self.ints(name);
        }
        self.optional(position)?.map(|x| self.integers(b, x)).transpose()
    }

    /// A size that must be a number during the import.
    pub fn fixed(&self, b: &Builder, size: &Dim) -> Result<usize> {
        match size.as_constant() {
            Some(size) => size.try_into().map_err(|_| Error::invalid("a size is negative")),
            None => {
                let sources = self.sources(b, vec![], size.leaves());
                Err(self.demand(sources, &format!("the size {size}")))
            }
        }
    }

    /// The elements of the integer `x` as expressions. Any that is bound in mid-run is a size.
    pub fn sizes(&self, b: &mut Builder, x: Value) -> Result<Vec<Dim>> {
        self.dims(b, x, SIZE)
    }

    /// Like [`Node::sizes`], for one size.
    pub fn size(&self, b: &mut Builder, x: Value) -> Result<Dim> {
        let list = if b.descriptor(x).has_dynamic_shape() { b.reshape(x, &[])? } else { x };
        let sizes = self.sizes(b, list)?;
        only(b, x, sizes)
    }

    /// The elements of the integer `x` as expressions. Any that is bound in mid-run must lie
    /// within `bounds`.
    pub fn dims(&self, b: &mut Builder, x: Value, bounds: (i64, i64)) -> Result<Vec<Dim>> {
        ensure!(b.scalar_type(x).is_integer(), "{} must hold integers", b.descriptor(x));
        self.joined_dims(b, x, bounds, 0)
    }

    /// `joins` concatenations lie between `x` and the operand.
    fn joined_dims(
        &self,
        b: &mut Builder,
        x: Value,
        bounds: (i64, i64),
        joins: usize,
    ) -> Result<Vec<Dim>> {
        let length = self.length(b, x)?;
        if let Some(known) = b.known_sizes(x) {
            return Ok(known);
        }
        self.leave_to_the_run(b, x)?;
        // Exporters join known sizes with unknown ones, and the known must stay so.
        let producer = b.graph().producer(x).clone();
        let widens = producer.op == Op::Map(MapFn::Cast(ScalarType::I64))
            && b.scalar_type(producer.operands[0]) == ScalarType::I32;
        if (producer.op == Op::Concat(0) || widens) && length > 0 && joins < MAX_JOINS {
            let parts =
                producer.operands.iter().map(|&part| self.joined_dims(b, part, bounds, joins + 1));
            return Ok(parts.collect::<Result<Vec<_>>>()?.concat());
        }
        let flat = b.reshape(x, &[length.into()])?;
        let bind = |position: usize| {
            let element = b.slice(flat, 0, position, 1)?;
            b.bind(element, "size", bounds)
        };
        (0..length).map(bind).collect()
    }

    /// Notes that the graph will read `x`, which shapes it, in mid-run. An import that prefers
    /// guards asks instead for the shapes and the small inputs that `x` follows from.
    pub fn leave_to_the_run(&self, b: &Builder, x: Value) -> Result<()> {
        let import = self.scope.import;
        import.has_deferred.set(true);
        let sources = import.prefers_guards.then(|| self.sources(b, vec![x], vec![])).flatten();
        match sources.filter(|sources| sources.has_symbols || !sources.inputs.is_empty()) {
            Some(sources) => Err(self.demand(Some(sources), "an operand's value")),
            None => Ok(()),
        }
    }

    /// Asks for what `x` follows from, if that is shapes and small inputs alone.
    pub fn ask_for(&self, b: &Builder, x: Value, what: &str) -> Error {
        self.demand(self.sources(b, vec![x], vec![]), what)
    }

    /// Whether the import will end in a guard, so that errors don't matter.
    pub fn is_guarded(&self) -> bool {
        self.scope.import.is_guarded()
    }

    fn length(&self, b: &Builder, x: Value) -> Result<usize> {
        let length = self.fixed(b, &b.descriptor(x).count())?;
        if length > MAX_LIST {
            let message = format!("a list of {length} sizes is past the limit of {MAX_LIST}");
            return Err(Error::limit(message));
        }
        Ok(length)
    }

    fn demand(&self, sources: Option<Sources>, what: &str) -> Error {
        match sources.filter(|sources| sources.has_symbols || !sources.inputs.is_empty()) {
            Some(Sources { inputs, has_symbols }) => self.scope.import.ask(Guard {
                shapes: has_symbols,
                values: inputs,
                reason: format!("{} needs {what} at compile time", self.origin),
            }),
            None => Error::unsupported(format!(
                "{what} is needed at compile time, and is only known in mid-run"
            )),
        }
    }

    /// What these values and symbols follow from, unless that includes real data.
    fn sources(
        &self,
        b: &Builder,
        mut values: Vec<Value>,
        mut symbols: Vec<Symbol>,
    ) -> Option<Sources> {
        let (graph, mut sources) = (b.graph(), Sources::default());
        let (mut seen_values, mut seen_symbols) = (FxHashSet::default(), FxHashSet::default());
        loop {
            if let Some(symbol) = symbols.pop() {
                if !seen_symbols.insert(symbol.clone()) {
                    continue;
                }
                if let Some(definition) = symbol.definition() {
                    symbols.extend(definition.leaves());
                } else if b.is_input_symbol(&symbol) {
                    sources.has_symbols = true;
                } else {
                    let mut nodes = graph.nodes().rev().map(|(_, node)| node);
                    let binder = nodes.find(|node| node.op.bound_symbols().contains(&&symbol))?;
                    values.push(*binder.operands.first()?);
                }
                continue;
            }
            let Some(value) = values.pop() else { return Some(sources) };
            let node = graph.producer(value);
            if !seen_values.insert(value) || matches!(node.op, Op::Constant(_)) {
                continue;
            }
            let count = graph.descriptor(value).count();
            if count.bounds().0 > SMALL {
                return None;
            }
            match &node.op {
                Op::Input(_) => {
                    let name = self.scope.import.unknown_inputs.get(&value)?;
                    // The shapes come first, and show whether the input is small.
                    sources.inputs.extend(count.as_constant().map(|_| name.to_string()));
                }
                Op::If(_) => values.push(node.operands[0]),
                op if op.is_pure() => values.extend(&node.operands),
                _ => return None,
            }
            symbols.extend(node.op.symbolic_dims().iter().flat_map(Dim::leaves));
        }
    }
}

fn only<T>(b: &Builder, x: Value, mut elements: Vec<T>) -> Result<T> {
    let only = elements.pop().filter(|_| elements.is_empty());
    only.ok_or_else(|| Error::invalid(format!("{} must hold one element", b.descriptor(x))))
}
