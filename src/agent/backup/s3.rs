//! What the AWS CLI finds out or does unasked, and `object_store` has to be told.

use hyper::Request;
use object_store::{
    ClientOptions,
    client::{HttpConnector, HttpRequestBody, ReqwestConnector},
};
use tokio::time::timeout;

use super::{
    folder::CALL_TIMEOUT,
    settings::{Settings, has_any},
};

/// A bucket with Object Lock refuses a write that has none.
pub const CHECKSUM: (&str, &str) = ("aws_checksum_algorithm", "sha256");
const REGION: &str = "aws_region";
const ENDPOINT: &str = "aws_endpoint";

/// Whether a store has refused a write for want of a checksum. Not every store takes one.
pub fn wants_checksum(refusal: &str) -> bool {
    has_any(&refusal.to_ascii_lowercase(), &["content-md5", "x-amz-checksum"])
}

pub async fn complete(settings: &mut Settings, bucket: &str, client: &ClientOptions) {
    let region = settings.get(REGION).or(settings.get("aws_default_region")).cloned();
    if let Some(region) = region.as_ref().filter(|region| region.starts_with("cn-")) {
        settings.entry(ENDPOINT.into()).or_insert(format!("https://s3.{region}.amazonaws.com.cn"));
    }
    let endpoint = settings.get("aws_endpoint_url_s3").or(settings.get(ENDPOINT)).cloned();
    if endpoint.as_ref().is_none_or(|endpoint| endpoint.contains(".amazonaws.com")) {
        settings.entry(CHECKSUM.0.into()).or_insert(CHECKSUM.1.into());
    }
    // A region in the Secret may be only the user's default one.
    let ask_at = match (endpoint, region) {
        (Some(_), Some(_)) => return,
        (Some(endpoint), None) => endpoint,
        (None, region) => format!("https://s3.{}.amazonaws.com", region.as_deref().unwrap_or("us-east-1")),
    };
    // If this fails, so does the next call, with a better error.
    if let Ok(Some(region)) = timeout(CALL_TIMEOUT, region_of(&ask_at, bucket, client)).await {
        settings.insert(REGION.into(), region);
    }
}

/// S3 tells anyone, also when it refuses or redirects them.
async fn region_of(endpoint: &str, bucket: &str, client: &ClientOptions) -> Option<String> {
    let request = Request::head(format!("{}/{bucket}", endpoint.trim_end_matches('/'))).body(HttpRequestBody::empty());
    let answer = ReqwestConnector::default().connect(client).ok()?.execute(request.ok()?).await.ok()?;
    let region = answer.headers().get("x-amz-bucket-region")?.to_str().ok()?;
    let is_label = !region.is_empty() && region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_label.then(|| region.to_owned())
}

#[cfg(test)]
mod tests {
    use axum::{Router, http::StatusCode, routing::head};

    use super::*;

    async fn completed(pairs: &[(&str, &str)]) -> Settings {
        let mut settings = pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        complete(&mut settings, "bucket", &ClientOptions::new().with_allow_http(true)).await;
        settings
    }

    #[tokio::test]
    async fn the_region_is_the_one_that_the_store_names() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let moved = head(async || (StatusCode::MOVED_PERMANENTLY, [("x-amz-bucket-region", "eu-north-1")]));
        tokio::spawn(axum::serve(listener, Router::new().route("/bucket", moved)).into_future());
        let found = completed(&[(ENDPOINT, &url)]).await;
        assert_eq!((found[REGION].as_str(), found.get(CHECKSUM.0)), ("eu-north-1", None));
        assert_eq!(completed(&[(ENDPOINT, &url), (REGION, "garage")]).await[REGION], "garage");
    }

    #[tokio::test]
    async fn aws_gets_checksums_and_china_its_own_domain() {
        let found = completed(&[("aws_default_region", "cn-north-1")]).await;
        assert_eq!((&*found[ENDPOINT], &*found[CHECKSUM.0]), ("https://s3.cn-north-1.amazonaws.com.cn", "sha256"));
    }
}
