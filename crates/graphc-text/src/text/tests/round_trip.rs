use graphc_ir::{Builder, Constant, Module, rewrite};
use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType, Symbol};

use super::{EVERY_NODE, awkward_constants, constants_of, graph, module_of};
use crate::json;
use crate::text::ToText;
use crate::text::{Printed, parse};

#[test]
fn every_kind_of_node_prints_as_it_was_read() {
    let printed = parse(EVERY_NODE, None).unwrap().to_text();
    for (printed, written) in printed.lines().zip(EVERY_NODE.lines()) {
        assert_eq!(printed, written);
    }
    assert_eq!(printed.lines().count(), EVERY_NODE.lines().count());
}

#[test]
fn rewritten_graphs_read_back() {
    for (_, original) in parse(EVERY_NODE, None).unwrap().functions {
        let rewritten =
            rewrite(&original, Builder::folding(), Default::default(), &mut ()).unwrap();
        let copy = graph(&rewritten.to_text());
        assert_eq!(copy.to_text(), rewritten.to_text());
        assert_eq!(copy.requirements().len(), rewritten.requirements().len());
    }
}

#[test]
fn constants_keep_every_bit() {
    let constants = awkward_constants();
    assert_eq!(constants_of(&graph(&module_of(&constants).to_text())), constants);
}

#[test]
fn functions_still_share_their_weights() {
    let weights = Constant::from_numbers(ScalarType::F32, [1000], 0..1000).unwrap();
    let (_, function) = module_of(&[weights]).functions.remove(0);
    let module = Module { functions: vec![("a".into(), function.clone()), ("b".into(), function)] };
    let copy = parse(&module.to_text(), None).unwrap();
    let [a, b] = [0, 1].map(|position| constants_of(&copy.functions[position].1).remove(0));
    assert_eq!(a.data().as_ptr(), b.data().as_ptr());
    assert_eq!(copy.to_text(), module.to_text());

    let elided = Printed::function("a", &module.functions[0].1).eliding_constants().to_string();
    assert_eq!(elided, "fn a() -> (c0: f32[1000]) {\n  c0: f32[1000] = ...\n}\n");
}

#[test]
fn symbols_that_differ_only_in_bounds_stay_apart() {
    let mut b = Builder::new();
    let shape = [Dim::named("n"), Symbol::bounded("n", 1, 4).into()];
    b.input("x", NDArrayDescriptor::new(ScalarType::F32, shape)).unwrap();
    let printed = b.finish().to_text();
    assert_eq!(printed, "fn main(x: f32[n, n_1]) -> () where 1 <= n_1 <= 4 {\n}\n");
    assert_eq!(graph(&printed).to_text(), printed);
}

#[test]
fn any_word_can_be_a_name() {
    let words = "fn state where if else for in with as while yield return bind require fail \
                 updates version true false inf nan none pi f32 min call v0 _";
    for word in words.split(' ').chain(["", "a\nb", "größe", "1"]) {
        let mut b = Builder::new();
        let x = b.input(word, NDArrayDescriptor::new(ScalarType::F32, [word])).unwrap();
        let sum = b.add(x, x).unwrap();
        b.require(word.into(), graphc_ir::Relation::AtMost, 9.into(), word).unwrap();
        b.update(x, sum).unwrap();
        b.output("y", x).unwrap();
        let printed = Printed::function(word, &b.finish()).to_string();
        assert_eq!(parse(&printed, None).unwrap().to_text(), printed);

        let quoted = format!("`{word}`");
        let source = format!(
            "fn f(x: bool, state {quoted}: bool) -> () {{ {quoted} <- x }}
            fn main(x: bool) -> (y) {{
              {quoted}, z = if x {{ yield x, x }} else {{ yield x, x }}
              y = if {quoted} {{ yield {quoted} }} else {{ yield z }}
              w = {quoted}
            }}"
        );
        let printed = parse(&source, None).unwrap().to_text();
        assert_eq!(parse(&printed, None).unwrap().to_text(), printed);
    }
}

#[test]
fn routines_with_and_without_attributes_read_back() {
    let source = "fn main(x: f64[n, n], flags: bool[n]) -> () {
        room, count = call(nonzero, flags)
        d = call(determinant, x)
        found = call(unique, x, sorted = false)
    }";
    let module = parse(source, None).unwrap();
    let printed = module.to_text();
    assert!(printed.contains("= call(nonzero, flags)\n"), "{printed}");
    assert!(printed.contains("= call(unique, x, sorted = false)\n"), "{printed}");
    assert_eq!(graph(&printed).to_text(), printed);
    assert_eq!(json::from_str(&json::to_string(&module)).unwrap().to_text(), printed);
}

#[test]
fn a_named_size_is_defined_in_each_block_that_needs_it() {
    let source = "fn main(x: f32[n], c: bool) -> (y) {
        z = if c { yield sum(x[:named(n / 2)]) } else { yield f32(0) }
        y = for i in 0..named(n / 3) { yield z + sum(x[:named(i / 2 + named(n / 2))]) }
    }";
    let module = parse(source, None).unwrap();
    let printed = module.to_text();
    assert_eq!(printed.matches(" = named(n / 2)").count(), 2, "{printed}");
    assert_eq!(graph(&printed).to_text(), printed);
    let written = json::to_string(&module);
    assert_eq!(written.matches(r#""symbol":"#).count(), 3, "{written}");
    assert_eq!(json::from_str(&written).unwrap().to_text(), printed);
}
