//! The control plane's two etcd Secrets, which change hands while it is paused.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, PostParams},
};

use crate::{
    api::names::{NAME_LABEL, secret},
    capi::Cluster,
    controller::{
        runtime::{error::Error, patch::with_cluster_owner},
        scope::{
            Scope,
            secrets::{self, Kind, Secrets},
        },
        services::certificates::authorities::Authorities,
    },
    pki::Profile,
    state::{State, migration::Way, trust::Ca},
};

fn names(scope: &Scope<'_>) -> [String; 2] {
    let cluster = &scope.etcd.spec.cluster_name;
    [secret::control_plane_ca(cluster), secret::control_plane_client(cluster)]
}

pub async fn is_done(scope: &Scope<'_>, secrets: &mut Secrets<'_>, way: &Way) -> Result<bool, Error> {
    let [cas, client] = names(scope);
    let client_is_ours = secrets.get(&client).await?.is_some_and(|found| scope.is_ours(found));
    Ok(secrets.get(&cas).await?.is_some_and(|found| match way.is_leaving() {
        true => !scope.is_ours(found) && !client_is_ours && secrets::text(found, "tls.key").is_some(),
        false => scope.is_ours(found) && client_is_ours,
    }))
}

/// Makes a Secret that is the Cluster's, and so outlasts the store. One that exists is left alone.
async fn give(scope: &Scope<'_>, cluster: &Cluster, name: &str, secret: Secret) -> Result<(), Error> {
    let mut metadata = ObjectMeta { owner_references: Some(with_cluster_owner(&[], cluster)), ..scope.metadata(name) };
    metadata.labels.iter_mut().for_each(|labels| drop(labels.remove(NAME_LABEL)));
    let api = Api::<Secret>::namespaced(scope.context.client.clone(), &scope.namespace);
    match api.create(&PostParams::default(), &Secret { metadata, ..secret }).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

/// A Secret's type cannot change, and KubeadmControlPlane takes over those of Cluster API's. So each is made anew.
pub async fn perform(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    cluster: &Cluster,
    (authorities, state): (&Authorities, &State),
    way: &Way,
) -> Result<(), Error> {
    let ([cas, client], signer) = (names(scope), authorities.signer(&state.trust, Ca::Main)?);
    if way.is_leaving() {
        secrets.delete(&client).await?;
        secrets.delete(&cas).await?;
        let data = [("tls.crt", signer.pair.certificate.as_str()), ("tls.key", signer.pair.key.expose())];
        let data = data.map(|(key, value)| (key.to_owned(), ByteString(value.into())));
        let ca = Secret { data: Some(data.into()), type_: Some("cluster.x-k8s.io/secret".into()), ..Secret::default() };
        return give(scope, cluster, &cas, ca).await;
    }
    let pair = signer
        .issue(&Profile::client("kube-apiserver-etcd-client", scope.etcd.spec.certificates.validity.0), scope.now)?;
    let bundle = authorities.bundle(&state.trust, Ca::Main);
    let contents: [&[_]; 2] =
        [&[("tls.crt", &*bundle)], &[("tls.crt", &pair.certificate), ("tls.key", pair.key.expose())]];
    for (name, content) in [cas, client].iter().zip(contents) {
        if let Some(theirs) = secrets.get(name).await?.filter(|found| !scope.is_ours(*found)).cloned() {
            // A stacked CA lives on as the store's main CA.
            if *way != Way::FromStacked {
                let copy = Secret { data: theirs.data.clone(), ..Secret::default() };
                give(scope, cluster, &format!("{}-before-adoption", theirs.name_any()), copy).await?;
            }
            secrets.discard(name).await?;
        }
        secrets.put(name, content, Kind::Derived).await?;
    }
    Ok(())
}
