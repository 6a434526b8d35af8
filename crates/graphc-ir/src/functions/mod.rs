//! Builder functions: operations that are a few nodes each, shared by every frontend.

mod activation;
mod axes;
mod linear;
mod normalization;
