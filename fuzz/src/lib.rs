//! What the fuzz targets ask of a reader, besides that it neither panics nor hangs.

use std::fmt::Display;

use graphc_ir::{Error, ErrorKind, Module, verify};
use graphc_text::text::ToText;
use graphc_text::{json, text};

/// A reader gives a sound module that can be saved, or an error that is the input's fault.
pub fn check(outcome: Result<Module, Error>) {
    match outcome {
        Ok(module) => check_module(&module),
        Err(error) => assert_ne!(error.kind, ErrorKind::Internal, "{error}"),
    }
}

fn check_module(module: &Module) {
    module.functions.iter().for_each(|(_, graph)| verify(graph).unwrap());
    // A `.gcx` file holds the JSON form, and `graphc dump` prints the text form.
    let printed = module.to_text();
    if let Err(error) = json::from_str(&json::to_string(module)) {
        unreadable(error.kind, &error, &printed);
    }
    if let Err(error) = text::parse(&printed, None) {
        unreadable(error.kind, &error, &printed);
    }
}

/// A graph may be past a limit of a form other than the one that it was read from.
fn unreadable(kind: ErrorKind, error: &dyn Display, printed: &str) {
    assert_eq!(kind, ErrorKind::Limit, "what was written can't be read: {error}\n{printed}");
}
