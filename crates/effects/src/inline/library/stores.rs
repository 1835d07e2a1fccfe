//! Database clients and the SDKs of clouds. Their calls are known by the way that led to them.

use super::{MAX_NAME_BYTES, Meaning};
use crate::Hazard;
use crate::inline::reader::{Passed, Reader, Value};
use crate::inline::sql::Quoting;
use crate::inline::syntax::Dialect;

/// The names given to a connection, by whether it has anything to lose.
const LASTING: &str = "<database>";
const LASTING_MYSQL: &str = "<database>mysql";
const SCRATCH: &str = "<scratch>";
/// The name given to the list of all the keys in Redis.
const EVERY_KEY: &str = "<keys>";
/// A program that uses one of these talks to a mock.
const MOCKS: [&str; 8] = [
    "moto",
    "fakeredis",
    "mongomock",
    "mongodb-memory-server",
    "pg-mem",
    "testcontainers",
    "unittest.mock",
    "mock",
];
/// A program that uses one of these sets up its own database.
const TEST_DATABASES: [&str; 4] =
    ["django.test", "django.conf.settings.configure", "django.db.connection.creation", "sqlalchemy.testing"];
/// With one of these, a Python program may commit without saying so.
const MAY_COMMIT: [&str; 6] =
    ["with", "isolation_level", "set_isolation_level", "executescript", "duckdb", "asyncpg"];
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
/// Ways to all the rows of a table, or all the objects in a bucket.
const EVERYTHING: [&str; 9] = [
    ".objects",
    "objects.all()",
    "objects.filter()",
    ".object_versions",
    ".object_versions.all()",
    ".query",
    ".query(…)",
    ".query()",
    "::all()",
];
const CLOUD_SDKS: [&str; 8] =
    ["boto3", "aws-sdk", "@aws-sdk", "google.cloud", "@google-cloud", "azure.", "kubernetes", "github."];
/// Deleting one of these is ordinary use of a service.
const SMALL_THINGS: [&str; 6] = ["object", "item", "message", "tag", "blob", "option"];

impl Reader<'_, '_> {
    pub(super) fn note_test_support(&mut self, name: &str) {
        let is_in = |module: &&str| {
            name.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.notes.has_mock |= MOCKS.iter().any(is_in);
        self.notes.has_scratch_database |= TEST_DATABASES.iter().any(is_in);
    }

    pub(super) fn open_database(&mut self, meaning: Meaning, driver: &str, passed: &Passed) -> Option<Value> {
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
        self.notes.has_scratch_database |= is_scratch;
        let is_mysql = driver.to_ascii_lowercase().contains("mysql")
            || ["mysql", "mariadb", "dbi:mysql", "DBI:mysql"]
                .iter()
                .any(|scheme| address.starts_with(scheme));
        let lasting = if is_mysql { LASTING_MYSQL } else { LASTING };
        Some(Value::Name(if is_scratch { SCRATCH } else { lasting }.into()))
    }

    /// Judges a call of `name`, which no table knows.
    pub(super) fn use_store(&mut self, name: &str, passed: &Passed) {
        // In postgres.js the connection is itself the tag of a query.
        let Some((owner, method)) = name.rsplit_once('.').or((name == LASTING).then_some((name, "query")))
        else {
            return;
        };
        let is_lasting = owner.starts_with(LASTING);
        let is_service = is_redis(owner) || is_cloud(owner) || destroys_resource(owner, method);
        if !is_lasting && (self.notes.has_mock || !is_service && self.has_scratch_database()) {
            return;
        }
        let quoting = if owner.starts_with(LASTING_MYSQL) { Quoting::MySql } else { Quoting::Standard };
        if let Some(sql) = self.statements_sent(owner, method, passed) {
            self.note_act_on(&sql);
            self.notes.sql.read_for_program(&sql, quoting);
        } else if method == "rollback" && is_lasting && quoting == Quoting::Standard {
            self.notes.has_rolled_back = true;
            self.notes.sql.note_rollback();
        } else if self.empties(owner, method, passed) {
            self.analysis.hazard(Hazard::DestroyData, "drops or empties a database, a table or a collection");
        } else if destroys_resource(owner, method) {
            self.analysis.hazard(Hazard::DestroyResource, "destroys a resource in a cloud or a cluster");
        }
    }

    /// The SQL that a call sends, or stands for.
    fn statements_sent(&mut self, owner: &str, method: &str, passed: &Passed) -> Option<String> {
        let start = match method {
            "dropTableIfExists" => "DROP TABLE IF EXISTS ",
            "createTable" => "CREATE TABLE ",
            _ if SQL_METHODS.contains(&method) => "",
            _ => return None,
        };
        if !is_client(owner) && (method != "query" || !owner.ends_with("client")) {
            return None;
        }
        let sql = match passed.get(0) {
            Value::Map(_) | Value::Nothing => {
                self.option(passed, &["query", "sql", "text", "statement", "operation"])
            }
            first => first,
        };
        matches!(sql, Value::Text(_) | Value::Unknown).then(|| [start, &self.text(&sql)].concat())
    }

    /// Python's drivers open a transaction by themselves, which only a commit makes last.
    pub(super) fn settle_rollbacks(&mut self) {
        let may_commit =
            |text: &str| MAY_COMMIT.contains(&text) || text.to_ascii_lowercase().contains("commit");
        if self.notes.has_rolled_back && self.dialect == Dialect::Python && !self.mentions(may_commit) {
            self.notes.sql.trust_rollbacks();
        }
    }

    /// What a call of `name` gives, if it lists all the keys in Redis.
    pub(super) fn every_key(&mut self, name: &str, passed: &Passed) -> Option<Value> {
        name.strip_suffix(".keys").or(name.strip_suffix(".scan_iter")).filter(|owner| is_redis(owner))?;
        let pattern = passed.get(0).or(self.option(passed, &["pattern", "match"])).or(Value::text("*"));
        (&*self.text(&pattern) == "*").then(|| Value::Name(EVERY_KEY.into()))
    }

    fn has_scratch_database(&self) -> bool {
        let settings = self.analysis.lookup("DJANGO_SETTINGS_MODULE");
        self.notes.has_scratch_database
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
            "delete" | "del" | "unlink" if is_redis(owner) => {
                matches!(passed.get(0), Value::Name(keys) if &*keys == EVERY_KEY)
            }
            "delete" | "del" => {
                // A query builder that was given only its table.
                let is_table = is_client(owner)
                    && !owner.trim_start_matches(['.', '/']).contains('.')
                    && owner.ends_with("(…)");
                passed.is_empty() && (is_table || EVERYTHING.iter().any(|ending| owner.ends_with(ending)))
            }
            "runCommand" | "command" if is_client(owner) => match passed.get(0) {
                Value::Map(command) => {
                    ["dropDatabase", "drop"].iter().any(|name| self.entry(command, name).is_some())
                }
                command => matches!(command, Value::Text(name) if matches!(&*name, "dropDatabase" | "drop")),
            },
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

fn is_redis(owner: &str) -> bool {
    owner.starts_with("redis.") || owner.starts_with("ioredis")
}

fn is_cloud(owner: &str) -> bool {
    CLOUD_SDKS.iter().any(|sdk| owner.starts_with(sdk))
}

fn destroys_resource(owner: &str, method: &str) -> bool {
    if owner.starts_with("docker.") {
        return owner.contains(".volumes") && matches!(method, "prune" | "remove");
    }
    if !is_cloud(owner) {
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
