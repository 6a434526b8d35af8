//! Tests of graphc as a whole, with a module for each topic.

#[cfg(unix)]
mod accuracy;
mod api;
#[cfg(unix)]
mod attention;
#[cfg(unix)]
mod elementary;
#[cfg(unix)]
mod numbers;
#[cfg(unix)]
mod objects;
#[cfg(unix)]
mod products;
#[cfg(unix)]
mod random;
#[cfg(unix)]
mod regressions;
#[cfg(unix)]
mod routines;
mod schedules;
mod snapshots;
