# `sam build` and dist.py run build-NAME here for each function of template.yaml.

PROFILE ?= release
built := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))

# Builds the binary $1, and puts it among the artifacts as $2.
define program
@[ "$$(uname -s)" = Linux ] || { echo "Lambda runs Linux programs: build on Linux." >&2; exit 1; }
cd .. && cargo build --locked --profile $(PROFILE) --workspace --bin $1 \
	&& cp "$(built)/$1" "$(ARTIFACTS_DIR)/$2"
@! grep -aqE 'GLIBC_2\.(3[5-9]|[4-9][0-9])' "$(ARTIFACTS_DIR)/$2" || { \
	echo "This build needs a newer glibc than Lambda's 2.34: build on Amazon Linux 2023 or Debian 12." >&2; exit 1; }
endef

# A worker carries the binary that its jobs run. It is static, so that any image can run it.
job = cd .. && RUSTC_WORKSPACE_WRAPPER="$$PWD/infra/static-job.sh" \
	cargo build --locked --profile $(PROFILE) --workspace --bin stackhook-job \
	&& cp "$(built)/stackhook-job" "$(ARTIFACTS_DIR)/"

build-%:
	$(call program,stackhook-$(shell echo $* | tr A-Z a-z),bootstrap)
	$(if $(filter Planner Applier,$*),$(job))

cli:
	$(call program,stackhook,stackhook)
