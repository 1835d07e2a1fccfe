//! One call's analysis: its setting, its budget and the effects found so far.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use crate::inline::Language;
use crate::paths::{Overlay, join, normalise};
use crate::shell::{Shell, State, Stream};
use crate::{Access, Action, Catalog, Doubt, Effect, Facts, Hazard, Host, Launch, Places, Step, hole};

/// Where a call is made.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub places: &'a Places,
    pub workspace: &'a str,
    /// The folder in which the session works. It counts as a workspace too.
    pub folder: &'a str,
    pub catalog: &'a Catalog,
    pub facts: &'a dyn Facts,
}

/// All that `steps` may do, in the order in which it would happen.
pub fn analyse(steps: &[Step], setting: Setting<'_>) -> Vec<Effect> {
    let mut analysis = Analysis::new(setting);
    for step in steps {
        analysis.step(step);
    }
    analysis.effects
}

/// Commands, wrappers and scripts inside one another. Real calls stay under twenty.
pub(crate) const MAX_NESTING: usize = 100;

pub(crate) struct Analysis<'a> {
    pub(crate) setting: Setting<'a>,
    /// The working folder and the workspace, with their links followed.
    pub(crate) workspaces: [String; 2],
    pub(crate) context: Context,
    pub(crate) state: State,
    pub(crate) shell: Shell,
    pub(crate) overlay: Overlay,
    /// Some program has given a meaning to its standard input.
    pub(crate) input_claimed: bool,
    /// Secrets that were printed into a substitution or a pipe, and count only if they come out again.
    captured_secrets: Vec<Effect>,
    budget: Budget,
    script_budget: Budget,
    pub(crate) effects: Vec<Effect>,
}

/// What holds for the piece of the call being read, and ends with it.
#[derive(Clone, Default)]
pub(crate) struct Context {
    /// The shell text being walked, and the command in it.
    pub(crate) text: Arc<str>,
    pub(crate) source: Arc<str>,
    pub(crate) cause: Option<usize>,
    pub(crate) script: Option<usize>,
    pub(crate) site: Site,
    /// Only what is certain counts. Scripts and inline code are read this way: the call does not
    /// state all that they do, so a doubt about them is no reason to stop it.
    pub(crate) lenient: bool,
    /// The text goes into the environment and not to the model.
    pub(crate) loading: bool,
    /// What is printed goes to a substitution or a pipe, and not yet to the model.
    pub(crate) captured: bool,
    pub(crate) depth: usize,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Site {
    #[default]
    Local,
    /// Another machine, or a container that lives on.
    Remote,
    /// A new container, with the outer and inner path of each mount.
    Container(Rc<[(String, String)]>),
}

/// Work left. It grows with the call's text, so time and memory stay linear in it.
#[derive(Clone, Copy)]
struct Budget {
    steps: usize,
    spent: bool,
}

impl Budget {
    /// Enough for a few thousand commands after loops are unrolled.
    const BASE_STEPS: usize = 40_000;
    const MAX_STEPS: usize = 2_000_000;
    const BYTES_PER_STEP: usize = 128;
    const NEW: Self = Self { steps: Self::BASE_STEPS, spent: false };
}

impl<'a> Analysis<'a> {
    pub(crate) fn new(setting: Setting<'a>) -> Self {
        let mut analysis = Self {
            setting,
            workspaces: Default::default(),
            context: Context::default(),
            state: State::new(normalise(setting.folder)),
            shell: Shell::default(),
            overlay: Overlay::default(),
            input_claimed: false,
            captured_secrets: Vec::new(),
            budget: Budget::NEW,
            script_budget: Budget::NEW,
            effects: Vec::new(),
        };
        let folder = analysis.resolve(setting.folder, true);
        let workspace = if setting.workspace == setting.folder {
            folder.clone()
        } else {
            analysis.resolve(setting.workspace, true)
        };
        analysis.workspaces = [folder, workspace];
        analysis
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Shell(launch) => self.launch(launch, &Stream::Empty),
            Step::Foreign(launch) => self.scoped(|this| {
                this.context.lenient = true;
                this.launch(launch, &Stream::Empty);
            }),
            Step::Typed { receiver, earlier, text } => self.typed(receiver, earlier, text),
            Step::JavaScript(code) => _ = self.inline(Language::JavaScript, code, &[], &Stream::Empty),
            Step::Sql(code) => _ = self.inline(Language::Sql, code, &[], &Stream::Empty),
            Step::File { access, path, tree, remote } => {
                let path = self.with_home(&hole::literal(path)).into_owned();
                self.scoped(|this| {
                    this.context.site = if *remote { Site::Remote } else { Site::Local };
                    // Tools differ on whether `..` leaves a link or its target, so both are judged.
                    let spelled = join(this.state.folder(), &path);
                    let plain = this.touch(*access, &normalise(&spelled), *tree);
                    if path.contains("..")
                        && let Some(real) = this.target(*access, &spelled, *tree)
                        && plain.is_none_or(|plain| plain.path != real.path)
                    {
                        this.emit_file(*access, real);
                    }
                });
            }
            Step::Fetch(url) => self.open_url(url, Action::Fetch),
            Step::Reach(url) => self.open_url(url, Action::Reach),
            Step::Send(recipient) => self.emit(Action::Send(recipient.clone())),
            Step::Hazard(hazard, what) => self.hazard(*hazard, *what),
            Step::Unknown(doubt, what) => self.doubt(*doubt, what.clone()),
        }
    }

