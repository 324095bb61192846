# shellcheck shell=bash
# shellcheck disable=SC2030,SC2031 # The functions below pack_image run in its subshell, and read its variables.
# The manager's image, written with tar and gzip: one layer for each architecture, and no base.

OCI=application/vnd.oci.image
IMAGE_USER=65532

# The name that the components carry.
image_name() { echo "${IMAGE:-$(sed -n 's/^ *image: //p' "$REPO/config/manager/manager.yaml")}"; }

# pack_image ARCHIVE RELEASE_FOLDER MANAGER...
# An OCI archive, which `docker load` also reads. The same inputs give the same bytes.
pack_image() (
  local archive=$1 release=$2 name manager manifests=() layout
  shift 2
  name=$(image_name)
  [[ $name =~ ^[a-z0-9][a-z0-9._:/-]*:[A-Za-z0-9_][A-Za-z0-9._-]*$ ]] ||
    die "IMAGE must be like registry.example.com/name:tag, with the name in lower case, not $name"
  layout=$(mktemp -d)
  trap 'rm -r "$layout"' EXIT
  umask 022
  mkdir -p "$layout/blobs/sha256"
  for manager; do manifests+=("$(add_platform "$manager")"); done

  echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
  print_index "$(print_index "${manifests[@]}" | add_blob index.v1+json \
    "\"annotations\":{\"io.containerd.image.name\":\"$name\",\"org.opencontainers.image.ref.name\":\"${name##*:}\"}")" \
    >"$layout/index.json"
  plain_tar "$layout" >"$archive"
)

# Stores the image of one manager, and prints the descriptor of its manifest.
add_platform() {
  local platform root=$layout/root files config layer
  platform="\"os\":\"linux\",\"architecture\":\"$(architecture_of "$1")\""
  is_static "$1" || die "$1 needs a C library, and the image has none; build it with hack/build-release"
  write_root "$root" "$1"
  plain_tar "$root" >"$root.tar"
  files=$(sha256sum <"$root.tar")
  layer=$(gzip --no-name <"$root.tar" | add_blob layer.v1.tar+gzip)
  rm -r "$root" "$root.tar"
  config=$(
    add_blob config.v1+json <<JSON
{
  $platform,
  "config": {"User": "$IMAGE_USER:$IMAGE_USER", "WorkingDir": "/", "Entrypoint": ["/capi-etcd-manager"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:${files%% *}"]}
}
JSON
  )
  # Docker's own format has room for one architecture, so it gets the first.
  [[ -e $layout/manifest.json ]] ||
    echo "[{\"Config\":\"$(blob_path "$config")\",\"RepoTags\":[\"$name\"],\"Layers\":[\"$(blob_path "$layer")\"]}]" \
      >"$layout/manifest.json"
  echo "{\"schemaVersion\":2,\"mediaType\":\"$OCI.manifest.v1+json\",\"config\":$config,\"layers\":[$layer]}" |
    add_blob manifest.v1+json "\"platform\":{$platform}"
}

# write_root FOLDER MANAGER
write_root() {
  # The host's own bundle may also hold its private CAs.
  local LC_ALL=C
  local roots=(/usr/share/ca-certificates/mozilla/*.crt)
  ((${#roots[@]} > 0)) || die "needs the package ca-certificates, for the image's CA roots"
  install -D "$2" "$1/capi-etcd-manager"
  install -D -m 644 --target-directory "$1/usr/share/capi-etcd" "$release"/{SHA256SUMS,capi-etcd-agent-linux-*}
  awk 1 "${roots[@]}" | install -D -m 644 /dev/stdin "$1/etc/ssl/certs/ca-certificates.crt"
  echo "nonroot:x:$IMAGE_USER:$IMAGE_USER::/:/sbin/nologin" >"$1/etc/passwd"
  echo "nonroot:x:$IMAGE_USER:" >"$1/etc/group"
}

# add_blob TYPE [FIELD] <CONTENT: stores it, and prints its descriptor.
add_blob() {
  local file size sum
  file=$(mktemp -p "$layout")
  cat >"$file"
  size=$(stat -c %s "$file")
  sum=$(sha256sum <"$file")
  mv "$file" "$layout/blobs/sha256/${sum%% *}"
  echo "{\"mediaType\":\"$OCI.$1\",\"digest\":\"sha256:${sum%% *}\",\"size\":$size${2:+,$2}}"
}

blob_path() { sed -E 's|.*"sha256:(\w+)".*|blobs/sha256/\1|' <<<"$1"; }

# print_index DESCRIPTOR...
print_index() {
  local IFS=,
  echo "{\"schemaVersion\":2,\"mediaType\":\"$OCI.index.v1+json\",\"manifests\":[$*]}"
}

# Keeps nothing of the host or the time.
plain_tar() (
  export LC_ALL=C
  cd "$1" || exit
  tar --create --format=ustar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX,a-s -- *
)
