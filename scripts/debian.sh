# shellcheck shell=bash
# Sourced by the scripts that download from Debian without installing anything.

# The mirrors that this machine takes Debian itself from; none on another system. Before the first
# `apt-get update` their labels are unknown, and only the suite tells them from other repositories.
debian_mirrors() {
    grep -qsx 'ID=debian' /etc/os-release || return 0
    local codename
    codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # These are apt's variables.
    {
        apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'
        apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' 'Component: main' |
            sed -En "s/^($codename|stable|oldstable) //p"
    } 2>/dev/null | awk '!seen[$0]++' || true
}

# private_apt FOLDER deb|deb-src MIRROR SUITE
# Writes FOLDER/apt.conf, with which apt sees only that source, for arm64. It checks the signatures,
# needs no root, and leaves the system's own state alone.
private_apt() {
    rm -rf "$1"
    mkdir -p "$1/lists/partial" "$1/cache"
    echo "$2 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $3 $4 main" >"$1/sources.list"
    cat >"$1/apt.conf" <<CONF
Dir::Etc::sourcelist "$1/sources.list";
Dir::Etc::sourceparts "/dev/null";
Dir::State::Lists "$1/lists";
Dir::State::status "/dev/null";
Dir::Cache "$1/cache";
APT::Architecture "arm64";
#clear APT::Architectures;
APT::Architectures "arm64";
#clear APT::Update;
CONF
}
