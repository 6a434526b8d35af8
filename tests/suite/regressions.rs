//! Graphs that were once compiled wrongly, and corners that random graphs seldom reach.

use fastrand::Rng;
use graphc::{
    CompileOptions, Function, Model, NDArray, NDArrayView, Precision, ScalarType, Symbol,
};
use graphc_ir::Input;
use memmap2::MmapOptions;

use crate::random::{Case, Tolerance, host_isas, say_skipped, whole_numbers};

/// Compares the function in `text` with the interpreter, on whole numbers from -2 to 2, with these
/// sizes for its dimensions.
fn agrees(text: &str, sizes: &[(&str, i64)]) {
    agrees_in(Precision::F32, text, sizes);
}

fn agrees_in(precision: Precision, text: &str, sizes: &[(&str, i64)]) {
    let graph = graphc_text::text::parse(text, None).unwrap().functions.remove(0).1;
    let size = |symbol: &Symbol| sizes.iter().find(|x| x.0 == symbol.name()).map(|x| x.1);
    let mut rng = Rng::with_seed(0);
    let elements = |&Input { value, .. }: &Input| {
        let shape = graph.shape(value).iter().map(|dim| dim.evaluate(&size).unwrap() as usize);
        (value, whole_numbers(&mut rng, graph.scalar_type(value), &shape.collect::<Vec<_>>(), 2))
    };
    let inputs = graph.inputs().iter().map(elements).collect();
    let outputs = graph.outputs().iter().map(|y| (y.value, Tolerance::Absolute(0.0))).collect();
    let case = Case { precision, ..Case::new(graph, inputs, outputs) };
    case.check(&case.expected().unwrap()).unwrap_or_else(|why| panic!("with {sizes:?}, {why}"));
}

/// The function in `text`, for each instruction set.
fn compiled(text: &str) -> impl Iterator<Item = Function> {
    let model = Model::parse(text).unwrap();
    let compile = move |isa| model.compile(&CompileOptions::default().isa(isa)).unwrap();
    host_isas().map(move |isa| compile(isa).function("main").unwrap())
}

fn scalar(number: i64) -> NDArray {
    NDArray::full(number, [0; 0]).unwrap()
}

#[test]
fn acosh_is_nan_below_one() {
    agrees("fn main(x: f32[50]) -> (y) { y = acosh(-exp(4 * abs(x) + 0.1)) }", &[]);
}

#[test]
fn a_large_integer_is_rounded_to_bf16_once() {
    for (ty, midpoint) in [("i32", "1077936128"), ("i32", "-16842752"), ("u32", "4286578688")] {
        let body = format!("y = cast(x + {midpoint}, bf16)");
        agrees(&format!("fn main(x: {ty}[50]) -> (y) {{ {body} }}"), &[]);
    }
}

#[test]
fn a_packed_input_gives_a_dimension_that_its_count_of_bytes_lacks() {
    let empty = "fn main(x: i2[n, 0], y: f32[3]) -> (z) { z = broadcast(y, [n, 3]) }";
    let short = "fn main(x: u2[n]) -> (y) where 1 <= n <= 4 { y = cast(x, f32) }";
    for text in [empty, short] {
        agrees(text, &[("n", 3)]);
    }
}

#[test]
fn a_body_reads_a_value_whose_size_needs_a_check() {
    let text = "fn main(x: f32[n]) -> (rows) {
        inner = slice(x, axis = 0, start = 1, count = n - 2)
        rows = for step in 0..2 { yield inner }
    }";
    agrees(text, &[("n", 7)]);
}

#[test]
fn a_loop_stays_within_the_bounds_of_its_count() {
    let text = "fn main(x: f32[1000], last: i64[]) -> (rows) {
        rows = for step in 0..1000000 {
            yield -x
            while reshape(sizes([step]), []) < last
        } as ran where 2 <= ran <= 4
    }";
    let x = NDArray::full(1.0_f32, [1000]).unwrap();
    for main in compiled(text) {
        let run = |last| main.run([("x", x.view()), ("last", scalar(last).view())]);
        assert_eq!(run(3).unwrap()["rows"].dimensions(), [4, 1000]);
        for last in [0, 4, 999_999] {
            assert!(run(last).unwrap_err().to_string().contains("ran must be from 2 to 4"));
        }
    }
}

