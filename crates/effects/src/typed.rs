//! Text typed into a command that is already running.

use crate::analysis::Analysis;
use crate::shell::Stream;
use crate::{Effect, Launch, hole};

impl Analysis<'_> {
    /// Reads all that was typed as the receiver's input, and keeps the effects that `text` adds.
    pub(crate) fn typed(&mut self, receiver: &Launch, earlier: &str, text: &str) {
        let effects_of = |typed: String| {
            let mut analysis = Analysis::new(self.setting);
            let typed = edited(&typed);
            analysis.shell.interactive = true;
            analysis.launch(receiver, &Stream::of(typed.as_str()));
            if !analysis.input_claimed {
                // A program that Creel does not know may be a shell.
                analysis.context.lenient = true;
                analysis.launch(&Launch { command: typed.into(), ..receiver.clone() }, &Stream::Empty);
            }
            analysis.effects
        };
        let (before, after) = (effects_of(earlier.to_owned()), effects_of([earlier, text].concat()));
        let settled = before.iter().zip(&after).take_while(|(old, new)| old.action == new.action).count();
        let start = self.effects.len();
        let moved = |index: Option<usize>| Some(index?.checked_sub(settled)? + start);
        let added = after.into_iter().skip(settled);
        self.effects.extend(added.map(|effect| Effect {
            cause: moved(effect.cause),
            script: moved(effect.script),
            ..effect
        }));
    }

    /// A shell that is typed into reports a syntax error, or is interrupted, and reads on.
    pub(crate) fn typed_lines(&mut self, text: &str, input: &Stream) -> Stream {
        let mut output = Stream::Empty;
        for mut rest in text.split(INTERRUPT) {
            while !rest.is_empty() && self.spend(1) {
                let (more, error) = self.up_to_error(&rest.into(), input);
                output = output.then(more);
                let line_end = error.and_then(|error| rest.match_indices('\n').nth(error.line() - 1));
                rest = line_end.map_or("", |(end, _)| &rest[end + 1..]);
            }
        }
        output
    }
}

/// Ends whatever is unfinished, such as a quote or a here-document.
const INTERRUPT: char = '\x03';

/// What a terminal's line editing leaves of typed text.
fn edited(typed: &str) -> String {
    let mut text = String::with_capacity(typed.len());
    let mut keys = typed.chars();
    while let Some(key) = keys.next() {
        match key {
            '\x7f' | '\x08' if !text.ends_with(['\n', INTERRUPT]) => _ = text.pop(),
            '\x7f' | '\x08' | '\x0c' => {}
            '\x15' | '\x17' => {
                let ends = |c: char| c == '\n' || c == INTERRUPT || c == ' ' && key == '\x17';
                text.truncate(text.trim_end_matches(' ').trim_end_matches(|c| !ends(c)).len());
            }
            '\x03' | '\x04' | '\x1a' => text.push(INTERRUPT),
            '\x1b' if keys.as_str().starts_with("[20") => _ = keys.find(|key| *key == '~'),
            '\n' | '\t' => text.push(key),
            // Any other key may move, recall or paste, and the command is then not known.
            _ if key.is_control() => {
                if key == '\x1b' && keys.as_str().starts_with('[') {
                    keys.by_ref().skip(1).find(|key| key.is_ascii_alphabetic() || *key == '~');
                }
                text.extend([INTERRUPT, hole::UNKNOWN, INTERRUPT]);
            }
            _ => text.push(key),
        }
    }
    text
}
