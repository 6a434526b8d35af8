//! Who counts the runs of a model with random operators, and what a seed repeats.

use std::thread;

use graphc::{Builder, CompileOptions, Context, Dim, Model, Program};

use super::command_line::Shell;
use super::onnx::{FLOAT, model};
use super::real_time::allocations;
use super::{elements, options, zeros};

fn noise() -> Vec<u8> {
    model("RandomNormalLike", &[("x", FLOAT, &["n"])], None)
}

fn compile(options: &CompileOptions) -> Program {
    Model::from_onnx(noise()).unwrap().compile(options).unwrap()
}

fn call(program: &Program, size: usize) -> Vec<f32> {
    elements(&program.function("main").unwrap().run([("x", zeros([size]).view())]).unwrap()["y"])
}

fn step(context: &mut Context) -> Vec<f32> {
    elements(&context.run([("x", zeros([4]).view())]).unwrap()["y"])
}

#[test]
fn a_seed_gives_one_sequence_for_any_number_of_threads() {
    let [one, three] = [1, 3].map(|threads| compile(&options().threads(threads).seed(7)));
    let first = call(&one, 200_000);
    assert!(first == call(&three, 200_000));
    let second = call(&one, 200_000);
    assert!(second == call(&three, 200_000) && second != first);
}

#[test]
fn calls_from_many_threads_share_the_programs_sequence() {
    let program = compile(&options().seed(7));
    let mut together = thread::scope(|scope| {
        let callers = [(); 4].map(|()| scope.spawn(|| [(); 10].map(|()| call(&program, 4))));
        callers.map(|caller| caller.join().unwrap()).concat()
    });
    let again = program.with_seed(7);
    let mut in_turn = [(); 40].map(|()| call(&again, 4)).to_vec();
    for runs in [&mut together, &mut in_turn] {
        runs.sort_by(|a, b| a[0].total_cmp(&b[0]));
        runs.dedup();
    }
    assert_eq!((together.len(), together), (40, in_turn));
}

#[test]
fn each_context_has_its_own_sequence() {
    let context = |program: &Program| program.function("main").unwrap().context().unwrap();
    let (seeded, unseeded) = (compile(&options().seed(7)), compile(&options()));
    let expected = [(); 3].map(|()| call(&seeded, 4));
    let mut own = context(&seeded);
    assert_eq!(step(&mut own), expected[0]);
    own.reset_states().unwrap();
    own.run([("x", zeros([2, 2]).view())]).unwrap_err();
    assert_eq!([(); 2].map(|()| step(&mut own)), expected[1..]);

    let mut other = context(&unseeded);
    assert_ne!(step(&mut other), step(&mut context(&unseeded)));
    other.set_seed(7);
    assert_eq!([(); 3].map(|()| step(&mut other)), expected);
}

#[test]
fn drawing_allocates_nothing() {
    let main = compile(&options().dim("n", 100)).function("main").unwrap();
    assert!(main.is_real_time() && main.descriptor().input_names().eq(["x"]));
    let (mut context, x, mut y) = (main.context().unwrap(), zeros([100]), zeros([100]));
    let count = allocations(|| {
        context.run_into(&[x.view()], &mut [y.view_mut()]).unwrap();
        context.set_seed(1);
        context.run_into(&[x.view()], &mut [y.view_mut()]).unwrap();
    });
    assert_eq!((count, elements(&y)), (0, call(&compile(&options().seed(1)), 100)));
}

#[test]
fn a_built_model_draws_anew_and_is_saved() {
    let mut b = Builder::new();
    let y = b.random_uniform(&[Dim::from(5)], &[Dim::from(4)]).unwrap();
    b.output("y", y).unwrap();
    let program = Model::from_builders([("main", b)]).unwrap().compile(&options()).unwrap();
    let runs = |program: Program| {
        [(); 2].map(|()| elements(&program.function("main").unwrap().run([]).unwrap()["y"]))
    };
    let shell = Shell::new();
    program.save(shell.path("built.gcx")).unwrap();
    let first = runs(program);
    assert_ne!(first[0], first[1]);
    assert_eq!(runs(Program::load(shell.path("built.gcx")).unwrap()), first);
}

#[test]
fn processes_differ_unless_they_have_one_seed() {
    let shell = Shell::new();
    shell.write("noise.onnx", noise());
    let run = |flags: &str| shell.expect(0, &format!("run {flags} --inputs x.npy"));
    assert_ne!(run("noise.onnx"), run("noise.onnx"));
    let seeded = run("noise.onnx --seed 7");
    assert_ne!(run("noise.onnx --seed 7 --steps 2"), seeded);
    assert_ne!(run("noise.onnx --seed 8"), seeded);

    shell.expect(0, "compile noise.onnx -o open.gcx");
    shell.expect(0, "compile noise.onnx --seed 7 -o seeded.gcx");
    assert_ne!(run("open.gcx --trust"), run("open.gcx --trust"));
    for same in [
        "noise.onnx --seed 7 --dynamic",
        "open.gcx --trust --seed 7",
        "seeded.gcx",
        "seeded.gcx --trust",
    ] {
        assert_eq!(run(same), seeded, "{same}");
    }
    for model in ["noise.onnx", "noise.onnx --seed 3 --isa portable", "seeded.gcx --trust"] {
        shell.expect(0, &format!("check {model} --inputs x.npy"));
    }
}
