//! Serving a page that is held in gzip. A fleet's takes tens of megabytes as text.

use std::io::{Cursor, Read};

use axum::{
    body::Body,
    http::{
        HeaderMap,
        header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use flate2::read::GzDecoder;
use futures::stream;

const PIECE_BYTES: u64 = 64 * 1024;

/// A client that takes no gzip gets the text piece by piece, up to `most_bytes`.
pub fn respond(request: &HeaderMap, format: &'static str, packed: Vec<u8>, most_bytes: u64) -> Response {
    if request.get(ACCEPT_ENCODING).and_then(|list| list.to_str().ok()).is_some_and(|list| list.contains("gzip")) {
        return ([(CONTENT_TYPE, format), (CONTENT_ENCODING, "gzip")], packed).into_response();
    }
    let pieces = stream::try_unfold(GzDecoder::new(Cursor::new(packed)).take(most_bytes), async |mut text| {
        let mut piece = Vec::new();
        (&mut text).take(PIECE_BYTES).read_to_end(&mut piece).map(|count| (count > 0).then_some((piece, text)))
    });
    ([(CONTENT_TYPE, format)], Body::from_stream(pieces)).into_response()
}
