package classifier_test

import (
	"flag"
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	c "github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/classifier/internal/sim"
)

// TestMain fixes the properties' seed. Pass -rapid.seed=0 to explore other cases.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// drawWorld returns a small suite with any mix of failures and setbacks, and
// which of its failures never pass.
func drawWorld(t *rapid.T) (w *sim.World, hopeless []bool) {
	const n = 12
	flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
	w = sim.New(rapid.Uint64().Draw(t, "seed"), n, 5)
	e := &w.Evidence
	e.Budget = rapid.Float64Range(0, 120).Draw(t, "budget")
	if rapid.IntRange(0, 5).Draw(t, "ample budget") == 0 {
		e.Budget = 1e9
	}
	e.HasBase, e.SuiteWhenNeeded = flag("base"), flag("when needed")
	if flag("shuffled") {
		w.Reverse()
	}
	if flag("parallel") {
		w.Parallelize(rapid.IntRange(1, 3).Draw(t, "workers"))
	}
	if flag("hosts") {
		e.OtherHosts, w.Suite().Host, w.Suite().Variables = []string{"b"}, "b", []string{"X", "Y"}
	}
	for id := range c.TestID(rapid.IntRange(1, 9).Draw(t, "failures")) {
		other := c.TestID(rapid.IntRange(0, n-1).Draw(t, "other"))
		rules := []func(*sim.Moment) bool{
			func(m *sim.Moment) bool { return !m.Base && len(m.Flip) == 0 }, always, never,
			func(m *sim.Moment) bool { return m.Rand.IntN(3) == 0 },
			func(m *sim.Moment) bool { return m.After(other) },
			func(m *sim.Moment) bool { return !m.After(other) },
			func(m *sim.Moment) bool { return m.With(other) },
		}
		kind := rapid.IntRange(0, len(rules)-1).Draw(t, "rule")
		w.Fail(n-1-id, sim.Signature, sim.When(rules[kind]))
		hopeless = append(hopeless, kind < 2)
	}
	odds := rapid.SampledFrom([]int{4, 20, 1000}).Draw(t, "odds against a setback")
	w.Tamper = func(trial *c.Trial) {
		causes := []c.Cause{c.CauseInfrastructure, c.CauseBuild, c.CauseNotRun}
		if x := w.Rand.IntN(odds); x < len(causes) {
			trial.Void = causes[x]
		} else if x == len(causes) {
			trial.Results = trial.Results[:w.Rand.IntN(len(trial.Results)+1)]
		}
	}
	return w, hopeless
}

func TestAnyInvestigationEndsSafelyWithinItsBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, hopeless := drawWorld(t)
		for {
			p, ok := c.Next(w.Evidence)
			if !ok {
				break
			}
			if left := w.Evidence.Budget - w.Spent(); left <= 0 || p.Estimate > left+1e-9 || p.Host == "" {
				t.Fatalf("planned %+v with %v s left", p, left)
			}
			if w.Run(p); len(w.Evidence.Trials) > 300*len(hopeless) {
				t.Fatalf("still planning %+v", p)
			}
		}
		findings := c.Findings(w.Evidence)
		if !reflect.DeepEqual(findings, c.Findings(w.Evidence)) {
			t.Fatal("the same evidence gave other findings")
		}
		for i, f := range findings {
			if hopeless[i] && f.Verdict == c.Flaky {
				t.Fatalf("failure %d never passed, and is %s", i, describe(f))
			}
		}
	})
}

func TestHostileEvidenceIsSurvived(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _ := drawWorld(t)
		w.Module("file", 2, 3)
		w.Evidence.Budget = min(w.Evidence.Budget, 50)
		w.Finish()
		e := w.Evidence
		for range rapid.IntRange(1, 12).Draw(t, "corruptions") {
			corrupt(t, &e)
		}
		e.Budget = rapid.SampledFrom([]float64{1e6, 1e6, math.Inf(1), math.NaN(), -1}).Draw(t, "new budget")
		unknown := func(id c.TestID) bool { return id < 0 || int(id) >= len(e.Tests) }
		if p, ok := c.Next(e); ok && (slices.ContainsFunc(p.Tests, unknown) || p.Suite != 0 || !(p.Estimate >= 0)) {
			t.Fatalf("planned %+v", p)
		}
		for i, f := range c.Findings(e) {
			if slices.ContainsFunc(slices.Concat(f.Culprits, f.Candidates, f.Reproduce.Tests), unknown) ||
				f.Group > i || !(f.Confidence >= 0 && f.Confidence <= 1) {
				t.Fatalf("found %+v", f)
			}
		}
	})
}

// corrupt overwrites one value in the evidence.
func corrupt(t *rapid.T, e *c.Evidence) {
	number := rapid.SampledFrom([]int{-1, 0, 1, 5, 11, 12, 13, math.MaxInt, math.MinInt}).Draw(t, "number")
	seconds := rapid.SampledFrom([]float64{-1, 0, math.NaN(), math.Inf(1), 1e300}).Draw(t, "seconds")
	id, at := c.TestID(number), rapid.IntRange(0, 1000).Draw(t, "place")
	suite, trial := &e.Suites[0], &c.Trial{}
	if len(e.Trials) > 0 {
		trial = &e.Trials[len(e.Trials)-1-at%len(e.Trials)]
	}
	changes := []func(){
		func() { trial.Tests = append(slices.Clone(trial.Tests), id) },
		func() { trial.Tests = append([]c.TestID{id, id}, trial.Tests...) },
		func() { trial.Tests = trial.Tests[max(len(trial.Tests)-at%2, 0):] },
		func() {
			trial.Results = append([]c.Result{{Test: id, Outcome: c.Failed, Lane: number}}, trial.Results...)
		},
		func() { trial.Kind = []c.Kind{"", c.KindAlone, c.KindSubset, c.KindSuite, c.KindSerial}[at%5] },
		func() { trial.Shared, trial.Base, trial.Absent = true, true, at%2 == 0 },
		func() { trial.Suite = number },
		func() { trial.Seconds = seconds },
		func() { trial.Void, trial.Host = "odd", "nowhere" },
		func() { suite.CI[at%len(suite.CI)].Test = id },
		func() { suite.Imports, suite.DefaultOrder = append(suite.Imports, id), append(suite.DefaultOrder, id) },
		func() { suite.Seconds, suite.StartSeconds = seconds, seconds },
		func() { e.Tests[at%len(e.Tests)].Seconds = seconds },
		func() { e.Failures = append(e.Failures, c.Failure{Suite: number % 2, Test: id}) },
		func() {
			e.Requests = []c.Request{{ID: "r", Kind: c.KindAlone, Suite: number % 2, Test: id, Times: number}}
		},
	}
	changes[rapid.IntRange(0, len(changes)-1).Draw(t, "change")]()
}
