expect "list shows every expense" "$(sh tally list tests/small.txt)" "\
2026-01-05    12.50  food: lunch
2026-01-06    40.00  travel: train, return
2026-01-06     2.25  food"
