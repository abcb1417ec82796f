# The integration tests wait on clocks, so their packages take turns (-p 1) instead of competing for cores.
RACE        = CGO_ENABLED=1 go test -race
INTEGRATION = cd integration && $(RACE) -count=1 -p 1 -timeout 30m

SOAK ?= 10m
SEED ?= 0

.PHONY: help demo test test-containers test-deploy test-release soak mutants bench lint

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile

demo: ## watch a flood, fair shares and a recovery, in under a minute
	go run ./cmd/fairshard demo

test: ## run every test with the race detector, on real servers (installs one if need be)
	@scripts/require server cc
	$(RACE) ./...
	@[ -n "$$FAIRSHARD_TEST_CHROMIUM" ] || scripts/require chromium || export FAIRSHARD_TEST_CHROMIUM=none; \
	(set -x; $(INTEGRATION) ./...); status=$$?; \
	[ "$$FAIRSHARD_TEST_CHROMIUM" != none ] || \
		printf '\n*** NOT RUN: the browser tests of the dashboard. Install Chromium, or set FAIRSHARD_TEST_CHROMIUM to the path of Chrome. ***\n' >&2; \
	exit $$status

test-containers: ## run the integration tests in containers: IMAGES="redis:8 ...", or Redis 8 and Valkey 8 built here
	@scripts/require cc $(if $(IMAGES),,debootstrap)
	@set -e; images="$(IMAGES)"; \
	[ -n "$$images" ] || for name in redis8 valkey8; do images="$$images $$(scripts/build-image $$name)"; done; \
	for image in $$images; do \
		echo "integration tests on $$image"; \
		(export FAIRSHARD_TEST_IMAGE=$$image; $(INTEGRATION) ./...); \
	done

test-deploy: ## bring the Compose stack up and break it; check the manifests, alerts and Grafana's queries
	@scripts/require server
	integration/deploy/run -v

test-release: ## use the committed tree from another module, by git and by zip, and install the command
	@scripts/require server git
	cd integration && go test -tags release -count=1 -timeout 30m ./release

soak: ## run random faults for SOAK (10m); SEED repeats a run's choices
	@scripts/require server cc
	cd integration && $(RACE) -count=1 -timeout 0 -v -run '^TestRandomFaults$$' ./faults -soak $(SOAK) -seed $(SEED)

mutants: ## check that a test fails without the migration guard, the fence or the replica wait
	@scripts/require server
	scripts/mutants

bench: ## measure fairshard beside its peers; ARGS go to the benchmark
	@scripts/require server
	cd integration && go run ./bench $(ARGS)

lint: ## run golangci-lint and go vet on both modules, and compile for macOS and Windows
	golangci-lint run --allow-parallel-runners ./...
	cd integration && golangci-lint run --allow-parallel-runners --build-tags deploy,release ./...
	go vet ./...
	cd integration && go vet ./...
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows GOARCH=amd64 go build ./...
