//! What a classifier's outputs stand for.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How an output of numbers stands for one of strings or of maps.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Labels {
    /// Each element is a position in this list of strings.
    Elements(Vec<String>),
    /// Each row is a map, whose keys are these strings.
    NamedColumns(Vec<String>),
    /// Each row is a map, whose keys are these numbers.
    NumberedColumns(Vec<i64>),
}

impl Labels {
    /// The labels in order, as text.
    pub fn texts(&self) -> Vec<String> {
        match self {
            Self::Elements(names) | Self::NamedColumns(names) => names.clone(),
            Self::NumberedColumns(numbers) => numbers.iter().map(i64::to_string).collect(),
        }
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elements(names) => write!(f, "positions in {names:?}"),
            Self::NamedColumns(names) => write!(f, "a column for each of {names:?}"),
            Self::NumberedColumns(numbers) => write!(f, "a column for each of {numbers:?}"),
        }
    }
}
