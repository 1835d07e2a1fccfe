//! Words: what ends them in each context, and how their parts are put together.

use std::ops::Range;

use crate::ast::{Part, Word};
use crate::brackets::Brackets;
use crate::cursor::CONTINUATION;
use crate::error::{Problem, Result, unclosed};
use crate::parser::{Deferred, Parser, push_tight};

/// Where text stands, which decides what ends it and what its quotes mean.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Context {
    Word,
    /// The word after `=~`.
    Regex,
    /// The inside of `@( … )` or of a group in a regular expression.
    Group,
    /// The body of a here-document.
    Body,
    Arithmetic,
    Subscript(Subscript),
    /// A word or pattern in `${ … }`.
    Operand,
    /// The same up to a `/`.
    SearchPattern,
    /// The word of `"${name:-word}"`.
    QuotedOperand,
    /// What follows the name in `${name:offset}` and the like.
    Slice,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subscript {
    /// Ends only at its `]`.
    Spaced,
    /// Ends with the word too.
    InWord,
    /// Ends at a `}` too.
    InBraces,
}

impl Context {
    /// Whether text here is expanded as between double quotes, so that single quotes protect nothing.
    pub(crate) fn is_quoted(self) -> bool {
        matches!(self, Self::Body | Self::Arithmetic | Self::Subscript(_) | Self::QuotedOperand | Self::Slice)
    }
}

/// The bytes that mean something in some context outside double quotes.
const SPECIAL: [bool; 256] = {
    let bytes = b" \t\n;&|()<>'\"`$\\[]}/";
    let mut table = [false; 256];
    let mut index = 0;
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
};

impl Parser<'_> {
    pub(crate) fn required_word(&mut self, wanted: &'static str) -> Result<Word> {
        self.skip_blanks();
        if self.at_word_end() { self.fail(Problem::Expected(wanted)) } else { self.word(Context::Word) }
    }

    pub(crate) fn word(&mut self, context: Context) -> Result<Word> {
        let mut word = Word::default();
        self.extend_word(&mut word, context)?;
        Ok(word)
    }

    /// Reads up to whatever ends `context`.
    pub(crate) fn extend_word(&mut self, word: &mut Word, context: Context) -> Result<()> {
        if context == Context::Body {
            return self.quoted_text(word, false);
        }
        let start = self.at;
        let mut open_brackets = 0;
        loop {
            let plain = self.plain_text(context, &mut open_brackets);
            if !plain.is_empty() {
                self.push_text(word, &self.text[plain], context == Context::QuotedOperand)?;
            }
            match self.rest().first() {
                Some(b'\\') => self.backslash(word, context)?,
                Some(b'\'') => self.single_quotes(word, context)?,
                Some(b'"') => self.double_quotes(word)?,
                Some(b'`') => self.backticks(word, context.is_quoted(), false)?,
                Some(b'$') => self.unquoted_dollar(word, context)?,
                Some(b'<' | b'>') if self.at_process_substitution() => {
                    self.process_substitution(word, context)?
                }
                Some(b'(') if context == Context::Regex || self.after_pattern_operator(word) => {
                    self.group(word)?;
                }
                None if context == Context::Subscript(Subscript::Spaced) => return unclosed("[", start - 1),
                _ => return Ok(()),
            }
        }
    }

    /// Moves past the bytes that stand for themselves in `context`.
    fn plain_text(&mut self, context: Context, open_brackets: &mut usize) -> Range<usize> {
        use Context::{Operand, QuotedOperand, Regex, SearchPattern, Slice};
        let in_word = matches!(context, Context::Word | Regex | Context::Subscript(Subscript::InWord));
        let in_subscript = matches!(context, Context::Subscript(_));
        let start = self.at;
        loop {
            self.at += self.rest().iter().take_while(|&&byte| !SPECIAL[usize::from(byte)]).count();
            let stops = match self.rest().first() {
                None | Some(b'\\' | b'\'' | b'"' | b'`' | b'$') => true,
                Some(b'/') => context == SearchPattern,
                Some(b'}') => matches!(
                    context,
                    Operand | SearchPattern | QuotedOperand | Slice | Context::Subscript(Subscript::InBraces)
                ),
                Some(b'[') => {
                    *open_brackets += 1;
                    false
                }
                Some(b']') if *open_brackets == 0 => in_subscript,
                Some(b']') => {
                    *open_brackets -= 1;
                    false
                }
                Some(b'<' | b'>') => {
                    in_word || (context != Context::Arithmetic && self.at_process_substitution())
                }
                Some(b'|') => in_word && context != Regex,
                Some(_) => in_word,
            };
            if stops {
                return start..self.at;
            }
            self.at += 1;
        }
    }

    fn after_pattern_operator(&self, word: &Word) -> bool {
        !matches!(word.parts.last(), None | Some(Part::Quoted(_)))
            && self.text[..self.at].trim_end_matches(CONTINUATION).ends_with(['?', '*', '+', '@', '!'])
    }

    fn group(&mut self, word: &mut Word) -> Result<()> {
        let start = self.at;
        self.at += 1;
        self.bracketed(Brackets::Group)?;
        self.push_bare(word, "(")?;
        self.extend_deferred(word, Deferred::verbatim(start + 1..self.at), Context::Group)
    }

    pub(crate) fn extend_deferred(
        &mut self,
        word: &mut Word,
        text: Deferred,
        context: Context,
    ) -> Result<()> {
        if self.read_deferred(&text, |parser| parser.extend_word(word, context))? {
            return Ok(());
        }
        self.push_part(word, Part::Unparsed(text.into_text(self.text)))
    }

    pub(crate) fn push_bare(&mut self, word: &mut Word, text: &str) -> Result<()> {
        self.push_text(word, text, false)
    }

    pub(crate) fn push_quoted(&mut self, word: &mut Word, text: &str) -> Result<()> {
        self.push_text(word, text, true)
    }

    pub(crate) fn push_text(&mut self, word: &mut Word, text: &str, quoted: bool) -> Result<()> {
        match (word.parts.last_mut(), quoted) {
            (Some(Part::Bare(last)), false) | (Some(Part::Quoted(last)), true) => last.push_str(text),
            (_, true) => self.push_part(word, Part::Quoted(text.to_owned()))?,
            (_, false) if text.is_empty() => {}
            (_, false) => self.push_part(word, Part::Bare(text.to_owned()))?,
        }
        Ok(())
    }

    pub(crate) fn push_word(&mut self, word: &mut Word, tail: Word) -> Result<()> {
        tail.parts.into_iter().try_for_each(|part| match part {
            Part::Bare(text) => self.push_bare(word, &text),
            Part::Quoted(text) => self.push_quoted(word, &text),
            part => self.push_part(word, part),
        })
    }

    pub(crate) fn push_part(&mut self, word: &mut Word, part: Part) -> Result<()> {
        push_tight(&mut word.parts, part);
        self.step()
    }
}

impl Word {
    /// The text of a word that has no quotes and no expansions.
    pub(crate) fn bare(&self) -> Option<&str> {
        match &self.parts[..] {
            [Part::Bare(text)] => Some(text),
            _ => None,
        }
    }

    /// The text of a word that has no expansions.
    pub(crate) fn literal(&self) -> Option<String> {
        let texts = self.parts.iter().map(|part| match part {
            Part::Bare(text) | Part::Quoted(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}
