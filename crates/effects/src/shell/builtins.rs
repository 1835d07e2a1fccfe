//! The builtins that change the shell itself, or run something in it.

use super::Stream;
use super::state::{MAX_CHOICES, POSITIONAL, Value, scalar};
use crate::analysis::{Analysis, Site};
use crate::hole;

/// Holds what `pushd` left, under a name that no script can assign.
const FOLDER_STACK: &str = "..";

impl Analysis<'_> {
    /// `None` when `name` is not such a builtin.
    pub(crate) fn builtin(&mut self, name: &str, args: &[String], input: &Stream) -> Option<Stream> {
        let options = args.iter().take_while(|arg| arg.len() > 1 && arg.starts_with('-')).count();
        let (options, operands) = args.split_at(options);
        let has = |letter: char| options.iter().any(|option| option.contains(letter));
        match name {
            "cd" | "chdir" => self.change_folder(operands.first().map(String::as_str), has('P')),
            "pushd" => {
                let stack = self.state.get(FOLDER_STACK).unwrap_or_default();
                self.set(
                    FOLDER_STACK,
                    stack.iter().cloned().chain([self.state.folder().to_owned()]).collect(),
                );
                self.change_folder(Some(operands.first().map_or("-", String::as_str)), false);
            }
            "popd" => {
                if let Some((folder, rest)) = self.state.get(FOLDER_STACK).unwrap_or_default().split_last() {
                    self.set(FOLDER_STACK, rest.into());
                    self.enter(folder);
                }
            }
            "eval" => return Some(self.shell_text(args[usize::from(options == ["--"])..].join(" "), input)),
            "source" | "." => return Some(self.source(operands, input)),
            "command" if has('v') || has('V') => return Some(crate::programs::locations(operands)),
            "command" | "builtin" | "exec" | "noglob" => {
                let argv = operands.get(usize::from(name == "exec" && has('a'))..).unwrap_or_default();
                return Some(self.run(argv.to_vec(), input));
            }
            "trap" => self
                .shell
                .traps
                .extend(operands.first().filter(|handler| operands.len() > 1 && *handler != "-").cloned()),
            "alias" => operands
                .iter()
                .filter_map(|alias| alias.split_once('='))
                .for_each(|(_, command)| self.may_run(command)),
            "hash" if has('p') => {
                self.doubt(crate::Doubt::Unresolved, "gives a program another one's name".into())
            }
            "set" if args.is_empty() => return Some(Stream::of(hole::SECRET)),
            "set" => self.set_options(args),
            "shift" => {
                let count = operands.first().map_or(Some(1), |count| count.parse().ok());
                let rest = count.map(|count| self.lookup(POSITIONAL).get(count..).unwrap_or_default().into());
                self.set(POSITIONAL, rest.unwrap_or_else(|| scalar(hole::UNKNOWN)));
            }
            "unset" if !has('f') => operands.iter().for_each(|name| self.set(name, Value::default())),
            "read" | "mapfile" | "readarray" => self.read_into(name != "read", args, input),
            "getopts" => {
                let names = args.get(1).map(String::as_str).into_iter().chain(["OPTARG", "OPTIND"]);
                names.for_each(|name| self.set(name, scalar(hole::UNKNOWN)));
            }
            "printf" if options == ["-v"] && operands.len() > 1 => {
                let text = self.printf(&operands[1..]);
                self.set(&operands[0], scalar(text));
            }
            "let" => args.iter().for_each(|expression| self.change_numbers(expression)),
            "break" | "continue" => self.shell.jumps.push(self.state.clone()),
            "return" | "exit" => {
                if let Some(call) = self.shell.calls.last_mut().filter(|_| name == "return") {
                    call.returns.push(self.state.clone());
                }
                self.state.ended = true;
            }
            ":" | "true" | "false" | "[" | "test" | "wait" | "shopt" | "umask" | "ulimit" | "hash"
            | "disown" | "unset" => {}
            _ => return None,
        }
        Some(Stream::Empty)
    }

    fn change_folder(&mut self, to: Option<&str>, physical: bool) {
        let from = self.state.folder().to_owned();
        let to = match to {
            None => self.lookup("HOME").concat(),
            Some("-") => self.lookup("OLDPWD").concat(),
            Some(folder) => folder.to_owned(),
        };
        let may_fail = !self.shell.stops_on_error && self.context.site == Site::Local && !self.is_folder(&to);
        let to = physical.then(|| self.locate(&to)).flatten().unwrap_or(to);
        self.enter(&to);
        self.state.stranded = may_fail.then(|| from.as_str().into());
        self.state.put("PWD", None);
        self.set("OLDPWD", scalar(from));
    }

    fn source(&mut self, args: &[String], input: &Stream) -> Stream {
        let Some(path) = args.first() else { return Stream::Empty };
        let code = self.load(path, input);
        let outer = [POSITIONAL, "BASH_SOURCE"].map(|name| (name, self.state.variable(name).cloned()));
        let ended = self.state.ended;
        self.set("BASH_SOURCE", scalar(path));
        if args.len() > 1 {
            self.set(POSITIONAL, args[1..].into());
        }
        let run = |this: &mut Self| this.with_code(&code, |this, text| this.shell_text(text, input));
        let output = if path.starts_with("/dev/") { run(self) } else { self.in_script(run) };
        outer.into_iter().for_each(|(name, variable)| self.state.put(name, variable));
        self.state.ended = ended;
        output
    }

    fn set_options(&mut self, args: &[String]) {
        let mut rest = args;
        while let Some((option, after)) =
            rest.split_first().filter(|(option, _)| option.starts_with(['-', '+']))
        {
            rest = after;
            if option == "--" {
                return self.set(POSITIONAL, rest.into());
            }
            let named =
                if option.ends_with('o') { rest.split_off_first().map_or("", String::as_str) } else { "" };
            if option.contains('e') || named == "errexit" {
                self.shell.stops_on_error = option.starts_with('-');
            }
            if option.contains('a') || named == "allexport" {
                self.shell.exports_all = option.starts_with('-');
            }
        }
        if !rest.is_empty() {
            self.set(POSITIONAL, rest.into());
        }
    }

    /// `read` may take any line of its input, so each line is a possible value.
    fn read_into(&mut self, all_lines: bool, args: &[String], input: &Stream) {
        let (mut names, mut array, mut input) = (Vec::new(), false, input.clone());
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            match arg.strip_prefix('-').and_then(|letters| letters.chars().last()) {
                None => names.push(arg.as_str()),
                Some('a') => array = true,
                Some('u') => (_, input) = (args.next(), self.shell.other_input.clone()),
                Some('C') => args.next().into_iter().for_each(|callback| self.may_run(callback)),
                Some('t') if all_lines => {}
                Some('d' | 'i' | 'n' | 'N' | 'p' | 't') => _ = args.next(),
                Some(_) => {}
            }
        }
        self.spend_bytes(input.len());
        let mut lines: Vec<&str> = input.text().lines().take(MAX_CHOICES + 1).collect();
        let unknown = hole::derived([input.text()]);
        if lines.is_empty() || lines.len() > MAX_CHOICES {
            lines = vec![&unknown];
        }
        if all_lines {
            return self
                .set(names.first().unwrap_or(&"MAPFILE"), lines.into_iter().map(str::to_owned).collect());
        }
        if names.is_empty() {
            names.push("REPLY");
        }
        let separators = self.separators();
        let separates = |c: char| separators.contains(c);
        for (position, name) in names.iter().enumerate() {
            let value = |line: &&str| -> Value {
                let line = line.trim_matches(|c: char| c.is_whitespace() && separates(c));
                if array {
                    return line
                        .split(separates)
                        .filter(|field| !field.is_empty())
                        .map(str::to_owned)
                        .collect();
                }
                if names.len() > 1 && line.contains(hole::is_open) {
                    return scalar(&unknown);
                }
                let rest = (0..position).fold(line, |rest, _| {
                    rest.split_once(separates).map_or("", |(_, rest)| rest.trim_start())
                });
                scalar(if position + 1 == names.len() {
                    rest
                } else {
                    rest.split(separates).next().unwrap_or_default()
                })
            };
            if self.spend(position / 8) && self.spend_bytes(input.len()) {
                self.set_choices(name, lines.iter().map(value).collect());
            }
        }
    }
}
