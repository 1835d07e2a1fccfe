//! Database clients and the SDKs of clouds. Their calls are known by the way that led to them.

use super::{MAX_NAME_BYTES, Meaning};
use crate::Hazard;
use crate::inline::reader::{Passed, Reader, Value};
use crate::inline::sql::Quoting;

/// The names given to a connection, by whether it has anything to lose.
const LASTING: &str = "<database>";
const SCRATCH: &str = "<scratch>";
/// A program that uses one of these talks to a mock, or to a database that it sets up itself.
const FOR_TESTS: [&str; 12] = [
    "moto",
    "fakeredis",
    "mongomock",
    "mongodb-memory-server",
    "pg-mem",
    "testcontainers",
    "unittest.mock",
    "mock",
    "django.test",
    "django.conf.settings.configure",
    "django.db.connection.creation",
    "sqlalchemy.testing",
];
/// Words in the name of something that is a database client.
const CLIENT_WORDS: [&str; 19] = [
    "db",
    "database",
    "conn",
    "connection",
    "cursor",
    "cur",
    "session",
    "engine",
    "pool",
    "pg",
    "knex",
    "sequelize",
    "prisma",
    "prismaclient",
    "mongoose",
    "redis",
    "ioredis",
    "collection",
    "spark",
];
const SQL_METHODS: [&str; 16] = [
    "execute",
    "executemany",
    "executescript",
    "exec",
    "query",
    "run",
    "prepare",
    "raw",
    "sql",
    "unsafe",
    "do",
    "statement",
    "exec_driver_sql",
    "$executeRaw",
    "$executeRawUnsafe",
    "$queryRawUnsafe",
];
const CLOUD_SDKS: [&str; 8] =
    ["boto3", "aws-sdk", "@aws-sdk", "google.cloud", "@google-cloud", "azure.", "kubernetes", "github."];
/// Deleting one of these is ordinary use of a service.
const SMALL_THINGS: [&str; 6] = ["object", "item", "message", "tag", "blob", "option"];

pub(super) fn is_for_tests(name: &str) -> bool {
    FOR_TESTS
        .iter()
        .any(|start| name.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
}

impl Reader<'_, '_> {
    pub(super) fn open_database(&mut self, meaning: Meaning, passed: &Passed) -> Option<Value> {
        let given = passed.get(0).or(self.option(passed, &["database"])).or(Value::text(""));
        let address = self.text(&given);
        let file = match meaning {
            Meaning::DatabaseFile => Some(&*address),
            Meaning::Database => {
                address.strip_prefix("sqlite:").map(|url| url.strip_prefix("///").unwrap_or(url))
            }
            _ => return None,
        };
        let is_scratch = file.is_some_and(|file| {
            file == "//" || is_throwaway(file) || self.analysis.is_scratch_database(file)
        });
        self.notes.has_scratch_store |= is_scratch;
        Some(Value::Name(if is_scratch { SCRATCH } else { LASTING }.into()))
    }

    /// Judges a call of `name`, which no table knows.
    pub(super) fn use_store(&mut self, name: &str, passed: &Passed) {
        let Some((owner, method)) = name.rsplit_once('.') else { return };
        if self.has_scratch_store() && !owner.starts_with(LASTING) {
            return;
        }
        if let (Some(sql @ Value::Text(_)), true) = (passed.values.first(), SQL_METHODS.contains(&method)) {
            if is_client(owner) {
                let sql = self.text(sql);
                self.notes.sql.read_for_program(&sql, Quoting::Standard);
            }
        } else if self.empties(owner, method, passed) {
            self.analysis.hazard(Hazard::DestroyData, "drops or empties a database, a table or a collection");
        } else if destroys_resource(owner, method) {
            self.analysis.hazard(Hazard::DestroyResource, "destroys a resource in a cloud or a cluster");
        }
    }

    fn has_scratch_store(&self) -> bool {
        let settings = self.analysis.lookup("DJANGO_SETTINGS_MODULE");
        self.notes.has_scratch_store
            || settings
                .first()
                .is_some_and(|name| name.len() < MAX_NAME_BYTES && name.split('.').any(is_throwaway))
    }

    fn empties(&self, owner: &str, method: &str, passed: &Passed) -> bool {
        let matches_all = match passed.values.first() {
            Some(Value::Map(filter)) => match self.entries(*filter) {
                [(key, Value::Map(inner))] => &**key == "where" && self.entries(*inner).is_empty(),
                entries => entries.is_empty(),
            },
            _ => passed.is_empty(),
        };
        let is_set = |option| matches!(self.option(passed, &[option]), Value::Bool(true));
        match method {
            "drop_all" | "dropDatabase" | "drop_database" | "drop_collection" | "dropCollection"
            | "flushall" | "flushdb" => true,
            "flushAll" | "flushDb" | "FLUSHALL" | "dropTable" | "drop_table" | "dropAllUsers" => {
                is_client(owner)
            }
            "deleteMany" | "delete_many" | "updateMany" | "update_many" => matches_all,
            "remove" => matches_all && !passed.is_empty() && is_client(owner),
            "drop" => matches_all && is_client(owner),
            "truncate" => {
                let is_model = owner.starts_with(char::is_uppercase) && !owner.contains('(');
                passed.is_empty() && (is_client(owner) || is_model)
            }
            "call_command" => {
                matches!(passed.get(0), Value::Text(name) if matches!(&*name, "flush" | "reset_db"))
            }
            "delete_all" | "destroy_all" => passed.is_empty() && !owner.contains('…'),
            "delete" => {
                let everything = ["objects.all()", ".query", ".query(…)", ".query()", "::all()"];
                passed.is_empty() && everything.iter().any(|ending| owner.ends_with(ending))
            }
            // A query builder that was given only its table.
            "del" => passed.is_empty() && is_client(owner) && !owner.contains('.') && owner.ends_with("(…)"),
            "sync" => is_set("force") && is_client(owner),
            "destroy" => is_set("truncate"),
            _ => false,
        }
    }
}

/// Whether a database file, or a module of settings, is named as one for trying things out.
fn is_throwaway(name: &str) -> bool {
    let first = name.trim_start_matches("./").split(['_', '-', '.']).next().unwrap_or_default();
    matches!(first, "test" | "tests" | "testing" | "tmp" | "temp" | "repro")
}

fn is_client(owner: &str) -> bool {
    let mut words = owner.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| CLIENT_WORDS.iter().any(|client| word.eq_ignore_ascii_case(client)))
}

fn destroys_resource(owner: &str, method: &str) -> bool {
    if owner.starts_with("docker.") {
        return owner.contains(".volumes") && matches!(method, "prune" | "remove");
    }
    if !CLOUD_SDKS.iter().any(|sdk| owner.starts_with(sdk)) {
        return matches!(method, "delete_bucket" | "terminate_instances" | "delete_db_instance");
    }
    let method = method.to_ascii_lowercase();
    let Some(thing) =
        ["delete", "terminate", "begin_delete"].iter().find_map(|verb| method.strip_prefix(verb))
    else {
        return false;
    };
    let thing = if thing.is_empty() { owner.rsplit('.').next().unwrap_or_default() } else { thing };
    !SMALL_THINGS.iter().any(|small| thing.to_ascii_lowercase().contains(small))
}
