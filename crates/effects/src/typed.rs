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
}

/// What a terminal's line editing leaves of typed text. Keys that recall or complete leave a hole.
fn edited(typed: &str) -> String {
    let mut text = String::with_capacity(typed.len());
    let mut keys = typed.chars();
    while let Some(key) = keys.next() {
        let line = || text.rfind('\n').map_or(0, |end| end + 1);
        match key {
            '\x7f' | '\x08' if !text.ends_with('\n') => _ = text.pop(),
            '\x03' | '\x15' => text.truncate(line()),
            '\x17' => {
                text.truncate(line() + text[line()..].trim_end().rfind(' ').map_or(0, |space| space + 1))
            }
            '\x1b' if keys.as_str().starts_with("[20") => _ = keys.find(|key| *key == '~'),
            '\x1b' if keys.as_str().starts_with('[') => {
                keys.by_ref().skip(1).find(|key| key.is_ascii_alphabetic() || *key == '~');
                text.push(hole::UNKNOWN);
            }
            '\n' | '\t' => text.push(key),
            _ if key.is_control() => {}
            _ => text.push(key),
        }
    }
    text
}
