//! What the importers of other tools' formats share: how a row of their tables of operators lists its
//! attributes, the survey of all that a model uses and graphc lacks, and a model's metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use crate::{Error, Result};

type Text = &'static str;

/// The attributes or parameters that an operator supports: names with spaces between them. One that
/// takes few values lists them, as in `axis mode=avg|max`.
#[derive(Clone, Copy, Debug)]
pub struct Attributes(pub Text);

impl Attributes {
    /// Every name.
    pub fn names(self) -> impl Iterator<Item = Text> {
        self.entries().map(|(name, _)| name)
    }

    /// The values that are listed for `name`, which are none if it takes any. `None` if it is absent.
    pub fn values_of(self, name: &str) -> Option<Vec<Text>> {
        let (_, values) = self.entries().find(|(own, _)| *own == name)?;
        Some(values.split_terminator('|').collect())
    }

    fn entries(self) -> impl Iterator<Item = (Text, Text)> {
        self.0.split_whitespace().map(|entry| entry.split_once('=').unwrap_or((entry, "")))
    }
}

/// Collects everything in a model that graphc can't run, so that one message can list it all.
#[derive(Debug, Default)]
pub struct Survey {
    missing: BTreeSet<String>,
}

impl Survey {
    /// Notes one thing, such as "the operator Foo".
    pub fn lacks(&mut self, what: String) {
        self.missing.insert(what);
    }

    /// Notes the `value` of an operator's attribute, if the row lists others and not that one. Case is
    /// left for the operator's function to judge.
    pub fn value(&mut self, (operator, row): (impl Display, Attributes), name: &str, value: &str) {
        let known = row.values_of(name).unwrap_or_default();
        if !known.is_empty() && !known.iter().any(|own| own.eq_ignore_ascii_case(value)) {
            self.lacks(format!("`{value}` as `{name}` of {operator} (only {})", known.join(", ")));
        }
    }

    /// An error that lists what is missing, if anything is.
    pub fn verdict(self) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let lines: String = self.missing.iter().flat_map(|what| ["\n  ", what]).collect();
        Err(Error::unsupported(format!("the model uses what graphc doesn't support:{lines}")))
    }
}

/// What a model's file says about itself. What it leaves out is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// The tool that wrote the file.
    pub producer_name: String,
    /// The model's namespace.
    pub domain: String,
    /// The model's own version.
    pub version: Option<i64>,
    /// What the model is.
    pub description: String,
    /// The name of its graph.
    pub graph_name: String,
    /// What its graph is.
    pub graph_description: String,
    /// Further entries, such as a vocabulary.
    pub custom: BTreeMap<String, String>,
    /// The names that the file gives to dimensions of its inputs and outputs.
    pub dimension_names: BTreeSet<String>,
}

/// The operator in an importer's origin of a node, which reads "Add `name`", after any calls that
/// lead to it. The origins of arguments, weights and the text form have none.
pub fn source_operator(origin: &str) -> Option<&str> {
    let (operator, _) = origin.rsplit("` > ").next()?.split_once(" `")?;
    operator.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(operator)
}
