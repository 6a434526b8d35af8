//! The type and shape rule of each node kind.

mod control;
mod movement;
mod products;

use graphc_tensor::dim::{List, check_product, compact_shape};
use graphc_tensor::{Dim, MAX_ELEMENTS, MAX_RANK, NDArrayDescriptor, ScalarType};

pub(crate) use self::movement::count_windows;
use crate::{Error, Op, Relation, Requirement, Result, ensure};

type Descriptor = NDArrayDescriptor;

/// The most elements in a value that is never stored whole, such as attention's scores. Computing so
/// many takes days, and their count in bytes is far from overflowing.
const MAX_UNSTORED_ELEMENTS: i64 = 1 << 48;

/// The descriptors of a node's results, and what must hold for the node to be valid. Long sizes get
/// names here, so that no later node's sizes grow from them.
pub(crate) fn infer(
    op: &Op,
    operands: &[&Descriptor],
) -> Result<(Vec<Descriptor>, Vec<Requirement>)> {
    let mut inference = Inference { op, operands, requirements: Vec::new() };
    let mut results = inference.results()?;
    if !matches!(op, Op::Input(_)) {
        results.iter_mut().for_each(compact);
    }
    // Whether a computed value is ever stored is known only after fusion, which checks it then.
    let is_large = |operand: &&Descriptor| least_count(operand) > MAX_ELEMENTS;
    let may_be_large = matches!(op, Op::Map(_) | Op::Contraction(_))
        || op.is_view() && operands.iter().any(is_large);
    let most = if may_be_large { MAX_UNSTORED_ELEMENTS } else { MAX_ELEMENTS };
    results.iter().try_for_each(|result| check_limits(result, most))?;
    Ok((results, inference.requirements))
}

fn compact(descriptor: &mut Descriptor) {
    if descriptor.has_dynamic_shape() {
        let mut shape = compact_shape(descriptor.shape()).into_iter();
        *descriptor = descriptor.map_dims(|_| shape.next().unwrap_or_default());
    }
}

/// An empty array's other axes count too, as its strides follow from them.
fn least_count(descriptor: &Descriptor) -> i64 {
    descriptor.shape().iter().map(|dim| dim.bounds().0.max(1)).fold(1, i64::saturating_mul)
}

fn check_limits(descriptor: &Descriptor, most: i64) -> Result<()> {
    check_shape(descriptor.shape())?;
    if least_count(descriptor) > most {
        let message = format!("{descriptor} is past the limit of {MAX_ELEMENTS} elements");
        return Err(Error::limit(message));
    }
    Ok(())
}

/// Checks a shape that a model asks for, so that its sizes may be multiplied.
pub(crate) fn check_shape(shape: &[Dim]) -> Result<()> {
    if shape.len() > MAX_RANK {
        return Err(Error::limit(format!("{} axes are past the limit of {MAX_RANK}", shape.len())));
    }
    Ok(check_product(shape)?)
}

struct Inference<'a> {
    op: &'a Op,
    operands: &'a [&'a Descriptor],
    requirements: Vec<Requirement>,
}

impl<'a> Inference<'a> {
    fn results(&mut self) -> Result<Vec<Descriptor>> {
        let result = match self.op {
            Op::Input(descriptor) => {
                self.exactly::<0>()?;
                self.sizes(descriptor.shape())?;
                descriptor.clone()
            }
            Op::Constant(constant) => self.exactly::<0>().map(|_| constant.descriptor())?,
            Op::Sizes(dims) => {
                self.exactly::<0>().map(|_| Descriptor::new(ScalarType::I64, [dims.len()]))?
            }
            Op::Iota { scalar_type, count } => {
                self.exactly::<0>()?;
                index_type(*scalar_type)?;
                Descriptor::new(*scalar_type, self.sizes(std::slice::from_ref(count))?)
            }
            Op::Map(function) => {
                let types: Vec<_> = self.operands.iter().map(|x| x.scalar_type()).collect();
                Descriptor::new(function.result_type(&types)?, self.broadcast(self.operands)?)
            }
            Op::Reshape(shape) => self.reshape(shape)?,
            Op::Transpose(order) => self.transpose(order)?,
            Op::Broadcast(shape) => self.broadcast_to(shape)?,
            Op::Slice { axis, start, step, count } => self.slice(*axis, start, *step, count)?,
            Op::Window { axis, size, stride, dilation } => {
                self.window(*axis, size, *stride, *dilation)?
            }
            Op::Pad(amounts) => self.pad(amounts)?,
            Op::Concat(axis) => self.concat(*axis)?,
            Op::Gather(axis) => self.gather(*axis)?,
            Op::Scatter { axis, combine } => self.scatter(*axis, *combine)?,
            Op::Reduce { combine, axes } => self.reduce(*combine, axes)?,
            Op::Scan { combine, axis } => {
                let reduced = self.reduce(*combine, &[*axis])?;
                Descriptor::new(reduced.scalar_type(), self.operands[0].shape())
            }
            Op::Contraction(labels) => self.contraction(labels)?,
            Op::Convolution(convolution) => self.convolution(convolution)?,
            Op::Relayout(layout) => {
                let [x] = self.exactly()?;
                ensure!(layout.fits_rank(x.rank()), "{layout} is no layout for {x}");
                x.clone().with_layout(layout.clone())
            }
            Op::Bind(_) => {
                let [size] = self.exactly()?;
                return scalar_of(size, ScalarType::I64, "a size").map(|()| Vec::new());
            }
            Op::If(choice) => return self.choice(choice),
            Op::Loop(repeat) => return self.repeat(repeat),
            Op::Call(routine) => {
                let explain = |why| Error::invalid(format!("{} {why}", routine.name()));
                return routine.results(self.operands).map_err(explain);
            }
        };
        Ok(vec![result])
    }

