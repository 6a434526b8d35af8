//! The JSON form to a module, through the builder.

use graphc_ir::{
    Body, Builder, Constant, Contraction, Convolution, Error, Graph, Join, MapFn, Module, Op,
    Requirement, Result, Value, ensure, verify,
};
use graphc_tensor::dim::Excess;
use graphc_tensor::{Dim, NDArrayDescriptor, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::constant::{self, Fetch};
use super::{VERSION, schema};

/// How deep serde_json lets arrays and objects nest. Each node starts the count again.
const MAX_NESTING: usize = 127;

pub fn read(text: &str, fetch: &mut Fetch) -> Result<Module> {
    check_version(text)?;
    let form: schema::Module<&RawValue> = parse_whole(text)?;
    let lines = Lines::of(text);
    let mut shared = Vec::new();
    for (position, &raw) in form.constants.iter().enumerate() {
        let constant = parse_part(raw).and_then(|form| constant::read(form, fetch));
        shared.push(constant.map_err(|why| why.at(&lines.place("constant", position, raw)))?);
    }
    let (mut module, mut names) = (Module::default(), FxHashSet::default());
    for function in form.functions {
        let name = function.name.clone();
        ensure!(names.insert(name.clone()), "two functions are named `{name}`");
        let (values, defined, sizes) = Default::default();
        let mut reader = Reader { lines: &lines, shared: &shared, fetch, values, defined, sizes };
        let graph = reader.function(function).map_err(|why| why.at(&format!("`{name}`")))?;
        module.functions.push((name, graph));
    }
    ensure!(!module.functions.is_empty(), "there is no function");
    Ok(module)
}

/// Comes first, since a later version has fields that this one would refuse less helpfully.
fn check_version(text: &str) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a `version` and `functions`")]
    struct Header {
        version: u64,
    }
    let Header { version } = parse_whole(text)?;
    if !(1..=VERSION).contains(&version) {
        let message = format!("this graphc reads JSON of version {VERSION}, not {version}");
        return Err(Error::unsupported(message));
    }
    Ok(())
}

fn parse_whole<'t, T: Deserialize<'t>>(text: &'t str) -> Result<T> {
    serde_json::from_str(text).map_err(|why| {
        let (error, hint) = (undecodable(&why), hint(text, &why).unwrap_or_default());
        let message = format!("not a graph in JSON: {}{}{hint}", error.message, position(&why));
        Error { message, ..error }
    })
}

/// The cause of a syntax error at something that other programs take for JSON.
fn hint(text: &str, why: &serde_json::Error) -> Option<&'static str> {
    let line = text.lines().nth(why.line().checked_sub(1)?)?;
    match line.get(why.column().checked_sub(1)?..).filter(|_| why.is_syntax())? {
        rest if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
            Some("; JSON has no NaN or infinity, so such a constant's data must be `base64`")
        }
        rest if rest.starts_with(['/', '#']) => Some("; JSON has no comments"),
        rest if rest.starts_with("```") => Some("; take away the Markdown fence"),
        _ => None,
    }
}

/// An error leaves out its position, which would count from the start of the part.
pub fn parse_part<'t, T: Deserialize<'t>>(raw: &'t RawValue) -> Result<T> {
    serde_json::from_str(raw.get()).map_err(|why| undecodable(&why))
}

/// serde passes on the cause of an error only in words.
fn undecodable(why: &serde_json::Error) -> Error {
    match why.to_string().trim_end_matches(&position(why)) {
        "recursion limit exceeded" => {
            Error::limit(format!("the nesting is past the limit of {MAX_NESTING} levels"))
        }
        cause if Excess::ALL.iter().any(|excess| excess.to_string() == cause) => {
            Error::limit(cause)
        }
        cause => Error::invalid(cause),
    }
}

fn position(why: &serde_json::Error) -> String {
    format!(" at line {} column {}", why.line(), why.column())
}

/// The address of each line feed in the text, by which a part of it finds its line.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(text.matches('\n').map(|end| end.as_ptr().addr()).collect())
    }

    fn place(&self, kind: &str, position: usize, part: &RawValue) -> String {
        let line = 1 + self.0.partition_point(|&end| end < part.get().as_ptr().addr());
        format!("{kind} {position} in line {line}")
    }
}

/// Reads one function.
struct Reader<'a, 'f> {
    lines: &'a Lines,
    shared: &'a [Constant],
    fetch: &'a mut Fetch<'f>,
    values: FxHashMap<String, Value>,
    /// The keys of `values`, oldest first, so that a body can take its own back.
    defined: Vec<String>,
    /// What each symbol in the function's table of sizes stands for.
    sizes: FxHashMap<Symbol, Dim>,
}

