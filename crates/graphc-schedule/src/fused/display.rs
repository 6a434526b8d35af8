//! The dump of a fused graph.

use std::fmt::{self, Write};

use graphc_ir::{MapFn, Value};
use graphc_tensor::dim::{List, Name};
use graphc_tensor::{Number, ScalarType, Symbol};
use rustc_hash::FxHashMap;

use super::{
    Access, Expr, ExprId, Fused, Kernel, Nest, RunningSoftmax, StagedAxis, Step, Version, extent,
};

impl fmt::Display for Fused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = &self.graph;
        let inputs = graph.inputs().iter().map(|input| (input.value, &*input.name));
        let outputs = graph.outputs().iter().map(|output| (output.value, &*output.name));
        let inner = graph.names().iter().map(|(name, &value)| (value, &**name));
        let names = inner.chain(outputs).chain(inputs).filter(|(_, name)| !name.is_empty());
        let printer = Printer { fused: self, names: names.collect() };
        self.steps.iter().try_for_each(|step| printer.step(f, step))
    }
}

struct Printer<'a> {
    fused: &'a Fused,
    names: FxHashMap<Value, &'a str>,
}

impl Printer<'_> {
    fn name(&self, value: Value) -> String {
        self.names.get(&value).map_or(value.to_string(), |name| Name(name).to_string())
    }

    fn names(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn step(&self, f: &mut fmt::Formatter<'_>, step: &Step) -> fmt::Result {
        match step {
            Step::Kernel(kernel) => self.kernel(f, kernel),
            Step::Node(id, bodies) => {
                let node = self.fused.graph.node(*id);
                let results: Vec<_> = (0..node.results.len()).map(|port| id.result(port)).collect();
                let (operands, results) = (self.names(&node.operands), self.names(&results));
                writeln!(f, "{}({operands}) -> ({results})", node.op.name())?;
                bodies.iter().try_for_each(|body| {
                    writeln!(f, "  body")?;
                    body.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))
                })
            }
        }
    }

    fn kernel(&self, f: &mut fmt::Formatter<'_>, kernel: &Kernel) -> fmt::Result {
        f.write_str(if kernel.is_invariant { "set-up kernel" } else { "kernel" })?;
        if kernel.shared > 0 {
            write!(f, " for {}", ranges(&kernel.nests[0].axes[..kernel.shared]))?;
        }
        if !kernel.locals.is_empty() {
            write!(f, ", with local {}", self.names(&kernel.locals))?;
        }
        for StagedAxis { axis, block, .. } in &kernel.staged {
            write!(f, ", staged for {block} of {axis}")?;
        }
        if let Some(RunningSoftmax { keys, block, .. }) = &kernel.softmax {
            write!(f, ", and a running softmax over {keys} in blocks of {block}")?;
        }
        if let Some(Version { rows, least, most }) = &kernel.version {
            write!(f, ", if {least} <= {rows}")?;
            most.iter().try_for_each(|most| write!(f, " <= {most}"))?;
        }
        writeln!(f)?;
        kernel.nests.iter().try_for_each(|nest| self.nest(f, nest, kernel.shared))
    }

    fn nest(&self, f: &mut fmt::Formatter<'_>, nest: &Nest, shared: usize) -> fmt::Result {
        match &nest.axes[shared..] {
            [] => writeln!(f, "  once")?,
            axes => writeln!(f, "  for {}", ranges(axes))?,
        }
        if !nest.serial_axes.is_empty() {
            writeln!(f, "    in order along {}", List(&nest.serial_axes))?;
        }
        if nest.is_running {
            writeln!(f, "    storing each step")?;
        }
        let results = nest.stores.iter().map(|&(_, id)| id);
        let (shared, texts) = expression_texts(&nest.exprs, results, |access| self.access(access));
        shared.iter().try_for_each(|line| writeln!(f, "    {line}"))?;
        for lookup in &nest.lookups {
            writeln!(f, "    {} = {}", lookup.symbol, texts[lookup.index.0])?;
        }
        let mut stores = nest.stores.iter();
        stores.try_for_each(|(to, expr)| writeln!(f, "    {} = {}", self.access(to), texts[expr.0]))
    }

    fn access(&self, access: &Access) -> String {
        format!("{}{}", self.name(access.value), List(&access.index))
    }
}

/// A line that names each expression with several uses, and the text of every expression.
pub(crate) fn expression_texts<A>(
    exprs: &[(Expr<A>, ScalarType)],
    results: impl Iterator<Item = ExprId>,
    load: impl Fn(&A) -> String,
) -> (Vec<String>, Vec<String>) {
    let mut uses = vec![0; exprs.len()];
    for (expr, _) in exprs {
        if let Expr::Map(_, operands) = expr {
            operands.iter().for_each(|operand| uses[operand.0] += 1);
        }
    }
    results.for_each(|id| uses[id.0] += 1);

    let (mut shared, mut texts) = (Vec::new(), Vec::<String>::new());
    for (position, (expr, ty)) in exprs.iter().enumerate() {
        let text = match expr {
            Expr::Number(bits) => match ty.decode(*bits) {
                Number::Int(number) => number.to_string(),
                Number::Float(number) if ty.bits() < 64 => format!("{:?}", number as f32),
                Number::Float(number) => format!("{number:?}"),
            },
            Expr::Index(dim) => dim.to_string(),
            Expr::Load(access) => load(access),
            Expr::Map(function, operands) => call(*function, operands, &texts),
            Expr::Reduce(combine, axes, body) => {
                let combine = format!("{combine:?}").to_lowercase();
                format!("{combine}({} for {})", texts[body.0], ranges(axes))
            }
        };
        if uses[position] > 1 && matches!(expr, Expr::Map(..) | Expr::Reduce(..)) {
            shared.push(format!("e{position} = {text}"));
            texts.push(format!("e{position}"));
        } else {
            texts.push(text);
        }
    }
    (shared, texts)
}

fn call(function: MapFn, operands: &[ExprId], texts: &[String]) -> String {
    let operands: Vec<_> = operands.iter().map(|operand| &*texts[operand.0]).collect();
    match function {
        MapFn::Cast(to) => format!("{to}({})", operands[0]),
        _ => format!("{}({})", function.name(), operands.join(", ")),
    }
}

pub(crate) fn ranges(axes: &[Symbol]) -> String {
    axes.iter().fold(String::new(), |mut text, axis| {
        let joint = if text.is_empty() { "" } else { ", " };
        let _ = write!(text, "{joint}{axis} < {}", extent(axis));
        text
    })
}
