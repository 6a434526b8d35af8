//! Models that are compiled ahead of time, and called from C. See `docs/testing.md`.

mod harness;

use std::fs;
use std::process::Command;

use fastrand::Rng;
use graphc::builder::Constant;
use graphc::{
    Builder, CompileOptions, Isa, Model, NDArrayDescriptor, NDArrayView, Number, ScalarType,
};
use graphc_ir::{Op, Routine};

use self::harness::output;
pub use self::harness::{Call, Machine};
use crate::random::{Tolerance, compare};

fn array<N: Into<Number>>(
    ty: ScalarType,
    shape: &[usize],
    numbers: impl IntoIterator<Item = N>,
) -> Constant {
    Constant::from_numbers(ty, shape, numbers).unwrap()
}

/// A call of `main` on inputs named `x0` and on, and the interpreter's results.
fn call(
    prefix: &str,
    model: &Model,
    options: CompileOptions,
    inputs: &[Constant],
) -> (Call, Vec<(String, Constant)>) {
    let named: Vec<_> =
        (0..).map(|at| format!("x{at}")).zip(inputs.iter().cloned()).take(inputs.len()).collect();
    let views = named.iter().map(|(name, x)| {
        (
            &**name,
            NDArrayView::from_bytes(x.scalar_type(), x.data(), x.shape().dimensions()).unwrap(),
        )
    });
    let expected = model.interpret("main", &CompileOptions::default(), &Vec::from_iter(views));
    let constant = |(name, y): (String, graphc::NDArray)| {
        (name, Constant::new(y.scalar_type(), y.shape(), y.to_blob().unwrap()).unwrap())
    };
    let expected: Vec<_> = expected.into_iter().flatten().map(constant).collect();
    let call = Call {
        prefix: prefix.into(),
        object: model.compile_object(prefix, &Machine::chosen().options(options)).unwrap(),
        dimensions: [("n".into(), inputs[0].shape().dimensions()[0])].into(),
        inputs: named.into_iter().collect(),
        results: expected
            .iter()
            .map(|(name, y)| (name.clone(), (y.scalar_type(), y.shape().dimensions().len())))
            .collect(),
    };
    (call, expected)
}

