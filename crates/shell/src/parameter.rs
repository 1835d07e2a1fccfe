//! `$name` and `${ … }`.

use crate::ast::{Fallback, Operator, Parameter, Part, Word};
use crate::cursor::continues_name;
use crate::error::{Result, unclosed};
use crate::parser::Parser;
use crate::word::{Context, Subscript};

impl Parser<'_> {
    /// Reads the parameter after a `$`, if one follows.
    pub(crate) fn parameter(&mut self, quoted: bool) -> Result<Option<Box<Parameter>>> {
        if self.eat("{") {
            return self.nested(|parser| parser.braced_parameter(quoted)).map(Some);
        }
        let name = match self.eat_if(|byte| byte.is_ascii_digit() || is_special(byte)) {
            Some(byte) => char::from(byte).to_string(),
            None => self.take_name().into_owned(),
        };
        let is_named = !name.is_empty();
        Ok(is_named
            .then(|| Box::new(Parameter { name, index: None, indirect: false, operator: Operator::None })))
    }

    fn braced_parameter(&mut self, quoted: bool) -> Result<Box<Parameter>> {
        let start = self.at;
        let length = self.attempt(|parser| parser.eat("#") && parser.look_ahead(Self::is_measured));
        let indirect = !length
            && self.attempt(|parser| {
                parser.eat("!")
                    && parser.peek().is_some_and(|byte| continues_name(byte) || b"#?@*".contains(&byte))
            });
        let name = self.braced_name();
        let mut is_misread = name.is_empty() && matches!(self.peek(), Some(b' ' | b'\t' | b'\n' | b'|'));
        let mut index = None;
        if !name.is_empty() && self.eat("[") {
            index = Some(self.word(Context::Subscript(Subscript::InBraces))?);
            is_misread = !self.eat("]");
        }
        let mut operator = if self.sees("}") && !name.is_empty() {
            if length { Operator::Length } else { Operator::None }
        } else if length || name.is_empty() {
            Operator::Other(self.word(Context::Slice)?)
        } else {
            self.operator(quoted)?
        };
        // Bash 5.3 runs `${ cmd; }`, and any bash looks beyond the `}` for the end of a subscript.
        if is_misread {
            operator = Operator::Other(Word { parts: vec![self.unparsed_since(start)?] });
        }
        if !self.eat("}") {
            return unclosed("{", start - 1);
        }
        Ok(Box::new(Parameter { name, index, indirect, operator }))
    }

    /// Whether a `#` before this asks for a length, as in `${#-}`, or is the name, as in `${#-1}`.
    fn is_measured(&mut self) -> bool {
        self.peek().is_some_and(continues_name) || (self.eat_if(is_special).is_some() && self.sees("}"))
    }

    fn braced_name(&mut self) -> String {
        match self.peek() {
            Some(b'0'..=b'9') => self.take_while(|byte| byte.is_ascii_digit()).into_owned(),
            Some(b'$') if ["$(", "${", "$[", "$'", "$$"].iter().any(|opening| self.sees(opening)) => {
                String::new()
            }
            Some(byte) if is_special(byte) => {
                self.at += 1;
                char::from(byte).to_string()
            }
            _ => self.take_name().into_owned(),
        }
    }

    fn operator(&mut self, quoted: bool) -> Result<Operator> {
        let start = self.at;
        let colon = self.eat(":");
        let kind = match (self.eat_if(|byte| b"-=?+#%/".contains(&byte)), colon) {
            (Some(b'-'), _) => Fallback::Default,
            (Some(b'='), _) => Fallback::Assign,
            (Some(b'?'), _) => Fallback::Error,
            (Some(b'+'), _) => Fallback::Alternative,
            (Some(b'/'), false) => return self.replacement(),
            (Some(sign), false) => {
                let longest = self.eat_if(|byte| byte == sign).is_some();
                return Ok(Operator::Trim {
                    suffix: sign == b'%',
                    longest,
                    pattern: self.word(Context::Operand)?,
                });
            }
            _ => {
                self.at = start;
                return self.word(Context::Slice).map(Operator::Other);
            }
        };
        // The message of `?` is expanded as if there were no quotes around it.
        let word = if quoted && kind != Fallback::Error {
            self.quoted_operand()?
        } else {
            self.word(Context::Operand)?
        };
        Ok(Operator::Fallback { kind, colon, word })
    }

    /// Bash strips inner double quotes before it expands this word, so `"${a:-"$"(cmd)}"` runs `cmd`.
    fn quoted_operand(&mut self) -> Result<Word> {
        let start = self.at;
        let mut word = self.word(Context::QuotedOperand)?;
        self.reread(self.at - start)?;
        let spelling = &self.text[start..self.at];
        let may_open =
            |text: &str| text.split('$').skip(1).any(|after| after.starts_with(['(', '{', '[', '\\']));
        if spelling.contains('"')
            && ((spelling.contains('`') && spelling.contains('\\'))
                || word.parts.iter().any(|part| matches!(part, Part::Quoted(text) if may_open(text))))
        {
            word.parts.push(self.unparsed_since(start)?);
        }
        Ok(word)
    }

    fn replacement(&mut self) -> Result<Operator> {
        let all = self.eat("/");
        let mut pattern = Word::default();
        // In `${a///}` the third slash is the pattern.
        if all && self.eat("/") {
            self.push_bare(&mut pattern, "/")?;
        }
        self.extend_word(&mut pattern, Context::SearchPattern)?;
        self.eat("/");
        Ok(Operator::Replace { all, pattern, replacement: self.word(Context::Operand)? })
    }
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!')
}
