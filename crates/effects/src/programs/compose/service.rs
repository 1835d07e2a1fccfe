//! What a compose file asks for. A service is judged as the `docker run` that it stands for.

use serde_json::Value;

use super::{Project, variables};
use crate::analysis::Analysis;
use crate::paths::{join, parent};
use crate::shell::Stream;
use crate::{Access, Doubt, Hazard, hole};

/// A service's keys, each with the option of `docker run` that means the same.
const OPTIONS: [(&str, &str); 10] = [
    ("privileged", "--privileged"),
    ("use_api_socket", "--use-api-socket"),
    ("pid", "--pid"),
    ("ipc", "--ipc"),
    ("cgroup", "--cgroupns"),
    ("userns_mode", "--userns"),
    ("cap_add", "--cap-add"),
    ("security_opt", "--security-opt"),
    ("devices", "--device"),
    ("device_cgroup_rules", "--device-cgroup-rule"),
];

impl Analysis<'_> {
    pub(super) fn compose_document(
        &mut self,
        project: &mut Project<'_>,
        document: &Value,
        path: &str,
        folder: &str,
        only: Option<&str>,
    ) {
        let services = document["services"].as_object().into_iter().flatten();
        for (_, service) in services.filter(|(name, _)| only.is_none_or(|only| only == *name)) {
            for file in self.texts(project, &service["env_file"], "path") {
                self.share_from(folder, &file, true);
            }
            if project.starts && self.spend(1) {
                self.service_options(project, service);
                self.service_paths(project, service, folder);
            }
            let extends = &service["extends"];
            for base in self.texts(project, extends, "service") {
                match self
                    .texts(project, &extends["file"], "")
                    .first()
                    .map(|file| self.path_from(folder, file))
                {
                    Some(file) => self.compose_file(project, &file, parent(&file), Some(&base)),
                    None if only.is_some() => self.compose_file(project, path, folder, Some(&base)),
                    None => {}
                }
            }
        }
        if only.is_none() {
            self.included_files(project, document, folder);
            self.top_level_paths(project, document, folder);
        }
    }

    fn included_files(&mut self, project: &mut Project<'_>, document: &Value, folder: &str) {
        for include in items(&document["include"]) {
            let paths = |key: &Value| -> Vec<String> {
                self.texts(project, key, "").iter().map(|path| self.path_from(folder, path)).collect()
            };
            let files = paths(include.get("path").unwrap_or(include));
            let (chosen, dotenvs) = (paths(&include["project_directory"]), paths(&include["env_file"]));
            let own = chosen
                .first()
                .map(String::as_str)
                .or(files.first().map(|file| parent(file)))
                .unwrap_or(folder);
            self.note_dotenv(project, &join(own, ".env"));
            for dotenv in &dotenvs {
                self.share(dotenv, true);
                self.note_dotenv(project, dotenv);
            }
            files.iter().for_each(|file| self.compose_file(project, file, own, None));
        }
    }

    fn top_level_paths(&mut self, project: &Project<'_>, document: &Value, folder: &str) {
        let entries = |key: &str| document[key].as_object().into_iter().flat_map(|entries| entries.values());
        for entry in entries("secrets").chain(entries("configs")).filter(|_| project.starts) {
            for file in self.texts(project, &entry["file"], "") {
                self.share_from(folder, &file, true);
            }
        }
        for options in entries("volumes").filter(|_| project.starts).map(|volume| &volume["driver_opts"]) {
            let modes = self.texts(project, &options["o"], "").concat();
            let has = |wanted: &str| modes.split(',').any(|mode| mode == wanted);
            for device in self.texts(project, &options["device"], "") {
                match has("bind") || has("rbind") {
                    true => self.share_from(folder, &device, has("ro")),
                    false => self.back_volume(&device, has("ro")),
                }
            }
        }
    }

    fn service_options(&mut self, project: &Project<'_>, service: &Value) {
        let hooks = items(&service["post_start"]).iter().chain(items(&service["pre_stop"]));
        for part in [service, &service["build"]].into_iter().chain(hooks) {
            let mut args = vec!["run".to_owned()];
            for (key, option) in OPTIONS {
                let values = self.texts(project, &part[key], "source").into_iter();
                args.extend(
                    values.filter(|value| !value.is_empty()).map(|value| format!("{option}={value}")),
                );
            }
            if self.texts(project, &part["entitlements"], "").iter().any(|right| right == "security.insecure")
            {
                args.push("--privileged".into());
            }
            if args.iter().any(|arg| !hole::is_known(arg)) {
                self.doubt(
                    Doubt::Unresolved,
                    "gives a container rights that are not known until it runs".into(),
                );
            }
            if args.len() > 1 {
                self.program("docker", &args, &Stream::Empty);
            }
        }
        if ["provider", "x-podman.podman_args", "podman_args"].iter().any(|key| service.get(key).is_some()) {
            self.hazard(Hazard::Privilege, "gives a container engine programs or settings of its own");
        }
    }

    fn service_paths(&mut self, project: &Project<'_>, service: &Value, folder: &str) {
        for volume in items(&service["volumes"]) {
            let text = |key: &str| self.texts(project, &volume[key], "").concat();
            if volume.is_string() {
                let mount = self.texts(project, volume, "").concat();
                self.mount(&if mount.starts_with('.') { join(folder, &mount) } else { mount });
            } else if text("type") == "bind" || text("source").starts_with(['/', '.', '~']) {
                self.share_from(folder, &text("source"), text("read_only") == "true");
            }
        }
        let build = &service["build"];
        let context = self.texts(project, build, "context").pop().unwrap_or(".".into());
        let mut sources: Vec<String> = self
            .texts(project, &build["dockerfile"], "")
            .iter()
            .map(|file| self.path_from(&context, file))
            .collect();
        let named = &build["additional_contexts"];
        for other in named.as_object().into_iter().flat_map(|named| named.values()).chain(items(named)) {
            let texts = self.texts(project, other, "").into_iter();
            sources.extend(
                texts.map(|text| text.split_once('=').map_or(text.as_str(), |(_, path)| path).to_owned()),
            );
        }
        sources.extend((!build.is_null()).then_some(context));
        sources.extend(self.texts(project, &service["label_file"], ""));
        sources.extend(self.texts(project, &service["develop"]["watch"], "path"));
        for source in sources.iter().filter(|source| !source.contains("://")) {
            self.share_from(folder, source, true);
        }
        for cache in self.texts(project, &build["cache_to"], "") {
            if let Some(destination) = cache.split(',').find_map(|pair| pair.strip_prefix("dest=")) {
                self.touch(Access::Write, destination, true);
            }
        }
    }

    /// The one value or the list of values, with variables filled in. Of one in long syntax, its `key`.
    fn texts(&self, project: &Project<'_>, value: &Value, key: &str) -> Vec<String> {
        let text = |item: &Value| match item.get(key).unwrap_or(item) {
            Value::String(text) => {
                Some(variables::interpolate(text, &|name| self.compose_variable(project, name)))
            }
            scalar @ (Value::Bool(_) | Value::Number(_)) => Some(scalar.to_string()),
            _ => None,
        };
        items(value).iter().filter_map(text).collect()
    }

    fn path_from(&self, folder: &str, path: &str) -> String {
        join(folder, &self.with_home(path))
    }

    fn share_from(&mut self, folder: &str, path: &str, read_only: bool) {
        self.share(&self.path_from(folder, path), read_only);
    }
}

fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}
