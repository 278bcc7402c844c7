package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/belief"
	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

const (
	// No verdict is given below minConfidence, and none is refined above
	// maxConfidence. A real one is, further, because no search will test it.
	minConfidence, maxConfidence, maxRealConfidence = 0.85, 0.994, 0.996
	// Between them a trial runs when it costs less than its information is
	// worth. One nat is worth this many trials alone plus this many suite trials,
	// at least this many seconds, and at most this many shares of the budget.
	worthAlone, worthSuite, worthSeconds, worthShares = 200, 10, 600, 3
	// minAlone trials come before anything else.
	minAlone = 3
	// maxArmRuns bounds the repeats of one trial, however cheap it is.
	maxArmRuns = 80
	// quietRuns is how often a cheap suite must pass before a failure is not reproduced.
	quietRuns = 12
	// coldRuns is how long to wait for a second failure when only the first trial failed.
	coldRuns = 50
)

// arm is a condition under which the test can run, with what it has shown.
type arm struct {
	plan  Plan
	count stats.Count
	// passing and failing are the arm's times by outcome: a hang costs a whole time-out.
	passing, failing mean
	refusal          Cause
}

func (q *inquiry) newArm(p Plan, match func(*sighting) bool) arm {
	a := arm{plan: p}
	a.refusal = q.refusal(&a.plan)
	for _, s := range q.runs {
		if !match(s) {
			continue
		}
		a.count.Add(s.failed)
		if s.failed {
			a.failing.add(seconds(s.Seconds))
		} else {
			a.passing.add(seconds(s.Seconds))
		}
	}
	return a
}

func (a *arm) cost(fails float64) float64 {
	return max(fails*a.failing.or(a.plan.Estimate)+(1-fails)*a.passing.or(a.plan.Estimate), 1e-3)
}

type arms [belief.Arms]arm

// judge gives the verdict that the trials support, and wants the trial that would settle it.
func (q *inquiry) judge() {
	var a arms
	a[belief.Alone] = q.newArm(q.after(), q.unaccompanied)
	a[belief.Suite] = q.suiteArm(a[belief.Alone].count)
	a[belief.Ordered] = q.orderedArm(a[belief.Alone].count)
	alone, ordered := &a[belief.Alone], &a[belief.Ordered]

	prior := belief.Prior{
		SuitePassed: a[belief.Suite].count.Misses() > 0,
		SuiteOnly:   alone.count.Runs == 0 && alone.refusal != "" && alone.refusal != CauseBudget,
	}
	if ordered.count.Runs > 0 || ordered.refusal == "" || ordered.refusal == CauseBudget {
		prior.Dependent = 0.02
		if q.suite.Reordered {
			prior.Dependent = 0.08
		}
	}
	b := belief.New(prior, [belief.Arms]stats.Count{alone.count, a[belief.Suite].count, ordered.count})
	class, confidence := b.Best()
	// However often the suite fails, it cannot tell a real failure from pollution.
	futile := prior.SuiteOnly && a[belief.Suite].count.Misses() == 0 && a[belief.Suite].count.Runs >= 2*minAlone
	if !q.wantBasics(&a, class) && !futile {
		q.wantInformation(&a, b)
		q.wantRareFailure(&a)
	}
	f := &q.finding
	if alone.count.Hits > 0 && class != belief.Disturbed {
		f.Reproduce = q.after()
	} else if a[belief.Suite].count.Hits > 0 {
		f.Reproduce = a[belief.Suite].plan
	}
	f.Cause = q.hindrance(&a)
	if confidence >= minConfidence {
		q.conclude(&a, class)
	}
	if f.Verdict != Inconclusive {
		f.Confidence = min(confidence, 0.999)
	}
	if f.Verdict == Real && q.steadyAlone(q.Signature) {
		q.doubtReal()
	}
}

// doubtReal weakens a real verdict whose trials all fail in one way that is not
// CI's. With a known difference from CI, the rerun itself may be what is broken.
func (q *inquiry) doubtReal() {
	f := &q.finding
	f.Confidence = min(f.Confidence, 0.9)
	if q.first(func(s *sighting) bool { return !s.Mismatch || s.signature == q.Signature }) == nil {
		f.Verdict, f.Cause, f.Confidence = Inconclusive, CauseMismatch, 0
	}
}

// unaccompanied matches the runs in which nothing could have prepared for the
// test: trials alone, and passes as the very first test of a suite.
func (q *inquiry) unaccompanied(s *sighting) bool {
	return isAlone(s) || isSuite(s) && !s.failed && s.at == 0 && !q.suite.Parallel && len(q.suite.Imports) == 0 &&
		q.finding.Alone.Runs > 0 && q.finding.Alone.Failed == q.finding.Alone.Runs
}