    fn exactly<const COUNT: usize>(&self) -> Result<[&'a Descriptor; COUNT]> {
        self.operands.try_into().map_err(|_| {
            let (name, given) = (self.op.name(), self.operands.len());
            Error::invalid(format!("{name} takes {COUNT} operands, not {given}"))
        })
    }

    /// Fails if the relation can't hold, and records it if it might not.
    fn require(
        &mut self,
        (left, relation, right): (&Dim, Relation, &Dim),
        message: impl FnOnce() -> String,
    ) -> Result<()> {
        match Requirement::verdict(left, relation, right) {
            Some(true) => {}
            Some(false) => return Err(Error::invalid(message())),
            None => self.requirements.push(Requirement {
                left: left.clone(),
                relation,
                right: right.clone(),
                message: message().into(),
                implied: true,
            }),
        }
        Ok(())
    }

    fn at_most(&mut self, a: &Dim, b: &Dim, message: impl FnOnce() -> String) -> Result<()> {
        self.require((a, Relation::AtMost, b), message)
    }

    /// The simpler of two sizes that must be equal.
    fn same(&mut self, a: &Dim, b: &Dim, message: impl FnOnce() -> String) -> Result<Dim> {
        self.require((a, Relation::Equal, b), message)?;
        Ok(if b.complexity() < a.complexity() { b } else { a }.clone())
    }

    /// Requires one type and one shape of the two.
    fn same_array(&mut self, a: &Descriptor, b: &Descriptor, what: &str) -> Result<Descriptor> {
        let message = || format!("{what} must agree, and are {a} and {b}");
        ensure!((a.scalar_type(), a.rank()) == (b.scalar_type(), b.rank()), "{}", message());
        let shape = a.shape().iter().zip(b.shape()).map(|(a, b)| self.same(a, b, message));
        Ok(Descriptor::new(a.scalar_type(), shape.collect::<Result<Vec<_>>>()?))
    }

    /// Requires that the shape is within the limits, and that no size is negative.
    fn sizes<'s>(&mut self, shape: &'s [Dim]) -> Result<&'s [Dim]> {
        check_shape(shape)?;
        for size in shape {
            self.at_most(&Dim::ZERO, size, || format!("a size in {} is negative", List(shape)))?;
        }
        Ok(shape)
    }

    fn broadcast(&mut self, operands: &[&Descriptor]) -> Result<Vec<Dim>> {
        let rank = operands.iter().map(|x| x.rank()).max().unwrap_or(0);
        let message = || {
            let shapes: Vec<_> = operands.iter().map(|x| List(x.shape()).to_string()).collect();
            format!("the shapes {} don't broadcast", shapes.join(" and "))
        };
        let mut shape = vec![Dim::ONE; rank];
        for operand in operands {
            for (joint, size) in shape[rank - operand.rank()..].iter_mut().zip(operand.shape()) {
                if *joint == 1 {
                    *joint = size.clone();
                } else if *size != 1 {
                    *joint = self.same(joint, size, message)?;
                }
            }
        }
        Ok(shape)
    }
}

fn has_axis(x: &Descriptor, axis: usize) -> Result<()> {
    ensure!(axis < x.rank(), "{x} has no axis {axis}");
    Ok(())
}

fn index_type(ty: ScalarType) -> Result<()> {
    ensure!(matches!(ty, ScalarType::I32 | ScalarType::I64), "indices are i32 or i64, not {ty}");
    Ok(())
}

fn scalar_of(x: &Descriptor, ty: ScalarType, what: &str) -> Result<()> {
    ensure!(x.rank() == 0 && x.scalar_type() == ty, "{what} must be {ty}[], not {x}");
    Ok(())
}

/// `x`'s type and shape, with another size on one axis.
fn resized(x: &Descriptor, axis: usize, size: Dim) -> Descriptor {
    let mut shape = x.shape().to_vec();
    shape[axis] = size;
    Descriptor::new(x.scalar_type(), shape)
}
