//! What an expression evaluates to, and how that becomes an array.

use std::rc::Rc;

use graphc_ir::{Builder, Constant, Value, ensure};
use graphc_tensor::{Blob, Dim, MAX_RANK, Number, ScalarType, Symbol};

use crate::literal;
use crate::text::error::{Fault, Result};

/// The most elements in a list. Each line like `a = [a, a]` doubles them.
const MAX_LIST_ELEMENTS: usize = 1 << 24;

#[derive(Clone)]
pub enum Item {
    Array(Value),
    /// An array that is in no graph yet.
    Constant(Constant),
    /// A number that has no scalar type yet.
    Number(Number),
    Bool(bool),
    Size {
        dim: Dim,
        /// Whether a division may have dropped a fraction, which a float operand would miss.
        is_rounded: bool,
    },
    List(Rc<List>),
    Text(Rc<str>),
    /// The elements of an array whose type is declared.
    Bytes(Blob),
}

pub struct List {
    pub items: Vec<Item>,
    depth: usize,
    elements: usize,
}

impl Item {
    pub fn list(items: Vec<Item>) -> Result<Self> {
        let (mut depth, mut elements) = (1, items.len());
        for item in &items {
            if let Self::List(inner) = item {
                depth = depth.max(inner.depth + 1);
                elements += inner.elements;
            }
        }
        if depth > MAX_RANK || elements > MAX_LIST_ELEMENTS {
            return Err(Fault::limit(format!(
                "the list is past the limit of {MAX_RANK} levels or {MAX_LIST_ELEMENTS} elements"
            )));
        }
        Ok(Self::List(Rc::new(List { items, depth, elements })))
    }

    /// The only result, or else a list of them all.
    pub fn results(mut items: Vec<Item>) -> Result<Self> {
        if items.len() == 1 { Ok(items.swap_remove(0)) } else { Self::list(items) }
    }

    /// The error for finding this item in the place of `what`.
    pub fn is_not(&self, what: &str) -> Fault {
        let found = match self {
            Self::Array(_) if what == "a size" => "an array; `bind` makes a size of one".into(),
            Self::Array(_) | Self::Constant(_) => "an array".into(),
            Self::Number(Number::Int(number)) => format!("the number {number}"),
            Self::Number(Number::Float(number)) => format!("the number {number:?}"),
            Self::Bool(truth) => format!("`{truth}`"),
            Self::Size { dim, .. } => format!("the size {dim}"),
            Self::List(list) => format!("a list of {}", list.items.len()),
            Self::Text(text) => format!("`{text:.40}`"),
            Self::Bytes(_) => "bytes, which need a declared type".into(),
        };
        Fault::new(format!("expected {what}, found {found}"))
    }

