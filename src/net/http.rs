//! One HTTP/1 request on a connection of its own. The caller sets the timeout.

use std::{error::Error, io};

use http_body_util::{BodyExt, Empty};
use hyper::{
    Request, Response, StatusCode,
    body::{Body, Bytes, Incoming},
    client::conn::http1,
    header::{CONNECTION, HOST},
};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_util::io::StreamReader;

use crate::domain::with_causes;

/// Bounds an answer's head, and how much of its body is read at once.
const BUFFER_BYTES: usize = 16 << 10;

/// The body of an answer with status 200, as it arrives. It is cut off after `max_bytes`.
pub async fn get<S>(stream: S, path: &'static str, max_bytes: u64) -> io::Result<impl AsyncBufRead + Send + Unpin>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let request = Request::get(path).header(HOST, "localhost").header(CONNECTION, "close").body(Empty::<Bytes>::new());
    let request = request.map_err(io::Error::other)?;
    let response = send(stream, request).await?;
    if response.status() != StatusCode::OK {
        return Err(io::Error::other(format!("{path} answers {}", response.status().as_u16())));
    }
    Ok(StreamReader::new(response.into_body().map_err(failed).into_data_stream()).take(max_bytes))
}

/// The connection closes once the answer has been read or dropped.
pub async fn send<S, B>(stream: S, request: Request<B>) -> io::Result<Response<Incoming>>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Error + Send + Sync + 'static,
{
    let mut http = http1::Builder::new();
    http.max_buf_size(BUFFER_BYTES);
    let (mut sender, connection) = http.handshake::<_, B>(TokioIo::new(stream)).await.map_err(failed)?;
    tokio::spawn(connection);
    sender.send_request(request).await.map_err(failed)
}

fn failed(error: hyper::Error) -> io::Error {
    io::Error::other(with_causes(&error))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex};

    use super::*;

    async fn body_of(answer: &'static str, max_bytes: u64) -> io::Result<String> {
        let (client, server) = duplex(1024);
        tokio::spawn(async move {
            let (mut server, mut head) = (BufReader::new(server), String::new());
            while server.read_line(&mut head).await.unwrap() > 2 {}
            server.write_all(answer.as_bytes()).await.unwrap();
        });
        let mut text = String::new();
        get(client, "/page", max_bytes).await?.read_to_string(&mut text).await?;
        Ok(text)
    }

    #[tokio::test]
    async fn a_body_is_joined_from_its_chunks_up_to_the_bound() {
        let answer = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\net\r\n2\r\ncd\r\n0\r\n\r\n";
        assert_eq!(body_of(answer, 100).await.unwrap(), "etcd");
        assert_eq!(body_of(answer, 3).await.unwrap(), "etc");
    }

    #[tokio::test]
    async fn another_status_than_200_is_an_error() {
        let error = body_of("HTTP/1.1 503 Service Unavailable\r\n\r\nok", 100).await.unwrap_err();
        assert_eq!(error.to_string(), "/page answers 503");
    }
}
