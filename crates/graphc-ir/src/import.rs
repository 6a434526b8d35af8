//! What the importers of other tools' formats share: how a row of their tables of operators lists its
//! attributes, and the survey of all that a model uses and graphc lacks.

use std::collections::BTreeSet;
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
