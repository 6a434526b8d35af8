//! Packages that are written here, so that the tests need nothing but cargo. `tests/coreml`
//! checks each operator against packages that coremltools writes.

mod files;
mod manual;
mod notation;
mod programs;
mod random;
mod refusals;
mod runner;
mod sampling;
