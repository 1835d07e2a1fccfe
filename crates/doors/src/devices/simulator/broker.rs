//! Just enough of an MQTT broker for one simulated board, on loopback. Every subscriber gets all that the board says.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::BytesMut;
use parking_lot::Mutex;
use rumqttc::mqttbytes::Error;
use rumqttc::{ConnAck, ConnectReturnCode, Packet, Publish, QoS, SubAck, SubscribeReasonCode, UnsubAck};

use crate::devices::links::MAX_MESSAGE_BYTES;

const WRITE_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Broker {
    pub(super) port: u16,
    subscribers: Arc<Mutex<Vec<TcpStream>>>,
}

impl Broker {
    /// `board` gets whatever a client publishes.
    pub(super) fn start(board: impl Fn(&[u8]) + Clone + Send + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let broker = Self { port: listener.local_addr()?.port(), subscribers: Arc::default() };
        let subscribers = broker.subscribers.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (subscribers, board) = (subscribers.clone(), board.clone());
                thread::spawn(move || serve(&client, &subscribers, board));
            }
        });
        Ok(broker)
    }

    pub(super) fn publish(&self, topic: &str, text: &str) {
        let packet = Packet::Publish(Publish::new(topic, QoS::AtMostOnce, text));
        self.subscribers.lock().retain(|subscriber| write(subscriber, &packet).is_ok());
    }
}

fn serve(
    mut client: &TcpStream,
    subscribers: &Mutex<Vec<TcpStream>>,
    board: impl Fn(&[u8]),
) -> io::Result<()> {
    client.set_nodelay(true)?;
    client.set_write_timeout(Some(WRITE_PATIENCE))?;
    let (mut unread, mut chunk) = (BytesMut::new(), [0; 4096]);
    loop {
        match Packet::read(&mut unread, MAX_MESSAGE_BYTES) {
            Err(Error::InsufficientBytes(_)) => match client.read(&mut chunk)? {
                0 => return Ok(()),
                count => unread.extend_from_slice(&chunk[..count]),
            },
            Ok(Packet::Connect(_)) => {
                write(client, &Packet::ConnAck(ConnAck::new(ConnectReturnCode::Success, false)))?
            }
            Ok(Packet::Subscribe(asked)) => {
                let granted = vec![SubscribeReasonCode::Success(QoS::AtMostOnce); asked.filters.len()];
                write(client, &Packet::SubAck(SubAck::new(asked.pkid, granted)))?;
                subscribers.lock().push(client.try_clone()?);
            }
            Ok(Packet::Publish(message)) => board(&message.payload),
            Ok(Packet::Unsubscribe(asked)) => write(client, &Packet::UnsubAck(UnsubAck::new(asked.pkid)))?,
            Ok(Packet::PingReq) => write(client, &Packet::PingResp)?,
            _ => return Ok(()),
        }
    }
}

fn write(mut client: &TcpStream, packet: &Packet) -> io::Result<()> {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, MAX_MESSAGE_BYTES).map_err(io::Error::other)?;
    client.write_all(&bytes)
}
