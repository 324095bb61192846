//! Where the endpoint is.

use serde::{Deserialize, Serialize};

use crate::api::AwsIdentityRef;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// Empty without an NLB.
    pub region: String,
    /// Empty without Route 53.
    pub hosted_zone_id: String,
    /// The AWSCluster's identity, which removal needs even if the AWSCluster is gone.
    pub cluster_identity: Option<AwsIdentityRef>,
    /// False for an endpoint that was made as the manager, which therefore keeps acting for it.
    #[serde(default)]
    pub follows_cluster: bool,
}
