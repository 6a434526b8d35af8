//! Recurrent layers, over `x` of shape `[time, batch, features]`.

use graphc_ir::{Builder, Cell, Recurrent, Result, Value};

use crate::import::Node;
use crate::registry::{Operator, many};

pub(super) const OPERATORS: &[Operator] = &[
    many(
        "gru",
        "x initial_h weight_ih weight_hh bias input_bias reset_after direction=forward|reverse \
         output_sequence recurrent_activation activation",
        gru,
    )
    .widened(),
    many(
        "lstm",
        "x initial_h initial_c weight_ih weight_hh bias peephole weight_ih_back weight_hh_back \
         bias_back peephole_back direction=forward|reverse|bidirectional output_sequence \
         recurrent_activation cell_activation activation clip",
        lstm,
    )
    .widened(),
    many(
        "rnn",
        "x initial_h weight_ih weight_hh bias direction=forward|reverse output_sequence activation",
        rnn,
    )
    .widened(),
];

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    /// The steps are read from last to first, and the results stay in the order of reading.
    Reverse,
    Both,
}

type Activation = fn(&mut Builder, Value) -> Result<Value>;

fn activation(n: &Node, name: &str, default: (&str, Activation)) -> Result<Activation> {
    let hard_sigmoid: Activation = |b, x| b.hard_sigmoid(x, 0.2, 0.5);
    let choices = [
        default,
        SIGMOID,
        TANH,
        ("scaled_tanh", Builder::tanh),
        ("relu", Builder::relu),
        ("hard_sigmoid", hard_sigmoid),
        ("sigmoid_hard", hard_sigmoid),
        ("linear", |_, x| Ok(x)),
    ];
    n.choice(name, &choices)
}

const SIGMOID: (&str, Activation) = ("sigmoid", Builder::sigmoid);
const TANH: (&str, Activation) = ("tanh", Builder::tanh);

fn direction(n: &Node) -> Result<Direction> {
    use Direction::*;
    n.choice("direction", &[("forward", Forward), ("reverse", Reverse), ("bidirectional", Both)])
}

fn rnn(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let activation = activation(n, "activation", TANH)?;
    let layer = layer(b, n, Cell::Simple(&activation), &[0], "")?;
    run(b, n, &layer, &[n.get("initial_h")?])
}

/// MIL's gates are reset, candidate and update.
fn gru(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let gate = activation(n, "recurrent_activation", SIGMOID)?;
    let squash = activation(n, "activation", TANH)?;
    let cell =
        Cell::Gru { activations: [&gate, &squash], reset_after: n.or("reset_after", false)? };
    let layer = layer(b, n, cell, &[2, 0, 1], "")?;
    run(b, n, &layer, &[n.get("initial_h")?])
}

/// MIL's gates are input, forget, output and candidate.
fn lstm(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let gate = activation(n, "recurrent_activation", SIGMOID)?;
    let (squash, emit) =
        (activation(n, "cell_activation", TANH)?, activation(n, "activation", TANH)?);
    let half = |b: &mut Builder, suffix: &str, initial: &[Value]| {
        let peepholes = n.optional(&format!("peephole{suffix}"))?;
        let peepholes = peepholes.map(|all| reordered(b, all, &[0, 2, 1])).transpose()?;
        let cell = Cell::Lstm {
            activations: [&gate, &squash, &emit],
            peepholes,
            coupled: false,
            clip: n.optional("clip")?,
        };
        let layer = layer(b, n, cell, &[0, 2, 1, 3], suffix)?;
        run(b, n, &layer, initial)
    };
    let (hidden, memory) = (n.get("initial_h")?, n.get("initial_c")?);
    if direction(n)? != Direction::Both {
        return half(b, "", &[hidden, memory]);
    }
    let (hidden, memory) = (b.chunks::<2>(hidden, 1)?, b.chunks::<2>(memory, 1)?);
    let forward = half(b, "", &[hidden[0], memory[0]])?;
    let backward = half(b, "_back", &[hidden[1], memory[1]])?;
    let join = |(first, second)| b.concat(&[first, second], b.axis(first, -1)?);
    forward.into_iter().zip(backward).map(join).collect()
}

/// The layer whose parameters' names end in `suffix`, which only a backward half has. `gates` is
/// the position in MIL's order of each of the cell's gates.
fn layer<'a>(
    b: &mut Builder,
    n: &Node,
    cell: Cell<'a>,
    gates: &[usize],
    suffix: &str,
) -> Result<Recurrent<'a>> {
    let named = |name: &str| format!("{name}{suffix}");
    let input_weights = reordered(b, n.get(&named("weight_ih"))?, gates)?;
    let hidden_weights = reordered(b, n.get(&named("weight_hh"))?, gates)?;
    let [input_bias, bias] = ["input_bias", "bias"].map(|name| match n.optional(&named(name))? {
        Some(bias) => reordered(b, bias, gates),
        None => b.filled(b.scalar_type(input_weights), &[b.extent(input_weights, 0)?], 0),
    });
    let (biases, reverse) = (Some([input_bias?, bias?]), !suffix.is_empty());
    Ok(Recurrent {
        cell,
        input_weights,
        hidden_weights,
        biases,
        reverse,
        lengths: None,
        rounding: None,
    })
}

/// `x` with the equal parts of its first axis in this order.
fn reordered(b: &mut Builder, x: Value, order: &[usize]) -> Result<Value> {
    let parts = b.split_axis(x, 0, order.len())?;
    let parts = order.iter().map(|&part| b.pick(parts, 0, part)).collect::<Result<Vec<_>>>()?;
    b.concat(&parts, 0)
}

/// The hidden state of every step or of the last alone, and then the last states.
fn run(b: &mut Builder, n: &Node, layer: &Recurrent, initial: &[Value]) -> Result<Vec<Value>> {
    let x = if direction(n)? == Direction::Reverse { b.reverse(n.x()?, 0)? } else { n.x()? };
    let mut results = b.recurrent(x, layer, initial)?;
    results.rotate_right(1);
    if !n.or("output_sequence", false)? {
        results[0] = b.unsqueeze(results[1], &[0])?;
    }
    Ok(results)
}
