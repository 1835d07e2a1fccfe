//! Commands that hold other commands.

use std::ops::Range;
use std::rc::Rc;

use crate::ast::{Branch, CaseArm, Command, CommandKind, Part, Script, Word};
use crate::brackets::Brackets;
use crate::cursor::CONTINUATION;
use crate::error::{Problem, Result};
use crate::parser::{Parser, push_tight};

type Reader<'a> = fn(&mut Parser<'a>) -> Result<CommandKind>;

impl<'a> Parser<'a> {
    /// What reads the compound command that starts here with `keyword` or `(`, if one does.
    pub(crate) fn compound_reader(&mut self, keyword: &str) -> Option<Reader<'a>> {
        Some(match keyword {
            "{" => |parser| parser.enclosed("{", "}").map(CommandKind::Group),
            "if" => Self::if_clause,
            "while" | "until" => Self::while_loop,
            "for" | "select" => Self::for_loop,
            "case" => Self::case_clause,
            "[[" => Self::test,
            _ if self.sees("(") => Self::parenthesised,
            _ => return None,
        })
    }

    pub(crate) fn compound(&mut self, read: Reader<'a>) -> Result<Command> {
        let start = self.at;
        let kind = self.nested(read)?;
        let mut redirects = Vec::new();
        let end = loop {
            let end = self.at;
            self.skip_blanks();
            match self.redirect()? {
                Some(redirect) => push_tight(&mut redirects, redirect),
                None => break end,
            }
        };
        // A reserved word may follow `)` or `fi` directly, but not a file name.
        if !redirects.is_empty() && !self.at_word_end() {
            return self.fail(Problem::Missing(";"));
        }
        Ok(Command { kind, redirects, span: self.span(start..end) })
    }

    fn optional_compound(&mut self) -> Result<Option<Command>> {
        let keyword = self.peek_keyword();
        self.compound_reader(&keyword).map(|read| self.compound(read)).transpose()
    }

    fn body(&mut self) -> Result<Script> {
        let script = self.script()?;
        if script.lists.is_empty() { self.fail(Problem::Expected("a command")) } else { Ok(script) }
    }

    fn enclosed(&mut self, open: &'static str, close: &'static str) -> Result<Script> {
        self.expect_keyword(open)?;
        let body = self.body()?;
        self.expect_keyword(close)?;
        Ok(body)
    }

    fn parenthesised(&mut self) -> Result<CommandKind> {
        let start = self.at;
        if !self.double_subshells.contains(&start) {
            if let Some(expression) = self.double_parentheses()? {
                return self.arithmetic(expression).map(CommandKind::Arithmetic);
            }
            self.at = start;
        }
        self.expect("(")?;
        let body = self.body()?;
        self.expect(")")?;
        Ok(CommandKind::Subshell(body))
    }

    /// Moves past `(( … ))`, which is arithmetic only if both pairs close together.
    fn double_parentheses(&mut self) -> Result<Option<Range<usize>>> {
        let start = self.at;
        if !self.eat("((") {
            return Ok(None);
        }
        let inside = self.bracketed(Brackets::Arithmetic)?;
        if self.rest().starts_with(b")") {
            self.at += 1;
            return Ok(Some(inside));
        }
        // Bash puts this text back to read it again, but takes bodies from the lines after it.
        let text = &self.text[inside];
        if text.contains("<<") && text.contains('\n') {
            return self.fail(Problem::Unsupported("a here-document in subshells that open with `((`"));
        }
        self.double_subshells.insert(start);
        Ok(None)
    }

    fn if_clause(&mut self) -> Result<CommandKind> {
        let mut branches = Vec::new();
        while self.eat_keyword(if branches.is_empty() { "if" } else { "elif" }) {
            let condition = self.body()?;
            self.expect_keyword("then")?;
            push_tight(&mut branches, Branch { condition, body: self.body()? });
        }
        let otherwise = if self.eat_keyword("else") { Some(self.body()?) } else { None };
        self.expect_keyword("fi")?;
        Ok(CommandKind::If { branches, otherwise })
    }

    fn while_loop(&mut self) -> Result<CommandKind> {
        self.take_name();
        Ok(CommandKind::While(Branch { condition: self.body()?, body: self.enclosed("do", "done")? }))
    }

    fn for_loop(&mut self) -> Result<CommandKind> {
        let keyword = self.take_name();
        self.skip_blanks();
        if keyword == "for" && self.sees("((") {
            return self.arithmetic_for_loop();
        }
        let name = self.name_word()?;
        let name = self.spelling(name);
        self.skip_blanks();
        let mut words = None;
        if !self.eat_semicolon() {
            if self.peek_keyword() == "{" {
                return self.fail(Problem::Missing("do"));
            }
            self.skip_lines()?;
            if self.eat_keyword("in") {
                words = Some(self.loop_words()?);
            }
        }
        Ok(CommandKind::For { name, words, body: self.loop_body()? })
    }

    fn loop_words(&mut self) -> Result<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            if self.eat_semicolon() || self.at_line_end() {
                return Ok(words);
            }
            words.push(self.required_word("a word or `;`")?);
        }
    }

    fn arithmetic_for_loop(&mut self) -> Result<CommandKind> {
        let Some(inside) = self.double_parentheses()? else { return self.fail(Problem::Missing("))")) };
        let header = self.arithmetic(inside)?;
        let semicolons = header.parts.iter().map(|part| match part {
            Part::Bare(text) => text.matches(';').count(),
            _ => 0,
        });
        if !self.skimming && semicolons.sum::<usize>() != 2 {
            return self.fail(Problem::Expected("three expressions in `for (( … ))`"));
        }
        self.skip_blanks();
        self.eat_semicolon();
        Ok(CommandKind::ArithmeticFor { header, body: self.loop_body()? })
    }

    fn loop_body(&mut self) -> Result<Script> {
        self.skip_lines()?;
        if self.sees("{") { self.enclosed("{", "}") } else { self.enclosed("do", "done") }
    }

    fn case_clause(&mut self) -> Result<CommandKind> {
        self.expect_keyword("case")?;
        let subject = self.required_word("a word after `case`")?;
        self.skip_lines()?;
        self.expect_keyword("in")?;
        let mut arms = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                break;
            }
            let patterns = self.case_patterns()?;
            let body = self.script()?;
            let falls_through = self.eat(";;&") || self.eat(";&");
            arms.push(CaseArm { patterns, body, falls_through });
            if !falls_through && !self.eat(";;") {
                self.expect_keyword("esac")?;
                break;
            }
        }
        Ok(CommandKind::Case { subject, arms })
    }

    fn case_patterns(&mut self) -> Result<Vec<Word>> {
        let mut patterns = Vec::new();
        self.eat("(");
        loop {
            push_tight(&mut patterns, self.required_word("a pattern or `esac`")?);
            self.skip_blanks();
            if !self.eat("|") {
                self.expect(")")?;
                return Ok(patterns);
            }
        }
    }

    pub(crate) fn function_with_keyword(&mut self) -> Result<Command> {
        let start = self.at;
        self.expect_keyword("function")?;
        let name = self.name_word()?;
        self.skip_blanks();
        self.attempt(|parser| {
            parser.eat("(") && {
                parser.skip_blanks();
                parser.eat(")")
            }
        });
        self.function(start, name)
    }

    /// Reads the body of the function whose definition began at `start`.
    pub(crate) fn function(&mut self, start: usize, name: Range<usize>) -> Result<Command> {
        self.skip_lines()?;
        let Some(body) = self.optional_compound()? else {
            return self.fail(Problem::Expected("a function body, such as `{ …; }`"));
        };
        let span = self.span(start..body.span.end);
        let kind = CommandKind::Function { name: self.spelling(name), body: Rc::new(body) };
        Ok(Command { kind, redirects: Vec::new(), span })
    }

    pub(crate) fn coprocess(&mut self) -> Result<Command> {
        let start = self.at;
        self.expect_keyword("coproc")?;
        self.skip_blanks();
        let keyword = self.peek_keyword();
        let body = self.plain_command(&keyword, true)?;
        let span = self.span(start..body.span.end);
        Ok(Command { kind: CommandKind::Coprocess(Box::new(body)), redirects: Vec::new(), span })
    }

    /// The word after `coproc` is a name only if a compound command follows it.
    pub(crate) fn named_coprocess_body(&mut self, name: &Word) -> Result<Option<Command>> {
        if self.look_ahead(|parser| !parser.take_name().is_empty() && parser.sees("[")) {
            return self.fail(Problem::Unsupported("a subscript in the first argument of a coprocess"));
        }
        let body = self.optional_compound()?;
        // Bash expands the name, and the tree has no place for the commands that this may run.
        if body.is_some() && name.literal().is_none() {
            return self.fail(Problem::Unsupported("an expansion in the name of a coprocess"));
        }
        Ok(body)
    }

    /// Moves past the word that names a function or a loop's variable. Bash does not expand it.
    fn name_word(&mut self) -> Result<Range<usize>> {
        self.skip_blanks();
        let start = self.at;
        self.required_word("a name")?;
        Ok(start..self.at)
    }

    /// Quotes stay in a name: bash refuses to define `'ls'()`, so it must not stand for `ls`.
    fn spelling(&self, name: Range<usize>) -> String {
        self.text[name].replace(CONTINUATION, "")
    }
}
