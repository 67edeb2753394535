#!/bin/sh
# Installs consort from a release's archive. Nothing runs before the last line, so a download cut short does nothing.
set -eu

# scripts/package fills these in.
version=''
source=''

usage() {
    cat <<END
Usage: install.sh [--from FOLDER_OR_URL] [--version VERSION] [--to FOLDER]

  --from     Where the archive and its checksum are [default: ${source:-the folder of this script}]
  --version  The version to install${version:+ [default: $version]}
  --to       Where the binary goes [default: ~/.local/bin]
END
}

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

read_arguments() {
    destination=
    while [ $# -gt 0 ]; do
        case $1 in
            -h | --help) usage && exit ;;
            --from | --version | --to) [ -n "${2:-}" ] || fail "$1 needs a value." ;;
            *) fail "unknown argument '$1'. See --help." ;;
        esac
        case $1 in
            --from) source=$2 ;;
            --version) version=${2#v} ;;
            --to) destination=$2 ;;
        esac
        shift 2
    done
    case $version in
        '') fail "this copy belongs to no release. Name one with --version." ;;
        *[!0-9A-Za-z.+-]*) fail "'$version' is not a version." ;;
    esac
    if [ -z "$source" ]; then
        [ -f "$0" ] || fail "this copy knows no address to download from. Give one with --from."
        source=$(dirname -- "$0")
    fi
    if [ -z "$destination" ]; then
        [ -n "${HOME:-}" ] || fail "HOME is not set. Name a folder with --to."
        destination=$HOME/.local/bin
    fi
    case $destination in
        /*) destination=${destination%/} ;;
        *) destination=$PWD/${destination%/} ;;
    esac
}

find_target() {
    case $(uname -sm) in
        "Linux x86_64") target=x86_64-unknown-linux-gnu ;;
        "Linux aarch64") target=aarch64-unknown-linux-gnu ;;
        "Darwin x86_64") target=x86_64-apple-darwin ;;
        "Darwin arm64") target=aarch64-apple-darwin ;;
        MINGW* | MSYS* | CYGWIN*) fail "consort does not run on Windows itself. Run this in WSL 2." ;;
        *) fail "there is no binary for $(uname -sm). Build consort from its source." ;;
    esac
}

# Puts the release's file of this name in the scratch folder.
fetch() {
    from=${source%/}/$1
    case $source in
        http://* | https://*)
            has curl || fail "downloading needs curl. Install it, or download $from and its checksum, and use --from."
            curl --fail --silent --show-error --location --proto-redir =https --connect-timeout 30 --retry 2 \
                --output "$scratch/$1" "$from" || fail "could not download $from."
            ;;
        *) cp -- "$from" "$scratch/$1" || fail "could not read $from." ;;
    esac
}

verify() {
    if has sha256sum; then
        actual=$(sha256sum <"$scratch/$1")
    elif has shasum; then
        actual=$(shasum -a 256 <"$scratch/$1")
    else
        fail "checking the download needs sha256sum or shasum."
    fi
    actual=${actual%% *}
    expected=$(head -c 64 "$scratch/$1.sha256")
    case $expected in
        '' | *[!0-9a-f]*) fail "$1.sha256 holds no checksum. Nothing was installed." ;;
    esac
    [ "$actual" = "$expected" ] ||
        fail "the checksum of $1 is $actual, but should be $expected. Nothing was installed. Download it again."
}

main() {
    read_arguments "$@"
    find_target
    name=consort-$version-$target

    [ ! -d "$destination/consort" ] || fail "$destination/consort is a folder. Name another place with --to."
    # The last step is then a rename, which is whole or not at all, and leaves a running consort alone.
    if ! mkdir -p "$destination/" || ! scratch=$(mktemp -d "$destination/.consort-install.XXXXXX"); then
        fail "cannot write to $destination. Name another folder with --to."
    fi
    trap 'rm -rf "$scratch"' EXIT
    trap 'exit 130' HUP INT TERM

    fetch "$name.tar.gz.sha256"
    fetch "$name.tar.gz"
    verify "$name.tar.gz"
    tar -xzof "$scratch/$name.tar.gz" -C "$scratch" "$name/consort" || fail "could not unpack $name.tar.gz."
    installed=$("$scratch/$name/consort" --version </dev/null) ||
        fail "the binary does not run here, so nothing was installed. On Linux it needs glibc, which Alpine lacks."
    mv -f "$scratch/$name/consort" "$destination/consort" || fail "could not replace $destination/consort."

    printf 'Installed %s as %s\n' "$installed" "$destination/consort"
    found=$(command -v consort || true)
    if [ -z "$found" ]; then
        printf 'Add %s to PATH in your shell profile.\n' "$destination"
    elif ! cmp -s "$found" "$destination/consort"; then
        printf 'Another consort comes first on PATH: %s\n' "$found"
    fi
}

main "$@"
