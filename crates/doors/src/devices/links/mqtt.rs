//! A broker. The client library would send its queue again after a reconnection, so each connection gets a new client.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use creel_policy::device::Broker;
use rumqttc::{
    Client, ConnectReturnCode, ConnectionError, Event, LastWill, MqttOptions, NetworkOptions, Outgoing,
    Packet, Publish, PublishOptions, QoS, SubscribeFilterInput, SubscribeReasonCode, TlsConfiguration,
    Transport,
};
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{Live, MAX_MESSAGE_BYTES, Message, Outlet};
use crate::credentials::{self, Credentials};
use crate::devices::commands::{halting, new_id};

/// The broker publishes the will after one and a half times this.
const KEEP_ALIVE_SECONDS: u16 = 5;
/// For a link that drives nothing, and so has no will.
const LISTENERS_KEEP_ALIVE_SECONDS: u16 = 30;
/// The library pings only while nothing else is sent, so a link that keeps sending asks for a sign of life itself.
const PROBE_GAP: Duration = Duration::from_secs(2);
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// Far more than a healthy connection ever has waiting.
const MAX_UNSENT: usize = 256;
const MAX_UNREAD: usize = 4096;

struct Publisher {
    client: Client,
    broker: Broker,
    probed: Instant,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Login {
    username: Option<String>,
    password: Option<String>,
}

pub(super) fn listen(live: &Arc<Live>, link: usize, broker: &Broker) -> Result<()> {
    let (client, mut connection) =
        Client::builder(options(live, link, broker)?).capacity(MAX_UNSENT).try_build()?;
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    connection.eventloop.set_network_options(network);
    let topics = [&broker.state_topic, &broker.ack_topic].into_iter().chain(broker.topics.values());
    client
        .try_subscribe_many(topics.map(|topic| SubscribeFilterInput::new(topic.clone(), QoS::AtMostOnce)))?;
    // This thread also sends the stop, so it must never wait for a reading to be taken in.
    let (inbox, messages) = mpsc::sync_channel::<Publish>(MAX_UNREAD);
    let own = broker.clone();
    live.spawn(move |live| messages.iter().for_each(|message| hear(live, link, &own, &message)));
    let mut publisher = Some(Publisher { client, broker: broker.clone(), probed: Instant::now() });
    let mut unanswered_since = None;
    for event in connection.iter() {
        let event = event.map_err(|error| explain(&error, live))?;
        if matches!(event, Event::Incoming(_)) {
            unanswered_since = None;
        }
        match event {
            Event::Outgoing(Outgoing::Unsubscribe(_)) => ensure!(
                unanswered_since.get_or_insert_with(Instant::now).elapsed() < PROBE_PATIENCE,
                "has stopped answering; check that it runs, and the network"
            ),
            Event::Incoming(Packet::SubAck(answer)) => {
                let is_refused = answer.return_codes.contains(&SubscribeReasonCode::Failure);
                ensure!(!is_refused, "does not let this login subscribe; check the broker's access list");
                publisher.take().into_iter().for_each(|publisher| live.connected(link, Box::new(publisher)));
            }
            Event::Incoming(Packet::Publish(message)) if inbox.try_send(message.clone()).is_err() => {
                live.drop_message(link, "a message", "they come faster than Creel takes them in");
            }
            Event::Incoming(Packet::PingResp) => {
                ensure!(publisher.is_none(), "does not answer the subscription; check the broker's log");
            }
            _ => {}
        }
    }
    Ok(())
}

fn hear(live: &Live, link: usize, broker: &Broker, Publish { topic, payload, retain, .. }: &Publish) {
    let text = String::from_utf8_lossy(payload);
    match broker.topics.iter().find(|(_, own)| own.as_bytes() == topic) {
        _ if *retain => live.drop_message(link, &text, "the broker had retained it, and its age is unknown"),
        Some((sensor, _)) => {
            _ = live.sense_all(link, &Map::from_iter([(sensor.clone(), Value::from(text.trim()))]))
        }
        None => live.hear(link, payload),
    }
}

fn options(live: &Live, link: usize, broker: &Broker) -> Result<MqttOptions> {
    let (device, home) = (&live.device, &live.home);
    // The broker drops an older connection of the same name, and so all that is still on its way there.
    let machine = rustix::system::uname();
    let name = Sha256::digest(format!("{:?} {:?} {} {link}", machine.nodename(), home.folder, device.name));
    let mut options =
        MqttOptions::new(format!("creel{}", hex::encode(&name[..9])), (&*broker.host, broker.port));
    options
        .set_keep_alive(LISTENERS_KEEP_ALIVE_SECONDS)
        .set_max_packet_size(MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
    let wired = &device.links[link];
    if !wired.drives.is_empty() {
        options.set_keep_alive(KEEP_ALIVE_SECONDS).set_last_will(LastWill::new(
            &broker.command_topic,
            halting(wired, &new_id()),
            QoS::AtMostOnce,
            false,
        ));
    }
    let table = || format!("has no login: [device.{}] in {}", device.name, credentials::file(home).display());
    let login = Credentials::read(home, &["device", &device.name]).with_context(table)?.parsed::<Login>();
    match login.context("it takes `username` and `password`, each in quotes").with_context(table)? {
        Login { username: Some(username), password: Some(password) } => {
            _ = options.set_credentials(username, password)
        }
        Login { username: Some(username), password: None } => _ = options.set_username(username),
        Login { username: None, password: Some(_) } => bail!("{}: `username` is missing", table()),
        Login { username: None, password: None } => {}
    }
    if broker.has_tls {
        let tls =
            crate::tls::client(broker.ca_file.as_ref().map(|path| home.expand(Path::new(path))).as_deref())?;
        options.set_transport(Transport::tls_with_config(TlsConfiguration::Rustls(tls.into())));
    }
    Ok(options)
}

fn explain(error: &ConnectionError, live: &Live) -> anyhow::Error {
    match error {
        ConnectionError::ConnectionRefused(
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized,
        ) => {
            let (name, file) = (&live.device.name, credentials::file(&live.home));
            anyhow!(
                "refuses the login; set `username` and `password` under [device.{name}] in {}",
                file.display()
            )
        }
        ConnectionError::Tls(error) => anyhow!(
            "failed at TLS ({error}); its certificate must name this host, and come from a known authority or the one in `ca-file`"
        ),
        ConnectionError::MqttState(error) => {
            anyhow!("has ended the connection ({error}); check that it runs, and whether it wants `mqtts://`")
        }
        error => anyhow!("cannot be reached ({error}); check that it runs, and its address"),
    }
}

impl Outlet for Publisher {
    /// At a higher QoS, a broker would keep it for a board that is away.
    fn send(&mut self, message: Message, text: &str) -> Result<(), String> {
        let Broker { heartbeat_topic, command_topic, .. } = &self.broker;
        let topic = if message == Message::Heartbeat { heartbeat_topic } else { command_topic };
        let sent = self.client.try_publish(topic.clone(), text, PublishOptions::at_most_once());
        if self.probed.elapsed() >= PROBE_GAP {
            self.probed = Instant::now();
            // A broker must acknowledge this, though there is no such subscription.
            let _ = self.client.try_unsubscribe(heartbeat_topic.clone());
        }
        sent.map_err(|_| "takes nothing in".into())
    }
}
