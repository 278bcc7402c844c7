package triage

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
	"github.com/retrial-ci/retrial/rerun/internal/checkout"
	"github.com/retrial-ci/retrial/rerun/internal/session"
	"github.com/retrial-ci/retrial/rerun/internal/site"
)

// Prepare takes the person's checkout as it is, or builds a copy of the base commit.
func (j *job) Prepare(ctx context.Context, _ *protocol.Check, base bool, log string) (*site.Site, error) {
	scratch, err := site.NewScratch()
	if err != nil {
		return nil, err
	}
	layout := site.Layout{Root: j.root, State: stateDir(j.Out, base), Scratch: scratch}
	command := framework.Command{Args: j.Command, Dir: j.Dir, Env: j.Env}
	if base {
		layout.Root = filepath.Join(scratch, "base", filepath.Base(j.root))
		if err := checkout.Copy(ctx, j.root, j.base, layout.Root); err != nil {
			return nil, errors.Join(err, os.RemoveAll(scratch))
		}
	} else {
		layout.Keep, layout.Exclude = filepath.Join(j.Out, keepFolder), j.untouchable()
	}
	if j.Sandbox {
		layout.Home = filepath.Join(scratch, "home")
		// The base borrows the checkout's objects and tools. Nothing restores .git, so nothing may write it.
		readable := filepath.Join(j.root, ".git")
		if base {
			readable = j.root
		}
		layout.Sandbox = site.Confine(j.Env, nil, []string{readable})
		layout.Sandbox.Network = j.settings.Network
		command.Env = site.WithHome(command.Env, layout.Home)
	}
	at, err := site.Open(layout)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	if base {
		command = moved(command, j.root, at.Root)
	}
	command.Env = framework.Setenv(framework.Setenv(command.Env, "TMPDIR", at.Temp()), "PWD", command.Dir)
	at.Origin, at.Ambient, at.Vary = command.Dir, command.Env, !j.KeepEnv
	if setup := cmp.Or(j.Setup, j.recipe.Setup); base && setup != "" {
		if command.Env, err = j.setUp(ctx, at, setup, command, log); err != nil {
			return nil, errors.Join(err, at.Close())
		}
	}
	at.Command = command
	return at, nil
}

// untouchable lists what restoring the checkout must leave alone.
func (j *job) untouchable() []string {
	paths := append([]string{".git"}, beingWritten(j.root)...)
	for _, path := range []string{j.Out, userHome()} {
		if site.Within(j.root, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (j *job) setUp(ctx context.Context, at *site.Site, script string, command framework.Command, log string) ([]string, error) {
	s, err := j.rig.Begin(ctx, at, session.Options{Log: log, Limit: j.settings.SetupBudget, Setup: true})
	if err != nil {
		return nil, err
	}
	dir := command.Dir
	if j.Setup == "" {
		dir = filepath.Join(at.Root, j.recipe.WorkingDirectory)
	}
	env, err := s.Setup(ctx, script, dir, command.Env)
	_, endErr := s.End(at)
	return framework.Setenv(env, "PWD", command.Dir), errors.Join(err, endErr)
}

// moved points a command at another checkout, so that the base never runs the
// tested commit's files.
func moved(command framework.Command, from, to string) framework.Command {
	move := func(text string) string {
		if strings.HasSuffix(text, from) {
			text = strings.TrimSuffix(text, from) + to
		}
		return strings.NewReplacer(from+"/", to+"/", from+":", to+":", from+" ", to+" ").Replace(text)
	}
	result := framework.Command{Dir: move(command.Dir)}
	for _, arg := range command.Args {
		result.Args = append(result.Args, move(arg))
	}
	for _, setting := range command.Env {
		// A virtual environment in the checkout holds tools that the base has no copy of.
		if name, value, _ := strings.Cut(setting, "="); name == "PATH" {
			setting = "PATH=" + movedPath(value, move)
		} else if name != "VIRTUAL_ENV" && name != "CONDA_PREFIX" {
			setting = move(setting)
		}
		result.Env = append(result.Env, setting)
	}
	// An editable install would import the tested commit's package.
	if slices.ContainsFunc([]string{"pyproject.toml", "setup.py"}, func(name string) bool { return exists(filepath.Join(to, name)) }) {
		paths := append(filepath.SplitList(framework.Getenv(result.Env, "PYTHONPATH")), filepath.Join(to, "src"), to)
		result.Env = framework.Setenv(result.Env, "PYTHONPATH", strings.Join(paths, ":"))
	}
	return result
}

func movedPath(path string, move func(string) string) string {
	dirs := filepath.SplitList(path)
	for i, dir := range dirs {
		if prefix := filepath.Dir(dir); !exists(filepath.Join(prefix, "pyvenv.cfg")) && !exists(filepath.Join(prefix, "conda-meta")) {
			dirs[i] = move(dir)
		}
	}
	return strings.Join(dirs, ":")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
