# shellcheck shell=bash
# The last release, built from history, for the scenario `release-upgrade`.

RELEASED_COMMIT=1acaa3c
export LAB_RELEASED=$TOOLS/released

ensure_released() {
  git -C "$REPO" cat-file -e "$RELEASED_COMMIT^{commit}" 2>/dev/null ||
    die "release-upgrade builds commit $RELEASED_COMMIT, which this checkout lacks. Use a full clone, or run: git fetch --unshallow"
  once "$LAB_RELEASED" "$RELEASED_COMMIT" "Build the release $RELEASED_COMMIT" build_released
}

# Leaves its source, its programs, and its folder of a clusterctl repository. The flags are those
# of hack/build, so that it shares most dependencies with the lab's build.
build_released() (
  rm -rf "$LAB_RELEASED"
  mkdir -p "$LAB_RELEASED"/{source,repository}
  git -C "$REPO" archive "$RELEASED_COMMIT" | tar -xC "$LAB_RELEASED/source"
  cd "$LAB_RELEASED/source" || exit
  hack/cargo build --quiet --locked --workspace --bin "$MANAGER"
  hack/cargo rustc --quiet --locked --features tokio/test-util --bin capi-etcd-agent -- \
    -C target-feature=+crt-static -C strip=symbols
  install "$CARGO_TARGET_DIR"/debug/capi-etcd-{agent,manager} "$LAB_RELEASED"
  kustomize config/default >"$LAB_RELEASED/repository/addon-components.yaml"
  cp config/metadata.yaml "$LAB_RELEASED/repository"
)
