//! Functions that compute text and lists, and touch nothing.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::Meaning;
use crate::hole;
use crate::inline::reader::{Passed, Reader, Value};
use crate::inline::syntax::Dialect;

/// Longer text is not split or replaced in, since the result can be many times its size.
const MAX_EDITED_BYTES: usize = 512;

impl Reader<'_, '_> {
    pub(super) fn compute(&mut self, meaning: Meaning, passed: &Passed) -> Option<Value> {
        let first = passed.get(0);
        Some(match meaning {
            Meaning::Import => {
                let name = self.text(&first);
                if name.starts_with("https://") || name.starts_with("http://") {
                    self.analysis.reach(&name);
                    self.analysis.runs_fetched_code();
                } else if name.starts_with('/') && name.ends_with(".json") {
                    return Some(self.read_file(&first));
                }
                self.module(&name)
            }
            Meaning::GetMember => {
                let name = self.text(&passed.get(1));
                self.member(&first, &name)
            }
            Meaning::Same if passed.values.is_empty() => self.map(passed.named.clone()),
            Meaning::Same => first,
            Meaning::ToText => Value::Text(self.text(&first)),
            Meaning::Derive => self.derived(&passed.values),
            Meaning::Collect => self.list(passed.values.clone()),
            Meaning::Enumerate => {
                let items = self.items(&first);
                let pairs = items.into_iter().map(|item| self.list(vec![Value::Unknown, item])).collect();
                self.list(pairs)
            }
            Meaning::MapItems => {
                let function = if let Value::Text(name) = &first { self.named(name) } else { first };
                self.call_on_each(&passed.get(1), &function)
            }
            Meaning::FilterItems => self.filtered(&passed.get(1), &first, true),
            // A change of folder that is put off does not bear on what comes next.
            Meaning::Defer if matches!(&first, Value::Name(name) if self.meaning(name) == Some(Meaning::Chdir)) => {
                Value::Unknown
            }
            Meaning::Defer => {
                let rest = Passed { values: passed.values.get(1..)?.to_vec(), named: passed.named.clone() };
                self.deeper(|this| this.call(&first, rest))
            }
            Meaning::Concatenate(_) if self.dialect == Dialect::Perl => {
                let separator = self.text(&first);
                Value::text(self.joined(passed.values.get(1..)?, &separator))
            }
            Meaning::Concatenate(separator) => Value::text(self.joined(&passed.values, separator)),
            Meaning::Format => self.percent_format(&first, passed.values.get(1..)?),
            Meaning::Quote => Value::text(quoted(&self.text(&first))),
            Meaning::SplitWords => {
                let words = split_words(&self.text(&first));
                self.list(words.iter().map(Value::text).collect())
            }
            Meaning::JoinWords => {
                let words = self.spread(&first);
                Value::text(self.words(&words).iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "))
            }
            Meaning::Base64 => self.decoded(&first, from_base64),
            Meaning::Characters => {
                let character = |code: &Value| match code {
                    Value::Number(code) => u8::try_from(*code).map_or(hole::UNKNOWN, char::from),
                    _ => hole::UNKNOWN,
                };
                Value::text(passed.values.iter().map(character).collect::<String>())
            }
            Meaning::Hex => self.decoded(&first, from_hex),
            Meaning::Buffer => match &*self.text(&passed.get(1)) {
                "base64" => self.decoded(&first, from_base64),
                "hex" => self.decoded(&first, from_hex),
                _ => first,
            },
            _ => return None,
        })
    }

    fn decoded(&mut self, value: &Value, decode: fn(&str) -> Option<Vec<u8>>) -> Value {
        match decode(&self.text(value)).and_then(|bytes| String::from_utf8(bytes).ok()) {
            Some(text) => Value::text(hole::literal(&text)),
            None => self.derived([value]),
        }
    }

    pub(super) fn text_method(&mut self, receiver: &Value, name: &str, passed: &Passed) -> Option<Value> {
        let first = passed.get(0);
        Some(match name {
            "strip" | "trim" | "chomp" | "rstrip" | "lstrip" | "trimEnd" if passed.is_empty() => {
                Value::text(self.text(receiver).trim())
            }
            "rstrip" => {
                let (text, ends) = (self.text(receiver), self.text(&first));
                let ends: Vec<char> = ends.chars().take(8).collect();
                Value::text(text.trim_end_matches(&ends[..]))
            }
            "concat" => Value::text(self.joined(&[receiver.clone(), first], "")),
            "format" => self.brace_format(receiver, passed),
            "join" if matches!(first, Value::List(_)) => {
                let (items, separator) = (self.spread(&first), self.text(receiver));
                Value::text(self.joined(&items, &separator))
            }
            "join" => self.derived([&first]),
            "replace" | "replaceAll" | "sub" | "gsub" => {
                let [text, from, to] = [receiver, &first, &passed.get(1)].map(|value| self.text(value));
                let is_small = text.len() + to.len() <= MAX_EDITED_BYTES && !from.is_empty();
                (is_small && hole::is_known(&from)).then(|| Value::text(text.replace(&*from, &to)))?
            }
            "split" | "splitlines" | "partition" => {
                let text = self.text(receiver);
                let separator = match first {
                    Value::Nothing => if name == "split" { " " } else { "\n" }.into(),
                    other => self.text(&other),
                };
                // A setting taken out of `.env` is used as one from the environment is.
                if &*separator == "=" && self.notes.loaded.is_some() {
                    return Some(Value::Unknown);
                }
                let is_plain = !text.contains(hole::is_open) && hole::is_known(&separator);
                if !is_plain || text.len() > MAX_EDITED_BYTES || name == "partition" {
                    return None;
                }
                let parts = text.split(&*separator).filter(|part| !part.is_empty() || &*separator == "/");
                self.list(parts.map(Value::text).collect())
            }
            _ => return None,
        })
    }

    /// `"%s" % value`
    pub(in crate::inline) fn percent_format(&mut self, format: &Value, values: &[Value]) -> Value {
        let (format, mut values) = (self.text(format), values.iter());
        let (mut text, mut rest) = (String::new(), &*format);
        while let Some((before, after)) = rest.split_once('%') {
            let field =
                after.find(|c: char| c.is_ascii_alphabetic() || c == '%').map_or(after.len(), |end| end + 1);
            text.push_str(before);
            if after.starts_with('%') {
                text.push('%');
            } else {
                self.append(&mut text, values.next().unwrap_or(&Value::Unknown));
            }
            rest = &after[field..];
        }
        Value::text(text + rest)
    }

    /// `"{} {name}".format(…)`
    fn brace_format(&mut self, format: &Value, passed: &Passed) -> Value {
        let format = self.text(format);
        let (mut text, mut rest, mut next) = (String::new(), &*format, 0..);
        while let Some((before, after)) = rest.split_once('{') {
            text.push_str(&before.replace("}}", "}"));
            if let Some(after) = after.strip_prefix('{') {
                text.push('{');
                rest = after;
                continue;
            }
            let (field, after) = after.split_once('}').unwrap_or((after, ""));
            let name = field.split([':', '!']).next().unwrap_or_default();
            let value = match if name.is_empty() { next.next() } else { name.parse().ok() } {
                Some(position) => passed.get(position),
                None => self.option(passed, &[name]),
            };
            self.append(&mut text, &value);
            rest = after;
        }
        Value::text(text + &rest.replace("}}", "}"))
    }
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Splits at white space and takes quotes away. Nothing is expanded, and `;` is a letter like any other.
fn split_words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (None, _) if letter.is_whitespace() => words.extend(word.take()),
            (None, '\'' | '"') => (quote, word) = (Some(letter), word.or(Some(String::new()))),
            (Some(open), _) if open == letter => quote = None,
            (None | Some('"'), '\\') => word.get_or_insert_default().extend(letters.next()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    words
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    let plain = text.replace(['\n', '='], "").replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(plain).ok()
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}
