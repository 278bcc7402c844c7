package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// suiteArm runs the test in its CI company. That is the suite itself, unless
// the suite cannot run or does not repeat CI's order: then it is a replay of
// what came before the test in CI.
func (q *inquiry) suiteArm(alone stats.Count) arm {
	suite := q.newArm(q.whole(KindSuite), func(s *sighting) bool { return isSuite(s) && !q.unaccompanied(s) })
	if alone.Misses() == 0 {
		return suite
	}
	if earlier := q.replayed(); earlier != nil {
		p := q.again(earlier)
		replay := q.newArm(p, like(p))
		if replay.count.Hits > 0 && suite.count.Hits == 0 || suite.count.Runs == 0 && suite.refusal != "" {
			return replay
		}
		return suite
	}
	unfit := suite.count.Runs == 0 && suite.refusal != ""
	if suite.count.Hits > 0 || !unfit && !q.strayed() {
		return suite
	}
	if tests := q.trim(q.predecessors(q.suite.CI, true)); len(tests) > 0 {
		if replay := q.newArm(q.after(tests...), func(*sighting) bool { return false }); replay.refusal == "" {
			return replay
		}
	}
	return suite
}

// replayed returns the subset that stood in for the suite. Any other subset is
// part of a search, which starts only after a failure in the suite.
func (q *inquiry) replayed() *sighting {
	s := q.first(func(s *sighting) bool {
		return isSuite(s) && s.failed || s.own && s.Kind == KindSubset && !s.Beside && !s.DefaultOrder
	})
	if s == nil || isSuite(s) || !q.wellFormed(s.Tests) {
		return nil
	}
	return s
}

// again plans a trial once more, on the tested commit.
func (q *inquiry) again(s *sighting) Plan {
	p := q.after(slices.Clone(s.Tests[:len(s.Tests)-1])...)
	p.Beside, p.DefaultOrder = s.Beside, s.DefaultOrder
	return p
}

func (l *ledger) wellFormed(tests []TestID) bool {
	return len(tests) > 1 && !slices.ContainsFunc(tests, func(id TestID) bool { return !l.hasTest(id) })
}

// strayed says that our suite trial put other tests before the failed one than CI did.
func (q *inquiry) strayed() bool {
	s := q.first(isSuite)
	if s == nil || !q.suite.Reordered && lanes(q.suite.CI) == 1 {
		return false
	}
	return !slices.Equal(q.predecessors(s.Results, true), q.predecessors(q.suite.CI, true))
}

// faithful says that passes under the plan show that CI's failure does not repeat.
func (q *inquiry) faithful(p Plan) bool {
	if p.Kind == KindSuite || q.finding.Suite.Runs > 0 {
		return true
	}
	return !q.suite.Parallel && len(p.Tests) > len(q.predecessors(q.suite.CI, true))
}

// orderedArm runs the test where a set-up that CI's shuffle, shard or workers
// took from it would be back in place.
func (q *inquiry) orderedArm(alone stats.Count) arm {
	if !q.suite.Reordered && !q.suite.Parallel || alone.Runs == 0 || alone.Misses() > 0 {
		return arm{refusal: CauseNotRun}
	}
	switch s := q.first(q.passedOrOrdered); {
	case s == nil:
	case isSuite(s):
		// The suite itself holds the set-up.
		return arm{refusal: CauseNotRun}
	case s.Kind == KindSubset:
		p := q.again(s)
		return q.newArm(p, like(p))
	}
	kind := KindDefaultOrder
	if !q.suite.Reordered {
		kind = KindSerial
	}
	whole := q.newArm(q.whole(kind), func(s *sighting) bool { return s.Kind == kind })
	if whole.count.Runs > 0 {
		return whole
	}
	// The default order on several workers could part the test from its set-up again.
	if whole.refusal == "" && (!q.suite.Parallel || !q.suite.Reordered) {
		return whole
	}
	earlier, known := q.defaultPredecessors()
	if known && len(earlier) == 0 {
		return arm{refusal: CauseNotRun}
	}
	if tests := q.trim(earlier); len(tests) > 0 {
		p := q.after(tests...)
		p.DefaultOrder = q.suite.Reordered
		if part := q.newArm(p, like(p)); part.refusal == "" {
			return part
		}
	}
	return whole
}

func (q *inquiry) passedOrOrdered(s *sighting) bool { return isSuite(s) && !s.failed || q.isOrdered(s) }

// isOrdered matches the trials that can open the ordered arm.
func (q *inquiry) isOrdered(s *sighting) bool {
	if s.Kind == KindSubset {
		return s.own && !s.Beside && s.DefaultOrder == q.suite.Reordered && q.wellFormed(s.Tests)
	}
	return s.Kind == KindDefaultOrder || isSerial(s) && !q.suite.Reordered
}

// defaultPredecessors lists what precedes the test in the default order, if that is known.
func (q *inquiry) defaultPredecessors() (tests []TestID, known bool) {
	if at := slices.Index(q.suite.DefaultOrder, q.Test); at >= 0 {
		return q.distinct(slices.Clone(q.suite.DefaultOrder[:at])), true
	}
	if q.suite.Reordered {
		return nil, false
	}
	return q.predecessors(q.suite.CI, false), false
}

// predecessors lists the tests that started before the failed one in a run, on
// its own worker if sameLane is set.
func (q *inquiry) predecessors(run []Result, sameLane bool) []TestID {
	at := q.place(run)
	if at < 0 {
		return nil
	}
	tests := make([]TestID, 0, at)
	for i := range at {
		if r := &run[i]; r.Outcome != NotRun && (!sameLane || r.Lane == run[at].Lane) {
			tests = append(tests, r.Test)
		}
	}
	return q.distinct(tests)
}

// place is where the failed test stands in a run, or -1.
func (q *inquiry) place(run []Result) int {
	for i := range run {
		if run[i].Test == q.Test {
			return i
		}
	}
	return -1
}

// distinct drops repeats, unknown tests and the failed test, in place.
func (q *inquiry) distinct(tests []TestID) []TestID {
	seen := make([]bool, len(q.Tests))
	seen[q.Test] = true
	return slices.DeleteFunc(tests, func(id TestID) bool {
		if !q.hasTest(id) || seen[id] {
			return true
		}
		seen[id] = true
		return false
	})
}

// trim cuts a replay down to what leaves room for repeats and a search: first
// to the test's own scope, then to its nearest predecessors.
func (q *inquiry) trim(tests []TestID) []TestID {
	prices := q.pricesOf(q.Suite)
	room := q.left/4 - q.estimate(q.after())
	tail := func() int {
		sum := 0.0
		for i, id := range slices.Backward(tests) {
			if sum += q.testSeconds(prices, id); sum > room {
				return i + 1
			}
		}
		return 0
	}
	scope := q.Tests[q.Test].Scope
	foreign := func(id TestID) bool { return q.Tests[id].Scope != scope }
	if tail() > 0 && slices.ContainsFunc(tests, func(id TestID) bool { return !foreign(id) }) {
		tests = slices.DeleteFunc(tests, foreign)
	}
	return tests[tail():]
}
