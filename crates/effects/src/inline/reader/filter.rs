//! What a condition leaves of the names that a program has listed.
//!
//! A test that picks names narrows them. One that only spares some, or asks for a kind of file,
//! leaves all the others, and so narrows nothing.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::{Reader, Value};
use crate::hole;
use crate::inline::syntax::{Dialect, Kind, Token};
use crate::words::lists;

/// A longer or deeper condition narrows nothing.
const MAX_CONDITION_TOKENS: usize = 160;
const MAX_CONDITION_DEPTH: usize = 6;
const MAX_ENDING_BYTES: usize = 64;
const MAX_PATH_BYTES: usize = 512;
const KIND_TESTS: &str =
    "isfile isdir exists is_file is_dir isFile isDirectory existsSync file? directory? exist?";
const ENDING_TESTS: &str = "endswith endsWith end_with? suffix extname";
/// Both outcomes of these pick: the empty and the full, the old and the new.
const MEASURES: &str = "< > <= >= listdir iterdir scandir readdirSync getsize st_size size";

/// What stands for the `*` in a listed name, if it is narrowed.
pub(super) type Filter = Option<Rc<str>>;

#[derive(Default)]
pub(super) struct Listing<'r> {
    /// How often a listed name, or something computed from one, has been used.
    pub(super) uses: usize,
    /// The variables that were computed from a listed name, each with its expression.
    pub(super) computed: HashMap<&'r str, Range<usize>>,
    /// All this ends with the outermost loop: a total or a list that it made is about no single name.
    pub(super) is_in_loop: bool,
}

#[derive(Clone, Copy)]
struct Outcome {
    holds: bool,
    /// The test is known to be about a listed name, whatever its variables hold now.
    is_on_name: bool,
    depth: usize,
}

