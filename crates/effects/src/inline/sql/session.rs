//! The statements sent over one connection, and what they would lose or open.

use std::collections::HashSet;

use super::condition::reaches_every_row;
use super::generated::generated_statement;
use super::lexer::Token::{self, Command, Mark, Quoted, Text, Word};
use super::lexer::{Quoting, RUN_ROWS, outermost, tokens};
use crate::analysis::Analysis;
use crate::{Hazard, hole};

/// Blocks and `EXECUTE`d strings inside one another.
const MAX_NESTING: usize = 4;
const MAX_CHANGING_CLAUSES: usize = 16;
/// A table's name is copied for each of its columns.
const MAX_NAME_BYTES: usize = 128;
const DELETES_ROWS: &str = "deletes every row of a table";
const OVERWRITES_ROWS: &str = "overwrites every row of a table";
const HOLDS_DATA: [&str; 12] = [
    "DATABASE",
    "SCHEMA",
    "KEYSPACE",
    "TABLESPACE",
    "ROLE",
    "USER",
    "OWNED",
    "LOGIN",
    "MEASUREMENT",
    "SERIES",
    "DATASET",
    "CATALOG",
];
/// What `ALTER TABLE … DROP` can take away besides a column or a partition.
const HOLDS_NO_DATA: [&str; 11] = [
    "CONSTRAINT",
    "INDEX",
    "KEY",
    "PRIMARY",
    "FOREIGN",
    "CHECK",
    "DEFAULT",
    "NOT",
    "IDENTITY",
    "EXPRESSION",
    "UNIQUE",
];

#[derive(Default)]
pub(in crate::inline) struct Session {
    /// The tables and databases that this session made, which hold nothing from before it.
    made: HashSet<String>,
    /// The columns that it added, each after its table.
    added: HashSet<(String, String)>,
    /// The tables that it dropped, if they were there.
    dropped: HashSet<String>,
    findings: Vec<Finding>,
    /// How many findings there were when the open transaction began.
    transaction: Option<usize>,
    /// The statements come from a program, and not from a person or a shell.
    in_program: bool,
    /// The database is in memory or in a temp folder.
    pub(super) is_scratch: bool,
    /// The client is the database, so the files that it writes are this machine's.
    pub(super) is_in_file: bool,
    pub(super) requests: Vec<Request>,
    /// The statements that its queries print.
    pub(super) generated: String,
    /// How many findings there were when the program last had its driver roll back.
    rolled_back: usize,
}

/// What a statement asks of the machine.
pub(super) enum Request {
    /// A line that the database's shell carries out.
    Command(String),
    Shell(String),
    Read(String),
    Write(String),
}

struct Finding {
    hazard: Hazard,
    what: &'static str,
    /// A table that the program drops only to make it anew.
    unless_made: Option<String>,
}

impl Session {
    pub(in crate::inline) fn read_for_program(&mut self, code: &str, quoting: Quoting) {
        self.in_program = true;
        self.read(code, quoting, 0);
    }

    pub(in crate::inline) fn note_rollback(&mut self) {
        self.rolled_back = self.findings.len();
    }

    /// The program never commits, so its rollbacks held. Not every driver can take back more than rows.
    pub(in crate::inline) fn trust_rollbacks(&mut self) {
        let end = self.rolled_back.min(self.findings.len());
        self.findings
            .extract_if(..end, |found| [DELETES_ROWS, OVERWRITES_ROWS].contains(&found.what))
            .for_each(drop);
    }

    pub(in crate::inline) fn report(self, analysis: &mut Analysis<'_>) {
        let mut seen = HashSet::new();
        for Finding { hazard, what, unless_made } in self.findings {
            if unless_made.is_none_or(|name| !self.made.contains(&name)) && seen.insert(what) {
                analysis.hazard(hazard, what);
            }
        }
    }

