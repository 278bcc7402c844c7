package classifier

import (
	"math"
	"slices"
)

// maxRetries is how often in a row a trial may be lost to the infrastructure.
const maxRetries = 3

// ledger is the evidence, checked and indexed.
type ledger struct {
	*Evidence
	// left is the budget not yet spent; share is one failure's fair part of all of it.
	left, share float64
	// planned counts the trials that the classifier chose itself.
	planned int
	// suiteTried says that the investigation has had its suite trial.
	suiteTried bool
	// failed marks the tests that failed in CI.
	failed    []bool
	sightings map[subject][]sighting
	trouble   map[planSort]*setbacks
	// hostTrouble counts losses in a row on each host's tested commit, whatever the plan.
	hostTrouble map[string]int
	// brokenBase marks the suites whose base commit does not build.
	brokenBase map[int]bool
	prices     map[int]*prices
}

// subject is a test in one suite.
type subject struct {
	suite int
	test  TestID
}

// sighting is a trial that ran a failed test, or was meant to.
type sighting struct {
	*Trial
	index int
	// at is the test's place in Results, or -1 when it neither passed nor failed.
	at        int
	failed    bool
	signature string
	// own says that the trial was planned around this test.
	own bool
}

func (s *sighting) ran() bool { return s.at >= 0 }

// planSort is what plans have in common when one's trouble predicts another's.
type planSort struct {
	subject
	kind                           Kind
	host                           string
	beside, ordered, base, flipped bool
}

func sortOf(p *Plan) planSort {
	return planSort{subject{p.Suite, target(p)}, p.Kind, p.Host, p.Beside, p.DefaultOrder, p.Base, len(p.Flip) > 0}
}

// target is the test that a plan is about, or -1 for a whole suite.
func target(p *Plan) TestID {
	if len(p.Tests) == 0 || p.Kind != KindAlone && p.Kind != KindSubset {
		return -1
	}
	return p.Tests[len(p.Tests)-1]
}

// setbacks follows the void trials of one sort of plan.
type setbacks struct {
	inRow int
	// cause is set once the sort is given up.
	cause Cause
}

func (s *setbacks) note(void Cause) {
	switch void {
	case "":
		*s = setbacks{}
	case CauseBuild, CauseNotRun, CauseBudget:
		s.cause = void
	default:
		if s.inRow++; s.inRow >= maxRetries {
			s.cause = CauseInfrastructure
		}
	}
}

func newLedger(e *Evidence) *ledger {
	l := &ledger{
		Evidence: e, left: seconds(e.Budget), failed: make([]bool, len(e.Tests)),
		sightings: map[subject][]sighting{}, trouble: map[planSort]*setbacks{},
		hostTrouble: map[string]int{}, brokenBase: map[int]bool{}, prices: map[int]*prices{},
	}
	l.share = l.left / float64(min(max(len(e.Failures), 1), maxShares))
	for _, f := range e.Failures {
		if l.hasSuite(f.Suite) && l.hasTest(f.Test) {
			l.failed[f.Test] = true
			l.sightings[subject{f.Suite, f.Test}] = nil
		}
	}
	for i := range e.Trials {
		if t := &e.Trials[i]; !t.Shared || t.Base && t.Void == "" {
			l.account(t)
			l.sight(i, t)
		}
	}
	return l
}

func (l *ledger) account(t *Trial) {
	if t.Shared {
		return
	}
	l.left -= seconds(t.Seconds)
	if t.Request == "" {
		l.planned++
	}
	l.suiteTried = l.suiteTried || t.Kind == KindSuite && !t.Base && t.Void == ""
	if t.Base && t.Void == CauseBuild {
		l.brokenBase[t.Suite] = true
	}
	if !t.Base && len(t.Flip) == 0 {
		l.hostTrouble[t.Host]++
		if t.Void != CauseInfrastructure {
			l.hostTrouble[t.Host] = 0
		}
	}
	if t.Void != "" && !cutShort(t) {
		if key := sortOf(&t.Plan); l.trouble[key] == nil {
			l.trouble[key] = &setbacks{}
		}
	}
	if s := l.trouble[sortOf(&t.Plan)]; s != nil && !cutShort(t) {
		s.note(t.Void)
	}
}

// cutShort says that a subset started but never reached its last test, which
// speaks against the tests in it and not against subsets.
func cutShort(t *Trial) bool {
	return t.Kind == KindSubset && t.Void == CauseNotRun &&
		slices.ContainsFunc(t.Results, func(r Result) bool { return r.Outcome == Failed })
}

// sight files a trial under each failed test that it bears on.
func (l *ledger) sight(index int, t *Trial) {
	aim := target(&t.Plan)
	entry := func(test TestID) *sighting {
		key := subject{t.Suite, test}
		list, ok := l.sightings[key]
		if !ok {
			return nil
		}
		if len(list) == 0 || list[len(list)-1].index != index {
			list = append(list, sighting{Trial: t, index: index, at: -1, own: test == aim})
			l.sightings[key] = list
		}
		return &list[len(list)-1]
	}
	if aim >= 0 {
		entry(aim)
	} else if t.Kind != KindAlone && t.Kind != KindSubset {
		for _, f := range l.Failures {
			if f.Suite == t.Suite {
				entry(f.Test)
			}
		}
	}
	if t.Void != "" {
		return
	}
	for at := range t.Results {
		r := &t.Results[at]
		if !l.hasTest(r.Test) || !l.failed[r.Test] || r.Outcome != Passed && r.Outcome != Failed {
			continue
		}
		// A test that is reported twice has failed if either report says so.
		if s := entry(r.Test); s != nil && !s.failed {
			s.at, s.failed, s.signature = at, r.Outcome == Failed, r.Signature
		}
	}
}

// obstacle says why plans like p are given up, if they are.
func (l *ledger) obstacle(p *Plan) Cause {
	switch s := l.trouble[sortOf(p)]; {
	case p.Base && l.brokenBase[p.Suite]:
		return CauseBuild
	case l.hostTrouble[p.Host] >= 2*maxRetries:
		return CauseInfrastructure
	case s != nil && len(p.Flip) == 0:
		return s.cause
	}
	return ""
}

func (l *ledger) hasTest(id TestID) bool { return id >= 0 && int(id) < len(l.Tests) }
func (l *ledger) hasSuite(i int) bool    { return i >= 0 && i < len(l.Suites) }

// seconds makes a reported time safe to add up.
func seconds(s float64) float64 {
	if math.IsNaN(s) || s < 0 {
		return 0
	}
	return min(s, 1e12)
}
