//! Cuts the source into tokens. No word is reserved, so a new keyword breaks no old file.

use logos::Logos;

use super::error::{Fault, Result};

/// A range of bytes in the source, and the line and column of its start.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: usize,
    pub end: usize,
    pub line: usize,
    pub column: usize,
}

impl Span {
    pub const START: Self = Self { start: 0, end: 0, line: 1, column: 1 };

    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }

    /// The span of `start..end`, which is no earlier in `source` than this one.
    fn advanced(mut self, source: &str, start: usize, end: usize) -> Self {
        for (offset, character) in source[self.start..start].char_indices() {
            let ends_line = character == '\n'
                || character == '\r' && !source[self.start + offset..].starts_with("\r\n");
            (self.line, self.column) =
                if ends_line { (self.line + 1, 1) } else { (self.line, self.column + 1) };
        }
        Self { start, end, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
#[logos(skip r"[ \t\f\u{a0}]+")]
#[logos(skip(r"#[^\r\n]*", allow_greedy = true))]
pub enum Kind {
    #[regex(r"[\p{XID_Start}_]\p{XID_Continue}*")]
    Word,
    #[regex(r"`([^`]|``)*`")]
    Quoted,
    #[regex(r"[0-9][0-9_]*")]
    Integer,
    #[regex(r"[0-9][0-9_]*(\.[0-9][0-9_]*|(\.[0-9][0-9_]*)?[eE][+-]?[0-9]+)")]
    Float,
    #[regex(r#""([^"\\\r\n]|\\[^\r\n])*""#)]
    Text,
    #[regex(r"[-+*/%@&|^~!<>=,:;()\[\]{}]|\*\*|<<|>>|&&|\|\||[=!<>]=|->|\.\.|\.\.\.")]
    Punctuation,
    #[regex(r"\r\n|\n|\r")]
    Newline,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

/// The tokens, the last of which is [`Kind::End`]. Lines don't end inside `()` and `[]`.
pub fn tokenize(source: &str) -> Result<Vec<Token>> {
    let (mut tokens, mut span, mut open) = (Vec::new(), Span::START, 0_usize);
    for (kind, range) in Kind::lexer(source).spanned() {
        span = span.advanced(source, range.start, range.end);
        let kind = kind.map_err(|()| stray(source, span))?;
        match &source[range] {
            "(" | "[" => open += 1,
            ")" | "]" => open = open.saturating_sub(1),
            _ if kind == Kind::Newline && open > 0 => continue,
            _ => {}
        }
        tokens.push(Token { kind, span });
    }
    let last = tokens.iter().rfind(|token| token.kind != Kind::Newline);
    let last = last.map_or(Span::START, |token| token.span);
    tokens.push(Token { kind: Kind::End, span: last.advanced(source, last.end, last.end) });
    Ok(tokens)
}

fn stray(source: &str, span: Span) -> Fault {
    let character = source[span.start..].chars().next().unwrap_or_default();
    let message = match character {
        '"' => "the text has no closing `\"`".into(),
        '`' => "the name has no closing backtick".into(),
        '.' => "a `.` needs a digit on each side, as in 1.0 and 0.5".into(),
        _ => format!("unexpected character {character:?}"),
    };
    Fault::new(message).at(Span { end: span.start + character.len_utf8(), ..span })
}
