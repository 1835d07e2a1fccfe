//! Lists, pipelines and simple commands.

use crate::assignment::{Element, Position};
use crate::ast::{Command, CommandKind, Connector, List, Part, Pipeline, Script, Word};
use crate::error::{Problem, Result};
use crate::parser::{Parser, push_tight};

impl Parser<'_> {
    /// Reads to the end of the text. After an error, `script` keeps the lists before it.
    pub(crate) fn program(&mut self, script: &mut Script) -> Result<()> {
        loop {
            self.skip_lines()?;
            if self.peek().is_none() {
                return self.read_pending_bodies();
            }
            let (list, terminated) = self.list()?;
            if !terminated {
                return self.fail(Problem::Expected("`;` or the end of the line"));
            }
            push_tight(&mut script.lists, list);
        }
    }

    /// Reads lists up to whatever closes the construct around them.
    pub(crate) fn script(&mut self) -> Result<Script> {
        let mut script = Script::default();
        loop {
            self.skip_lines()?;
            if matches!(self.peek(), None | Some(b')' | b';')) || closes_script(&self.peek_keyword()) {
                return Ok(script);
            }
            let (list, terminated) = self.list()?;
            push_tight(&mut script.lists, list);
            if !terminated {
                return Ok(script);
            }
        }
    }

    /// Reads a list, and says whether a terminator lets another follow it.
    fn list(&mut self) -> Result<(List, bool)> {
        let first = self.pipeline()?;
        let mut rest = Vec::new();
        while let Some(connector) = self.connector() {
            self.skip_lines()?;
            push_tight(&mut rest, (connector, self.pipeline()?));
        }
        let background = self.eat("&");
        let terminated = background || self.eat_semicolon() || self.at_line_end();
        Ok((List { first, rest, background }, terminated))
    }

    fn connector(&mut self) -> Option<Connector> {
        if self.eat("&&") { Some(Connector::And) } else { self.eat("||").then_some(Connector::Or) }
    }

    /// Takes a `;` that does not end a `case` arm.
    pub(crate) fn eat_semicolon(&mut self) -> bool {
        self.attempt(|parser| parser.eat(";") && !matches!(parser.peek(), Some(b';' | b'&')))
    }

    pub(crate) fn at_line_end(&mut self) -> bool {
        matches!(self.peek(), None | Some(b'\n'))
    }

    fn pipeline(&mut self) -> Result<Pipeline> {
        let mut pipeline = Pipeline { negated: false, commands: Vec::new() };
        self.step()?;
        loop {
            // `!(cmd)` counts as `! (cmd)`. It is no use as a pattern here, and runs if extglob is off.
            if self.eat_keyword("!") {
                pipeline.negated = !pipeline.negated;
            } else if self.eat_keyword("time") {
                for option in ["-p", "--"] {
                    self.skip_blanks();
                    self.eat_keyword(option);
                }
            } else {
                break;
            }
            self.skip_blanks();
            if self.at_line_end() || self.look_ahead(Self::eat_semicolon) {
                return Ok(pipeline);
            }
        }
        loop {
            push_tight(&mut pipeline.commands, self.command()?);
            if self.sees("||") || !(self.eat("|&") || self.eat("|")) {
                return Ok(pipeline);
            }
            self.skip_lines()?;
        }
    }

    /// Reads a command and the blanks after it.
    fn command(&mut self) -> Result<Command> {
        self.step()?;
        let keyword = self.peek_keyword();
        match &*keyword {
            "function" => self.function_with_keyword(),
            "coproc" => self.coprocess(),
            _ => self.plain_command(&keyword, false),
        }
    }

    /// Reads a compound or simple command whose first word, if it may be reserved, is `keyword`.
    pub(crate) fn plain_command(&mut self, keyword: &str, after_coproc: bool) -> Result<Command> {
        if let Some(read) = self.compound_reader(keyword) {
            self.compound(read)
        } else if is_out_of_place(keyword) {
            self.fail(Problem::Expected("a command, not this reserved word"))
        } else {
            self.simple(after_coproc)
        }
    }

    /// Reads a simple command, or the function or named coprocess that its first word turns out to name.
    fn simple(&mut self, after_coproc: bool) -> Result<Command> {
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        let mut position = Position::Prefix;
        let start = self.at;
        let mut end = start;
        loop {
            if let Some(redirect) = self.redirect()? {
                push_tight(&mut redirects, redirect);
                if position == Position::Prefix && !assignments.is_empty() {
                    position = Position::LatePrefix;
                }
            } else if self.at_word_end() {
                break;
            } else {
                match self.element(position)? {
                    Element::Assignment(assignment) if words.is_empty() => {
                        push_tight(&mut assignments, assignment);
                    }
                    Element::Assignment(assignment) => {
                        words.push(Word { parts: vec![Part::Assignment(Box::new(assignment))] });
                    }
                    Element::Word(word) => {
                        self.refuse_computed_descriptor(&word)?;
                        if words.is_empty() {
                            position = Position::after(&word);
                        }
                        words.push(word);
                    }
                }
            }
            end = self.at;
            self.skip_blanks();
            if let ([name], [], []) = (&words[..], &assignments[..], &redirects[..]) {
                if after_coproc {
                    if let Some(body) = self.named_coprocess_body(name)? {
                        return Ok(body);
                    }
                    if is_out_of_place(&self.peek_keyword()) {
                        break;
                    }
                } else if self.eat("(") {
                    self.skip_blanks();
                    self.expect(")")?;
                    return self.function(start, start..end);
                }
            }
        }
        if end == start {
            return self.fail(Problem::Expected("a command"));
        }
        Ok(Command {
            kind: CommandKind::Simple { assignments, words },
            redirects,
            span: self.span(start..end),
        })
    }
}

/// Whether `keyword` is reserved and starts neither a simple nor a compound command.
fn is_out_of_place(keyword: &str) -> bool {
    closes_script(keyword) || matches!(keyword, "!" | "in" | "]]" | "function" | "coproc")
}

fn closes_script(keyword: &str) -> bool {
    matches!(keyword, "then" | "elif" | "else" | "fi" | "do" | "done" | "esac" | "}")
}
