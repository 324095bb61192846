//! Ending TCP connections that etcd holds, for which it has no call of its own.

use std::net::IpAddr;

use super::systemd;

/// Resets those that pass a filter of `ss`. Left alone they would time out, so a failure only costs time.
pub async fn reset(filter: &str) {
    if let Err(error) = systemd::run("ss", &["--kill", "--tcp", "--numeric", "state", "connected", filter]).await {
        tracing::warn!(%error, "cannot reset connections");
    }
}

/// A filter for any of `addresses` on one `side`, `src` or `dst`. `None` if there are none.
pub fn any_of(side: &str, addresses: impl IntoIterator<Item = IpAddr>) -> Option<String> {
    let each = addresses.into_iter().map(|address| match address {
        IpAddr::V4(_) => format!("{side} {address}"),
        IpAddr::V6(_) => format!("{side} [{address}]"),
    });
    let any = each.collect::<Vec<_>>().join(" or ");
    (!any.is_empty()).then(|| format!("( {any} )"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_addresses_make_no_filter_since_an_empty_one_would_pass_everything() {
        let both = ["10.0.0.1", "fd00::1"].map(|address| address.parse().unwrap());
        assert_eq!(any_of("dst", both).unwrap(), "( dst 10.0.0.1 or dst [fd00::1] )");
        assert_eq!(any_of("dst", []), None);
    }
}
