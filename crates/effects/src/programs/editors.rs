//! The commands of `sed` and `ex` that reach past the text being edited.

use crate::analysis::Analysis;
use crate::hole;
use crate::shell::Stream;

impl Analysis<'_> {
    pub(super) fn sed_script(&mut self, script: &str) {
        let mut rest = script;
        while self.spend(1) {
            rest = rest.trim_start_matches(|c: char| {
                c.is_whitespace() || c.is_ascii_digit() || "$,~+!;{}IM".contains(c)
            });
            let mut chars = rest.chars();
            let Some(command) = chars.next() else { return };
            let after = chars.as_str();
            rest = match (command, chars.next()) {
                ('/', _) => past(after, '/'),
                ('\\', Some(delimiter)) => past(chars.as_str(), delimiter),
                ('s' | 'y', Some(delimiter)) => {
                    let replacement = past(chars.as_str(), delimiter);
                    let flags = past(replacement, delimiter);
                    // Of the flags, `w` reads as the command of that name.
                    let next =
                        flags.trim_start_matches(|c: char| c.is_ascii_digit() || "gpiemIM".contains(c));
                    if flags[..flags.len() - next.len()].contains('e') {
                        let line = replacement[..replacement.len() - flags.len()].trim_end_matches(delimiter);
                        self.may_run(&line.replace("\\/", "/").replace('&', hole::UNKNOWN_TEXT));
                    }
                    next
                }
                ('a' | 'i' | 'c', _) => past(after, '\n'),
                ('w' | 'W' | 'r' | 'R' | 'e' | '#', _) => {
                    let (line, next_line) = after.split_once('\n').unwrap_or((after, ""));
                    match command {
                        'w' | 'W' => self.write(line.trim(), Stream::unknown(), false),
                        'r' | 'R' => _ = self.read(line.trim(), false),
                        'e' => self.may_run(line),
                        _ => {}
                    }
                    next_line
                }
                (':' | 'b' | 't' | 'T', _) => after.trim_start_matches(|c| !";\n}".contains(c)),
                _ => after,
            };
        }
    }

    pub(super) fn ex_command(&mut self, command: &str) {
        let command = command
            .trim_start_matches(|c: char| ": %.,$".contains(c) || c.is_ascii_digit())
            .trim_start_matches("silent ");
        let (name, argument) =
            command.split_at(command.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(command.len()));
        let path = self.with_home(argument.trim_start_matches(['!', ' ', '>'])).into_owned();
        match name {
            "" | "r" | "read" if argument.trim_start().starts_with('!') => {
                self.may_run(&argument.trim_start()[1..])
            }
            "w" | "write" if argument.starts_with(" !") => self.may_run(&argument[2..]),
            "w" | "write" | "wq" | "saveas" => {
                self.write(path.split('|').next().unwrap_or_default().trim(), Stream::unknown(), false)
            }
            _ => {}
        }
    }
}

/// The text after the next delimiter that no backslash protects.
fn past(text: &str, delimiter: char) -> &str {
    let mut chars = text.chars();
    while let Some(c) = chars.next().filter(|c| *c != delimiter) {
        if c == '\\' {
            chars.next();
        }
    }
    chars.as_str()
}
