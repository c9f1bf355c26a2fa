# shellcheck shell=bash
# Sourced by the other scripts, for need_packages.

# need_packages PKG...
# Makes sure that these Debian packages, or what they provide, are installed. Prints to stderr only,
# and returns 2 after saying what to install if it cannot.
need_packages() {
    local missing
    read -ra missing <<<"$(missing_packages "$@")"
    ((${#missing[@]})) || return 0

    if ! has_apt; then
        echo "firstlight: missing: ${missing[*]}" >&2
        echo "Those are Debian's package names. Install your system's equivalents, then run this again." >&2
        return 2
    fi

    local as_root=()
    if ((EUID == 0)); then
        echo "firstlight: installing with apt-get: ${missing[*]}" >&2
    elif command -v sudo >/dev/null; then
        echo "firstlight: installing with sudo apt-get: ${missing[*]}" >&2
        as_root=(sudo)
    else
        echo "firstlight: packages are missing, and there is no sudo. As root, run:" >&2
        echo "  apt-get install ${missing[*]}" >&2
        return 2
    fi

    # apt waits for dpkg's lock, but fails at once on its others, so two of us take turns. Any user
    # can lock a folder, and that leaves no file behind.
    local log
    if ! log=$(
        exec 2>&1 9</etc/apt
        flock 9
        # A stale list fails the install below; one dead repository need not.
        "${as_root[@]}" apt-get -q update 9<&-
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=300 \
            install --no-install-recommends "${missing[@]}" 9<&-
    ); then
        tail -n 15 <<<"$log" >&2
        echo "firstlight: apt-get failed. Install these, then run this again: ${missing[*]}" >&2
        return 2
    fi
}

has_apt() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# Prints those of its arguments that are not installed, on one line.
missing_packages() {
    local package
    for package; do
        if has_apt; then
            [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]]
        else
            has_contents_of "$package" >/dev/null 2>&1
        fi || printf '%s ' "$package"
    done
}

# Without dpkg, looks for what a package is wanted for. One that is not listed is taken to be named
# after its command.
has_contents_of() {
    case $1 in
    build-essential) command -v cc && command -v make ;;
    libc6-dev) cc -E - <<<'#include <stdio.h>' ;;
    libfdt-dev) cc -E - <<<'#include <libfdt.h>' ;;
    libglib2.0-dev) pkg-config --exists glib-2.0 ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    ninja-build) command -v ninja ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    python3-tomli) python3 -c 'import tomllib' || python3 -c 'import tomli' ;;
    python3-*) python3 -c "import ${1#python3-}" ;;
    qemu-system-arm) command -v qemu-system-aarch64 ;;
    device-tree-compiler) command -v dtc ;;
    util-linux) command -v flock ;;
    xz-utils) command -v xz ;;
    # These hold data or headers in places that vary; the step that uses one reports its absence.
    ca-certificates | lava-common | u-boot-qemu | *-keyring | lib*) true ;;
    *) command -v "$1" ;;
    esac
}
