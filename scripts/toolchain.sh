# shellcheck shell=bash
# Sourced by run, test and release. Sets `root`, and installs what Cargo needs.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"

# rustup puts this on the PATH only of shells that start after it was installed.
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
if ! command -v rustup >/dev/null; then
    echo "firstlight: rustup is missing. Install it from https://rustup.rs, then run this again." >&2
    exit 2
fi
if ! (cd "$root" && rustup target list --installed 2>/dev/null) | grep -x aarch64-unknown-none >/dev/null; then
    echo "firstlight: installing the Rust toolchain that rust-toolchain.toml names" >&2
    # Before rustup 1.28, any use of the toolchain installs it.
    if ! (cd "$root" && { rustup toolchain install || cargo --version; } && rustup target add aarch64-unknown-none) >&2; then
        echo "firstlight: rustup could not install it. Check the network, or set RUSTUP_DIST_SERVER." >&2
        exit 2
    fi
fi
need_packages gcc libc6-dev || exit 2

# Builds the command, and prints its path. Cargo runs in the checkout, for its toolchain.
build_command() {
    (cd "$root" && cargo build --release --locked --package firstlight --message-format=json-render-diagnostics) |
        sed -n 's/.*"executable":"\([^"]*\/firstlight\)".*/\1/p'
}
