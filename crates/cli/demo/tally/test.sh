#!/bin/sh
# Runs every tests/*.sh, from the project's root.
passed=0 failed=0

# expect NAME ACTUAL WANTED
expect() {
    if [ "$2" = "$3" ]; then
        passed=$((passed + 1))
        echo "ok - $1"
    else
        failed=$((failed + 1))
        printf 'not ok - %s\nwanted:\n%s\ngot:\n%s\n' "$1" "$3" "$2"
    fi
}

for file in tests/*.sh; do
    . "./$file"
done
echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
