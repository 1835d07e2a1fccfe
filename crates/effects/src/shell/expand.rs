//! From words to the fields that a program receives.

use creel_shell::{Part, Word};

use super::Stream;
use super::braces::{self, Piece};
use super::state::scalar;
use crate::analysis::Analysis;
use crate::paths::{base_name, join, parent};
use crate::{Doubt, hole};

const DEFAULT_SEPARATORS: &str = " \t\n";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Split and globbed, as a command's words are.
    Fields,
    /// One string, as the value of an assignment is.
    Text,
    /// One string with live globs.
    Pattern,
}

pub(super) struct Fields {
    mode: Mode,
    done: Vec<String>,
    /// Quotes start a field even when they are empty.
    current: Option<String>,
}

impl Fields {
    fn new(mode: Mode) -> Self {
        Self { mode, done: Vec::new(), current: None }
    }

    pub(super) fn push_quoted(&mut self, text: &str) {
        self.current.get_or_insert_default().push_str(text);
    }

    fn push_bare(&mut self, text: &str) {
        match self.mode {
            Mode::Text => self.push_quoted(text),
            Mode::Fields | Mode::Pattern => hole::push_glob(self.current.get_or_insert_default(), text),
        }
    }

    /// Ends a field, where fields are wanted.
    pub(super) fn separate(&mut self) {
        match self.mode {
            Mode::Fields => self.done.extend(self.current.take()),
            Mode::Text | Mode::Pattern => self.push_quoted(" "),
        }
    }
}

