//! The walk over a block's operations, and the names that they see.

use std::cell::Cell;
use std::rc::Rc;

use graphc_ir::{Builder, Error, MAX_NODES, RandomStream, Result, Value, ensure};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::{F16, F32, I16, I32, U16};
use rustc_hash::FxHashMap;

use super::{Import, Node};
use crate::data_type::{DataType, STRING};
use crate::proto::{Block, NamedType, Operation, Source, TensorType};
use crate::registry::{BY_NAME, Build};

/// What a state holds at this point of the function.
pub(crate) type State = Rc<Cell<Value>>;

/// What a name stands for. Strings and states exist only during the import.
#[derive(Clone)]
pub(crate) enum Item<'a> {
    Tensor(Value),
    Text(&'a str),
    State(State),
}

/// An item, with what else is known of it.
#[derive(Clone)]
pub(crate) struct Operand<'a> {
    pub item: Item<'a>,
    pub declared: Option<&'a TensorType>,
}

impl<'a> From<Item<'a>> for Operand<'a> {
    fn from(item: Item<'a>) -> Self {
        Self { item, declared: None }
    }
}

/// The named values of one block. Protobuf's limit on nesting bounds the chain of parents.
pub(super) struct Scope<'a> {
    pub import: &'a Import<'a>,
    parent: Option<&'a Scope<'a>>,
    operands: FxHashMap<&'a str, Operand<'a>>,
    stream: RandomStream,
    /// The position in the block of the operation that is being added.
    position: usize,
}

impl<'a> Scope<'a> {
    pub fn outermost(import: &'a Import<'a>) -> Self {
        let (operands, stream) = Default::default();
        Self { import, parent: None, operands, stream, position: 0 }
    }

    pub fn define(&mut self, b: &mut Builder, named: &'a NamedType, operand: Operand<'a>) {
        if let (Item::Tensor(value), None) = (&operand.item, self.parent) {
            b.name(*value, &named.name);
        }
        self.operands.insert(&named.name, Operand { declared: named.r#type.content(), ..operand });
    }

    pub fn tensor(&self, name: &str) -> Result<Value> {
        match self.named(name)?.item {
            Item::Tensor(value) => Ok(value),
            _ => Err(Error::invalid(format!("`{name}` is no tensor"))),
        }
    }

    /// What the operation that is being added draws from, if it has no seed.
    pub fn random_stream(&self) -> RandomStream {
        self.stream.child(self.position)
    }

    pub fn run(&mut self, b: &mut Builder, operations: &'a [Operation]) -> Result<()> {
        for (position, operation) in operations.iter().enumerate() {
            self.position = position;
            self.import.visits.update(|visits| visits + 1);
            if self.import.visits.get() > MAX_NODES {
                let message = format!("the function is past the limit of {MAX_NODES} operations");
                return Err(Error::limit(message));
            }
            if let Some((name, text)) = operation.named_text() {
                self.operands.insert(name, Item::Text(text).into());
                continue;
            }
            let origin = operation.origin();
            b.set_origin(&*origin);
            let results = self.apply(b, operation).map_err(|error| error.at(&origin))?;
            for (output, result) in operation.outputs.iter().zip(results) {
                self.define(b, output, result);
            }
        }
        Ok(())
    }

    /// Adds the operations of an inner block, which sees this scope's values.
    pub fn inline(
        &self,
        b: &mut Builder,
        block: &Block,
        given: &[Value],
        stream: RandomStream,
    ) -> Result<Vec<Value>> {
        let (taken, count) = (block.inputs.len(), given.len());
        ensure!(taken == count, "a block takes {taken} inputs, not {count}");
        let mut inner = Scope { parent: Some(self), stream, ..Scope::outermost(self.import) };
        for (input, &value) in block.inputs.iter().zip(given) {
            inner.define(b, input, Item::Tensor(value).into());
        }
        inner.run(b, &block.operations)?;
        block.outputs.iter().map(|name| inner.tensor(name)).collect()
    }

    pub fn operand(&self, b: &mut Builder, source: Source<'a>) -> Result<Operand<'a>> {
        Ok(match source {
            Source::Name(name) => self.named(name)?.clone(),
            Source::Literal(literal) => match literal.text() {
                Some(text) => Item::Text(text).into(),
                None => Item::Tensor(self.import.weights.value(b, literal)?).into(),
            },
        })
    }

    fn apply(&self, b: &mut Builder, operation: &Operation) -> Result<Vec<Operand<'static>>> {
        let operator = BY_NAME[&*operation.operator];
        let node = Node::new(b, self, operation, operator)?;
        let results = match operator.build {
            Build::One(build) => vec![build(b, &node)?],
            Build::Many(build) => build(b, &node)?,
        };
        node.check_all_read()?;
        let (declared, count) = (operation.outputs.len(), results.len());
        ensure!(declared == count, "it has {count} results, and declares {declared}");
        let results = results.into_iter().zip(&operation.outputs);
        results.map(|(value, output)| as_declared(b, value, output, operator.widens)).collect()
    }

    fn named(&self, name: &str) -> Result<&Operand<'a>> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.parent);
        let found = scopes.find_map(|scope| scope.operands.get(name));
        found.ok_or_else(|| Error::invalid(format!("no input or earlier operation gives `{name}`")))
    }
}

/// A result in its declared type. Any other difference from the declaration is an error, so that an
/// operator which graphc reads otherwise than the model's writer did gives no wrong number.
fn as_declared(
    b: &mut Builder,
    value: Value,
    output: &NamedType,
    widens: bool,
) -> Result<Operand<'static>> {
    let mut result = Operand::from(Item::Tensor(value));
    let tensor = output.r#type.tensor.as_ref().filter(|tensor| tensor.data_type != STRING);
    let Some(declared) = tensor else { return Ok(result) };
    let (wanted, found) = (DataType::numbered(declared.data_type)?, b.descriptor(value).clone());
    match (found.scalar_type(), wanted.scalar_type) {
        (F32, F16) if widens => result.item = Item::Tensor(b.convert(value, F16)?),
        // coremltools narrows shapes to pick a size from them. As `i32` they stay symbolic.
        (I32, I16 | U16) if b.known_sizes(value).is_some() => {}
        (I32, narrow @ (I16 | U16)) => result.item = Item::Tensor(b.cast(value, narrow)?),
        (own, ty) => ensure!(own == ty, "it gives {found}, and declares {}", wanted.name),
    }
    if let Some(sizes) = declared.sizes() {
        // coremltools declares a 0 where a reshape of a flexible array keeps a size.
        let agree = |(own, size): (&Dim, &Option<usize>)| {
            own.as_size().zip(*size).is_none_or(|(own, size)| own == size || size == 0)
        };
        let shown = || sizes.iter().map(|size| size.map_or("?".into(), |size| size.to_string()));
        ensure!(
            found.rank() == sizes.len() && found.shape().iter().zip(&sizes).all(agree),
            "it gives {found}, and declares the shape [{}]",
            shown().collect::<Vec<_>>().join(", ")
        );
    }
    Ok(result)
}
