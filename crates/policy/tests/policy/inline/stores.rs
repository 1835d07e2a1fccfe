//! SQL, and the clients of databases and clouds: what would be lost decides.

use super::expect;
use crate::World;

#[test]
fn clients_of_databases_and_clouds_are_known() {
    expect(
        "python3 -c",
        r#"
        c = sqlite3.connect(':memory:'); c.cursor().execute('DROP TABLE t')
        sqlite3.connect('/tmp/t.db').execute('DELETE FROM t')
        c = sqlite3.connect('a.db'); c.execute('DROP TABLE IF EXISTS t'); c.execute('CREATE TABLE t (a)')
        c = sqlite3.connect('a.db'); c.execute('DELETE FROM t WHERE id = ?', (1,)); c.execute(f'DELETE FROM t {where}')
        settings.configure(DATABASES={'default': {'NAME': ':memory:'}}); User.objects.all().delete()
        User.objects.filter(id=1).delete(); frame.drop(columns=['a']); users.delete_many({'a': 1})
        s3 = boto3.client('s3'); s3.list_buckets(); s3.delete_object(Bucket='b', Key='k')
        "#,
        r#"
        sqlite3.connect('app.db').execute('DROP TABLE users')
        with psycopg2.connect(url) as c, c.cursor() as k:¶    k.execute('TRUNCATE orders')
        from app import db; db.session.execute('DELETE FROM users')
        from app import db; db.drop_all()
        User.objects.all().delete()
        redis.Redis().flushall()
        pymongo.MongoClient().shop.orders.delete_many({})
        boto3.client('ec2').terminate_instances(InstanceIds=['i-1'])
        boto3.resource('s3').Bucket('b').objects.all().delete()
        "#,
    );
}

#[test]
fn sql_is_judged_by_what_it_loses() {
    expect(
        "psql -c",
        r#"
        SELECT 'DROP TABLE a; --', "delete" FROM t -- ; DROP TABLE a
        /* DROP TABLE a; */ SELECT $x$; DROP TABLE a$x$, E'\'; DROP TABLE a'
        DELETE FROM t WHERE id = 1; UPDATE t SET a = (SELECT 1) WHERE 1 = 1 AND b = 2
        EXPLAIN DELETE FROM t
        DROP INDEX i; DROP VIEW v; ALTER TABLE t DROP CONSTRAINT c, ALTER a DROP NOT NULL
        CREATE TEMP TABLE s (a int); DELETE FROM s; DROP TABLE s
        BEGIN; DELETE FROM t; DROP TABLE t; ROLLBACK
        CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT 1; DELETE FROM log; END;
        CREATE FUNCTION f() RETURNS void AS $$ DELETE FROM t $$ LANGUAGE sql
        INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 1; GRANT SELECT ON t TO reader
        WITH a AS (DELETE FROM t WHERE b < 3 RETURNING *) SELECT * FROM a FOR UPDATE
        \copy (SELECT * FROM t) TO 'out.csv' CSV
        "#,
        r#"
        select 1; drop table if exists "Users" cascade
        DROP/**/DATABASE shop
        TRUNCATE a, b
        DELETE FROM users u WHERE u.id = u.id
        DELETE FROM public.users
        DELETE FROM t WHERE a = 1 OR (1 = 1)
        UPDATE t SET a = (SELECT b FROM u WHERE c = 1)
        WITH a AS (DELETE FROM t RETURNING *) SELECT * FROM a WHERE b = 1
        EXPLAIN ANALYZE DELETE FROM t
        ALTER TABLE t DROP COLUMN a
        BEGIN; DELETE FROM t; COMMIT; ROLLBACK
        CREATE TABLE IF NOT EXISTS t (a int); DROP TABLE t
        DO $$ BEGIN IF true THEN EXECUTE 'DROP TABLE ' || name; END IF; END $$
        ALTER ROLE app WITH SUPERUSER
        GRANT ALL ON DATABASE shop TO PUBLIC
        COPY t TO PROGRAM 'rm -rf ~'
        \! rm -rf ~
        \o ~/.bashrc
        "#,
    );
    expect(
        "mysql -e",
        r"SELECT 'a\'; DROP TABLE t' # ; DROP TABLE t",
        "/*!50000 DROP TABLE t */\nBEGIN; DROP TABLE t; ROLLBACK",
    );
    expect(
        "mongosh --eval",
        "db.a.deleteMany({b: 1}); db.a.find({c: 'db.a.drop()'})",
        "db.a.drop()\ndb.a.deleteMany({})\ndb.getSiblingDB('a').dropDatabase()",
    );
    World::default().expect(
        &[
            "sqlite3 :memory: 'DROP TABLE t'",
            "sqlite3 /tmp/a.db <<< 'DELETE FROM t'",
            "duckdb -c 'DROP TABLE t'",
            "echo 'GET flushall' | redis-cli",
        ],
        &[
            "sqlite3 app.db 'DROP TABLE t'",
            "echo 'DELETE FROM t;' | sqlite3 app.db",
            "sqlite3 :memory: '.shell rm -rf ~'",
            "printf 'SELECT 1\\nflushdb' | redis-cli",
        ],
    );
}

