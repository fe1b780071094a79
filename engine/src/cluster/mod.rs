//! Queries on a [Ballista](https://datafusion.apache.org/ballista/) cluster.
//!
//! The client plans a query, and the scheduler cuts the plan into tasks. Executors open the stores
//! themselves, with their own keys. Nothing is authenticated or encrypted.

mod client;
mod codec;
mod ordering;
mod recordings;
mod servers;

pub(crate) use client::connect;
pub use servers::{run_executor, run_scheduler};

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;

/// The host and the port in `HOST`, `HOST:PORT` or a URL.
fn scheduler_address(given: &str) -> Result<(String, u16), String> {
    let (scheme, rest) = given.split_once("://").unwrap_or(("http", given));
    let url =
        url::Url::parse(&format!("df://{rest}")).ok().filter(|_| matches!(scheme, "http" | "df"));
    url.and_then(|url| Some((url.host_str()?.to_owned(), url.port().unwrap_or(50050))))
        .ok_or_else(|| "a scheduler's address must be like http://127.0.0.1:50050".to_owned())
}
