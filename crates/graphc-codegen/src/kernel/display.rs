//! The dump of a kernel.

use std::fmt::{self, Display};

use super::{Address, Element, Inst, Kernel, LaneCount, Reg, Span, Statement, Type};

impl Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  lanes {}", self.lanes)?;
        self.write_block(f, &self.body, 1)
    }
}

impl Kernel {
    fn write_block(
        &self,
        f: &mut fmt::Formatter<'_>,
        block: &[Statement],
        depth: usize,
    ) -> fmt::Result {
        for statement in block {
            write!(f, "{:1$}", "", 2 * depth)?;
            match statement {
                Statement::Set(reg, inst) => {
                    let ty = self.types[reg.index()];
                    writeln!(f, "{reg}: {ty} = {}", describe(inst, ty))?;
                }
                Statement::Store { value, element, address, span } => {
                    writeln!(f, "store {element} {address}{span} = {value}")?;
                }
                Statement::Prefetch(address, cache) => {
                    writeln!(f, "prefetch {address}, {cache:?}")?
                }
                Statement::Loop { counter, start, end, body } => {
                    writeln!(f, "for {counter} in {start}..{end}")?;
                    self.write_block(f, body, depth + 1)?;
                }
                Statement::IfLess(a, b, body) => {
                    writeln!(f, "if {a} < {b}")?;
                    self.write_block(f, body, depth + 1)?;
                }
            }
        }
        Ok(())
    }
}

fn describe(inst: &Inst, ty: Type) -> String {
    match inst {
        Inst::Parameter(parameter) => lowercase(parameter),
        Inst::Constant(bits) => match ty.element {
            Element::F32 => format!("{:?}", f32::from_bits(*bits as u32)),
            Element::F64 => format!("{:?}", f64::from_bits(*bits)),
            Element::I8 | Element::I16 | Element::I32 => (*bits as i32).to_string(),
            Element::I64 | Element::Bool => (*bits as i64).to_string(),
        },
        Inst::LaneNumbers => "lane numbers".into(),
        Inst::Unary(op, a) => format!("{} {a}", lowercase(op)),
        Inst::Binary(op, a, b) => format!("{} {a}, {b}", lowercase(op)),
        Inst::Compare(op, a, b) => format!("{} {a}, {b}", lowercase(op)),
        Inst::Select(condition, yes, no) => format!("select {condition}, {yes}, {no}"),
        Inst::MulAdd(a, b, c) => format!("{a} * {b} + {c}"),
        Inst::Dot(dot, a, b, c) => format!("{a} . {b} + {c}, as {}", lowercase(dot)),
        Inst::Widen(half, a) => format!("widen {} {a}", lowercase(half)),
        Inst::Narrow(low, high) => format!("narrow {low}, {high}"),
        Inst::Shuffle(a, b, pattern) => format!("shuffle {a}, {b} by {pattern:?}"),
        Inst::Load(element, address, span) => format!("load {element} {address}{span}"),
        Inst::Gather(element, address, offsets) => {
            format!("gather {element} {address} at {offsets}")
        }
        Inst::Unless(value, is_bad, status) => format!("{value}, or return {status} if {is_bad}"),
        Inst::Call(callee, a, b) => format!("call {callee}({a}, {b})"),
    }
}

fn lowercase(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lanes {
            LaneCount::One => f.write_str("index"),
            LaneCount::Half => write!(f, "half {}", lowercase(self.element)),
            LaneCount::All => f.write_str(&lowercase(self.element)),
        }
    }
}

impl Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let index = match self.index {
            None => String::new(),
            Some((index, 1)) => format!(" + {index}"),
            Some((index, scale)) => format!(" + {index} * {scale}"),
        };
        let offset = if self.offset == 0 { String::new() } else { format!(" + {}", self.offset) };
        write!(f, "[{}{index}{offset}]", self.base)
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One => Ok(()),
            Self::All => f.write_str(".."),
            Self::Masked(mask) => write!(f, ".. where {mask}"),
        }
    }
}
