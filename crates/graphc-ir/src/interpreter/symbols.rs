//! The values of symbols in a run, and the requirements on them.

use std::cell::RefCell;

use graphc_tensor::{Dim, NDArrayDescriptor, Symbol};
use rustc_hash::FxHashMap;

use super::array::{Target, shape};
use crate::{Constant, Error, Graph, Relation, Requirement, Result, ensure};

#[derive(Default)]
pub(super) struct Symbols {
    values: FxHashMap<Symbol, i64>,
    /// The named sizes that have been evaluated since a symbol last changed its value.
    named: RefCell<FxHashMap<Symbol, i64>>,
}

impl Symbols {
    /// Binds each symbol that is a whole dimension of an input, and checks every input.
    pub fn of_inputs(graph: &Graph, arguments: &[Constant]) -> Result<Self> {
        let mut symbols = Self::default();
        let pairs = || {
            let inputs = graph.inputs().iter().zip(arguments);
            inputs.map(|(input, given)| (&input.name, graph.descriptor(input.value), given))
        };
        for (name, declared, given) in pairs() {
            let alike = declared.scalar_type() == given.scalar_type()
                && declared.rank() == given.shape().rank();
            ensure!(alike, "`{name}` must be {declared}, and is {}", given.descriptor());
            for (dim, &size) in declared.shape().iter().zip(shape(given)) {
                if let Some(symbol) = dim.as_symbol().filter(|symbol| !symbols.has(symbol)) {
                    let size = size.try_into().unwrap_or(i64::MAX);
                    symbols.bind(symbol, size).map_err(|error| error.at(&format!("`{name}`")))?;
                }
            }
        }
        for (name, declared, given) in pairs() {
            for (dim, &size) in declared.shape().iter().zip(shape(given)) {
                let (needed, given) = (symbols.value(dim)?, given.descriptor());
                let why = || match dim.as_constant() {
                    Some(_) => String::new(),
                    None => format!(" with {dim} = {needed}"),
                };
                let agrees = usize::try_from(needed) == Ok(size);
                ensure!(agrees, "`{name}` must be {declared}{}, and is {given}", why());
            }
        }
        Ok(symbols)
    }

    pub fn bind(&mut self, symbol: &Symbol, value: i64) -> Result<()> {
        let (least, most) = symbol.bounds();
        let (name, fits) = (symbol.name(), (least..=most).contains(&value));
        ensure!(fits, "`{name}` must be from {least} to {most}, and is {value}");
        self.forget(symbol);
        self.values.insert(symbol.clone(), value);
        Ok(())
    }

    pub fn forget(&mut self, symbol: &Symbol) {
        if self.values.remove(symbol).is_some() {
            self.named.get_mut().clear();
        }
    }

    pub fn value(&self, dim: &Dim) -> Result<i64> {
        self.evaluate(dim).ok_or_else(|| match self.missing(dim) {
            Some(symbol) => Error::invalid(format!("no input has the dimension {symbol}")),
            None => Error::limit(format!("{dim} is past the limit of 64 bits")),
        })
    }

    pub fn size(&self, dim: &Dim) -> Result<usize> {
        let value = self.value(dim)?;
        value.try_into().map_err(|_| Error::invalid(format!("the size {dim} is {value}")))
    }

    pub fn target(&self, descriptor: &NDArrayDescriptor) -> Result<Target> {
        let shape = descriptor.shape().iter().map(|dim| self.size(dim));
        Target::new(descriptor.scalar_type(), shape.collect::<Result<_>>()?)
    }

    fn evaluate(&self, dim: &Dim) -> Option<i64> {
        let value_of = |symbol: &Symbol| self.values.get(symbol).copied();
        dim.evaluate_remembering(&value_of, &mut self.named.borrow_mut())
    }

    fn has(&self, symbol: &Symbol) -> bool {
        self.values.contains_key(symbol)
    }

    fn missing(&self, dim: &Dim) -> Option<Symbol> {
        let symbols = self.evaluate(dim).map_or_else(|| dim.symbols(), |_| Vec::new());
        symbols.into_iter().find(|symbol| !self.has(symbol))
    }
}

/// The requirements of one graph that can't be checked yet, each under a symbol that it waits for.
#[derive(Default)]
pub(super) struct Checks<'g>(FxHashMap<Symbol, Vec<&'g Requirement>>);

impl<'g> Checks<'g> {
    /// Checks the requirements whose symbols have values, and keeps the others.
    pub fn start(requirements: &'g [Requirement], symbols: &Symbols) -> Result<Self> {
        let mut checks = Self::default();
        requirements.iter().try_for_each(|requirement| checks.check(requirement, symbols))?;
        Ok(checks)
    }

    /// Goes on with the requirements that waited for `symbol`.
    pub fn resume(&mut self, symbol: &Symbol, symbols: &Symbols) -> Result<()> {
        let waiting = self.0.remove(symbol).unwrap_or_default();
        waiting.into_iter().try_for_each(|requirement| self.check(requirement, symbols))
    }

    fn check(&mut self, requirement: &'g Requirement, symbols: &Symbols) -> Result<()> {
        let Requirement { left, relation, right, message, .. } = requirement;
        if let Some(symbol) = symbols.missing(left).or_else(|| symbols.missing(right)) {
            self.0.entry(symbol).or_default().push(requirement);
            return Ok(());
        }
        let (left, right) = (symbols.value(left)?, symbols.value(right)?);
        let holds = match relation {
            Relation::Equal => left == right,
            Relation::AtMost => left <= right,
        };
        ensure!(holds, "{message}");
        Ok(())
    }
}
