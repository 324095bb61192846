//! Any of the lab's AWS accounts, as its root user, and the calls that AWS has seen.

use std::fs;

use anyhow::{Context, Result, ensure};
use capi_etcd::api::names::NAME_LABEL;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Json, Store, at_exit, lab};

const MANAGER_ADDRESS: &str = "10.77.0.2";

#[derive(Clone)]
pub struct Account {
    pub id: String,
}

impl Account {
    /// The one that the managers' own keys belong to.
    pub fn of_the_lab() -> Result<Self> {
        Ok(Self { id: lab::setting("LAB_ACCOUNT_ID")? })
    }

    pub fn fresh() -> Self {
        Self { id: format!("{:012}", fastrand::u64(..1_000_000_000_000)) }
    }

    pub fn call(&self, service: &str, operation: &str, parameters: Value) -> Result<Value> {
        Ok(serde_json::from_str(&lab::host(&["call-aws", &self.id, service, operation, &parameters.to_string()])?)?)
    }

    /// Returns the user's ARN, and its keys as the data of a Secret.
    pub fn create_user(&self, name: &str) -> Result<(String, Value)> {
        let user = self.call("iam", "CreateUser", json!({"UserName": name}))?;
        let key = &self.call("iam", "CreateAccessKey", json!({"UserName": name}))?["AccessKey"];
        let keys = json!({"AccessKeyID": key["AccessKeyId"], "SecretAccessKey": key["SecretAccessKey"]});
        Ok((user["User"]["Arn"].text().to_owned(), keys))
    }

    /// Returns the ARN of a role that only `principal` may assume.
    pub fn create_role(&self, name: &str, principal: &str, external_id: Option<&str>) -> Result<String> {
        let mut statement = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": principal}});
        if let Some(id) = external_id {
            statement["Condition"] = json!({"StringEquals": {"sts:ExternalId": id}});
        }
        let policy = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        let role = self.call("iam", "CreateRole", json!({"RoleName": name, "AssumeRolePolicyDocument": policy}))?;
        Ok(role["Role"]["Arn"].text().to_owned())
    }

    pub fn public_zone(&self, label: &str) -> Result<Zone> {
        self.create_zone(label, json!({}))
    }

    /// It is associated with a VPC that is made for it, as AWS wants one.
    pub fn private_zone(&self, label: &str) -> Result<Zone> {
        let vpc = self.call("ec2", "CreateVpc", json!({"CidrBlock": "10.99.0.0/16"}))?;
        let vpc = json!({"VPCRegion": lab::setting("AWS_REGION")?, "VPCId": vpc["Vpc"]["VpcId"]});
        self.create_zone(label, json!({"HostedZoneConfig": {"PrivateZone": true}, "VPC": vpc}))
    }

    fn create_zone(&self, label: &str, mut request: Value) -> Result<Zone> {
        let name = format!("{label}.{}", lab::setting("LAB_DNS_ZONE")?);
        json_patch::merge(&mut request, &json!({"Name": name, "CallerReference": fastrand::u64(..).to_string()}));
        let made = self.call("route53", "CreateHostedZone", request)?;
        let id = made["HostedZone"]["Id"].text().trim_start_matches("/hostedzone/").to_owned();
        let (account, request) = (self.clone(), json!({"Id": id}));
        at_exit(move || account.call("route53", "DeleteHostedZone", request).map(drop));
        Ok(Zone { account: self.clone(), id, name })
    }

    /// The one balancer that is tagged as the store's.
    pub fn balancer_of(&self, store: Store) -> Result<Value> {
        let mut owned = Vec::new();
        for balancer in self.call("elbv2", "DescribeLoadBalancers", json!({}))?["LoadBalancers"].items() {
            let tags = self.call("elbv2", "DescribeTags", json!({"ResourceArns": [balancer["LoadBalancerArn"]]}))?;
            if tags["TagDescriptions"][0]["Tags"].items().contains(&json!({"Key": NAME_LABEL, "Value": store.name})) {
                owned.push(balancer.clone());
            }
        }
        ensure!(owned.len() == 1, "{} has these balancers in account {}: {owned:?}", store.name, self.id);
        Ok(owned.remove(0))
    }

    /// The names of all balancers and target groups, whoever made them.
    pub fn load_balancing(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for kind in ["LoadBalancer", "TargetGroup"] {
            let answer = self.call("elbv2", &format!("Describe{kind}s"), json!({}))?;
            let found = answer[format!("{kind}s")].items();
            names.extend(found.iter().map(|each| each[format!("{kind}Name")].text().to_owned()));
        }
        Ok(names)
    }
}

#[derive(Clone)]
pub struct Zone {
    account: Account,
    pub id: String,
    pub name: String,
}

impl Zone {
    /// All but those that every zone has.
    pub fn records(&self) -> Result<Vec<Value>> {
        let answer = self.account.call("route53", "ListResourceRecordSets", json!({"HostedZoneId": self.id}))?;
        let records = answer["ResourceRecordSets"].items().iter();
        Ok(records.filter(|record| !["NS", "SOA"].contains(&record["Type"].text())).cloned().collect())
    }

    pub fn vpcs(&self) -> Result<Vec<String>> {
        let answer = self.account.call("route53", "GetHostedZone", json!({"Id": self.id}))?;
        Ok(answer["VPCs"].items().iter().map(|vpc| vpc["VPCId"].text().to_owned()).collect())
    }

    /// The VPCs of other accounts that may be associated.
    pub fn authorizations(&self) -> Result<Vec<Value>> {
        let request = json!({"HostedZoneId": self.id});
        Ok(self.account.call("route53", "ListVPCAssociationAuthorizations", request)?["VPCs"].items().to_vec())
    }
}

#[derive(Debug, Deserialize)]
pub struct Call {
    pub service: String,
    pub action: String,
    pub access_key_id: String,
    pub account: String,
    /// The ARN of the assumed role, or empty.
    pub role: String,
    pub status: u16,
    /// When it arrived, in Unix seconds.
    pub time: f64,
    source: String,
}

impl Call {
    pub fn is_ours(&self) -> bool {
        self.source == MANAGER_ADDRESS
    }
}

/// The calls to AWS from one moment on.
pub struct Calls {
    earlier: usize,
}

impl Calls {
    pub fn from_now() -> Result<Self> {
        Ok(Self { earlier: Self { earlier: 0 }.all()?.len() })
    }

    pub fn all(&self) -> Result<Vec<Call>> {
        let text = fs::read_to_string(lab::folder()?.join("logs/aws-calls.jsonl"))?;
        // The last line may be half written.
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.skip(self.earlier).map(|line| serde_json::from_str(line).context("reading the log of calls")).collect()
    }

    /// Those of this provider's manager.
    pub fn ours(&self) -> Result<Vec<Call>> {
        Ok(self.all()?.into_iter().filter(Call::is_ours).collect())
    }
}