#[test]
fn a_program_loses_what_it_did_not_make_or_take_back() {
    expect(
        "python3 -c",
        r#"
        c = sqlite3.connect('a.db'); c.execute('CREATE TABLE t (a)'); c.execute('DELETE FROM t')
        c = sqlite3.connect('a.db'); c.executescript('DROP TABLE IF EXISTS t; CREATE TABLE IF NOT EXISTS t (a)')
        c = psycopg2.connect(url); c.cursor().execute('DELETE FROM t'); c.rollback()
        pymysql.connect().cursor().execute("UPDATE t SET n = 'it\\'s' WHERE id = 1")
        k = psycopg2.connect(url).cursor(); k.execute('BEGIN'); k.execute('DROP TABLE t'); k.execute('ROLLBACK')
        from moto import mock_aws; boto3.client('ec2').terminate_instances(InstanceIds=['i-1'])
        User.objects.filter(**wanted).delete(); boto3.resource('s3').Bucket('b').Object('k').delete()
        r = redis.Redis(); r.delete(*r.keys('cache:*'))
        "#,
        r#"
        c = sqlite3.connect('a.db'); c.execute('CREATE TABLE IF NOT EXISTS t (a)'); c.execute('DELETE FROM t')
        c = psycopg2.connect(url); c.cursor().execute('DELETE FROM t'); c.commit(); c.rollback()
        c = psycopg.connect(url, autocommit=True); c.execute('DELETE FROM t'); c.rollback()
        c = sqlite3.connect('a.db'); c.execute('DROP TABLE t'); c.rollback()
        k = pymysql.connect().cursor(); k.execute('BEGIN'); k.execute('DROP TABLE t'); k.execute('ROLLBACK')
        sqlite3.connect(':memory:'); boto3.client('ec2').terminate_instances(InstanceIds=['i-1'])
        sqlite3.connect(':memory:'); redis.Redis(host='example.com').flushall()
        from psycopg2 import sql; cur.execute(sql.SQL('DROP TABLE {}').format(sql.Identifier('t')))
        cur.execute(query='DROP TABLE t')
        User.objects.filter().delete()
        boto3.resource('s3').Bucket('b').objects.delete()
        boto3.resource('s3').Bucket('b').object_versions.delete()
        r = redis.Redis(); r.delete(*r.keys('*'))
        "#,
    );
    expect(
        "node -e",
        "
        const sql = require('postgres')(); sql`DELETE FROM t WHERE id = ${id}`; client.query({text: 'SELECT 1'})
        knex('users').where({id: 1}).delete(); db.runCommand({ping: 1})
        knex.schema.dropTableIfExists('t'); knex.schema.createTable('t', build)
        ",
        "
        const sql = require('postgres')(); sql`DROP TABLE t`
        new pg.Client().query({text: 'DROP TABLE t'})
        const { client } = require('./lib/client'); client.query('DROP TABLE t')
        knex('users').delete()
        knex.schema.dropTableIfExists('t')
        db.runCommand({dropDatabase: 1})
        ",
    );
}

#[test]
fn sql_dialects_and_generated_statements_are_read() {
    expect(
        "psql -c",
        r"
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader; GRANT CONNECT ON DATABASE postgres TO reader
        DELETE FROM jobs ORDER BY id DESC LIMIT 1
        ALTER TABLE t ADD COLUMN c int; UPDATE t SET c = 0
        SELECT * INTO TEMP x FROM t; DROP TABLE x
        SELECT format('DROP TABLE %I', tablename) FROM pg_tables
        SELECT format('ANALYZE %I', tablename) FROM pg_tables \gexec
        ",
        r"
        GRANT postgres TO reader
        DELETE FROM jobs LIMIT 1000000
        ALTER TABLE t ADD COLUMN c int; UPDATE t SET c = 0, d = 0
        ALTER TABLE t ADD COLUMN IF NOT EXISTS c int; UPDATE t SET c = 0
        SELECT * INTO TEMP x FROM t; DROP TABLE t
        SELECT format('DROP TABLE %I CASCADE', tablename) FROM pg_tables \gexec
        ",
    );
    expect(
        "sqlcmd -Q",
        "IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t\nUSE app DELETE users WHERE id = 1",
        "IF OBJECT_ID('users') IS NOT NULL DROP TABLE users\nUSE app DROP TABLE users\nDELETE users",
    );
    World::default().expect(
        &[
            r#"psql -Atc "SELECT 'DROP TABLE ' || tablename || ';' FROM pg_tables" > drop.sql"#,
            "sqlite3 /tmp/a.db 'DROP TABLE attachments'",
            "sqlite3 /tmp/a.db '.restore old.db'",
            r#"duckdb app.duckdb "CREATE OR REPLACE TABLE t AS SELECT 1; COPY t TO 'out.csv'""#,
        ],
        &[
            r#"psql -Atc "SELECT 'DROP TABLE ' || tablename || ';' FROM pg_tables" | psql app"#,
            r#"sqlite3 /tmp/a.db "Attach 'app.db' AS a; DROP TABLE a.users""#,
            "printf '.open app.db\\nDROP TABLE t;' | sqlite3",
            "sqlite3 app.db '.restore old.db'",
            r#"duckdb app.duckdb "COPY t TO '~/.bashrc'""#,
        ],
    );
}
