//! What an expression stands for.

use std::rc::Rc;

use super::Reader;
use crate::hole;
use crate::inline::syntax::Dialect;
use crate::shell::Stream;

/// Values of a path's or a command's size cost nothing to use.
const FREE_BYTES: usize = 512;
const FREE_ITEMS: usize = 16;
const BYTES_PER_ITEM: usize = 16;
/// Keys are looked for one by one, so a map keeps no more.
pub(super) const MAX_KEYS: usize = 64;
const MAX_SHOWN_DEPTH: usize = 4;

#[derive(Clone, Default)]
pub(in crate::inline) enum Value {
    #[default]
    Unknown,
    /// `None`, `undefined`, or an argument that was not given.
    Nothing,
    Bool(bool),
    Number(i64),
    /// With holes.
    Text(Rc<str>),
    Path(Rc<str>),
    List(usize),
    Map(usize),
    /// Something from outside the program, by the way that led to it: `boto3.client(…).delete_bucket`.
    Name(Rc<str>),
    Function(usize),
    /// A class of the program's own, or an instance of one.
    Object(usize),
    Environment,
    /// An open file, with its content.
    File(Rc<(String, Stream)>),
    /// The content of the file at this path.
    Content(Rc<str>),
    /// A connection to this address, or an answer from it.
    Peer(Rc<str>),
}

/// The arguments of a call.
#[derive(Default)]
pub(in crate::inline) struct Passed {
    pub(in crate::inline) values: Vec<Value>,
    pub(in crate::inline) named: Vec<(Rc<str>, Value)>,
}

impl Value {
    pub(in crate::inline) fn text(text: impl AsRef<str>) -> Self {
        Self::Text(text.as_ref().into())
    }

    pub(in crate::inline) fn hole(hole: char) -> Self {
        Self::text(hole.encode_utf8(&mut [0; 4]))
    }

    pub(in crate::inline) fn of_stream(stream: &Stream) -> Self {
        match stream {
            Stream::File(path) => Self::Content(path.clone()),
            other => Self::text(other.text()),
        }
    }

    /// The place that a number names in a list. A negative one counts from the end.
    pub(super) fn position_among(&self, count: usize) -> Option<usize> {
        let Self::Number(number) = *self else { return None };
        let distance = usize::try_from(number.unsigned_abs()).ok()?.min(count);
        Some(if number < 0 { count - distance } else { distance })
    }

    pub(in crate::inline) fn or(self, other: Self) -> Self {
        if matches!(self, Self::Nothing) { other } else { self }
    }
}

impl Passed {
    pub(in crate::inline) fn of(values: impl Into<Vec<Value>>) -> Self {
        Self { values: values.into(), named: Vec::new() }
    }

    pub(in crate::inline) fn get(&self, position: usize) -> Value {
        self.values.get(position).cloned().unwrap_or(Value::Nothing)
    }

    pub(in crate::inline) fn is_empty(&self) -> bool {
        self.values.is_empty() && self.named.is_empty()
    }
}

impl Reader<'_, '_> {
    pub(in crate::inline) fn list(&mut self, items: Vec<Value>) -> Value {
        self.lists.push(items);
        Value::List(self.lists.len() - 1)
    }

    pub(in crate::inline) fn map(&mut self, mut entries: Vec<(Rc<str>, Value)>) -> Value {
        entries.truncate(MAX_KEYS);
        self.maps.push(entries);
        Value::Map(self.maps.len() - 1)
    }

    pub(in crate::inline) fn push(&mut self, list: usize, item: Value) {
        self.lists[list].push(item);
    }

    pub(in crate::inline) fn insert_item(&mut self, list: usize, position: &Value, item: Value) {
        let count = self.lists[list].len();
        let position = position.position_among(count).filter(|_| self.afford_items(count));
        self.lists[list].insert(position.unwrap_or(count), item);
    }

    pub(in crate::inline) fn remove_item(&mut self, list: usize, item: &Value) {
        let text = self.text(item);
        let is_it =
            |other: &Value| matches!(other, Value::Text(other) | Value::Path(other) if *other == text);
        if hole::is_known(&text)
            && self.afford_items(self.lists[list].len())
            && let Some(position) = self.lists[list].iter().position(is_it)
        {
            self.lists[list].remove(position);
        }
    }

    pub(super) fn insert(&mut self, map: usize, key: Rc<str>, value: Value) {
        if self.maps[map].len() < MAX_KEYS {
            self.maps[map].push((key, value));
        }
    }

    pub(in crate::inline) fn entries(&self, map: usize) -> &[(Rc<str>, Value)] {
        &self.maps[map]
    }

    /// A key that is missing may have been added in a way that is not followed.
    pub(in crate::inline) fn entry(&self, map: usize, key: &str) -> Option<Value> {
        self.maps[map].iter().rfind(|(name, _)| **name == *key).map(|(_, value)| value.clone())
    }

    /// An argument by any of its `names`, or the same key in a map of options.
    pub(in crate::inline) fn option(&self, passed: &Passed, names: &[&str]) -> Value {
        let maps = passed.values.iter().take(FREE_ITEMS).flat_map(|value| match value {
            Value::Map(map) => self.entries(*map),
            _ => &[],
        });
        let found =
            passed.named.iter().chain(maps).take(2 * MAX_KEYS).find(|(name, _)| names.contains(&&**name));
        found.map_or(Value::Nothing, |(_, value)| value.clone())
    }

