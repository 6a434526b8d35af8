//! Small models, written in the [`notation`] and run in every way that the [`runner`] knows.

mod control;
mod files;
mod hints;
mod limits;
mod long_chains;
mod manual;
mod microsoft;
mod notation;
mod operators;
mod pitfalls;
mod random;
mod refusals;
mod runner;
mod sizes_from_data;
mod variants;
