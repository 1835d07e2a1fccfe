//! Derives `docs/creel.schema.json` from the settings' types. Their fields' comments are what an editor shows.
#![allow(clippy::unwrap_used)]

use std::borrow::Cow;
use std::fs;
use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::Settings;
use crate::gates::spoken;
use crate::rule::Texts;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");

pub(crate) type Table = serde_json::Map<String, Value>;
pub(crate) struct Size;
pub(crate) struct Ports;

/// For the types that are read by hand.
macro_rules! written_as {
    ($type:ident, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

written_as!(Size, { "type": "string", "examples": ["512M", "4G"] });
written_as!(Ports, {
    "anyOf": [{ "const": "*" }, { "type": "array", "items": { "type": "integer", "minimum": 0, "maximum": 65535 } }]
});
written_as!(Texts, {
    "type": ["string", "integer", "array"], "minLength": 1, "minItems": 1, "items": { "$ref": "#/definitions/Texts" }
});

/// Draft 7 is the newest that every TOML editor reads.
fn derived() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.transforms.insert(0, Box::new(RecursiveTransform(as_in_toml)));
    let mut schema = settings.into_generator().into_root_schema_for::<Settings>().to_value();
    schema["title"] = "creel.toml".into();
    let definitions = &mut schema["definitions"];
    definitions["Duration"] = json!({ "type": "string", "examples": ["90s", "5m", "24h", "7d"] });
    // A type's own comment is for readers of the code, and would hide that of its key.
    for definition in definitions.as_object_mut().unwrap().values_mut() {
        definition.as_object_mut().unwrap().remove("description");
    }
    schema.sort_all_objects();
    schema
}

/// TOML has no null, and times and sizes are written as text.
fn as_in_toml(schema: &mut Schema) {
    let Some(keys) = schema.as_object_mut() else { return };
    keys.remove("format");
    if let Some([own, null]) = keys.get("type").and_then(Value::as_array).map(Vec::as_slice)
        && null == "null"
    {
        keys["type"] = own.clone();
    }
    if let Some([Value::Object(own), null]) = keys.get("anyOf").and_then(Value::as_array).map(Vec::as_slice)
        && null["type"] == "null"
    {
        keys.extend(own.clone());
        keys.remove("anyOf");
    }
    let Some(default) = keys.remove("default") else { return };
    let default = match (keys.get("$ref").and_then(Value::as_str), default) {
        (Some("#/definitions/Size"), Value::Number(bytes)) => {
            format!("{}M", bytes.as_u64().unwrap() >> 20).into()
        }
        (_, period) if period["secs"].is_u64() => {
            spoken(Duration::from_secs(period["secs"].as_u64().unwrap())).into()
        }
        (_, Value::Null) => return,
        (_, other) => other,
    };
    keys.insert("default".into(), default);
}

fn is_valid(settings: &str) -> bool {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("creel.json", derived()).unwrap();
    let schema = compiler.compile("creel.json", &mut schemas).unwrap();
    schemas.validate(&toml::from_str(settings).unwrap(), schema).is_ok()
}

#[test]
fn the_file_is_current() {
    let path = format!("{DOCS}/creel.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, format!("{:#}\n", derived())).unwrap();
    }
    let stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert!(
        stored == derived(),
        "{path} is stale; run `UPDATE_SCHEMA=1 cargo test -p creel-policy --lib schema`"
    );
}

#[test]
fn every_key_is_described() {
    let schema = derived();
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for (key, value) in tables.filter_map(|table| table["properties"].as_object()).flatten() {
        assert!(value["description"].is_string(), "the field of `{key}` needs a doc comment");
    }
}

#[test]
fn the_settings_in_the_manual_are_valid() {
    let pages = fs::read_dir(DOCS).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain([format!("{DOCS}/../README.md").into()]);
    let mut checked = 0;
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        for rest in fs::read_to_string(&page).unwrap().split("```toml\n").skip(1) {
            let example = rest.split("```").next().unwrap();
            if toml::from_str::<Settings>(example).is_ok_and(|settings| settings.team.is_none()) {
                assert!(is_valid(example), "{}:\n{example}", page.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 15, "only {checked} examples were found");
}

#[test]
fn slips_are_invalid() {
    for slip in [
        "mod = 'enforce'",
        "mode = 'enforced'",
        "holds.wait = 5",
        "sandbox.local-ports = 5432",
        "rule = [{ name = 'a', verdict = 'deny', comand = 'rm' }]",
        "rule = [{ name = 'a', command = 'rm' }]",
        "gate = [{ name = 'a', tool = [], cap = 1 }]",
        "device = [{ profile = 'plant', link = [{ serial = '/dev/ttyUSB0', password = 'a' }] }]",
    ] {
        assert!(!is_valid(slip), "{slip}");
    }
}
