# A job that takes longer than a token lasts. It reads the token for each step.
for step in 1 2 3 4 5; do
  token=$(cat "$TOKEN_FILE")
  test -e "$token" || exit
  echo "step $step works with $token"
  sleep 1
done
