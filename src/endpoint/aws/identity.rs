//! Whom the calls are made as.

use std::time::{Duration, SystemTime};

use aws_config::Region;
pub(super) use aws_sdk_sts::config::Credentials as Keys;
use aws_sdk_sts::types::PolicyDescriptorType;

use super::Aws;
use super::caller::{Caller, send};
use super::errors::required;
use crate::capi::AwsRole;
use crate::domain::Redacted;
use crate::endpoint::Error;

pub(super) const ASSUME_ROLE: &str = "sts:AssumeRole";
const DEFAULT_SESSION_NAME: &str = "capi-etcd";
/// Leaves room for a call's wait in the queue, its retries, and a clock that is a little wrong.
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: Redacted,
    pub session_token: Option<Redacted>,
}

/// The default is the manager's own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// `None` selects the SDK's default chain.
    pub source: Option<Credentials>,
    /// Assumed in this order, each with the keys of the one before.
    pub roles: Vec<AwsRole>,
}

impl Identity {
    /// A session is kept under all that led to it, so nobody gets one that they could not open.
    fn up_to(&self, roles: usize) -> Self {
        Self { source: self.source.clone(), roles: self.roles.iter().take(roles).cloned().collect() }
    }

    pub(super) async fn keys(&self, aws: &Aws, region: &Region) -> Result<Option<Keys>, Error> {
        let mut longest_first = (1..=self.roles.len()).rev();
        let (held, mut keys) = match longest_first.find_map(|n| Some((n, aws.sessions.get(&self.up_to(n))?))) {
            Some((held, keys)) => (held, Some(keys)),
            None => (0, self.source.as_ref().map(signing_keys).transpose()?),
        };
        for (index, role) in self.roles.iter().enumerate().skip(held) {
            let source = self.up_to(index);
            let caller =
                Caller { aws, identity: &source, region: region.clone(), object: format!("role {}", role.arn) };
            let (session, lifetime) = assume(&caller, keys, role).await?;
            aws.sessions.keep(self.up_to(index + 1), session.clone(), lifetime.saturating_sub(RENEW_BEFORE_EXPIRY));
            keys = Some(session);
        }
        Ok(keys)
    }
}

/// Returns the session's keys, and how long they last.
async fn assume(caller: &Caller<'_>, keys: Option<Keys>, role: &AwsRole) -> Result<(Keys, Duration), Error> {
    let mut request = caller
        .aws
        .sts
        .assume_role()
        .role_arn(&role.arn)
        .role_session_name(role.session_name.as_deref().unwrap_or(DEFAULT_SESSION_NAME))
        .set_external_id(role.external_id.clone())
        .set_duration_seconds(role.duration_seconds)
        .set_policy(role.inline_policy.clone());
    for arn in &role.policy_arns {
        request = request.policy_arns(PolicyDescriptorType::builder().arn(arn).build());
    }
    let answer = send!(aws_sdk_sts, caller, Ok::<_, Error>(keys), ASSUME_ROLE, request)?;
    let session = required(answer.credentials, "the role's credentials")?;
    let expiry = SystemTime::try_from(session.expiration).ok();
    let lifetime = expiry.and_then(|expiry| expiry.duration_since(SystemTime::now()).ok()).unwrap_or_default();
    let keys = Keys::new(session.access_key_id, session.secret_access_key, Some(session.session_token), None, "STS");
    Ok((keys, lifetime))
}

/// Secrets often end in a newline, and the signer must never see what cannot go into a header.
fn signing_keys(credentials: &Credentials) -> Result<Keys, Error> {
    let clean = |key: &str, value: &str| {
        let value = value.trim();
        if value.is_empty() || !value.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::Denied(format!(
                "{key} in the AWS credentials Secret is empty or malformed; correct it"
            )));
        }
        Ok(value.to_owned())
    };
    let token = credentials.session_token.as_ref().map(|token| token.expose());
    let token = token.filter(|token| !token.trim().is_empty());
    Ok(Keys::new(
        clean("AccessKeyID", &credentials.access_key_id)?,
        clean("SecretAccessKey", credentials.secret_access_key.expose())?,
        token.map(|token| clean("SessionToken", token)).transpose()?,
        None,
        "Secret",
    ))
}
