//! The syntax tree.

use std::fmt;

use graphc_ir::MapFn;
use graphc_tensor::{Layout, Number, ScalarType};

use super::lexer::Span;

pub struct Name {
    pub text: String,
    /// Whether it is in backticks, and so has none of the language's own meanings.
    pub is_quoted: bool,
    pub span: Span,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.text)
    }
}

/// What stands at the top level of a file.
pub enum Definition {
    Constant(Declaration, Expression),
    Function(Function),
}

pub struct Function {
    pub name: Name,
    pub parameters: Vec<Parameter>,
    pub results: Vec<ResultDeclaration>,
    pub bounds: Vec<Bounds>,
    pub body: Block,
}

/// `name` or `name: type`.
pub struct Declaration {
    pub name: Name,
    pub ty: Option<Type>,
}

pub struct Parameter {
    pub declaration: Declaration,
    pub is_state: bool,
}

pub struct ResultDeclaration {
    pub declaration: Declaration,
    /// The state that this result replaces.
    pub updates: Option<Name>,
}

pub struct Type {
    pub scalar_type: ScalarType,
    pub shape: Vec<Expression>,
    pub layout: Option<Layout>,
    pub span: Span,
}

/// `least <= name <= most`, in a `where` clause.
pub struct Bounds {
    pub name: Name,
    pub least: Option<i64>,
    pub most: Option<i64>,
}

pub struct Block {
    pub statements: Vec<Statement>,
    /// What follows `return` in a function, or `yield` elsewhere.
    pub results: Option<Vec<Expression>>,
    /// What follows `while`.
    pub condition: Option<Expression>,
    /// From the last statement's keyword, if it has one, to the closing brace.
    pub end: Span,
}

pub struct Statement {
    pub kind: StatementKind,
    /// The first token.
    pub span: Span,
}

pub enum StatementKind {
    Assign(Vec<Declaration>, Source),
    Update(Name, Expression),
    Bind(Name, Expression, Vec<Bounds>),
    Require(Expression, Option<String>),
    Fail(String),
}

/// The right side of an assignment.
pub enum Source {
    Expression(Expression),
    If(Box<Choice>),
    For(Box<Repetition>),
}

pub struct Choice {
    pub condition: Expression,
    pub branches: [Block; 2],
    pub bounds: Vec<Bounds>,
}

pub struct Repetition {
    pub index: Name,
    pub range: [Expression; 2],
    pub carried: Vec<(Declaration, Expression)>,
    pub body: Block,
    /// The name for the number of iterations that ran.
    pub count: Option<Name>,
    pub bounds: Vec<Bounds>,
}

pub struct Expression {
    pub kind: ExpressionKind,
    pub span: Span,
}

pub enum ExpressionKind {
    Number(Number),
    Text(String),
    Name(Name),
    List(Vec<Expression>),
    Unary(MapFn, Box<Expression>),
    /// Operators that apply from left to right. It is flat, so that a long sum needs no stack.
    Chain(Box<Expression>, Vec<Link>),
    Call(Name, Vec<Argument>),
    Index(Box<Expression>, Vec<Subscript>),
}

pub struct Link {
    pub operator: Operator,
    pub span: Span,
    pub operand: Expression,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Map(MapFn),
    /// The function of the operands in the other order: `a > b` is `b < a`.
    Swapped(MapFn),
    MatMul,
}

pub struct Argument {
    pub keyword: Option<Name>,
    pub value: Expression,
}

pub enum Subscript {
    Position(Expression),
    /// `start:stop:step`.
    Range(Box<[Option<Expression>; 3]>),
    NewAxis,
    Ellipsis,
}

impl Expression {
    pub fn as_name(&self) -> Option<&Name> {
        match &self.kind {
            ExpressionKind::Name(name) => Some(name),
            _ => None,
        }
    }
}
