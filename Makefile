.PHONY: demo test unit e2e soak bench fuzz generate release image down

DIST = dist

demo: ## Start the lab, and bring a control plane up on etcd from this provider
	@e2e/demo
test: ## Lints, unit tests, the demo and the core scenarios
	@e2e/lab preflight && hack/unit && { e2e/demo || { e2e/lab down; false; }; } && e2e/test --core
unit: ## The checks that need no root and no lab
	@hack/unit
e2e: ## Every scenario, or those named in S
	@e2e/test $(S)
fuzz: ## Fuzz every parser, or those named in F
	@hack/fuzz $(F)
soak: ## Seeded faults under a linearizability check, for MINUTES with each SEED
	@e2e/soak
bench: ## Every benchmark, or those named in B, RUNS times each; with CHECK=1 a missed target fails it
	@LAB_PROFILE=release e2e/test --bench $(B)
generate: ## Rewrite crds/ and docs/reference/api.md from src/api
	@hack/setup-build && CAPI_ETCD_GENERATE=1 hack/cargo test --locked --workspace --lib generated_files
release: ## Write the release files to DIST, from the programs in the folders BINARIES if given
	@hack/release "$(DIST)" $(BINARIES)
image: ## The same, and the manager's image, named IMAGE
	@hack/image "$(DIST)" $(BINARIES)
down: ## Remove the lab
	@e2e/lab down
