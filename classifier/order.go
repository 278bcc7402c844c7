package classifier

import (
	"github.com/retrial-ci/retrial/classifier/internal/search"
	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// findDisturbance explains a test that passes alone and fails in company.
func (q *inquiry) findDisturbance() {
	whole := q.count(isSuite)
	failing := q.suite.CI
	if s := q.first(func(s *sighting) bool { return isSuite(s) && s.failed }); s != nil && len(s.Results) > 1 {
		failing = s.Results
	}
	if s := q.replayed(); s != nil && q.count(like(s.Plan)).Hits > 0 {
		// The replay's runs are part of the search, so they are not counted twice.
		pool := q.distinct(append([]TestID(nil), s.Tests...))
		if q.huntPolluter(pool, stats.Count{}, 0.02) != search.Exhausted || whole.Hits == 0 {
			return
		}
	}
	if q.suite.Parallel {
		q.findInParallel(failing, whole)
		return
	}
	pool := q.withImports(q.predecessors(failing, true))
	if q.huntPolluter(pool, whole, 0.02) == search.Exhausted && whole.Runs < 3 {
		// No subset repeats the suite's failure, which casts doubt on the verdict.
		q.want(q.whole(KindSuite))
	}
}

func (q *inquiry) huntPolluter(pool []TestID, whole stats.Count, absent float64) search.State {
	h := hunt{inquiry: q, cause: CausePolluter, pool: pool, whole: whole, absent: absent}
	return h.run()
}

// findInParallel tells pollution from a race: it replays the test's own
// worker, then runs the suite serially, and only then looks beside the test.
func (q *inquiry) findInParallel(failing []Result, whole stats.Count) {
	const evenOdds = 0.5
	if lanes(failing) > 1 && q.huntPolluter(q.withImports(q.predecessors(failing, true)), whole, evenOdds) != search.Exhausted {
		return
	}
	serial := q.count(isSerial)
	if s := q.first(func(s *sighting) bool { return isSerial(s) && s.failed }); s != nil {
		state := q.huntPolluter(q.withImports(q.predecessors(s.Results, false)), serial, 0.05)
		if state != search.Exhausted {
			return
		}
		if serial.Misses() == 0 || serial.Hits > 1 {
			if serial.Runs == 1 {
				q.want(q.whole(KindSerial))
			}
			return
		}
	} else if serial.Runs < min(stats.MissesToRuleOut(whole, 0.12), 8) {
		p := q.whole(KindSerial)
		if q.refusal(&p) == "" && (p.Estimate <= q.left/2 || serial.Runs == 0 && len(failing) <= 1) {
			q.want(p)
			return
		}
		if serial.Runs == 0 && !q.passesSerially(failing, whole) {
			return
		}
	}
	q.finding.Cause = CauseConcurrent
	// A pair need not collide as often as the suite does, so the suite's rate is left out.
	h := hunt{inquiry: q, cause: CauseConcurrent, pool: q.neighbours(q.suite.CI, failing), absent: 0.2}
	h.run()
}

// passesSerially stands in for a serial suite that cannot run, by searching the
// tests that started before the failed one.
func (q *inquiry) passesSerially(failing []Result, whole stats.Count) bool {
	return q.huntPolluter(q.withImports(q.predecessors(failing, false)), whole, 0.5) == search.Exhausted
}

// findSetup names the test that a test needs before it.
func (q *inquiry) findSetup() {
	passing := q.first(func(s *sighting) bool { return !s.failed && (isSuite(s) || q.isOrdered(s)) })
	if passing == nil {
		return
	}
	h := hunt{inquiry: q, cause: CauseMissingSetup, absent: 0.02}
	h.defaultOrder = passing.DefaultOrder || passing.Kind == KindDefaultOrder
	h.pool = q.predecessors(passing.Results, false)
	if listed, known := q.defaultPredecessors(); known && (len(h.pool) == 0 || passing.Kind == KindDefaultOrder) {
		h.pool, h.defaultOrder = listed, q.suite.Reordered
	}
	if passing.Kind != KindSubset {
		h.pool = q.withImports(h.pool)
		h.whole = q.count(like(passing.Plan)).Inverse()
	}
	h.run()
}