#[test]
fn a_loop_that_is_pinned_to_no_steps_may_index_an_empty_axis() {
    let text = "fn main(x: f32[n, 3], first: f32[3]) -> (last, rows) {
        last, rows = for step in 0..n with (total = first) {
            next = total + reshape(slice(x, axis = 0, start = step, count = 1), [3])
            yield next, next
            EXIT
        }
    }";
    let (x, first) = (NDArray::full(1.0_f32, [0, 3]), NDArray::full(2.0_f32, [3]));
    let (x, first) = (x.unwrap(), first.unwrap());
    for exit in ["", "while sum(next) < 9"] {
        let model = Model::parse(&text.replace("EXIT", exit)).unwrap();
        let program = model.compile(&CompileOptions::default().dim("n", 0)).unwrap();
        let main = program.function("main").unwrap();
        let outputs = main.run([("x", x.view()), ("first", first.view())]).unwrap();
        assert_eq!(outputs["last"].as_slice::<f32>().unwrap(), [2.0; 3]);
        assert_eq!(outputs["rows"].dimensions(), [0, 3]);
    }
}

#[test]
fn what_a_loop_reads_from_outside_outlives_its_temporaries() {
    let text = "fn main(x: f32[n, 20], w: f32[20, 20]) -> (last, rows) {
        outer = x @ w
        last, rows = for step in 0..k with (h = x) {
            first = min(max(h + outer, -2), 2) @ w
            second = min(max(first, -2), 2) @ w
            yield min(max(second @ w, -2), 2), second
        }
    }";
    for trips in ["0", "1", "2", "3"] {
        agrees(&text.replace("0..k", &format!("0..{trips}")), &[("n", 9)]);
    }
}

#[test]
fn an_empty_axis_loads_nothing_ahead_of_its_loop() {
    let text = "fn main(x: f32[n, k], w: f32[k, m], row: f32[n, 1], column: f32[m]) -> (y, z) {
        y = x @ w + row * column
        z = sum(x, 1)
    }";
    for [n, k, m] in [[0, 3, 17], [5, 0, 17], [5, 3, 0], [0, 0, 0]] {
        agrees(text, &[("n", n), ("k", k), ("m", m)]);
    }
}

/// Weights of this size are stored narrow, and fetched ahead of the tile that reads them.
#[test]
fn large_weights_are_read_whole() {
    let whole = whole_numbers(&mut Rng::with_seed(1), ScalarType::F32, &[260 * 253], 2);
    let numbers: Vec<_> = whole.numbers().map(|number| number.to_f64().to_string()).collect();
    let text = format!(
        "w: f32[{}] = [{}]
        fn main(x: f32[n, 260]) -> (y, z) {{
            y = x @ reshape(w, [260, 253])
            z = x @ transpose(reshape(w, [253, 260]), [1, 0])
        }}",
        numbers.len(),
        numbers.join(", ")
    );
    agrees(&text, &[("n", 15)]);
    agrees(&text.replace("[n, ", "[1, "), &[]);
}

#[test]
fn a_large_row_leaves_a_tiny_one_its_digits_beside_denormal_weights() {
    let text = "w: f32[2, 2] = [[1, 1e-40], [0, 1]]
        fn main(x: f32[2, 2]) -> (y) { y = x @ w }";
    let tiny = [1.3e-37_f32, 3e-39];
    for main in compiled(text) {
        for large in [1.0, 1e10, 1e16, f32::INFINITY, f32::NAN] {
            let x = NDArray::from_elements(&[tiny, [large, 1.0]].concat(), [2, 2]).unwrap();
            let outputs = main.run([("x", x.view())]).unwrap();
            assert_eq!(outputs["y"].as_slice::<f32>().unwrap()[..2], tiny, "beside {large}");
        }
    }
}

#[test]
fn products_in_bf16_are_exact_on_small_whole_numbers() {
    if !graphc_codegen::Platform::host(graphc_codegen::native_isa()).target(true).bf16_dots {
        return say_skipped("products in bf16");
    }
    let text = "
    fn main(x: f32[n, 34], w: f32[34, 37], u: f32[1, 6, 9, n], k: f32[32, 6, 3, 3]) -> (y, z) {
        y = x @ w
        padded = pad(u, [[0, 0], [0, 0], [1, 1], [1, 1]], f32(0))
        z = convolve(padded, k, strides = [1, 2], dilations = [1, 1], groups = 1)
    }";
    agrees_in(Precision::Bf16, text, &[("n", 23)]);
}

