//! The walk over a graph's nodes, and the names that they see.

use graphc_ir::{Builder, Error, RandomStream, Result, ensure};
use graphc_tensor::{Dim, ScalarType};
use rustc_hash::FxHashMap;

use super::{Import, Item, Node};
use crate::expansion;
use crate::proto::{
    AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, canonical_domain,
    opset_version,
};
use crate::registry::{self, Build, MICROSOFT};

/// What the nodes of the main graph or of one function call share, subgraphs included.
pub(super) struct Frame<'a> {
    opsets: &'a [OperatorSetIdProto],
    /// The attributes of the call, and then the function's defaults.
    attributes: Vec<(&'a str, &'a AttributeProto)>,
    /// Where the call is, in front of its nodes' origins.
    prefix: String,
}

impl<'a> Frame<'a> {
    pub fn outermost(opsets: &'a [OperatorSetIdProto]) -> Self {
        Self { opsets, attributes: Vec::new(), prefix: String::new() }
    }

    /// A node's attributes, with references to the function's own resolved or dropped.
    fn attributes_of(&self, node: &'a NodeProto) -> Vec<(&'a str, &'a AttributeProto)> {
        let resolve = |attribute: &'a AttributeProto| match attribute.ref_attr_name.as_str() {
            "" => Some((attribute.name.as_str(), attribute)),
            target => {
                let (_, value) = self.attributes.iter().find(|(name, _)| *name == target)?;
                Some((attribute.name.as_str(), *value))
            }
        };
        node.attribute.iter().filter_map(resolve).collect()
    }
}

/// The named values of one graph.
pub(super) struct Scope<'a> {
    pub import: &'a Import<'a>,
    frame: &'a Frame<'a>,
    parent: Option<&'a Scope<'a>>,
    depth: usize,
    stream: RandomStream,
    /// The position in the graph of the node that is being added.
    position: usize,
    items: FxHashMap<&'a str, Item>,
}

impl<'a> Scope<'a> {
    pub fn outermost(import: &'a Import<'a>, frame: &'a Frame<'a>) -> Self {
        Self {
            import,
            frame,
            parent: None,
            depth: 0,
            stream: RandomStream::default(),
            position: 0,
            items: FxHashMap::default(),
        }
    }

    pub fn define(&mut self, b: &mut Builder, name: &'a str, item: Item) {
        if name.is_empty() {
            return;
        }
        if let (Item::Tensor(value), 0) = (&item, self.depth) {
            b.name(*value, name);
        }
        self.items.insert(name, item);
    }

    pub fn define_initializers(&mut self, b: &mut Builder, graph: &'a GraphProto) -> Result<()> {
        for tensor in &graph.initializer {
            let origin = format!("the initializer `{}`", tensor.name);
            let constant = self.import.model.weights.constant(tensor);
            let constant = constant.map_err(|error| error.at(&origin))?;
            b.set_origin(origin);
            let value = b.constant(constant)?;
            self.define(b, &tensor.name, value.into());
        }
        Ok(())
    }

