//! `[[ … ]]`, in which `<`, `>`, `(` and `)` are operators of another kind.

use crate::ast::{CommandKind, Part, Word};
use crate::error::{Problem, Result};
use crate::parser::Parser;
use crate::word::Context;

const UNARY_LETTERS: &[u8] = b"abcdefghknoprstuvwxzGLNORS";
const BINARY_OPERATORS: [&str; 12] =
    ["==", "=", "!=", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"];

impl Parser<'_> {
    pub(crate) fn test(&mut self) -> Result<CommandKind> {
        let mut words = Vec::new();
        self.expect_keyword("[[")?;
        self.test_expression(&mut words)?;
        self.expect_keyword("]]")?;
        Ok(CommandKind::Test(words))
    }

    fn test_expression(&mut self, words: &mut Vec<Word>) -> Result<()> {
        loop {
            self.test_term(words)?;
            let Some(operator) = ["&&", "||"].into_iter().find(|operator| self.eat(operator)) else {
                return Ok(());
            };
            self.push_operator(words, operator)?;
        }
    }

    fn test_term(&mut self, words: &mut Vec<Word>) -> Result<()> {
        self.skip_lines()?;
        while !self.sees("!(") && self.eat_keyword("!") {
            self.push_operator(words, "!")?;
            self.skip_lines()?;
        }
        if self.eat("(") {
            self.push_operator(words, "(")?;
            self.nested(|parser| parser.test_expression(words))?;
            self.expect(")")?;
            self.push_operator(words, ")")?;
            return self.skip_lines();
        }
        let first = self.test_operand(Context::Word)?;
        let is_unary =
            matches!(first.bare().map(str::as_bytes), Some([b'-', letter]) if UNARY_LETTERS.contains(letter));
        words.push(first);
        self.skip_blanks();
        let mut context = Context::Word;
        if !is_unary {
            let Some(operator) = self.binary_operator() else { return Ok(()) };
            self.push_operator(words, operator)?;
            if operator == "=~" {
                context = Context::Regex;
            }
        }
        words.push(self.test_operand(context)?);
        self.skip_lines()
    }

    fn binary_operator(&mut self) -> Option<&'static str> {
        if self.at_word_end() {
            ["<", ">"].into_iter().find(|operator| self.eat(operator))
        } else {
            BINARY_OPERATORS.into_iter().chain(["=~"]).find(|operator| self.eat_keyword(operator))
        }
    }

    fn test_operand(&mut self, context: Context) -> Result<Word> {
        self.skip_blanks();
        let word = if self.peek_keyword() == "]]" { Word::default() } else { self.word(context)? };
        if word.parts.is_empty() {
            self.fail(Problem::Expected("an operand in `[[ … ]]`"))
        } else {
            Ok(word)
        }
    }

    fn push_operator(&mut self, words: &mut Vec<Word>, operator: &str) -> Result<()> {
        words.push(Word { parts: vec![Part::Bare(operator.to_owned())] });
        self.step()
    }
}
