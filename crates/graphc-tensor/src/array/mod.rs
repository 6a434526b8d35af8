//! Arrays that own their memory, and views of anyone's.
//!
//! A [`StridedShape`] says where elements lie. It is checked once, when it is joined to memory in
//! an array or a view; all `unsafe` code here relies on that check.

mod aligned;
mod copy;
mod display;
mod element;
mod owned;
mod recycler;
mod shared_methods;
mod strided_shape;
#[cfg(test)]
mod tests;
mod view;
mod view_mut;

pub use aligned::AlignedBytes;
pub use element::Element;
pub use owned::NDArray;
pub use recycler::Recycler;
pub use strided_shape::StridedShape;
pub use view::NDArrayView;
pub use view_mut::NDArrayViewMut;
