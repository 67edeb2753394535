#!/bin/sh
# uvx runs the command that has the package's name.
exec "$(dirname -- "$(readlink -f -- "$0")")/consort" "$@"
