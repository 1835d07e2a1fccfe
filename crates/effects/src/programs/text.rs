//! The small programs whose output scripts build paths and commands from.

use super::{Arguments, regex};
use crate::analysis::Analysis;
use crate::hole;
use crate::paths::{base_name, join, marks_leftovers, normalise, parent};
use crate::shell::Stream;

impl Analysis<'_> {
    /// `None` when `name` is not one of them.
    pub(super) fn text_utility(&mut self, name: &str, args: &[String]) -> Option<Stream> {
        let mut operands = args.iter().map(String::as_str).filter(|arg| !arg.starts_with('-'));
        let line = |text: &str| Some(Stream::lines([text]));
        match name {
            "echo" => Some(Stream::of(echo(args))),
            "printf" => Some(Stream::of(self.printf(args))),
            "pwd" => line(self.state.folder()),
            "whoami" | "logname" => line(base_name(&self.setting.places.home)),
            "which" | "type" => Some(locations(args)),
            "mktemp" => line(&self.mktemp(args)),
            "dirname" => Some(Stream::lines(operands.map(dirname))),
            "basename" => self.basename(args),
            "realpath" | "readlink" => {
                let path = operands.next_back()?;
                line(&self.locate(path).unwrap_or_else(|| normalise(&join(self.state.folder(), path))))
            }
            _ => None,
        }
    }

    fn basename(&self, args: &[String]) -> Option<Stream> {
        let arguments = self.setting.catalog.read("basename", args);
        let mut paths: Vec<&str> = arguments.words.iter().map(|word| word.text).collect();
        let mut ending = arguments.values("-s").last();
        if ending.is_none() && !arguments.has("-a") && paths.len() == 2 {
            ending = paths.pop();
        }
        let names = paths.iter().map(|path| base_name(path));
        let stems = names.map(|name| ending.and_then(|ending| name.strip_suffix(ending)).unwrap_or(name));
        (!paths.is_empty()).then(|| Stream::lines(stems))
    }

    pub(crate) fn mktemp(&mut self, args: &[String]) -> String {
        let arguments = self.setting.catalog.read("mktemp", args);
        let template = arguments.words.first().map(|word| word.text);
        let in_temp = template.is_none() || arguments.has("-t") || arguments.has("--tmpdir");
        let temp = self.setting.places.temp.first().map_or("/tmp", String::as_str);
        let folder = arguments.values("-p").last().unwrap_or(if in_temp { temp } else { "." });
        let stem = template.unwrap_or("tmp.").split("XXX").next().unwrap_or_default();
        let path = join(folder, &format!("{stem}{}{}", hole::FRESH, self.overlay.count()));
        self.create(&path);
        path
    }

    pub(crate) fn printf(&mut self, args: &[String]) -> String {
        let Some((format, mut values)) = args.strip_prefix(&["--".to_owned()]).unwrap_or(args).split_first()
        else {
            return String::new();
        };
        let format = unescape(format);
        let mut output = String::new();
        loop {
            let (left, mut rest) = (values.len(), format.as_str());
            while let Some((text, directive)) = rest.split_once('%') {
                output.push_str(text);
                let mut after =
                    directive.trim_start_matches(|c: char| c.is_ascii_digit() || "-+ #.".contains(c)).chars();
                match after.next() {
                    Some('%') => output.push('%'),
                    Some('b') => {
                        output.push_str(&unescape(values.split_off_first().map_or("", String::as_str)))
                    }
                    _ => output.push_str(values.split_off_first().map_or("", String::as_str)),
                }
                rest = after.as_str();
            }
            output.push_str(rest);
            if values.is_empty() || values.len() == left || !self.spend_bytes(format.len() + 8) {
                return output;
            }
        }
    }
}

/// What `which` prints.
pub(crate) fn locations(programs: &[String]) -> Stream {
    let found =
        programs.iter().filter(|name| !name.starts_with('-')).map(|name| join("/usr/bin", name) + "\n");
    Stream::of(found.collect::<String>())
}

/// What `grep` leaves of a listing of files, if its pattern is as plain as a few globs.
pub(super) fn matching_names(arguments: &Arguments<'_>, listing: &Stream) -> Option<Stream> {
    let [pattern] = arguments.operands() else { return None };
    let folder = listing.text().strip_suffix('\n')?.strip_suffix(hole::STAR)?;
    let is_switched = ["-v", "--invert-match", "-e", "-f"].iter().any(|option| arguments.has(option));
    if is_switched || folder.contains('\n') {
        return None;
    }
    let mut names = String::new();
    for glob in regex::globs(&regex::with_bare_operators(pattern.text))? {
        let plain = glob.trim_matches(hole::STAR);
        let is_plain = plain
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c) || [hole::STAR, hole::ONE].contains(&c));
        // Any other word may stand anywhere in a path, and so pick a whole folder.
        let picks_files = !glob.ends_with(hole::STAR) || plain.starts_with('.') || marks_leftovers(plain);
        if !is_plain || !picks_files || !plain.contains(char::is_alphanumeric) {
            return None;
        }
        names.extend([folder, &glob, "\n"]);
        // A glob's `*` does not match the dot of a hidden name.
        if let Some(rest) = glob.strip_prefix(hole::STAR) {
            names.extend([folder, rest, "\n"]);
        }
    }
    Some(Stream::of(names))
}

/// What is not known may hold folders too.
pub(super) fn dirname(path: &str) -> &str {
    if path.contains(hole::is_open) && !path.contains('/') { path } else { parent(path) }
}

fn echo(args: &[String]) -> String {
    let is_option = |arg: &&String| {
        arg.strip_prefix('-')
            .is_some_and(|letters| !letters.is_empty() && letters.chars().all(|c| "neE".contains(c)))
    };
    let (options, words) = args.split_at(args.iter().take_while(is_option).count());
    let has = |letter: char| options.iter().any(|option| option.contains(letter));
    let text = words.join(" ");
    (if has('e') { unescape(&text) } else { text }) + if has('n') { "" } else { "\n" }
}

/// Resolves the escapes of `printf` and `echo -e`.
pub(super) fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, escape)) = rest.split_once('\\') {
        plain.push_str(before);
        let (digits, radix, most) = match escape.strip_prefix('x') {
            Some(digits) => (digits, 16, 2),
            None => (escape, 8, if escape.starts_with('0') { 4 } else { 3 }),
        };
        let length = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let named = escape
            .chars()
            .next()
            .and_then(|c| "n\nt\tr\r\\\\".as_bytes().chunks(2).find(|pair| char::from(pair[0]) == c));
        rest = match (u8::from_str_radix(&digits[..length], radix), named) {
            // Programs that take NUL between items are read as taking lines.
            (Ok(code), _) => {
                plain.push(if code == 0 { '\n' } else { code.into() });
                &digits[length..]
            }
            (_, Some(pair)) => {
                plain.push(pair[1].into());
                &escape[1..]
            }
            _ => {
                plain.push('\\');
                escape
            }
        };
    }
    plain + rest
}