impl<'r> Reader<'r, '_> {
    /// The filter for the code that runs only if `condition` comes out as `holds`.
    pub(super) fn filter_where(&self, condition: Range<usize>, holds: bool) -> Filter {
        self.with_picked(self.picked(condition, Outcome { holds, is_on_name: false, depth: 0 }))
    }

    fn with_picked(&self, picked: Filter) -> Filter {
        match (picked, &self.filter) {
            (Some(_), Some(_)) => some_names(),
            (picked, outer) => picked.or_else(|| outer.clone()),
        }
    }

    pub(super) fn with_filter<T>(&mut self, filter: Filter, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.filter, filter);
        let result = read(self);
        self.filter = outer;
        result
    }

    /// The items for which `test` may come out as `holds`.
    pub(in crate::inline) fn filtered(&mut self, source: &Value, test: &Value, holds: bool) -> Value {
        self.call_on_each(source, test);
        let picked = match test {
            Value::Function(function) => match self.only_expression(self.functions[*function].body.clone()) {
                Some(condition) => self.picked(condition, Outcome { holds, is_on_name: true, depth: 0 }),
                None => some_names(),
            },
            Value::Name(name) if lists(KIND_TESTS, name.rsplit('.').next().unwrap_or(name)) => None,
            Value::Name(name) if &**name == "Boolean" => None,
            Value::Nothing => None,
            _ => some_names(),
        };
        let items = self.with_filter(self.with_picked(picked), |this| {
            this.items(source).into_iter().map(|item| this.narrowed(item)).collect()
        });
        self.list(items)
    }

    /// The value of a function whose body is nothing else.
    fn only_expression(&self, body: Range<usize>) -> Option<Range<usize>> {
        let is_code = |at: &usize| !self.tokens[*at].ends_statement() && self.tokens[*at].word() != "return";
        let mut tokens = self.outermost(body.clone()).take(MAX_CONDITION_TOKENS);
        let start = tokens.find(is_code)?;
        let end = tokens.find(|at| !is_code(at)).unwrap_or(body.end);
        (!tokens.any(|at| is_code(&at))).then_some(start..end)
    }

    fn picked(&self, condition: Range<usize>, outcome: Outcome) -> Filter {
        let first = self.tokens.get(condition.clone())?.first()?;
        if condition.len() > MAX_CONDITION_TOKENS || outcome.depth > MAX_CONDITION_DEPTH {
            return None;
        }
        let inner = Outcome { depth: outcome.depth + 1, ..outcome };
        for (joiners, needs_all) in [(["or", "||"], !outcome.holds), (["and", "&&"], outcome.holds)] {
            let terms = self.split_at(condition.clone(), &joiners);
            if terms.len() > 1 {
                let picks: Vec<Rc<str>> =
                    terms.iter().filter_map(|term| self.picked(term.clone(), inner)).collect();
                return match &picks[..] {
                    [] => None,
                    _ if !needs_all && picks.len() < terms.len() => None,
                    [only] => Some(only.clone()),
                    _ => some_names(),
                };
            }
        }
        match first.word() {
            "not" | "!" => {
                self.picked(condition.start + 1..condition.end, Outcome { holds: !outcome.holds, ..inner })
            }
            "(" if first.width() == condition.len() => {
                self.picked(condition.start + 1..condition.end - 1, inner)
            }
            name if condition.len() == 1 && first.kind == Kind::Name => {
                let expression = self.listing.computed.get(name).filter(|_| !self.holds_listed(name))?;
                match self.tokens.get(expression.clone())? {
                    // A flag that was set for some of the names.
                    [_] => some_names().filter(|_| outcome.holds),
                    _ => self.picked(expression.clone(), Outcome { is_on_name: true, ..inner }),
                }
            }
            _ => self.picked_by_test(condition, outcome),
        }
    }

    fn picked_by_test(&self, test: Range<usize>, outcome: Outcome) -> Filter {
        let tokens = &self.tokens[test.clone()];
        let has = |words: &str| tokens.iter().any(|token| lists(words, token.word()));
        let is_listed = |token: &Token<'_>| match token.kind {
            Kind::Name => self.holds_listed(token.text) || self.listing.computed.contains_key(token.text),
            _ => self.dialect == Dialect::Perl && token.kind == Kind::Regex && self.holds_listed("$_"),
        };
        if !outcome.is_on_name && !tokens.iter().any(is_listed) {
            return None;
        }
        // To ask for a certain file inside each folder is to pick folders.
        let looks_inside = |part: &[Token<'_>]| {
            part[0].kind != Kind::Open && part[1].is_data() && part[2].kind == Kind::Close
        };
        let is_perl_kind =
            matches!(tokens, [dash, letter, ..] if dash.word() == "-" && lists("f d e", letter.word()));
        if is_perl_kind || has(KIND_TESTS) && !tokens.windows(3).any(looks_inside) {
            return None;
        }
        let differs = self.find(test.clone(), &["!=", "!==", "ne", "not", "!"]).is_some();
        let seeks_nothing = self.find(test, &["None", "null", "nil", "nil?", "False", "false"]).is_some()
            || matches!(tokens, [.., minus, one] if minus.word() == "-" && one.word() == "1");
        if outcome.holds == (differs != seeks_nothing) {
            return some_names().filter(|_| has(MEASURES));
        }
        let mut texts = tokens.iter().filter(|token| token.is_data());
        match (texts.next(), texts.next()) {
            (Some(ending), None) if has(ENDING_TESTS) && ending.text.len() <= MAX_ENDING_BYTES => {
                Some(format!("{}{}", hole::STAR, ending.text).into())
            }
            _ => some_names(),
        }
    }

    fn holds_listed(&self, name: &str) -> bool {
        self.scope_of(name).is_some_and(|(_, value)| listed(value).is_some())
    }

    /// Notes that the variables in `target` were just given the value of `expression`.
    pub(super) fn note_computed(&mut self, target: Range<usize>, expression: &Range<usize>) {
        let target = &self.tokens[target];
        if target.len() > MAX_CONDITION_TOKENS
            || target.iter().skip(1).any(|token| lists(". -> [", token.word()))
        {
            return;
        }
        let names = target.iter().filter(|token| token.kind == Kind::Name);
        self.listing.computed.extend(names.map(|name| (name.text, expression.clone())));
    }

    pub(super) fn narrowed(&mut self, value: Value) -> Value {
        let Some(text) = listed(&value) else { return value };
        self.listing.uses += 1;
        let Some(filter) = &self.filter else { return value };
        let narrow = match text.strip_suffix(hole::STAR) {
            Some(folder) => [folder, filter].concat(),
            None if filter.starts_with(hole::STAR) && !text.ends_with(hole::DEEP) => return value,
            None => text.replace([hole::STAR, hole::DEEP], hole::FRESH.encode_utf8(&mut [0; 4])),
        };
        if matches!(value, Value::Path(_)) { Value::Path(narrow.into()) } else { Value::text(narrow) }
    }
}

/// Names that are picked in a way that no pattern tells.
pub(super) fn some_names() -> Filter {
    Some(hole::FRESH.to_string().into())
}

/// The pattern of a value that stands for every name in a listing.
fn listed(value: &Value) -> Option<&str> {
    let (Value::Text(text) | Value::Path(text)) = value else { return None };
    (text.len() <= MAX_PATH_BYTES && !text.is_ascii() && text.contains([hole::STAR, hole::DEEP]))
        .then_some(text)
}
