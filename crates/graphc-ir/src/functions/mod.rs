//! Builder functions: operations that are a few nodes each, shared by every frontend.

mod activation;
mod arithmetic;
mod attention;
mod axes;
mod convolution;
mod einsum;
mod indexing;
mod linear;
mod normalization;
mod padding;
mod pooling;
mod quantization;
mod random;
mod recurrent;
mod reduction;
mod reshape;
mod resize;
mod sampling;
mod selection;
mod slicing;
mod transposed_convolution;

pub use attention::Band;
pub use convolution::{Padding, Sliding};
pub use padding::PadMode;
pub use pooling::{Pooling, ShortImage};
pub use random::{RandomKey, RandomStream};
pub use recurrent::{Activation, Cell, Recurrent};
pub use resize::{Curve, Filter, Grid, Resize, Rounding, Scale};
pub use sampling::Border;
pub use slicing::BlockOrder;
