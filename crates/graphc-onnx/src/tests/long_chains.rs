//! What is built for a chain of steps on symbolic sizes grows with the chain's length.

use graphc::{Dump, Model, OutputShape, Program, Stage};
use graphc_ir::{Imported, Specialization};
use graphc_text::json;
use graphc_text::text::ToText;

use super::limits::repeated;
use super::notation::Case;
use super::runner::{Form, USUAL, load, options};

const CONSTANTS: &str = "zero = i64[1] 0; one = i64[1] 1; two = i64[1] 2; back = i64[1] -1
    k = i64[1] -3; end = i64[1] 9223372036854775807; w = f32[1,1,3] 0 1 0; amounts = i64[6] 0 0 1 0 0 1
    up = f32[3] 1 1 1.1; down = f32[3] 1 1 0.92; seven = i64[1] 7; none = i64[5] 0
    m0 = Shape(x0) start=2";

/// Steps from `x%` to `x#`, both `[1, 1, length]`.
const STEPS: [&str; 9] = [
    "x# = MaxPool(x%) kernel_shape=[3] strides=[2] auto_pad=SAME_UPPER",
    "x# = Conv(x%, w) strides=[2] auto_pad=SAME_LOWER",
    "x# = AveragePool(x%) kernel_shape=[2] strides=[3] auto_pad=SAME_UPPER",
    "a# = Slice(x%, k, end, two); b# = Slice(x%, zero, k, two); x# = Concat(a#, b#) axis=2",
    "a# = Slice(x%, two, end, two); b# = Slice(x%, zero, two, two); x# = Concat(a#, b#) axis=2",
    "x# = Slice(x%, k, zero, two, back)",
    "a# = Slice(x%, two, back, two); x# = Pad(a#, amounts) mode=edge",
    "a# = Slice(x%, one, end, two, two); b# = Slice(x%, zero, end, two, two); x# = Concat(a#, b#) axis=2",
    "a# = Resize(x%, , up); x# = Resize(a#, , down)",
];

fn chain(step: &str, count: usize) -> Case {
    let steps = repeated(count, step);
    Case::parse(&format!("x0 = f32[1,1,100]; {CONSTANTS}; {steps}; y = Neg(x{count}); y == f32[0]"))
}

fn concatenation(count: usize) -> Case {
    let inputs = (0..count).map(|n| format!("x{n} = f32[{}] {n}; ", 2 + n % 3));
    let names: Vec<_> = (0..count).map(|n| format!("x{n}")).collect();
    Case::parse(&format!(
        "{}y = Concat({}) axis=0; y == f32[0]",
        String::from_iter(inputs),
        names.join(",")
    ))
}

fn dump(model: &Model, stage: Stage) -> Dump {
    model.dump(stage, &options(), &[]).unwrap()
}

/// The lengths of the graph's text, of its JSON and of its plan.
fn bulk(case: &Case, form: Form) -> [usize; 3] {
    let imported = load(&case.in_form(form)).import(&Specialization::default());
    let Ok(Imported::Module(module)) = imported else { panic!("{imported:?}") };
    let plan = dump(&case.model(form).unwrap(), Stage::Plan);
    [module.to_text(), json::to_string(&module), plan.to_string()].map(|text| text.len())
}

/// Twice the steps take a little more than twice the room, as the first need no names. Growth with
/// the square would take four times.
#[track_caller]
fn assert_linear(cases: [Case; 2], form: Form, what: &str) {
    let [short, long] = cases.map(|case| bulk(&case, form));
    let is_linear = short.iter().zip(long).all(|(short, long)| long < short * 3);
    assert!(is_linear, "{short:?} becomes {long:?} for {what}");
}

/// Checks `program` against the graph for fixed shapes, in which no size is symbolic.
#[track_caller]
fn assert_agrees(case: &Case, program: &Program, form: Form) {
    let wanted = case.run(Form { symbolic: false, ..form }).unwrap();
    let shapes = case.operands[..form.inputs].iter().map(|(name, x)| (&**name, x.shape().clone()));
    let mut context = program.function("main").unwrap().context().unwrap();
    let exact = [OutputShape::Exact(wanted[0].shape().clone())];
    assert_eq!(context.set_dynamic_shapes(shapes).unwrap(), exact);
    let expecting = Case::expecting(wanted[0].clone());
    expecting.assert_results(&case.call(program, form).unwrap(), "a chain");
    assert!(program.compilations() <= 1);
}

#[test]
fn twice_the_steps_take_twice_the_room() {
    for step in STEPS {
        assert_linear([40, 80].map(|count| chain(step, count)), USUAL, step);
    }
    let all = Form { inputs: usize::MAX, symbolic: true };
    assert_linear([1000, 2000].map(concatenation), all, "Concat");
}

#[test]
fn named_sizes_are_known_before_a_run_in_every_form() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("chain.gcx");
    for step in STEPS {
        let case = chain(step, 8);
        let model = case.model(USUAL).unwrap();
        let text = Model::parse(&dump(&model, Stage::Import).to_string()).unwrap();
        // The file holds the graph in its JSON form.
        text.compile(&options()).unwrap().save(&saved).unwrap();
        // SAFETY: this test has just written the file.
        let cached = unsafe { Program::load_trusted(&saved) }.unwrap();
        assert_eq!(cached.compilations(), 0);
        for program in [cached, Program::load(&saved).unwrap()] {
            assert_agrees(&case, &program, USUAL);
        }
    }
}

#[test]
fn two_thousand_lengths_are_joined_by_a_few_kernels() {
    let (case, form) = (concatenation(2000), Form { inputs: 2000, symbolic: true });
    let model = case.model(form).unwrap();
    assert_agrees(&case, &model.compile(&options()).unwrap(), form);
    let kernels = dump(&model, Stage::Kernels).to_string();
    assert!((1..50).contains(&kernels.lines().filter(|line| line.starts_with("kernel ")).count()));
}

#[test]
fn rolls_and_same_paddings_leave_plain_sizes() {
    for (step, size) in
        [(STEPS[0], "(`x0.2` + 1023) / 1024"), (STEPS[3], "`x0.2`"), (STEPS[4], "`x0.2`")]
    {
        let program = chain(step, 10).model(USUAL).unwrap().compile(&options()).unwrap();
        assert_eq!(
            program.functions()[0].output_descriptor("y").unwrap().shape()[2].to_string(),
            size
        );
    }
}

#[test]
fn sizes_that_the_model_works_out_are_known_before_a_run() {
    for step in [
        // Pads to a multiple of 7, and crops.
        "n# = Shape(x%) start=2; r# = Mod(n#, seven); p# = Sub(seven, r#); q# = Concat(none, p#) axis=0
         a# = Pad(x%, q#); x# = Slice(a#, one, end, two)",
        // Never looks at a shape again.
        "a# = Div(m%, seven); b# = Div(a#, seven); m# = Sub(m%, b#); x# = Slice(x%, zero, m#, two)",
    ] {
        let case = chain(step, 12);
        assert_agrees(&case, &case.model(USUAL).unwrap().compile(&options()).unwrap(), USUAL);
    }
}
