//! Profiles, drawings, explanations and the perf map.

#[cfg(target_os = "linux")]
use std::fs;
#[cfg(target_os = "linux")]
use std::process::Stdio;

use graphc::{CompileOptions, KernelTime, Model, NDArray, Stage};
use serde_json::Value;

use super::command_line::Shell;
use super::{main_of, options, ramp};

/// Three kernels: a map, a product that reads it, and a product that reads both.
const PRODUCTS: &str = "fn main(x: f32[8, 8]) -> (y) {
    e = exp(x)
    p = e @ x
    y = p @ transpose(e)
}";

/// A name that would be markup in HTML, and would end a label or change it in DOT.
const HOSTILE: &str = "</title><script>a</script>&lt;\"]; b -> c [label=\"\\N\u{1b}[2J\nd\\";

fn hostile_model() -> String {
    let name = format!("`{HOSTILE}`");
    format!(
        "fn {name}(`x{HOSTILE}`: f32[8]) -> (y) {{
            {name} = pad(exp(`x{HOSTILE}`), [[1, 1]])
            y = sqrt({name})
        }}"
    )
}

/// The profile of one run on each array, after a run to start it.
fn profile(text: &str, options: &CompileOptions, runs: &[NDArray]) -> Vec<KernelTime> {
    let mut context = main_of(text, options).context().unwrap();
    context.run([("x", runs[0].view())]).unwrap();
    assert!(context.take_profile().is_empty());
    runs.iter().for_each(|x| _ = context.run([("x", x.view())]).unwrap());
    context.take_profile()
}

fn work(kernel: &KernelTime) -> (u64, u64, u64) {
    (kernel.calls, kernel.operations, kernel.bytes)
}

fn named<'a>(kernels: &'a [KernelTime], operation: &str) -> (usize, &'a KernelTime) {
    let found = kernels.iter().enumerate().find(|(_, kernel)| kernel.label.contains(operation));
    found.unwrap_or_else(|| panic!("no {operation} in {kernels:#?}"))
}

#[test]
fn a_kernel_counts_its_arithmetic_and_each_byte_once() {
    let table = "reshape(sin(iota(64 * 32, of = f32)), [64, 32])";
    for (formula, operations, elements) in [
        ("x * x + 1".into(), 2 * 256, 256 + 256),
        ("sum(x * x, 1)".into(), 2 * 256, 256 + 4),
        ("-x[:1]".into(), 64, 64 + 64),
        (format!("abs(x @ {table})"), 2 * 4 * 64 * 32 + 4 * 32, 256 + 64 * 32 + 4 * 32),
        (format!("gather({table}, i32(x[0, :2]))"), 0, 2 + 2 * 32 + 2 * 32),
    ] {
        let text = format!("fn main(x: f32[4, 64]) -> (y) {{ y = {formula} }}");
        let kernels = profile(&text, &options().row_major_inputs(true), &[ramp([4, 64])]);
        let found: Vec<_> = kernels.iter().map(work).collect();
        assert_eq!(found, [(1, operations, 4 * elements)], "{formula}");
    }
}

#[test]
fn what_stays_inside_a_kernel_moves_no_bytes() {
    let text = "fn main(x: f32[64, 128]) -> (y) {\n  e = exp(x)\n  y = softmax(e)\n}";
    let [kernel] = &profile(text, &options(), &[ramp([64, 128])])[..] else { panic!() };
    assert_eq!(kernel.bytes, 2 * 4 * 64 * 128);
    assert_eq!(kernel.sources, ["`e` at 2:7", "`y` at 3:7"]);
}

#[test]
fn work_follows_the_sizes_of_each_run() {
    let kernels =
        profile("fn main(x: f32[n]) -> (y) { y = -x }", &options(), &[ramp([3]), ramp([7])]);
    assert_eq!(work(&kernels[0]), (2, 10, 80));
}

