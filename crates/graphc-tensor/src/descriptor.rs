use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dim::List;
use crate::{Dim, InterleaveLayout, Layout, ScalarType, Shape};

/// What an array must be: a scalar type, a shape that may have symbolic dimensions, and the
/// layout that needs no copy.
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

    /// The same descriptor with `change` applied to each dimension.
    pub fn map_dims(&self, change: impl FnMut(&Dim) -> Dim) -> Self {
        let shape = self.shape.iter().map(change).collect();
        Self { scalar_type: self.scalar_type, shape, layout: self.layout.clone() }
    }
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
