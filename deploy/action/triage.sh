#!/bin/sh
# Triages the failures in a log, writes the job summary and gathers the artifact. It always succeeds.

problem() {
	echo "$*"
	return 1
}

download() {
	[ -n "$RETRIAL_ACTION_ARCHIVE_SHA256" ] || problem "archive-url needs archive-sha256." || return
	if command -v curl >/dev/null; then
		curl --fail --silent --show-error --location --max-time 300 --output "$work/archive" -- "$RETRIAL_ACTION_ARCHIVE_URL"
	else
		wget -q -T 60 -O "$work/archive" -- "$RETRIAL_ACTION_ARCHIVE_URL"
	fi || problem "Neither curl nor wget could download archive-url." || return
	sum=$(sha256sum <"$work/archive")
	[ "${sum%% *}" = "$RETRIAL_ACTION_ARCHIVE_SHA256" ] || problem "The archive's checksum is ${sum%% *}, not archive-sha256." || return
	mkdir "$work/package" && tar -xzf "$work/archive" -C "$work/package" --strip-components=1 --no-same-owner
}

# find_program sets retrial.
find_program() {
	retrial=$work/package/retrial
	if [ -n "$RETRIAL_ACTION_ARCHIVE_URL" ]; then
		download
	elif command -v retrial >/dev/null; then
		retrial=retrial
	elif command -v go >/dev/null; then
		echo "Building retrial, which is not on PATH."
		# The job's own Go settings are for its own code.
		GOFLAGS='' GOWORK=off GOOS='' GOARCH='' CGO_ENABLED='' GOTOOLCHAIN=auto \
			go build -C "$GITHUB_ACTION_PATH/../.." -buildvcs=false -tags=nomsgpack -ldflags='-s -w' -o "$retrial" ./cmd/retrial
	else
		problem "Neither retrial nor go is on PATH: set archive-url and archive-sha256."
	fi
}

# find_base prints the commit to compare with, and fetches it if the checkout lacks it.
find_base() {
	ref=$RETRIAL_ACTION_BASE
	if [ "$ref" = auto ]; then
		# The event's base may be older than the one that was merged. A shallow commit still names its parents.
		set -- $(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p')
		ref=$RETRIAL_ACTION_PULL_BASE
		if [ $# = 2 ] && [ "$2" = "$RETRIAL_ACTION_PULL_HEAD" ]; then ref=$1; fi
	fi
	[ -n "$ref" ] || return 0
	git rev-parse --quiet --verify --end-of-options "$ref^{commit}" && return
	depth=
	if [ "$(git rev-parse --is-shallow-repository)" = true ]; then depth=--depth=1; fi
	GIT_TERMINAL_PROMPT=0 git fetch --quiet --no-tags --no-recurse-submodules $depth -- origin "$ref" &&
		git rev-parse --verify 'FETCH_HEAD^{commit}'
}

# shell prints the words before the test command. Triage sees through the plain forms without running them.
shell() {
	command -v bash >/dev/null || { echo sh -ec; return; }
	case $RETRIAL_ACTION_RUN in
	*'|'*) echo bash -eo pipefail -c ;;
	*) echo bash -ec ;;
	esac
}

triage() (
	[ -n "$RETRIAL_ACTION_RUN" ] || problem "The input \`run\` is empty: give it the test command." || return
	find_program || return
	base=$(find_base) || echo "The base cannot be fetched, so there is no comparison."

	set -- --log="$RETRIAL_ACTION_LOG" --out="$work/out" --json="$work/out/findings.json" --markdown="$work/summary.md" \
		${RETRIAL_ACTION_BUDGET:+"--budget=$RETRIAL_ACTION_BUDGET"} ${RETRIAL_ACTION_SETUP:+"--setup=$RETRIAL_ACTION_SETUP"} \
		${base:+"--base=$base"}
	printf '%s\n' "$RETRIAL_ACTION_FLAGS" >"$work/flags"
	while read -r flag; do
		set -- "$@" ${flag:+"$flag"}
	done <"$work/flags"
	set -- "$@" -- $(shell) "$RETRIAL_ACTION_RUN"

	# Trials get the environment of the first run, but may not write to the job's summary, outputs or later steps.
	unset RETRIAL_ACTION_RUN RETRIAL_ACTION_LOG RETRIAL_ACTION_BUDGET RETRIAL_ACTION_BASE RETRIAL_ACTION_SETUP RETRIAL_ACTION_FLAGS \
		RETRIAL_ACTION_ARCHIVE_URL RETRIAL_ACTION_ARCHIVE_SHA256 RETRIAL_ACTION_PULL_HEAD RETRIAL_ACTION_PULL_BASE
	for name in GITHUB_STEP_SUMMARY GITHUB_OUTPUT GITHUB_ENV GITHUB_PATH GITHUB_STATE; do
		: >"$work/$name"
		export "$name=$work/$name"
	done
	# The report quotes the tests' output, which whatever parses the job's log would count again. Progress quotes none.
	"$retrial" triage "$@" >/dev/null
)

# gather leaves out what trials wrote and the checkout's saved state.
gather() {
	mkdir "$work/artifact" || return
	for file in "$work"/out/trials.json "$work"/out/findings.json "$work"/out/*.log; do
		if [ -f "$file" ] && [ ! -L "$file" ]; then mv "$file" "$work/artifact"; fi
	done
	echo "folder=$work/artifact"
	echo "artifact=retrial-$GITHUB_JOB-$GITHUB_RUN_ATTEMPT-$(random)"
}

random() { od -An -N8 -tx1 /dev/urandom | tr -d ' \n'; }

work=$(mktemp -d "$RUNNER_TEMP/retrial.XXXXXX") || exit 0
resume=$(random)$(random)
echo "::stop-commands::$resume"
triage </dev/null 2>&1 | while IFS= read -r line || [ -n "$line" ]; do
	printf 'retrial │ %s\n' "$line"
done
echo "::$resume::"

if [ -s "$work/summary.md" ]; then
	cat "$work/summary.md" >>"$GITHUB_STEP_SUMMARY"
	echo "The findings are in the job's summary."
else
	echo "::warning title=Retrial::The failures were not triaged. This step's log says why."
fi
if [ -f "$work/out/trials.json" ]; then gather >>"$GITHUB_OUTPUT"; fi
exit 0
