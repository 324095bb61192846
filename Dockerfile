# Run `make release` first: the manager gives machines the checksum of that very agent.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY e2e/Cargo.toml e2e/
COPY e2e/src e2e/src
COPY src src
RUN cargo build --locked --release --no-default-features --features manager --bin capi-etcd-manager

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/capi-etcd-manager /capi-etcd-manager
COPY dist/SHA256SUMS /usr/share/capi-etcd/SHA256SUMS
USER 65532:65532
ENTRYPOINT ["/capi-etcd-manager"]