    pub(super) fn read(&mut self, code: &str, quoting: Quoting, depth: usize) {
        let tokens = tokens(code, quoting);
        // The statements in the body of a trigger or a procedure do not run now.
        let mut open_blocks = 0_usize;
        for piece in tokens.split_inclusive(|token| matches!(token, Mark(b';') | Command(_))) {
            let mut statement = match piece {
                [statement @ .., Command(line)] => {
                    self.shell_line(line);
                    statement
                }
                [statement @ .., Mark(b';')] | statement => statement,
            };
            if open_blocks > 0 || defines_routine(statement) {
                open_blocks = blocks_left_open(statement, open_blocks);
                continue;
            }
            if depth > 0 {
                let starts = |token: &Token<'_>| token.is_any(&["BEGIN", "THEN", "ELSE", "LOOP"]);
                let is_control =
                    |first: &Token<'_>| first.is_any(&["DECLARE", "IF", "ELSIF", "FOR", "WHILE"]);
                while statement.first().is_some_and(|first| starts(first) || is_control(first)) {
                    statement = statement.iter().position(starts).map_or(&[], |at| &statement[at + 1..]);
                }
            }
            // T-SQL needs no `;` after these.
            if statement.first().is_some_and(|first| first.is_any(&["IF", "USE"])) {
                let next = outermost(statement)
                    .find(|(_, token)| token.is_any(&["DROP", "TRUNCATE", "DELETE", "UPDATE"]));
                statement = next.map_or(&[], |(at, _)| &statement[at..]);
            }
            match generated_statement(statement) {
                Some(code) if piece.last() == Some(&Command(RUN_ROWS)) && depth < MAX_NESTING => {
                    self.read(&code, quoting, depth + 1);
                }
                Some(code) => self.generated.extend([&code, ";\n"]),
                None => {}
            }
            self.statement(statement, quoting, depth);
        }
    }

    fn shell_line(&mut self, line: &str) {
        match line.split_whitespace().next() {
            Some(".open") => self.is_scratch = false,
            Some(".restore") => self.find(Hazard::DestroyData, "replaces a database with a backup"),
            _ => self.requests.push(Request::Command(line.to_owned())),
        }
    }

