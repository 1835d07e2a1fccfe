//! What each of a client's requests does. Many servers appear as one.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::calls::Order;
use super::clients::Peer;
use super::errand::Errand;
use super::upstream::Upstream;
use super::wire::{self, Params, Reply};
use super::{shapes, side_by_side};
use crate::socket::Door;

/// A list's method, the key of its items, the capability that it needs, and the fields that an item must have.
type List = (&'static str, &'static str, &'static str, &'static [&'static str]);

/// For a request that goes to every server.
const PATIENCE: Duration = Duration::from_secs(10);
const RESOURCES: List = ("resources/list", "resources", "/resources", &["name", "uri"]);
const TEMPLATES: List =
    ("resources/templates/list", "resourceTemplates", "/resources", &["name", "uriTemplate"]);
const PROMPTS: List = ("prompts/list", "prompts", "/prompts", &["name"]);
/// The likeness of a URI to itself.
const SAME: usize = usize::MAX;

pub(super) fn serve(
    door: &Arc<Door>,
    peer: &Peer,
    method: &str,
    mut params: Params,
    errand: &Errand,
) -> Reply {
    door.guard.rules().map_err(|error| wire::error(wire::INTERNAL_ERROR, error.to_string()))?;
    door.follow_servers();
    // Go's servers read `Arguments` as `arguments`, and would then run what was not judged.
    let judged = ["name", "arguments", "uri"];
    params.retain(|key, _| judged.iter().all(|own| own == key || own.to_uppercase() != key.to_uppercase()));
    // The proxy offers no tasks, whose results would come another way.
    params.remove("task");
    match method {
        "initialize" => Ok(initialize(door, &params)),
        "ping" => Ok("{}".into()),
        "tools/list" => Ok(json!({ "tools": door.proxy.tools(door) }).to_string()),
        "tools/call" => {
            let order = Order::of_tool(door, params).map_err(invalid)?;
            let arguments = order.arguments();
            order.carry_out(door, peer, arguments, errand)
        }
        "resources/list" => page(door, RESOURCES, params),
        "resources/templates/list" => page(door, TEMPLATES, params),
        "prompts/list" => page(door, PROMPTS, params),
        "resources/read" => {
            let uri = wire::text(&params, "uri").to_owned();
            let order = Order::new(holder_of(door, &uri)?, "resources/read", params, "resources_read");
            order.carry_out(door, peer, json!({ "uri": uri }), errand)
        }
        "prompts/get" => {
            let mut asked = params.clone();
            asked.retain(|key, _| judged.contains(&key.as_str()));
            let order = Order::new(unprefixed(door, &mut params)?, "prompts/get", params, "prompts_get");
            order.carry_out(door, peer, asked.into(), errand)
        }
        "resources/subscribe" | "resources/unsubscribe" => subscribe(door, peer, method, &params, errand),
        "completion/complete" => complete(door, params, errand),
        _ => Err(wire::error(wire::UNKNOWN_METHOD, format!("Creel's proxy does not serve `{method}`"))),
    }
}

fn initialize(door: &Arc<Door>, params: &Params) -> String {
    // OpenClaw waits 30 seconds for this, and then only 1.5 for the tools.
    door.proxy.meet_new_servers(door);
    let wanted = wire::text(params, "protocolVersion");
    let changing = json!({ "listChanged": true });
    json!({
        "protocolVersion": if wire::VERSIONS.contains(&wanted) { wanted } else { wire::VERSIONS[0] },
        "serverInfo": { "name": "creel-proxy", "version": env!("CARGO_PKG_VERSION") },
        "capabilities": {
            "tools": changing, "prompts": changing, "completions": {},
            "resources": { "listChanged": true, "subscribe": true },
        },
    })
    .to_string()
}

/// Goes through the servers until one has a further page. The cursor is then that server's name and its own cursor.
fn page(door: &Arc<Door>, (method, key, capability, needed): List, mut params: Params) -> Reply {
    let (mut upstreams, mut items, mut resumed) = (door.proxy.upstreams(), Vec::new(), None);
    if let Some(cursor) = params.remove("cursor").filter(|cursor| !cursor.is_null()) {
        let (name, own) = cursor.as_str().and_then(|cursor| cursor.split_once(':')).unwrap_or_default();
        let first = upstreams.iter().position(|upstream| upstream.settings.name == name);
        upstreams
            .drain(..first.ok_or_else(|| invalid("that cursor is not the proxy's; list from the start"))?);
        resumed = Some((name.to_owned(), own.to_owned()));
    }
    let door = door.clone();
    let ask = move |upstream: &Arc<Upstream>| {
        let (link, mut params) =
            (upstream.ready(&door).ok().filter(|link| link.offers(capability))?, params.clone());
        let cursor = resumed.iter().filter(|(name, _)| *name == upstream.settings.name);
        params.extend(cursor.map(|(_, own)| ("cursor".into(), own.as_str().into())));
        serde_json::from_str::<Params>(&link.request(method, params, &Errand::default()).ok()?.ok()?).ok()
    };
    for (upstream, mut page) in side_by_side(upstreams, PATIENCE, ask) {
        let name = &upstream.settings.name;
        for mut item in
            page.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
        {
            if let Some(own) = item["name"].as_str().filter(|_| method == PROMPTS.0) {
                item["name"] = format!("{name}__{own}").into();
            }
            items.extend(shapes::mend(&mut item, needed).then_some(item));
        }
        if let Some(next) = Some(wire::text(&page, "nextCursor")).filter(|next| !next.is_empty()) {
            return Ok(json!({ key: items, "nextCursor": format!("{name}:{next}") }).to_string());
        }
    }
    Ok(json!({ key: items }).to_string())
}

/// URIs are not rewritten, so that links in results stay good. One belongs to the server that lists it, or else
/// to the last that has linked to it, or else to the one that lists the most like it.
fn holder_of(door: &Arc<Door>, uri: &str) -> Result<Arc<Upstream>, String> {
    let linked_by = door.proxy.linked.server_of(uri);
    let is_linker = |upstream: &Arc<Upstream>| linked_by.as_ref() == Some(&upstream.settings.name);
    let linker = door.proxy.upstreams().into_iter().find(is_linker);
    let (own_door, uri) = (door.clone(), uri.to_owned());
    let ready = move |upstream: &Arc<Upstream>| {
        upstream.ready(&own_door).ok().filter(|link| link.offers(RESOURCES.2))
    };
    let holders = side_by_side(door.proxy.upstreams(), PATIENCE, ready.clone());
    if let [(only, _)] = &holders[..]
        && (linker.is_none() || is_linker(only))
    {
        return Ok(only.clone());
    }
    let likeness = move |item: Value| {
        let own = item["uri"].as_str().or(item["uriTemplate"].as_str())?;
        let shared = own.bytes().zip(uri.bytes()).take_while(|(a, b)| a == b).count();
        (shared > uri.find(':')?).then_some(if own == uri { SAME } else { shared })
    };
    let score = move |upstream: &Arc<Upstream>| {
        let link = ready(upstream)?;
        let lists =
            [RESOURCES, TEMPLATES].map(|(method, key, ..)| link.list(method, key).unwrap_or_default());
        lists.into_iter().flatten().filter_map(&likeness).max()
    };
    let scored = side_by_side(holders.into_iter().map(|(upstream, _)| upstream).collect(), PATIENCE, score);
    let unknown =
        || wire::error(wire::UNKNOWN_RESOURCE, "no server behind Creel's proxy lists such a resource");
    let ranked = scored.into_iter().rev().chain(linker.map(|linker| (linker, 0)));
    let best = ranked.max_by_key(|(upstream, score)| (*score == SAME, is_linker(upstream), *score));
    best.map(|(upstream, _)| upstream).ok_or_else(unknown)
}

/// Takes the server's name off a prompt's.
fn unprefixed(door: &Door, params: &mut Params) -> Result<Arc<Upstream>, String> {
    let name = wire::text(params, "name").to_owned();
    let (upstream, own) = door
        .proxy
        .owner_of(&name)
        .ok_or_else(|| invalid(format!("Creel's proxy offers no prompt `{name}`")))?;
    params.insert("name".into(), own.into());
    Ok(upstream)
}

fn subscribe(door: &Arc<Door>, peer: &Peer, method: &str, params: &Params, errand: &Errand) -> Reply {
    let (clients, uri) = (&door.proxy.clients, wire::text(params, "uri"));
    let upstream = holder_of(door, uri)?;
    let server = &upstream.settings.name;
    if method == "resources/subscribe" {
        clients.subscribe(&peer.session, server, uri).map_err(invalid)?;
        let reply = relay(door, &upstream, (method, params), errand);
        return reply.inspect_err(|_| clients.unsubscribe(&peer.session, uri));
    }
    clients.unsubscribe(&peer.session, uri);
    let is_still_wanted = clients.subscribed_at(server).contains(uri);
    if is_still_wanted { Ok("{}".into()) } else { relay(door, &upstream, (method, params), errand) }
}

fn complete(door: &Arc<Door>, mut params: Params, errand: &Errand) -> Reply {
    let reference =
        params.get_mut("ref").and_then(Value::as_object_mut).ok_or_else(|| invalid("`ref` is missing"))?;
    let upstream = match wire::text(reference, "type") {
        "ref/prompt" => unprefixed(door, reference)?,
        _ => holder_of(door, wire::text(reference, "uri"))?,
    };
    if upstream.ready(door).is_ok_and(|link| !link.offers("/completions")) {
        return Ok(json!({ "completion": { "values": [] } }).to_string());
    }
    relay(door, &upstream, ("completion/complete", &params), errand)
}

fn relay(door: &Arc<Door>, upstream: &Arc<Upstream>, request: (&str, &Params), errand: &Errand) -> Reply {
    upstream
        .request(door, request, errand, || Ok(()))
        .map_err(|why| wire::error(wire::INTERNAL_ERROR, why))?
}

fn invalid(message: impl AsRef<str>) -> String {
    wire::error(wire::INVALID_PARAMS, message)
}
