//! Recurrent layers.

use graphc_ir::{
    Activation, Builder, Cell, Error, MapFn, Recurrent, Relation, Result, Value, ensure,
};
use graphc_tensor::ScalarType;

use super::activation::scaled_tanh;
use super::quantization::dynamic_quantize;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, many};

macro_rules! attributes {
    ($own:literal) => {
        concat!(
            "activation_alpha activation_beta activations=Relu|Tanh|Sigmoid|Softsign|Softplus|",
            "Elu|LeakyRelu|ThresholdedRelu|Affine|HardSigmoid|ScaledTanh ",
            "clip direction=forward|reverse|bidirectional hidden_size layout",
            $own
        )
    };
}

pub(super) const OPERATORS: &[Operator] = &[
    many("DynamicQuantizeLSTM", attributes!(" input_forget"), |b, n| {
        layer(b, n, Kind::Lstm { quantized: true })
    })
    .of(MICROSOFT),
    many("GRU", attributes!(" linear_before_reset"), |b, n| layer(b, n, Kind::Gru)),
    many("LSTM", attributes!(" input_forget"), |b, n| layer(b, n, Kind::Lstm { quantized: false })),
    many("RNN", attributes!(""), |b, n| layer(b, n, Kind::Simple)),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Simple,
    Gru,
    Lstm { quantized: bool },
}

impl Kind {
    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Self::Simple => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm { .. } => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

fn layer(b: &mut Builder, n: &Node, kind: Kind) -> Result<Vec<Value>> {
    let choices: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (directions, is_batch_first) = (n.choice("direction", &choices)?, n.flag("layout", false)?);
    let activations = activations(n, kind, directions.len())?;
    let activations: Vec<Activation> = activations.iter().map(AsRef::as_ref).collect();
    let own_activations = activations.chunks(kind.default_activations().len());
    let mut passes = Vec::new();
    for (index, activations) in own_activations.take(directions.len()).enumerate() {
        let direction = Direction { n, index, count: directions.len(), is_batch_first };
        passes.push(direction.run(b, kind, activations, directions[index])?);
    }
    let (states, ty) = (passes[0].len() - 1, b.scalar_type(n.input(0)?));
    let join = |result: usize| {
        let parts: Vec<_> = passes.iter().map(|pass| pass[result]).collect();
        let direction_axis = usize::from(result == states);
        let mut joined = b.stack(&parts, direction_axis)?;
        if is_batch_first {
            joined = b.move_axis(joined, direction_axis + 1, 0)?;
        }
        b.convert(joined, ty)
    };
    [states].into_iter().chain(0..states).map(join).collect()
}

/// One of a layer's passes over time.
struct Direction<'a> {
    n: &'a Node<'a>,
    index: usize,
    count: usize,
    is_batch_first: bool,
}

impl Direction<'_> {
    /// Returns what [`Builder::recurrent`] does.
    fn run(
        &self,
        b: &mut Builder,
        kind: Kind,
        activations: &[Activation],
        reverse: bool,
    ) -> Result<Vec<Value>> {
        let (n, batch_axis) = (self.n, usize::from(!self.is_batch_first));
        let x = b.swap_axes(n.input(0)?, batch_axis, 1)?;
        let x = b.widen(x)?;
        let is_quantized = kind == Kind::Lstm { quantized: true };
        let (input_weights, hidden_weights) =
            (self.weights(b, 0, is_quantized)?, self.weights(b, 1, is_quantized)?);
        let ([_, batch, _], [_, hidden]) = (b.extents(x)?, b.extents(hidden_weights)?);
        if let Some(stated) = n.count("hidden_size")? {
            let why = format!("`hidden_size` is {stated}, and the weights are for {hidden}");
            b.require(hidden.clone(), Relation::Equal, stated.into(), &why)?;
        }
        let cell = match kind {
            Kind::Simple => Cell::Simple(activations[0]),
            Kind::Gru => Cell::Gru {
                activations: [activations[0], activations[1]],
                reset_after: n.flag("linear_before_reset", false)?,
            },
            Kind::Lstm { .. } => Cell::Lstm {
                activations: [activations[0], activations[1], activations[2]],
                peepholes: self.optional(b, 7, 0)?,
                coupled: n.flag("input_forget", false)?,
                clip: None,
            },
        };
        let biases = self.optional(b, 3, 0)?.map(|both| b.chunks(both, 0)).transpose()?;
        let mut initial = Vec::new();
        for position in if matches!(kind, Kind::Lstm { .. }) { 5..7 } else { 5..6 } {
            let state = match self.optional(b, position, 1 - batch_axis)? {
                Some(state) => state,
                None => b.scalar_like(x, 0)?,
            };
            initial.push(b.broadcast(state, &[batch.clone(), hidden.clone()])?);
        }
        let (lengths, rounding) =
            (n.optional(4)?, is_quantized.then_some(&to_bytes_and_back as Activation));
        let layer =
            Recurrent { cell, input_weights, hidden_weights, biases, lengths, reverse, rounding };
        let mut results = b.recurrent(x, &layer, &initial)?;
        // ONNX leaves the last states of a sequence without steps open. ONNX Runtime gives zeros.
        if let Some(lengths) = lengths {
            let lengths = b.along_axis(lengths, 0, 2)?;
            let (has_steps, zero) = (b.map_with(MapFn::Ne, lengths, 0)?, b.scalar_like(x, 0)?);
            for state in &mut results[..initial.len()] {
                *state = b.select(has_steps, *state, zero)?;
            }
        }
        Ok(results)
    }

    /// The weights of the input, and then those of the hidden state. Quantised ones come transposed.
    fn weights(&self, b: &mut Builder, which: usize, is_quantized: bool) -> Result<Value> {
        let weights = self.share(b, self.n.input(1 + which)?, 0)?;
        if !is_quantized {
            return Ok(weights);
        }
        let [scale, zero_point] =
            [8, 9].map(|first| self.share(b, self.n.input(first + 2 * which)?, 0));
        let real = b.dequantize(weights, scale?, Some(zero_point?), ScalarType::F32)?;
        b.transpose(real, &[1, 0])
    }

    fn optional(&self, b: &mut Builder, position: usize, axis: usize) -> Result<Option<Value>> {
        self.n.optional(position)?.map(|all| self.share(b, all, axis)).transpose()
    }

    /// This direction's part of an operand whose `axis` counts the directions.
    fn share(&self, b: &mut Builder, all: Value, axis: usize) -> Result<Value> {
        let why = format!("{} is not for {} directions", b.descriptor(all), self.count);
        b.require(b.extent(all, axis)?, Relation::Equal, self.count.into(), &why)?;
        let own = b.pick(all, axis, self.index)?;
        b.widen(own)
    }
}

