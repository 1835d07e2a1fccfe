//! What a container engine takes from this machine. Its daemon is outside every sandbox.

use super::Arguments;
use crate::analysis::{Analysis, Site};
use crate::hole::{self, fits};
use crate::paths::{join, normalise};
use crate::shell::Stream;
use crate::words::lists;
use crate::{Access, Doubt, Hazard, Zone};

const ENGINES: [&str; 4] = ["docker", "podman", "nerdctl", "finch"];
/// With one of these, the engine runs programs or takes options that Creel does not see.
const STEERING_OPTIONS: [&str; 7] = [
    "--config",
    "--conmon",
    "--hooks-dir",
    "--module",
    "--podman-path",
    "--podman-args",
    "--podman-run-args",
];
/// The subcommands of `buildx` whose operands are builders or images, and not folders.
const BUILDER_VERBS: &str = "create du history imagetools inspect ls prune rm stop use";
/// A socket takes connections even through a read-only mount, and a container's root reads what only root may.
const PRIVILEGED_PATHS: [&str; 15] = [
    "*.sock",
    "/etc",
    "/proc",
    "/run",
    "/var",
    "/var/lib",
    "/var/lib/docker",
    "*/run/containerd*",
    "*/run/dbus*",
    "*/run/docker*",
    "*/run/podman*",
    "*/run/systemd",
    "*/run/systemd/private",
    "*/run/user*",
    "/tmp/.X11-unix*",
];
/// Graphics, sound, virtual machines, tunnels and serial ports. The last is a name such as `nvidia.com/gpu=all`.
const HARMLESS_DEVICES: [&str; 14] = [
    "/dev/dri*",
    "/dev/nvidia*",
    "/dev/kfd",
    "/dev/dxg",
    "/dev/accel*",
    "/dev/snd*",
    "/dev/video*",
    "/dev/kvm",
    "/dev/fuse",
    "/dev/net/tun",
    "/dev/ttyUSB*",
    "/dev/ttyACM*",
    "/dev/serial/*",
    "*.com/*=*",
];

