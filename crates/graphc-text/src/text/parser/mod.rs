//! Tokens to a syntax tree, by recursive descent.

mod definition;
mod expression;
mod statement;

use rustc_hash::FxHashMap;

use super::MAX_NESTING;
use super::error::{Fault, Result};
use super::lexer::{Kind, Span, Token};
use super::syntax::{Definition, Name};

/// The most characters of a token that a message repeats.
const SHOWN_CHARACTERS: usize = 40;

pub fn parse(source: &str, tokens: &[Token]) -> Result<Vec<Definition>> {
    let function_sizes = FxHashMap::default();
    Parser { source, tokens, position: 0, depth: 0, function_sizes, inlined: 0 }.file()
}

struct Parser<'a> {
    source: &'a str,
    tokens: &'a [Token],
    position: usize,
    depth: usize,
    /// The tokens of each function so far, with those of the functions that it calls.
    function_sizes: FxHashMap<String, usize>,
    /// The tokens that the calls so far stand for.
    inlined: usize,
}

impl<'a> Parser<'a> {
    fn token(&self, ahead: usize) -> Token {
        self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    fn text(&self, ahead: usize) -> &'a str {
        let span = self.token(ahead).span;
        &self.source[span.start..span.end]
    }

    fn kind(&self) -> Kind {
        self.token(0).kind
    }

    fn span(&self) -> Span {
        self.token(0).span
    }

    /// From `start` to the end of the last token that was taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.position - 1].span)
    }

    fn take(&mut self) -> &'a str {
        let text = self.text(0);
        self.position += 1;
        text
    }

    fn is_at(&self, text: &str) -> bool {
        self.text(0) == text
    }

    fn is_at_name(&self) -> bool {
        matches!(self.kind(), Kind::Word | Kind::Quoted)
    }

    /// Whether `word` comes next, and not as a name that is being declared or assigned.
    fn is_at_keyword(&self, word: &str) -> bool {
        self.is_at(word) && !matches!(self.text(1), "=" | "," | ":" | "<" | ")")
    }

    fn accept(&mut self, text: &str) -> bool {
        let found = self.is_at(text);
        self.position += usize::from(found);
        found
    }

    fn accept_keyword(&mut self, word: &str) -> bool {
        self.is_at_keyword(word) && self.accept(word)
    }

    /// Takes `text` if it comes next, on this line or at the start of a later one.
    fn accept_on_any_line(&mut self, text: &str) -> bool {
        let before = self.position;
        self.skip_newlines();
        let found = self.accept_keyword(text);
        if !found {
            self.position = before;
        }
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.accept(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, what: &str) -> Fault {
        let found = match self.kind() {
            Kind::Newline => "the end of the line".into(),
            Kind::End => "the end of the file".into(),
            _ => format!("`{:.SHOWN_CHARACTERS$}`", self.text(0)),
        };
        let hint = if (self.text(0), self.text(1)) == ("/", "/") || self.follows_slash() {
            "; a comment starts with `#`, and `/` on sizes rounds down"
        } else {
            ""
        };
        Fault::new(format!("expected {what}, found {found}{hint}")).at(self.span())
    }

    fn follows_slash(&self) -> bool {
        self.is_at("/") && self.source[..self.span().start].ends_with('/')
    }

    fn skip_newlines(&mut self) {
        while self.kind() == Kind::Newline {
            self.position += 1;
        }
    }

    fn skip_separators(&mut self) {
        while self.kind() == Kind::Newline || self.is_at(";") {
            self.position += 1;
        }
    }

    fn is_at_line_end(&self) -> bool {
        matches!(self.kind(), Kind::Newline | Kind::End) || self.is_at(";") || self.is_at("}")
    }

    fn end_line(&mut self) -> Result<()> {
        if !self.is_at_line_end() {
            return Err(self.expected("the end of the line"));
        }
        self.skip_separators();
        Ok(())
    }

    /// One or more items with commas between them.
    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(",") {
            self.skip_newlines();
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Items with commas between them, and maybe after the last, inside a pair of brackets.
    fn enclosed<T>(
        &mut self,
        [open, close]: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let line = self.span().line;
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.accept(close) {
            items.push(item(self)?);
            if !self.accept(",") && !self.is_at(close) {
                let what = format!("`,` or the `{close}` for the `{open}` in line {line}");
                return Err(self.expected(&what));
            }
        }
        Ok(items)
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            let message = format!("the nesting is past the limit of {MAX_NESTING} levels");
            return Err(Fault::limit(message).at(self.span()));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn name(&mut self) -> Result<Name> {
        let (span, text) = (self.span(), self.text(0));
        let name = match self.kind() {
            Kind::Word => Name { text: text.into(), is_quoted: false, span },
            Kind::Quoted => {
                Name { text: text[1..text.len() - 1].replace("``", "`"), is_quoted: true, span }
            }
            _ => return Err(self.expected("a name")),
        };
        self.position += 1;
        Ok(name)
    }

    /// A text in double quotes, which has JSON's escapes.
    fn string(&mut self) -> Result<String> {
        if self.kind() != Kind::Text {
            return Err(self.expected("a text in double quotes"));
        }
        let span = self.span();
        serde_json::from_str(self.take()).map_err(|_| {
            Fault::new(r"a text needs JSON's escapes: \\ for a backslash, \t for a tab").at(span)
        })
    }

    /// A whole number, maybe negative.
    fn integer<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let start = self.span();
        let sign = if self.accept("-") { -1 } else { 1 };
        if self.kind() != Kind::Integer {
            return Err(self.expected("a whole number"));
        }
        let magnitude = self.take().replace('_', "").parse::<i128>().ok();
        let number = magnitude.and_then(|magnitude| (sign * magnitude).try_into().ok());
        number.ok_or_else(|| Fault::new("the number is out of range").at(self.since(start)))
    }
}
