//! Reads a node's attributes. Each reader checks the attribute's type.

use graphc_ir::{Builder, Constant, Error, Result, Value, ensure};
use graphc_tensor::file::tensor_proto;
use graphc_tensor::{MAX_ELEMENTS, ScalarType};

use super::Node;
use crate::proto::{AttributeProto, AttributeType, GraphProto};

impl<'a> Node<'a> {
    /// The attribute with this name, if the node has it.
    pub fn attribute(&self, name: &str, kind: AttributeType) -> Result<Option<&'a AttributeProto>> {
        let Some(found) = self.attributes.iter().find(|each| each.content.0 == name) else {
            return Ok(None);
        };
        found.is_read.set(true);
        let attribute = found.content.1;
        ensure!(attribute.kind == kind as i32, "the attribute `{name}` must be of type {kind:?}");
        Ok(Some(attribute))
    }

    /// Accepts attributes that can't change the results, named with spaces between them.
    pub fn ignore(&self, names: &str) {
        let is_named = |name: &str| names.split_whitespace().any(|ignored| ignored == name);
        let named = self.attributes.iter().filter(|each| is_named(each.content.0));
        named.for_each(|each| each.is_read.set(true));
    }

    /// An attribute that must be there, as in `n.required("axis", Node::maybe_int)`.
    pub fn required<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        let missing = || Error::invalid(format!("the attribute `{name}` is missing"));
        read(self, name)?.ok_or_else(missing)
    }

    pub fn maybe_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, AttributeType::Int)?.map(|attribute| attribute.i))
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.maybe_int(name)?.unwrap_or(default))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    /// An integer that is at least 1.
    pub fn count(&self, name: &str) -> Result<Option<usize>> {
        self.maybe_int(name)?.map(|count| positive(name, count)).transpose()
    }

    /// The position of the axis of `x` that the attribute `axis` names.
    pub fn axis(&self, b: &Builder, x: Value, default: i64) -> Result<usize> {
        b.axis(x, self.int("axis", default)?)
    }

    pub fn maybe_float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.attribute(name, AttributeType::Float)?.map(|attribute| attribute.f.into()))
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f64> {
        Ok(self.maybe_float(name)?.unwrap_or(default.into()))
    }

    pub fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.attribute(name, AttributeType::Ints)?.map(|attribute| attribute.ints.clone()))
    }

    /// Integers that are at least 1.
    pub fn counts(&self, name: &str) -> Result<Option<Vec<usize>>> {
        let all_positive = |ints: Vec<_>| ints.into_iter().map(|x| positive(name, x)).collect();
        self.ints(name)?.map(all_positive).transpose()
    }

    pub fn floats(&self, name: &str) -> Result<Option<Vec<f64>>> {
        let attribute = self.attribute(name, AttributeType::Floats)?;
        Ok(attribute.map(|attribute| attribute.floats.iter().copied().map(f64::from).collect()))
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let attribute = self.attribute(name, AttributeType::String)?;
        Ok(attribute.map(|attribute| attribute.s.clone()))
    }

    pub fn texts(&self, name: &str) -> Result<Option<Vec<String>>> {
        let attribute = self.attribute(name, AttributeType::Strings)?;
        Ok(attribute.map(|attribute| attribute.strings.clone()))
    }

    /// The meaning of the word that the attribute holds. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let is_listed = |&(word, _): &(&str, T)| word.is_empty() || !self.row_omits(name, word);
        debug_assert!(choices.iter().all(is_listed), "the row lacks a value of `{name}`");
        let word = self.text(name)?.unwrap_or_else(|| choices[0].0.into());
        let chosen = choices.iter().find(|(known, _)| *known == word);
        chosen.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(known, _)| *known).collect();
            Error::unsupported(format!("`{name}` is `{word}`, and none of {}", words.join(", ")))
        })
    }

    /// The type whose number the attribute holds. The number 0 counts as no attribute.
    pub fn scalar_type(&self, name: &str) -> Result<Option<ScalarType>> {
        let decode = |number: i64| {
            tensor_proto::scalar_type(number.try_into().unwrap_or(i32::MAX))
                .map_err(|why| Error::unsupported(why.to_string()))
        };
        self.maybe_int(name)?.filter(|&number| number != 0).map(decode).transpose()
    }

    pub fn tensor(&self, name: &str) -> Result<Option<Constant>> {
        let tensor = self.attribute(name, AttributeType::Tensor)?.and_then(|x| x.t.as_ref());
        tensor.map(|tensor| self.scope.import.model.weights.constant(tensor)).transpose()
    }

    pub fn graph(&self, name: &str) -> Result<Option<&'a GraphProto>> {
        Ok(self.attribute(name, AttributeType::Graph)?.and_then(|x| x.g.as_deref()))
    }
}

fn positive(name: &str, count: i64) -> Result<usize> {
    let fits = (1..=MAX_ELEMENTS).contains(&count);
    ensure!(fits, "`{name}` must be from 1 to {MAX_ELEMENTS}, and is {count}");
    Ok(count as usize)
}