#[test]
fn an_index_out_of_range_fails_in_any_lane() {
    let text = "fn main(x: f32[5], i: i64[n]) -> (y) { y = gather(x, i, axis = 0) }";
    let x = NDArray::full(1.0_f32, [5]).unwrap();
    for main in compiled(text) {
        let run = |i: &[i64]| {
            main.run([("x", x.view()), ("i", NDArrayView::from_slice(i, [i.len()]).unwrap())])
        };
        assert!(run(&[-5; 83]).is_ok() && run(&[4; 83]).is_ok());
        for bad in [5, -6, 1 << 32, (1 << 32) - 1, -1 << 31, -1 << 32, i64::MIN, i64::MAX] {
            for position in 0..83 {
                let mut indices = [0; 83];
                indices[position] = bad;
                assert!(run(&indices).unwrap_err().to_string().contains("out of range"));
            }
        }
    }
}

#[test]
fn an_index_out_of_range_fails_though_every_index_would_give_the_same() {
    for formula in [
        "gather(x, i, axis = 0)",
        "gather(broadcast(x, [4]), i, axis = 0)",
        "gather(broadcast(2.5, [4]), i, axis = 0) + x",
        "sum(gather(x, i, axis = 0), axes = [0])",
    ] {
        let x = NDArray::full(1.0_f32, [1]).unwrap();
        for main in compiled(&format!("fn main(x: f32[1], i: i64[n]) -> (y) {{ y = {formula} }}")) {
            let run = |last: i64| {
                let mut indices = [0; 19];
                indices[18] = last;
                main.run([("x", x.view()), ("i", NDArrayView::from_slice(&indices, [19]).unwrap())])
            };
            assert!(run(-1).is_ok(), "{formula}");
            assert!(run(5).unwrap_err().to_string().contains("out of range"), "{formula}");
        }
    }
}

#[test]
fn a_reduction_of_no_steps_checks_no_index() {
    for (indices, most) in [("i", 1), ("i", 99), ("broadcast(j, [n])", 99)] {
        let text = format!(
            "fn main(x: f32[m], i: i32[n], j: i32[]) -> (y) where n <= {most}, m <= 1 {{
                y = sum(gather(x, {indices}, axis = 0), axes = [0])
            }}"
        );
        agrees(&text, &[("n", 0), ("m", 0)]);
    }
}

#[test]
fn an_index_that_is_read_beside_a_reduction_of_no_steps_is_checked() {
    let text = "fn main(x: f32[1], i: i32[1], w: f32[n]) -> (y) {
        g = gather(x, i, axis = 0)
        y = sum(g * w, axes = [0]) + g
    }";
    let (x, i) = (NDArray::full(1.0_f32, [1]).unwrap(), NDArray::full(5_i32, [1]).unwrap());
    let w = NDArray::full(1.0_f32, [0]).unwrap();
    for main in compiled(text) {
        let error = main.run([("x", x.view()), ("i", i.view()), ("w", w.view())]).unwrap_err();
        assert!(error.to_string().contains("out of range"), "{error}");
    }
}

#[test]
fn an_index_on_an_empty_axis_fails_before_anything_is_read() {
    // So wide that a read beside the empty array would fault.
    const WIDTH: usize = 1 << 28;
    let last = format!("x[:, {}]", WIDTH - 1);
    for formula in [
        format!("gather({last}, i, axis = 0)"),
        format!("sum(gather({last}, i, axis = 0), axes = [0])"),
        format!("gather(sum(x[:, {}:], axes = [1]), i, axis = 0)", WIDTH - 40),
    ] {
        let text = format!(
            "fn main(x: f32[m, {WIDTH}], i: i64[n]) -> (y) where m <= 1 {{ y = {formula} }}"
        );
        let x = NDArrayView::from_slice(&[0.0_f32; 0], [0, WIDTH]).unwrap();
        let i = NDArray::full(0_i64, [19]).unwrap();
        for main in compiled(&text) {
            let error = main.run([("x", x.clone()), ("i", i.view())]).unwrap_err();
            assert!(error.to_string().contains("no element to index"), "{formula}: {error}");
        }
    }
}

