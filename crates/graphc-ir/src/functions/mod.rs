//! Builder functions: operations that are a few nodes each, shared by every frontend.

mod activation;
mod arithmetic;
mod axes;
mod indexing;
mod linear;
mod normalization;
mod padding;
mod reduction;
mod slicing;

pub use padding::PadMode;
pub use slicing::BlockOrder;
