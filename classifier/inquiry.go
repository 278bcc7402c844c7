package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// maxOwnTrials ends the inquiry into a test that behaves like no explanation.
const maxOwnTrials = 600

// inquiry works out one failure on one host: its finding and the trial it wants next.
type inquiry struct {
	*ledger
	Failure
	suite *Suite
	// host is where trials run. peers are the hosts whose trials count as its own.
	host  string
	peers []string
	// seen is every trial that bears on the test. runs are those that gave a
	// result on these hosts, on the tested commit, with CI's variables.
	seen []sighting
	runs []*sighting
	// hints are culprits that were confirmed for other failures.
	hints []hint
	// detailed asks for the parts of a finding that planning does not need.
	detailed bool

	finding Finding
	stage   stage
	wish    *wish
	// starved says that a wanted trial did not fit the budget.
	starved bool
	spent   float64
	own     int
}

// hint is a set of culprits that explained another failure.
type hint struct {
	suite    int
	cause    Cause
	culprits []TestID
}

func (l *ledger) open(f Failure, host string) *inquiry {
	q := &inquiry{ledger: l, Failure: f, suite: &l.Suites[f.Suite], host: host, seen: l.sightings[subject{f.Suite, f.Test}]}
	q.peers = q.findPeers()
	q.runs = make([]*sighting, 0, len(q.seen))
	for i := range q.seen {
		s := &q.seen[i]
		if s.own && !s.Shared && s.Request == "" {
			q.spent += seconds(s.Seconds)
			q.own++
		}
		if s.plain() && q.here(s) {
			q.runs = append(q.runs, s)
		}
	}
	q.finding = Finding{Verdict: Inconclusive, Cause: CauseBudget, Origin: OriginUnknown, Reproduce: q.whole(KindSuite)}
	q.finding.Alone, q.finding.Suite = tally(q.count(isAlone)), tally(q.count(isSuite))
	return q
}

// pursue goes through the questions in turn. Each later one is asked even while
// an earlier one waits, so that the finding always says all that is known.
func (q *inquiry) pursue() {
	if q.adoptShared() {
		return
	}
	q.judge()
	f := &q.finding
	settled := q.wish == nil
	q.stage = stageCause
	switch {
	case f.Verdict == Real:
		q.findVariable()
	case f.Cause == CauseMissingSetup:
		q.findSetup()
	case f.Verdict == OrderDependent:
		q.findDisturbance()
	}
	settled = settled && q.wish == nil && !q.starved
	q.stage = stageOrigin
	q.findOrigin()
	if f.Verdict == Real && f.Cause == CauseDeterministic {
		q.stage = stageHost
		settled = q.compareHosts() && settled
	}
	f.Settled = settled && f.Cause != CauseBudget
}

// plain says that the test gave a result on the tested commit with CI's variables.
func (s *sighting) plain() bool { return s.ran() && !s.Base && len(s.Flip) == 0 }

func isAlone(s *sighting) bool  { return s.own && s.Kind == KindAlone }
func isSuite(s *sighting) bool  { return s.Kind == KindSuite }
func isSerial(s *sighting) bool { return s.Kind == KindSerial }

// like matches the trials that ran the same tests as p, in the same way.
func like(p Plan) func(*sighting) bool {
	return func(s *sighting) bool {
		return s.Kind == p.Kind && s.Beside == p.Beside && slices.Equal(s.Tests, p.Tests)
	}
}

// count counts the failures among the matching runs.
func (q *inquiry) count(match func(*sighting) bool) stats.Count {
	var c stats.Count
	for _, s := range q.runs {
		if match(s) {
			c.Add(s.failed)
		}
	}
	return c
}

// first returns the earliest matching run, or nil.
func (q *inquiry) first(match func(*sighting) bool) *sighting {
	if i := slices.IndexFunc(q.runs, match); i >= 0 {
		return q.runs[i]
	}
	return nil
}

func tally(c stats.Count) Tally { return Tally{Runs: c.Runs, Failed: c.Hits} }

func (q *inquiry) whole(kind Kind) Plan {
	return Plan{Kind: kind, Suite: q.Suite, Host: q.host}
}

// after plans the failed test after the given ones, or alone without any.
func (q *inquiry) after(tests ...TestID) Plan {
	p := Plan{Kind: KindSubset, Suite: q.Suite, Host: q.host, Tests: append(slices.Clip(tests), q.Test)}
	if len(tests) == 0 {
		p.Kind = KindAlone
	}
	return p
}

// refusal says why p cannot run, or is empty. It fills in p's estimate.
func (q *inquiry) refusal(p *Plan) Cause {
	if cause := q.obstacle(p); cause != "" {
		return cause
	}
	// A test that keeps giving no result in one sort of plan will not start to.
	sort, silent, patience := sortOf(p), 0, 2
	if p.Kind == KindSubset {
		patience = 5
	}
	for i := range q.seen {
		s := &q.seen[i]
		if !s.ran() && (s.Void == "" || cutShort(s.Trial)) && !sort.flipped && sortOf(&s.Plan) == sort {
			silent++
		}
	}
	if silent >= patience {
		return CauseNotRun
	}
	p.Estimate = q.estimate(*p)
	if q.left <= 0 || p.Estimate > q.left || q.own >= maxOwnTrials {
		return CauseBudget
	}
	return ""
}

// want asks for a trial, unless an earlier question already has, and says whether it can run.
func (q *inquiry) want(p Plan) bool {
	cause := q.refusal(&p)
	if cause == "" && q.wish == nil {
		q.wish = &wish{plan: p, stage: q.stage, spent: q.spent}
	}
	q.starved = q.starved || cause == CauseBudget && q.stage != stageVerdict
	return cause == ""
}

// steady says that the test's failures all look like CI's, so that another
// signature would mean another failure.
func (q *inquiry) steady() bool {
	return q.first(func(s *sighting) bool {
		return s.failed && (isAlone(s) || isSuite(s)) && s.signature != q.Signature
	}) == nil
}

// bearing lists the trials that bear on the failure.
func (q *inquiry) bearing() []int {
	var list []int
	for i := range q.seen {
		list = append(list, q.seen[i].index)
	}
	return list
}
