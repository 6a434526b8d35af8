use std::sync::Arc;

use super::Dim;
use crate::MAX_ELEMENTS;

/// A variable of [`Dim`] expressions: a named size with bounds, or the index of a loop.
///
/// Two symbols are the same only if their bounds are too.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(Arc<Variable>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Variable {
    identity: Identity,
    least: i64,
    most: i64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Identity {
    Index { id: u32, extent: Dim },
    Named(Box<str>),
}

impl Symbol {
    /// A size from 0 to [`MAX_ELEMENTS`]. The name is an opaque label.
    pub fn new(name: &str) -> Self {
        Self::bounded(name, 0, MAX_ELEMENTS)
    }

    /// A number from `least` to `most`, both included.
    pub fn bounded(name: &str, least: i64, most: i64) -> Self {
        Self(Arc::new(Variable { identity: Identity::Named(name.into()), least, most }))
    }

    /// A loop index from 0 up to but not including `extent`. It never occurs in a graph.
    #[doc(hidden)]
    pub fn index(id: u32, extent: Dim) -> Self {
        let most = extent.bounds().1.saturating_sub(1).max(0);
        Self(Arc::new(Variable { identity: Identity::Index { id, extent }, least: 0, most }))
    }

    /// The label, which is empty for a loop index.
    pub fn name(&self) -> &str {
        match &self.0.identity {
            Identity::Named(name) => name,
            Identity::Index { .. } => "",
        }
    }

    /// The least and the greatest value.
    pub fn bounds(&self) -> (i64, i64) {
        (self.0.least, self.0.most)
    }

    /// The id and the extent of a loop index.
    #[doc(hidden)]
    pub fn as_index(&self) -> Option<(u32, &Dim)> {
        match &self.0.identity {
            Identity::Index { id, extent } => Some((*id, extent)),
            Identity::Named(_) => None,
        }
    }
}
