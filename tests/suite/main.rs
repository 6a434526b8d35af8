//! Tests of graphc as a whole, with a module for each topic.

mod api;
