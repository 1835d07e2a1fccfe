//! Redirections: the files that they open, and where a command's input and output then are.

use creel_shell::{Redirect, RedirectKind, Word};

use super::Stream;
use crate::analysis::Analysis;
use crate::{Hazard, Scope};

impl Analysis<'_> {
    pub(super) fn redirected(
        &mut self,
        redirects: &[Redirect],
        input: &Stream,
        run: impl FnOnce(&mut Self, &Stream) -> Stream,
    ) -> Stream {
        if redirects.is_empty() {
            return run(self, input);
        }
        let mut input = input.clone();
        let mut files = Vec::new();
        let mut diverted = false;
        for Redirect { descriptor, kind } in redirects {
            let is_output = descriptor.is_none_or(|number| number == 1);
            let content = match kind {
                RedirectKind::HereDocument(body) => {
                    Stream::of(body.get().map(|body| self.expand_text(body)).unwrap_or_default())
                }
                RedirectKind::HereString(word) => Stream::of(self.expand_text(word) + "\n"),
                RedirectKind::DuplicateInput(word) => {
                    self.expand_text(word);
                    self.shell.other_input.clone()
                }
                RedirectKind::Read(word) | RedirectKind::ReadWrite(word) => {
                    let mut content = Stream::Empty;
                    for path in self.opened(word) {
                        content = if path == "/dev/stdin" { input.clone() } else { self.read(&path, false) };
                        if matches!(kind, RedirectKind::ReadWrite(_)) {
                            self.write(&path, Stream::unknown(), true);
                        }
                    }
                    content
                }
                RedirectKind::Write(word)
                | RedirectKind::Append(word)
                | RedirectKind::DuplicateOutput(word) => {
                    let is_descriptor = |path: &String| {
                        matches!(kind, RedirectKind::DuplicateOutput(_))
                            && path.bytes().all(|b| b.is_ascii_digit() || b == b'-')
                    };
                    let append = matches!(kind, RedirectKind::Append(_));
                    // Joined now, since the command may change folder before its output is known.
                    let paths =
                        self.opened(word).into_iter().filter(|path| !path.is_empty() && !is_descriptor(path));
                    files.extend(
                        paths.map(|path| (crate::paths::join(self.state.folder(), &path), append, is_output)),
                    );
                    diverted |= is_output;
                    continue;
                }
            };
            if descriptor.is_none_or(|number| number == 0) {
                input = content;
            } else {
                self.shell.other_input = content;
            }
        }
        let output = run(self, &input);
        for (path, append, is_output) in files {
            self.write(&path, if is_output { output.clone() } else { Stream::unknown() }, append);
        }
        if diverted
            && redirects.iter().any(|redirect| {
                matches!(redirect.kind, RedirectKind::DuplicateOutput(_))
                    && redirect.descriptor.is_none_or(|number| number == 1)
            })
        {
            self.expose(&output);
        }
        if diverted { Stream::Empty } else { output }
    }

    /// The files that a redirection names. Bash turns `/dev/tcp/HOST/PORT` into a connection.
    fn opened(&mut self, word: &Word) -> Vec<String> {
        let mut paths = self.expand_words(std::slice::from_ref(word));
        paths.retain(|path| {
            let Some(address) = path.strip_prefix("/dev/tcp/").or_else(|| path.strip_prefix("/dev/udp/"))
            else {
                return true;
            };
            // Without a command, or with `echo`, this is how scripts test whether a port is open.
            let source = self.context.source.trim_start();
            let probe =
                ["<", ">", ":", "echo", "true", "printf"].iter().any(|start| source.starts_with(start));
            if self.reach(address).is_some_and(|host| host.scope != Scope::Loopback) && !probe {
                self.hazard(Hazard::OpenAccess, "joins a command to a raw connection to another machine");
            }
            false
        });
        paths
    }
}
