#!/bin/sh
# Runs the test command, keeps a copy of its output, and ends with its status.
shell='sh -ec'
if command -v bash >/dev/null; then shell='bash -eo pipefail -c'; fi

script=$RETRIAL_ACTION_RUN
unset RETRIAL_ACTION_RUN
if [ -z "$script" ]; then
	echo "::error title=Retrial::The input \`run\` is empty: give it the test command."
	exit 2
fi

if ! folder=$(mktemp -d "$RUNNER_TEMP/retrial.XXXXXX") || ! mkfifo "$folder/pipe"; then
	exec $shell "$script"
fi
echo "log=$folder/test.log" >>"$GITHUB_OUTPUT"
tee "$folder/test.log" <"$folder/pipe" &
copier=$!
$shell "$script" >"$folder/pipe" 2>&1
status=$?

# A daemon that the tests left behind holds the pipe open, so tee gets five seconds to end.
tenths=50
while [ $((tenths -= 1)) -ge 0 ] && kill -0 "$copier" 2>/dev/null; do
	sleep 0.1
done
exit "$status"
