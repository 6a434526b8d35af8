//! The scalar functions that [`Op::Map`](crate::Op::Map) applies to each element.

use graphc_tensor::ScalarType;

use crate::{Dots, Result, ensure};

/// The operand types that a function accepts.
#[derive(Clone, Copy)]
enum Domain {
    Float,
    Number,
    Integer,
    /// Integers and `bool`.
    Bits,
    /// Numbers and `bool`.
    Ordered,
}

macro_rules! map_functions {
    ($($(#[$doc:meta])* $variant:ident $name:literal $arity:literal $domain:ident,)*) => {
        /// A function of a few scalars. Integer arithmetic wraps, and NaN propagates.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum MapFn {
            $($(#[$doc])* $variant,)*
            /// The second operand where the first, a `bool`, is true, and else the third.
            Select,
            /// Converts by the rules of [`ScalarType::encode`].
            Cast(ScalarType),
            /// Reads the same bits as another type of the same width. Neither is `bool`.
            Bitcast(ScalarType),
            /// Only the layout pass makes this, so no stored form has it.
            Dots(Dots),
        }

        impl MapFn {
            /// Every function that has no attribute.
            pub const PLAIN: &[Self] = &[$(Self::$variant,)* Self::Select];

            /// The name in the text form.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Select => "select",
                    Self::Cast(_) => "cast",
                    Self::Bitcast(_) => "bitcast",
                    Self::Dots(_) => "dots",
                }
            }

            /// The number of operands.
            pub fn arity(self) -> usize {
                match self {
                    $(Self::$variant => $arity,)*
                    Self::Select => 3,
                    Self::Cast(_) | Self::Bitcast(_) => 1,
                    Self::Dots(dots) => 1 + dots.words() + dots.code_words(),
                }
            }

            fn domain(self) -> Option<Domain> {
                match self {
                    $(Self::$variant => Some(Domain::$domain),)*
                    Self::Select | Self::Cast(_) | Self::Bitcast(_) | Self::Dots(_) => None,
                }
            }
        }
    };
}

map_functions! {
    /// `-x`.
    Neg "neg" 1 Number,
    /// `|x|`.
    Abs "abs" 1 Number,
    /// `√x`.
    Sqrt "sqrt" 1 Float,
    /// `eˣ`.
    Exp "exp" 1 Float,
    /// `eˣ - 1`, accurate near zero.
    Expm1 "expm1" 1 Float,
    /// The natural logarithm.
    Log "log" 1 Float,
    /// `log(1 + x)`, accurate near zero.
    Log1p "log1p" 1 Float,
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid "sigmoid" 1 Float,
    /// The error function.
    Erf "erf" 1 Float,
    /// The sine.
    Sin "sin" 1 Float,
    /// The cosine.
    Cos "cos" 1 Float,
    /// The tangent.
    Tan "tan" 1 Float,
    /// The inverse sine.
    Asin "asin" 1 Float,
    /// The inverse cosine.
    Acos "acos" 1 Float,
    /// The inverse tangent.
    Atan "atan" 1 Float,
    /// The hyperbolic sine.
    Sinh "sinh" 1 Float,
    /// The hyperbolic cosine.
    Cosh "cosh" 1 Float,
    /// The hyperbolic tangent.
    Tanh "tanh" 1 Float,
    /// The inverse hyperbolic sine.
    Asinh "asinh" 1 Float,
    /// The inverse hyperbolic cosine.
    Acosh "acosh" 1 Float,
    /// The inverse hyperbolic tangent.
    Atanh "atanh" 1 Float,
    /// Rounds down.
    Floor "floor" 1 Float,
    /// Rounds up.
    Ceil "ceil" 1 Float,
    /// Rounds to nearest, ties to even.
    Round "round" 1 Float,
    /// Rounds towards zero.
    Trunc "trunc" 1 Float,
    /// Logical or bitwise negation.
    Not "not" 1 Bits,
    /// `a + b`.
    Add "add" 2 Number,
    /// `a - b`.
    Sub "sub" 2 Number,
    /// `a * b`.
    Mul "mul" 2 Number,
    /// `a / b`. Integers round towards zero; `a / 0` is 0, and `MIN / -1` is `MIN`.
    Div "div" 2 Number,
    /// The remainder with the sign of `a`, as C's `fmod`. For integers `a % 0` is 0.
    Rem "rem" 2 Number,
    /// `aᵇ`, as C's `pow`.
    Pow "pow" 2 Float,
    /// The smaller operand, or NaN if either is. Either zero may stand for the other.
    Min "min" 2 Ordered,
    /// The larger operand, or NaN if either is. Either zero may stand for the other.
    Max "max" 2 Ordered,
    /// Logical or bitwise and.
    And "and" 2 Bits,
    /// Logical or bitwise or.
    Or "or" 2 Bits,
    /// Logical or bitwise exclusive or.
    Xor "xor" 2 Bits,
    /// `a << b`. A negative count, or one of the type's width or more, shifts every bit out.
    Shl "shl" 2 Integer,
    /// `a >> b`, copying the sign of a signed type. Counts are as for [`MapFn::Shl`].
    Shr "shr" 2 Integer,
    /// `a == b`, as a `bool`.
    Eq "eq" 2 Ordered,
    /// `a != b`, as a `bool`.
    Ne "ne" 2 Ordered,
    /// `a < b`, as a `bool`.
    Lt "lt" 2 Ordered,
    /// `a <= b`, as a `bool`.
    Le "le" 2 Ordered,
}

impl MapFn {
    /// The function without attributes that has this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::PLAIN.iter().copied().find(|function| function.name() == name)
    }

    /// Whether the function compares two operands.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }

    /// The type of the result for operands of these types.
    pub fn result_type(self, operands: &[ScalarType]) -> Result<ScalarType> {
        let (name, arity) = (self.name(), self.arity());
        ensure!(operands.len() == arity, "{name} takes {arity} operands, not {}", operands.len());
        let alike = match self {
            Self::Cast(to) => return Ok(to),
            Self::Bitcast(to) => {
                let from = operands[0];
                let fits = from.bits() == to.bits() && ![from, to].contains(&ScalarType::Bool);
                ensure!(fits, "the bits of {from} can't be read as {to}");
                return Ok(to);
            }
            Self::Select => {
                let condition = operands[0];
                ensure!(condition == ScalarType::Bool, "a condition is bool, not {condition}");
                &operands[1..]
            }
            Self::Dots(_) => {
                ensure!(operands.iter().all(|&ty| ty == ScalarType::I32), "{name} takes i32");
                operands
            }
            _ => operands,
        };
        let (ty, other) = (alike[0], alike[alike.len() - 1]);
        ensure!(ty == other, "{name} needs operands of one type, not {ty} and {other}");
        let accepted = self.domain().is_none_or(|domain| domain.holds(ty));
        ensure!(accepted, "{name} is not defined for {ty}");
        Ok(if self.is_comparison() { ScalarType::Bool } else { ty })
    }
}

impl Domain {
    fn holds(self, ty: ScalarType) -> bool {
        !ty.is_storage_only()
            && match self {
                Self::Float => ty.is_float(),
                Self::Number => ty != ScalarType::Bool,
                Self::Integer => ty.is_integer(),
                Self::Bits => !ty.is_float(),
                Self::Ordered => true,
            }
    }
}
