//! Whether a name already resolves as it should.

use std::{collections::BTreeSet, net::IpAddr};

use hickory_proto::{
    op::ResponseCode,
    rr::{RData, RecordType},
};

use super::{
    Destination, Error,
    name_server::{DNS_TIMEOUT, NameServer, absolute, plain, question},
};

/// Stands in for the `*` of a wildcard.
const PROBE_LABEL: &str = "capi-etcd-probe";

#[derive(Default)]
struct Answer {
    /// The CNAMEs on the way. The system's resolver does not tell them.
    hosts: BTreeSet<String>,
    addresses: BTreeSet<IpAddr>,
    /// Why there may be nothing.
    remark: Option<String>,
}

/// Asks `server`, or else the system's resolver. Returns what is amiss, if anything.
pub(super) async fn mismatch(server: Option<&str>, name: &str, wanted: &Destination) -> Result<Option<String>, Error> {
    let name = name.strip_prefix("*.").map_or_else(|| name.to_owned(), |parent| format!("{PROBE_LABEL}.{parent}"));
    let answer = resolve(server, &name).await?;
    let (has_arrived, wanted) = match wanted {
        Destination::Addresses(addresses) => (answer.addresses == *addresses, listed(addresses)),
        // A provider may serve an alias as addresses, and a balancer may give only some of its own at a time.
        Destination::Host { name: host, .. } if !answer.hosts.contains(host) && !answer.addresses.is_empty() => {
            (!resolve(server, host).await?.addresses.is_disjoint(&answer.addresses), host.clone())
        }
        Destination::Host { name: host, .. } => (answer.hosts.contains(host), host.clone()),
    };
    let seen = match answer {
        Answer { addresses, .. } if !addresses.is_empty() => listed(&addresses),
        Answer { hosts, .. } if !hosts.is_empty() => listed(&hosts),
        Answer { remark: Some(remark), .. } => format!("nothing ({remark})"),
        Answer { .. } => "nothing".into(),
    };
    let asked = server.map_or("the manager's resolver".into(), |server| format!("DNS server {server}"));
    Ok((!has_arrived).then(|| format!("{name} resolves to {seen} at {asked}, instead of {wanted}")))
}

fn listed(items: &BTreeSet<impl ToString>) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

async fn resolve(server: Option<&str>, name: &str) -> Result<Answer, Error> {
    let mut answer = Answer::default();
    let Some(server) = server else {
        // The final dot keeps the search list out of it.
        match tokio::time::timeout(DNS_TIMEOUT, tokio::net::lookup_host((format!("{name}."), 0))).await {
            Ok(Ok(found)) => answer.addresses = found.map(|address| address.ip()).collect(),
            Ok(Err(error)) => answer.remark = Some(error.to_string()),
            Err(_) => answer.remark = Some(format!("no answer within {} s", DNS_TIMEOUT.as_secs())),
        }
        return Ok(answer);
    };
    let mut server = NameServer::connect(server).await?;
    for kind in [RecordType::A, RecordType::AAAA] {
        let mut request = question(&absolute(name)?, kind);
        request.metadata.recursion_desired = true;
        let (reply, _) = server.exchange(&request).await?;
        if reply.response_code != ResponseCode::NoError {
            answer.remark = Some(reply.response_code.to_string());
        }
        for record in &reply.answers {
            answer.addresses.extend(record.data.ip_addr());
            if let RData::CNAME(host) = &record.data {
                answer.hosts.insert(plain(&host.0));
            }
        }
    }
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use hickory_proto::{
        op::Message,
        rr::{Record, rdata::CNAME},
    };
    use tokio::net::TcpListener;

    use super::*;
    use crate::endpoint::name_server::{read_frame, write_frame};

    async fn serve(listener: TcpListener, zone: &[(&str, &str)]) {
        while let Ok((mut stream, _)) = listener.accept().await {
            while let Ok(request) = read_frame(&mut stream).await {
                let mut reply = Message::from_vec(&request).unwrap().into_response();
                let name = reply.queries[0].name.clone();
                for (_, data) in zone.iter().filter(|(owner, _)| *owner == plain(&name)) {
                    let host = |_| RData::CNAME(CNAME(absolute(data).unwrap()));
                    let data = data.parse::<IpAddr>().map_or_else(host, RData::from);
                    reply.add_answer(Record::from_rdata(name.clone(), 5, data));
                }
                write_frame(&mut stream, &reply.to_vec().unwrap()).await.unwrap();
            }
        }
    }

    async fn judge(zone: &[(&str, &str)], name: &str, wanted: &str) -> Option<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = listener.local_addr().unwrap().to_string();
        let host = Destination::Host { name: wanted.into(), alias: None };
        let wanted = wanted.parse::<IpAddr>().map_or(host, |address| Destination::Addresses([address].into()));
        tokio::select! {
            () = serve(listener, zone) => panic!("the server stopped"),
            result = mismatch(Some(&server), name, &wanted) => result.unwrap().map(|text| text.replace(&server, "S")),
        }
    }

    #[tokio::test]
    async fn addresses_must_be_exactly_the_wanted_ones() {
        let zone = [("e.test", "192.0.2.1"), ("e.test", "2001:db8::9")];
        assert_eq!(judge(&zone[..1], "e.test", "192.0.2.1").await, None);
        assert_eq!(
            judge(&zone, "e.test", "192.0.2.1").await.unwrap(),
            "e.test resolves to 192.0.2.1, 2001:db8::9 at DNS server S, instead of 192.0.2.1"
        );
        assert!(judge(&[], "e.test", "192.0.2.1").await.unwrap().contains("resolves to nothing"));
    }

    #[tokio::test]
    async fn a_wildcard_is_judged_by_a_name_under_it() {
        assert_eq!(judge(&[("capi-etcd-probe.e.test", "192.0.2.1")], "*.e.test", "192.0.2.1").await, None);
    }

    #[tokio::test]
    async fn a_host_is_reached_by_a_cname_or_by_one_of_its_addresses() {
        assert_eq!(judge(&[("e.test", "lb.test")], "e.test", "lb.test").await, None);
        assert!(judge(&[("e.test", "old.test")], "e.test", "lb.test").await.unwrap().contains("resolves to old.test"));
        let zone = [("e.test", "192.0.2.1"), ("lb.test", "192.0.2.2"), ("lb.test", "192.0.2.1")];
        assert_eq!(judge(&zone, "e.test", "lb.test").await, None);
        assert!(judge(&zone[..2], "e.test", "lb.test").await.is_some());
    }
}
