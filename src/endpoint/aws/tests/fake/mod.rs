//! An in-process AWS that the real SDK clients talk to. It keeps the rules that moto does not,
//! and nothing in it finishes until a test calls [`Cloud::settle`].

mod elb;
mod route53;
mod sts;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use tokio::net::TcpListener;

pub use self::elb::Elb;
pub use self::route53::{Record, ZONE_ID, Zone};
pub use self::sts::{EXTERNAL_ID, Sts};

pub const ACCESS_KEY_ID: &str = "AKIDFAKE";
/// What the default chain gives.
pub const MANAGER_KEY_ID: &str = "AKIDMANAGER";

/// The body of an answer, or an error's code and message.
type Answer = Result<String, (&'static str, String)>;
pub type Edit = fn(&mut Cloud);

#[derive(Default)]
pub struct Cloud {
    pub elb: Elb,
    pub zone: Zone,
    pub sts: Sts,
    /// The IAM action of every request.
    pub calls: Vec<String>,
    /// The access key ID of every request.
    pub signers: Vec<String>,
    /// Refuses this action with this code, so many times.
    pub refuse: Option<(String, &'static str, usize)>,
    /// Applies the write with this number, from 1, and then reports a failure.
    pub lose_write: Option<usize>,
    /// Someone else's edit, made just before this action.
    pub race: Option<(&'static str, Edit)>,
}

impl Cloud {
    /// Lets the minutes pass that AWS needs.
    pub fn settle(&mut self) {
        self.elb.settle();
        self.zone.pending = false;
    }

    pub fn writes(&self) -> Vec<&str> {
        let names = self.calls.iter().filter(|action| is_write(action));
        names.map(|action| action.split_once(':').unwrap().1).collect()
    }

    /// Each request since the last look, as "action by key".
    pub fn take_calls(&mut self) -> Vec<String> {
        let calls = self.calls.drain(..).zip(self.signers.drain(..));
        calls.map(|(action, key)| format!("{} by {key}", action.split_once(':').unwrap().1)).collect()
    }

    fn answer(&mut self, uri: &Uri, headers: &HeaderMap, body: &str) -> Answer {
        let params = elb::Params::parse(uri.query().unwrap_or(body));
        let action = match route53::action(uri.path(), body) {
            Some(name) => format!("route53:{name}"),
            None if params.get("Action") == "AssumeRole" => "sts:AssumeRole".to_owned(),
            None => format!("elasticloadbalancing:{}", params.get("Action")),
        };
        let (service, name) = action.split_once(':').unwrap();
        self.calls.push(action.clone());

        let signature = headers["authorization"].to_str().unwrap();
        let key = signature.split(['=', '/']).nth(1).unwrap();
        self.signers.push(key.to_owned());
        let token = headers.get("x-amz-security-token").map(|token| token.to_str().unwrap());
        let signed = [ACCESS_KEY_ID, MANAGER_KEY_ID].contains(&key) || self.sts.knows(key, token);
        // Like AWS, this quotes the request.
        require(signed, "SignatureDoesNotMatch", &format!("{headers:?}"))?;
        if let Some((refused, code, times @ 1..)) = &mut self.refuse
            && *refused == action
        {
            *times -= 1;
            return Err((*code, "refused".to_owned()));
        }
        if let Some((_, edit)) = self.race.take_if(|(before, _)| *before == name) {
            edit(self);
        }

        let answer = if service == "route53" {
            self.zone.handle(name, key, uri.path(), &params, body)?
        } else if service == "sts" {
            xml("AssumeRoleResult", self.sts.assume(key, &params)?)
        } else {
            assert!(signature.contains("/eu-west-1/"), "{signature}");
            xml(&format!("{name}Result"), self.elb.handle(name, &params)?)
        };
        let lost = is_write(&action) && self.lose_write == Some(self.writes().len());
        require(!lost, "AnswerLost", "the write was applied")?;
        Ok(xml(&format!("{name}Response"), answer))
    }
}

/// Returns the URL of the new server.
pub async fn serve(cloud: Arc<Mutex<Cloud>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let router = Router::new().fallback(respond).with_state(cloud);
    tokio::spawn(async move { axum::serve(listener, router).await.unwrap() });
    url
}

async fn respond(
    State(cloud): State<Arc<Mutex<Cloud>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    let answer = cloud.lock().unwrap().answer(&uri, &headers, &body);
    match answer {
        Ok(body) => (StatusCode::OK, body),
        Err((code, message)) => {
            let error = xml("Code", code) + &xml("Message", message);
            (StatusCode::BAD_REQUEST, xml("ErrorResponse", xml("Error", error)))
        }
    }
}

pub fn is_write(action: &str) -> bool {
    ![":Assume", ":Describe", ":Get", ":List"].iter().any(|verb| action.contains(verb))
}

fn require(holds: bool, code: &'static str, message: &str) -> Result<(), (&'static str, String)> {
    if holds { Ok(()) } else { Err((code, message.to_owned())) }
}

fn xml(tag: &str, content: impl std::fmt::Display) -> String {
    format!("<{tag}>{content}</{tag}>")
}
