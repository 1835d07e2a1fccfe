//! A one-line picture of a tree, for comparing with what a test expects.
//!
//! A simple command is `[a b]`, quoted text is `‹text›`, and a quoted expansion starts with `"`.

use creel_shell::{
    Assigned, Assignment, Branch, Command, CommandKind, Operator, Parameter, Part, Pipeline, Redirect,
    RedirectKind, Script, Word, parse,
};

/// Checks that each text parses into the outline beside it.
#[track_caller]
pub(crate) fn assert_outlines(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let parsed = parse(text);
        assert_eq!(parsed.error, None, "{text}");
        assert_eq!(script(&parsed.script), *expected, "{text}");
    }
}

pub(crate) fn script(script: &Script) -> String {
    join(&script.lists, "; ", |list| {
        let rest = join(&list.rest, "", |(connector, next)| format!(" {connector:?} {}", pipeline(next)));
        format!("{}{rest}{}", pipeline(&list.first), mark(list.background, " &"))
    })
}

fn pipeline(pipeline: &Pipeline) -> String {
    format!("{}{}", mark(pipeline.negated, "! "), join(&pipeline.commands, " | ", command))
}

fn command(node: &Command) -> String {
    let kind = match &node.kind {
        CommandKind::Simple { assignments, words: arguments } => {
            format!("{}[{}]", join(assignments, "", |each| assignment(each) + " "), words(arguments))
        }
        CommandKind::Subshell(body) => format!("subshell({})", script(body)),
        CommandKind::Group(body) => format!("group({})", script(body)),
        CommandKind::If { branches, otherwise } => {
            format!("if({} else {})", join(branches, ", ", branch), join(otherwise, "", script))
        }
        CommandKind::While(body) => format!("while({})", branch(body)),
        CommandKind::For { name, words: list, body } => {
            format!("for({name}{}: {})", join(list, "", |list| format!(" in {}", words(list))), script(body))
        }
        CommandKind::ArithmeticFor { header, body } => format!("count({}: {})", word(header), script(body)),
        CommandKind::Case { subject, arms } => {
            let arms = join(arms, ", ", |arm| {
                format!("{} => {}{}", words(&arm.patterns), script(&arm.body), mark(arm.falls_through, " on"))
            });
            format!("case({}: {arms})", word(subject))
        }
        CommandKind::Arithmetic(expression) => format!("math({})", word(expression)),
        CommandKind::Test(terms) => format!("test({})", join(terms, ", ", word)),
        CommandKind::Function { name, body } => format!("function({name}: {})", command(body)),
        CommandKind::Coprocess(body) => format!("coproc({})", command(body)),
    };
    kind + &join(&node.redirects, "", redirect)
}

fn branch(branch: &Branch) -> String {
    format!("{} => {}", script(&branch.condition), script(&branch.body))
}

fn assignment(assignment: &Assignment) -> String {
    let value = match &assignment.value {
        Assigned::Scalar(value) => word(value),
        Assigned::Array(elements) => format!("array({})", join(elements, ", ", word)),
    };
    format!("{}{}{}:={value}", assignment.name, index(&assignment.index), mark(assignment.append, "+"))
}

fn redirect(redirect: &Redirect) -> String {
    let (name, target) = match &redirect.kind {
        RedirectKind::Read(target) => ("read", target),
        RedirectKind::Write(target) => ("write", target),
        RedirectKind::Append(target) => ("append", target),
        RedirectKind::ReadWrite(target) => ("open", target),
        RedirectKind::DuplicateInput(target) => ("from", target),
        RedirectKind::DuplicateOutput(target) => ("to", target),
        RedirectKind::HereString(target) => ("string", target),
        RedirectKind::HereDocument(body) => {
            ("body", body.get().unwrap_or_else(|| unreachable!("empty cell")))
        }
    };
    format!(" {}{name}({})", join(&redirect.descriptor, "", u32::to_string), word(target))
}

fn words(words: &[Word]) -> String {
    join(words, " ", word)
}

fn word(word: &Word) -> String {
    join(&word.parts, "", |part| match part {
        Part::Bare(text) => text.clone(),
        Part::Quoted(text) => format!("‹{text}›"),
        Part::Parameter { parameter: inner, quoted } => {
            format!("{}var({})", mark(*quoted, "\""), parameter(inner))
        }
        Part::Substitution { script: body, quoted } => {
            format!("{}run({})", mark(*quoted, "\""), script(body))
        }
        Part::Arithmetic(expression) => format!("math({})", self::word(expression)),
        Part::Process { script: body, writes } => {
            format!("{}({})", if *writes { "sink" } else { "source" }, script(body))
        }
        Part::Assignment(inner) => assignment(inner),
        Part::Unparsed(text) => format!("unparsed({text})"),
    })
}

fn parameter(parameter: &Parameter) -> String {
    let operator = match &parameter.operator {
        Operator::None => String::new(),
        Operator::Length => " length".to_owned(),
        Operator::Fallback { kind, colon, word: value } => {
            format!(" {}{kind:?} {}", mark(*colon, ":"), word(value))
        }
        Operator::Trim { suffix, longest, pattern } => {
            let end = if *suffix { "suffix" } else { "prefix" };
            format!(" {}{end} {}", mark(*longest, "longest "), word(pattern))
        }
        Operator::Replace { all, pattern, replacement } => {
            format!(" {}{} to {}", mark(*all, "all "), word(pattern), word(replacement))
        }
        Operator::Other(rest) => format!(" other {}", word(rest)),
    };
    format!("{}{}{}{operator}", mark(parameter.indirect, "!"), parameter.name, index(&parameter.index))
}

fn index(index: &Option<Word>) -> String {
    join(index, "", |index| format!("[{}]", word(index)))
}

fn join<T>(items: impl IntoIterator<Item = T>, separator: &str, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(separator)
}

fn mark(present: bool, text: &str) -> &str {
    if present { text } else { "" }
}