/// The array is nearly 8 GB of address space, of which a few pages are touched.
#[test]
fn offsets_reach_the_end_of_the_largest_array() {
    const ROWS: usize = 31;
    const COLUMNS: usize = 1 << 26;
    let text = format!(
        "fn main(x: f32[{ROWS}, {COLUMNS}], i: i32[{ROWS}]) -> (column, picked, corner) {{
            column = slice(x, axis = 1, start = {COLUMNS} - 1, count = 1)
            picked = gather(reshape(x, [{ROWS} * {COLUMNS}]), i, axis = 0)
            corner = slice(slice(x, axis = 0, start = 30, count = 1), 1, {COLUMNS} - 20, 20)
        }}"
    );
    let bytes = 4 * ROWS * COLUMNS;
    let mut memory = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().unwrap();
    let ends: Vec<_> = (1..=ROWS).map(|row| (row * COLUMNS - 1) as i32).collect();
    let marks: Vec<_> = (1..=ROWS).map(|row| row as f32).collect();
    for (&end, mark) in ends.iter().zip(&marks) {
        memory[4 * end as usize..][..4].copy_from_slice(&mark.to_le_bytes());
    }
    let x = NDArrayView::from_bytes(ScalarType::F32, &memory, [ROWS, COLUMNS]).unwrap();
    let i = NDArrayView::from_slice(&ends, [ROWS]).unwrap();
    for main in compiled(&text) {
        let outputs = main.run([("x", x.view()), ("i", i.view())]).unwrap();
        assert_eq!(outputs["column"].as_slice::<f32>().unwrap(), marks);
        assert_eq!(outputs["picked"].as_slice::<f32>().unwrap(), marks);
        assert_eq!(outputs["corner"].as_slice::<f32>().unwrap()[18..], [0.0, ROWS as f32]);
    }
}

#[test]
fn scatters_in_place_leave_earlier_reads_as_they_were() {
    let swapped = "a = scatter(x, x[1], 0); old = a[2]; picked = a[i]
        b = scatter(a, old * 2, 1); c = scatter(b, b[0] + b[1], 2, combine = sum)
        y = c + old; z = picked + c[0]";
    agrees(&format!("fn main(x: f32[5, n], i: i32[3]) -> (y, z, c) {{ {swapped} }}"), &[("n", 19)]);

    let filled = "fn main(x: f32[steps, 9]) -> (y, olds) {
        y, olds = for i in 0..steps with (rows = x) {
            old = rows[i]
            next = scatter(rows, rows[0] + 1, i64(i))
            yield scatter(next, old, 0), old + next[i]
        } }";
    [0, 1, 2, 7].into_iter().for_each(|steps| agrees(filled, &[("steps", steps)]));
}

#[test]
fn a_loop_carries_a_narrow_float_only_if_that_loses_nothing() {
    for first in ["f32(f16(x))", "f32(bf16(x))", "x + 0.0001"] {
        for next in ["f32(f16(kept) * 2)", "f32(bf16(kept) * 2)", "kept * 2"] {
            let repeat = format!("for i in 0..steps with (kept = {first}) {{ yield {next} }}");
            let text = format!("fn main(x: f32[9], z: f32[steps]) -> (y) {{ y = {repeat} }}");
            [0, 3].into_iter().for_each(|steps| agrees(&text, &[("steps", steps)]));
        }
    }
}

/// This once crashed on CPUs without AVX, so `.ci/emulated` runs it as one.
#[test]
fn unaligned_floats_are_compared() {
    for comparison in ["==", "!=", "<", "<="] {
        let body = format!("y = select(a[1:] {comparison} b[1:], 3, -4)");
        agrees(&format!("fn main(a: f32[64], b: f32[64]) -> (y) {{ {body} }}"), &[]);
    }
    agrees("fn main(x: f32[2, 5, 6]) -> (y) { y = argmax(x, 1) }", &[]);
}

#[test]
fn short_last_axes_are_stored_interleaved() {
    for ty in ["f32", "f64", "f16", "u8", "i16", "bool"] {
        for count in 2..=4 {
            let text = format!(
                "fn main(x: {ty}[{count}, n], u: {ty}[3, n, 1]) -> (y, z) {{
                    y = reshape(transpose(x, [1, 0]), [n * {count}])
                    z = reshape(broadcast(u, [3, n, {count}]), [3 * n * {count}])
                }}"
            );
            agrees(&text, &[("n", 43)]);
        }
    }
}

#[test]
fn a_scan_may_be_one_part_of_a_concatenation() {
    let text = "fn main(x: f32[1, 4], past: f32[1, n]) -> (y) {
        y = concat(past, scan(x, sum, axis = 1), axis = 1)
    }";
    agrees(text, &[("n", 6)]);
}

#[test]
fn a_packed_output_may_get_its_size_from_a_branch() {
    let text =
        "fn main(x: u4[3], u: u4[4], c: bool[]) -> (y) { y = if c { yield x } else { yield u } }";
    agrees(text, &[]);
}
