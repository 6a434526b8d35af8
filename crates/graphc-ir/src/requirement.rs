use std::fmt;
use std::sync::Arc;

use graphc_tensor::Dim;
use rustc_hash::FxHashSet;

use crate::Graph;
use crate::infer::infer;

/// How the two sides of a [`Requirement`] must compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    /// `left == right`.
    Equal,
    /// `left <= right`.
    AtMost,
}

/// A fact about sizes that could not be proved, and is checked once its symbols have values.
#[derive(Clone, Debug)]
pub struct Requirement {
    /// The first side.
    pub left: Dim,
    /// How the sides must compare.
    pub relation: Relation,
    /// The second side.
    pub right: Dim,
    /// What to tell the user if it fails.
    pub message: Arc<str>,
    /// Whether a node of the graph asks for it, so that building the graph again restores it.
    pub implied: bool,
}

impl Requirement {
    /// How the message of a wrong [guess](crate::Builder::guess) ends.
    pub const GUESS: &str = "the run must do nothing to this node's states but append to them";

    /// A requirement that never holds. It marks a branch that is an error to take.
    pub fn failure(message: &str) -> Self {
        let (left, right) = (Dim::ONE, Dim::ZERO);
        Self { left, relation: Relation::Equal, right, message: message.into(), implied: false }
    }

    /// Whether this is a [`Requirement::failure`].
    pub fn is_failure(&self) -> bool {
        self.left == 1 && self.relation == Relation::Equal && self.right == 0
    }

    /// Whether it holds for all values of the symbols or for none, if that can be proved.
    pub fn verdict(left: &Dim, relation: Relation, right: &Dim) -> Option<bool> {
        let exceeds = |a: &Dim, b: &Dim| a != b && (b + 1).is_at_most(a);
        // A name and its definition differ in spelling, and a proof looks behind the name.
        let has_name = || left.has_named_size() || right.has_named_size();
        match relation {
            _ if left == right => Some(true),
            Relation::Equal if has_name() && left.is_at_most(right) && right.is_at_most(left) => {
                Some(true)
            }
            Relation::AtMost if left.is_at_most(right) => Some(true),
            Relation::Equal if exceeds(right, left) => Some(false),
            _ => exceeds(left, right).then_some(false),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relation = if self.relation == Relation::Equal { "==" } else { "<=" };
        write!(f, "{} {relation} {}", self.left, self.right)
    }
}

impl Graph {
    /// The requirements that adding the same nodes to a builder would not bring back. The nodes
    /// are asked, since the one that implied a requirement may have been folded away.
    #[doc(hidden)]
    pub fn stated_requirements(&self) -> Vec<&Requirement> {
        if self.requirements.is_empty() {
            return Vec::new();
        }
        let fact = |r: &Requirement| (r.left.clone(), r.relation, r.right.clone());
        let mut implied = FxHashSet::default();
        for (_, node) in self.nodes() {
            let operands: Vec<_> = node.operands.iter().map(|&x| self.descriptor(x)).collect();
            if let Ok((_, requirements)) = infer(&node.op, &operands) {
                implied.extend(requirements.iter().map(fact));
            }
        }
        self.requirements.iter().filter(|r| !implied.contains(&fact(r))).collect()
    }
}
