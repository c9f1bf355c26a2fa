# shellcheck shell=bash
# Sourced by run and test, to build QEMU while Cargo builds the command that would otherwise ask for it.

# Prints the folder in which the command looks for QEMU. host/src/qemu/recipe.rs works out the same name.
qemu_folder() {
    local hash cache=$HOME/.cache
    [[ ${XDG_CACHE_HOME-} != /* ]] || cache=$XDG_CACHE_HOME
    hash=$(cd "$1" && find emulator/qemu scripts/{build-qemu,debian.sh,packages.sh} -type f -print0 |
        LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
    echo "$cache/firstlight/qemu-${hash::16}"
}

# begin_qemu ROOT
# Starts the build unless it has been done. It ends with this script, and `finish_qemu` waits for it.
begin_qemu() {
    local folder
    folder=$(qemu_folder "$1")
    [[ ! -d $folder ]] || return 0
    # Cargo needs these too, and only one apt can run at a time.
    need_packages gcc libc6-dev || exit 2
    # Through a pipe it prints whole lines, which leave Cargo's progress bar alone. Cargo's steps wait
    # for each other, so they go first, and this build takes whatever they leave of the cores.
    nice "$1/scripts/build-qemu" "$1/emulator/qemu" "$folder" 2> >(cat >&2) &
    qemu_build=$!
    trap 'kill "$qemu_build" 2>/dev/null' EXIT
}

finish_qemu() {
    [[ -n ${qemu_build-} ]] || return 0
    wait "$qemu_build" || exit 2
    trap - EXIT
}
