//! Loops over time, and the recurrent layers that are made of them.

use graphc_tensor::Dim;

use crate::{Builder, Combine, Result, Value, ensure};

/// A function of each element.
pub type Activation<'a> = &'a dyn Fn(&mut Builder, Value) -> Result<Value>;

/// One direction of a recurrent layer. Weights and biases hold their gates one after the other.
#[derive(Clone, Copy)]
pub struct Recurrent<'a> {
    /// What happens in a step.
    pub cell: Cell<'a>,
    /// `[gates · hidden, features]`.
    pub input_weights: Value,
    /// `[gates · hidden, hidden]`.
    pub hidden_weights: Value,
    /// What is added to the product with the input and to that with the hidden state, each
    /// `[gates · hidden]`.
    pub biases: Option<[Value; 2]>,
    /// The number of steps of each sequence in the batch. Later ones give zeros, and keep the state.
    pub lengths: Option<Value>,
    /// Whether time runs from the last step to the first.
    pub reverse: bool,
    /// What the input and the hidden state go through before their products, in a quantised layer.
    pub rounding: Option<Activation<'a>>,
}

impl Recurrent<'_> {
    fn product(&self, b: &mut Builder, x: Value, weights: Value) -> Result<Value> {
        let x = self.rounding.map_or(Ok(x), |round| round(b, x))?;
        b.project(x, weights)
    }
}

