//! Ballista's scheduler and executor, with our functions and plan nodes.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::utils::{default_config_producer, default_session_builder};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::{TcpListener, TcpStream};

use super::codec::Codec;
use super::scheduler_address;
use crate::error::{Error, Result};

const HEARTBEAT_SECONDS: u64 = 2;
/// How long an executor can be silent before its tasks go to others.
const SILENCE_SECONDS: u64 = 15;
/// How long a query waits for a first executor, and an executor for its scheduler.
const PATIENCE_SECONDS: u64 = 20;

fn session(config: SessionConfig) -> datafusion::error::Result<SessionState> {
    let mut state = default_session_builder(config)?;
    for function in tracefusion_udfs::scalar_functions() {
        state.register_udf(function)?;
    }
    Ok(state)
}

fn failed(server: &str, cause: impl std::fmt::Display) -> Error {
    Error::Query(format!("the {server} stopped: {cause}"))
}

async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = async {
        let listener = TcpListener::bind(address).await?;
        listener.local_addr().map(|address| (listener, address))
    };
    bound.await.map_err(|cause| Error::Input(format!("cannot listen on {address}: {cause}")))
}

fn host_of(ip: IpAddr) -> String {
    if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() }
}

/// The name by which others reach a server.
fn advertised(address: SocketAddr, given: Option<String>) -> Result<String> {
    given.or((!address.ip().is_unspecified()).then(|| host_of(address.ip()))).ok_or_else(|| {
        Error::Input(format!(
            "others cannot connect to {}; give this machine's name with --advertise",
            address.ip()
        ))
    })
}

/// Serves until the process ends. Others reach it at the host `advertise`, or else at `address`.
/// `on_listening` is told the address, which has a free port in place of 0.
pub async fn run_scheduler(
    address: SocketAddr,
    advertise: Option<String>,
    on_listening: impl FnOnce(SocketAddr),
) -> Result<()> {
    let external_host = advertised(address, advertise)?;
    let (listener, address) = listen(address).await?;
    let config = SchedulerConfig {
        external_host,
        bind_host: host_of(address.ip()),
        bind_port: address.port(),
        executor_timeout_seconds: SILENCE_SECONDS,
        expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
        no_executors_grace_period_seconds: PATIENCE_SECONDS,
        override_session_builder: Some(Arc::new(session)),
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let serve = async {
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config))
                .await?;
        on_listening(address);
        start_grpc_service_with_listener(listener, scheduler).await
    };
    serve.await.map_err(|cause| failed("scheduler", cause))
}

/// Works for the scheduler at a URL until the process is told to end, on `cores` or else all.
/// It listens at `address` and at the next port, or with port 0 at two free ones.
pub async fn run_executor(
    scheduler: &str,
    address: SocketAddr,
    advertise: Option<String>,
    cores: Option<usize>,
    memory_limit: Option<usize>,
) -> Result<()> {
    let (scheduler_host, scheduler_port) = scheduler_address(scheduler).map_err(Error::Input)?;
    let external_host = Some(advertised(address, advertise)?);
    wait_for(&format!("{scheduler_host}:{scheduler_port}")).await?;
    let next = if address.port() == 0 { 0 } else { address.port().saturating_add(1) };
    let (data, tasks) =
        (listen(address).await?, listen(SocketAddr::new(address.ip(), next)).await?);
    let directory = tempfile::TempDir::with_prefix("tracefusion-")
        .map_err(|cause| failed("executor", cause))?;
    let functions =
        BallistaFunctionRegistry::from(&session(default_config_producer()).map_err(Error::query)?);
    let config = ExecutorProcessConfig {
        scheduler_host,
        scheduler_port,
        bind_host: host_of(address.ip()),
        external_host,
        port: data.1.port(),
        grpc_port: tasks.1.port(),
        vcores: cores.unwrap_or(0),
        memory_pool_size: memory_limit.map(|bytes| bytes as u64),
        work_dir: Some(directory.path().to_string_lossy().into_owned()),
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        override_function_registry: Some(Arc::new(functions)),
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..ExecutorProcessConfig::default()
    };
    drop((data, tasks));
    start_executor_process(Arc::new(config)).await.map_err(|cause| failed("executor", cause))
}

/// The servers of a cluster are often started together.
async fn wait_for(scheduler: &str) -> Result<()> {
    let connect = async {
        while TcpStream::connect(scheduler).await.is_err() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(PATIENCE_SECONDS), connect)
        .await
        .map_err(|_| Error::Input(format!("cannot connect to a scheduler at {scheduler}")))
}