impl Reader<'_, '_> {
    fn function(&mut self, function: schema::Function<&RawValue>) -> Result<Graph> {
        let mut builder = Builder::new();
        let b = &mut builder;
        for (position, &raw) in function.sizes.iter().enumerate() {
            let place = self.lines.place("size", position, raw);
            parse_part(raw).and_then(|size| self.name_size(size)).map_err(|why| why.at(&place))?;
        }
        for (position, &raw) in function.inputs.iter().enumerate() {
            let place = self.lines.place("input", position, raw);
            b.set_origin(&*place);
            parse_part(raw).and_then(|input| self.input(b, input)).map_err(|why| why.at(&place))?;
        }
        self.nodes(b, &function.nodes, function.requirements)?;
        for output in &function.outputs {
            let place = format!("the output `{}`", output.name);
            b.set_origin(&*place);
            self.output(b, output).map_err(|why| why.at(&place))?;
        }
        for (name, value) in &function.names {
            b.name(self.value(value)?, name);
        }
        verify(b.graph())?;
        Ok(builder.finish())
    }

    fn name_size(&mut self, schema::NamedSize { symbol, size }: schema::NamedSize) -> Result<()> {
        let size = self.dim(&size);
        // One symbol for one symbol keeps every size within the limits that it was read under.
        let size = size.to_one_symbol();
        ensure!(self.sizes.insert(symbol.clone(), size).is_none(), "{symbol} is defined twice");
        Ok(())
    }

    fn dim(&self, written: &Dim) -> Dim {
        written.substitute_leaves(&|symbol| self.sizes.get(symbol).cloned())
    }

    fn input(&mut self, b: &mut Builder, input: schema::Input) -> Result<()> {
        let shape = input.shape.iter().map(|dim| self.dim(dim));
        let mut descriptor = NDArrayDescriptor::new(input.scalar_type, shape);
        if let Some(layout) = input.layout {
            ensure!(layout.fits_rank(descriptor.rank()), "{layout} is no layout for {descriptor}");
            descriptor = descriptor.with_layout(layout);
        }
        let value = b.input(&input.name, descriptor)?;
        self.define(input.name, value)
    }

    fn output(&self, b: &mut Builder, output: &schema::Output) -> Result<()> {
        let value = self.value(&output.value)?;
        match &output.updates {
            Some(state) => b.update_as(self.value(state)?, value, Some(&output.name)),
            None => b.output(&output.name, value),
        }
    }

    fn body(&mut self, b: &mut Builder, body: schema::Body<&RawValue>) -> Result<Body> {
        let outer = self.defined.len();
        let built = b.body(|b| {
            body.inputs.into_iter().try_for_each(|input| self.input(b, input))?;
            self.nodes(b, &body.nodes, body.requirements)?;
            body.outputs.iter().map(|name| self.value(name)).collect()
        });
        for name in self.defined.split_off(outer) {
            self.values.remove(&name);
        }
        built
    }

    fn nodes(
        &mut self,
        b: &mut Builder,
        nodes: &[&RawValue],
        requirements: Vec<schema::Requirement>,
    ) -> Result<()> {
        for (position, &raw) in nodes.iter().enumerate() {
            let place = self.lines.place("node", position, raw);
            let node: schema::Node<_> = parse_part(raw).map_err(|why| why.at(&place))?;
            let place = match node.results.first() {
                Some(name) => format!("`{name}`, {place}"),
                None => place,
            };
            let origin = node.origin.as_deref().filter(|origin| !origin.is_empty());
            let blamed = origin.map_or(place.clone(), |origin| format!("{place}, from {origin}"));
            b.set_origin(node.origin.as_deref().unwrap_or(&place));
            self.node(b, node, &blamed)?;
        }
        for schema::Requirement { left, relation, right, message } in requirements {
            let (left, right) = (self.dim(&left), self.dim(&right));
            let fact =
                Requirement { left, relation, right, message: message.into(), implied: false };
            if fact.is_failure() { b.fail(&fact.message) } else { b.restore(fact)? }
        }
        Ok(())
    }

