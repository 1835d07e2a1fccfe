//! The few things in AppleScript that reach past the application that it talks to.

use super::syntax::{Dialect, Kind, Token, tokens, unescape};
use crate::analysis::Analysis;
use crate::shell::Stream;
use crate::{Hazard, hole};

impl Analysis<'_> {
    pub(super) fn applescript(&mut self, code: &str) -> Stream {
        let tokens = tokens(Dialect::AppleScript, code);
        let mut output = Stream::unknown();
        for line in tokens.split(|token| token.kind == Kind::Break) {
            let command = after(line, &["do", "shell", "script"]).or_else(|| after(line, &["do", "script"]));
            if let Some(command) = command {
                let printed = self.child_shell(&joined(command), &[], &Stream::Empty);
                output = Stream::of(hole::derived([output.text(), printed.text()]));
            }
            if after(line, &["with", "administrator", "privileges"]).is_some() {
                self.hazard(Hazard::Privilege, "runs a command as an administrator");
            }
            if after(line, &["empty", "trash"]).or_else(|| after(line, &["empty", "the", "trash"])).is_some()
            {
                self.hazard(Hazard::DestroyData, "empties the trash");
            }
            let stops = after(line, &["shut", "down"]).or_else(|| after(line, &["to", "restart"]));
            if stops.is_some_and(<[Token<'_>]>::is_empty) {
                self.hazard(Hazard::ChangeSystem, "shuts the machine down");
            }
            if after(line, &["make", "login", "item"])
                .or_else(|| after(line, &["new", "login", "item"]))
                .is_some()
            {
                self.hazard(Hazard::Persistence, "adds a login item");
            }
        }
        output
    }
}

/// What follows these words in the line.
fn after<'t, 'a>(line: &'t [Token<'a>], words: &[&str]) -> Option<&'t [Token<'a>]> {
    let says =
        |window: &[Token<'_>]| window.iter().zip(words).all(|(t, word)| t.word().eq_ignore_ascii_case(word));
    line.windows(words.len()).position(says).map(|at| &line[at + words.len()..])
}

/// `"text" & value & "text"`
fn joined(tokens: &[Token<'_>]) -> String {
    let part = |part: &[Token<'_>]| match part.iter().find(|token| token.kind != Kind::Open) {
        Some(token) if token.kind == Kind::Text => unescape(token.text).into_owned(),
        _ => hole::UNKNOWN.to_string(),
    };
    tokens.split(|token| token.word() == "&").map(part).collect()
}