#[test]
fn a_step_in_a_loop_counts_each_iteration_and_feeds_what_follows() {
    // Rows this long are worth sharing between threads, so each step stays a kernel of its own.
    let text = "fn main(x: f32[n, 1000000]) -> (y) {
        last, all = for i in 0..n with (s = exp(x[0])) { yield tanh(s + x[i]), sqrt(s) }
        y = floor(all) + last
    }";
    let kernels = profile(text, &options(), &[ramp([5, 1_000_000])]);
    let [first, step, stacked, after] =
        ["exp", "tanh", "sqrt", "floor"].map(|x| named(&kernels, x));
    assert_eq!(work(step.1), (5, 5 * 2_000_000, 5 * 3_000_000 * 4));
    assert_eq!((first.1.calls, after.1.calls), (1, 1));
    assert_eq!(step.1.feeders, [first.0]);
    assert_eq!(after.1.feeders, [step.0, stacked.0]);
}

#[test]
fn a_loop_in_one_kernel_counts_the_work_of_all_its_iterations() {
    let text = "fn main(x: f32[n, 16]) -> (y) {
        y = for i in 0..n with (s = exp(x[0])) { yield tanh(s + x[i]) }
    }";
    let kernels = profile(text, &options(), &[ramp([5, 16])]);
    let (calls, operations, _) = work(named(&kernels, "tanh").1);
    assert_eq!((calls, operations), (1, 5 * 2 * 16));
}

#[test]
fn the_profile_prints_as_a_table_and_as_json() {
    let shell = Shell::new();
    shell.write("products.graph", PRODUCTS);
    let line = "profile products.graph --seconds 0 --threads 1";
    let json: Value = serde_json::from_str(&shell.expect(0, &format!("{line} --json"))).unwrap();
    assert!(json["peak_gflops"].as_f64() > Some(0.0) && json["peak_gbps"].as_f64() > Some(0.0));
    let kernels = json["kernels"].as_array().unwrap();
    let number = |kernel: &Value, field: &str| kernel[field].as_f64().unwrap();
    assert!(kernels.is_sorted_by(|a, b| number(a, "mean_us") >= number(b, "mean_us")));
    let operations: f64 = kernels.iter().map(|kernel| number(kernel, "operations")).sum();
    assert_eq!(operations, f64::from(64 + 2 * 2 * 512));
    for kernel in kernels {
        let done = number(kernel, "gflops") * number(kernel, "mean_us") * 1e3;
        assert!((done - number(kernel, "operations")).abs() < 1e-6, "{kernel}");
    }
    let table = shell.expect(0, line);
    assert!(table.starts_with("us per run  share  kernels  operator\n"), "{table}");
    assert!(table.contains("of the time only moves data"), "{table}");
    assert!(table.contains("GFLOP/s") && table.contains("`p` at 3:"), "{table}");
}

#[test]
fn names_stay_text_in_a_page_and_on_a_terminal() {
    let shell = Shell::new();
    shell.write("<b>.graph", hostile_model());
    let table = shell.expect(0, "profile <b>.graph --seconds 0 --html page.html");
    for printed in [table, shell.expect(0, "explain <b>.graph")] {
        assert!(
            printed.contains("\\N\u{fffd}[2J\u{fffd}d") && !printed.contains('\u{1b}'),
            "{printed}"
        );
    }
    let page = shell.read("page.html");
    assert!(page.contains("&lt;/title&gt;&lt;script&gt;a&lt;/script&gt;&amp;lt;"));
    assert!(page.matches("<script").count() == 1 && !page.contains("<b>"));
    assert!(page.contains("class='point'") && page.contains("class='arc'"));
    assert!(page.split("href=").skip(1).all(|rest| rest.starts_with("'#")));
    assert!(!["src=", "url(", "@import", "NaN", "inf"].iter().any(|word| page.contains(word)));
}

