//! The `etcd.cluster.x-k8s.io/v1alpha1` API. Doc comments here become `kubectl explain` text.

mod endpoint;
mod etcd_cluster;
#[cfg(test)]
mod generated;
mod machine_template;
pub mod names;
mod policies;
mod status;
mod units;

pub use endpoint::{AwsBalancer, Dns, Endpoint, LoadBalancer, Route53};
pub use etcd_cluster::{Binaries, Checksums, Etcd, EtcdCluster, EtcdClusterSpec, ExtraArg, Role, Wiring};
pub use machine_template::{
    DataDisk, Encoding, File, FileSource, Filesystem, MachineTemplate, SecretKey, TemplateMetadata, TemplateRef, User,
};
pub use policies::{Certificates, Defragmentation, Remediation, Rollout};
pub use status::{EtcdClusterStatus, MemberStatus};
pub use units::{Size, Span};
