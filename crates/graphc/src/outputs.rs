use std::ops::Index;

use graphc_tensor::NDArray;

/// The arrays that a run gives, by name and in the function's order.
///
/// Indexing with an unknown name panics, as a map's does.
#[derive(Clone, Debug, Default)]
pub struct Outputs(pub(crate) Vec<(String, NDArray)>);

impl Outputs {
    /// The output with this name.
    pub fn get(&self, name: &str) -> Option<&NDArray> {
        self.iter().find_map(|(own, array)| (own == name).then_some(array))
    }

    /// Takes out the output with this name.
    pub fn remove(&mut self, name: &str) -> Option<NDArray> {
        let position = self.iter().position(|(own, _)| own == name)?;
        Some(self.0.remove(position).1)
    }

    /// Each name and array.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &NDArray)> {
        self.0.iter().map(|(name, array)| (&**name, array))
    }
}

impl Index<&str> for Outputs {
    type Output = NDArray;

    fn index(&self, name: &str) -> &NDArray {
        self.get(name).unwrap_or_else(|| panic!("there is no output `{name}`"))
    }
}

impl IntoIterator for Outputs {
    type Item = (String, NDArray);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
