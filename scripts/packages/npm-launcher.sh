#!/bin/sh
# The command of the npm package. It becomes the binary, so signals, the terminal and the exit status are consort's own.
# Node.js 20 cannot do that, and takes longer to start than consort does.
# The variables have a prefix because assigning to one that the caller exported would change it for consort too.

consort_path=$0
if [ -L "$consort_path" ]; then
    consort_path=$(readlink -f -- "$consort_path") || exit 127
fi

# Succeeds unless the binary is for another machine. Only a folder that several machines share has more than one.
consort_fits() {
    [ "$2" -gt 1 ] || return 0
    case $(uname -sm):$1 in
        "Linux x86_64:"*-linux-x64/bin/consort | "Linux aarch64:"*-linux-arm64/bin/consort) ;;
        "Darwin x86_64:"*-darwin-x64/bin/consort | "Darwin arm64:"*-darwin-arm64/bin/consort) ;;
        *) return 1 ;;
    esac
}

# Sets consort_binary to the one of its arguments that runs here.
consort_choose() {
    for consort_binary; do
        if [ -f "$consort_binary" ] && consort_fits "$consort_binary" $#; then
            return 0
        fi
    done
    return 1
}

# The binary's package is in this package's own node_modules, or in one of those that hold this package.
case $consort_path in
    /*) consort_folder=${consort_path%/*}/.. ;;
    *) consort_folder=$PWD/$consort_path && consort_folder=${consort_folder%/*}/.. ;;
esac
while :; do
    if consort_choose "$consort_folder"/node_modules/consort-cli-*-*/bin/consort; then
        exec "$consort_binary" "$@"
    fi
    case $consort_folder in
        */node_modules/*) consort_folder=${consort_folder%/node_modules/*} ;;
        *) break ;;
    esac
done

echo "consort: no binary for $(uname -sm) was installed with consort-cli." >&2
echo "There are binaries for macOS and for Linux with glibc, on x86-64 and ARM64. They are optional dependencies," >&2
echo "so install consort-cli again without --omit=optional. On another system, build consort from its source." >&2
exit 127
