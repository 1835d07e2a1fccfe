//! The shapes that MCP gives to what is listed. A client refuses a whole list for one item of another shape, and the
//! proxy's lists have every server's items.

use serde_json::{Map, Value, json};

/// A model is given the input's schema, so as much of that is kept as can be.
pub(super) fn mended_tool(definition: &Value) -> Value {
    let mut tool = definition.clone();
    mend(&mut tool, &[]);
    if !tool["inputSchema"].is_object() {
        tool["inputSchema"] = json!({});
    }
    mend_schema(&mut tool["inputSchema"]);
    tool
}

/// Takes out the fields of a wrong shape, and tells whether the `needed` ones are left.
pub(super) fn mend(item: &mut Value, needed: &[&str]) -> bool {
    let Some(fields) = item.as_object_mut() else { return false };
    fields.retain(|key, value| mend_field(key, value));
    needed.iter().all(|key| fields.contains_key(*key))
}

/// Tells whether it can stay.
fn mend_field(key: &str, value: &mut Value) -> bool {
    let is_among = |value: &Value, words: &[&str]| words.iter().any(|word| value == word);
    let mend_each = |list: &mut Value, needed| {
        list.as_array_mut().map(|items| items.retain_mut(|item| mend(item, &[needed]))).is_some()
    };
    match key {
        "name" | "title" | "description" | "mimeType" | "src" | "uri" | "uriTemplate" => value.is_string(),
        "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" | "required" => {
            value.is_boolean()
        }
        "_meta" => value.is_object(),
        "size" => value.is_number(),
        "priority" => value.as_f64().is_some_and(|priority| (0.0..=1.0).contains(&priority)),
        "lastModified" => {
            value.as_str().is_some_and(|time| time.contains('T') && time.parse::<jiff::Timestamp>().is_ok())
        }
        "theme" => is_among(value, &["light", "dark"]),
        "taskSupport" => is_among(value, &["required", "optional", "forbidden"]),
        "audience" => is_list_of(value, |role| is_among(role, &["user", "assistant"])),
        "sizes" => is_list_of(value, Value::is_string),
        "annotations" | "execution" => mend(value, &[]),
        "icons" => mend_each(value, "src"),
        "arguments" => mend_each(value, "name"),
        "outputSchema" => {
            value["type"] == "object" && {
                mend_schema(value);
                resolves(value, value)
            }
        }
        _ => true,
    }
}

fn mend_schema(schema: &mut Value) {
    schema["type"] = "object".into();
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, value| match key.as_str() {
        "properties" => value.is_object(),
        "required" => is_list_of(value, Value::is_string),
        _ => true,
    });
    let properties = fields.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(Map::values_mut).filter(|own| !own.is_object()) {
        *property = if *property == false { json!({ "not": {} }) } else { json!({}) };
    }
}

/// Whether each `$ref` in a part of the schema leads somewhere. Clients compile an output's schema as they list it.
fn resolves(part: &Value, schema: &Value) -> bool {
    let leads_somewhere =
        |target: &str| target.strip_prefix('#').and_then(|path| schema.pointer(path)).is_some();
    match part {
        Value::Object(fields) => {
            part["$ref"].as_str().is_none_or(leads_somewhere)
                && fields.values().all(|inner| resolves(inner, schema))
        }
        Value::Array(items) => items.iter().all(|inner| resolves(inner, schema)),
        _ => true,
    }
}

fn is_list_of(list: &Value, fits: impl Fn(&Value) -> bool) -> bool {
    list.as_array().is_some_and(|items| items.iter().all(fits))
}
