//! The passes from an imported graph to kernels, in order: [`shapes()`], [`simplify()`],
//! [`narrow()`], [`integer_products()`], [`lift_denormals()`], [`winograd()`], [`layout()`] and
//! [`fuse()`]. Each takes what it needs to know as a parameter.

mod denormals;
mod fuse;
mod integer_products;
mod layout;
mod narrow;
mod prune;
mod shapes;
mod simplify;
#[cfg(test)]
mod tests;
mod watch;
mod winograd;

pub use denormals::lift_denormals;
pub use fuse::fuse;
pub use integer_products::integer_products;
pub use layout::{ArgumentLayouts, layout};
pub use narrow::{has_storage_types, narrow};
pub use shapes::shapes;
pub use simplify::simplify;
pub use watch::watch;
pub use winograd::winograd;

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();
