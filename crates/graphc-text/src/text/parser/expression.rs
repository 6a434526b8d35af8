//! Expressions, by precedence climbing.

use graphc_ir::MapFn;
use graphc_tensor::Number;

use super::Parser;
use crate::text::error::{Fault, Result};
use crate::text::lexer::Kind;
use crate::text::syntax::{Argument, Expression, ExpressionKind, Link, Operator, Subscript};

/// How tightly an operator binds, from the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    None,
    Or,
    And,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Power,
}

fn infix(text: &str) -> Option<(Operator, Precedence)> {
    use Operator::{Map, MatMul, Swapped};
    Some(match text {
        "||" => (Map(MapFn::Or), Precedence::Or),
        "&&" => (Map(MapFn::And), Precedence::And),
        "==" => (Map(MapFn::Eq), Precedence::Comparison),
        "!=" => (Map(MapFn::Ne), Precedence::Comparison),
        "<" => (Map(MapFn::Lt), Precedence::Comparison),
        "<=" => (Map(MapFn::Le), Precedence::Comparison),
        ">" => (Swapped(MapFn::Lt), Precedence::Comparison),
        ">=" => (Swapped(MapFn::Le), Precedence::Comparison),
        "|" => (Map(MapFn::Or), Precedence::BitOr),
        "^" => (Map(MapFn::Xor), Precedence::BitXor),
        "&" => (Map(MapFn::And), Precedence::BitAnd),
        "<<" => (Map(MapFn::Shl), Precedence::Shift),
        ">>" => (Map(MapFn::Shr), Precedence::Shift),
        "+" => (Map(MapFn::Add), Precedence::Sum),
        "-" => (Map(MapFn::Sub), Precedence::Sum),
        "*" => (Map(MapFn::Mul), Precedence::Product),
        "/" => (Map(MapFn::Div), Precedence::Product),
        "%" => (Map(MapFn::Rem), Precedence::Product),
        "@" => (MatMul, Precedence::Product),
        "**" => (Map(MapFn::Pow), Precedence::Power),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expression> {
        self.above(Precedence::None)
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn above(&mut self, floor: Precedence) -> Result<Expression> {
        self.nested(|p| {
            let first = p.prefixed()?;
            let links = p.links(floor)?;
            if links.is_empty() {
                return Ok(first);
            }
            let span = p.since(first.span);
            Ok(Expression { kind: ExpressionKind::Chain(Box::new(first), links), span })
        })
    }

    fn links(&mut self, floor: Precedence) -> Result<Vec<Link>> {
        let (mut links, mut previous) = (Vec::new(), Precedence::None);
        while let Some((operator, own)) = infix(self.text(0)).filter(|(_, own)| *own > floor) {
            let span = self.span();
            if own == Precedence::Comparison && previous == own {
                return Err(Fault::new("comparisons don't chain; join them with `&&`").at(span));
            }
            self.take();
            self.skip_newlines();
            // `**` alone groups to the right.
            let operand = self.above(own.min(Precedence::Product))?;
            links.push(Link { operator, span, operand });
            previous = own;
        }
        Ok(links)
    }

    fn prefixed(&mut self) -> Result<Expression> {
        let start = self.span();
        let function = match self.text(0) {
            "-" => MapFn::Neg,
            "!" | "~" => MapFn::Not,
            _ => return self.primary().and_then(|primary| self.indexed(primary)),
        };
        self.take();
        let operand = Box::new(self.above(Precedence::Product)?);
        Ok(Expression { kind: ExpressionKind::Unary(function, operand), span: self.since(start) })
    }

    fn indexed(&mut self, array: Expression) -> Result<Expression> {
        if !self.is_at("[") {
            return Ok(array);
        }
        let subscripts = self.enclosed(["[", "]"], Self::subscript)?;
        let span = self.since(array.span);
        let kind = ExpressionKind::Index(Box::new(array), subscripts);
        self.nested(|p| p.indexed(Expression { kind, span }))
    }

    fn subscript(&mut self) -> Result<Subscript> {
        if self.accept("...") {
            return Ok(Subscript::Ellipsis);
        }
        if self.accept("none") {
            return Ok(Subscript::NewAxis);
        }
        let mut parts = Box::new([None, None, None]);
        if !self.is_at(":") {
            let position = self.expression()?;
            if !self.is_at(":") {
                return Ok(Subscript::Position(position));
            }
            parts[0] = Some(position);
        }
        for part in &mut parts[1..] {
            if self.accept(":") && !matches!(self.text(0), ":" | "," | "]") {
                *part = Some(self.expression()?);
            }
        }
        Ok(Subscript::Range(parts))
    }

    fn primary(&mut self) -> Result<Expression> {
        let start = self.span();
        let kind = match self.kind() {
            Kind::Integer => ExpressionKind::Number(Number::Int(self.integer()?)),
            Kind::Float => ExpressionKind::Number(Number::Float(self.float()?)),
            Kind::Text => ExpressionKind::Text(self.string()?),
            Kind::Word | Kind::Quoted if self.text(1) == "(" => self.call()?,
            Kind::Word | Kind::Quoted => ExpressionKind::Name(self.name()?),
            _ if self.is_at("[") => {
                ExpressionKind::List(self.enclosed(["[", "]"], Self::expression)?)
            }
            _ if self.accept("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                inner.kind
            }
            _ => return Err(self.expected("a value")),
        };
        Ok(Expression { kind, span: self.since(start) })
    }

    fn float(&mut self) -> Result<f64> {
        let span = self.span();
        let number = self.take().replace('_', "").parse().ok().filter(|x: &f64| x.is_finite());
        number.ok_or_else(|| Fault::new("the number is out of range").at(span))
    }

    fn call(&mut self) -> Result<ExpressionKind> {
        let function = self.name()?;
        self.count_call(&function)?;
        let mut has_keyword = false;
        let arguments = self.enclosed(["(", ")"], |p| {
            has_keyword |= p.text(1) == "=";
            if has_keyword && p.text(1) != "=" {
                return Err(p.expected("`keyword = value` after a keyword argument"));
            }
            let keyword = has_keyword.then(|| p.name()).transpose()?;
            p.position += usize::from(has_keyword);
            Ok(Argument { keyword, value: p.expression()? })
        })?;
        Ok(ExpressionKind::Call(function, arguments))
    }
}
