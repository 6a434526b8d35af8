//! Mixtures of experts. Each token goes to a few small networks, and gets a weighted sum of their results.
//!
//! A token and one of its experts are a *route*. The routes are sorted by expert, and each expert is a
//! pair of ordinary products whose number of rows comes from data. One with no rows reads no weights.

use graphc_ir::{Builder, Combine, Constant, Error, MapFn, Relation, Result, Value, ensure};
use graphc_tensor::ScalarType::I32;
use graphc_tensor::{Dim, MAX_ELEMENTS};

use super::microsoft_attention::is_on;
use super::microsoft_blocks::{BlockWeights, code_type, codes};
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, one};

pub(super) const OPERATORS: &[Operator] = &[
    one(
        "MoE",
        "activation_alpha activation_beta activation_type=relu|gelu|silu|swiglu|identity k \
         normalize_routing_weights swiglu_fusion=0|1 swiglu_limit swiglu_limit_after_activation=0 \
         use_sparse_mixer=0",
        |b, n| mixture(b, n, (None, is_on(n, "normalize_routing_weights")?), plain_layer),
    )
    .of(MICROSOFT),
    one(
        "QMoE",
        "accuracy_level activation_alpha activation_beta \
         activation_type=relu|gelu|silu|swiglu|identity block_size expert_weight_bits=2|4|8 \
         fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k \
         normalize_routing_weights quant_type=int swiglu_fusion=0|1 swiglu_limit \
         swiglu_limit_after_activation=0 use_sparse_mixer=0 weights_prepacked",
        |b, n| {
            // The CPU kernel knows one layout of the weights, and no third layer.
            n.ignore("weights_prepacked fc3_expert_weight_bits");
            n.choice("quant_type", &[("int", ())])?;
            // The kernel takes its softmax over the chosen experts alone, whatever the attribute says.
            let stated = n.optional(14)?;
            let normalizes = is_on(n, "normalize_routing_weights")? || stated.is_none();
            mixture(b, n, (stated, normalizes), quantized_layer)
        },
    )
    .of(MICROSOFT),
];

/// The first or the second layer of an expert, applied to some rows.
type Layer = fn(&mut Builder, &Node, (usize, usize), Value) -> Result<Value>;

/// Weights to mix by in place of the router's softmax, and whether the chosen ones are scaled to sum to 1.
type Mixing = (Option<Value>, bool);

fn mixture(b: &mut Builder, n: &Node, mixing: Mixing, layer: Layer) -> Result<Value> {
    let [x, logits, first_weights] = n.first()?;
    let (experts, k) = (n.fixed(b, &b.extent(first_weights, 0)?)?, n.required("k", Node::count)?);
    ensure!(k <= experts, "`k` is {k}, and there are {experts} experts");
    let rows = b.widen(x)?;
    let rows = b.merge_axes(rows, 0..b.axis(x, -1)?)?;
    let [tokens, features] = b.extents(rows)?;
    let why = format!("{} must have a score for each token and expert", b.descriptor(logits));
    for (size, wanted) in b.extents::<2>(logits)?.into_iter().zip([tokens.clone(), experts.into()])
    {
        b.require(size, Relation::Equal, wanted, &why)?;
    }
    let [chosen, weights] = route(b, logits, mixing, k)?;
    let chosen = b.merge_axes(chosen, 0..2)?;
    let order = b.arg_sort(chosen, 0, false)?;
    let order = b.cast(order, I32)?;
    let sources = b.map_with(MapFn::Div, order, k as i64)?;

    let (zeros, ones) = (b.filled(I32, &[experts.into()], 0)?, b.filled(I32, &b.shape(chosen), 1)?);
    let counts = b.scatter(zeros, 0, &[chosen], ones, Some(Combine::Sum))?;
    let ends = b.scan(Combine::Sum, counts, 0)?;
    let starts = b.sub(ends, counts)?;
    let mut results = Vec::new();
    for expert in 0..experts {
        let (count, start) = (b.pick(counts, 0, expert)?, b.pick(starts, 0, expert)?);
        // With a bound, every expert would get room for all tokens.
        let count = b.bind(count, "routes", (0, MAX_ELEMENTS))?;
        let own = b.iota(I32, count)?;
        let own = b.add(own, start)?;
        let own = b.gather(sources, 0, &[own])?;
        let own = b.gather(rows, 0, &[own])?;
        let hidden = layer(b, n, (expert, 0), own)?;
        let hidden = activated(b, n, hidden)?;
        results.push(layer(b, n, (expert, 1), hidden)?);
    }

    let (sorted, numbers) = (b.concat(&results, 0)?, b.iota(I32, &tokens * k)?);
    let places = b.scatter(numbers, 0, &[order], numbers, None)?;
    let by_route = b.gather(sorted, 0, &[places])?;
    let by_route = b.reshape(by_route, &[tokens, k.into(), features])?;
    let weights = b.unsqueeze(weights, &[2])?;
    let terms = b.mul(by_route, weights)?;
    let sums = b.reduce(Combine::Sum, terms, &[1])?;
    let sums = b.reshape(sums, &b.shape(x))?;
    b.convert(sums, b.scalar_type(x))
}

