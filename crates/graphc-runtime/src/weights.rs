//! Weights that one executable has made and that later ones read too.

use std::collections::BTreeMap;
use std::sync::Arc;

use graphc_tensor::Blob;

/// A digest of how a weight derives from constants, and of its layout. A large constant goes in by
/// its location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Recipe(pub [u64; 2]);

/// A weight that has been made.
#[derive(Clone, Debug)]
pub struct Weight {
    pub(crate) data: Blob,
    /// Keeps the locations in the recipe from going to other constants.
    pub(crate) _constants: Arc<[Blob]>,
}

/// Weights by their recipes.
pub type Catalog = BTreeMap<Recipe, Weight>;
