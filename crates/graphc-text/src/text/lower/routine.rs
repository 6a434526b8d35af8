//! `call(routine, operands…, attribute = value…)`. Serde knows each routine's attributes.

use graphc_ir::{Op, Routine, ensure};
use graphc_tensor::Number;
use serde_json::{Map, Value as Json, json};

use super::Lowering;
use super::arguments::{Arguments, Parameter, Rest};
use super::item::Item;
use super::scope::Context;
use crate::text::error::{At, Fault, Result};
use crate::text::syntax::{Expression, ExpressionKind};

impl<'a> Lowering<'a, '_> {
    pub(super) fn call_routine(&mut self, arguments: &mut Arguments<'a>) -> Result<Item> {
        let name = arguments.take("routine").and_then(Expression::as_name);
        let name = &name.ok_or_else(|| arguments.missing("routine"))?.text;
        let operands = Rest::take(self, arguments, "operands")?.unwrap_or(Rest(Vec::new()));
        let attributes = self.record(arguments)?;
        // A routine is a bare name, a name with one unnamed attribute, or a name with fields.
        let mut forms = vec![json!({ name: attributes })];
        match attributes.get("value") {
            Some(value) if attributes.len() == 1 => forms.push(json!({ name: value })),
            _ if attributes.is_empty() => forms.push(json!(name)),
            _ => {}
        }
        let routine = forms.into_iter().map(serde_json::from_value::<Routine>);
        let routine = routine.reduce(|first, other| first.or_else(|why| other.map_err(|_| why)));
        let routine =
            routine.expect("there is a form").map_err(|why| Fault::new(why.to_string()))?;

        self.locate(arguments.function.span);
        let operands = operands.arrays(&mut self.b)?;
        let results = self.b.add_node(Op::Call(routine), &operands)?;
        Item::results(results.into_iter().map(Item::from).collect())
    }

    fn record(&mut self, arguments: &mut Arguments<'a>) -> Result<Map<String, Json>> {
        let mut fields = Map::new();
        for (name, value) in arguments.take_keywords() {
            let value = self.nested(|this| this.attribute(value)).at(value.span)?;
            ensure!(fields.insert(name.text.clone(), value).is_none(), "{name} is given twice");
        }
        arguments.finish(&[])?;
        Ok(fields)
    }

    fn attribute(&mut self, expression: &'a Expression) -> Result<Json> {
        match &expression.kind {
            ExpressionKind::Name(name) if name.text == "none" => Ok(Json::Null),
            ExpressionKind::List(items) => items.iter().map(|item| self.attribute(item)).collect(),
            ExpressionKind::Call(name, fields) if name.text == "record" => {
                self.record(&mut Arguments::new(name, fields)).map(Json::Object)
            }
            _ => {
                let item = self.evaluate(expression, Context::Array)?;
                let json = match (&item, item.as_number()) {
                    (Item::Bool(truth), _) => Some(json!(truth)),
                    (Item::Text(text), _) => Some(json!(**text)),
                    (_, Some(Number::Int(x))) => serde_json::Number::from_i128(x).map(Json::Number),
                    (_, Some(Number::Float(x))) => {
                        serde_json::Number::from_f64(x).map(Json::Number)
                    }
                    _ => None,
                };
                json.ok_or_else(|| item.is_not("a finite number, a text, `true` or `false`"))
            }
        }
    }
}
