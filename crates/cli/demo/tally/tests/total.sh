expect "total adds every expense" "$(sh tally total tests/small.txt)" "54.75"
