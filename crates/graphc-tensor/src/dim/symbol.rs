use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::Dim;
use crate::MAX_ELEMENTS;

/// The size that tuning assumes for a symbol: a typical sequence or image side.
#[doc(hidden)]
pub const TYPICAL_SIZE: i64 = 64;

/// A variable of [`Dim`] expressions: a dimension with bounds, the index of a loop, or a name for a
/// longer expression.
///
/// Two symbols are the same only if their bounds are too.
#[derive(Clone, PartialEq, Eq)]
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
    Defined(Definition),
}

/// What a named size stands for. Two are compared by their digests alone, in constant time.
struct Definition {
    /// 128 bits of the hash of `dim`, too many for two expressions to share by chance.
    digest: [u64; 2],
    name: Box<str>,
    dim: Dim,
    typical: Option<i64>,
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

    /// The name of `dim`, which has no loop index in it.
    pub(super) fn standing_for(dim: Dim) -> Self {
        let digest = [0_u8, 1].map(|half| {
            let mut hasher = DefaultHasher::new();
            (half, &dim).hash(&mut hasher);
            hasher.finish()
        });
        let name = format!("size_{:08x}", digest[0] as u32).into();
        let ((least, most), typical) = (dim.bounds(), dim.typical());
        let identity = Identity::Defined(Definition { digest, name, dim, typical });
        Self(Arc::new(Variable { identity, least, most }))
    }

    /// The expression that a named size stands for.
    #[doc(hidden)]
    pub fn definition(&self) -> Option<&Dim> {
        match &self.0.identity {
            Identity::Defined(definition) => Some(&definition.dim),
            _ => None,
        }
    }

    /// The value for tuning, unless it overflows.
    pub(super) fn typical(&self) -> Option<i64> {
        match &self.0.identity {
            Identity::Defined(definition) => definition.typical,
            _ => Some(TYPICAL_SIZE.clamp(self.0.least, self.0.most)),
        }
    }

    /// The label, which is empty for a loop index.
    pub fn name(&self) -> &str {
        match &self.0.identity {
            Identity::Named(name) | Identity::Defined(Definition { name, .. }) => name,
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
            Identity::Named(_) | Identity::Defined(_) => None,
        }
    }
}

impl PartialOrd for Symbol {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Most comparisons are of two clones, which need no look at a name or an extent.
impl Ord for Symbol {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

/// An index is hashed without its extent, which may be a long expression.
impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.0.identity {
            Identity::Index { id, .. } => (id, self.0.most).hash(state),
            _ => self.0.hash(state),
        }
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Definition {}

impl PartialOrd for Definition {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Definition {
    fn cmp(&self, other: &Self) -> Ordering {
        self.digest.cmp(&other.digest)
    }
}

impl Hash for Definition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

/// Takes a chain of definitions apart in a loop, since recursion would overflow the stack.
impl Drop for Definition {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.dim).leaves();
        while let Some(symbol) = pending.pop() {
            if let Some(Variable { identity: Identity::Defined(mut last_use), .. }) =
                Arc::into_inner(symbol.0)
            {
                pending.extend(std::mem::take(&mut last_use.dim).leaves());
            }
        }
    }
}
