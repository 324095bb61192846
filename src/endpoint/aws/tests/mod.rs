mod association;
mod drift;
mod failures;
mod fake;
mod identities;
mod lifecycle;
mod ownership;
mod permissions;
mod records;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sts::config::SharedCredentialsProvider;

use self::fake::{ACCESS_KEY_ID, Cloud, MANAGER_KEY_ID, ZONE_ID};
use super::identity::Keys;
use super::rate_limit::RateLimit;
use super::{Aws, BalancerSite, Credentials, Identity, MAX_ATTEMPTS, Network, Nlb, Vpc, Zone, ZoneSite};
use crate::capi::AwsRole;
use crate::domain::{IpFamily, Redacted};
use crate::endpoint::ownership::INSTANCE_KEY;
use crate::endpoint::pass::Pass;
use crate::endpoint::{Error, Names, Observed, Owner, Targets};

const NAME: &str = "etcd.prod.example.internal";
const OWNERSHIP_NAME: &str = "_capi-etcd-owner.etcd.prod.example.internal";
const REGION: &str = "eu-west-1";
const INSTANCE: &str = "0123abcd";

/// The back end, an empty fake AWS, and the inputs of the next pass.
struct Bench {
    aws: Aws,
    cloud: Arc<Mutex<Cloud>>,
    names: Names,
    zone: ZoneSite,
    nlb: BalancerSite,
    targets: BTreeSet<IpAddr>,
}

