//! Things that one host sent and another received, from packets and from spans.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracefusion_udfs::schema::SpanKind;

use super::Method;
use crate::spans::SpanRecord;

/// A packet passes all of a host's devices within this time. Later, it is another with the same header.
const PASSAGE_NS: i64 = 1_000_000;

pub struct Message {
    pub from: Arc<str>,
    pub to: Arc<str>,
    /// On the sender's clock.
    pub sent: i64,
    /// On the receiver's.
    pub received: i64,
    pub method: Method,
}

/// TCP's sequence and acknowledgement numbers and its flags, which address translation keeps.
pub type PacketKey = [i64; 3];

pub struct Sighting {
    pub key: PacketKey,
    pub host: Arc<str>,
    pub ts: i64,
    pub is_sent: bool,
}

/// A packet counts if exactly two hosts saw it, once each: one first as sent, one first as received.
pub fn from_packets(mut sightings: Vec<Sighting>) -> Vec<Message> {
    sightings.sort_unstable_by(|a, b| (a.key, &a.host, a.ts).cmp(&(b.key, &b.host, b.ts)));
    let message = |same: &[Sighting]| {
        let passages =
            same.chunk_by(|a, b| a.host == b.host && b.ts.saturating_sub(a.ts) < PASSAGE_NS);
        let [a, b] = passages.map(|passage| &passage[0]).take(3).collect::<Vec<_>>()[..] else {
            return None;
        };
        let (sender, receiver) = if a.is_sent { (a, b) } else { (b, a) };
        (a.host != b.host && a.is_sent != b.is_sent).then(|| Message {
            from: Arc::clone(&sender.host),
            to: Arc::clone(&receiver.host),
            sent: sender.ts,
            received: receiver.ts,
            method: Method::Packets,
        })
    };
    sightings.chunk_by(|a, b| a.key == b.key).filter_map(message).collect()
}

/// A server span under a client span is a request and its reply. Any other child may lie outside
/// its parent without a clock being wrong.
pub fn from_spans(spans: &[SpanRecord]) -> Vec<Message> {
    let clients = spans.iter().filter(|span| span.kind == SpanKind::Client);
    let clients: FxHashMap<_, _> =
        clients.map(|span| ((&*span.trace_id, &*span.span_id), span)).collect();
    let message = |from: &SpanRecord, sent: Option<i64>, to: &SpanRecord, received: Option<i64>| {
        let (from, to) = from.host.clone().zip(to.host.clone()).filter(|(from, to)| from != to)?;
        Some(Message { from, to, sent: sent?, received: received?, method: Method::Spans })
    };
    let mut messages = Vec::new();
    for server in spans.iter().filter(|span| span.kind == SpanKind::Server) {
        let Some(client) =
            server.parent_id.as_deref().and_then(|id| clients.get(&(&*server.trace_id, id)))
        else {
            continue;
        };
        messages.extend(message(client, client.start, server, server.start));
        // A client that took less time than its server gave up on the reply.
        if server.period().duration() <= client.period().duration() {
            messages.extend(message(server, server.end, client, client.end));
        }
    }
    messages
}