#[test]
fn names_stay_text_in_a_drawing() {
    let model = Model::parse(&hostile_model()).unwrap();
    for stage in [Stage::Import, Stage::Fuse] {
        let dot = model.dot(stage, &options(), &[]).unwrap();
        assert!(dot.contains(r#"&amp;lt;\"]; b -> c [label=\"\\N"#), "{dot}");
        let unescaped = dot.replace("\\\\", "").replace("\\\"", "");
        let syntax: String = unescaped.split('"').step_by(2).collect();
        assert!(!syntax.contains("b -> c") && !syntax.contains("script"), "{syntax}");
        assert!(unescaped.lines().all(|line| line.matches('"').count() % 2 == 0), "{dot}");
    }
}

#[test]
fn a_drawing_has_a_box_around_each_kernel() {
    let shell = Shell::new();
    let text = "fn main(x: f32[n]) -> (y) {
        y = for i in 0..3 with (s = exp(-x)) { yield tanh(s) }
    }";
    shell.write("loop.graph", text);
    let dot = shell.expect(0, "dump loop.graph --format dot");
    let boxes = dot.split("label=\"kernel\"").skip(1).map(|rest| rest.split('}').next().unwrap());
    let inside = |text: &str| ["= neg", "= exp", "= loop", "= tanh"].map(|op| text.contains(op));
    let boxes: Vec<_> = boxes.map(inside).filter(|found| found.contains(&true)).collect();
    assert_eq!(boxes, [[true, true, false, false], [false, false, false, true]], "{dot}");
    assert!(!shell.expect(0, "dump loop.graph --format dot --after import").contains("kernel"));
    assert!(shell.expect(1, "dump loop.graph --format dot --after asm").contains("can't be drawn"));
}

#[test]
fn explain_names_both_sides_and_the_reason() {
    let shell = Shell::new();
    let text =
        "fn main(x: f32[9]) -> (y) {\n  p = pad(x, [[1, 1]])\n  e = exp(p)\n  y = argsort(e)\n}";
    shell.write("sort.graph", text);
    let printed = shell.expect(0, "explain sort.graph --node `p`");
    let pad = "  because it is written piece by piece: 1, of 0.00 MB
    pad (`p` at 2:7): f32[11]
      is not fused with exp (`e` at 3:7)\n";
    assert!(printed.contains(pad) && printed.contains(": 1 of "), "{printed}");
    assert!(!shell.expect(0, "explain sort.graph --node `e`").contains("piece by piece"));
    assert!(shell.expect(0, "explain sort.graph").contains("needs it whole"));
    assert_eq!(shell.expect(0, "explain scale.graph"), "values that pass through memory: 0\n");
}

#[test]
fn explain_puts_the_costliest_reason_first() {
    let shell = Shell::new();
    for (sorted, padded, first) in [(9, 9000, "piece by piece"), (9000, 9, "needs it whole")] {
        let text = format!(
            "fn main(a: f32[{sorted}], b: f32[{padded}]) -> (y, z) {{
                y = argsort(exp(a)); z = exp(pad(b, [[1, 1]]))
            }}"
        );
        shell.write("two.graph", text);
        let printed = shell.expect(0, "explain two.graph");
        assert!(printed.lines().nth(1).unwrap().contains(first), "{printed}");
    }
}

#[test]
fn a_dump_in_json_is_a_model() {
    let shell = Shell::new();
    shell.write("scale.json", shell.expect(0, "dump scale.graph --format json"));
    let [json, text] =
        ["json", "graph"].map(|x| shell.expect(0, &format!("run scale.{x} --inputs x.npy")));
    assert_eq!(json, text);
    assert!(shell.expect(1, "dump scale.graph --format json --after fuse").contains("`simplify`"));
}

#[test]
fn a_failure_on_made_up_inputs_names_their_sizes() {
    let shell = Shell::new();
    shell.write("pairs.graph", "fn main(x: f32[n]) -> (y) { y = reshape(x, [2, -1]) }");
    for command in ["bench", "profile", "check"] {
        let message = shell.expect(1, &format!("{command} pairs.graph"));
        assert!(message.contains("made up, with n=1; give other sizes with --dim"), "{message}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_perf_map_is_written_only_when_asked_for() {
    let shell = Shell::new();
    shell.write("names.graph", hostile_model());
    let map_of = |line: &str| {
        let mut child = shell.command(line).stdout(Stdio::null()).spawn().unwrap();
        let path = format!("/tmp/perf-{}.map", child.id());
        assert!(child.wait().unwrap().success());
        fs::read_to_string(&path).ok().inspect(|_| fs::remove_file(&path).unwrap())
    };
    assert_eq!(map_of("bench names.graph --seconds 0"), None);
    let (map, mut end) = (map_of("bench names.graph --seconds 0 --perf-map").unwrap(), 0);
    assert!(map.contains("graphc: sqrt"), "{map}");
    for line in map.lines() {
        let mut numbers = line.split(' ').map(|field| u64::from_str_radix(field, 16).unwrap());
        let (start, size) = (numbers.next().unwrap(), numbers.next().unwrap());
        assert!(start >= end && size > 0, "{map}");
        end = start + size;
    }
}
