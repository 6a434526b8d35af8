//! A compact way to write an ML Program. Statements end at a line break or a semicolon.
//!
//! | Statement | Meaning |
//! |---|---|
//! | `function name CoreML5` | Starts a function. Without one, it is `main`, of `CoreML8`. |
//! | `input x:fp32[1..4,?,2]`, `state s:fp16[2]` | An argument, whose sizes may be flexible. |
//! | `y:fp32[?] z:list = op x=x values=a+b` | An operation. It takes the blocks just before it. |
//! | `block i:int32[]` | Starts an inner block with these inputs. |
//! | `return y z` | Ends a block or a function. |
//!
//! An operand is a name; a `'word'`; `1`, `0.5` or `true`; a vector `1,2` of `int32`; or an array
//! `fp32[2,2]:1,2`, whose numbers repeat to fill it. With `@` in front, it is in the file of weights.

use bytes::BufMut;
use graphc_ir::Constant;
use graphc_tensor::{Number, Shape};

use crate::data_type::{DataType, STRING};
use crate::proto::*;
use crate::weights::{FILE_VERSION, SENTINEL};

/// A model and its file of weights.
pub struct Draft {
    pub program: Program,
    pub description: ModelDescription,
    pub weights: Vec<u8>,
}

type Lines<'a, 'b> = &'b mut dyn Iterator<Item = Vec<&'a str>>;