/// Each token's `k` experts, as `i32`, and their weights. Of equal scores, the last wins.
fn route(
    b: &mut Builder,
    logits: Value,
    (stated, normalizes): Mixing,
    k: usize,
) -> Result<[Value; 2]> {
    let logits = b.widen(logits)?;
    let (reversed, last) = (b.reverse(logits, 1)?, b.size(I32, &(b.extent(logits, 1)? - 1))?);
    let [_, from_the_end] = b.top_k(reversed, 1, &k.into(), true)?;
    let from_the_end = b.cast(from_the_end, I32)?;
    let chosen = b.sub(last, from_the_end)?;
    let all = match stated {
        Some(stated) => b.widen(stated)?,
        None => b.softmax(logits, 1)?,
    };
    let weights = b.take_along(all, 1, chosen)?;
    if !normalizes {
        return Ok([chosen, weights]);
    }
    let total = b.reduce(Combine::Sum, weights, &[1])?;
    Ok([chosen, b.div(weights, total)?])
}

fn activated(b: &mut Builder, n: &Node, x: Value) -> Result<Value> {
    let (alpha, beta) = (n.float("activation_alpha", 1.0)?, n.float("activation_beta", 0.0)?);
    let (limit, fusion) = (n.float("swiglu_limit", f32::INFINITY)?, n.int("swiglu_fusion", 0)?);
    match n.text("activation_type")?.as_deref().unwrap_or("relu") {
        "relu" => b.relu(x),
        "gelu" => b.gelu_tanh(x),
        "silu" => b.silu(x),
        "identity" => Ok(x),
        "swiglu" if fusion == 1 => {
            let pairs = b.split_axis(x, 1, b.extent(x, 1)? / 2)?;
            let (gate, linear) = (b.pick(pairs, 2, 0)?, b.pick(pairs, 2, 1)?);
            let (gate, linear) =
                (b.map_with(MapFn::Min, gate, limit)?, b.clamp(linear, -limit, limit)?);
            let (gate, linear) = (b.swish(gate, alpha)?, b.map_with(MapFn::Add, linear, beta)?);
            b.mul(gate, linear)
        }
        other => Err(Error::unsupported(format!("`{other}` with a `swiglu_fusion` of {fusion}"))),
    }
}

fn plain_layer(
    b: &mut Builder,
    n: &Node,
    (expert, layer): (usize, usize),
    x: Value,
) -> Result<Value> {
    let weights = part(b, n.input(2 + 2 * layer)?, expert)?;
    // Older files state the two sizes the other way round, for the same bytes.
    let weights = b.reshape_inferring(weights, &[(-1).into(), b.extent(x, 1)?])?;
    let weights = b.widen(weights)?;
    let product = b.project(x, weights)?;
    biased(b, product, n.optional(3 + 2 * layer)?, expert)
}

fn quantized_layer(
    b: &mut Builder,
    n: &Node,
    (expert, layer): (usize, usize),
    x: Value,
) -> Result<Value> {
    let own_bits = ["fc1_expert_weight_bits", "fc2_expert_weight_bits"][layer];
    let ty = code_type(n.int(own_bits, n.int("expert_weight_bits", 4)?)?)?;
    let (packed, scales) = (n.input(2 + 3 * layer)?, n.input(3 + 3 * layer)?);
    let (packed, scales) = (part(b, packed, expert)?, part(b, scales, expert)?);
    let mut zero_points = n.optional(11 + layer)?.map(|all| part(b, all, expert)).transpose()?;
    // The scales' shape tells the size of a block.
    n.ignore("block_size");
    let (outputs, inner) = (b.extent(scales, 0)?, b.extent(x, 1)?);
    let blocks = if b.rank(scales) > 1 { b.extent(scales, 1)? } else { Dim::ONE };
    // With one block in each row, the rows' zero points share their bytes.
    if let Some(shared) = zero_points.filter(|&points| b.rank(points) == 1) {
        let all = codes(b, shared, ty)?;
        let all = b.cast(all, I32)?;
        zero_points = Some(b.slice(all, 0, 0, &outputs)?);
    }
    let shape = [outputs, blocks.clone(), &inner / blocks];
    let weights = BlockWeights::new(b, (packed, ty), shape, scales, zero_points)?;
    let product = weights.project(b, n, x, &inner)?;
    biased(b, product, n.optional(4 + 3 * layer)?, expert)
}

fn biased(b: &mut Builder, x: Value, biases: Option<Value>, expert: usize) -> Result<Value> {
    let Some(biases) = biases else { return Ok(x) };
    let bias = part(b, biases, expert)?;
    let bias = b.widen(bias)?;
    b.add(x, bias)
}

/// One expert's part of `all`. That of a constant is a constant, which is read and packed on its own.
fn part(b: &mut Builder, all: Value, expert: usize) -> Result<Value> {
    let own = b.known_constant(all).and_then(|all| {
        let (&experts, shape) = all.shape().dimensions().split_first()?;
        let bytes = all.data().len().checked_div(experts)?;
        let data = all.data().slice(expert * bytes..(expert + 1) * bytes)?;
        Constant::new(all.scalar_type(), shape, data).ok()
    });
    match own {
        Some(own) => b.constant(own),
        None => b.pick(all, 0, expert),
    }
}
