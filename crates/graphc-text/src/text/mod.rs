//! The text form: graphs for people to write, and dumps that read back.
//!
//! `docs/text-form.md` describes the language. The lexer and the parser make a syntax tree, which
//! `lower` runs against a [`Builder`](graphc_ir::Builder). `print` goes the other way.
//!
//! ```
//! # use graphc_text::text::ToText;
//! let module = graphc_text::text::parse("fn main(x: f32[n]) -> (y) { y = 2 * x }", None)?;
//! assert_eq!(
//!     module.to_text(),
//!     "fn main(x: f32[n]) -> (y: f32[n]) {\n  y: f32[n] = 2.0 * x\n}\n"
//! );
//! # Ok::<(), graphc_text::text::ParseError>(())
//! ```

mod error;
mod lexer;
mod lower;
mod parser;
mod print;
mod syntax;
use graphc_ir::Module;

#[cfg(test)]
pub(crate) mod tests;

use std::path::Path;

pub use error::ParseError;
pub use print::{Printed, ToText};

/// The newest version of the language. A file that states none is of version 1.
const VERSION: i128 = 1;

/// How deep expressions, blocks and calls may nest. Parsing and lowering recurse at each level.
const MAX_NESTING: usize = 128;

/// Reads and verifies the functions in `source`. `file` is where it came from: errors name it, and
/// `load` reads from its folder, or else from the current one.
pub fn parse(source: &str, file: Option<&Path>) -> Result<Module, ParseError> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
    lexer::tokenize(source)
        .and_then(|tokens| parser::parse(source, &tokens))
        .and_then(|definitions| lower::lower(&definitions, folder))
        .map_err(|fault| ParseError::new(fault, source, file))
}
