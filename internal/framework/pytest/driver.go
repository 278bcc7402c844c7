package pytest

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/framework/python"
)

const (
	pluginName = "retrial_plugin"
	// maxNeighbours is the most processes that run beside a test.
	maxNeighbours = 3
)

//go:embed retrial_plugin.py
var pluginSource []byte

// plan tells the plugin what to do.
type plan struct {
	Listing      bool     `json:"listing,omitempty"`
	Serial       bool     `json:"serial,omitempty"`
	DefaultOrder bool     `json:"default_order,omitempty"`
	Tests        []string `json:"tests,omitempty"`
	Imports      []string `json:"imports,omitempty"`
	Barrier      []string `json:"barrier,omitempty"`
}

// Driver reruns pytest's tests with the job's own command and a small plugin.
type Driver struct{}

// Name implements framework.Driver.
func (Driver) Name() string { return name }

// Recognize implements framework.Driver.
func (Driver) Recognize(command framework.Command) bool {
	call, ok := python.Parse(command.Args)
	if !ok || !isPytest(call) && !call.ScriptCalls(command.Dir, "pytest.main(") {
		return false
	}
	return !framework.HasSwitch(call.Args, "--version", "-V", "-VV", "-h", "--help", "--co", "--collect-only", "--collectonly",
		"--fixtures", "--funcargs", "--fixtures-per-test", "--markers", "--cache-show", "--setup-plan", "--setup-only")
}

func isPytest(call python.Invocation) bool {
	return call.Name() == "pytest" || call.Name() == "py.test" || strings.HasSuffix(call.Script, "/pytest/__main__.py")
}

// process is what one run of pytest left behind.
type process struct {
	events []event
	logged framework.Run
	exit   framework.Exit
	tail   string
}

func install(shell framework.Shell, p plan) (string, error) {
	return python.Install(shell, pluginName+".py", pluginSource, p)
}

// launch runs the job with the plugin in dir.
func launch(ctx context.Context, shell framework.Shell, job framework.Job, dir string) (process, error) {
	call, ok := python.Parse(job.Args)
	if !ok {
		return process{}, fmt.Errorf("%s is no pytest command", framework.Quote(job.Args...))
	}
	added := slices.Concat([]string{"-p", pluginName}, seedFlags(job))
	env := python.WithPath(job.Env, dir)
	args := job.Args
	switch {
	case slices.Contains(call.Interpreter, "-I"), slices.Contains(call.Interpreter, "-E"):
		return process{}, &framework.UnsupportedError{Reason: "python -I and -E ignore PYTHONPATH, which loads Retrial's pytest plugin: drop the flag"}
	case isPytest(call):
		args = slices.Concat(call.Head(), withFlags(call.Args, added...))
	default: // The script decides what pytest.main is given.
		env = framework.Setenv(env, "PYTEST_ADDOPTS", framework.Getenv(env, "PYTEST_ADDOPTS")+" "+framework.Quote(added...))
	}
	command := job.With(args)
	command.Env = env
	var tail framework.Tail
	runs, exit, err := framework.Observe(ctx, shell, command, &tail, watcher{NewParser()})
	return process{events: python.ReadEvents[event](dir), logged: framework.Merge(name, runs...), exit: exit, tail: tail.String()}, err
}

// watcher is a parser that claims nothing, so that the one before it sees every line.
type watcher struct{ framework.Parser }

func (w watcher) Line(number int, text []byte) bool {
	w.Parser.Line(number, text)
	return false
}

func seedFlags(job framework.Job) []string {
	var flags []string
	for _, flag := range slices.Sorted(maps.Keys(job.Seeds)) {
		if flag == randomlySeed || flag == randomOrderSeed {
			flags = append(flags, flag+"="+job.Seeds[flag])
		}
	}
	return flags
}

// withFlags adds flags after the job's own, where they win.
func withFlags(args []string, flags ...string) []string {
	end := slices.Index(args, "--")
	if end < 0 {
		end = len(args)
	}
	return slices.Concat(args[:end], flags, args[end:])
}

// buildError explains a process that ended in an error before it ran a test.
func (p process) buildError() string {
	const noTestsCollected = 5
	ranTests := slices.ContainsFunc(p.events, func(e event) bool { return e.Event == "start" || e.Event == "item" })
	if p.logged.BuildError != "" || ranTests || p.exit.Code == 0 || p.exit.Code == noTestsCollected || p.exit.TimedOut {
		return p.logged.BuildError
	}
	return fmt.Sprintf("pytest ended with status %d before it ran a test:\n%s", p.exit.Code, p.tail)
}

