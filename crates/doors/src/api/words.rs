//! Schemas for types of the lower crates, which know nothing of OpenAPI.

use serde_json::json;
use utoipa::openapi::{KnownFormat, Object, RefOr, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

/// The `match` stops the build when an enum gains a case that is not listed.
macro_rules! words {
    ($($layer:ident::$name:ident: $($case:ident)*;)*) => {$(
        pub(super) struct $name;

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
}

pub(super) struct Time;

impl ToSchema for Time {}

impl PartialSchema for Time {
    fn schema() -> RefOr<Schema> {
        let format = SchemaFormat::KnownFormat(KnownFormat::DateTime);
        Object::builder().schema_type(Type::String).format(Some(format)).into()
    }
}
