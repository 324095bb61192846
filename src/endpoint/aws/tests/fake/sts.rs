use jiff::{SignedDuration, Timestamp};

use super::elb::Params;
use super::{ACCESS_KEY_ID, Answer, MANAGER_KEY_ID, require, xml};

pub const EXTERNAL_ID: &str = "handshake";

/// Each role, a key that it trusts, and the external ID that it asks for. A session's access key ID
/// is the name of its role.
const TRUST: [(&str, &str, &str); 4] = [
    ("hub", ACCESS_KEY_ID, ""),
    ("hub", MANAGER_KEY_ID, ""),
    ("tenant", "hub", EXTERNAL_ID),
    ("dns", ACCESS_KEY_ID, ""),
];

#[derive(Default)]
pub struct Sts {
    pub requests: Vec<Params>,
    /// The access key ID and the token of each valid session.
    pub sessions: Vec<(String, String)>,
    /// How much sooner than asked for sessions expire, in seconds.
    pub early: i64,
}

impl Sts {
    pub(super) fn knows(&self, key: &str, token: Option<&str>) -> bool {
        self.sessions.iter().any(|session| session.0 == key && Some(session.1.as_str()) == token)
    }

    pub(super) fn assume(&mut self, key: &str, p: &Params) -> Answer {
        self.requests.push(p.clone());
        let role = p.get("RoleArn").trim_start_matches("arn:role/");
        let seconds = p.get("DurationSeconds").parse().unwrap_or(3600);
        require(p.get("RoleSessionName").len() >= 2, "ValidationError", "no session name")?;
        require(seconds <= 3600 || key.starts_with("AKID"), "ValidationError", "a chained session lasts an hour")?;
        require(TRUST.contains(&(role, key, p.get("ExternalId"))), "AccessDenied", "not trusted")?;
        let token = format!("hush-{}", self.requests.len());
        self.sessions.push((role.to_owned(), token.clone()));
        let expiry = Timestamp::now() + SignedDuration::from_secs(seconds - self.early);
        let keys = xml("AccessKeyId", role) + &xml("SecretAccessKey", "hush") + &xml("SessionToken", token);
        Ok(xml("Credentials", keys + &xml("Expiration", expiry)))
    }
}
