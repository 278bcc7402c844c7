package web

import (
	"cmp"
	"slices"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/evidence"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
	"github.com/retrial-ci/retrial/internal/report"
	"github.com/retrial-ci/retrial/internal/web/internal/chart"
)

const (
	pending classifier.Verdict = "pending"
	// maxCells is how many of its latest trials each place in the grid shows.
	maxCells = 60
)

// A finding is a row of the grid and a card.
type finding struct {
	evidence.Finding
	// Number is the finding's place in the JSON twin, counted from one.
	Number int
	// State is the verdict, unless that is one which must wait for the remaining trials.
	State       classifier.Verdict
	Open        bool
	Explanation string
	// Columns hold the trials alone, of the suite, with chosen tests, and on the base.
	Columns [4]column
	Hunt    *chart.Search
}

type column struct {
	Title   string
	Cells   []chart.Trial
	Earlier int
}

// findings come with the change's own failures first, and real ones first among the rest.
func (f file) findings() []finding {
	var all []finding
	for i, found := range f.Summary.Findings {
		v := finding{Finding: found, Number: i + 1, State: found.Verdict, Explanation: report.Explain(found)}
		v.Open = !found.Settled && !found.Unsampled && f.status() != report.Done
		if v.Open && (v.Verdict == classifier.Flaky || v.Verdict == classifier.Inconclusive) {
			v.State, v.Explanation, v.Advice, v.Rate = pending, "The trials have not settled it yet.", "", nil
		}
		if v.Change != "" {
			v.Origin = classifier.Introduced
		}
		if v.Verdict == classifier.Inconclusive {
			v.Origin = classifier.OriginUnknown
		}
		all = append(all, v)
	}
	slices.SortStableFunc(all, func(a, b finding) int { return cmp.Compare(a.rank(), b.rank()) })
	return all
}

func (v finding) rank() int {
	urgency := []classifier.Verdict{classifier.Real, classifier.OrderDependent, pending, classifier.Inconclusive, classifier.Flaky}
	rank := slices.Index(urgency, v.State)
	if v.Origin != classifier.Introduced {
		rank += len(urgency)
	}
	if v.Inferred || v.Unsampled {
		rank += 2 * len(urgency)
	}
	return rank
}

// Sure is the confidence to show, or zero. No number of trials makes it certain.
func (v finding) Sure() int {
	if v.Open || v.Verdict == classifier.Inconclusive {
		return 0
	}
	return min(int(v.Confidence*100), 99)
}

// draw fills in the finding's trials.
func (v *finding) draw(f file) {
	v.Columns = [...]column{{Title: "Alone"}, {Title: "Whole suite"}, {Title: "With chosen tests"}, {Title: "On the base"}}
	var trials []chart.Trial
	for _, n := range v.Trials {
		record := f.Summary.Trials[n]
		victim := v.Test
		if record.Trial.Suite.Inside != "" && v.Inner != nil {
			victim = *v.Inner
		}
		trial := chart.Trial{Record: record, Number: n + 1, Title: report.TrialLine(record), Outcome: "void", At: place(record.Trial, victim)}
		if trial.At >= 0 {
			result := record.Trial.Results[trial.At]
			if victim = result.Test; record.Trial.Void == "" {
				trial.Outcome = result.Outcome
			}
		} else if record.Trial.Void == "" {
			trial.Outcome = classifier.NotRun
		}
		trial.URL = f.failure(record.Log, victim)
		trials = append(trials, trial)
		into := &v.Columns[columnOf(record.Trial)]
		if into.Cells = append(into.Cells, trial); len(into.Cells) > maxCells {
			into.Cells, into.Earlier = into.Cells[1:], into.Earlier+1
		}
	}
	if v.Verdict == classifier.OrderDependent {
		v.Hunt = chart.NewSearch(trials, v.Culprits)
	}
}

// place returns the index of a test's result, or -1. A finding may know a scope that the results lack.
func place(trial *protocol.Trial, test framework.Test) int {
	return slices.IndexFunc(trial.Results, func(r framework.Result) bool {
		return r.Name == test.Name && cmp.Or(r.Scope, test.Scope) == test.Scope
	})
}

func columnOf(trial *protocol.Trial) int {
	switch {
	case trial.Base:
		return 3
	case trial.Kind == classifier.KindSubset:
		return 2
	case trial.Kind == classifier.KindAlone:
		return 0
	}
	return 1
}
