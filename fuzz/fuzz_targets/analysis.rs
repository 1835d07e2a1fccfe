//! Working out the effects of a command, or of code in another language, must not panic, overflow or stall.
//!
//! `cargo fuzz run -s none analysis -- -dict=fuzz/shell.dict -timeout=2`

#![no_main]

use creel_effects::{Action, Catalog, Facts, Launch, Places, Question, Setting, Step, analyse, hole};
use libfuzzer_sys::fuzz_target;

const INTERPRETERS: [[&str; 2]; 11] = [
    ["sed", "-e"],
    ["python3", "-c"],
    ["node", "-e"],
    ["ruby", "-e"],
    ["perl", "-e"],
    ["php", "-r"],
    ["lua", "-e"],
    ["Rscript", "-e"],
    ["osascript", "-e"],
    ["awk", "--"],
    ["psql", "-c"],
];

/// A machine on which every file has this text.
struct Files<'a>(&'a str);

impl Facts for Files<'_> {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        match question {
            _ if self.0.is_empty() => None,
            Question::Script => Some(self.0.into()),
            Question::Kind if subject.ends_with(".yaml") => Some(Question::FILE.into()),
            Question::Variable => creel_effects::dotenv_value(self.0, subject.split('=').next()?),
            _ => None,
        }
    }
}

// The first byte says what the rest is: `0` to `:` code, `%` a compose file, `^` typed keys, `,` words. Otherwise all is shell.
fuzz_target!(|text: &str| {
    let (first, rest) = (text.bytes().next().unwrap_or_default(), text.get(1..).unwrap_or_default());
    let effects_of = |step, files| {
        let places = Places { home: "/home/user".into(), temp: vec!["/tmp".into()], ..Places::default() };
        let (workspace, catalog, facts) = ("/home/user/project", &Catalog::default(), &Files(files));
        analyse(&[step], Setting { places: &places, workspace, folder: workspace, catalog, facts })
    };
    let effects = match (first, INTERPRETERS.get(usize::from(first.wrapping_sub(b'0')))) {
        (_, Some([program, option])) => {
            effects_of(Step::Shell(Launch::of_words([program, option, rest])), "")
        }
        (b'%', _) => effects_of(Step::Shell(Launch::new("docker compose up")), rest),
        (b'^', _) => {
            let (earlier, text) = rest.split_once('^').unwrap_or(("", rest));
            effects_of(
                Step::Typed { receiver: Launch::new("bash"), earlier: earlier.into(), text: text.into() },
                "",
            )
        }
        (b',', _) if hole::is_known(rest) && !rest.contains('\0') => {
            let words: Vec<&str> = rest.split(',').collect();
            let effects = effects_of(Step::Shell(Launch::of_words([&["tool"], &words[..]].concat())), "");
            assert!(
                matches!(&effects[0].action, Action::Run(run) if run.args == words),
                "quoting changed a word"
            );
            effects
        }
        _ => effects_of(Step::Shell(Launch::new(text)), ""),
    };
    for (position, effect) in effects.iter().enumerate() {
        assert!(
            effect.cause.max(effect.script) < Some(position),
            "`{}` comes before its cause",
            effect.action
        );
    }
});