    /// Errors get the origin `blamed`, but for those of the nodes in a body.
    fn node(&mut self, b: &mut Builder, node: schema::Node<&RawValue>, blamed: &str) -> Result<()> {
        let blame = |why: Error| Error { origin: blamed.into(), ..why };
        let operands = node.operands.iter().map(|name| self.value(name));
        let operands = operands.collect::<Result<Vec<_>>>().map_err(blame)?;
        let results = self.add(b, node.op, &operands, &blame).map_err(|why| why.at(blamed))?;
        let (named, given) = (node.results.len(), results.len());
        if named != given {
            return Err(blame(Error::invalid(format!(
                "it has {given} results, and names {named}"
            ))));
        }
        let mut pairs = node.results.into_iter().zip(results);
        pairs.try_for_each(|(name, value)| self.define(name, value)).map_err(blame)
    }

    fn add(
        &mut self,
        b: &mut Builder,
        op: schema::Op<&RawValue>,
        operands: &[Value],
        blame: &dyn Fn(Error) -> Error,
    ) -> Result<Vec<Value>> {
        match op {
            schema::Op::If(choice) => {
                let schema::If { then, r#else, joins } = *choice;
                let is_plain =
                    operands.len() == 1 && then.inputs.is_empty() && r#else.inputs.is_empty();
                ensure!(
                    is_plain,
                    "`if` has one operand, its condition, and its branches no inputs"
                );
                let branches = [self.body(b, then)?, self.body(b, r#else)?];
                let joins = joins.into_iter();
                let joins =
                    joins.map(|x| Join { output: x.output, axis: x.axis, symbol: x.symbol });
                b.branch_naming(operands[0], branches, joins.collect())
            }
            schema::Op::Loop(repeat) => {
                let schema::Loop { index, limit, exit, body } = *repeat;
                let body = self.body(b, body)?;
                b.repeat(body, operands, (index, self.dim(&limit)), exit)
            }
            op => b.add_node(self.plain(op)?.map_dims(|dim| self.dim(dim)), operands),
        }
        .map_err(blame)
    }

    fn plain(&mut self, op: schema::Op<&RawValue>) -> Result<Op> {
        use schema::Op as Form;
        Ok(match op {
            Form::If(_) | Form::Loop(_) => unreachable!("nodes with bodies are added apart"),
            Form::Constant(form) => Op::Constant(constant::read(form, self.fetch)?),
            Form::Shared(position) => {
                ensure!(position < self.shared.len(), "there is no constant {position}");
                Op::Constant(self.shared[position].clone())
            }
            Form::Sizes(dims) => Op::Sizes(dims),
            Form::Iota { scalar_type, count } => Op::Iota { scalar_type, count },
            Form::Map(name) => {
                let unknown = || Error::invalid(format!("there is no scalar function `{name}`"));
                Op::Map(MapFn::from_name(&name).ok_or_else(unknown)?)
            }
            Form::Cast(to) => Op::Map(MapFn::Cast(to)),
            Form::Bitcast(to) => Op::Map(MapFn::Bitcast(to)),
            Form::Reshape(shape) => Op::Reshape(shape),
            Form::Transpose(order) => Op::Transpose(order),
            Form::Broadcast(shape) => Op::Broadcast(shape),
            Form::Slice { axis, start, step, count } => Op::Slice { axis, start, step, count },
            Form::Window { axis, size, stride, dilation } => {
                Op::Window { axis, size, stride, dilation }
            }
            Form::Pad(amounts) => Op::Pad(amounts),
            Form::Concat { axis } => Op::Concat(axis),
            Form::Gather { axis } => Op::Gather(axis),
            Form::Scatter { axis, combine } => Op::Scatter { axis, combine },
            Form::Reduce { combine, axes } => Op::Reduce { combine, axes },
            Form::Scan { combine, axis } => Op::Scan { combine, axis },
            Form::Contract { left, right, output } => {
                Op::Contraction(Contraction { left, right, output })
            }
            Form::Convolve { strides, dilations, groups } => {
                Op::Convolution(Convolution { strides, dilations, groups })
            }
            Form::Bind(symbol) => Op::Bind(symbol),
            Form::Call(routine) => Op::Call(routine),
            Form::Relayout(layout) => Op::Relayout(layout),
        })
    }

    fn value(&self, name: &str) -> Result<Value> {
        let unknown = || Error::invalid(format!("no input or earlier result is named `{name}`"));
        self.values.get(name).copied().ok_or_else(unknown)
    }

    fn define(&mut self, name: String, value: Value) -> Result<()> {
        ensure!(self.values.insert(name.clone(), value).is_none(), "two values are named `{name}`");
        self.defined.push(name);
        Ok(())
    }
}
