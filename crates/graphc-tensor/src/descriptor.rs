use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dim::List;
use crate::{ArrayError, Dim, InterleaveLayout, Layout, ScalarType, Shape, StridedShape, Symbol};

/// What an array must be: a scalar type, a shape that may have symbolic dimensions, and the
/// layout that needs no copy.
///
/// ```
/// # use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType};
/// let images = NDArrayDescriptor::new(ScalarType::F32, [Dim::named("batch"), 28.into(), 28.into()]);
/// assert!(images.has_dynamic_shape());
///
/// let four = images.resolving_dynamic_dimensions([4, 28, 28])?;
/// assert_eq!(four.preferred_strides()?, [784, 28, 1]);
/// assert_eq!(four.minimum_byte_count()?, 4 * 784 * 4);
/// # Ok::<(), graphc_tensor::ArrayError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NDArrayDescriptor {
    scalar_type: ScalarType,
    shape: Vec<Dim>,
    /// `None` is row-major.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    layout: Option<Layout>,
}

impl NDArrayDescriptor {
    /// A row-major descriptor.
    pub fn new(scalar_type: ScalarType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Self {
        let shape = shape.into_iter().map(Into::into).collect();
        Self { scalar_type, shape, layout: None }
    }

    /// The descriptor of one number, with rank 0.
    pub fn scalar(scalar_type: ScalarType) -> Self {
        Self::new(scalar_type, [Dim::ZERO; 0])
    }

    /// The same type and shape in another layout, which must [fit](Layout::fits_rank) the rank.
    pub fn with_layout(self, layout: Layout) -> Self {
        Self { layout: (!layout.is_row_major()).then_some(layout), ..self }
    }

    /// The type of the elements. It is strict: nothing is converted silently.
    pub fn scalar_type(&self) -> ScalarType {
        self.scalar_type
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[Dim] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn count(&self) -> Dim {
        self.shape.iter().product()
    }

    /// Whether any dimension is still symbolic.
    pub fn has_dynamic_shape(&self) -> bool {
        self.shape.iter().any(|dim| dim.as_constant().is_none())
    }

    /// The concrete shape, unless a dimension is symbolic.
    pub fn fixed_shape(&self) -> Option<Shape> {
        self.shape.iter().map(Dim::as_size).collect()
    }

    /// The order of the axes in memory.
    pub fn layout(&self) -> Layout {
        self.layout.clone().unwrap_or_else(|| Layout::row_major(self.rank()))
    }

    /// The axis that is stored in blocks, if there is one.
    pub fn interleave_layout(&self) -> Option<InterleaveLayout> {
        self.layout.as_ref()?.interleave
    }

    /// The strides, in elements, with which an array is used in place. They go with
    /// [`interleave_layout`](Self::interleave_layout), and need not be row-major.
    ///
    /// This is an error while a dimension is dynamic.
    pub fn preferred_strides(&self) -> Result<Vec<usize>, ArrayError> {
        Ok(self.strided_shape()?.strides().to_vec())
    }

    /// The bytes that an array with the [preferred strides](Self::preferred_strides) takes.
    ///
    /// This is an error while a dimension is dynamic.
    pub fn minimum_byte_count(&self) -> Result<usize, ArrayError> {
        self.strided_shape()?.allocation_size(self.scalar_type)
    }

    /// The shape with its preferred strides and interleave, as arrays and views take them.
    ///
    /// This is an error while a dimension is dynamic.
    pub fn strided_shape(&self) -> Result<StridedShape<'static>, ArrayError> {
        let shape = self.fixed_shape().ok_or_else(|| ArrayError::DynamicShape(self.clone()))?;
        let strided = StridedShape::in_layout(shape.dimensions(), &self.layout())?;
        strided.allocation_size(self.scalar_type)?;
        Ok(strided)
    }

    /// The same type and layout at one concrete shape.
    ///
    /// The rank and the fixed sizes must agree, and each symbol must take one value within its
    /// bounds.
    pub fn resolving_dynamic_dimensions(
        &self,
        shape: impl AsRef<[usize]>,
    ) -> Result<Self, ArrayError> {
        let sizes = shape.as_ref();
        if sizes.len() != self.rank() {
            return Err(ArrayError::WrongRank { expected: self.rank(), found: sizes.len() });
        }
        let resolved: Vec<Dim> = sizes.iter().map(Dim::from).collect();
        let mut known = self.clone();
        while let Some((symbol, value)) = known.shape.iter().zip(&resolved).find_map(solve) {
            let value_of = |other: &Symbol| (*other == symbol).then(|| value.into());
            known = known.map_dims(|dim| dim.substitute(&value_of));
        }
        for (axis, (dim, &found)) in known.shape.iter().zip(sizes).enumerate() {
            let (least, most) = dim.bounds();
            let in_bounds = i64::try_from(found).is_ok_and(|size| (least..=most).contains(&size));
            if !in_bounds || linear_symbol(dim).is_some() {
                let (declared, expected) = (self.shape[axis].clone(), dim.clone());
                return Err(ArrayError::WrongSize { axis, declared, expected, found });
            }
        }
        Ok(Self { shape: resolved, ..known })
    }

    /// The same descriptor with `change` applied to each dimension.
    pub fn map_dims(&self, change: impl FnMut(&Dim) -> Dim) -> Self {
        let shape = self.shape.iter().map(change).collect();
        Self { scalar_type: self.scalar_type, shape, layout: self.layout.clone() }
    }
}

/// The symbol and its coefficient, if `dim` is a multiple of one symbol plus a constant.
fn linear_symbol(dim: &Dim) -> Option<(Symbol, i64)> {
    let [symbol] = dim.symbols().try_into().ok()?;
    let slope = dim.slope(&symbol)?.as_constant()?;
    Some((symbol, slope))
}

/// The value within its bounds that a [linear symbol](linear_symbol) takes if `dim` is `size`.
fn solve((dim, size): (&Dim, &Dim)) -> Option<(Symbol, i64)> {
    let (symbol, slope) = linear_symbol(dim)?;
    let multiple = size.as_constant()?.checked_sub(dim.offset())?;
    let (value, (least, most)) = (multiple.checked_div(slope)?, symbol.bounds());
    (value * slope == multiple && (least..=most).contains(&value)).then_some((symbol, value))
}

impl fmt::Display for NDArrayDescriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.scalar_type, List(&self.shape))?;
        match &self.layout {
            Some(layout) => write!(f, " {{{layout}}}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_axes_take_whole_blocks() {
        let interleave = Some(InterleaveLayout { dimension: 0, factor: 4 });
        for channels in [8, 5] {
            let descriptor = NDArrayDescriptor::new(ScalarType::F16, [channels, 256, 256])
                .with_layout(Layout { order: vec![0, 1, 2], interleave });
            assert_eq!(descriptor.preferred_strides().unwrap(), [262144, 1024, 4]);
            assert_eq!(descriptor.minimum_byte_count(), Ok(8 * 256 * 256 * 2));
        }
    }

    #[test]
    fn strides_need_a_fixed_shape_that_fits_in_memory() {
        let dynamic = NDArrayDescriptor::new(ScalarType::F32, ["n"]);
        assert!(matches!(dynamic.preferred_strides(), Err(ArrayError::DynamicShape(_))));
        let huge = NDArrayDescriptor::new(ScalarType::F32, [1_i64 << 40; 3]);
        assert!(matches!(huge.preferred_strides(), Err(ArrayError::Overflow { .. })));
    }

    #[test]
    fn resolving_checks_rank_sizes_symbols_and_bounds() {
        let n = Dim::from(Symbol::bounded("n", 1, 8));
        let resolve = |dims: &[Dim], sizes: &[usize]| {
            let descriptor = NDArrayDescriptor::new(ScalarType::I8, dims);
            match descriptor.resolving_dynamic_dimensions(sizes) {
                Ok(resolved) => resolved.to_string(),
                Err(error) => error.to_string(),
            }
        };
        let square = [n.clone(), n.clone(), 3.into()];
        assert_eq!(resolve(&square, &[2, 2, 3]), "i8[2, 2, 3]");
        assert_eq!(resolve(&square, &[2, 2]), "expected 3 axes, found 2");
        assert_eq!(resolve(&square, &[2, 2, 4]), "axis 2 must be 3, but is 4");
        assert_eq!(resolve(&square, &[2, 5, 3]), "axis 1 must be n = 2, but is 5");
        assert_eq!(resolve(&square, &[9, 9, 3]), "axis 0 must be n, from 1 to 8, but is 9");

        let derived = [&n / 2, &n * 2 + 1];
        assert_eq!(resolve(&derived, &[2, 11]), "i8[2, 11]");
        assert!(resolve(&derived, &[3, 11]).ends_with("= 2, but is 3"));
        assert!(resolve(&derived, &[2, 10]).starts_with("axis 1 must be"));
    }
}