// wantBasics asks for the trials that are run whatever the odds.
func (q *inquiry) wantBasics(a *arms, class belief.Class) bool {
	alone, suite, ordered := &a[belief.Alone], &a[belief.Suite], &a[belief.Ordered]
	// A slow test gets one trial, and the rest only on their merits.
	if (alone.count.Runs == 0 || alone.count.Runs < minAlone && minAlone*alone.plan.Estimate < q.share/2) && q.want(alone.plan) {
		return true
	}
	if !q.suiteTried && !q.SuiteWhenNeeded && !q.knownOnBase() && q.want(q.whole(KindSuite)) {
		return true
	}
	if class == belief.Real && ordered.count.Runs == 0 && ordered.refusal == "" {
		return q.want(ordered.plan)
	}
	// Neither "not reproduced" nor "order-dependent" can rest on trials alone.
	unseen := class == belief.Flaky && alone.count.Hits == 0 && suite.count.Runs == 0 ||
		class == belief.Disturbed && suite.count.Hits == 0 && alone.count.Runs >= maxArmRuns
	if unseen && suite.refusal == "" {
		return q.want(suite.plan)
	}
	return false
}

// wantInformation asks for the trial that tells most per second, if that is enough.
func (q *inquiry) wantInformation(a *arms, b belief.Belief) {
	class, confidence := b.Best()
	if confidence >= maxRealConfidence || confidence >= maxConfidence && class != belief.Real {
		return
	}
	worth := worthAlone*a[belief.Alone].cost(0.5) + worthSuite*a[belief.Suite].cost(0.5)
	worth = min(max(worth, worthSeconds), worthShares*q.share)
	if confidence < minConfidence {
		worth *= 10
	}
	var best *arm
	bar := 1 / worth
	for i := range belief.Arms {
		fails, information := b.Forecast(i)
		if yield := information / a[i].cost(fails); a[i].refusal == "" && a[i].count.Runs < maxArmRuns && yield > bar {
			best, bar = &a[i], yield
		}
	}
	if best != nil {
		q.want(best.plan)
	}
}

// wantRareFailure gives a polluter that seldom fires its chance, where the suite is cheap.
func (q *inquiry) wantRareFailure(a *arms) {
	suite := &a[belief.Suite]
	cheap := float64(suite.count.Runs+1)*suite.plan.Estimate <= min(worthSeconds, q.share)/4
	if cheap && a[belief.Alone].count.Hits+suite.count.Hits == 0 && suite.count.Runs < quietRuns {
		q.want(suite.plan)
	}
}

// hindrance names what keeps a failure inconclusive.
func (q *inquiry) hindrance(a *arms) Cause {
	if q.wish == nil {
		for _, cause := range []Cause{a[belief.Alone].refusal, a[belief.Suite].refusal} {
			if cause != "" {
				return cause
			}
		}
	}
	return CauseBudget
}

func (q *inquiry) conclude(a *arms, class belief.Class) {
	f := &q.finding
	alone := a[belief.Alone].count
	switch {
	case class == belief.Real && alone.Hits > 0:
		f.Verdict, f.Cause = Real, CauseDeterministic
	case class == belief.Dependent && alone.Hits > 0:
		f.Verdict, f.Cause = OrderDependent, CauseMissingSetup
	case class == belief.Disturbed && alone.Misses() > 0 && a[belief.Suite].count.Hits > 0:
		f.Verdict, f.Cause = OrderDependent, CauseUnknown
	case class == belief.Flaky:
		q.concludeFlaky(a)
	}
}

// concludeFlaky holds the odds to the rules that keep a real failure from being called flaky.
func (q *inquiry) concludeFlaky(a *arms) {
	f := &q.finding
	alone, suite := &a[belief.Alone], &a[belief.Suite]
	all := alone.count.Plus(suite.count)
	cleanPass := func(s *sighting) bool { return !s.failed && !s.Mismatch }
	cause := CauseIntermittent
	switch {
	case all.Misses() == 0:
		return
	case alone.count.Runs > 0 && alone.count.Misses() == 0:
		if alone.count.Runs < maxArmRuns {
			q.want(alone.plan)
		}
		return
	case q.first(cleanPass) == nil,
		// A test that passes alone by skipping its work does so in the suite too, where it does not show.
		q.count(isAlone).Misses() > 0 && q.first(func(s *sighting) bool { return isAlone(s) && cleanPass(s) }) == nil:
		f.Cause = CauseMismatch
		return
	case all.Hits > 0 && !q.failedWarm():
		// The first trial may have filled a cache that CI always finds empty.
		repeat := alone.plan
		if alone.refusal != "" {
			repeat = suite.plan
		}
		if all.Runs >= coldRuns || float64(all.Runs)*repeat.Estimate > q.share/2 || !q.want(repeat) {
			f.Cause = CauseMismatch
		}
		return
	case all.Hits == 0:
		if suite.count.Runs == 0 || !q.faithful(suite.plan) {
			return
		}
		if q.failedElsewhere() || q.suite.Host != "" && q.suite.Host != q.host ||
			q.first(func(s *sighting) bool { return !isAlone(s) && cleanPass(s) }) == nil {
			f.Cause = CauseMismatch
			return
		}
		cause = CauseNotReproduced
	}
	rate := tally(all).Rate()
	f.Verdict, f.Cause, f.Rate = Flaky, cause, &rate
}

// failedWarm says that the test has failed in a trial that was not its first on the host.
func (q *inquiry) failedWarm() bool {
	warm := map[string]bool{}
	for _, s := range q.runs {
		if s.failed && warm[s.Host] {
			return true
		}
		warm[s.Host] = true
	}
	return false
}

func (q *inquiry) failedElsewhere() bool {
	return slices.ContainsFunc(q.seen, func(s sighting) bool { return s.plain() && s.failed && s.Host != q.host })
}
