//! Receives OTLP. Each address takes HTTP and gRPC alike, so any exporter's default works.

mod exchange;
mod spool;

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::error::{Error, Result};
use crate::terminal::note;
pub use spool::Spool;

const USUAL_PORTS: [u16; 2] = [4318, 4317];
const MAX_CONNECTIONS: usize = 512;
/// Bounds the memory that their bodies take.
const MAX_REQUESTS_AT_ONCE: usize = 8;

pub fn addresses(given: &[SocketAddr]) -> Vec<SocketAddr> {
    match given {
        [] => USUAL_PORTS.map(|port| (Ipv4Addr::LOCALHOST, port).into()).into(),
        given => given.into(),
    }
}

/// What points a command's exporters at `address`.
pub fn variables(mut address: SocketAddr) -> Vec<(&'static str, OsString)> {
    const OWN_ENDPOINTS: [(&str, &str); 3] = [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "traces"),
        ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "logs"),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "metrics"),
    ];
    // By default spans wait five seconds to be sent, and a busy program drops some.
    const UNLESS_SET: [(&str, &str); 3] = [
        ("OTEL_TRACES_EXPORTER", "otlp"),
        ("OTEL_BSP_SCHEDULE_DELAY", "500"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "65536"),
    ];
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let is_set = |name| std::env::var_os(name).is_some();
    let own = OWN_ENDPOINTS.into_iter().filter(|(name, _)| is_set(*name));
    let own = own.map(|(name, signal)| (name, format!("http://{address}/v1/{signal}").into()));
    let defaults = UNLESS_SET
        .into_iter()
        .filter(|(name, _)| !is_set(*name))
        .map(|(name, value)| (name, value.into()));
    [("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}").into())]
        .into_iter()
        .chain(own)
        .chain(defaults)
        .collect()
}

pub struct Receiver {
    pub address: SocketAddr,
    spool: Arc<Spool>,
    servers: JoinSet<()>,
}

impl Receiver {
    /// If a usual port is taken, as by a collector, a free one serves in its place.
    pub async fn start(given: &[SocketAddr], spool: Spool) -> Result<Self> {
        let (spool, mut servers, mut bound) = (Arc::new(spool), JoinSet::new(), Vec::new());
        let turns = Arc::new(Semaphore::new(MAX_REQUESTS_AT_ONCE));
        for address in addresses(given) {
            let listener = match TcpListener::bind(address).await {
                Err(cause) if given.is_empty() => {
                    note(format!("warning: cannot listen on {address}: {cause}"));
                    TcpListener::bind((address.ip(), 0)).await
                }
                listener => listener,
            };
            let listener = listener
                .map_err(|cause| Error::Message(format!("cannot listen on {address}: {cause}")))?;
            bound.push(listener.local_addr()?);
            servers.spawn(serve(listener, Arc::clone(&spool), Arc::clone(&turns)));
        }
        Ok(Self { address: bound[0], spool, servers })
    }

    pub async fn slow_span(&self) {
        self.spool.slow_span.notified().await;
    }

    pub fn freeze(&self) {
        self.spool.freeze();
    }

    pub fn finish(self) -> Result<()> {
        drop(self.servers);
        self.spool.finish()
    }
}

async fn serve(listener: TcpListener, spool: Arc<Spool>, turns: Arc<Semaphore>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (spool, turns) = (Arc::clone(&spool), Arc::clone(&turns));
        connections.spawn(async move {
            let service = service_fn(|request| {
                exchange::answer(request, Arc::clone(&spool), Arc::clone(&turns))
            });
            // A connection that breaks is its client's to report.
            let _ = auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), service)
                .await;
        });
    }
}
