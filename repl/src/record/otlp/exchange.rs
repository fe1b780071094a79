//! One export request and its answer, in HTTP's terms or in gRPC's.

use std::convert::Infallible;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;

use super::spool::{Encoding, Refusal, Signal, Spool};

const MAX_REQUEST_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(20);
const GRPC: &str = "application/grpc";
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

impl Refusal {
    /// With gRPC's code. No exporter retries after any of these.
    fn statuses(self) -> (StatusCode, u16) {
        match self {
            Self::Path => (StatusCode::NOT_FOUND, 12),
            Self::Encoding => (StatusCode::UNSUPPORTED_MEDIA_TYPE, 12),
            Self::Size => (StatusCode::PAYLOAD_TOO_LARGE, 8),
            Self::Content => (StatusCode::BAD_REQUEST, 3),
            Self::Room => (StatusCode::INSUFFICIENT_STORAGE, 8),
        }
    }
}

fn header<'a>(request: &'a Request<Incoming>, name: &str) -> &'a str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn unpacked(body: Bytes, compression: &str) -> Result<Bytes, Refusal> {
    let mut plain = Vec::new();
    match compression {
        "" | "identity" => Ok(body),
        "gzip" => match MultiGzDecoder::new(&body[..])
            .take(MAX_REQUEST_BYTES as u64 + 1)
            .read_to_end(&mut plain)
        {
            Ok(..=MAX_REQUEST_BYTES) => Ok(plain.into()),
            Ok(_) => Err(Refusal::Size),
            Err(_) => Err(Refusal::Content),
        },
        _ => Err(Refusal::Encoding),
    }
}

async fn receive(
    request: Request<Incoming>,
    media_type: &str,
    spool: &Spool,
) -> Result<(), Refusal> {
    let signal =
        match request.uri().path().trim_end_matches('/').rsplit_once("v1").map(|(_, rest)| rest) {
            _ if request.method() != Method::POST => return Err(Refusal::Path),
            Some("/traces" | ".TraceService/Export") => Signal::Traces,
            Some("/logs" | ".LogsService/Export") => Signal::Logs,
            Some("/metrics" | ".MetricsService/Export") => Signal::Metrics,
            _ => return Err(Refusal::Path),
        };
    if request.body().size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return Err(Refusal::Size);
    }
    let compression =
        header(&request, if media_type == GRPC { "grpc-encoding" } else { "content-encoding" })
            .to_owned();
    let body = match tokio::time::timeout(
        TIMEOUT,
        Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect(),
    )
    .await
    {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(Refusal::Size),
        _ => return Err(Refusal::Content),
    };
    tokio::task::block_in_place(|| match media_type {
        JSON => spool.add(signal, Encoding::Json, &unpacked(body, &compression)?),
        PROTOBUF => spool.add(signal, Encoding::Protobuf, &unpacked(body, &compression)?),
        GRPC => {
            // A flag for compression and a length come before the message.
            let Some((&[is_packed, a, b, c, d], rest)) = body.split_first_chunk() else {
                return Err(Refusal::Content);
            };
            let message = (u32::from_be_bytes([a, b, c, d]) as usize == rest.len())
                .then(|| body.slice(5..))
                .ok_or(Refusal::Content)?;
            spool.add(
                signal,
                Encoding::Protobuf,
                &unpacked(message, if is_packed == 1 { &compression } else { "" })?,
            )
        }
        _ => Err(Refusal::Encoding),
    })
}

pub async fn answer(
    request: Request<Incoming>,
    spool: Arc<Spool>,
    turns: Arc<Semaphore>,
) -> Result<Response<BoxBody<Bytes, Infallible>>, Infallible> {
    let given = header(&request, "content-type").to_ascii_lowercase();
    let media_type = [GRPC, JSON, PROTOBUF]
        .into_iter()
        .find(|known| given.starts_with(known))
        .unwrap_or("text/plain");
    let _turn = turns.acquire().await;
    let outcome =
        receive(request, media_type, &spool).await.inspect_err(|refusal| spool.count(*refusal));
    let whole = |body: &'static str| Full::new(Bytes::from(body));
    let (status, media_type, body) = match (media_type, outcome) {
        (GRPC, outcome) => {
            let mut trailers = HeaderMap::new();
            trailers.insert(
                "grpc-status",
                outcome.err().map_or(0, |refusal| refusal.statuses().1).into(),
            );
            trailers.extend(outcome.err().map(|refusal| {
                (
                    hyper::header::HeaderName::from_static("grpc-message"),
                    HeaderValue::from_static(refusal.reason()),
                )
            }));
            let empty_message = whole(if outcome.is_ok() { "\0\0\0\0\0" } else { "" });
            (
                StatusCode::OK,
                GRPC,
                empty_message.with_trailers(std::future::ready(Some(Ok(trailers)))).boxed(),
            )
        }
        (_, Ok(())) => {
            (StatusCode::OK, media_type, whole(if media_type == JSON { "{}" } else { "" }).boxed())
        }
        (_, Err(refusal)) => (refusal.statuses().0, "text/plain", whole(refusal.reason()).boxed()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    Ok(response)
}
