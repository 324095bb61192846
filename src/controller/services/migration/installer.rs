//! The Secret whose script puts a bridge on each new control-plane machine.

use std::net::{IpAddr, Ipv4Addr};

use jiff::SignedDuration;

use super::{Observed, wiring};
use crate::{
    api::{Obstacle, Reason, names::secret},
    bootstrap::{self, AgentSource, bridge::Joining},
    capi::ControlPlane,
    controller::{
        runtime::error::{Error, halted},
        scope::secrets::{self, Kind, Secrets},
        services::{certificates::authorities::Authorities, endpoint},
    },
    domain::{Redacted, ports, url_at},
    pki::{KeyedCertificate, Profile, Usage},
    protocol::{BridgeConfig, Downloads, Login},
    state::{
        State,
        migration::{Migration, Way},
        trust::Ca,
    },
};

/// Nothing renews them on a machine, and a migration may have to wait for long.
const VALIDITY: SignedDuration = SignedDuration::from_hours(365 * 24);

pub struct Installer<'a> {
    pub authorities: &'a Authorities,
    pub agent: &'a AgentSource,
    pub downloads: &'a Result<Downloads, Obstacle>,
}

fn login(cas: &str, pair: &KeyedCertificate) -> Login {
    Login { cas: cas.into(), certificate: pair.certificate.clone(), key: pair.key.clone() }
}

impl Observed<'_> {
    pub(super) async fn publish_installer(
        &self,
        secrets: &mut Secrets<'_>,
        (state, migration): (&State, &Migration),
        control_plane: &ControlPlane,
        Installer { authorities, agent, downloads }: &Installer<'_>,
    ) -> Result<(), Error> {
        let (scope, config) = (self.scope, control_plane.config());
        let (name, signer) = (secret::bridge(&scope.name), authorities.signer(&state.trust, Ca::Main)?);
        let downloads = downloads.as_ref().map_err(|(reason, message)| halted(*reason, message))?;
        let held = secrets.get(&name).await?.cloned().unwrap_or_default();
        let keep = |stem: &str, usage| {
            let part = |extension| secrets::text(&held, &format!("{stem}.{extension}")).unwrap_or_default();
            let pair = KeyedCertificate { certificate: part("crt").into(), key: Redacted::new(part("key")) };
            signer.keep_or_issue(
                pair,
                &Profile { common_name: "capi-etcd-bridge".into(), usage, validity: VALIDITY },
                scope.now,
            )
        };
        let loopback = IpAddr::from(Ipv4Addr::LOCALHOST);
        let server = keep("server", Usage::Server { names: [].into(), addresses: [loopback].into() })?;
        let client = keep("client", Usage::Client)?;

        let main_cas = authorities.bundle(&state.trust, Ca::Main);
        let theirs = secrets.get(&secret::control_plane_ca(&scope.etcd.spec.cluster_name)).await?;
        let theirs = theirs.and_then(|found| secrets::text(found, "tls.crt")).unwrap_or_default().trim();
        let both_cas = format!("{main_cas}{theirs}\n");
        let ours = login(&main_cas, &client);
        let (urls, outside) = match &migration.way {
            Way::FromExternal(_) => {
                (migration.urls.clone(), self.login.clone().map_err(|cause| halted(Reason::CannotMigrate, cause))?)
            }
            _ => (vec![url_at(loopback, ports::CLIENT)], None),
        };
        let bridge = BridgeConfig {
            copies: migration.copies(),
            serving: login(&both_cas, &server),
            outside: outside.unwrap_or(ours.clone()),
            is_leaving: migration.way.is_leaving(),
            ours,
            urls,
        };
        let more = match migration.way {
            Way::FromStacked => Ok(String::new()),
            Way::FromExternal(_) => bootstrap::bridge::write_file(&wiring::bridge_cas_path(config), &both_cas),
            Way::ToStacked => {
                let landing = migration.landing.iter().map(|(_, address)| url_at(*address, ports::LANDING_PEER));
                Joining {
                    peers: landing.chain(self.stacked_urls(ports::PEER)).collect(),
                    ca: &signer.pair,
                    client: &client,
                    certificates_folder: wiring::certificates_folder(config),
                    kubernetes_version: control_plane.0.data["spec"]["version"].as_str().unwrap_or_default(),
                    image_repository: config["clusterConfiguration"]["imageRepository"].as_str(),
                    local: self.wiring(migration).local(),
                }
                .commands()
            }
        };
        let more = more.map_err(|error| halted(Reason::BootstrapDataInvalid, error.to_string()))?;
        let script = endpoint::proxy_installer(scope, state, agent, downloads, Some(Box::new(bridge)))? + &more;
        let data = [
            (secret::PROXY_KEY, script.as_str()),
            ("server.crt", &server.certificate),
            ("server.key", server.key.expose()),
            ("client.crt", &client.certificate),
            ("client.key", client.key.expose()),
        ];
        secrets.put(&name, &data, Kind::Derived).await
    }
}
