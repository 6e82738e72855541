#!/bin/sh
# Cargo runs rustc through this, to link the job's binary statically. As RUSTFLAGS, the flag would
# compile every dependency a second time.
[ "${CARGO_BIN_NAME:-}" != stackhook-job ] || exec "$@" -C target-feature=+crt-static
exec "$@"
