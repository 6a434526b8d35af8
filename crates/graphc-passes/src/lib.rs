//! The graph passes of graphc: shapes, simplification, layout and fusion.

mod narrow;
mod prune;
mod shapes;
mod simplify;
#[cfg(test)]
mod tests;
mod watch;

pub use narrow::narrow;
pub use shapes::shapes;
pub use simplify::simplify;
pub use watch::watch;
