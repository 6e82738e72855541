# `sam build` runs build-NAME here for each function of template.yaml.

PROFILE ?= release
built := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))

# A worker carries the binary that its jobs run. It is static, so that any image can run it.
job = cd .. && RUSTC_WORKSPACE_WRAPPER="$$PWD/infra/static-job.sh" \
	cargo build --locked --profile $(PROFILE) --workspace --bin stackhook-job \
	&& cp "$(built)/stackhook-job" "$(ARTIFACTS_DIR)/"

build-%:
	@[ "$$(uname -s)" = Linux ] || { echo "Lambda runs Linux programs: run sam build on Linux." >&2; exit 1; }
	cd .. && name=stackhook-$$(echo $* | tr A-Z a-z) \
		&& cargo build --locked --profile $(PROFILE) --workspace --bin $$name \
		&& cp "$(built)/$$name" "$(ARTIFACTS_DIR)/bootstrap"
	@! grep -aqE 'GLIBC_2\.(3[5-9]|[4-9][0-9])' "$(ARTIFACTS_DIR)/bootstrap" || { \
		echo "This build needs a newer glibc than Lambda's 2.34: run sam build on Amazon Linux 2023 or Debian 12." >&2; exit 1; }
	$(if $(filter Planner Applier,$*),$(job))