func (p process) run(wanted []framework.Test) framework.Run {
	run := p.logged
	if len(p.events) > 0 {
		run = combine(p.events, p.logged, p.exit.Unfinished(), p.tail)
	}
	if len(run.Results) == 0 {
		run.BuildError = p.buildError()
	}
	return answer(run, wanted)
}

func execute(ctx context.Context, shell framework.Shell, job framework.Job, p plan) (process, error) {
	dir, err := install(shell, p)
	if err != nil {
		return process{}, err
	}
	return launch(ctx, shell, job, dir)
}

// List implements framework.Driver.
func (Driver) List(ctx context.Context, shell framework.Shell, job framework.Job) (framework.Listing, error) {
	listed, err := execute(ctx, shell, job, plan{Listing: true})
	if err != nil {
		return framework.Listing{}, err
	}
	listing := framework.Listing{Tests: listed.named("item"), Imports: listed.named("import"), BuildError: listed.buildError()}
	at := slices.IndexFunc(listed.events, func(e event) bool { return e.Event == "job" })
	if at < 0 {
		return listing, nil
	}
	listing.Parallel, listing.Unseeded = listed.events[at].Parallel, listed.events[at].Unseeded
	if listed.events[at].Reordered {
		if listed, err = execute(ctx, shell, job, plan{Listing: true, DefaultOrder: true}); err != nil {
			return framework.Listing{}, err
		}
		listing.DefaultOrder = listed.named("item")
	}
	return listing, nil
}

// named returns the ids in one kind of event, each once: under MPI every rank reports them.
func (p process) named(kind string) []framework.Listed {
	var listed []framework.Listed
	seen := map[string]bool{}
	for _, e := range p.events {
		if e.Event == kind && !seen[e.ID] {
			seen[e.ID] = true
			listed = append(listed, framework.Listed{Test: framework.Test{Framework: name, Name: e.ID}, File: fileOf(e.ID)})
		}
	}
	return listed
}

// Run implements framework.Driver.
func (Driver) Run(ctx context.Context, shell framework.Shell, job framework.Job, selection framework.Selection) (framework.Run, error) {
	p := plan{Serial: selection.Kind == classifier.KindSerial, DefaultOrder: selection.Kind == classifier.KindDefaultOrder}
	switch {
	case selection.Whole():
	case len(selection.Tests) == 0:
		return framework.Run{Framework: name}, nil
	case selection.Beside && len(selection.Tests) > 1:
		return runBeside(ctx, shell, job, selection)
	default:
		p.Tests, p.Imports = namesOf(selection.Tests), namesOf(selection.Imports)
	}
	done, err := execute(ctx, shell, job, p)
	return done.run(selection.Tests), err
}

// lanes deals the other tests to a few processes, and gives the last test its own.
func lanes(tests []framework.Test) [][]framework.Test {
	others := tests[:len(tests)-1]
	dealt := make([][]framework.Test, min(len(others), maxNeighbours))
	for i, test := range others {
		dealt[i%len(dealt)] = append(dealt[i%len(dealt)], test)
	}
	return append(dealt, tests[len(others):])
}

// runBeside uses several processes, as xdist does. They wait for each other after
// collection, which takes longer than most tests.
func runBeside(ctx context.Context, shell framework.Shell, job framework.Job, selection framework.Selection) (framework.Run, error) {
	dealt := lanes(selection.Tests)
	dirs := make([]string, len(dealt))
	for i := range dealt {
		var err error
		if dirs[i], err = install(shell, plan{}); err != nil {
			return framework.Run{}, err
		}
	}
	var calls []func(context.Context) (framework.Run, error)
	for i, tests := range dealt {
		if err := python.WritePlan(dirs[i], plan{Tests: namesOf(tests), Imports: namesOf(selection.Imports), Barrier: dirs}); err != nil {
			return framework.Run{}, err
		}
		calls = append(calls, func(ctx context.Context) (framework.Run, error) {
			done, err := launch(ctx, shell, job, dirs[i])
			// The others must not wait for a process that died early. Their wait has a limit.
			_ = os.Mkdir(filepath.Join(dirs[i], "ready"), 0o755)
			return done.run(tests), err
		})
	}
	return framework.Together(ctx, name, calls...)
}

func namesOf(tests []framework.Test) []string {
	names := make([]string, len(tests))
	for i, test := range tests {
		names[i] = test.Name
	}
	return names
}
