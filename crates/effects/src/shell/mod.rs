//! Walks a shell script as bash would run it, with holes for what only running it would tell.
//!
//! Both sides of every branch are walked and their states joined, so the effects found are those
//! of every way that the script could go.

mod braces;
mod builtins;
mod control;
mod expand;
mod parameter;
mod redirect;
mod script;
mod simple;
mod state;
mod stream;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use creel_shell::Command;
pub(crate) use script::SHELLS;
pub(crate) use state::State;
pub(crate) use stream::Stream;

/// What the walk remembers besides variables.
#[derive(Default)]
pub(crate) struct Shell {
    /// Input arrives a line at a time, so text that does not parse may only be unfinished.
    pub(crate) interactive: bool,
    /// Every body that a name was given, on any branch.
    functions: HashMap<String, Vec<Function>>,
    calls: Vec<FunctionCall>,
    /// Handlers that run when the current shell ends.
    traps: Vec<String>,
    /// The states in which `break` or `continue` left the current pass of a loop.
    jumps: Vec<State>,
    /// `set -e`: a failed command ends the script.
    stops_on_error: bool,
    /// `set -a`: every assignment is exported.
    exports_all: bool,
    /// The standard input of the command whose words are being expanded.
    input: Stream,
    /// What was last opened for reading on a descriptor other than 0.
    other_input: Stream,
    /// How many pipelines and background jobs enclose this point.
    forks: usize,
    /// How many of those are background jobs.
    pub(crate) jobs: usize,
}

#[derive(Clone)]
struct Function {
    body: Rc<Command>,
    text: Arc<str>,
}

struct FunctionCall {
    name: String,
    forks: usize,
    /// What `local` hid, to be put back on return.
    hidden: Vec<(String, Option<state::Variable>)>,
    /// The states in which `return` left the function.
    returns: Vec<State>,
}
