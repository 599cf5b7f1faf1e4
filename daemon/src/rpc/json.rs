//! The plugins' socket: `forge.v1.Plugins` and `Carrying` as JSON over HTTP/1.1, for a plugin that cannot speak gRPC.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use forge_api::MAX_MESSAGE_BYTES;
use forge_api::v1::carrying_server::Carrying;
use forge_api::v1::plugins_server::Plugins;
use futures_util::{Stream, StreamExt};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde_json::json;
use tokio::net::UnixStream;
use tonic::{Code, Status};

use super::Api;
use crate::forge::Forge;
use crate::loopback;

pub async fn serve_json(forge: Arc<Forge>, clients: impl Stream<Item = UnixStream>) {
    let mut clients = pin!(clients);
    while let Some(client) = clients.next().await {
        let api = Api(Arc::clone(&forge));
        let answer = move |request| answer(api.clone(), request);
        forge.tasks.spawn(loopback::converse(client, forge.shutdown.clone(), answer));
    }
}

async fn answer(api: Api, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, body) = match call(api, request).await {
        Ok(body) => (StatusCode::OK, body),
        Err(error) => {
            let status = match error.code() {
                Code::InvalidArgument => StatusCode::BAD_REQUEST,
                Code::NotFound => StatusCode::NOT_FOUND,
                _ => StatusCode::SERVICE_UNAVAILABLE,
            };
            (status, json!({"error": error.message()}).to_string())
        }
    };
    let response = Response::builder().status(status).header("content-type", "application/json");
    Ok(response.body(body.into()).expect("a valid head"))
}

async fn call(api: Api, request: Request<Incoming>) -> Result<String, Status> {
    let is_carry = request.uri().path() == "/v1/carry";
    if request.method() != Method::POST || !is_carry && request.uri().path() != "/v1/exchange" {
        return Err(Status::not_found("this socket takes `POST /v1/exchange` and `POST /v1/carry`"));
    }
    let kind = if is_carry { "CarriedReport" } else { "PluginReport" };
    let unreadable = |cause: String| Status::invalid_argument(format!("the body must be a {kind} as JSON: {cause}"));
    let body = Limited::new(request.into_body(), MAX_MESSAGE_BYTES).collect().await;
    let body = body.map_err(|cause| unreadable(cause.to_string()))?.to_bytes();
    if is_carry {
        let report = serde_json::from_slice(&body).map_err(|cause| unreadable(cause.to_string()))?;
        return Ok(json!(api.carry(tonic::Request::new(report)).await?.get_ref()).to_string());
    }
    let report = serde_json::from_slice(&body).map_err(|cause| unreadable(cause.to_string()))?;
    let orders = api.exchange(tonic::Request::new(report)).await?;
    Ok(json!(orders.get_ref()).to_string())
}
