//! Runs the plans that graphc compiles.