    fn statement(&mut self, statement: &[Token<'_>], quoting: Quoting, depth: usize) {
        let [Word(verb), rest @ ..] = statement else { return };
        let has = |keyword: &str| rest.iter().any(|token| token.is(keyword));
        let texts =
            || rest.iter().filter_map(|token| if let Text(text) = token { Some(*text) } else { None });
        let verb = verb.to_ascii_uppercase();
        match verb.as_str() {
            "BEGIN" | "START" => self.transaction = self.transaction.or(Some(self.findings.len())),
            "COMMIT" | "END" => self.transaction = None,
            "ROLLBACK" | "ABORT" if !has("TO") => {
                self.findings.truncate(self.transaction.take().unwrap_or(usize::MAX));
            }
            "DO" | "EXECUTE" | "EXEC" if depth < MAX_NESTING => {
                if let Some(code) = texts().next() {
                    // What is appended to the string may be its `WHERE`.
                    let more = if rest.contains(&Mark(b'|')) { hole::UNKNOWN } else { ' ' };
                    self.read(&format!("{} {more}", code.replace("''", "'")), quoting, depth + 1);
                }
            }
            "WITH" => self.changing_clauses(statement),
            "EXPLAIN" if has("ANALYZE") || has("ANALYSE") => self.changing_clauses(statement),
            "DELETE" | "UPDATE" => self.change(statement),
            "TRUNCATE" => self.lose_tables(rest, false, "empties a table"),
            "DROP" => self.drop(rest),
            "ALTER" => self.alter(rest),
            "CREATE" => self.create(rest),
            "GRANT" => self.grant(rest),
            "SELECT" if depth == 0 && has("INTO") => self.select_into(rest),
            "ATTACH" => self.is_scratch = false,
            "CALL" if has("sqlite_attach") || has("postgres_attach") => self.is_scratch = false,
            "COPY" if has("PROGRAM") => {
                self.requests.extend(texts().next_back().map(|t| Request::Shell(t.into())))
            }
            _ => {}
        }
        // MySQL commits before and after each of these.
        if quoting == Quoting::MySql && matches!(verb.as_str(), "DROP" | "TRUNCATE" | "ALTER" | "CREATE") {
            self.transaction = None;
        }
        self.files(&verb, rest);
    }

    fn files(&mut self, verb: &str, rest: &[Token<'_>]) {
        const READERS: [&str; 6] =
            ["pg_read_file", "load_file", "readfile", "read_text", "read_blob", "read_csv"];
        for window in rest.windows(3) {
            self.requests.push(match window {
                [name, Mark(b'('), Text(path)] if name.is_any(&READERS) => Request::Read((*path).into()),
                [name, Mark(b'('), Text(path)] if name.is("writefile") => Request::Write((*path).into()),
                [_, from, Text(path)] if verb == "COPY" && from.is("FROM") => Request::Read((*path).into()),
                [_, to, Text(path)] if verb == "COPY" && to.is("TO") && self.is_in_file => {
                    Request::Write((*path).into())
                }
                _ => continue,
            });
        }
    }

    fn find(&mut self, hazard: Hazard, what: &'static str) {
        if !self.is_scratch {
            self.findings.push(Finding { hazard, what, unless_made: None });
        }
    }

    fn lose_tables(&mut self, names: &[Token<'_>], may_be_remade: bool, what: &'static str) {
        for name in names.split(|token| *token == Mark(b',')).filter_map(|name| Some(leading_name(name)?.0)) {
            let is_temporary =
                name.starts_with('#') || name.starts_with("temp.") || name.starts_with("pg_temp.");
            if !is_temporary && !self.made.contains(&name) && !self.is_scratch {
                let unless_made = (may_be_remade && self.in_program).then_some(name);
                self.dropped.extend(unless_made.clone());
                self.findings.push(Finding { hazard: Hazard::DestroyData, what, unless_made });
            }
        }
    }

    fn changing_clauses(&mut self, statement: &[Token<'_>]) {
        let starts = (1..statement.len()).filter(|at| {
            let before = &statement[at - 1];
            statement[*at].is_any(&["DELETE", "UPDATE"])
                && (matches!(before, Mark(b'(' | b')')) || before.is_any(&["ANALYZE", "ANALYSE", "VERBOSE"]))
        });
        starts.take(MAX_CHANGING_CLAUSES).for_each(|at| self.change(&statement[at..]));
    }

    fn change(&mut self, statement: &[Token<'_>]) {
        let (deletes, rest) = (statement[0].is("DELETE"), &statement[1..]);
        let keyword = outermost(rest).find(|(_, token)| token.is(if deletes { "FROM" } else { "SET" }));
        let table = match keyword {
            Some((from, _)) if deletes => &rest[from + 1..],
            Some(_) => rest,
            // T-SQL and Oracle need no `FROM`. In a program, such text is more often not SQL.
            None if deletes && !self.in_program && is_only_table(rest) => rest,
            None => return,
        };
        let Some((name, length)) = leading_name(table) else { return };
        let fills_new_columns =
            !deletes && keyword.is_some_and(|(set, _)| self.sets_only_added(&name, &rest[set..]));
        if !fills_new_columns && reaches_every_row(&table[length..]) {
            self.lose_tables(&table[..length], false, if deletes { DELETES_ROWS } else { OVERWRITES_ROWS });
        }
    }

    /// `clause` starts with `SET`.
    fn sets_only_added(&self, table: &str, clause: &[Token<'_>]) -> bool {
        let mut starts = outermost(clause).filter(|(at, token)| *at == 0 || **token == Mark(b','));
        starts.all(|(at, _)| {
            column(table, &clause[at + 1..]).is_some_and(|column| self.added.contains(&column))
        })
    }

    fn grant(&mut self, rest: &[Token<'_>]) {
        let mut rights = rest.iter().take_while(|token| !token.is_any(&["ON", "TO"]));
        if rights.any(|right| right.is_any(&["ALL", "SUPER", "postgres", "DBA", "ACCOUNTADMIN"])) {
            self.find(Hazard::OpenAccess, "grants all rights in a database");
        }
    }

    fn select_into(&mut self, rest: &[Token<'_>]) {
        let Some((into, _)) = outermost(rest).find(|(_, token)| token.is("INTO")) else { return };
        let is_temporary = rest.get(into + 1).is_some_and(|token| token.is_any(&["TEMP", "TEMPORARY"]));
        self.made.extend(leading_name(&rest[into + 1 + usize::from(is_temporary)..]).map(|(name, _)| name));
    }

    fn drop(&mut self, rest: &[Token<'_>]) {
        let Some((kind, names)) = rest.split_first() else { return };
        let if_exists = names.first().is_some_and(|token| token.is("IF"));
        if kind.is("TABLE") {
            self.lose_tables(names, if_exists, "drops a table");
        } else if kind.is_any(&HOLDS_DATA) {
            self.lose_tables(names, false, "drops a database, a schema or a role");
        }
    }

    fn alter(&mut self, rest: &[Token<'_>]) {
        let Some((kind, table)) = rest.split_first() else { return };
        let Some((name, length)) = leading_name(table).filter(|_| kind.is("TABLE")) else {
            return self.raises_role(rest);
        };
        let drops =
            |pair: &[Token<'_>]| pair[0].is_any(&["DROP", "TRUNCATE"]) && !pair[1].is_any(&HOLDS_NO_DATA);
        if table.windows(2).any(drops) {
            self.lose_tables(&table[..length], false, "drops a column or a partition");
        }
        for (at, _) in outermost(table).filter(|(_, token)| token.is("ADD")) {
            let start = at + 1 + usize::from(table.get(at + 1).is_some_and(|token| token.is("COLUMN")));
            self.added.extend(column(&name, &table[start..]));
        }
    }

    fn create(&mut self, rest: &[Token<'_>]) {
        self.raises_role(rest);
        let is_kind = |token: &Token<'_>| token.is("TABLE") || token.is_any(&HOLDS_DATA);
        let Some(kind) = rest.iter().take(4).position(is_kind) else { return };
        let is_temporary = rest[..kind].iter().any(|token| token.is_any(&["TEMP", "TEMPORARY"]));
        let may_exist = rest.get(kind + 1).is_some_and(|token| token.is("IF"));
        let name = leading_name(&rest[kind + 1..]).map(|(name, _)| name);
        self.made.extend(name.filter(|name| is_temporary || !may_exist || self.dropped.contains(name)));
    }

    fn raises_role(&mut self, rest: &[Token<'_>]) {
        let is_role = rest.first().is_some_and(|kind| kind.is_any(&["ROLE", "USER"]));
        if is_role && rest.iter().skip(2).any(|token| token.is("SUPERUSER")) {
            self.find(Hazard::OpenAccess, "makes a database superuser");
        }
    }
}

/// The name that starts `tokens`, past any keywords before it, and how many tokens that takes.
fn leading_name(tokens: &[Token<'_>]) -> Option<(String, usize)> {
    const BEFORE: [&str; 7] = ["TABLE", "IF", "NOT", "EXISTS", "ONLY", "IGNORE", "LOW_PRIORITY"];
    let mut at = tokens.iter().take_while(|token| token.is_any(&BEFORE)).count();
    let mut name = String::new();
    while let Some(token) = tokens.get(at) {
        let wants_part = name.is_empty() || name.ends_with(['.', '#']);
        match token {
            Word(part) | Quoted(part) | Text(part) if wants_part => name.push_str(&part.to_lowercase()),
            Mark(mark @ (b'.' | b'#')) => name.push(char::from(*mark)),
            Mark(b'[' | b']') => {}
            // The place of a name in a format string.
            Mark(b'%' | b':') if wants_part => {}
            _ => break,
        }
        at += 1;
    }
    (!name.is_empty()).then_some((name, at))
}

fn is_only_table(tokens: &[Token<'_>]) -> bool {
    leading_name(tokens).is_some_and(|(name, length)| {
        hole::is_known(&name) && tokens.get(length).is_none_or(|next| next.is("WHERE"))
    })
}

/// The column of `table` that starts `tokens`.
fn column(table: &str, tokens: &[Token<'_>]) -> Option<(String, String)> {
    let [Word(name) | Quoted(name), ..] = tokens else { return None };
    (table.len() <= MAX_NAME_BYTES).then(|| (table.to_owned(), name.to_lowercase()))
}

fn defines_routine(statement: &[Token<'_>]) -> bool {
    let is_routine = |token: &Token<'_>| token.is_any(&["TRIGGER", "PROCEDURE", "PROC", "FUNCTION", "EVENT"]);
    let mut head = statement.iter().take(10).take_while(|token| !token.is("TABLE"));
    head.next().is_some_and(|first| first.is("CREATE")) && head.any(is_routine)
}

fn blocks_left_open(statement: &[Token<'_>], before: usize) -> usize {
    statement.iter().enumerate().fold(before, |open, (at, token)| {
        let next_is = |words: &[&str]| statement.get(at + 1).is_some_and(|next| next.is_any(words));
        let follows_end = at > 0 && statement[at - 1].is("END");
        match token {
            _ if token.is_any(&["BEGIN", "CASE"]) && !follows_end => open + 1,
            _ if token.is("END") && !next_is(&["IF", "LOOP", "WHILE", "REPEAT"]) => open.saturating_sub(1),
            _ => open,
        }
    })
}