impl Draft {
    pub fn parse(text: &str) -> Self {
        let weights = [0, FILE_VERSION].map(u32::to_le_bytes).concat();
        let mut draft =
            Self { program: Program::default(), description: Default::default(), weights };
        let lines = text.split(['\n', ';']).map(|line| line.split_whitespace().collect::<Vec<_>>());
        let mut lines = lines.filter(|words| !words.is_empty()).peekable();
        while lines.peek().is_some() {
            let header = lines.next_if(|words| words[0] == "function");
            let (name, opset) = header.map_or(("main", "CoreML8"), |words| (words[1], words[2]));
            let mut function = Function { opset: opset.into(), ..Function::default() };
            let mut described = FunctionDescription { name: name.into(), input: Vec::new() };
            while let Some(words) = lines.next_if(|words| matches!(words[0], "input" | "state")) {
                let mut input = named_type(words[1]);
                described.input.push(feature(words[1]));
                if words[0] == "state" {
                    let state = Some(StateType { wrapped: input.r#type }.into());
                    input.r#type = ValueType { state, ..ValueType::default() };
                }
                function.inputs.push(input);
            }
            function.blocks.insert(opset.into(), draft.block(&[], &mut lines));
            draft.program.functions.insert(name.into(), function);
            draft.description.functions.push(described);
        }
        draft
    }

    fn block(&mut self, inputs: &[&str], lines: Lines) -> Block {
        let inputs = inputs.iter().copied().map(named_type).collect();
        let (mut block, mut inner) = (Block { inputs, ..Block::default() }, Vec::new());
        loop {
            match &lines.next().unwrap()[..] {
                ["block", inputs @ ..] => inner.push(self.block(inputs, lines)),
                ["return", outputs @ ..] => {
                    block.outputs = outputs.iter().map(|&name| name.into()).collect();
                    return block;
                }
                words => block.operations.push(self.operation(words, std::mem::take(&mut inner))),
            }
        }
    }

    fn operation(&mut self, words: &[&str], blocks: Vec<Block>) -> Operation {
        let (outputs, call) = words.split_at(words.iter().position(|&word| word == "=").unwrap());
        let outputs = outputs.iter().copied().map(named_type).collect();
        let mut operation =
            Operation { operator: call[1].into(), outputs, blocks, ..Default::default() };
        for (name, operands) in call[2..].iter().map(|word| word.split_once('=').unwrap()) {
            if name == "val" {
                operation.attributes.insert(name.into(), self.literal(operands).unwrap());
                continue;
            }
            let binding = |text: &str| match self.literal(text) {
                Some(literal) => Binding { name: String::new(), literal: Some(literal.into()) },
                None => Binding { name: text.into(), literal: None },
            };
            let bindings = operands.split('+').map(binding).collect();
            operation.inputs.insert(name.into(), Argument { bindings });
        }
        operation
    }

    fn literal(&mut self, text: &str) -> Option<Literal> {
        let immediate = |declared: &str, elements: Elements| Literal {
            r#type: value_type(declared),
            immediate: Some(Immediate { tensor: Some(elements.into()), list: None }),
            in_file: None,
        };
        if let Some(word) = text.strip_prefix('\'') {
            let strings = Strings { values: vec![word.trim_end_matches('\'').into()] };
            return Some(immediate("string[]", Elements { strings, ..Elements::default() }));
        }
        let count = text.split_terminator(',').count();
        let array = match text {
            "true" | "false" => format!("bool[]:{}", u8::from(text == "true")),
            _ if text.contains(':') => text.trim_start_matches('@').into(),
            _ if text.starts_with(char::is_alphabetic) => return None,
            _ if text.contains(',') => format!("int32[{count}]:{text}"),
            _ if text.contains('.') => format!("fp32[]:{text}"),
            _ => format!("int32[]:{text}"),
        };
        let (declared, ty, bytes) = (array.split_once(':')?.0, data_type(&array), packed(&array));
        if !text.starts_with('@') {
            let bytes = Some(Packed { values: bytes.into() });
            return Some(immediate(declared, Elements { bytes, ..Elements::default() }));
        }
        let offset = self.weights.len() as u64;
        self.weights.put_u32_le(SENTINEL);
        self.weights.put_u32_le(ty.file_code);
        self.weights.put_u64_le(bytes.len() as u64);
        self.weights.put_u64_le(offset + 24);
        self.weights.extend(bytes);
        let in_file = Some(InFile { name: "@model_path/weights/weight.bin".into(), offset });
        Some(Literal { r#type: value_type(declared), immediate: None, in_file })
    }
}

/// An array such as `fp32[2,2]:1,2`.
pub fn constant(text: &str) -> Constant {
    let shape: Shape = sizes(text).map(|size| size.parse().unwrap()).collect();
    let numbers = text.split_once(':').unwrap().1.split_terminator(',');
    let numbers = numbers.map(|x| Number::Float(x.parse().unwrap())).cycle().take(shape.count());
    Constant::from_numbers(data_type(text).scalar_type, shape, numbers).unwrap()
}

/// The elements of an array, as narrow as its type is in a model.
fn packed(text: &str) -> Vec<u8> {
    let (array, bits) = (constant(text), data_type(text).bits);
    if bits == array.scalar_type().bits() {
        return array.data().to_vec();
    }
    let mut bytes = vec![0; (array.data().len() * bits).div_ceil(8)];
    for bit in 0..array.data().len() * bits {
        bytes[bit / 8] |= (array.data()[bit / bits] >> (bit % bits) & 1) << (bit % 8);
    }
    bytes
}

fn data_type(text: &str) -> DataType {
    DataType::named(text.split_once('[').unwrap().0).unwrap()
}

fn sizes(text: &str) -> impl Iterator<Item = &str> {
    text.split(['[', ']']).nth(1).unwrap().split_terminator(',')
}

fn named_type(text: &str) -> NamedType {
    let (name, declared) = text.split_once(':').unwrap();
    NamedType { name: name.into(), r#type: value_type(declared) }
}

fn value_type(text: &str) -> ValueType {
    let data_type = match text.split_once('[') {
        None => return ValueType::default(),
        Some(("string", _)) => STRING,
        Some((name, _)) => name.parse().unwrap_or_else(|_| data_type(text).number),
    };
    let dimension = |size: &str| {
        let constant = size.parse().ok().map(|size| ConstantDimension { size });
        Dimension { unknown: constant.is_none().then(UnknownDimension::default), constant }
    };
    let dimensions: Vec<_> = sizes(text).map(dimension).collect();
    let rank = dimensions.len() as i64;
    let tensor = Some(TensorType { data_type, rank, dimensions, ..TensorType::default() });
    ValueType { tensor, ..ValueType::default() }
}

fn feature(text: &str) -> FeatureDescription {
    let range = |size: &str| {
        let (least, most) = size.split_once("..").unwrap_or(("1", "-1"));
        SizeRange { lower_bound: least.parse().unwrap(), upper_bound: most.parse().unwrap() }
    };
    let range = Some(ShapeRange { sizes: sizes(text).map(range).collect() });
    let array = Some(ArrayFeatureType { range, enumerated: None });
    FeatureDescription {
        name: named_type(text).name,
        r#type: Some(FeatureType { array, image: None }),
    }
}
