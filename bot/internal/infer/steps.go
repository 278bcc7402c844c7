package infer

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/bot/internal/joblog"
	"github.com/retrial-ci/retrial/internal/redact"
)

const maxSteps = 400

// testWord matches a step that runs tests.
var testWord = regexp.MustCompile(`(?i)\b(py|c|unit|nex)?tests?\b|\blit\b`)

// step is a step of the job, or of a composite action in its repository.
type step struct {
	stepSpec
	// within is the composite action that holds the step, and opened says that the step is one.
	within *step
	opened bool
	// folder is where an opened action is, from the workspace.
	folder string
	// optional says that a condition may have skipped the step, and skipped that GitHub says it did.
	optional, skipped bool

	// logged is the step in the log, or nil. For any other action, inner holds the steps that it ran.
	logged *joblog.Step
	inner  []joblog.Step
}

// steps lists a job's steps, each composite action before its own.
func (l *library) steps(ctx context.Context, j job) []step {
	conclusions := conclusions(j.Steps, l.Outcomes)
	var all []step
	checkout := "."
	for i, spec := range j.Steps {
		if spec.action() == checkoutAction && spec.With["repository"] == "" {
			checkout, _ = j.known.fill(cmp.Or(spec.With["path"], "."))
		}
		spec.Directory = cmp.Or(spec.Directory, j.Defaults.Run.Directory, j.workflow.Defaults.Run.Directory)
		s := step{stepSpec: spec, optional: spec.If != ""}
		if conclusions != nil {
			s.skipped, s.optional = conclusions[i] == "skipped", conclusions[i] == "skipped"
		}
		all = l.expand(ctx, all, s, checkout, 0)
	}
	return all
}

func (l *library) expand(ctx context.Context, all []step, s step, checkout string, depth int) []step {
	if len(all) == maxSteps {
		return all
	}
	var action *document
	if folder, local := below(checkout, s.Uses); local && strings.HasPrefix(s.Uses, "./") && !s.skipped && depth < maxDepth {
		file := File{l.Workflow.Repository, path.Join(folder, "action.yml"), l.Tested}
		if action = l.open(ctx, file); action == nil {
			file.Path = path.Join(folder, "action.yaml")
			action = l.open(ctx, file)
		}
	}
	if action == nil || action.Runs.Using != "composite" {
		return append(all, s)
	}
	s.opened, s.folder = true, path.Clean(s.Uses)
	all = append(all, s)
	for _, spec := range action.Runs.Steps {
		// The caller's variables reach each step of the action.
		env := values{}
		maps.Copy(env, s.Env)
		maps.Copy(env, spec.Env)
		spec.Env, spec.Tolerant = env, cmp.Or(spec.Tolerant, s.Tolerant)
		all = l.expand(ctx, all, step{stepSpec: spec, within: &s, optional: s.optional || spec.If != ""}, checkout, depth+1)
	}
	return all
}

// conclusions finds the job's steps among those that GitHub lists, which begin and end with some of its own.
func conclusions(specs []stepSpec, outcomes []Outcome) []string {
	specs = specs[:min(len(specs), maxSteps+1)]
	for start := 1; start+len(specs) <= len(outcomes); start++ {
		listed := outcomes[start : start+len(specs)]
		if slices.EqualFunc(specs, listed, func(s stepSpec, o Outcome) bool { return newTemplate(s.title()).names(o.Name) }) {
			found := make([]string, len(listed))
			for i, outcome := range listed {
				found[i] = outcome.Conclusion
			}
			return found
		}
	}
	return nil
}

// The worth of a pairing of a step with one in the log.
const (
	worthAny      = 2
	worthFailed   = 1
	worthLiteral  = 4
	worthRequired = 8
)

// worth is zero if the logged step cannot be this one.
func (s step) worth(script template, logged joblog.Step) int {
	switch {
	case s.skipped, (s.Uses == "") != (logged.Shell != ""):
		return 0
	case s.Uses != "" && actionName(logged.Title) != s.action(), s.Uses == "" && !gave(script, logged.Script):
		return 0
	}
	worth := worthAny
	if s.Uses != "" || strings.TrimSpace(strings.Join(script.literals, "")) != "" {
		worth += worthLiteral
	}
	if !s.optional {
		worth += worthRequired
	}
	if logged.Failed {
		worth += worthFailed
	}
	return worth
}

