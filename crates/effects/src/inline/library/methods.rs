//! The members and methods of the values that the reader knows.

use super::Meaning;
use crate::hole;
use crate::inline::reader::{Passed, Reader, Value};
use crate::inline::syntax::Dialect;

impl Reader<'_, '_> {
    pub(in crate::inline) fn member(&mut self, value: &Value, name: &str) -> Value {
        let member = match (value, name) {
            (Value::Name(base), _) => return self.member_of_name(base, name),
            (Value::Environment, _) => return self.environment_variable(name),
            (Value::Map(map), _) => self.entry(*map, name),
            (Value::Object(object), _) => self.field(*object, name),
            (Value::File(file), "name" | "path") => Some(Value::text(&file.0)),
            (Value::Path(_), _) => return self.method(value, name, Passed::default()),
            (Value::Peer(_), "status" | "status_code" | "statusCode" | "ok")
            | (_, "length" | "returncode") => {
                return Value::Unknown;
            }
            (Value::Peer(_), _) | (Value::Text(_), "stdout" | "name" | "path") => Some(value.clone()),
            _ => return self.derived([value]),
        };
        member.unwrap_or_else(|| self.member_of_name("?", name))
    }

    pub(in crate::inline) fn method(&mut self, receiver: &Value, name: &str, passed: Passed) -> Value {
        let known = match receiver {
            Value::Object(_) | Value::Map(_) => match self.member(receiver, name) {
                Value::Function(function) => return self.invoke(function, Some(receiver.clone()), passed),
                Value::Name(outer) if !outer.starts_with('?') => {
                    return self.call(&Value::Name(outer), passed);
                }
                _ => self.map_method(receiver, name, &passed),
            },
            Value::Name(_) if name == "then" => None,
            Value::Name(base) => {
                // The methods of a Ruby class or a Perl package are read as plain functions.
                let is_flat = !matches!(self.dialect, Dialect::Python | Dialect::JavaScript);
                let member = self.member_of_name(base, name);
                let is_known = matches!(&member, Value::Name(full) if self.meaning(full).is_some());
                let callee = self.own_function(name).filter(|_| is_flat && !is_known).unwrap_or(member);
                let is_callable = matches!(callee, Value::Name(_) | Value::Function(_));
                return if is_callable { self.call(&callee, passed) } else { callee };
            }
            Value::Path(_) => match self.meaning(&["Path.", name].concat()) {
                Some(meaning) => {
                    let values = [std::slice::from_ref(receiver), &passed.values].concat();
                    return self.apply(meaning, "Path.", Passed { values, named: passed.named });
                }
                None => matches!(name, "to_s" | "__str__").then(|| Value::Text(self.text(receiver))),
            },
            Value::Environment => self.environment_method(name, &passed),
            Value::File(file) => self.file_method(&file.0, name, &passed),
            Value::Peer(address) => self.peer_method(address, name, &passed),
            Value::List(list) => self.list_method(*list, name, &passed),
            Value::Text(_) => self.text_method(receiver, name, &passed),
            Value::Function(_) => {
                self.refer_to(receiver);
                None
            }
            _ => None,
        };
        known.unwrap_or_else(|| self.common_method(receiver, name, &passed))
    }

    fn common_method(&mut self, receiver: &Value, name: &str, passed: &Passed) -> Value {
        match name {
            "forEach" | "each" | "map" | "flatMap" | "each_line" | "collect" => {
                self.call_on_each(receiver, &passed.get(0))
            }
            "then" => self.call(&passed.get(0), Passed::of([receiver.clone()])),
            "communicate" => self.communicate(passed).unwrap_or_else(|| self.derived([receiver])),
            "on" | "once" => {
                self.call_back(passed, std::slice::from_ref(receiver));
                receiver.clone()
            }
            "pipe" => match passed.get(0) {
                sink @ (Value::File(_) | Value::Peer(_)) => {
                    self.method(&sink, "write", Passed::of([receiver.clone()]))
                }
                Value::Name(sink) if &*sink == "process.stdout" => {
                    self.apply(Meaning::Print, "", Passed::of([receiver.clone()]))
                }
                sink => sink,
            },
            "toString" if !passed.is_empty() && !self.text(&passed.get(0)).starts_with("utf") => {
                self.derived([receiver])
            }
            "read" | "text" | "toString" | "to_s" | "encode" | "decode" | "copy" | "sort" | "reverse"
            | "dup" | "quiet" | "nothrow" | "__enter__" => receiver.clone(),
            "startswith" | "endswith" | "startsWith" | "endsWith" | "includes" | "count" | "indexOf"
            | "keys" | "length" | "size" => Value::Unknown,
            _ => {
                self.hand_over(passed);
                self.derived([receiver])
            }
        }
    }

    fn map_method(&mut self, receiver: &Value, name: &str, passed: &Passed) -> Option<Value> {
        let Value::Map(map) = *receiver else { return None };
        if matches!(name, "get" | "fetch") {
            return Some(self.element(receiver, &passed.get(0)));
        }
        let entries = matches!(name, "items" | "values").then(|| self.entries(map).to_vec())?;
        let items = entries.into_iter().map(|(key, value)| match name {
            "items" => self.list(vec![Value::Text(key), value]),
            _ => value,
        });
        let items = items.collect();
        Some(self.list(items))
    }

    fn list_method(&mut self, list: usize, name: &str, passed: &Passed) -> Option<Value> {
        let receiver = Value::List(list);
        Some(match name {
            "append" | "push" | "add" | "<<" | "extend" => {
                for value in &passed.values {
                    let items = if name == "extend" { self.spread(value) } else { vec![value.clone()] };
                    items.into_iter().for_each(|item| self.push(list, item));
                }
                Value::Nothing
            }
            "insert" => {
                self.insert_item(list, &passed.get(0), passed.get(1));
                Value::Nothing
            }
            "unshift" => {
                passed
                    .values
                    .iter()
                    .rev()
                    .for_each(|item| self.insert_item(list, &Value::Number(0), item.clone()));
                Value::Nothing
            }
            "remove" | "discard" => {
                self.remove_item(list, &passed.get(0));
                Value::Nothing
            }
            "concat" => {
                let items = [self.spread(&receiver), self.spread(&passed.get(0))].concat();
                self.list(items)
            }
            "join" => {
                let (items, separator) =
                    (self.spread(&receiver), self.text(&passed.get(0).or(Value::text(","))));
                Value::text(self.joined(&items, &separator))
            }
            "slice" => {
                // Ruby's second number is a length.
                let end = if self.dialect == Dialect::Ruby { Value::Nothing } else { passed.get(1) };
                self.slice(&receiver, &passed.get(0), &end)
            }
            "filter" | "select" | "reject" => self.filtered(&receiver, &passed.get(0), name != "reject"),
            _ => return None,
        })
    }

    fn environment_method(&mut self, name: &str, passed: &Passed) -> Option<Value> {
        Some(match name {
            "get" | "fetch" | "pop" => self.use_process(Meaning::GetEnv, passed)?,
            "set" | "setdefault" => self.use_process(Meaning::SetEnv, passed)?,
            "update" => {
                self.notes.sets_environment = true;
                Value::Nothing
            }
            "items" => {
                let pair = self.list(vec![Value::Unknown, Value::hole(hole::SECRET)]);
                self.list(vec![pair])
            }
            "toObject" | "to_h" | "to_hash" => Value::Environment,
            _ => return None,
        })
    }
}
