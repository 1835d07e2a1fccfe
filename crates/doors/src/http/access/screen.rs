//! What every request passes before any route sees it, and what every response carries.

use std::net::{IpAddr, SocketAddr};

use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use creel_store::team::LOGIN_LIFE;

use super::caller::text;

use crate::http::Failure;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, a browser would post our own forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// Where the browser takes itself to be. It is an extension of every request.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    port: u16,
    /// Otherwise it is at `public-url`.
    pub(crate) is_direct: bool,
    is_https: bool,
}

impl Site {
    /// Two daemons on one host must not overwrite each other's.
    pub(super) fn cookie_name(&self) -> String {
        format!("creel-{}", self.port)
    }

    /// A `Set-Cookie` value. `None` takes the cookie away.
    pub(crate) fn cookie(&self, value: Option<&str>) -> String {
        let (name, age) = (self.cookie_name(), value.map_or(0, |_| LOGIN_LIFE.as_secs()));
        let secure = if self.is_https { "; Secure" } else { "" };
        // `Strict` would show the login page to whoever follows a notification's link.
        format!("{name}={}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}", value.unwrap_or_default())
    }
}

pub(crate) async fn screen(
    mut request: Request,
    next: Next,
    address: SocketAddr,
    public: Option<String>,
) -> Response {
    let mut response = match site(request.headers(), address, public.as_deref()) {
        Ok(site) => {
            request.extensions_mut().insert(site);
            next.run(request).await
        }
        Err(failure) => failure.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// A stranger's name that resolves to this machine fails the first check, and a stranger's page the second.
fn site(headers: &HeaderMap, address: SocketAddr, public: Option<&str>) -> Result<Site, Failure> {
    let refuse = |what: &str| {
        let fix = "behind a proxy or a tunnel, set `public-url` in creel.toml, or for a hub `--url`";
        Err(Failure::new(StatusCode::FORBIDDEN, format!("the request's {what} is not this daemon's; {fix}")))
    };
    let (host, origin) = (text(headers, HOST.as_str()).to_lowercase(), text(headers, ORIGIN.as_str()));
    let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'));
    let Some(name) = authority.as_ref().map(Authority::host) else { return refuse("Host") };
    // The port is free, since a tunnel may end on another.
    let ip = name.trim_matches(['[', ']']).parse::<IpAddr>();
    let is_direct = name == "localhost" || ip.is_ok_and(|ip| ip.is_loopback() || !address.ip().is_loopback());
    let is_public =
        public.and_then(|url| url.parse::<Uri>().ok()).is_some_and(|url| url.host() == Some(name));
    if !is_direct && !is_public {
        return refuse("Host");
    }
    let is_from_public = public == Some(origin);
    let is_own = is_from_public || is_direct && origin.strip_prefix("http://") == Some(&host);
    if headers.contains_key(ORIGIN) && !is_own {
        return refuse("Origin");
    }
    let is_https = (is_from_public || !is_direct) && public.is_some_and(|url| url.starts_with("https:"));
    Ok(Site { port: address.port(), is_direct, is_https })
}
