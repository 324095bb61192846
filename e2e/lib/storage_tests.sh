# shellcheck shell=bash
# Kubernetes' tests of its storage on etcd, as one program that starts a gateway for each.

STORAGE_TESTS=$TOOLS/storage-tests

ensure_storage_tests() {
  ensure_go
  once "$STORAGE_TESTS" "$(cat "$REPO"/e2e/tools/storage-tests/*)" "Build Kubernetes' storage tests" build_storage_tests
}

build_storage_tests() {
  local source=$STORAGE_TESTS/source package=pkg/storage/etcd3
  rm -rf "$STORAGE_TESTS"
  mkdir -p "$STORAGE_TESTS"
  tool_go storage-tests mod download k8s.io/apiserver
  cp -r --no-preserve=mode "$(module_folder storage-tests k8s.io/apiserver)" "$source"
  sed -i 's/^func RunEtcd(/func RunPlainEtcd(/' "$source/$package/testserver/test_server.go"
  cp "$REPO/e2e/tools/storage-tests/gateway.go" "$source/$package/testserver"
  go_in "$source" test -c -trimpath -gcflags=all=-dwarf=false -o "$STORAGE_TESTS/storage-tests" "./$package" 2>&1 |
    sed '/^go: downloading/d' >&2
  go_in "$source" vet -trimpath "./$package/testserver"
  rm -rf "$source"
}
