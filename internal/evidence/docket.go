// Package evidence joins the records, which name tests, to the classifier, which
// numbers them. The server and the runners derive findings with this same code.
package evidence

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
)

// Docket is a dossier indexed for the classifier.
type Docket struct {
	dossier  protocol.Dossier
	evidence classifier.Evidence

	names    []framework.Test // by TestID
	suites   []*suite         // as evidence.Suites
	bySuite  map[protocol.SuiteID]*suite
	failures []failure         // as evidence.Failures
	trials   []protocol.Record // as evidence.Trials
	changed  changedFiles
	suspects map[framework.Test]bool
	// awaitsFirstTrial tells, in a summary, work that has not begun from work that was declined.
	awaitsFirstTrial bool
}

// failure is what the classifier need not know about one of its failures.
type failure struct {
	suite  *suite
	result framework.Result
	checks []CheckLink
}

// Open indexes a dossier.
func Open(dossier protocol.Dossier) *Docket {
	dossier.Records = slices.Clip(dossier.Records)
	d := &Docket{dossier: dossier}
	d.index()
	return d
}

// Dossier returns the case with every record added so far.
func (d *Docket) Dossier() protocol.Dossier { return d.dossier }

// Add takes one more record.
func (d *Docket) Add(record protocol.Record) {
	d.dossier.Records = append(d.dossier.Records, record)
	switch {
	case record.Survey != nil:
		d.index()
	case record.Trial != nil:
		d.addTrial(record)
	}
}

func (d *Docket) index() {
	c := d.dossier.Case
	*d = Docket{
		dossier:  d.dossier,
		evidence: classifier.Evidence{Budget: c.Budget, SuiteWhenNeeded: c.SuiteWhenNeeded, HasBase: c.HasBase},
		bySuite:  map[protocol.SuiteID]*suite{},
		changed:  newChangedFiles(c.Changed),
		suspects: map[framework.Test]bool{},
	}
	for _, test := range c.Suspects {
		d.suspects[test] = true
	}
	d.addSuites()
	d.addFailures()
	for _, request := range c.Requests {
		d.addRequest(request)
	}
	for _, record := range d.dossier.Records {
		if record.Trial != nil {
			d.addTrial(record)
		}
	}
}

// addFailures gives each test and signature to the first suite that shows it.
func (d *Docket) addFailures() {
	type key struct {
		test              framework.Test
		signature, inside string
	}
	first := map[key]int{}
	for _, s := range d.suites {
		link := CheckLink{ID: s.check.ID, Name: s.check.Name, URL: s.check.URL, Log: s.check.Log}
		for _, result := range s.run.Failed() {
			if only := s.check.Only; len(only) > 0 && s.id.Inside == "" && !slices.Contains(only, result.Name) {
				continue
			}
			k := key{result.Test, signature(result), s.id.Inside}
			if i, seen := first[k]; seen {
				if !slices.Contains(d.failures[i].checks, link) {
					d.failures[i].checks = append(d.failures[i].checks, link)
				}
				continue
			}
			first[k] = len(d.failures)
			d.failures = append(d.failures, failure{suite: s, result: result, checks: []CheckLink{link}})
			d.evidence.Failures = append(d.evidence.Failures,
				classifier.Failure{Suite: s.index, Test: d.intern(s, result.Test), Signature: k.signature})
		}
	}
}

func (d *Docket) addTrial(record protocol.Record) {
	trial := record.Trial
	s := d.bySuite[trial.Suite]
	if s == nil {
		return
	}
	plan := classifier.Plan{
		Kind: trial.Kind, Suite: s.index, Beside: trial.Beside, DefaultOrder: trial.DefaultOrder,
		Base: trial.Base, Host: record.Runner, Flip: trial.Flip, Request: trial.Request,
	}
	for _, test := range trial.Tests {
		plan.Tests = append(plan.Tests, d.intern(s, test))
	}
	ran := trial.Results
	if len(trial.Tests) == 0 && !trial.Base {
		ran = s.withSiblings(ran)
	}
	results := d.results(s, ran)
	if trial.Base {
		d.alignSignatures(s, results)
	}
	d.trials = append(d.trials, record)
	d.evidence.Trials = append(d.evidence.Trials, classifier.Trial{
		Plan: plan, Seconds: trial.Seconds, Results: results, Void: trial.Void,
		Absent: trial.Absent, Mismatch: len(trial.Differences) > 0, Shared: record.Source == protocol.Shared,
	})
}

// alignSignatures lets a failure on the base count as CI's when only its line has moved.
func (d *Docket) alignSignatures(s *suite, results []classifier.Result) {
	inCI := map[classifier.TestID]string{}
	for _, f := range d.evidence.Failures {
		if f.Suite == s.index {
			inCI[f.Test] = f.Signature
		}
	}
	for i, result := range results {
		if want, ok := inCI[result.Test]; ok && framework.Alike(result.Signature, want) {
			results[i].Signature = want
		}
	}
}

func (d *Docket) results(s *suite, results []framework.Result) []classifier.Result {
	numbered := make([]classifier.Result, len(results))
	for i, result := range results {
		id := d.intern(s, result.Test)
		if test := &d.evidence.Tests[id]; test.Seconds == 0 {
			test.Seconds = result.Seconds
		}
		numbered[i] = classifier.Result{
			Test: id, Outcome: result.Outcome, Signature: signature(result),
			Lane: result.Lane, Start: result.Start, End: result.End,
		}
	}
	return numbered
}

// intern numbers a test. Each suite has its own numbers, as two programs may use one name.
func (d *Docket) intern(s *suite, test framework.Test) classifier.TestID {
	id, known := s.ids[test]
	if !known {
		id = classifier.TestID(len(d.names))
		s.ids[test] = id
		d.names = append(d.names, test)
		d.evidence.Tests = append(d.evidence.Tests, classifier.Test{Scope: test.Scope, Suspect: d.suspects[test]})
	}
	return id
}

func (d *Docket) named(ids []classifier.TestID) []framework.Test {
	var tests []framework.Test
	for _, id := range ids {
		tests = append(tests, d.names[id])
	}
	return tests
}

func signature(result framework.Result) string {
	if result.Failure == nil {
		return ""
	}
	return result.Failure.Signature
}
