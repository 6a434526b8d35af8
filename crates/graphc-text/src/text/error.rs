//! Errors that point into the source.

use std::fmt;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use graphc_ir::{Error, ErrorKind};

use super::lexer::Span;

/// Why a text could not be read. It displays the cause, the position and the line itself.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{report}")]
pub struct ParseError {
    /// Whose fault it is.
    pub kind: ErrorKind,
    /// The cause alone.
    pub message: String,
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
    report: String,
}

impl ParseError {
    pub(super) fn new(fault: Fault, source: &str, file: Option<&Path>) -> Self {
        let (Error { kind, message, .. }, span) = (*fault.error, fault.span.unwrap_or(Span::START));
        let start = source[..span.start].rfind(['\n', '\r']).map_or(0, |end| end + 1);
        let line = source[start..].split(['\n', '\r']).next().unwrap_or_default();
        let marked = span.start - start..line.len().min(span.end - start);
        let excerpt = Snippet::source(line)
            .line_start(span.line)
            .path(file.map_or("<text>".into(), Path::to_string_lossy))
            .annotation(AnnotationKind::Primary.span(marked));
        let group = Level::ERROR.no_name().primary_title(&message).element(excerpt);
        let report = Renderer::plain().render(&[group]);
        Self { kind, message, line: span.line, column: span.column, report }
    }
}

/// Shows the report, so that `unwrap` does too.
impl fmt::Debug for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(super) type Result<T> = std::result::Result<T, Fault>;

/// An error on its way out, which takes the position of the innermost syntax that it passes.
pub(super) struct Fault {
    error: Box<Error>,
    span: Option<Span>,
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Error::invalid(message).into()
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Error::limit(message).into()
    }

    pub fn at(mut self, span: Span) -> Self {
        self.span.get_or_insert(span);
        self
    }

    /// Adds words after the cause.
    pub fn noting(mut self, note: &str) -> Self {
        self.error.message.push_str(note);
        self
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error: Box::new(error), span: None }
    }
}

/// Gives an error a position, unless it has one.
pub(super) trait At<T> {
    fn at(self, span: Span) -> Result<T>;
}

impl<T, E: Into<Fault>> At<T> for std::result::Result<T, E> {
    fn at(self, span: Span) -> Result<T> {
        self.map_err(|error| error.into().at(span))
    }
}
