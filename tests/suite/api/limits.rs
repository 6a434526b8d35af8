//! The limits that `docs/limits.md` states for every kind of model. Each reader tests its own.

use graphc::{Error, Model};

use super::command_line::Shell;
use super::onnx::{FLOAT, model};
use super::{options, program};

/// A model of one input with this shape, in each form.
fn in_each_form(shape: &[&str]) -> [(&'static str, Vec<u8>); 3] {
    let sizes = shape.join(", ");
    let json = format!(
        r#"{{"version": 1, "functions": [{{"name": "main", "nodes": [],
        "inputs": [{{"name": "x", "scalar_type": "f32", "shape": [{sizes}]}}],
        "outputs": [{{"name": "y", "value": "x"}}]}}]}}"#
    );
    [
        ("a.graph", format!("fn main(x: f32[{sizes}]) -> (y) {{ y = -x }}").into()),
        ("a.json", json.into()),
        ("a.onnx", model("Neg", &[("x", FLOAT, shape)], None)),
    ]
}

#[test]
fn rank_and_elements_are_limited_in_every_form() {
    let shell = Shell::new();
    for (name, contents) in in_each_form(&["1"; 32]) {
        shell.write(name, contents);
        shell.expect(0, &format!("check {name}"));
    }
    let too_many = "past the limit of 2147483647 elements";
    for (shape, cause) in [
        (&["1"; 33][..], "33 axes are past the limit of 32"),
        (&["2147483648"], too_many),
        (&["500000", "500000"], too_many),
        (&["4294967296", "4294967296"], too_many),
        (&["0", "9223372036854775807", "2"], too_many),
    ] {
        for (name, contents) in in_each_form(shape) {
            shell.write(name, contents);
            let error = Model::load(shell.path(name)).and_then(|x| x.compile(&options()));
            assert!(matches!(&error, Err(Error::Limit(why)) if why.contains(cause)), "{error:?}");
            assert!(shell.expect(1, &format!("bench {name}")).contains("limit of"));
        }
    }
}

#[test]
fn threads_stop_at_their_limit() {
    let program = program("fn main() -> (y) { y = 1 }", &options().threads(usize::MAX));
    assert_eq!(program.threads(), 1024);
}

#[test]
fn sizes_from_data_are_limited_in_mid_run() {
    let text = "fn main(x: i64) -> (y) { bind n = x; y = broadcast(f32(x), [n, n, n]) }";
    let main = program(text, &options()).function("main").unwrap();
    // The cube of the second wraps to 0 in 64 bits.
    for size in [10_000_i64, 1 << 22] {
        let x = graphc::NDArray::full(size, []).unwrap();
        let message = main.run([("x", x.view())]).unwrap_err().to_string();
        assert!(message.contains("past the limit of 2147483647 elements"), "{message}");
    }
}

#[cfg(target_os = "linux")]
mod memory {
    use super::*;
    use crate::api::zeros;

    #[test]
    fn terabytes_in_many_arrays_are_refused_together() {
        let names: Vec<_> = (0..1000).map(|number| format!("y{number}")).collect();
        let lines = names.iter().map(|name| format!("{name} = broadcast(x, 2_000_000_000)\n"));
        let text =
            format!("fn main(x: f32) -> ({}) {{ {} }}", names.join(", "), String::from_iter(lines));
        let main = program(&text, &options()).function("main").unwrap();
        let error = main.run([("x", zeros([]).view())]).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
        assert!(error.to_string().contains("the limit of"), "{error}");
    }

    #[test]
    fn whatever_runs_out_of_address_space_names_the_limit() {
        let shell = Shell::new();
        let refuses = |line: &str| {
            let message = shell.expect_after("ulimit -v 300000", 1, line);
            let cause = "bytes within the limit of 307200000 that `ulimit -v` sets\n";
            assert!(message.ends_with(cause), "{line}: {message}");
        };
        shell.expect_after("ulimit -v 300000", 0, "run scale.graph --inputs x.npy");
        refuses("bench scale.graph --dim n=1000000000");

        let output = "y = broadcast(x[0], 1_000_000_000)";
        let weight = "y = x[0] + exp(iota(1_000_000_000, f32))";
        let from_data = "bind k = i64(x[1] * 1e9); y = broadcast(x[0], k)";
        let stacked = "y = for i in 0..1000 { yield broadcast(x[0], 1_000_000); while x[0] < 1 }";
        let literal = format!("y = [1, 1, 1, 1, 1, 1, 1, 1, 1]\n{}", "y = [y, y]\n".repeat(20));
        for body in [output, weight, from_data, stacked, &literal] {
            shell.write("large.graph", format!("fn main(x: f32[3]) -> (y) {{ {body} }}"));
            refuses("run large.graph --inputs x.npy");
        }

        std::fs::File::create(shell.path("large.json")).unwrap().set_len(1 << 30).unwrap();
        refuses("inspect large.json");
    }
}
