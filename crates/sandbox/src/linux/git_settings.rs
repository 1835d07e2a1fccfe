//! Finds, in a git configuration file, the settings that name a program. It reads as git-config(1) says.

use std::collections::HashSet;

use creel_effects::git_setting_names_program;

/// Each with its value. `None` when git might read the text otherwise.
pub(super) fn programs(text: &[u8]) -> Option<HashSet<(String, String)>> {
    Some(
        settings(&String::from_utf8_lossy(text))?
            .into_iter()
            .filter(|(key, value)| git_setting_names_program(key, value))
            .collect(),
    )
}

fn settings(text: &str) -> Option<Vec<(String, String)>> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut chars, mut section, mut found) = (text.chars().peekable(), String::new(), Vec::new());
    while let Some(first) = chars.next() {
        match first {
            ' ' | '\t' | '\n' | '\r' => {}
            '#' | ';' => _ = chars.find(|c| *c == '\n'),
            '[' => section = header(&mut chars)?,
            _ if first.is_ascii_alphabetic() => {
                let rest = std::iter::from_fn(|| chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '-'));
                let name: String = std::iter::once(first).chain(rest).collect();
                let value = match chars.find(|c| !matches!(c, ' ' | '\t')) {
                    None | Some('\n') => "true".to_owned(),
                    Some('=') => value(&mut chars)?,
                    Some(_) => return None,
                };
                found.push((format!("{section}.{}", name.to_ascii_lowercase()), value));
            }
            _ => return None,
        }
    }
    (!text.contains('\0')).then_some(found)
}

fn header(chars: &mut impl Iterator<Item = char>) -> Option<String> {
    let (mut header, mut is_quoted) = (String::new(), false);
    loop {
        match chars.next().filter(|c| *c != '\n')? {
            '"' => {
                is_quoted = !is_quoted;
                header.extend(is_quoted.then_some('.'));
            }
            '\\' if is_quoted => header.push(chars.next().filter(|c| *c != '\n')?),
            c if is_quoted => header.push(c),
            ']' => return Some(header),
            ' ' | '\t' | '\r' => {}
            c => header.push(c.to_ascii_lowercase()),
        }
    }
}

fn value(chars: &mut impl Iterator<Item = char>) -> Option<String> {
    let (mut value, mut is_quoted) = (String::new(), false);
    loop {
        match chars.next().unwrap_or('\n') {
            '\n' => return (!is_quoted).then(|| value.trim().to_owned()),
            '#' | ';' if !is_quoted => {
                return Some(value.trim().to_owned()).inspect(|_| _ = chars.find(|c| *c == '\n'));
            }
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(match chars.next().unwrap_or('\n') {
                '\n' => None,
                'n' => Some('\n'),
                't' => Some('\t'),
                'b' => Some('\u{8}'),
                c @ ('\\' | '"') => Some(c),
                _ => return None,
            }),
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const TEXTS: [(&str, usize); 11] = [
        ("[core]\nhooksPath = store\npager = cat\n[include]\npath = cat\n", 2),
        ("[remote \"origin\"]\n\turl = git@example.org:a.git\n[branch \"a]\\\"b\"]\n\tremote = origin\n", 0),
        ("[core]\n\teditor = vim\n\tbare\n[alias]\n\tst = status -sb\n", 0),
        ("[CORE] sshCommand = ./x", 1),
        ("[user]\r\n name = a\\\r\n[core] pager = b\r\n", 0),
        ("[user]\n name = a # \\\n[core] pager = ./b\n", 1),
        ("[user] name = \"a;\" ; c\n[include]path=x\n", 1),
        ("\u{feff}[filter.X]\nclean = \"./a\"b\n", 1),
        ("[includeIf \"gitdir:/\"]\npath = x\n[credential \"https://example.org\"]\nhelper = !./x\n", 2),
        ("[alias]\na = \"!./x\"\nb = rebase '-x' ./x\nc = -c core.pager=./x log\n", 3),
        ("[submodule \"a\"]\nupdate = !./x\n[submodule \"b\"]\nupdate = rebase\n", 1),
    ];

    #[test]
    fn reads_as_git_does() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, count) in TEXTS {
            std::fs::write(&file, text).unwrap();
            let listed = Command::new("git")
                .args(["config", "--null", "--list", "--file"])
                .arg(file.path())
                .output()
                .unwrap();
            let listed = String::from_utf8(listed.stdout).unwrap();
            let of_git = listed
                .split_terminator('\0')
                .map(|setting| setting.split_once('\n').unwrap_or((setting, "true")));
            let of_git: Vec<_> = of_git.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
            assert_eq!(settings(text), Some(of_git), "{text}");
            assert_eq!(programs(text.as_bytes()).unwrap().len(), count, "{text}");
        }
    }

    #[test]
    fn what_git_would_not_read_is_not_trusted() {
        for text in ["[core\npager = x", "[a]\nb = \"c\n", "[a]\nb c\n", "[a]\nb = c\0\n"] {
            assert_eq!(programs(text.as_bytes()), None, "{text}");
        }
    }
}
