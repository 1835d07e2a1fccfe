//! Command, process and arithmetic substitution.

use std::mem;
use std::ops::Range;

use crate::ast::{Part, Script, Word};
use crate::brackets::Brackets;
use crate::error::{Problem, Result, unclosed};
use crate::parser::{Deferred, Parser};
use crate::word::Context;

impl Parser<'_> {
    /// Reads a `$` and the expansion that it opens, if any.
    pub(crate) fn dollar(&mut self, word: &mut Word, quoted: bool) -> Result<()> {
        self.at += 1;
        let part = if self.eat("(") {
            if self.sees("(") {
                self.arithmetic_or_subshell(quoted)?
            } else {
                Part::Substitution { script: self.substituted_script()?, quoted }
            }
        } else if self.eat("[") {
            let inside = self.bracketed(Brackets::Square)?;
            Part::Arithmetic(self.arithmetic(inside)?)
        } else if let Some(parameter) = self.parameter(quoted)? {
            Part::Parameter { parameter, quoted }
        } else {
            return self.push_text(word, "$", quoted);
        };
        self.push_part(word, part)
    }

    pub(crate) fn process_substitution(&mut self, word: &mut Word, context: Context) -> Result<()> {
        let start = self.at;
        let writes = !self.eat("<(") && self.eat(">(");
        let part = if self.sees("(") {
            // As with `$((`, bash only counts parentheses here.
            let inside = self.bracketed(Brackets::Arithmetic)?;
            self.deferred_script(Deferred::verbatim(inside), |script| Part::Process { script, writes })?
        } else {
            Part::Process { script: self.substituted_script()?, writes }
        };
        // Here bash parses the commands to find their end, and then expands them as quoted text.
        let part = if context == Context::QuotedOperand { self.unparsed_since(start)? } else { part };
        self.push_part(word, part)
    }

    /// Reads the commands after `$(`, and the `)`.
    fn substituted_script(&mut self) -> Result<Script> {
        let outer_pending = mem::take(&mut self.pending);
        let was_inside = mem::replace(&mut self.in_substitution, true);
        let script = self.nested(Self::script)?;
        self.expect(")")?;
        // Versions of bash disagree on whether later lines are such a body or commands.
        if !self.pending.is_empty() {
            self.reread(self.rest().len())?;
            if self.rest().trim_ascii_end().contains(&b'\n') {
                return self.fail(Problem::Unsupported("a here-document with its body outside its `$( … )`"));
            }
        }
        self.pending = outer_pending;
        self.in_substitution = was_inside;
        Ok(script)
    }

    /// Reads what follows `$(` when that is another `(`.
    fn arithmetic_or_subshell(&mut self, quoted: bool) -> Result<Part> {
        let start = self.at;
        self.expect("(")?;
        let inside = self.bracketed(Brackets::Arithmetic)?;
        if !self.eat(")") {
            self.bracketed(Brackets::Arithmetic)?;
        } else if self.skimming || stays_arithmetic(&self.text[inside.clone()]) {
            return self.arithmetic(inside).map(Part::Arithmetic);
        }
        let commands = Deferred::verbatim(start..self.at - 1);
        self.deferred_script(commands, |script| Part::Substitution { script, quoted })
    }

    pub(crate) fn arithmetic(&mut self, expression: Range<usize>) -> Result<Word> {
        let mut word = Word::default();
        self.step()?;
        self.extend_deferred(&mut word, Deferred::verbatim(expression), Context::Arithmetic)?;
        Ok(word)
    }

    pub(crate) fn backticks(&mut self, word: &mut Word, quoted: bool, in_double_quotes: bool) -> Result<()> {
        let start = self.at;
        self.at += 1;
        let Some(range) = self.escaped_until(b'`') else { return unclosed("`", start) };
        let unescaped = unescape_backticks(&self.text[range.clone()], in_double_quotes);
        let part = self
            .deferred_script(Deferred { range, unescaped }, |script| Part::Substitution { script, quoted })?;
        self.push_part(word, part)
    }

    fn deferred_script(&mut self, text: Deferred, into_part: impl FnOnce(Script) -> Part) -> Result<Part> {
        let mut script = Script::default();
        let valid = self.read_deferred(&text, |parser| parser.program(&mut script))?;
        Ok(if valid { into_part(script) } else { Part::Unparsed(text.into_text(self.text)) })
    }
}

/// On reaching `$((text))` bash counts its parentheses again, now also those inside substitutions,
/// and runs it as a command unless they pair up. The `)` of a `case` pattern never does.
fn stays_arithmetic(text: &str) -> bool {
    let mut depth = 0_usize;
    let mut quote = None;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (None | Some(b'"'), b'\\') => drop(bytes.next()),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(') => depth += 1,
            (None, b')') if depth == 0 => return false,
            (None, b')') => depth -= 1,
            _ => quote = quote.filter(|&open| open != byte),
        }
    }
    depth == 0 && !(text.contains("$(") && text.contains("esac"))
}

/// The commands between backticks, unless they need no unescaping.
fn unescape_backticks(text: &str, in_double_quotes: bool) -> Option<String> {
    let mut unescaped = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        unescaped.push_str(before);
        rest = after;
        match after.as_bytes().first() {
            Some(b'\n') => rest = &after[1..],
            Some(b'\\') => {
                unescaped.push('\\');
                rest = &after[1..];
            }
            Some(b'$' | b'`') => {}
            Some(b'"') if in_double_quotes => {}
            _ => unescaped.push('\\'),
        }
    }
    (rest.len() < text.len()).then(|| unescaped + rest)
}
