//! Reads a profile's text back, and says what it allows if the last matching rule holds.

use std::iter::Peekable;
use std::str::Chars;

use creel_effects::below;
use regex::bytes::RegexBuilder;

enum Form {
    Word(String),
    List(Vec<Form>),
}

pub(super) struct Profile(Vec<Form>);

impl Profile {
    pub(super) fn read(text: &str) -> Self {
        Self(list(&mut text.chars().peekable(), None))
    }

    /// `object` is a path, a service's name or `host:port`. Every path counts as a folder.
    pub(super) fn allows(&self, operation: &str, object: &str) -> bool {
        let names = |name: &str| {
            name == operation || name.strip_suffix('*').is_some_and(|start| operation.starts_with(start))
        };
        let mut rules = self.0.iter().rev().map(Form::parts);
        let holding = rules.find(|(words, filters)| {
            words[1..].iter().any(|name| names(name))
                && (filters.is_empty() || filters.iter().any(|filter| filter.matches(object)))
        });
        holding.is_some_and(|(words, _)| words[0] == "allow")
    }
}

impl Form {
    fn parts(&self) -> (Vec<&str>, Vec<&Form>) {
        let Self::List(forms) = self else { panic!("a word stands where a list belongs") };
        let words =
            forms.iter().filter_map(|form| if let Self::Word(word) = form { Some(&**word) } else { None });
        (words.collect(), forms.iter().filter(|form| matches!(form, Self::List(_))).collect())
    }

    fn matches(&self, object: &str) -> bool {
        let (words, inner) = self.parts();
        match words[..] {
            ["require-all"] => inner.iter().all(|filter| filter.matches(object)),
            ["require-any"] => inner.iter().any(|filter| filter.matches(object)),
            ["require-not"] => !inner[0].matches(object),
            ["subpath", folder] => below(object, folder).is_some(),
            ["literal" | "global-name" | "control-name" | "target" | "extension", name] => name == object,
            ["global-name-prefix", start] => object.starts_with(start),
            ["regex", regex] => {
                assert!(!regex.replace(r"\(", "").contains("(?"), "{regex}");
                // Only letters beyond ASCII need to be spelled for this engine.
                let spell =
                    |c: u8| if c.is_ascii() { char::from(c).to_string() } else { format!(r"\x{c:x}") };
                let regex =
                    RegexBuilder::new(&regex.bytes().map(spell).collect::<String>()).unicode(false).build();
                regex.unwrap().is_match(object.as_bytes())
            }
            ["local" | "remote", "ip" | "tcp", address] => {
                let mut pairs = address.split(':').zip(object.split(':'));
                object.contains(':') && pairs.all(|(wanted, given)| wanted == "*" || wanted == given)
            }
            ["vnode-type", "DIRECTORY"] => true,
            _ => panic!("an unknown filter: {words:?}"),
        }
    }
}

fn list(text: &mut Peekable<Chars>, end: Option<char>) -> Vec<Form> {
    let mut forms = Vec::new();
    loop {
        let mut word = String::new();
        match text.next() {
            next if next == end => return forms,
            None | Some(')') => panic!("the parentheses do not pair up"),
            Some('(') => forms.push(Form::List(list(text, Some(')')))),
            Some(';') => drop(text.find(|c| *c == '\n')),
            Some(' ' | '\n') => {}
            Some('"') => {
                while let Some(c) = text.next().filter(|c| *c != '"') {
                    word.push(if c == '\\' { text.next().unwrap() } else { c });
                }
                forms.push(Form::Word(word));
            }
            Some(first) => {
                word.push(first);
                word.extend(std::iter::from_fn(|| text.next_if(|c| !" \n()".contains(*c))));
                forms.push(Form::Word(word));
            }
        }
    }
}
