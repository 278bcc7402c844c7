package pytest

import (
	"cmp"
	"path"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/framework/python"
)

// event is a line that the plugin writes.
type event struct {
	Event, ID, Outcome, Message   string
	PID, Lane                     int
	Seconds                       float64
	Seeds                         map[string]string
	Parallel, Reordered, Unseeded bool
}

// attempt is one process's run of one test.
type attempt struct {
	framework.Result
	message  string
	finished bool
}

type attemptKey struct {
	pid int
	id  string
}

// replay returns the attempts in the order they began.
func replay(events []event) []*attempt {
	var attempts []*attempt
	current := map[attemptKey]*attempt{}
	for i, e := range events {
		key := attemptKey{e.PID, e.ID}
		a := current[key]
		switch {
		case e.Event == "start" && a == nil:
			a = &attempt{Result: framework.Result{
				Test: framework.Test{Framework: name, Name: e.ID}, Outcome: classifier.NotRun, Lane: e.Lane, Start: i + 1, End: len(events) + 1,
			}}
			current[key], attempts = a, append(attempts, a)
		case a == nil:
		case e.Event == "start":
			a.finished = false
		case e.Event == "finish":
			a.finished, a.End = true, i+1
		case e.Event == "report":
			a.report(e)
		}
	}
	return attempts
}

func (a *attempt) report(e event) {
	a.Seconds += e.Seconds
	switch {
	case e.Outcome == "rerun":
		a.Outcome = classifier.NotRun
	case a.Outcome == classifier.Failed:
	case e.Outcome == "failed":
		a.Outcome, a.message = classifier.Failed, e.Message
	case e.Outcome == "passed":
		a.Outcome = classifier.Passed
	default:
		a.Outcome = classifier.Skipped
	}
}

// combine takes outcomes and order from the plugin, and each failure's text from the
// log, so that it is signed like CI's.
func combine(events []event, logged framework.Run, unfinished framework.FailureKind, tail string) framework.Run {
	failures := map[string]*framework.Failure{}
	for _, result := range logged.Failed() {
		failures[result.Name] = result.Failure
	}
	run := framework.Run{Total: logged.Total, Seconds: logged.Seconds, Seeds: logged.Seeds, Parallel: logged.Parallel, BuildError: logged.BuildError}
	for _, e := range events {
		if len(e.Seeds) > 0 {
			run.Seeds = e.Seeds
		}
	}
	for _, a := range replay(events) {
		base, _ := splitParams(a.Name)
		failure := cmp.Or(failures[a.Name], failures[fileOf(base)+"::"+functionOf(base)])
		switch {
		case !a.finished && (failure == nil || failure.Kind == ""):
			a.Outcome, a.Failure = classifier.Failed, python.Stopped(unfinished, functionOf(a.Name), "", tail)
		case !a.finished:
			a.Outcome, a.Failure = classifier.Failed, failure
		case a.Outcome == classifier.Failed && failures[a.Name] != nil:
			a.Failure = failures[a.Name]
		case a.Outcome == classifier.Failed:
			a.Failure = newFailure(a.Name, framework.Report{Message: a.message})
		}
		run.Parallel = run.Parallel || a.Lane > 0
		run.Results = append(run.Results, a.Result)
	}
	return framework.Merge(name, run)
}

// answer names results as they were asked for, where CI's log gave an id with an xdist
// group, or only the function of a test that crashed.
func answer(run framework.Run, wanted []framework.Test) framework.Run {
	index := map[string]int{}
	for i, result := range run.Results {
		index[result.Name] = i
	}
	renamed := map[string]string{}
	for _, test := range wanted {
		if _, ok := index[test.Name]; ok {
			continue
		}
		base, params := splitParams(test.Name)
		if _, ok := index[base+params]; ok {
			renamed[base+params] = test.Name
		} else if params == "" && strings.Count(base, "::") == 1 {
			renamed[loosely(base)] = test.Name
		}
	}
	for i, result := range run.Results {
		run.Results[i].Name = cmp.Or(renamed[result.Name], renamed[loosely(result.Name)], result.Name)
	}
	return framework.Merge(name, run)
}

func loosely(id string) string { return path.Base(fileOf(id)) + " " + functionOf(id) }