    /// The exact value, if it is known now.
    pub fn as_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Size { dim, is_rounded: false } => dim.as_constant().map(Number::from),
            _ => None,
        }
    }

    pub fn as_dim(&self) -> Option<Dim> {
        match self {
            Self::Number(Number::Int(number)) => i64::try_from(*number).ok().map(Dim::from),
            Self::Size { dim, .. } => Some(dim.clone()),
            _ => None,
        }
    }

    pub fn to_dim(&self) -> Result<Dim> {
        self.as_dim().ok_or_else(|| self.is_not("a size"))
    }

    /// The scalar type, if the item has one of its own.
    pub fn scalar_type(&self, b: &Builder) -> Option<ScalarType> {
        match self {
            Self::Array(value) => Some(b.scalar_type(*value)),
            Self::Constant(constant) => Some(constant.scalar_type()),
            _ => None,
        }
    }

    /// The scalar type that the item takes where nothing gives it one.
    pub fn default_type(&self) -> ScalarType {
        match self {
            Self::Number(Number::Float(_)) => ScalarType::F32,
            Self::Bool(_) => ScalarType::Bool,
            Self::List(list) => Self::common_default_type(&list.items),
            _ => ScalarType::I64,
        }
    }

    pub fn common_default_type(items: &[Item]) -> ScalarType {
        let mut types = items.iter().map(Self::default_type);
        types.find(|&ty| ty != ScalarType::I64).unwrap_or(ScalarType::I64)
    }

    /// The item as an array, of its own type or its default one.
    pub fn to_array(&self, b: &mut Builder) -> Result<Value> {
        self.to_array_like(b, self.default_type())
    }

    /// The item as an array, which is of type `ty` unless it has a type of its own.
    pub fn to_array_like(&self, b: &mut Builder, ty: ScalarType) -> Result<Value> {
        match self {
            Self::Array(value) => return Ok(*value),
            Self::Constant(constant) => return Ok(b.constant(constant.clone())?),
            _ => {}
        }
        let (shape, mut elements) = (self.shape(), Vec::new());
        self.flatten(&shape, &mut elements)?;
        let numbers = elements.iter().map(|element| element.to_number(ty));
        if let Some(numbers) = numbers.collect::<Result<Option<Vec<_>>>>()? {
            return Ok(b.constant(Constant::from_numbers(ty, shape, numbers)?)?);
        }
        let dims = elements.iter().map(|element| element.to_dim()).collect::<Result<Vec<_>>>()?;
        let sizes = b.sizes(&dims)?;
        let sizes = b.reshape(sizes, &shape.iter().map(Dim::from).collect::<Vec<_>>())?;
        Ok(b.cast(sizes, ty)?)
    }

    /// The lengths of the first list at each level.
    fn shape(&self) -> Vec<usize> {
        let (mut shape, mut first) = (Vec::new(), Some(self));
        while let Some(Self::List(list)) = first {
            shape.push(list.items.len());
            first = list.items.first();
        }
        shape
    }

    fn flatten<'i>(&'i self, shape: &[usize], elements: &mut Vec<&'i Item>) -> Result<()> {
        match (self, shape) {
            (Self::List(list), [length, inner @ ..]) if list.items.len() == *length => {
                list.items.iter().try_for_each(|item| item.flatten(inner, elements))
            }
            (_, [length, ..]) => Err(self.is_not(&format!("a row of {length}, like the first"))),
            (_, []) => {
                elements.push(self);
                Ok(())
            }
        }
    }

    /// The item as an element of type `ty`, which must hold it. `None` for a symbolic size.
    fn to_number(&self, ty: ScalarType) -> Result<Option<Number>> {
        let number = match self {
            Self::Bool(truth) if ty == ScalarType::Bool => return Ok(Some((*truth).into())),
            _ if ty == ScalarType::Bool => return Err(self.is_not("`true` or `false`")),
            Self::Number(number) => *number,
            Self::Size { dim, is_rounded } => {
                ensure!(
                    !(*is_rounded && ty.is_float()),
                    "`/` on whole numbers rounds down, here to {dim}; for a fraction write \
                     `1.0 / n`, and otherwise `{ty}(a / b)`"
                );
                let Some(number) = dim.as_constant() else { return Ok(None) };
                number.into()
            }
            _ => return Err(self.is_not("a number")),
        };
        if !literal::fits(ty, number) {
            return Err(self.is_not(&format!("a number that {ty} holds")));
        }
        Ok(Some(number))
    }
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        Self::Array(value)
    }
}

impl From<Dim> for Item {
    fn from(dim: Dim) -> Self {
        Self::Size { dim, is_rounded: false }
    }
}

impl From<&Symbol> for Item {
    fn from(symbol: &Symbol) -> Self {
        Dim::from(symbol).into()
    }
}

/// The items as arrays. Those without a type take that of the first which has one.
pub fn alike(b: &mut Builder, items: &[Item]) -> Result<Vec<Value>> {
    let ty = items.iter().find_map(|item| item.scalar_type(b));
    let ty = ty.unwrap_or_else(|| Item::common_default_type(items));
    items.iter().map(|item| item.to_array_like(b, ty)).collect()
}