impl Analysis<'_> {
    /// The effects of an engine that its description cannot state.
    pub(super) fn container_engine(&mut self, name: &str, arguments: &Arguments<'_>, input: &Stream) {
        if !ENGINES.iter().any(|engine| fits(engine, name)) || arguments.has("--help") {
            return;
        }
        arguments.values("--device").for_each(|device| self.give_device(device));
        if self.context.site != Site::Local {
            return;
        }
        if STEERING_OPTIONS.iter().any(|option| arguments.has(option))
            || arguments.values("--runtime").any(|runtime| runtime.contains('/'))
        {
            self.hazard(Hazard::Privilege, "gives a container engine programs or settings of its own");
        }
        let values = |names: [&'static str; 2]| names.into_iter().flat_map(|name| arguments.values(name));
        match arguments.words.first().map_or("", |word| word.text) {
            "compose" => self.compose(arguments, input),
            "run" | "create" | "exec" | "container" => {
                values(["--env-file", "--label-file"]).for_each(|file| self.share(file, true));
            }
            "volume" => {
                values(["-o", "--opt"]).filter_map(|option| option.strip_prefix("device=")).for_each(
                    |device| {
                        self.back_volume(device, false);
                    },
                );
            }
            command @ ("build" | "buildx" | "builder") => {
                let contexts =
                    arguments.values("--build-context").filter_map(|pair| Some(pair.split_once('=')?.1));
                let secrets =
                    arguments.values("--secret").filter_map(|secret| field(secret, &["src", "source"]));
                let verb = arguments.operands().first().filter(|_| command != "build");
                let takes_names = verb.is_some_and(|verb| lists(BUILDER_VERBS, verb.text));
                let operands =
                    arguments.operands().iter().filter(|_| !takes_names).map(|operand| operand.text);
                let sources = operands.chain(contexts).chain(secrets).chain(values(["-f", "--file"]));
                sources.filter(|source| !source.contains("://")).for_each(|source| self.share(source, true));
                values(["--volume", "-v"]).for_each(|mount| _ = self.mount(mount));
                for output in values(["-o", "--output"])
                    .chain(arguments.values("--cache-to").filter(|to| to.contains('=')))
                {
                    if let Some(folder) =
                        field(output, &["dest"]).or((!output.contains('=')).then_some(output))
                    {
                        self.touch(Access::Write, folder, true);
                    }
                }
            }
            _ => {}
        }
    }

    /// Takes the value of `--volume` or `--mount`. Gives the outer and the inner path, if a path is mounted.
    pub(super) fn mount(&mut self, mount: &str) -> Option<(String, String)> {
        let (outer, inner, read_only) = match field(mount, &["target", "destination", "dst", "dest"]) {
            Some(inner) => {
                let device = mount.split(',').find_map(|pair| pair.split_once("volume-opt=device="));
                let switch = mount.rsplit(',').find(|pair| fits("ro*", pair) || fits("readonly*", pair));
                let read_only =
                    switch.is_some_and(|on| matches!(on, "ro" | "readonly" | "ro=true" | "readonly=true"));
                (device.map(|(_, path)| path).or(field(mount, &["source", "src"]))?, inner, read_only)
            }
            None => {
                let mut parts = mount.split(':');
                let outer = parts.next()?;
                // What is not known may hold the colon too.
                let inner = parts.next().or(outer.starts_with(hole::is_open).then_some(outer))?;
                (outer, inner, parts.flat_map(|modes| modes.split(',')).any(|mode| mode == "ro"))
            }
        };
        let outer = self.with_home(outer).into_owned();
        let is_bind = field(mount, &["type"]) == Some("bind");
        if !is_bind && !outer.starts_with(['/', '.']) && !outer.starts_with(hole::is_open) {
            return None;
        }
        self.share(&outer, read_only);
        Some((join(self.state.folder(), &outer), normalise(&join("/", inner))))
    }

    /// Gives a container a path of this machine, with all below it.
    pub(super) fn share(&mut self, path: &str, read_only: bool) {
        let path = self.with_home(path).into_owned();
        let Some(target) = self.target(Access::Read, &path, true) else { return };
        let names = [Some(&target.path), target.alias.as_ref()];
        if names.into_iter().flatten().any(|name| PRIVILEGED_PATHS.iter().any(|known| fits(known, name))) {
            self.hazard(Hazard::Privilege, "gives a container this machine's sockets or system files");
        }
        if target.zone == Zone::Unresolved {
            self.doubt(Doubt::Unresolved, "gives a container a path that is not known until it runs".into());
        }
        // A project's containers load its `.env` and its keys, as its other programs do.
        let is_own = target.zone == Zone::Workspace && !self.workspaces.contains(&self.setting.places.home);
        self.emit_file(if is_own { Access::Load } else { Access::Read }, target);
        if !read_only {
            self.touch(Access::Write, &path, true);
        }
    }

    /// A volume's `device` is a path of this machine, unless it is `tmpfs` or a server's share.
    pub(super) fn back_volume(&mut self, device: &str, read_only: bool) {
        if device != "tmpfs" && !device.starts_with(':') && !fits("//*.*/*", device) {
            self.share(device, read_only);
        }
    }

    fn give_device(&mut self, device: &str) {
        let outer = device.split(':').next().unwrap_or(device);
        if outer.contains("..") || !HARMLESS_DEVICES.iter().any(|harmless| fits(harmless, outer)) {
            self.hazard(Hazard::Privilege, "gives a container a device of this machine");
        }
    }
}

/// The value of one of `keys` in a list such as `type=bind,src=.`. The last one counts.
fn field<'a>(list: &'a str, keys: &[&str]) -> Option<&'a str> {
    let mut pairs = list.rsplit(',').filter_map(|pair| pair.trim_matches('"').split_once('='));
    pairs.find(|(key, _)| keys.iter().any(|wanted| wanted.eq_ignore_ascii_case(key))).map(|(_, value)| value)
}
