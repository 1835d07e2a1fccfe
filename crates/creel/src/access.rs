//! `creel console` and `creel token`

use std::process::{self, Command, Stdio};
use std::{env, io};

use anyhow::{Result, ensure};
use creel_doors::dispatch::Order;
use creel_doors::http::{Role, Token};
use creel_doors::socket::{Client, LoginLinks, Request};
use creel_guard::Home;
use serde_json::json;

use crate::args::TokenCommand;
use crate::terminal::{local_time, say, warn, write_json};
use crate::{control, daemon};

pub(crate) fn console(home: &Home, opens: bool, json: bool) -> Result<()> {
    let LoginLinks { local, public, for_browser } =
        control::start(home)?.ask(&Request::LogIn { by: control::user_name() })?;
    if json {
        return Ok(write_json(&mut io::stdout(), &json!({ "url": local, "public_url": public }))?);
    }
    say!("{local}");
    public.inspect(|link| warn(&format!("from another machine, use {link}")));
    let is_opening = opens && open_browser(&for_browser);
    let what = if is_opening { "opening your browser" } else { "open that link in a browser" };
    warn(&format!("{what}; the link logs you in once, within five minutes"));
    Ok(())
}

/// Without a desktop, `xdg-open` would spend the link on a text browser.
fn open_browser(link: &str) -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let (opener, has_desktop) = match cfg!(target_os = "macos") {
        true => ("open", !is_set("SSH_CONNECTION")),
        false => ("xdg-open", is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")),
    };
    let mut command = Command::new(opener);
    command.arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    has_desktop && command.spawn().is_ok()
}

pub(crate) fn token(home: &Home, command: TokenCommand, json: bool) -> Result<()> {
    let by = control::user_name();
    match command {
        TokenCommand::Create { role, host, name } => {
            ensure!(
                host.is_none() || role == Role::Helper,
                "`--host` is only for `--role helper`; leave it out"
            );
            let request = match host {
                Some(host) => Request::Dispatch(Order::Token { host, name, by }),
                None => Request::CreateToken { role, name, by },
            };
            let (token, secret) = create(home, request)?;
            if json {
                let mut shown = json!(token);
                shown["token"] = secret.into();
                return Ok(write_json(&mut io::stdout(), &shown)?);
            }
            say!("{secret}");
            warn(&format!("it is shown only now; `creel token revoke {}` ends it", token.id));
        }
        TokenCommand::List => {
            let tokens: Vec<Token> = control::ask_or_default(home, Request::Tokens)?;
            if json {
                return Ok(tokens.iter().try_for_each(|token| write_json(&mut io::stdout(), token))?);
            }
            for Token { id, name, role, created, host } in &tokens {
                let host = host.as_ref().map(|host| format!(", for {host}")).unwrap_or_default();
                say!("{id}  {role:8}  {}  {name}{host}", local_time(*created));
            }
            if tokens.is_empty() {
                say!("There is no token. `creel token create --role viewer` makes one.");
            }
        }
        TokenCommand::Revoke { token } => {
            match control::ask::<Token>(home, Request::RevokeToken { which: token, by })? {
                token if json => write_json(&mut io::stdout(), &token)?,
                Token { id, name, .. } => say!("Revoked {id} ({name}), and ended its logins."),
            }
        }
    }
    Ok(())
}

/// Unlike other requests, this may be the first thing that a new home records.
fn create(home: &Home, request: Request) -> Result<(Token, String)> {
    if let Some(mut client) = Client::connect(home)? {
        return client.ask(&request);
    }
    Ok(serde_json::from_value(daemon::open(home)?.handle(request, Some(process::id()))?)?)
}
