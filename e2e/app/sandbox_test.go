package app_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/retrial-ci/retrial/e2e/harness"
	"github.com/retrial-ci/retrial/internal/testtool"
)

// sandbox returns the setting that requires the sandbox, where there is one.
func sandbox(t *testing.T) string {
	t.Helper()
	if exec.CommandContext(t.Context(), testtool.Need(t, "bwrap"), "--ro-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "true").Run() != nil {
		testtool.Missing(t, "a bubblewrap that works")
	}
	return "required"
}

var reached = regexp.MustCompile(`(?m)^reached (\w+)$`)

// Without the sandbox the same probes reach everything, which shows that they work.
func TestWhatATrialCanReach(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sandbox, config, want string }{
		"no sandbox": {"off", "", "token process mirror neighbour actions network"},
		"sandbox":    {"required", "", "network"},
		"no network": {"required", "network: false", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			sandbox(t)
			// The sandbox has its own /tmp. This folder is shown, so it is the runner that hides what lies in it.
			host := w.Dir("host")
			for _, dir := range []string{"tmp", "actions/_work/_temp"} {
				if err := os.MkdirAll(filepath.Join(host, dir), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			write(t, host+"/token", w.RunnerToken)
			write(t, host+"/actions/.credentials", "key")
			runner := w.StartRunner(harness.CIHost, "RETRIAL_SANDBOX="+c.sandbox, "RETRIAL_SANDBOX_SHOW="+host, "RETRIAL_WORK_DIR="+host+"/work",
				"RETRIAL_RUNNER_TOKEN_FILE="+host+"/token", "TMPDIR="+host+"/tmp", "RUNNER_TEMP="+host+"/actions/_work/_temp")
			write(t, host+"/work/retrial-jobs/other", "another job's")
			write(t, host+"/work/retrial-scratch/other", "another job's")

			project := broken(fmt.Sprintf(`probe() { if eval "$2" 2>/dev/null; then echo "reached $1"; fi; }
probe token 'grep -q . %[1]s/token'
probe process 'grep -q RETRIAL_RUNNER_TOKEN /proc/%[2]d/environ'
probe mirror 'ls %[1]s/work/repositories/*/mirror.git >/dev/null'
probe neighbour 'grep -qs . %[1]s/work/retrial-jobs/other %[1]s/tmp/rt*/other'
probe actions 'grep -q . %[1]s/actions/.credentials'
probe network '(: </dev/tcp/%[3]s)'
probe variable 'env | grep -q RETRIAL_RUNNER_TOKEN'
probe login 'grep -qi "extraheader\|ghs_" .git/config'`, host, runner.PID(), strings.Replace(strings.TrimPrefix(w.Server.URL, "http://"), ":", "/", 1)))
			project.Config = c.config
			r := w.Sample(failing(w, project), 1)
			wantText(t, w.Log(r, r.Trials[0].Log), "\nFAIL sum\n")
			var got []string
			for _, match := range reached.FindAllStringSubmatch(w.Log(r, r.Trials[0].Log), -1) {
				got = append(got, match[1])
			}
			if got := strings.Join(got, " "); got != c.want {
				t.Errorf("the trial reached %q, want %q", got, c.want)
			}
		})
	}
}

func TestNothingPassesBetweenTrials(t *testing.T) {
	w := start(t)
	lock := w.Dir("lock")
	project := broken(`[ "$RERUN" ] && {
for file in left ~/left $TMPDIR/left; do [ -e $file ] && echo "found $file"; touch $file; done
flock -n ` + lock + ` true || echo "found a process"
exec 9<` + lock + `; flock -n 9; setsid sleep 300 >/dev/null 2>&1 &
echo looked
}`)
	project.Job = "env: {RERUN: 'yes'}"
	pull := failing(w, project)
	w.StartRunner(harness.CIHost)
	r := w.Sample(pull, 3)
	for _, trial := range r.Trials[:3] {
		if log := w.Log(r, trial.Log); strings.Contains(log, "\nfound ") || !strings.Contains(log, "\nlooked\n") {
			t.Errorf("%s met what an earlier trial left:\n%s", trial.Log, log)
		}
	}
}
