//! What an array and both kinds of view can all be asked.

/// The methods, `Display` and `Debug` of a type with `scalar_type`, `strided_shape` and `view`.
macro_rules! shared_methods {
    ($ty:ty) => {
        impl $ty {
            /// The size of each axis.
            #[inline]
            pub fn dimensions(&self) -> &[usize] {
                self.strided_shape().dimensions()
            }

            /// The [dimensions](Self::dimensions) as a value of their own.
            pub fn shape(&self) -> $crate::Shape {
                self.strided_shape().shape()
            }

            /// The number of axes.
            #[inline]
            pub fn rank(&self) -> usize {
                self.dimensions().len()
            }

            /// The number of elements.
            #[inline]
            pub fn count(&self) -> usize {
                self.strided_shape().count()
            }

            /// The stride of each axis, in elements.
            #[inline]
            pub fn strides(&self) -> &[usize] {
                self.strided_shape().strides()
            }

            /// The axis that is stored in blocks, if there is one.
            #[inline]
            pub fn interleave_layout(&self) -> Option<$crate::InterleaveLayout> {
                self.strided_shape().interleave_layout()
            }

            /// The bytes from the first element to the end of the last, as
            /// [`StridedShape::allocation_size`] counts them.
            pub fn allocation_size(&self) -> usize {
                let size = self.strided_shape().allocation_size(self.scalar_type());
                size.expect("the shape was checked when it was joined to its memory")
            }

            /// Whether the elements lie as these strides and this interleave say. A stride that is
            /// never taken, such as that of an axis of size 1, may differ.
            #[inline]
            pub fn has_strides(
                &self,
                strides: &[usize],
                interleave: Option<$crate::InterleaveLayout>,
            ) -> bool {
                self.strided_shape().has_strides(strides, interleave)
            }

            /// Whether the elements are one run with no gaps, the last axis innermost.
            #[inline]
            pub fn is_row_major(&self) -> bool {
                self.strided_shape().is_row_major()
            }

            /// The element at `index`, which has one number for each axis.
            pub fn get<T: Element>(&self, index: impl AsRef<[usize]>) -> Result<T, ArrayError> {
                self.view().element(index.as_ref())
            }

            /// The elements in place, if they are [row-major](Self::is_row_major).
            pub fn as_slice<T: Element>(&self) -> Result<&[T], ArrayError> {
                self.view().into_slice()
            }

            /// A copy of the elements in logical order, whatever their layout.
            pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, ArrayError> {
                self.view().into_vec()
            }

            /// The elements as packed row-major bytes, which are borrowed if they already lie so.
            pub fn to_bytes(&self) -> Result<std::borrow::Cow<'_, [u8]>, ArrayError> {
                self.view().into_bytes()
            }

            /// A row-major copy, with the same name.
            pub fn to_array(&self) -> Result<$crate::NDArray, ArrayError> {
                $crate::NDArray::copy_of(&self.view(), self.dimensions().into())
            }

            /// A packed row-major copy, as a graph holds its constants.
            #[doc(hidden)]
            pub fn to_blob(&self) -> Result<$crate::Blob, ArrayError> {
                self.to_array()?.into_blob()
            }
        }

        /// Nested rows as NumPy prints them, without the middle of long axes. A precision, as in
        /// `{:.2}`, sets the decimals.
        impl std::fmt::Display for $ty {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                super::display::write_elements(&self.view(), f)
            }
        }

        impl std::fmt::Debug for $ty {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                writeln!(f, "{}{:?}", self.scalar_type(), self.dimensions())?;
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

pub(super) use shared_methods;
