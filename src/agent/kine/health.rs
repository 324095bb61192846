//! The health port, which kine does not have.

use std::{convert::Infallible, io, time::Duration};

use hyper::{Request, Response, StatusCode, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::watch};

use crate::{agent::Error, domain::ports, net, protocol::Report};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CONNECTIONS: usize = 256;
const MAX_REQUEST_BYTES: usize = 8192;

/// Answers from the read that the agent makes each second, so that callers cannot load the database.
pub async fn serve_health(reports: watch::Receiver<Report>) -> Result<(), Error> {
    let listener = net::listen(net::everywhere(ports::HEALTH)).or(Err(Error::PortInUse(ports::HEALTH)))?;
    tokio::spawn(accept(listener, reports));
    Ok(())
}

async fn accept(listener: TcpListener, reports: watch::Receiver<Report>) -> Infallible {
    net::listener::accept(listener, MAX_CONNECTIONS, move |stream, _, stranger| {
        let reports = reports.clone();
        let service = service_fn(move |request: Request<_>| {
            let report = reports.borrow();
            let serves = report.view().is_some() && !report.closed;
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), serves)))
        });
        let mut http = http1::Builder::new();
        let exchange =
            http.keep_alive(false).max_buf_size(MAX_REQUEST_BYTES).serve_connection(TokioIo::new(stream), service);
        async move {
            let _ = stranger.within(REQUEST_TIMEOUT, async { exchange.await.map_err(io::Error::other) }).await;
        }
    })
    .await
}

fn answer(path: &str, serves: bool) -> Response<String> {
    let (status, text) = match path {
        "/readyz" | "/livez" if serves => (StatusCode::OK, "ok\n"),
        "/readyz" | "/livez" => (StatusCode::SERVICE_UNAVAILABLE, "kine serves no reads\n"),
        _ => (StatusCode::NOT_FOUND, "not found\n"),
    };
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    response
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;
    use crate::{
        domain::{ClusterId, MemberId},
        protocol::{EtcdStatus, View},
    };

    #[tokio::test]
    async fn it_is_ready_only_while_reads_succeed() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let reports = watch::Sender::new(Report::default());
        tokio::spawn(accept(listener, reports.subscribe()));
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let get = async |path| client.get(format!("http://{address}{path}")).send().await.unwrap().status();

        assert_eq!(get("/readyz").await, 503);
        let status = EtcdStatus {
            cluster: ClusterId(0),
            member: MemberId(1),
            version: "v0.17.6".parse().unwrap(),
            storage: None,
            db_bytes: 0,
            db_used_bytes: 0,
            view: Some(View::of_kine(2)),
        };
        reports.send_modify(|report| report.etcd = Some(status));
        assert_eq!([get("/readyz").await, get("/livez").await, get("/metrics").await], [200, 200, 404]);
        reports.send_modify(|report| report.closed = true);
        assert_eq!(get("/readyz").await, 503);
    }
}
