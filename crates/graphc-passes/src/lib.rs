//! Rewrites of whole graphs, from an imported one to one that is ready for fusion. [`Pass`] lists
//! them in their order, and [`run`] applies them. None asks the host what it can do.

mod accumulators;
mod convolutions;
mod denormals;
mod fourier;
mod integer_products;
mod last_rows;
mod layout;
mod narrow;
mod padding;
mod pipeline;
mod prune;
mod shapes;
mod simplify;
#[cfg(test)]
mod tests;
mod watch;
mod winograd;

pub use accumulators::widen_accumulators;
pub use convolutions::reform_convolutions;
pub use denormals::lift_denormals;
pub use fourier::expand_fourier;
pub use integer_products::integer_products;
pub use last_rows::last_rows;
pub use layout::{ArgumentLayouts, Packings, layout};
pub use narrow::{has_storage_types, narrow};
pub use pipeline::{Pass, Settings, run};
pub use shapes::shapes;
pub use simplify::simplify;
pub use watch::watch;
pub use winograd::winograd;

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();
