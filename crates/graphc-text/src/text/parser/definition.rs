//! The top level of a file, and the types and bounds in its declarations.

use graphc_ir::Error;
use graphc_tensor::{InterleaveLayout, Layout, ScalarType};

use super::Parser;
use crate::text::VERSION;
use crate::text::error::{Fault, Result};
use crate::text::lexer::Kind;
use crate::text::syntax::{
    Bounds, Declaration, Definition, Function, Name, Parameter, ResultDeclaration, Type,
};

/// The most tokens that a file's calls may stand for. Without a limit, 60 functions that each call
/// the last one twice would never finish.
const MAX_INLINED_TOKENS: usize = 10_000_000;

impl Parser<'_> {
    pub(super) fn file(&mut self) -> Result<Vec<Definition>> {
        self.skip_separators();
        self.version()?;
        let mut definitions = Vec::new();
        while self.kind() != Kind::End {
            definitions.push(if self.accept_keyword("fn") {
                Definition::Function(self.function()?)
            } else if self.is_at_name() && matches!(self.text(1), "=" | ":") {
                let declaration = self.declaration()?;
                self.expect("=")?;
                self.skip_newlines();
                Definition::Constant(declaration, self.expression()?)
            } else {
                return Err(self.expected("`fn`, or a constant such as `scale = 0.5`"));
            });
            self.skip_separators();
        }
        Ok(definitions)
    }

    fn version(&mut self) -> Result<()> {
        if !self.accept_keyword("version") {
            return Ok(());
        }
        let (span, version) = (self.span(), self.integer::<i128>()?);
        if !(1..=VERSION).contains(&version) {
            let message = format!("this graphc reads text of version {VERSION}, not {version}");
            return Err(Fault::from(Error::unsupported(message)).at(span));
        }
        self.end_line()
    }

    fn function(&mut self) -> Result<Function> {
        let size_before = self.position + self.inlined;
        let name = self.name()?;
        let parameters = self.enclosed(["(", ")"], |p| {
            let is_state = p.accept_keyword("state");
            Ok(Parameter { declaration: p.declaration()?, is_state })
        })?;
        let results = match self.accept_on_any_line("->") {
            true => self.enclosed(["(", ")"], Self::result_declaration)?,
            false => Vec::new(),
        };
        let bounds = self.where_clause()?;
        let body = self.block("return")?;
        self.function_sizes.insert(name.text.clone(), self.position + self.inlined - size_before);
        Ok(Function { name, parameters, results, bounds, body })
    }

    /// Counts the tokens that a call of `function` stands for.
    pub(super) fn count_call(&mut self, function: &Name) -> Result<()> {
        self.inlined += self.function_sizes.get(&function.text).unwrap_or(&0);
        if self.inlined > MAX_INLINED_TOKENS {
            let message = format!("calls expand past the limit of {MAX_INLINED_TOKENS} tokens");
            return Err(Fault::limit(message).at(function.span));
        }
        Ok(())
    }

    fn result_declaration(&mut self) -> Result<ResultDeclaration> {
        let declaration = self.declaration()?;
        let updates = self.accept("updates").then(|| self.name()).transpose()?;
        Ok(ResultDeclaration { declaration, updates })
    }

    pub(super) fn declaration(&mut self) -> Result<Declaration> {
        let name = self.name()?;
        Ok(Declaration { name, ty: self.accept(":").then(|| self.array_type()).transpose()? })
    }

    fn array_type(&mut self) -> Result<Type> {
        let start = self.span();
        let Some(scalar_type) = ScalarType::from_name(self.text(0)) else {
            return Err(self.expected("a scalar type such as f32, i64 or bool"));
        };
        self.take();
        let shape = match self.is_at("[") {
            true => self.enclosed(["[", "]"], Self::expression)?,
            false => Vec::new(),
        };
        let layout = self.accept("{").then(|| self.layout()).transpose()?;
        Ok(Type { scalar_type, shape, layout, span: self.since(start) })
    }

    /// A layout as it displays itself, up to the closing brace.
    fn layout(&mut self) -> Result<Layout> {
        self.expect("order")?;
        let mut layout = Layout::ordered(self.enclosed(["[", "]"], Self::integer)?);
        if self.accept(",") {
            self.expect("axis")?;
            let dimension = self.integer()?;
            ["in", "blocks", "of"].into_iter().try_for_each(|word| self.expect(word))?;
            layout.interleave = Some(InterleaveLayout { dimension, factor: self.integer()? });
        }
        self.expect("}")?;
        Ok(layout)
    }

    pub(super) fn where_clause(&mut self) -> Result<Vec<Bounds>> {
        if self.accept_on_any_line("where") { self.separated(Self::bounds) } else { Ok(Vec::new()) }
    }

    fn bounds(&mut self) -> Result<Bounds> {
        let mut least = None;
        if !self.is_at_name() {
            least = Some(self.integer()?);
            self.expect("<=")?;
        }
        let name = self.name()?;
        if least.is_none() && self.accept(">=") {
            return Ok(Bounds { name, least: Some(self.integer()?), most: None });
        }
        if least.is_none() && !self.is_at("<=") {
            return Err(self.expected("`<=` or `>=`"));
        }
        Ok(Bounds { name, least, most: self.accept("<=").then(|| self.integer()).transpose()? })
    }
}