    /// The value with this name, here or in a graph around this one.
    pub fn item(&self, name: &str) -> Result<Item> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.parent);
        let item = scopes.find_map(|scope| scope.items.get(name)).cloned();
        item.ok_or_else(|| Error::invalid(format!("no input or earlier node gives `{name}`")))
    }

    /// What the node that is being added draws from, if it has no seed.
    pub fn random_stream(&self) -> RandomStream {
        self.stream.child(self.position)
    }

    pub fn run(&mut self, b: &mut Builder, nodes: &'a [NodeProto]) -> Result<()> {
        for (position, node) in nodes.iter().enumerate() {
            self.position = position;
            self.import.visit()?;
            let origin = self.frame.prefix.clone() + &node.origin();
            b.set_origin(&*origin);
            match self.results(b, node, &origin) {
                Ok(results) => {
                    let named = node.output.iter().zip(results);
                    named.for_each(|(name, result)| self.define(b, name, result));
                }
                Err(_) if self.import.is_guarded() => {}
                Err(error) => return Err(error.at(&origin)),
            }
        }
        Ok(())
    }

    /// Adds the nodes of a subgraph, which sees this scope's values, and returns its outputs.
    pub fn inline(
        &self,
        b: &mut Builder,
        graph: &GraphProto,
        given: &[Item],
        iteration: Option<&Dim>,
    ) -> Result<Vec<Item>> {
        let mut inner = self.nested(self.frame, Some(self))?;
        inner.stream = inner.stream.in_iteration(iteration);
        inner.define_initializers(b, graph)?;
        let (taken, optional) = (graph.input.len(), graph.input.iter().skip(given.len()));
        let defaulted = optional.map(|input| &*input.name).all(|x| inner.items.contains_key(x));
        let count = given.len();
        ensure!(count <= taken && defaulted, "a subgraph takes {taken} inputs, not {count}");
        for (input, item) in graph.input.iter().zip(given) {
            inner.define(b, &input.name, item.clone());
        }
        inner.run(b, &graph.node)?;
        graph.output.iter().map(|output| inner.item(&output.name)).collect()
    }

    fn results(&self, b: &mut Builder, proto: &NodeProto, origin: &str) -> Result<Vec<Item>> {
        let input =
            |name: &String| if name.is_empty() { Ok(Item::Absent) } else { self.item(name) };
        let inputs = proto.input.iter().map(input).collect::<Result<Vec<_>>>()?;
        let results = match self.import.model.function(proto) {
            Some(function) => self.call(b, proto, function, inputs, origin)?,
            None => self.apply(b, proto, inputs, origin)?,
        };
        let count = results.len();
        let surplus = proto.output.iter().skip(count).find(|name| !name.is_empty());
        match surplus {
            Some(name) => Err(Error::unsupported(format!(
                "the output `{name}` is past the {count} that graphc computes for this node"
            ))),
            None => Ok(results),
        }
    }

    fn apply(
        &self,
        b: &mut Builder,
        proto: &NodeProto,
        mut inputs: Vec<Item>,
        origin: &str,
    ) -> Result<Vec<Item>> {
        let domain = canonical_domain(&proto.domain);
        let unknown = || Error::unsupported("the operator is unknown");
        let build = registry::find(domain, &proto.op_type).ok_or_else(unknown)?.build;
        let opset = opset_version(self.frame.opsets, domain)
            .or_else(|| opset_version(&self.import.model.opsets, domain))
            // ONNX Runtime's tools may leave out their own domain, which has one version.
            .or((domain == MICROSOFT).then_some(1))
            .ok_or_else(|| Error::invalid("the model imports no opset of the node's domain"))?;
        let narrow_type = match build {
            Build::Widening(_) => widen(b, &mut inputs)?,
            _ => None,
        };
        let node = Node::new(self, proto, origin, opset, inputs, self.frame.attributes_of(proto));
        let results = match build {
            Build::One(build) | Build::Widening(build) => {
                let result = build(b, &node)?;
                vec![narrow_type.map_or(Ok(result), |ty| b.convert(result, ty))?.into()]
            }
            Build::Many(build) => build(b, &node)?.into_iter().map(Item::from).collect(),
            Build::Items(build) => build(b, &node)?,
        };
        node.check_all_read()?;
        Ok(results)
    }

    fn call(
        &self,
        b: &mut Builder,
        proto: &NodeProto,
        function: &FunctionProto,
        inputs: Vec<Item>,
        origin: &str,
    ) -> Result<Vec<Item>> {
        let (taken, given) = (function.input.len(), inputs.len());
        ensure!(given <= taken, "the function takes {taken} inputs, not {given}");
        let defaults = function.attribute_proto.iter().map(|default| (&*default.name, default));
        let mut attributes = self.frame.attributes_of(proto);
        for (name, _) in &attributes {
            let declared = function.attribute.iter().any(|own| own == name)
                || defaults.clone().any(|(own, _)| own == *name);
            ensure!(declared, "the function has no attribute `{name}`");
        }
        attributes.extend(defaults);
        let frame =
            Frame { opsets: &function.opset_import, attributes, prefix: format!("{origin} > ") };
        let mut inner = self.nested(&frame, None)?;
        let arguments = inputs.into_iter().chain(std::iter::repeat(Item::Absent));
        function.input.iter().zip(arguments).for_each(|(name, item)| inner.define(b, name, item));
        inner.run(b, &function.node)?;
        function.output.iter().map(|name| inner.item(name)).collect()
    }

    fn nested<'b>(&'b self, frame: &'b Frame, parent: Option<&'b Scope>) -> Result<Scope<'b>> {
        expansion::check_depth(self.depth + 1)?;
        self.import.visit()?;
        let (depth, stream) = (self.depth + 1, self.random_stream());
        Ok(Scope { parent, depth, stream, ..Scope::outermost(self.import, frame) })
    }
}

/// Turns the inputs into `f32` if the first is a 16-bit float, and returns that type.
fn widen(b: &mut Builder, inputs: &mut [Item]) -> Result<Option<ScalarType>> {
    let types: Vec<_> = inputs.iter().map(|x| Some(b.scalar_type(x.tensor().ok()?))).collect();
    let narrow = types.first().copied().flatten();
    let is_mixed = types.contains(&Some(ScalarType::F32));
    if is_mixed || !matches!(narrow, Some(ScalarType::F16 | ScalarType::BF16)) {
        return Ok(None);
    }
    for (input, _) in inputs.iter_mut().zip(types).filter(|(_, own)| *own == narrow) {
        *input = b.widen(input.tensor()?)?.into();
    }
    Ok(narrow)
}
