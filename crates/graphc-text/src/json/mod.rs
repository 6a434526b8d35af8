//! The JSON form: graphs for programs to write. `docs/text-form.md` gives the schema.
//!
//! ```
//! let module = graphc_text::json::from_str(r#"{"version": 1, "functions": [{
//!     "name": "main",
//!     "inputs": [{"name": "x", "scalar_type": "f32", "shape": ["batch", 4]}],
//!     "nodes": [{"results": ["e"], "op": {"map": "exp"}, "operands": ["x"]}],
//!     "outputs": [{"name": "y", "value": "e"}]
//! }]}"#)?;
//! # use graphc_text::text::ToText;
//! assert!(module.to_text().contains("y: f32[batch, 4] = exp(x)"));
//! # Ok::<(), graphc_ir::Error>(())
//! ```

mod constant;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use graphc_ir::{Constant, Error, Module, Result};
use graphc_tensor::Blob;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use self::schema::{Data, to_raw};

/// The newest version of the schema.
const VERSION: u64 = 1;

/// The module as JSON, with all its constants.
pub fn to_string(module: &Module) -> String {
    write::write(module, &mut constant::embedded)
}

/// Like [`to_string`], but the elements of large constants go to `store`, once for each constant
/// however many nodes share it. The JSON holds the reference that `store` returns.
///
/// # Panics
/// If a reference has no JSON form, as a map whose keys are not strings.
pub fn to_string_with<R: Serialize>(
    module: &Module,
    mut store: impl FnMut(&Constant) -> R,
) -> String {
    write::write(module, &mut |constant| Data::External(to_raw(&store(constant))))
}

/// Reads and verifies a module.
pub fn from_str(text: &str) -> Result<Module> {
    from_str_with(text, |_: IgnoredAny| Err(Error::invalid("its data is outside the JSON")))
}

/// Like [`from_str`], where `fetch` gives the bytes for each reference of [`to_string_with`].
pub fn from_str_with<R: DeserializeOwned>(
    text: &str,
    mut fetch: impl FnMut(R) -> Result<Blob>,
) -> Result<Module> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    read::read(text, &mut |reference| fetch(read::parse_part(reference)?))
}
