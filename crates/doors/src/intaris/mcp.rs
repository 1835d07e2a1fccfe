//! `GET /mcp/tools` and `POST /mcp/call`: the proxy's tools, for a client that speaks no MCP.

use std::time::Instant;

use axum::body::Bytes;
use creel_policy::mcp::PROXY_NAME;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::client::{Client, Reply, decoded, encoded, invalid};
use super::evaluate::{Asked, judge};
use super::retries::Turn;
use crate::http::{Failure, blocking};
use crate::mcp::proxy::{Errand, Judged, Order};

#[derive(Serialize, Deserialize)]
struct Wanted {
    session_id: String,
    server: String,
    tool: String,
    arguments: Option<Map<String, Value>>,
}

impl Wanted {
    fn offered_name(&self) -> String {
        format!("{}__{}", self.server, self.tool)
    }
}

pub(super) async fn tools(client: Client) -> Reply {
    client
        .serve(|Client { door, .. }| {
            door.guard.rules()?;
            door.follow_servers();
            let mut tools = door.proxy.tools(door);
            for tool in &mut tools {
                let offered = tool["name"].take();
                let (server, name) =
                    offered.as_str().and_then(|name| name.split_once("__")).unwrap_or_default();
                (tool["server"], tool["name"]) = (server.into(), name.into());
                if !tool["description"].is_string() {
                    tool["description"] = "".into();
                }
            }
            Ok(json!({ "tools": tools }))
        })
        .await
}

pub(super) async fn call(client: Client, body: Bytes) -> Reply {
    let wanted: Wanted = decoded(&body)?;
    let (door, session) = (client.door.clone(), client.own_session(&wanted.session_id)?.key.clone());
    let key = hex::encode(
        door.guard.recorder().keyed_hash("mcp-call", json!([session, wanted]).to_string().as_bytes()),
    );
    let (own_key, place) = (key.clone(), door.proxy.place_for(&wanted.offered_name()).await?);
    let (turn, mut result) = door.intaris.attempts.join(&key);
    let is_retry = matches!(turn, Turn::Retry);
    if let Turn::First(done) = turn {
        // It goes on when the client gives up, so that the retry finds its result.
        tokio::task::spawn_blocking(move || {
            client.door.notifiers.void_links_in(&client.door.guard, &body);
            // After a 5xx the client would try again.
            let result = run(&client, wanted, &own_key).unwrap_or_else(|failure| failed(&failure.message));
            drop((done.send_replace(Some((result, Instant::now()))), place));
        });
    } else {
        drop(place);
    }
    let result = result.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
    let mut result = result.map_or_else(|| failed(super::retries::UNKNOWN), |(result, _)| result);
    if let Some(content) = result["content"].as_array_mut().filter(|_| is_retry) {
        content.push(text(
            "Creel: this is the result of an identical call that was just made. It has not run again.",
        ));
    }
    let reply = blocking(move || encoded(&result)).await;
    door.intaris.attempts.deliver(door.guard.recorder(), &key);
    reply
}

fn run(client: &Client, wanted: Wanted, key: &str) -> Result<Value, Failure> {
    let (door, started) = (&client.door, Instant::now());
    let (attempts, recorder) = (&door.intaris.attempts, door.guard.recorder());
    if attempts.was_cut_off(recorder, key)? {
        return Ok(failed(super::retries::UNKNOWN));
    }
    door.guard.rules()?;
    door.follow_servers();
    let (name, Wanted { session_id, server, arguments, .. }) = (wanted.offered_name(), wanted);
    let params = [
        ("name".into(), name.clone().into()),
        ("arguments".into(), json!(arguments.clone().unwrap_or_default())),
    ];
    let order = Order::of_tool(door, params.into_iter().collect()).map_err(invalid)?;
    let session = client.key(&session_id);
    let asked =
        Asked { session_id, tool: format!("{PROXY_NAME}__{name}"), args: arguments, minimum_outcome: None };
    let (evaluation, permit) = judge(client, asked, started)?;
    let mut result = match permit {
        Some(permit) => {
            attempts.note_start(recorder, key)?;
            match order.run(
                door,
                Judged { permit, session, call_id: evaluation.call_id.clone() },
                &Errand::default(),
            ) {
                Ok(result) => {
                    serde_json::from_str::<Map<_, _>>(&result).map_or_else(|_| failed(&result), Value::from)
                }
                Err(error) => failed(&format!("The MCP server `{server}` has failed: {error}")),
            }
        }
        None => failed(&evaluation.reasoning),
    };
    if !result["content"].is_array() {
        result["content"] = json!([]);
    }
    (result["isError"], result["decision"]) =
        ((result["isError"] == true).into(), json!(evaluation.decision));
    (result["call_id"], result["reasoning"]) = (evaluation.call_id.into(), evaluation.reasoning.into());
    result["latency_ms"] = json!(started.elapsed().as_millis());
    Ok(result)
}

/// For a call that has no result of its own.
fn failed(why: &str) -> Value {
    json!({ "content": [text(why)], "isError": true, "decision": "deny", "call_id": "", "reasoning": why, "latency_ms": 0 })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}