fn to_bytes_and_back(b: &mut Builder, x: Value) -> Result<Value> {
    let [steps, scale, zero_point] = dynamic_quantize(b, x)?;
    b.dequantize(steps, scale, Some(zero_point), ScalarType::F32)
}

type BoxedActivation = Box<dyn Fn(&mut Builder, Value) -> Result<Value>>;

/// The activations of each direction in turn. Those that have an alpha or a beta take the next one.
fn activations(n: &Node, kind: Kind, directions: usize) -> Result<Vec<BoxedActivation>> {
    let defaults = kind.default_activations().repeat(directions);
    let stated = n.texts("activations")?.filter(|names| !names.is_empty());
    let names = stated.unwrap_or(defaults.iter().map(|&name| name.into()).collect());
    ensure!(names.len() >= defaults.len(), "the layer needs {} activations", defaults.len());
    let mut alphas = n.floats("activation_alpha")?.unwrap_or_default().into_iter();
    let mut betas = n.floats("activation_beta")?.unwrap_or_default().into_iter();
    let clip = n.maybe_float("clip")?;
    let mut activations: Vec<BoxedActivation> = Vec::new();
    for (position, name) in names.iter().enumerate() {
        let (function, alpha, beta) = activation(name)?;
        let alpha = alpha.map_or(0.0, |default| alphas.next().unwrap_or(default));
        let beta = beta.map_or(0.0, |default| betas.next().unwrap_or(default));
        // What is clipped is the gates, and not an LSTM's memory.
        let clip = clip.filter(|_| !matches!(kind, Kind::Lstm { .. }) || position % 3 != 2);
        activations.push(Box::new(move |b, x| {
            let x = clip.map_or(Ok(x), |limit| b.clamp(x, -limit, limit))?;
            function(b, x, alpha, beta)
        }));
    }
    Ok(activations)
}

type Parametric = fn(&mut Builder, Value, f64, f64) -> Result<Value>;

/// The function with this name, and the defaults of its alpha and its beta if it has them.
fn activation(name: &str) -> Result<(Parametric, Option<f64>, Option<f64>)> {
    Ok(match name.to_ascii_lowercase().as_str() {
        "relu" => (|b, x, _, _| b.relu(x), None, None),
        "tanh" => (|b, x, _, _| b.tanh(x), None, None),
        "sigmoid" => (|b, x, _, _| b.sigmoid(x), None, None),
        "softsign" => (|b, x, _, _| b.softsign(x), None, None),
        "softplus" => (|b, x, _, _| b.softplus(x), None, None),
        "elu" => (|b, x, alpha, _| b.elu(x, alpha), Some(1.0), None),
        "leakyrelu" => (|b, x, alpha, _| b.leaky_relu(x, alpha), Some(0.01), None),
        "thresholdedrelu" => (|b, x, alpha, _| b.thresholded_relu(x, alpha), Some(1.0), None),
        "affine" => (Builder::affine, Some(1.0), Some(0.0)),
        "hardsigmoid" => (Builder::hard_sigmoid, Some(0.2), Some(0.5)),
        "scaledtanh" => (scaled_tanh, Some(1.0), Some(1.0)),
        _ => return Err(Error::unsupported(format!("the activation `{name}` is unknown"))),
    })
}
