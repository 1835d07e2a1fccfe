//! Regular expressions for names, read as globs that match at least as much.

use crate::hole::{FRESH, ONE, STAR};

/// People write shorter ones to pick files. These also bound the work.
const MAX_BYTES: usize = 256;
const MAX_GLOBS: usize = 32;

/// The globs, already live, for the texts in which `regex` finds a match. `None` when it may be any.
pub(super) fn globs(regex: &str) -> Option<Vec<String>> {
    let mut rest = Some(regex.trim_start_matches("(?i)")).filter(|regex| regex.len() <= MAX_BYTES)?;
    let anchored = |glob: String| {
        let glob = glob
            .strip_prefix('^')
            .map_or_else(|| format!("{STAR}{}", glob.trim_start_matches(STAR)), str::to_owned);
        glob.strip_suffix('$').map_or_else(|| format!("{}{STAR}", glob.trim_end_matches(STAR)), str::to_owned)
    };
    Some(choices(&mut rest)?.into_iter().map(anchored).collect())
}

/// `grep` and `find` write their operators with or without a backslash, depending on an option.
pub(super) fn with_bare_operators(regex: &str) -> String {
    "(|)?+{}".chars().fold(regex.to_owned(), |regex, operator| {
        regex.replace(&format!("\\{operator}"), &operator.to_string())
    })
}

/// Reads to the end of the group.
fn choices(rest: &mut &str) -> Option<Vec<String>> {
    let (mut finished, mut current) = (Vec::new(), vec![String::new()]);
    while let Some(first) = next(rest).filter(|first| *first != ')') {
        if first == '|' {
            finished.append(&mut std::mem::replace(&mut current, vec![String::new()]));
            continue;
        }
        let endings = repeated(atom(first, rest)?, rest)?;
        if finished.len() + current.len() * endings.len() > MAX_GLOBS {
            return None;
        }
        current = current
            .iter()
            .flat_map(|start| endings.iter().map(move |ending| format!("{start}{ending}")))
            .collect();
    }
    Some([finished, current].concat())
}

fn atom(first: char, rest: &mut &str) -> Option<Vec<String>> {
    let only = match first {
        '(' => {
            *rest = rest.trim_start_matches("?:");
            return choices(rest);
        }
        '[' => {
            let class;
            (class, *rest) = rest.split_once(']').filter(|(class, _)| !class.contains('['))?;
            match class {
                "0-9" => FRESH,
                "" | "^" => return None,
                _ if class.contains(['^', '-', '\\']) => ONE,
                _ => return Some(class.chars().map(String::from).collect()),
            }
        }
        '\\' => match next(rest)? {
            'd' => FRESH,
            // A class of characters, or a boundary.
            letter if letter.is_alphanumeric() || "<>".contains(letter) => STAR,
            literal => literal,
        },
        // Before a letter it is meant as the dot of a name.
        '.' if !rest.starts_with(char::is_alphanumeric) => ONE,
        '*' | '+' | '?' | '{' => return None,
        literal => literal,
    };
    Some(vec![only.into()])
}

fn repeated(atom: Vec<String>, rest: &mut &str) -> Option<Vec<String>> {
    if !rest.starts_with(['?', '+', '*', '{']) {
        return Some(atom);
    }
    Some(match next(rest)? {
        '?' => [atom, vec![String::new()]].concat(),
        '+' => atom.iter().map(|once| format!("{}{STAR}", once.trim_end_matches(ONE))).collect(),
        '{' => {
            *rest = rest.split_once('}')?.1;
            vec![STAR.into()]
        }
        _ => vec![STAR.into()],
    })
}

fn next(rest: &mut &str) -> Option<char> {
    let first = rest.chars().next()?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_regex_becomes_globs() {
        let shown = |regex: &str| globs(regex).map(|globs| crate::hole::show(&globs.join(" ")).into_owned());
        for (regex, expected) in [
            (r"\.(py|rs)$", "*.py *.rs"),
            (r"^(src|docs)$|é", "src docs *é*"),
            (r"^a.*\.py[co]?$", "a*.pyc a*.pyo a*.py"),
            (r"(?i)^\w{2}.log", "*.log*"),
            (".+", "*"),
        ] {
            assert_eq!(shown(regex).as_deref(), Some(expected));
        }
        for unread in ["*a", "[a", "[[:alpha:]]", &"(a|b)".repeat(6), &"(".repeat(300)] {
            assert_eq!(shown(unread), None, "{unread}");
        }
    }
}
