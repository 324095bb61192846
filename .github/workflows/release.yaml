name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: hack/setup-build
      - name: Build the static binaries
        env:
          # Where machines find an agent that a later manager does not carry.
          CAPI_ETCD_RELEASES: ${{ github.server_url }}/${{ github.repository }}/releases/download
        run: |
          programs=(capi-etcd-agent capi-etcd-manager clusterctl-etcd)
          built=$(hack/build-release "${programs[@]}")
          install -D --target-directory binaries "${programs[@]/#/$built/}"
          for program in binaries/*; do "$program" --version; done
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.arch }}
          path: binaries
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: binaries
      - name: Name the image
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/capi-etcd-manager:$GITHUB_REF_NAME" >>"$GITHUB_ENV"
      - run: hack/image dist binaries/amd64 binaries/arm64
      - run: hack/release-assets "$GITHUB_REF_NAME" dist assets
      # The image goes first: clusterctl offers a release as soon as it exists.
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy --all --preserve-digests oci-archive:dist/capi-etcd-manager.tar "docker://$IMAGE"
          flags=(--verify-tag --generate-notes)
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" assets/*