impl Bench {
    async fn new() -> Self {
        let cloud = Arc::new(Mutex::new(Cloud::default()));
        let retries =
            RetryConfig::standard().with_max_attempts(MAX_ATTEMPTS).with_max_backoff(Duration::from_millis(1));
        // Built by hand, so that it has no credential chain and knows no address but the fake's.
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::from_static("us-east-1"))
            .endpoint_url(fake::serve(cloud.clone()).await)
            .credentials_provider(SharedCredentialsProvider::new(Keys::new(MANAGER_KEY_ID, "hush", None, None, "test")))
            .retry_config(retries)
            .build();
        Self {
            aws: Aws::with_config(
                &config,
                RateLimit::new(usize::MAX, Duration::ZERO),
                RateLimit::new(usize::MAX, Duration::ZERO),
            ),
            cloud,
            names: Names {
                owner: Owner { instance: INSTANCE.into(), namespace: "default".into(), name: "prod".into() },
                base: NAME.into(),
                all: [NAME.to_owned()].into(),
                ttl: 5,
            },
            zone: ZoneSite {
                hosted_zone_id: ZONE_ID.into(),
                region: Some(REGION.into()),
                identity: identity(&[]),
                vpc: Some(Vpc { id: "vpc-1".into(), region: REGION.into() }),
                associate_as: None,
            },
            nlb: BalancerSite {
                tags: Default::default(),
                region: REGION.into(),
                hosted_zone_id: ZONE_ID.into(),
                identity: identity(&[]),
                network: Network {
                    vpc_id: "vpc-1".into(),
                    subnet_ids: vec!["subnet-a".into(), "subnet-b".into()],
                    security_group_ids: vec!["sg-1".into()],
                    ip_family: IpFamily::IPv4,
                },
            },
            targets: addresses(&["10.0.1.1", "10.0.2.1"]),
        }
    }

    async fn converged() -> Self {
        let bench = Self::new().await;
        bench.converge().await;
        bench.cloud().take_calls();
        bench
    }

    fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.cloud.lock().unwrap()
    }

    fn rename(&mut self, name: &str) {
        (self.names.base, self.names.all) = (name.to_owned(), [name.to_owned()].into());
    }

    fn act_as(&mut self, identity: Identity) {
        (self.nlb.identity, self.zone.identity) = (identity.clone(), identity);
    }

    fn dns(&self) -> Zone<'_> {
        Zone::new(&self.aws, &self.names, &self.zone)
    }

    fn pass(&self) -> Pass<'_> {
        let nlb = Nlb::new(&self.aws, &self.names, &self.nlb);
        Pass { names: &self.names, dns: Box::new(self.dns()), balancer: Some(Box::new(nlb)) }
    }

    async fn inspect(&self) -> Result<(), Error> {
        self.pass().inspect().await
    }

    async fn observe(&self) -> Result<Observed, Error> {
        self.pass().ensure(&Targets { addresses: self.targets.clone(), ..Targets::default() }).await
    }

    /// Counts trouble as a failure.
    async fn ensure(&self) -> Result<Observed, Error> {
        let observed = self.observe().await?;
        observed.trouble.clone().map_or(Ok(observed), Err)
    }

    async fn remove(&self) -> Result<bool, Error> {
        self.pass().remove().await
    }

    /// One pass must do all the writing, and the next must find everything in order.
    async fn converge(&self) {
        self.ensure().await.unwrap();
        self.cloud().settle();
        let writes = self.cloud().writes().len();
        let ready = Observed { registered: self.targets.clone(), healthy: self.targets.clone(), ..Observed::default() };
        assert_eq!(self.ensure().await, Ok(ready));
        assert_eq!(self.cloud().writes().len(), writes, "a converged pass wrote");
    }

    async fn remove_all(&self) {
        self.remove().await.unwrap();
        self.cloud().settle();
        assert_eq!(self.remove().await, Ok(true));
    }

    /// Exactly one of everything, with the settings that etcd needs.
    fn assert_complete(&self) {
        let cloud = self.cloud();
        let elb = &cloud.elb;
        let ([balancer], [group], [listener]) = (&elb.balancers[..], &elb.groups[..], &elb.listeners[..]) else {
            panic!("not one of each: {elb:#?}");
        };
        for resource in [balancer, group, listener] {
            assert_eq!(resource.tags[INSTANCE_KEY], INSTANCE);
        }
        for (resource, field, value) in [
            (balancer, "Type", "network"),
            (balancer, "Scheme", "internal"),
            (listener, "Protocol", "TCP"),
            (listener, "Port", "2379"),
            (listener, "Forward", group.arn.as_str()),
            (group, "TargetType", "ip"),
            (group, "Protocol", "TCP"),
            (group, "HealthCheckProtocol", "HTTP"),
            (group, "HealthCheckPort", "2381"),
            (group, "HealthCheckPath", "/readyz"),
            (group, "HealthCheckIntervalSeconds", "5"),
            (group, "HealthyThresholdCount", "2"),
            (group, "UnhealthyThresholdCount", "2"),
            (group, "Status", "200"),
        ] {
            assert_eq!(resource.get(field), value, "{field}");
        }
        assert_eq!(balancer.subnets, self.nlb.network.subnet_ids);
        assert_eq!(balancer.security_groups, self.nlb.network.security_group_ids);
        assert_eq!(balancer.attributes["load_balancing.cross_zone.enabled"], "true");
        assert_eq!(group.attributes["deregistration_delay.connection_termination.enabled"], "true");
        assert_eq!(group.attributes["deregistration_delay.timeout_seconds"], "10");
        assert_eq!(group.targets.len(), self.targets.len());
        assert!(group.targets.keys().all(|(_, port)| port == "2379"));

        let mut records = cloud.zone.records.clone();
        records.sort_by_key(|record| record.kind.clone());
        let ownership = records.pop().unwrap();
        assert_eq!(ownership.name, format!("{OWNERSHIP_NAME}."));
        assert!(ownership.value.contains(&format!("instance={INSTANCE},")));
        let kinds: Vec<_> = records.iter().map(|record| record.kind.as_str()).collect();
        match self.nlb.network.ip_family {
            IpFamily::IPv4 => assert_eq!(kinds, ["A"]),
            IpFamily::IPv6 => assert_eq!(kinds, ["A", "AAAA"]),
        }
        for alias in &records {
            assert_eq!(alias.name, format!("{NAME}."));
            assert_eq!(alias.value, format!("{}.", balancer.dns_name().to_lowercase()));
        }
    }

    fn assert_empty(&self) {
        let cloud = self.cloud();
        assert!(cloud.elb.balancers.is_empty() && cloud.elb.groups.is_empty());
        assert!(cloud.zone.records.is_empty(), "{:?}", cloud.zone);
    }
}

/// Keys from a Secret, and then these roles.
fn identity(roles: &[&str]) -> Identity {
    let source = Some(Credentials {
        access_key_id: ACCESS_KEY_ID.into(),
        secret_access_key: Redacted::new("hush-key"),
        session_token: Some(Redacted::new("hush-token")),
    });
    let roles = roles.iter().map(|name| AwsRole { arn: format!("arn:role/{name}"), ..AwsRole::default() });
    Identity { source, roles: roles.collect() }
}

fn addresses(all: &[&str]) -> BTreeSet<IpAddr> {
    all.iter().map(|address| address.parse().unwrap()).collect()
}

/// Asserts the kind of error, and words that its message holds.
#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: Result<T, Error>, kind: fn(String) -> Error, words: &str) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert!(message.contains(words), "{message}");
    assert!(!message.contains("hush"), "{message}");
    assert_eq!(error, kind(message));
}
