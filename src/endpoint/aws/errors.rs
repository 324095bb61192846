//! Turns the SDK's errors into messages for an operator.

use aws_sdk_route53::error::{BuildError, ProvideErrorMetadata, SdkError};

use super::identity::ASSUME_ROLE;
use crate::endpoint::Error;

/// A failed call. It keeps AWS's code, for the callers to whom some codes are ordinary answers.
#[derive(Debug)]
pub(super) struct Failure {
    code: Option<String>,
    error: Error,
}

impl Failure {
    pub(super) fn new<E>(action: &str, object: &str, error: &SdkError<E>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let failed = format!("{action} failed for {object}");
        let status = error.raw_response().map(|raw| raw.status().as_u16());
        let code = error.code();
        let error = match (code, status) {
            (Some(code), _) => refusal(action, &failed, code, error.message(), status),
            (None, Some(status)) if status >= 400 => {
                refusal(action, &failed, &format!("HTTP {status}"), None, Some(status))
            }
            (None, _) => no_answer(&failed, error),
        };
        Self { code: code.map(str::to_owned), error }
    }

    pub(super) fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    pub(super) fn is_denial(&self) -> bool {
        matches!(self.error, Error::Denied(_))
    }

    pub(super) fn mentions(&self, words: &str) -> bool {
        self.error.to_string().contains(words)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: None, error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

fn refusal(action: &str, failed: &str, code: &str, message: Option<&str>, status: Option<u16>) -> Error {
    let said = match message {
        Some(message) => format!("{failed}: {code}: {}", message.trim_end_matches('.')),
        None => format!("{failed}: {code}"),
    };
    // AWS's text is dropped here: it can quote the signed request, session token included.
    let bad_credentials =
        || Error::Denied(format!("{failed}: AWS rejected the credentials ({code}); correct or renew them"));
    match code {
        "AccessDenied" if action == ASSUME_ROLE => Error::Denied(format!(
            "{said}; allow {action} for the source identity, and check the role's trust policy and the externalID"
        )),
        "MalformedPolicyDocument" | "PackedPolicyTooLarge" | "ValidationError" if action == ASSUME_ROLE => {
            Error::Invalid(format!("{said}; correct the AWSClusterRoleIdentity"))
        }
        "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation" => {
            Error::Denied(format!("{said}; allow {action} with the provider's IAM policy, iam-policy.json"))
        }
        "AuthFailure" | "ExpiredToken" | "IncompleteSignature" | "InvalidClientTokenId" | "SignatureDoesNotMatch" => {
            bad_credentials()
        }
        "PriorRequestNotComplete" | "RequestLimitExceeded" | "Throttling" | "ThrottlingException" => Error::Throttled(
            format!("{said}; this is retried, and if it lasts, look for other busy clients in the account"),
        ),
        "NoSuchHostedZone" => {
            Error::Invalid(format!("{said}; check spec.endpoint.dns.route53.hostedZoneID and the credentials' account"))
        }
        "InvalidDomainName" | "InvalidInput" => Error::Invalid(format!("{said}; check spec.endpoint.dns")),
        "AvailabilityZoneNotSupported"
        | "InvalidConfigurationRequest"
        | "InvalidSecurityGroup"
        | "InvalidSubnet"
        | "InvalidTarget"
        | "SubnetNotFound"
        | "ValidationError" => Error::Invalid(format!("{said}; check spec.endpoint.loadBalancer.aws")),
        "ConflictingDomainExists" => {
            Error::Invalid(format!("{said}; use the zone of that name that the VPC has already"))
        }
        "InvalidVPCId" | "NotAuthorizedException" => Error::Invalid(format!(
            "{said}; check that the VPC exists, and that the cluster's identity is in its account"
        )),
        "OperationNotPermitted" => {
            Error::Invalid(format!("{said}; lift the restriction in AWS, such as deletion protection"))
        }
        _ if code.starts_with("InvalidSubnetID.") || code.starts_with("InvalidGroup.") => {
            Error::Invalid(format!("{said}; check spec.endpoint.loadBalancer.aws"))
        }
        _ if code.starts_with("TooMany") => Error::Unavailable(format!("{said}; raise the account's quota")),
        _ if matches!(status, Some(401 | 403)) => bad_credentials(),
        _ => Error::Unavailable(format!("{said}; this is retried")),
    }
}

fn no_answer(failed: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    let causes: Vec<_> = std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    let causes = causes.join(": ");
    // The SDK reports a fruitless credential chain as a failure to dispatch, in a type that it
    // does not export.
    if causes.contains("credential") || causes.contains("identity") {
        Error::Denied(format!(
            "{failed}: no AWS credentials ({causes}); give the manager a role, \
             or set identityRef or credentialsSecretName in spec.endpoint"
        ))
    } else {
        Error::Unavailable(format!("{failed}: {causes}; check the region, and that the manager can reach AWS"))
    }
}

/// A field that the API always fills, although the SDK makes it optional.
pub(super) fn required<T>(value: Option<T>, what: &str) -> Result<T, Error> {
    value.ok_or_else(|| Error::Unavailable(format!("AWS answered without {what}; this is retried")))
}

pub(super) fn malformed(error: BuildError) -> Error {
    Error::Invalid(format!("cannot build a Route 53 request: {error}; report this as a bug"))
}
