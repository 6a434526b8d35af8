//! Sorting and the Fourier transform against their definitions. The interpreter calls the same
//! routines as compiled code does, so random graphs can't judge them. See `docs/testing.md`.

mod fourier;
mod sort;

use fastrand::Rng;
use graphc::{CompileOptions, Model, NDArray, Number, ScalarType, StridedShape};

use crate::api::onnx::{field, number};
use crate::random::{host_isas, seeds};

/// An array as plain numbers, in row-major order.
#[derive(Clone, Debug)]
struct Plain {
    ty: ScalarType,
    shape: Vec<usize>,
    numbers: Vec<Number>,
}

impl Plain {
    fn drawn(ty: ScalarType, shape: Vec<usize>, mut draw: impl FnMut() -> Number) -> Self {
        let numbers = (0..shape.iter().product()).map(|_: usize| ty.cast(draw())).collect();
        Self { ty, shape, numbers }
    }

    fn of(array: &NDArray) -> Self {
        let (ty, bytes) = (array.scalar_type(), array.to_bytes().unwrap());
        let numbers = (0..array.count()).map(|at| ty.decode(ty.read_bits(&bytes, at))).collect();
        Self { ty, shape: array.dimensions().into(), numbers }
    }

    /// The array with its axes in a random order in memory.
    fn scattered(&self, rng: &mut Rng) -> NDArray {
        let mut bytes = vec![0; self.ty.byte_count(self.numbers.len()).unwrap()];
        for (at, &number) in self.numbers.iter().enumerate() {
            self.ty.write_bits(&mut bytes, at, self.ty.encode(number));
        }
        let row_major = NDArray::from_bytes(self.ty, &bytes, &self.shape[..]).unwrap();
        let (mut order, mut strides) = (Vec::from_iter(0..self.shape.len()), self.shape.clone());
        rng.shuffle(&mut order);
        order.iter().fold(1, |stride, &axis| {
            strides[axis] = stride;
            stride * self.shape[axis].max(1)
        });
        let mut array = NDArray::zeros(self.ty, StridedShape::new(&self.shape, strides)).unwrap();
        array.view_mut().copy_from(&row_major.view()).unwrap();
        array
    }

    /// Each line of elements along an axis, in the row-major order of the other axes.
    fn lines(&self, axis: usize) -> Vec<Vec<Number>> {
        let count = |axes: &[usize]| axes.iter().product::<usize>();
        let (length, inner) = (self.shape[axis], count(&self.shape[axis + 1..]));
        let line = |line: usize| {
            let start = line / inner * length * inner + line % inner;
            (0..length).map(|step| self.numbers[start + step * inner]).collect()
        };
        (0..count(&self.shape[..axis]) * inner).map(line).collect()
    }
}

/// A shape with this length along `axis`, and short other axes.
fn shape_around(rng: &mut Rng, length: usize) -> (Vec<usize>, usize) {
    let mut shape = Vec::from_iter((0..rng.usize(0..3)).map(|_| rng.usize(1..4)));
    let axis = rng.usize(0..=shape.len());
    shape.insert(axis, length);
    (shape, axis)
}

/// One ONNX node, whose first operand is an input and whose others are `i64` constants.
struct Node<'a> {
    operator: &'a str,
    attributes: &'a [(&'a str, i64)],
    /// The one element and the shape of each, or `None` for one that is left out.
    constants: &'a [Option<(usize, &'a [i64])>],
    results: usize,
}

impl Node<'_> {
    /// Runs it on one of this CPU's instruction sets, with the input's sizes fixed or symbolic.
    fn run(&self, rng: &mut Rng, x: &Plain) -> Vec<Plain> {
        let isa = rng.choice(Vec::from_iter(host_isas())).unwrap();
        let model = Model::from_onnx(self.model(x, rng.bool())).unwrap();
        let program = model.compile(&CompileOptions::default().threads(1).isa(isa)).unwrap();
        let outputs = program.function("main").unwrap().run([("x", x.scattered(rng).view())]);
        outputs.unwrap().iter().map(|(_, y)| Plain::of(y)).collect()
    }

    fn model(&self, x: &Plain, is_symbolic: bool) -> Vec<u8> {
        let data_type = |ty| graphc_tensor::file::tensor_proto::data_type(ty).into();
        let (mut node, mut graph) = ([field(1, "x"), field(4, self.operator)].concat(), Vec::new());
        for (at, constant) in self.constants.iter().enumerate() {
            let Some((value, shape)) = constant else {
                node.extend(field(1, ""));
                continue;
            };
            let (name, dims) = (format!("c{at}"), shape.iter().flat_map(|&size| number(1, size)));
            let (ty, value) = (number(2, data_type(ScalarType::I64)), number(7, *value as i64));
            graph.extend(field(5, [dims.collect(), ty, value, field(8, &name)].concat()));
            node.extend(field(1, name));
        }
        for name in (0..self.results).map(|at| format!("y{at}")) {
            node.extend(field(2, &name));
            graph.extend(field(12, field(1, name)));
        }
        for &(name, value) in self.attributes {
            node.extend(field(5, [field(1, name), number(3, value), number(20, 2)].concat()));
        }
        let dim = |(axis, &size): (usize, &usize)| match is_symbolic {
            true => field(1, field(2, format!("n{axis}"))),
            false => field(1, number(1, size as i64)),
        };
        let shape = field(2, x.shape.iter().enumerate().flat_map(dim).collect::<Vec<_>>());
        let ty = field(2, field(1, [number(1, data_type(x.ty)), shape].concat()));
        graph.extend([field(1, node), field(11, [field(1, "x"), ty].concat())].concat());
        [number(1, 8), field(7, graph), field(8, number(2, 19))].concat()
    }
}

/// Calls `check` with the generator of each seed: those under `quick`, or `GRAPHC_SEEDS`.
fn for_each_seed(quick: u64, check: impl Fn(&mut Rng)) {
    for seed in seeds(0..quick) {
        // Shown only if the test fails, when the last line is the seed at fault.
        println!("seed {seed}");
        check(&mut Rng::with_seed(seed));
    }
}