/// A step of a recurrent layer.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    /// One gate, with this activation.
    Simple(Activation<'a>),
    /// The gates are update, reset and candidate.
    Gru {
        /// For the first two gates, and for the candidate.
        activations: [Activation<'a>; 2],
        /// Whether the reset gate scales the hidden state's product, instead of the state.
        reset_after: bool,
    },
    /// The gates are input, output, forget and candidate. The cell's memory is a second state.
    Lstm {
        /// For the first three gates, for the candidate, and for the memory on its way out.
        activations: [Activation<'a>; 3],
        /// The weights `[3 · hidden]` with which the first three gates see the memory.
        peepholes: Option<Value>,
        /// Whether the forget gate is one minus the input gate.
        coupled: bool,
        /// The greatest magnitude that the memory may have.
        clip: Option<f64>,
    },
}

impl Builder {
    /// Runs `step` for each index below `count`. It gets the index and the carried values, and
    /// returns their successors and then any others. The results are the last carried values, and
    /// the others stacked along a new first axis.
    pub fn for_each_step(
        &mut self,
        count: &Dim,
        initial: &[Value],
        step: impl FnOnce(&mut Self, &Dim, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        if *count == 1 {
            let initial: Vec<_> = initial.iter().map(|&x| self.rounded(x)).collect();
            let mut results = step(self, &Dim::ZERO, &initial)?;
            for (position, result) in results.iter_mut().enumerate() {
                *result = match position < initial.len() {
                    true => self.rounded(*result),
                    false => self.unsqueeze(*result, &[0])?,
                };
            }
            return Ok(results);
        }
        // A body that never runs still gives the results' shapes. An index that may be -1 keeps its
        // slices of empty axes from being refused.
        let last = count.bounds().1.saturating_sub(1);
        let index = self.fresh_symbol("step", if last < 0 { (-1, 0) } else { (0, last.max(1)) });
        let body = self.body(|b| {
            let carried = b.carried_inputs(initial)?;
            step(b, &Dim::from(&index), &carried)
        })?;
        self.repeat(body, initial, (index, count.clone()), None)
    }

    /// Declares an input of a loop's body like each of the `initial` values.
    pub fn carried_inputs(&mut self, initial: &[Value]) -> Result<Vec<Value>> {
        initial.iter().map(|&value| self.input("", self.descriptor(value).clone())).collect()
    }

    /// Runs a layer over `x`, which is `[time, batch, features]`, from states `[batch, hidden]`.
    /// Returns the last states, and then the hidden state of every step.
    pub fn recurrent(
        &mut self,
        x: Value,
        layer: &Recurrent,
        initial: &[Value],
    ) -> Result<Vec<Value>> {
        let states = if matches!(layer.cell, Cell::Lstm { .. }) { 2 } else { 1 };
        ensure!(initial.len() == states, "the layer has {states} states, not {}", initial.len());
        let [time, ..] = self.extents::<3>(x)?;
        // A quantised layer takes one scale for the whole batch, so it matters which steps of
        // sequences of different lengths meet. As in ONNX Runtime, all start together.
        let ragged = layer.lengths.filter(|_| layer.rounding.is_some());
        if let Some(lengths) = ragged.filter(|_| layer.reverse) {
            let x = self.reverse_sequences(x, lengths)?;
            let mut results =
                self.recurrent(x, &Recurrent { reverse: false, ..*layer }, initial)?;
            results[states] = self.reverse_sequences(results[states], lengths)?;
            return Ok(results);
        }
        let x = ragged.map_or(Ok(x), |lengths| self.up_to_longest(x, lengths))?;
        let mut driven = layer.product(self, x, layer.input_weights)?;
        if let Some([bias, hidden_bias]) = layer.biases {
            let is_apart = matches!(layer.cell, Cell::Gru { reset_after: true, .. });
            let bias = if is_apart { bias } else { self.add(bias, hidden_bias)? };
            driven = self.add(driven, bias)?;
        }
        let mut results = self.for_each_step(&time, initial, |b, index, before| {
            let now = if layer.reverse { &time - 1 - index } else { index.clone() };
            let driven = b.pick(driven, 0, &now)?;
            let mut fed_back = before.to_vec();
            if let Some(lengths) = ragged {
                // What is fed back is the output of the step before.
                let previous = &now - 1;
                fed_back[0] = b.unless_ended(lengths, &previous, &before[..1], &[])?[0];
            }
            let mut after = b.cell_step(layer, driven, &fed_back)?;
            after.push(after[0]);
            match layer.lengths {
                Some(lengths) => b.unless_ended(lengths, &now, &after, before),
                None => Ok(after),
            }
        })?;
        if layer.reverse {
            results[states] = self.reverse(results[states], 0)?;
        }
        Ok(results)
    }

    /// `x` with zeros for the steps that no sequence reaches.
    fn up_to_longest(&mut self, x: Value, lengths: Value) -> Result<Value> {
        let longest = self.reduce(Combine::Max, lengths, &[0])?;
        let steps = self.positions(self.scalar_type(lengths), &self.shape(x), 0)?;
        let (is_reached, zero) = (self.lt(steps, longest)?, self.scalar_like(x, 0)?);
        self.select(is_reached, x, zero)
    }

    /// The results of a step for the sequences that reach it, and the old states for the others.
    fn unless_ended(
        &mut self,
        lengths: Value,
        now: &Dim,
        after: &[Value],
        before: &[Value],
    ) -> Result<Vec<Value>> {
        let (lengths, now) =
            (self.along_axis(lengths, 0, 2)?, self.size(self.scalar_type(lengths), now)?);
        let (is_running, zero) = (self.lt(now, lengths)?, self.scalar_like(after[0], 0)?);
        let pairs = after.iter().zip(before.iter().chain([&zero]));
        pairs.map(|(&new, &old)| self.select(is_running, new, old)).collect()
    }

    /// The next states. `driven` is the input's share of the gates.
    fn cell_step(
        &mut self,
        layer: &Recurrent,
        driven: Value,
        states: &[Value],
    ) -> Result<Vec<Value>> {
        let gates = |b: &mut Self| {
            let fed_back = layer.product(b, states[0], layer.hidden_weights)?;
            b.add(driven, fed_back)
        };
        match layer.cell {
            Cell::Simple(activation) => {
                let gate = gates(self)?;
                Ok(vec![activation(self, gate)?])
            }
            Cell::Gru { activations, reset_after } => {
                Ok(vec![self.gru_step(layer, activations, reset_after, driven, states[0])?])
            }
            Cell::Lstm { activations, peepholes, coupled, clip } => {
                let gates = gates(self)?;
                self.lstm_step(activations, peepholes, coupled, clip, gates, states[1])
            }
        }
    }

    fn gru_step(
        &mut self,
        layer: &Recurrent,
        [gate, squash]: [Activation; 2],
        reset_after: bool,
        driven: Value,
        hidden: Value,
    ) -> Result<Value> {
        let [update, reset, candidate] = self.chunks(driven, 1)?;
        let weights: [_; 3] = self.chunks(layer.hidden_weights, 0)?;
        let fed_back = if reset_after {
            let mut product = layer.product(self, hidden, layer.hidden_weights)?;
            if let Some([_, bias]) = layer.biases {
                product = self.add(product, bias)?;
            }
            self.chunks(product, 1)?
        } else {
            [
                layer.product(self, hidden, weights[0])?,
                layer.product(self, hidden, weights[1])?,
                hidden,
            ]
        };
        let (update, reset) = (self.add(update, fed_back[0])?, self.add(reset, fed_back[1])?);
        let (update, reset) = (gate(self, update)?, gate(self, reset)?);
        let mut recalled = self.mul(reset, fed_back[2])?;
        if !reset_after {
            recalled = layer.product(self, recalled, weights[2])?;
        }
        let candidate = self.add(candidate, recalled)?;
        let (candidate, renewal) = (squash(self, candidate)?, self.one_minus(update)?);
        let (new, kept) = (self.mul(renewal, candidate)?, self.mul(update, hidden)?);
        self.add(new, kept)
    }

    fn lstm_step(
        &mut self,
        [gate, squash, emit]: [Activation; 3],
        peepholes: Option<Value>,
        coupled: bool,
        clip: Option<f64>,
        gates: Value,
        memory: Value,
    ) -> Result<Vec<Value>> {
        let gates: [_; 4] = self.chunks(gates, 1)?;
        let peepholes = peepholes.map(|all| self.chunks::<3>(all, 0)).transpose()?;
        let open = |b: &mut Self, which: usize, memory: Value| {
            let Some(peepholes) = peepholes else { return gate(b, gates[which]) };
            let seen = b.mul(peepholes[which], memory)?;
            let sum = b.add(gates[which], seen)?;
            gate(b, sum)
        };
        let (input, candidate) = (open(self, 0, memory)?, squash(self, gates[3])?);
        let forget = if coupled { self.one_minus(input)? } else { open(self, 2, memory)? };
        let (kept, new) = (self.mul(forget, memory)?, self.mul(input, candidate)?);
        let memory = self.add(kept, new)?;
        let memory = clip.map_or(Ok(memory), |clip| self.clamp(memory, -clip, clip))?;
        let (output, emitted) = (open(self, 1, memory)?, emit(self, memory)?);
        Ok(vec![self.mul(output, emitted)?, memory])
    }

    fn one_minus(&mut self, x: Value) -> Result<Value> {
        let one = self.scalar_like(x, 1)?;
        self.sub(one, x)
    }
}
