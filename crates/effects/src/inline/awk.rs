//! The ways out of an awk program: `system`, pipes and redirections.

use std::collections::HashMap;

use super::syntax::{Dialect, Kind, Token, tokens, unescape};
use crate::analysis::Analysis;
use crate::hole;
use crate::shell::Stream;

/// A longer expression is not followed to its end.
const MAX_EXPRESSION_TOKENS: usize = 64;
const MAX_VALUE_BYTES: usize = 1024;

/// The strings that the program has put in variables, and what a field of its input holds.
struct Values<'a> {
    variables: HashMap<&'a str, String>,
    field: String,
}

impl Analysis<'_> {
    pub(super) fn awk(&mut self, code: &str, input: &Stream) -> Stream {
        let tokens = tokens(Dialect::Awk, code);
        let mut printed = hole::derived([input.text()]);
        let field = listed_names(&tokens, input).unwrap_or(&printed).to_owned();
        let args = self.interpreter().map(|run| run.args.clone()).unwrap_or_default();
        self.spend(args.len() / 8);
        let arguments = self.setting.catalog.read("awk", &args);
        let given = arguments.values("-v").filter(|pair| pair.len() <= MAX_VALUE_BYTES);
        let variables =
            given.filter_map(|pair| pair.split_once('=')).map(|(name, value)| (name, value.into()));
        let mut values = Values { variables: variables.collect(), field };
        for (at, token) in tokens.iter().enumerate() {
            let rest = &tokens[at + 1..];
            match (token.word(), rest.first().map_or("", Token::word)) {
                ("system", "(") => {
                    let command = values.text(expression(&rest[1..]));
                    self.child_shell(&command, &[], &Stream::Empty);
                }
                ("|", "getline") => {
                    let before = tokens[..at].iter().rev().take(MAX_EXPRESSION_TOKENS);
                    let start = at - before.take_while(|token| is_operand(token)).count();
                    let output = self.child_shell(&values.text(&tokens[start..at]), &[], &Stream::Empty);
                    printed = hole::derived([&printed, output.text()]);
                }
                ("getline", _) => {
                    if let Some(from) = rest.iter().take(2).position(|token| token.word() == "<") {
                        let content = self.read(&values.text(expression(&rest[from + 1..])), false);
                        printed = hole::derived([&printed, content.text()]);
                    }
                }
                ("print" | "printf", _) => self.awk_print(expression(rest), &values),
                (name, "=") if token.kind == Kind::Name => {
                    let value = values.text(expression(&rest[1..]));
                    if value.len() <= MAX_VALUE_BYTES {
                        values.variables.insert(name, value);
                    }
                }
                _ => {}
            }
        }
        Stream::of(printed)
    }

    fn awk_print(&mut self, statement: &[Token<'_>], values: &Values<'_>) {
        let mut outermost = std::iter::successors(Some(0), |at| Some(at + statement.get(*at)?.width()));
        let redirects = |at: &usize| statement.get(*at).is_some_and(|t| matches!(t.word(), ">" | ">>" | "|"));
        let Some(at) = outermost.find(redirects) else { return };
        let line = if at == 0 { values.field.clone() } else { values.text(&statement[..at]) };
        let (line, target) = (Stream::lines([&*line]), values.text(&statement[at + 1..]));
        if statement[at].word() == "|" {
            self.child_shell(&target, &[], &line);
        } else {
            self.write(&target.replace(hole::is_open, &hole::FRESH.to_string()), line, true);
        }
    }
}

impl Values<'_> {
    /// Operands side by side are joined.
    fn text(&self, tokens: &[Token<'_>]) -> String {
        let (mut text, mut at) = (String::new(), 0);
        while let Some(token) = tokens.get(at) {
            let key = tokens.get(at + 2).filter(|_| token.text == "ENVIRON").map(|key| key.text);
            match (token.kind, token.text) {
                _ if key == Some("HOME") => text.push_str(if at == 0 { "~" } else { "$HOME" }),
                (Kind::Text, literal) => text.push_str(&unescape(literal)),
                (Kind::Name, field) if field.starts_with('$') => text.push_str(&self.field),
                (Kind::Name, name) if self.variables.contains_key(name) => {
                    text.push_str(&self.variables[name])
                }
                (Kind::Operator, ",") => text.push(' '),
                (Kind::Open, "(") | (Kind::Close, _) | (Kind::Name, "sprintf") => {}
                (Kind::Open, _) => at += token.width() - 1,
                _ => text.push(hole::UNKNOWN),
            }
            at += 1;
        }
        text
    }
}

/// The pattern that the input lists, if the program acts on every line of it.
fn listed_names<'i>(program: &[Token<'_>], input: &'i Stream) -> Option<&'i str> {
    let names = input.text().trim_end();
    let takes_all = program.iter().find(|token| token.kind != Kind::Break)?.word() == "{"
        && !program.iter().any(|token| token.word() == "if");
    let is_pattern = names.len() <= MAX_VALUE_BYTES && names.contains(hole::STAR) && !names.contains('\n');
    (takes_all && is_pattern).then_some(names)
}

fn is_operand(token: &Token<'_>) -> bool {
    matches!(token.kind, Kind::Text | Kind::Name | Kind::Number)
}

/// The tokens up to the end of the statement, or of the bracket that they are in.
fn expression<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let mut end = 0;
    while let Some(token) =
        tokens.get(end).filter(|token| !token.ends_statement() && end < MAX_EXPRESSION_TOKENS)
    {
        end += token.width();
    }
    &tokens[..end.min(tokens.len()).min(MAX_EXPRESSION_TOKENS)]
}
