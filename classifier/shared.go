package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/belief"
	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

func (q *inquiry) isSharedFailure(s sighting) bool {
	return s.Shared && s.own && s.failed && len(s.Flip) == 0 && s.signature == q.Signature
}

// knownOnBase says that another investigation has seen this very failure on the base commit.
func (q *inquiry) knownOnBase() bool { return slices.ContainsFunc(q.seen, q.isSharedFailure) }

// adoptShared settles a failure that is known on the base with one confirming
// trial. It returns false when that trial disagrees, and the failure needs its own inquiry.
func (q *inquiry) adoptShared() bool {
	at := slices.IndexFunc(q.seen, q.isSharedFailure)
	if at < 0 {
		return false
	}
	known := &q.seen[at]
	failing := q.after()
	if known.Kind == KindSubset {
		if !q.wellFormed(known.Tests) {
			return false
		}
		failing = q.again(known)
	}
	var base stats.Count
	for i := range q.seen {
		if s := &q.seen[i]; s.Shared && s.ran() && like(failing)(s) {
			base.Add(s.failed)
		}
	}
	f, confirm, shouldFail := q.readShared(failing, base)
	head := q.count(like(confirm))
	if head.Runs == 0 {
		return q.want(confirm)
	}
	if !q.agreesWithShared(f, confirm, head, shouldFail) {
		return false
	}
	f.Origin, f.Settled, f.Reproduce = PreExisting, true, failing
	f.Alone, f.Suite, f.Base = q.finding.Alone, q.finding.Suite, tally(base)
	if f.Verdict != OrderDependent {
		pooled := base.Plus(head)
		_, f.Confidence = belief.New(belief.Prior{}, [belief.Arms]stats.Count{belief.Alone: pooled}).Best()
		if rate := tally(pooled).Rate(); f.Verdict == Flaky {
			f.Rate = &rate
		}
	}
	q.finding = f
	return true
}

// readShared returns the verdict that the shared trials suggest, and the trial that confirms it.
func (q *inquiry) readShared(failing Plan, base stats.Count) (f Finding, confirm Plan, shouldFail bool) {
	order := func(cause Cause, p Plan) Finding {
		return Finding{Verdict: OrderDependent, Cause: cause, Confidence: 0.95, Culprits: slices.Clone(p.Tests[:len(p.Tests)-1])}
	}
	switch {
	case failing.Beside:
		return order(CauseConcurrent, failing), failing, true
	case failing.Kind == KindSubset && len(failing.Tests) > 4:
		// So many tests are a stand-in for the suite, and no list of culprits.
		return Finding{Verdict: OrderDependent, Cause: CauseUnknown, Confidence: 0.95}, failing, true
	case failing.Kind == KindSubset:
		return order(CausePolluter, failing), failing, true
	case base.Misses() > 0:
		return Finding{Verdict: Flaky, Cause: CauseIntermittent}, failing, false
	}
	for i := range q.seen {
		if s := &q.seen[i]; s.Shared && s.own && s.ran() && !s.failed && s.Kind == KindSubset && q.wellFormed(s.Tests) {
			return order(CauseMissingSetup, s.Plan), q.again(s), false
		}
	}
	return Finding{Verdict: Real, Cause: CauseDeterministic}, failing, true
}

func (q *inquiry) agreesWithShared(f Finding, confirm Plan, head stats.Count, shouldFail bool) bool {
	switch f.Verdict {
	case Flaky:
		suite := q.count(isSuite)
		return q.first(func(s *sighting) bool { return isAlone(s) && !s.failed && !s.Mismatch }) != nil &&
			!q.failedElsewhere() && (suite.Runs == 0 || suite.Misses() > 0)
	case Real:
		return q.first(func(s *sighting) bool { return !s.failed || isAlone(s) && s.signature != q.Signature }) == nil
	}
	if shouldFail {
		return q.first(func(s *sighting) bool { return like(confirm)(s) && s.failed && s.signature == q.Signature }) != nil &&
			q.count(isAlone).Hits == 0
	}
	return head.Hits == 0
}
