//! Tests of graphc as a whole, with a module for each topic.

mod api;
#[cfg(unix)]
mod elementary;
#[cfg(unix)]
mod products;
#[cfg(unix)]
mod random;
#[cfg(unix)]
mod regressions;
mod snapshots;
