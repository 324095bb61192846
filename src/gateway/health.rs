//! The health port. Checks go on to etcd, so they pass only if both are alive.

use std::{convert::Infallible, io, net::SocketAddr, time::Duration};

use hyper::{Request, Response, StatusCode, body::Incoming, server, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use super::{
    MAX_STRANGERS, ORDERS_PATH, PROTOCOL_PATH,
    body::{Body, text},
    reload::InForce,
};
use crate::{
    net::{http, listener},
    protocol::PROTOCOL,
};

/// For a connection, which carries one request. Without quorum, etcd takes 7 s to say so.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn serve(listener: TcpListener, etcd: SocketAddr, in_force: &InForce) -> Infallible {
    listener::accept(listener, MAX_STRANGERS, |stream, from, stranger| {
        let in_force = in_force.clone();
        async move {
            let service = service_fn(|request| answer(request, etcd, &in_force));
            let exchange =
                server::conn::http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            let exchange = async { exchange.await.map_err(io::Error::other) };
            if let Err(error) = stranger.within(EXCHANGE_TIMEOUT, exchange).await {
                tracing::debug!(%from, %error, "a health check broke off");
            }
        }
    })
    .await
}

async fn answer(request: Request<Incoming>, etcd: SocketAddr, in_force: &InForce) -> io::Result<Response<Body>> {
    let answer = if request.uri().path() == ORDERS_PATH {
        in_force.digest().map(|digest| text(StatusCode::OK, digest))
    } else if request.uri().path() == PROTOCOL_PATH {
        Ok(text(StatusCode::OK, PROTOCOL.to_string()))
    } else {
        forward(request, etcd).await.map_err(|error| format!("etcd does not answer at {etcd}: {error}"))
    };
    Ok(answer.unwrap_or_else(|reason| text(StatusCode::SERVICE_UNAVAILABLE, reason)))
}

async fn forward(request: Request<Incoming>, etcd: SocketAddr) -> io::Result<Response<Body>> {
    let stream = TcpStream::connect(etcd).await?;
    Ok(http::send(stream, request).await?.map(Body::Relayed))
}
