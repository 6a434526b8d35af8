//! Products and convolutions into which ONNX Runtime's optimiser has folded their neighbours.

use graphc_ir::{Builder, Result, Value, ensure};

use super::activation::{celu, scaled_tanh, selu};
use super::convolution::convolve;
use super::linear::gemm;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening(
        "FusedConv",
        "activation=Clip|HardSigmoid|HardSwish|LeakyRelu|Relu|Sigmoid|Tanh activation_params \
         auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides",
        fused_conv,
    )
    .of(MICROSOFT),
    widening(
        "FusedGemm",
        "activation=Celu|Elu|HardSigmoid|LeakyRelu|ParametricSoftplus|Relu|ScaledTanh|Selu|Sigmoid|\
         Softplus|Softsign|Tanh|ThresholdedRelu activation_alpha activation_beta activation_gamma \
         alpha beta transA transB",
        fused_gemm,
    )
    .of(MICROSOFT),
    one("FusedMatMul", "alpha transA transB transBatchA transBatchB", fused_matmul).of(MICROSOFT),
];

/// A function of an array and of some numbers.
type Activation = fn(&mut Builder, Value, &[f64]) -> Result<Value>;

/// Each activation's name, with the count of its numbers. No name is no activation.
const CONV_ACTIVATIONS: &[(&str, (usize, Activation))] = &[
    ("", (0, |_, x, _| Ok(x))),
    ("Clip", (2, |b, x, limits| b.clamp(x, limits[0], limits[1]))),
    ("HardSigmoid", (2, |b, x, line| b.hard_sigmoid(x, line[0], line[1]))),
    ("HardSwish", (0, |b, x, _| b.hard_swish(x))),
    ("LeakyRelu", (1, |b, x, slope| b.leaky_relu(x, slope[0]))),
    ("Relu", (0, |b, x, _| b.relu(x))),
    ("Sigmoid", (0, |b, x, _| b.sigmoid(x))),
    ("Tanh", (0, |b, x, _| b.tanh(x))),
];

const ALPHA: &str = "activation_alpha";
const BETA: &str = "activation_beta";
const GAMMA: &str = "activation_gamma";

/// Each activation's name, with the attributes that hold its numbers.
const GEMM_ACTIVATIONS: &[(&str, (&[&str], Activation))] = &[
    ("", (&[], |_, x, _| Ok(x))),
    ("Celu", (&[ALPHA], |b, x, alpha| celu(b, x, alpha[0]))),
    ("Elu", (&[ALPHA], |b, x, alpha| b.elu(x, alpha[0]))),
    ("HardSigmoid", (&[ALPHA, BETA], |b, x, line| b.hard_sigmoid(x, line[0], line[1]))),
    ("LeakyRelu", (&[ALPHA], |b, x, slope| b.leaky_relu(x, slope[0]))),
    ("ParametricSoftplus", (&[ALPHA, BETA], parametric_softplus)),
    ("Relu", (&[], |b, x, _| b.relu(x))),
    ("ScaledTanh", (&[ALPHA, BETA], |b, x, scales| scaled_tanh(b, x, scales[0], scales[1]))),
    ("Selu", (&[ALPHA, GAMMA], |b, x, scales| selu(b, x, scales[0], scales[1]))),
    ("Sigmoid", (&[], |b, x, _| b.sigmoid(x))),
    ("Softplus", (&[], |b, x, _| b.softplus(x))),
    ("Softsign", (&[], |b, x, _| b.softsign(x))),
    ("Tanh", (&[], |b, x, _| b.tanh(x))),
    ("ThresholdedRelu", (&[ALPHA], |b, x, limit| b.thresholded_relu(x, limit[0]))),
];

/// The fourth input is added before the activation.
fn fused_conv(b: &mut Builder, n: &Node) -> Result<Value> {
    let y = convolve(b, n, n.first()?, n.optional(2)?)?;
    let y = n.optional(3)?.map_or(Ok(y), |residual| b.add(y, residual))?;
    let (count, activation) = n.choice("activation", CONV_ACTIVATIONS)?;
    let numbers = n.floats("activation_params")?.unwrap_or_default();
    let fits = count == 0 || numbers.len() == count;
    ensure!(fits, "`activation_params` must be {count} numbers, and is {numbers:?}");
    activation(b, y, &numbers)
}

fn fused_gemm(b: &mut Builder, n: &Node) -> Result<Value> {
    // An activation takes those that it has.
    n.ignore("activation_alpha activation_beta activation_gamma");
    let (y, (names, activation)) = (gemm(b, n)?, n.choice("activation", GEMM_ACTIVATIONS)?);
    let numbers = names.iter().map(|name| n.required(name, Node::maybe_float));
    activation(b, y, &numbers.collect::<Result<Vec<_>>>()?)
}

/// `alpha · softplus(beta · x)`.
fn parametric_softplus(b: &mut Builder, x: Value, scales: &[f64]) -> Result<Value> {
    let scaled = b.scale(x, scales[1])?;
    let bent = b.softplus(scaled)?;
    b.scale(bent, scales[0])
}

fn fused_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut operands: [_; 2] = n.first()?;
    for (x, names) in
        operands.iter_mut().zip([["transBatchA", "transA"], ["transBatchB", "transB"]])
    {
        let rank = b.rank(*x);
        if n.flag(names[0], false)? && rank > 2 {
            *x = b.move_axis(*x, 0, rank - 2)?;
        }
        if n.flag(names[1], false)? && rank > 1 {
            *x = b.swap_axes(*x, rank - 2, rank - 1)?;
        }
    }
    let product = b.matmul(operands[0], operands[1])?;
    b.scale(product, n.float("alpha", 1.0)?)
}