// scriptTemplate is for comparing only. White space is left out, as an empty value leaves more of it.
func scriptTemplate(script string) template {
	t := newTemplate(script)
	for i, literal := range t.literals {
		t.literals[i] = squeeze(literal)
	}
	return t
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

// gave says whether a script may have been logged as the text, in which a mask may hide any part.
func gave(script template, text string) bool {
	text = squeeze(text)
	if _, ok := script.match(text); ok {
		return true
	}
	parts := strings.Split(text, redact.Mask)
	end, ownEnd := parts[len(parts)-1], script.literals[len(script.holes)]
	return len(parts) > 1 && agree(parts[0], script.literals[0]) && (strings.HasSuffix(end, ownEnd) || strings.HasSuffix(ownEnd, end))
}

// align pairs the steps with the log's, in order, and returns them up to the test step. The log also
// holds the steps inside other people's actions and whatever the job has printed, which pair with none.
// fit is zero if the log is not of these steps.
func align(steps []step, in Input) (plan []step, fit int) {
	logged := in.Log.Steps
	worth, best := make([][]int, len(steps)), make([][]int, len(steps)+1)
	best[len(steps)] = make([]int, len(logged)+1)
	for i := len(steps) - 1; i >= 0; i-- {
		script := scriptTemplate(steps[i].Run)
		worth[i], best[i] = make([]int, len(logged)), make([]int, len(logged)+1)
		for k := len(logged) - 1; k >= 0; k-- {
			worth[i][k] = steps[i].worth(script, logged[k])
			best[i][k] = max(best[i+1][k], best[i][k+1], worth[i][k]+best[i+1][k+1])
		}
	}
	var last *step
	for i, k := 0, 0; k < len(logged); {
		switch {
		case i < len(steps) && worth[i][k] > 0 && best[i][k] == worth[i][k]+best[i+1][k+1]:
			last, steps[i].logged = &steps[i], &logged[k]
			i, k = i+1, k+1
		case i < len(steps) && best[i][k] != best[i][k+1]:
			i++
		default:
			if last != nil {
				last.inner = append(last.inner, logged[k])
			}
			k++
		}
	}
	plan = steps[:testStep(steps, in)+1]
	if len(plan) == 0 || slices.ContainsFunc(plan, func(s step) bool { return s.logged == nil && !s.optional }) {
		return nil, 0
	}
	return plan, best[0][0]
}

// failed also takes an error that stands under what only looks like a later step.
func (s step) failed() bool {
	if s.logged == nil {
		return false
	}
	return s.logged.Failed || len(s.inner) > 0 && s.inner[len(s.inner)-1].Failed
}

func (s step) tolerated() bool { return s.Tolerant != "" && s.Tolerant != "false" }

// testStep returns the index of the step whose tests are to be rerun, or -1.
func testStep(steps []step, in Input) int {
	if in.Passed {
		return passedTestStep(steps, in.Step)
	}
	first, last := -1, -1
	for i, s := range steps {
		if s.logged != nil {
			last = i
		}
		if !s.failed() {
			continue
		}
		// A later step may fail the job on behalf of one that was allowed to fail.
		if !s.tolerated() || s.ID != "" && mentions(steps[i+1:], "steps."+s.ID+".outcome") {
			return i
		}
		if first < 0 {
			first = i
		}
	}
	if first >= 0 {
		return first
	}
	return last // the job was stopped
}

func mentions(steps []step, text string) bool {
	return slices.ContainsFunc(steps, func(s step) bool { return s.failed() && strings.Contains(s.If+s.Run, text) })
}

func passedTestStep(steps []step, title string) int {
	last, lastTest := -1, -1
	for i, s := range steps {
		if s.logged == nil || s.Uses != "" {
			continue
		}
		if s.logged.Title == title {
			return i
		}
		if last = i; testWord.MatchString(s.Name + " " + s.logged.Script) {
			lastTest = i
		}
	}
	if lastTest >= 0 {
		return lastTest
	}
	return last
}
