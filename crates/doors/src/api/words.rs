//! Schemas for types of the lower crates, which know nothing of OpenAPI.

use serde_json::{Value, json};
use utoipa::openapi::{KnownFormat, Object, ObjectBuilder, RefOr, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

/// The `match` stops the build when an enum gains a case that is not listed.
macro_rules! words {
    ($($layer:ident::$name:ident: $($case:ident)*;)*) => {$(
        pub(crate) struct $name;

        impl ToSchema for $name {}

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                let word = |case| match case { $($layer::$name::$case)|* => json!(case) };
                let words = [$($layer::$name::$case),*].map(word);
                Object::builder().schema_type(Type::String).enum_values(Some(words)).into()
            }
        }
    )*};
}

words! {
    creel_policy::Verdict: Allow Ask Deny;
    creel_policy::Mode: Enforce Observe;
    creel_policy::AskRoute: Conversation Team Reviewer;
    creel_policy::Restraint: ReadOnly Quarantined RateLimited Suspended Terminated;
    creel_guard::Scope: Once Session Always;
    creel_guard::TaskState: Queued Running Done Failed Cancelled Interrupted;
    creel_store::Ending: Idle Ended Interval;
}

pub(crate) struct Time;

impl ToSchema for Time {}

impl PartialSchema for Time {
    fn schema() -> RefOr<Schema> {
        let format = SchemaFormat::KnownFormat(KnownFormat::DateTime);
        Object::builder().schema_type(Type::String).format(Some(format)).into()
    }
}

/// Each field of a `Conduct` is a count, or counts by name.
pub(crate) struct Counts;

impl ToSchema for Counts {}

impl PartialSchema for Counts {
    fn schema() -> RefOr<Schema> {
        let nothing = json!(creel_store::Conduct::default());
        let fields = nothing.as_object().into_iter().flatten();
        let add = |counts: ObjectBuilder, (name, value): (&String, &Value)| {
            let by_name = || Object::builder().additional_properties(Some(u64::schema())).into();
            counts.property(name, if value.is_object() { by_name() } else { u64::schema() }).required(name)
        };
        fields.fold(Object::builder(), add).into()
    }
}