    /// The elements of a list. Any other value stands for itself.
    pub(in crate::inline) fn spread(&mut self, value: &Value) -> Vec<Value> {
        let Value::List(list) = *value else { return vec![value.clone()] };
        if self.afford_items(self.lists[list].len()) {
            return self.lists[list].clone();
        }
        [&self.lists[list][..FREE_ITEMS], &[Value::Unknown]].concat()
    }

    fn afford_items(&mut self, count: usize) -> bool {
        count <= FREE_ITEMS || self.afford_value(count * BYTES_PER_ITEM)
    }

    /// What a loop over `value` gives. There is always something, so that its body is read.
    pub(in crate::inline) fn items(&mut self, value: &Value) -> Vec<Value> {
        let items = match value {
            Value::List(_) => self.spread(value),
            Value::Map(map) => self.maps[*map].iter().map(|(key, _)| Value::Text(key.clone())).collect(),
            Value::Environment => Vec::new(),
            Value::Text(_) if self.dialect == Dialect::Perl => vec![value.clone()],
            other => vec![self.derived([other])],
        };
        if items.is_empty() { vec![Value::Unknown] } else { items }
    }

    pub(in crate::inline) fn text(&mut self, value: &Value) -> Rc<str> {
        self.text_at(value, 0)
    }

    fn text_at(&mut self, value: &Value, depth: usize) -> Rc<str> {
        let hole = |hole: char| Rc::from(&*hole.encode_utf8(&mut [0; 4]));
        let parts = match value {
            Value::Text(text) | Value::Path(text) if self.afford_text(text) => return text.clone(),
            Value::File(file) if self.afford_text(file.1.text()) => return file.1.text().into(),
            Value::Number(number) => return number.to_string().into(),
            Value::Environment => return hole(hole::SECRET),
            Value::Peer(_) => return hole(hole::FETCHED),
            _ if depth > 0 && (depth > MAX_SHOWN_DEPTH || !self.afford_value(FREE_BYTES)) => Vec::new(),
            Value::List(_) => self.spread(value),
            Value::Map(map) => self.maps[*map].iter().map(|(_, value)| value.clone()).collect(),
            _ => Vec::new(),
        };
        let parts: Vec<Rc<str>> = parts.iter().map(|part| self.text_at(part, depth + 1)).collect();
        hole::derived(parts.iter().map(|part| &**part)).into()
    }

    pub(in crate::inline) fn afford_text(&mut self, text: &str) -> bool {
        text.len() <= FREE_BYTES || self.afford_value(text.len())
    }

    /// The text of a part that follows `length` bytes. Short parts are free only while the whole is short.
    fn text_after(&mut self, length: usize, value: &Value) -> Rc<str> {
        let part = self.text(value);
        let is_paid = length <= FREE_BYTES || part.len() > FREE_BYTES || self.afford_value(part.len());
        if is_paid { part } else { hole::derived([&*part]).into() }
    }

    pub(in crate::inline) fn append(&mut self, text: &mut String, value: &Value) {
        text.push_str(&self.text_after(text.len(), value));
    }

    /// The words of a command.
    pub(in crate::inline) fn words(&mut self, values: &[Value]) -> Vec<String> {
        let mut length = 0;
        let words = values.iter().map(|value| {
            let word = self.text_after(length, value);
            length += word.len();
            word.to_string()
        });
        words.collect()
    }

    pub(in crate::inline) fn stream(&mut self, value: &Value) -> Stream {
        match value {
            Value::Nothing => Stream::Empty,
            Value::Content(path) => Stream::File(path.clone()),
            Value::File(file) => file.1.clone(),
            other => Stream::of(&*self.text(other)),
        }
    }

    /// A value that is not known, and is as secret or as fetched as its sources.
    pub(in crate::inline) fn derived<'v>(&mut self, sources: impl IntoIterator<Item = &'v Value>) -> Value {
        let may_be_marked = |source: &&Value| {
            !matches!(source, Value::Unknown | Value::Nothing | Value::Number(_) | Value::Name(_))
        };
        let texts: Vec<Rc<str>> = sources.into_iter().filter(may_be_marked).map(|s| self.text(s)).collect();
        if texts.iter().all(|text| text.is_ascii()) {
            return Value::Unknown;
        }
        let marks = hole::derived(texts.iter().map(|text| &**text));
        if marks.starts_with(hole::UNKNOWN) { Value::Unknown } else { Value::text(marks) }
    }

    pub(in crate::inline) fn joined(&mut self, parts: &[Value], separator: &str) -> String {
        let (mut text, separator) = (String::new(), Value::text(separator));
        for (position, part) in parts.iter().enumerate() {
            if position > 0 {
                self.append(&mut text, &separator);
            }
            self.append(&mut text, part);
        }
        text
    }

    pub(in crate::inline) fn element(&mut self, container: &Value, key: &Value) -> Value {
        match (container, key) {
            (Value::List(list), Value::Number(position)) => {
                let items = &self.lists[*list];
                let position = if *position < 0 { items.len() as i64 + position } else { *position };
                let item = usize::try_from(position).ok().and_then(|position| items.get(position));
                item.cloned().unwrap_or(Value::Nothing)
            }
            // Ruby's `Dir[pattern]`.
            (Value::Name(name), _) if &**name == "Dir" => {
                self.method(container, "glob", Passed::of([key.clone()]))
            }
            (Value::Map(_) | Value::Name(_) | Value::Environment, Value::Text(_)) => {
                let key = self.text(key);
                self.member(container, &key)
            }
            (Value::Name(_), _) => self.member(container, "[]"),
            (Value::List(_) | Value::Map(_) | Value::Environment, _) => Value::Unknown,
            _ => self.derived([container]),
        }
    }
}
