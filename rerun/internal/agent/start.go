package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/internal/client"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/rerun/internal/cell"
	"github.com/retrial-ci/retrial/rerun/internal/hostinfo"
	"github.com/retrial-ci/retrial/rerun/internal/site"
	"github.com/retrial-ci/retrial/rerun/internal/snapshot"
)

// start checks the options, claims the work folder and looks at the host.
func (a *agent) start(ctx context.Context) (release func(), err error) {
	if len(a.Labels) == 0 {
		return nil, errors.New("the runner has no labels: set --labels or RETRIAL_LABELS, such as self-hosted,gpu")
	}
	if a.Dispatch != "" {
		if a.Token, err = a.exchange(ctx); err != nil {
			return nil, fmt.Errorf("prove this Actions run to %s: %w", a.Server, err)
		}
	}
	if a.Token == "" {
		return nil, errors.New("the runner has no token: set RETRIAL_RUNNER_TOKEN to one from `retrial token issue`")
	}
	if a.client, err = client.New(a.Server, a.Token); err != nil {
		return nil, err
	}
	if release, err = a.claimDir(); err != nil {
		return nil, fmt.Errorf("the work folder: %w", err)
	}
	if err := a.chooseSandbox(); err != nil {
		release()
		return nil, err
	}
	a.cards = newPool(a.gpus.Visible(a.Env))
	a.host = hostinfo.Describe(ctx, cmp.Or(framework.Getenv(a.Env, "RETRIAL_SYSFS"), "/sys"))
	a.Logger.Info("runner ready", "name", a.Name, "labels", a.Labels, "gpus", len(a.cards.free), "sandboxed", a.sandbox != nil)
	return release, nil
}

// claimDir locks the work folder and clears out the jobs of a runner that was killed.
func (a *agent) claimDir() (release func(), err error) {
	if err := os.MkdirAll(a.Dir, 0o700); err != nil {
		return nil, err
	}
	if a.Dir, err = site.Resolve(a.Dir); err != nil {
		return nil, err
	}
	if release, err = site.Lock(a.Dir); err != nil {
		return nil, fmt.Errorf("%w; give each runner its own --work-dir", err)
	}
	if err := errors.Join(snapshot.RemoveAll(a.jobsDir()), os.MkdirAll(a.jobsDir(), 0o700)); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (a *agent) jobsDir() string { return filepath.Join(a.Dir, "retrial-jobs") }

func (a *agent) chooseSandbox() error {
	if a.Sandbox == SandboxOff {
		return nil
	}
	if err := cell.SandboxAvailable(); err != nil {
		if a.Sandbox == SandboxRequired {
			return fmt.Errorf("--sandbox=required: %w", err)
		}
		a.Logger.Warn("jobs run without a sandbox", "reason", err)
		return nil
	}
	hidden := append([]string{a.Dir, "/etc/retrial"}, a.Hide...)
	// In an Actions job these hold the Actions runner's own files.
	for _, name := range []string{"CREDENTIALS_DIRECTORY", "RUNNER_TEMP", "RUNNER_WORKSPACE"} {
		if dir := framework.Getenv(a.Env, name); dir != "" {
			hidden = append(hidden, dir)
		}
	}
	a.sandbox = site.Confine(a.Env, hidden, a.Show)
	return nil
}

// passed matches the runner's variables that every job gets.
var passed = regexp.MustCompile(`^(PATH|LD_LIBRARY_PATH|LIBRARY_PATH|CPATH|CMAKE_PREFIX_PATH|LANG|LC_.*|TZ|USER|LOGNAME|SHELL|` +
	`(?i:https?_proxy|no_proxy)|SSL_CERT_.*|(CUDA|NVIDIA|NCCL|ROCM|HIP|HSA|OMPI)_.*|CONDA_PREFIX|VIRTUAL_ENV|RUSTUP_HOME|PYENV_ROOT|` +
	`GOROOT|GOPROXY|GOTOOLCHAIN|JAVA_HOME|RETRIAL_SYSFS)$`)

func (a *agent) jobEnv() []string {
	return slices.DeleteFunc(slices.Clone(a.Env), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		withheld := name == "RETRIAL_RUNNER_TOKEN" || slices.Contains(a.Credentials, name)
		return withheld || !passed.MatchString(name) && !slices.Contains(a.PassEnv, name)
	})
}
