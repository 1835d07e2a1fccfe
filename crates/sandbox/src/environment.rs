//! The variables that a confined command sees.

use std::ffi::OsStr;
use std::path::Path;

use creel_policy::confine::Confinement;

use crate::Environment;

/// Set in every sandbox.
pub const IN_SANDBOX: &str = "CREEL_SANDBOX";
const LOOPBACK: &str = "localhost,127.0.0.1,::1";

/// `proxy` is the port of the sandbox's proxy.
pub(crate) fn confined(
    mut environment: Environment,
    confinement: &Confinement,
    proxy: Option<u16>,
) -> Environment {
    environment.retain(|name, _| !confinement.withheld.iter().any(|withheld| name == withheld.as_str()));
    let mut set = |name: &str, value: &str| environment.insert(name.into(), value.into());
    set(IN_SANDBOX, "1");
    for (name, value) in &confinement.variables {
        set(name, value);
    }
    if let Some(port) = proxy {
        let (http, socks) = (format!("http://127.0.0.1:{port}"), format!("socks5h://127.0.0.1:{port}"));
        for (name, value) in
            [("HTTP_PROXY", &*http), ("HTTPS_PROXY", &http), ("ALL_PROXY", &socks), ("NO_PROXY", LOOPBACK)]
        {
            set(name, value);
            set(&name.to_ascii_lowercase(), value);
        }
        // Node's own `fetch` heeds the variables above only with this.
        set("NODE_USE_ENV_PROXY", "1");
    }
    environment
}

/// Where the installer in `folder` puts what it installs. Home itself is never that.
pub(crate) fn install_prefix(folder: &Path, environment: &Environment) -> Option<String> {
    let prefix = match folder.parent().filter(|_| folder.ends_with("bin") || folder.ends_with("shims"))? {
        system if system == Path::new("/") || system == Path::new("/usr") => Path::new("/usr/local"),
        prefix => prefix,
    };
    let home = environment.get(OsStr::new("HOME")).and_then(|home| Path::new(home).canonicalize().ok());
    prefix.to_str().filter(|_| Some(prefix) != home.as_deref()).map(str::to_owned)
}
