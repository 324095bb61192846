# shellcheck shell=bash
# The add-on object-stores: SeaweedFS behind a private CA, Azurite and fake-gcs-server.

STORES=$TOOLS/object-stores
STORES_CONDA=(seaweedfs=4.18 nodejs=22)
AZURITE=azurite@3.37.0
STORES_STATE=$LAB_DIR/object-stores

build_object_stores() {
  command -v micromamba >/dev/null || die "the object stores need micromamba on PATH"
  micromamba create --quiet --yes --prefix "$STORES" --channel conda-forge "${STORES_CONDA[@]}" >&2
  PATH=$STORES/bin:$PATH npm install --silent --global --ignore-scripts --prefix "$STORES" "$AZURITE" >&2
  build_tool object-stores "$STORES/bin/fake-gcs-server" github.com/fsouza/fake-gcs-server
}

install_object_stores() {
  remove_object_stores
  mkdir -p "$STORES_STATE"/{seaweedfs,gcs/backups}
  start_seaweedfs
  start_in_network azurite PATH="$STORES/bin:$PATH" azurite-blob --blobHost "$LAB_IPV4" --blobPort 10000 \
    --inMemoryPersistence --skipApiVersionCheck --disableTelemetry
  start_in_network fake-gcs-server "$STORES/bin/fake-gcs-server" -scheme http -host 127.0.0.1 -port 4444 \
    -public-host 127.0.0.1:4444 -backend memory -data "$STORES_STATE/gcs"
  start_standin gcs_uploads 4443 http://127.0.0.1:4444

  await_process fake-gcs-server answers "http://$LAB_IPV4:4443/storage/v1/b/backups"
  await_process azurite in_network "$VENV/bin/python" "$REPO/e2e/standins/azure_container.py" \
    "http://$LAB_IPV4:10000" backups
  await_process seaweedfs answers --cacert "$STORES_STATE/ca.crt" --aws-sigv4 aws:amz:us-east-1:s3 --user lab:lab-secret \
    --request PUT --header 'x-amz-bucket-object-lock-enabled: true' "https://$LAB_IPV4:8443/backups"
}

start_seaweedfs() (
  local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2)
  cd "$STORES_STATE" || exit
  "${new[@]}" -subj /CN=storage-ca -keyout ca.key -out ca.crt 2>/dev/null
  "${new[@]}" -subj /CN=storage -keyout s3.key -out s3.crt -CA ca.crt -CAkey ca.key \
    -addext "subjectAltName=IP:$LAB_IPV4" -addext basicConstraints=CA:false 2>/dev/null
  start_in_network seaweedfs AWS_ACCESS_KEY_ID=lab AWS_SECRET_ACCESS_KEY=lab-secret "$STORES/bin/weed" server \
    -dir="$PWD/seaweedfs" -ip="$LAB_IPV4" -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.port=8090 \
    -volume.max=32 -s3 -s3.port.https=8443 -s3.cert.file="$PWD/s3.crt" -s3.key.file="$PWD/s3.key"
)

remove_object_stores() {
  local name
  for name in seaweedfs azurite fake-gcs-server gcs_uploads; do stop_process "$name"; done
  rm -rf "$STORES_STATE"
}
