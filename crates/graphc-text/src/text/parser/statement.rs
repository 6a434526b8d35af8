//! Blocks and the statements in them.

use super::Parser;
use crate::text::error::Result;
use crate::text::lexer::{Kind, Span};
use crate::text::syntax::{Block, Choice, Repetition, Source, Statement, StatementKind};

impl Parser<'_> {
    /// Statements in braces. The last may give the results, after the word `finish`.
    pub(super) fn block(&mut self, finish: &str) -> Result<Block> {
        self.skip_newlines();
        self.expect("{")?;
        self.skip_separators();
        let mut block = Block::empty(self.span());
        while !(self.is_at("}") || self.is_at_keyword(finish) || self.is_at_keyword("while")) {
            if self.kind() == Kind::End {
                return Err(self.expected("`}`"));
            }
            let span = self.span();
            block.statements.push(Statement { kind: self.nested(Self::statement)?, span });
            self.end_line()?;
        }
        let end = self.span();
        if self.accept(finish) {
            block.results = Some(self.separated(Self::expression)?);
            self.skip_separators();
        }
        if self.accept("while") {
            block.condition = Some(self.expression()?);
            self.skip_separators();
        }
        self.expect("}")?;
        Ok(Block { end: self.since(end), ..block })
    }

    fn statement(&mut self) -> Result<StatementKind> {
        if self.is_at_keyword("if") || self.is_at_keyword("for") {
            Ok(StatementKind::Assign(Vec::new(), self.source()?))
        } else if self.accept_keyword("bind") {
            let name = self.name()?;
            self.expect("=")?;
            Ok(StatementKind::Bind(name, self.expression()?, self.where_clause()?))
        } else if self.accept_keyword("require") {
            let condition = self.expression()?;
            let message = self.accept(",").then(|| self.string()).transpose()?;
            Ok(StatementKind::Require(condition, message))
        } else if self.accept_keyword("fail") {
            Ok(StatementKind::Fail(self.string()?))
        } else if self.is_at_keyword("return") || self.is_at_keyword("yield") {
            let rule = "; `return` ends a function, and `yield` a branch or loop";
            Err(self.expected("a statement").noting(rule))
        } else if (self.text(1), self.text(2)) == ("<", "-") {
            let state = self.name()?;
            self.position += 2;
            Ok(StatementKind::Update(state, self.expression()?))
        } else {
            let targets = self.separated(Self::declaration)?;
            self.expect("=")?;
            self.skip_newlines();
            Ok(StatementKind::Assign(targets, self.source()?))
        }
    }

    fn source(&mut self) -> Result<Source> {
        if self.accept("if") {
            Ok(Source::If(self.choice()?))
        } else if self.accept("for") {
            Ok(Source::For(self.repetition()?))
        } else {
            Ok(Source::Expression(self.expression()?))
        }
    }

    fn choice(&mut self) -> Result<Box<Choice>> {
        let condition = self.expression()?;
        let yes = self.block("yield")?;
        let no = match self.accept_on_any_line("else") {
            true => self.block("yield")?,
            false => Block::empty(yes.end),
        };
        Ok(Box::new(Choice { condition, branches: [yes, no], bounds: self.where_clause()? }))
    }

    fn repetition(&mut self) -> Result<Box<Repetition>> {
        let index = self.name()?;
        self.expect("in")?;
        let start = self.expression()?;
        self.expect("..")?;
        let range = [start, self.expression()?];
        let mut carried = Vec::new();
        if self.accept_on_any_line("with") {
            carried = self.enclosed(["(", ")"], |p| {
                let declaration = p.declaration()?;
                p.expect("=")?;
                Ok((declaration, p.expression()?))
            })?;
        }
        let body = self.block("yield")?;
        let count = self.accept("as").then(|| self.name()).transpose()?;
        let bounds = self.where_clause()?;
        Ok(Box::new(Repetition { index, range, carried, body, count, bounds }))
    }
}

impl Block {
    fn empty(end: Span) -> Self {
        Self { statements: Vec::new(), results: None, condition: None, end }
    }
}