/// Links all the calls into one program, and compares their results with the interpreter's.
fn check(cases: impl IntoIterator<Item = (Call, Vec<(String, Constant)>)>, tolerance: Tolerance) {
    let (calls, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for ((call, expected), outcome) in calls.iter().zip(expected).zip(Machine::chosen().run(&calls))
    {
        let found = outcome.unwrap();
        assert!(!expected.is_empty());
        for (name, expected) in expected {
            compare(&found[&name], &expected, tolerance)
                .unwrap_or_else(|why| panic!("{}: {name} {why}", call.prefix));
        }
    }
}

/// The model whose outputs are what `build` makes of one input.
fn model_of(
    x: &Constant,
    build: impl FnOnce(&mut Builder, graphc::Value) -> Vec<graphc::Value>,
) -> Model {
    let mut b = Builder::new();
    let input = b.input("x0", x.descriptor()).unwrap();
    for (at, y) in build(&mut b, input).into_iter().enumerate() {
        b.output(&format!("y{at}"), y).unwrap();
    }
    Model::from_builders([("main", b)]).unwrap()
}

#[test]
fn fourier_transforms_of_any_fixed_length_agree_with_the_library() {
    let mut rng = Rng::with_seed(0);
    let cases = [1, 2, 12, 17, 127, 131, 400, 512, 2 * 257].map(|length| {
        let x = array(ScalarType::F64, &[3, length, 2], (0..6 * length).map(|_| rng.f64() - 0.5));
        let both = |b: &mut Builder, x| {
            [false, true]
                .map(|inverse| b.node(Op::Call(Routine::Fourier { inverse }), &[x]).unwrap())
                .into()
        };
        call(&format!("fft{length}"), &model_of(&x, both), CompileOptions::default(), &[x])
    });
    check(cases, Tolerance::Absolute(1e-12));
}

#[test]
fn sorts_keep_ties_in_order_and_put_nan_last() {
    use ScalarType::{BF16, F16, F32, F64, I8, I64, U8, U32, U64};
    let mut rng = Rng::with_seed(0);
    let awkward = [
        0.0,
        -0.0,
        1.0,
        -1.0,
        2.5,
        -3.0,
        100.0,
        3e9,
        -3e9,
        1e19,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
        -f64::NAN,
    ];
    let cases = [F16, BF16, F32, F64, I8, U8, U32, I64, U64].map(|ty| {
        let x = array(ty, &[2, 70], (0..140).map(|_| ty.cast(rng.choice(awkward).unwrap().into())));
        let sorts = |b: &mut Builder, x| {
            let whole = [false, true].map(|descending| b.arg_sort(x, 1, descending).unwrap());
            let first = [(1, true), (2, false), (33, true)]
                .map(|(k, largest)| b.top_k(x, 1, &k.into(), largest).unwrap()[1]);
            [&whole[..], &first, &[b.nonzero(x).unwrap()]].concat()
        };
        call(&format!("sort_{ty}"), &model_of(&x, sorts), CompileOptions::default(), &[x])
    });
    check(cases, Tolerance::Absolute(0.0));
}

#[test]
fn sines_and_remainders_of_any_size_need_no_libm() {
    let mut rng = Rng::with_seed(0);
    // The first is the `f64` that is closest to a multiple of π/2.
    let special = [
        6381956970095103.0 * 2f64.powi(797),
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
        0.0,
        -0.0,
        5e-324,
        0.785,
        0.786,
    ];
    let isas = if Machine::chosen().is_aarch64() {
        vec![Isa::Native]
    } else {
        vec![Isa::Native, Isa::Portable]
    };
    let mut cases = Vec::new();
    for (ty, isa) in
        isas.into_iter().flat_map(|isa| [(ScalarType::F32, isa), (ScalarType::F64, isa)])
    {
        let mut draw = || match rng.u8(..4) {
            0 => ty.cast(rng.choice(special).unwrap().into()),
            1 => ty.cast((200.0 * rng.f64() - 100.0).into()),
            _ => ty.decode(rng.u64(..) >> (64 - ty.bits())),
        };
        let inputs = [(); 2].map(|()| array(ty, &[4000], (0..4000).map(|_| draw())));
        let text = format!(
            "fn main(x0: {ty}[n], x1: {ty}[n]) -> (s, c, t, r) {{ s = sin(x0); c = cos(x0); t = tan(x0); r = rem(x0, x1) }}"
        );
        cases.push(call(
            &format!("math_{ty}_{isa:?}"),
            &Model::parse(&text).unwrap(),
            CompileOptions::default().isa(isa),
            &inputs,
        ));
    }
    check(cases, Tolerance::Ulps(4));
}

#[test]
fn a_state_slides_or_grows_in_the_callers_array() {
    let cases = [("sliding", "5", "all[n:]"), ("growing", "n", "all")].map(|(name, size, next)| {
        let text = format!(
            "fn main(x0: f32[n], state x1: f32[{size}]) -> (y) {{ all = concat(x1, x0, axis = 0); y = sum(all); x1 <- {next} }}"
        );
        let inputs = [1, 10].map(|first| array(ScalarType::F32, &[5], first..first + 5));
        call(name, &Model::parse(&text).unwrap(), CompileOptions::default(), &inputs)
    });
    check(cases, Tolerance::Absolute(0.0));
}

#[test]
fn denormals_are_flushed_if_asked() {
    let (model, x) = (
        Model::parse("fn main(x0: f32[n]) -> (y) { y = x0 * 3 }").unwrap(),
        [array(ScalarType::F32, &[2], [1e-40, 1.0])],
    );
    let (call, _) = call("flushing", &model, CompileOptions::default().flush_denormals(true), &x);
    check(
        [(call, vec![("y".into(), array(ScalarType::F32, &[2], [0.0, 3.0]))])],
        Tolerance::Absolute(0.0),
    );
}

#[test]
fn each_failure_has_a_status_that_the_header_explains() {
    let model = Model::parse("fn main(x0: f32[n], x1: i32[2]) -> (y) { y = x0[x1] }").unwrap();
    let calls = [("large", 9, 0), ("stray", 4, 4)].map(|(name, size, index)| {
        let inputs =
            [array(ScalarType::F32, &[size], vec![0; size]), array(ScalarType::I32, &[2], [0, 0])];
        let (mut call, _) =
            call(name, &model, CompileOptions::default().dim_bounds("n", 1..=8), &inputs);
        call.inputs.insert("x1".into(), array(ScalarType::I32, &[2], [0, index]));
        call
    });
    let messages: Vec<_> =
        Machine::chosen().run(&calls).into_iter().map(Result::unwrap_err).collect();
    assert!(
        messages[0] == "`n` must be from 1 to 8" && messages[1].contains("out of range"),
        "{messages:?}"
    );
}

#[test]
fn one_refusal_names_every_obstacle_and_its_way_out() {
    let mut b = Builder::new();
    let x = b
        .input("x", NDArrayDescriptor::new(ScalarType::F64, [graphc::Dim::from("n"), 2.into()]))
        .unwrap();
    b.set_origin("the transform");
    let spectrum = b.node(Op::Call(Routine::Fourier { inverse: false }), &[x]).unwrap();
    b.set_origin("the search");
    let found = b.nonzero(spectrum).unwrap();
    b.output("found", found).unwrap();
    let model = Model::from_builders([("main", b)]).unwrap();
    let message = model.compile_object("net", &CompileOptions::default()).unwrap_err().to_string();
    for part in
        ["the transform: a Fourier transform needs a fixed length", "the search", "--dim n=1..4096"]
    {
        assert!(message.contains(part), "{message}");
    }
    model.compile_object("net", &CompileOptions::default().dim("n", 8)).unwrap();
}

#[test]
fn wrong_targets_features_and_names_are_refused() {
    let (model, options) =
        (Model::parse("fn main(x: f32[2]) -> (y) { y = -x }").unwrap(), CompileOptions::default);
    for (name, options, cause) in [
        ("net", options().target("arm-64"), "no target triple"),
        ("net", options().target("riscv64gc-unknown-linux-gnu"), "for x86-64 or AArch64"),
        ("net", options().target("aarch64-apple-darwin").isa(Isa::Avx2), "has no Avx2"),
        (
            "net",
            options().target("x86_64-apple-darwin").cpu_feature("dotprod"),
            "may have: avxvnni",
        ),
        ("my net", options(), "can't be `my net`"),
    ] {
        let message = model.compile_object(name, &options).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(model.compile(&options().target("aarch64-apple-darwin")).is_err());
}

#[test]
fn a_models_names_stay_inside_the_header() {
    let names = [
        "*/ #error escaped /*",
        "a\n#error escaped",
        "??/",
        "back\\",
        "int",
        "a.b",
        "a_b",
        "",
        "\u{202e}é",
        "workspace",
    ];
    let mut b = Builder::new();
    for name in names {
        let size = graphc::Symbol::bounded(&format!("{name} "), 0, 9);
        let x =
            b.input(&format!("{name} "), NDArrayDescriptor::new(ScalarType::F32, [size])).unwrap();
        let y = b.neg(x).unwrap();
        b.output(&format!(" {name}"), y).unwrap();
    }
    let object = Model::from_builders([("main", b)])
        .unwrap()
        .compile_object("net", &CompileOptions::default())
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    object.save(folder.path().join("net.o")).unwrap();
    fs::write(folder.path().join("net.rs"), object.rust_declarations()).unwrap();
    for language in [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]] {
        let flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "net.h"];
        output(Command::new("cc").args(language).args(flags), folder.path());
    }
    let flags = ["--edition=2024", "--crate-type=lib", "--emit=metadata", "-Dwarnings", "net.rs"];
    output(Command::new("rustc").args(flags), folder.path());
}
