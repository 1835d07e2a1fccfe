//! JSON-RPC, read only as far as routing needs. What is relayed stays text, so no field is lost and no large
//! result is taken apart and put together again, as an SDK's types would do.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// The revisions that have sessions and streamable HTTP, the newest first.
pub(super) const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
/// Of one message from a server.
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Of one that is remembered.
pub(super) const MAX_URI_BYTES: usize = 2048;

pub(super) const PARSE_ERROR: i32 = -32700;
pub(super) const INVALID_REQUEST: i32 = -32600;
pub(super) const UNKNOWN_METHOD: i32 = -32601;
pub(super) const INVALID_PARAMS: i32 = -32602;
pub(super) const INTERNAL_ERROR: i32 = -32603;
pub(super) const UNKNOWN_RESOURCE: i32 = -32002;

pub(crate) type Params = Map<String, Value>;

#[derive(Deserialize)]
pub(super) struct Message<'a> {
    pub(super) id: Option<Value>,
    pub(super) method: Option<String>,
    #[serde(borrow)]
    pub(super) params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) error: Option<&'a RawValue>,
}

/// A response's `result`, or else its `error`, as JSON text.
pub(crate) type Reply = Result<String, String>;

pub(super) fn error(code: i32, message: impl AsRef<str>) -> String {
    json!({ "code": code, "message": message.as_ref() }).to_string()
}

/// A tool's result that tells the model why there is no other.
pub(super) fn failed_call(why: &str) -> String {
    json!({ "content": [{ "type": "text", "text": why }], "isError": true }).to_string()
}

pub(super) fn response(id: &Value, reply: &Reply) -> String {
    let (key, text) = reply.as_ref().map_or_else(|error| ("error", error), |result| ("result", result));
    [r#"{"jsonrpc":"2.0","id":"#, &id.to_string(), r#",""#, key, r#"":"#, text, "}"].concat()
}

pub(super) fn notification(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()
}

/// The id of the request that a message cancels.
pub(crate) fn cancelled_id<'a>(method: &str, params: &'a Params) -> Option<&'a Value> {
    params.get("requestId").filter(|_| method == "notifications/cancelled")
}

pub(super) fn object(fields: Value) -> Params {
    if let Value::Object(fields) = fields { fields } else { Params::new() }
}

pub(super) fn text<'a>(params: &'a Params, key: &str) -> &'a str {
    params.get(key).and_then(Value::as_str).unwrap_or_default()
}