    pub(crate) fn launch(&mut self, launch: &Launch, input: &Stream) {
        let size = launch.command.len() + input.len();
        self.budget.steps = (self.budget.steps + size).min(Budget::MAX_STEPS);
        self.subshell(|this| {
            if launch.remote {
                this.enter_site(Site::Remote);
            }
            if let Some(folder) = &launch.folder {
                let folder = this.with_home(folder).into_owned();
                this.enter(&folder);
                if let Some(real) = this.locate(".") {
                    this.enter(&real);
                }
            }
            for (name, value) in &launch.env {
                this.export(name, value.clone());
            }
            let output = this.shell_text(launch.command.clone(), input);
            this.expose(&output);
            output
        });
    }

    /// The text reaches the model or a file.
    pub(crate) fn expose(&mut self, text: &Stream) {
        if !self.captured_secrets.is_empty() && text.text().contains(hole::SECRET) {
            self.effects.append(&mut self.captured_secrets);
        }
    }

    fn open_url(&mut self, url: &str, action: fn(Host) -> Action) {
        let url = hole::literal(url);
        let parsed = url::Url::parse(&url).ok();
        match parsed.as_ref().map(|parsed| (parsed.scheme(), parsed)) {
            Some(("file", parsed)) => {
                self.emit(action(Host {
                    name: "this machine's files".into(),
                    scope: crate::Scope::Loopback,
                }));
                if let Ok(path) = parsed.to_file_path() {
                    self.touch(Access::Read, &path.to_string_lossy(), false);
                }
            }
            Some(("about" | "data" | "blob", _)) => {}
            _ => match Host::of(
                parsed.as_ref().filter(|parsed| parsed.has_host()).map_or(&url, |parsed| parsed.as_str()),
            ) {
                Some(host) => self.emit(action(host)),
                None => self.doubt(Doubt::Malformed, "names a URL that has no valid host".into()),
            },
        }
    }

    pub(crate) fn with_home<'p>(&self, path: &'p str) -> Cow<'p, str> {
        match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                [&self.setting.places.home, rest].concat().into()
            }
            _ => path.into(),
        }
    }

    pub(crate) fn emit(&mut self, action: Action) {
        let Context { source, cause, script, .. } = &self.context;
        self.effects.push(Effect { action, source: source.clone(), cause: *cause, script: *script });
    }

    /// Emits a run, which then is the cause of what follows in this scope.
    pub(crate) fn emit_cause(&mut self, action: Action) {
        self.emit(action);
        self.context.cause = Some(self.effects.len() - 1);
    }

    pub(crate) fn hazard(&mut self, hazard: Hazard, what: impl Into<Cow<'static, str>>) {
        let of_the_machine =
            matches!(hazard, Hazard::Privilege | Hazard::Persistence | Hazard::ChangeSystem | Hazard::Tamper);
        let hazard = match self.context.site {
            Site::Container(_) if of_the_machine || hazard == Hazard::NetworkCode => return,
            Site::Remote if hazard == Hazard::Tamper => Hazard::ChangeSystem,
            _ => hazard,
        };
        self.emit(Action::Hazard(hazard, what.into()));
        if hazard == Hazard::RevealSecret && self.context.captured {
            self.captured_secrets.extend(self.effects.pop());
        }
    }

    pub(crate) fn doubt(&mut self, doubt: Doubt, what: String) {
        if !self.context.lenient {
            self.emit(Action::Unknown(doubt, what));
        }
    }

    /// Runs `read` one level deeper, and puts the context back afterwards.
    pub(crate) fn scoped<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if !self.spend(1) {
            return T::default();
        }
        if self.context.depth >= MAX_NESTING {
            self.doubt(Doubt::Limit, format!("nests commands more than {MAX_NESTING} deep"));
            return T::default();
        }
        let outer = self.context.clone();
        self.context.depth += 1;
        let result = read(self);
        self.context = outer;
        result
    }

    /// Reads a script file. Scripts share a budget apart, so a long one cannot use up the call's.
    pub(crate) fn in_script<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|this| {
            this.context.lenient = true;
            if this.context.script.is_some() {
                return read(this);
            }
            this.context.script = this.context.cause;
            std::mem::swap(&mut this.budget, &mut this.script_budget);
            let result = read(this);
            std::mem::swap(&mut this.budget, &mut this.script_budget);
            result
        })
    }

    /// Whether the work may go on.
    pub(crate) fn spend(&mut self, steps: usize) -> bool {
        match self.budget.steps.checked_sub(steps) {
            Some(left) if !self.budget.spent => self.budget.steps = left,
            _ if self.budget.spent => {}
            _ => {
                self.budget.spent = true;
                // The rest of the call goes unread, so this counts even where doubts do not.
                if self.context.script.is_none() {
                    let limit = format!("{} steps and one more for each byte", Budget::BASE_STEPS);
                    self.emit(Action::Unknown(
                        Doubt::Limit,
                        format!("takes more to analyse than the limit of {limit}"),
                    ));
                }
            }
        }
        !self.budget.spent
    }

    pub(crate) fn steps_left(&self) -> usize {
        if self.budget.spent { 0 } else { self.budget.steps }
    }

    pub(crate) fn spend_bytes(&mut self, bytes: usize) -> bool {
        self.spend(bytes / Budget::BYTES_PER_STEP)
    }
}
