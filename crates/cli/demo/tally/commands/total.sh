sum=0
add() { sum=$((sum + cents)); }
each_expense add
format_amount "$sum"
echo