impl Analysis<'_> {
    pub(super) fn expand_words(&mut self, words: &[Word]) -> Vec<String> {
        let mut fields = Fields::new(Mode::Fields);
        for word in words {
            if word
                .parts
                .iter()
                .any(|part| matches!(part, Part::Bare(text) if text.contains('{') && text != "{}"))
            {
                self.expand_braces(word, &mut fields);
            } else {
                self.expand_into(word, false, &mut fields);
                fields.separate();
            }
        }
        self.spend(fields.done.len() / 4);
        fields.done
    }

    fn expand_braces(&mut self, word: &Word, fields: &mut Fields) {
        let Some(words) = self.spend(word.parts.len()).then(|| braces::expand(&word.parts)).flatten() else {
            let limit = format!("{} words or {} pieces", braces::MAX_WORDS, braces::MAX_PIECES);
            self.spend(braces::MAX_WORDS);
            return self.doubt(Doubt::Limit, format!("has a brace expansion past the limit of {limit}"));
        };
        for pieces in words {
            if !self.spend(pieces.len()) {
                return;
            }
            for (index, piece) in pieces.iter().enumerate() {
                match piece {
                    Piece::Bare(text) => self.bare_text(text, index == 0, pieces.len() == 1, false, fields),
                    Piece::Other(part) => self.part(part, fields),
                }
            }
            fields.separate();
        }
    }

    pub(super) fn expand_text(&mut self, word: &Word) -> String {
        self.expand_whole(word, Mode::Text)
    }

    pub(super) fn expand_pattern(&mut self, word: &Word) -> String {
        self.expand_whole(word, Mode::Pattern)
    }

    fn expand_whole(&mut self, word: &Word, mode: Mode) -> String {
        let mut fields = Fields::new(mode);
        self.expand_into(word, false, &mut fields);
        fields.current.unwrap_or_default()
    }

    /// With `split`, plain text is split too, as in the word of `${name:-word}`.
    pub(super) fn expand_into(&mut self, word: &Word, split: bool, fields: &mut Fields) {
        for (index, part) in word.parts.iter().enumerate() {
            match part {
                Part::Bare(text) => self.bare_text(text, index == 0, word.parts.len() == 1, split, fields),
                other => self.part(other, fields),
            }
        }
    }

    fn bare_text(
        &mut self,
        mut text: &str,
        starts_word: bool,
        ends_word: bool,
        split: bool,
        fields: &mut Fields,
    ) {
        if !self.spend_bytes(text.len()) {
            return;
        }
        // Programs expand `--option=~/x` themselves where bash does not.
        let tilde = if text.starts_with('~') { Some(0) } else { text.find("=~").map(|at| at + 1) };
        if let Some(at) = tilde.filter(|_| starts_word) {
            let end = text[at..].find('/').map(|length| at + length).or(ends_word.then_some(text.len()));
            if let Some((end, folder)) = end.and_then(|end| Some((end, self.tilde(&text[at + 1..end])?))) {
                fields.push_quoted(&text[..at]);
                self.push_value(&folder, true, fields);
                text = &text[end..];
            }
        }
        if split { self.push_value(text, false, fields) } else { fields.push_bare(text) }
    }

    fn tilde(&self, user: &str) -> Option<String> {
        let home = &self.setting.places.home;
        Some(match user {
            "" => self.lookup("HOME").first().unwrap_or(home).clone(),
            "+" => self.state.folder().to_owned(),
            "-" => self.lookup("OLDPWD").concat(),
            _ if user == base_name(home) => home.clone(),
            "root" => "/root".to_owned(),
            _ if user.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                join(Some(parent(home)).filter(|homes| *homes != "/").unwrap_or("/home"), user)
            }
            _ => return None,
        })
    }

    fn part(&mut self, part: &Part, fields: &mut Fields) {
        match part {
            Part::Bare(text) => fields.push_bare(text),
            Part::Quoted(text) => self.push_value(text, true, fields),
            Part::Parameter { parameter, quoted } => self.parameter(parameter, *quoted, fields),
            Part::Substitution { script, quoted } => {
                let input = self.shell.input.clone();
                let output = self.subshell(|this| {
                    this.context.captured = true;
                    this.script(script, &input)
                });
                self.push_value(output.text().trim_end_matches('\n'), *quoted, fields);
            }
            Part::Arithmetic(expression) => {
                self.arithmetic(expression);
                fields.push_quoted(&hole::FRESH.to_string());
            }
            Part::Process { script, writes } => {
                let input = if *writes { Stream::unknown() } else { self.shell.input.clone() };
                let output = self.subshell(|this| this.script(script, &input));
                fields.push_quoted(&self.open_descriptor(output));
            }
            Part::Assignment(assignment) => self.assign(assignment),
            // Bash reports the error and goes on, which is usual for Markdown in a here-document.
            Part::Unparsed(text) => {
                if text.contains('\n') {
                    text.lines().for_each(|line| self.may_run(line));
                }
                self.may_run(text);
                fields.push_quoted(&hole::UNKNOWN.to_string());
            }
        }
    }

    /// Adds the result of an expansion, which is split and globbed unless it is quoted.
    pub(super) fn push_value(&mut self, value: &str, quoted: bool, fields: &mut Fields) {
        if !self.spend_bytes(value.len()) {
            return;
        }
        if quoted {
            return fields.push_quoted(value);
        }
        if fields.mode != Mode::Fields {
            return fields.push_bare(value);
        }
        let separators = self.separators();
        for (index, piece) in value.split(|c| separators.contains(c)).enumerate() {
            if index > 0 {
                fields.separate();
            }
            if !piece.is_empty() && self.spend(usize::from(index > 0)) {
                fields.push_bare(piece);
            }
        }
    }

    pub(super) fn separators(&self) -> String {
        let set = self
            .state
            .get("IFS")
            .and_then(|value| value.first().filter(|text| hole::is_known(text)).cloned());
        set.map_or_else(|| DEFAULT_SEPARATORS.to_owned(), |text| text.chars().take(16).collect())
    }

    /// Runs the substitutions in an expression, and forgets the numbers that it may change.
    pub(super) fn arithmetic(&mut self, expression: &Word) {
        let text = self.expand_text(expression);
        // A variable's value is an expression too, and an index in it is expanded.
        for name in
            text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|name| !name.is_empty())
        {
            if let Some(value) = self.state.get(name).filter(|value| self.spend_on_copy(value)) {
                value.iter().for_each(|value| self.may_expand(value));
            }
        }
        self.change_numbers(&text);
    }

    /// Reads a value that bash may expand a second time, as it does a prompt.
    pub(super) fn may_expand(&mut self, value: &str) {
        if self.spend_bytes(value.len()) && (value.contains("$(") || value.contains('`')) {
            self.may_run(&format!(": <<_END_\n{value}\n_END_"));
        }
    }

    pub(super) fn change_numbers(&mut self, expression: &str) {
        if !["=", "++", "--"].iter().any(|change| expression.contains(change)) {
            return;
        }
        for name in expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            let is_number = |value: super::state::Value| value.iter().all(|text| text.parse::<i64>().is_ok());
            if name.starts_with(|c: char| !c.is_ascii_digit()) && self.state.get(name).is_none_or(is_number) {
                self.set(name, scalar(hole::FRESH));
            }
        }
    }
}
