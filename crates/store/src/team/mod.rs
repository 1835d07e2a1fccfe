//! A team's hub in PostgreSQL, which does all the coordination: a replica keeps nothing of its own.

mod acts;
mod address;
mod hosts;
mod intake;
mod invites;
mod orders;
mod people;
mod profiles;
mod reading;
mod schema;
mod search;
mod stream;

use std::future::poll_fn;
use std::time::Duration;

use creel_record::{Damage, SigningKey};
use deadpool_postgres::{GenericClient, Manager, Pool, PoolError, Runtime};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::acts::{ACT, OWN_LOG, Wake};
pub use self::hosts::{Census, Host, HostFilter, Member, Report, Target};
pub use self::intake::Received;
pub use self::invites::MAX_INVITE_LIFE;
pub use self::orders::{Done, WaitingHold};
pub use self::people::{LOGIN_LIFE, Login, Person};
pub use self::profiles::Group;
pub use self::reading::Conversation;
pub use self::schema::MIGRATIONS;
pub use self::search::Found;
pub use self::stream::Streamed;

const CONNECTIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(10);

pub type Result<T, E = TeamError> = std::result::Result<T, E>;
type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Debug, thiserror::Error)]
pub enum TeamError {
    /// Here and below, with the cause and the fix.
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("cannot use the hub's database: {0}")]
    Database(String),
    #[error(transparent)]
    Store(#[from] crate::Error),
}

pub struct Team {
    pool: Pool,
    config: Config,
    tls: Option<MakeRustlsConnect>,
    key: SigningKey,
}

impl Team {
    /// Connects, and brings the schema up to date. `tls` is asked for a database that is not on this machine,
    /// and with `has_authority` for any that is reached over TCP.
    pub async fn open(
        url: &str,
        has_authority: bool,
        tls: impl FnOnce() -> Result<rustls::ClientConfig, String>,
    ) -> Result<Self> {
        let mut config = address::read(url, has_authority)?;
        config.application_name("creel").connect_timeout(PATIENCE).keepalives_idle(3 * PATIENCE);
        config.tcp_user_timeout(3 * PATIENCE);
        let tls = (config.get_ssl_mode() != SslMode::Disable).then(tls).transpose();
        let tls = tls.map_err(TeamError::Database)?.map(MakeRustlsConnect::new);
        let manager = match tls.clone() {
            Some(tls) => Manager::new(config.clone(), tls),
            None => Manager::new(config.clone(), NoTls),
        };
        let pool = Pool::builder(manager)
            .max_size(CONNECTIONS)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(PATIENCE))
            // The driver times only the TCP handshake.
            .create_timeout(Some(2 * PATIENCE));
        let pool = pool.build().map_err(|error| TeamError::Database(error.to_string()))?;
        let key = schema::prepare(&mut pool.get().await?, MIGRATIONS).await?;
        Ok(Self { pool, config, tls, key })
    }

    /// Signs profiles, orders and the hub's own log, and countersigns the hosts' checkpoints.
    pub fn key(&self) -> &SigningKey {
        &self.key
    }

    /// As a newer Creel would, with further steps.
    pub async fn migrate(&self, steps: &[&str]) -> Result<()> {
        schema::prepare(&mut self.pool.get().await?, steps).await.map(drop)
    }

    pub async fn ping(&self) -> Result<()> {
        self.rows("SELECT 1", &[]).await.map(drop)
    }

    /// Hands on what any replica announces, until the connection is lost. It starts with [`Wake::All`], for what was missed.
    pub async fn listen(&self, hear: impl Fn(Wake)) -> Result<()> {
        match self.tls.clone() {
            Some(tls) => relay(self.config.connect(tls), hear).await,
            None => relay(self.config.connect(NoTls), hear).await,
        }
    }

    /// Drops the invites and logins that have run out, so that no clock that is set back revives them, and those
    /// that would last too long since it was ahead when they were made.
    pub async fn expire(&self) -> Result<()> {
        let sql = "WITH ended AS (DELETE FROM invites WHERE expires - now_ms() NOT BETWEEN 0 AND $1)
                   DELETE FROM logins WHERE expires - now_ms() NOT BETWEEN 0 AND $2";
        let [invite, login] =
            [MAX_INVITE_LIFE, LOGIN_LIFE].map(|life| (life + Duration::from_hours(1)).as_millis() as i64);
        self.rows(sql, &[&invite, &login]).await.map(drop)
    }

    /// Drops old orders. A host keeps its tasks for a week, and until then may send their letters again.
    pub async fn prune(&self) -> Result<()> {
        self.rows("DELETE FROM orders WHERE created < now_ms() - 9 * 86400000::int8", &[]).await.map(drop)
    }

    async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        rows(&self.pool.get().await?, sql, params).await
    }

    async fn row(&self, sql: &str, params: Params<'_>) -> Result<Option<Row>> {
        Ok(self.rows(sql, params).await?.pop())
    }
}

async fn rows(db: &impl GenericClient, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
    Ok(db.query(&db.prepare_cached(sql).await?, params).await?)
}

async fn relay<S: AsyncRead + AsyncWrite + Unpin, T: AsyncRead + AsyncWrite + Unpin>(
    connecting: impl Future<Output = Result<(Client, Connection<S, T>), tokio_postgres::Error>>,
    hear: impl Fn(Wake),
) -> Result<()> {
    let (client, mut connection) = timeout(2 * PATIENCE, connecting).await.map_err(|_| silent())??;
    // Its own notice tells that it is listening. Other replicas ignore that.
    let hello = format!("hello {}", hex::encode(crate::keys::random::<8>()?));
    let start = format!("LISTEN creel; NOTIFY creel, '{hello}'");
    let follow = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notice) = message? {
                hear(if notice.payload() == hello { Wake::All } else { Wake::read(notice.payload()) });
            }
        }
        Ok(())
    };
    Ok(futures_util::future::try_join(client.batch_execute(&start), follow).await.map(drop)?)
}

fn silent() -> TeamError {
    TeamError::Database("it does not answer in time; check its address and its load".into())
}

/// PostgreSQL's text cannot hold a zero.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

impl From<tokio_postgres::Error> for TeamError {
    fn from(error: tokio_postgres::Error) -> Self {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        Self::Database(match error.as_db_error() {
            Some(said) => said.message().into(),
            None => cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")),
        })
    }
}

impl From<PoolError> for TeamError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Timeout(_) => silent(),
            other => Self::Database(other.to_string()),
        }
    }
}

impl From<serde_json::Error> for TeamError {
    fn from(error: serde_json::Error) -> Self {
        Self::Database(format!("a row was edited: {error}"))
    }
}
