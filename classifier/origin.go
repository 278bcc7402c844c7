package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// originRuns bounds the trials of a plan on each commit that compare two rates.
func (q *inquiry) originRuns(p Plan) int {
	limit := 40.0
	if p.Kind == KindSuite {
		limit = 6
	}
	return int(max(min(limit, q.share/(4*q.estimate(p)+1e-9)), 3))
}

// baseRuns is what the deciding plan showed on the base commit.
type baseRuns struct {
	stats.Count
	// foreign counts the failures that are not the one under study.
	foreign int
	change  Change
}

// findOrigin runs the deciding trial on the base commit.
func (q *inquiry) findOrigin() {
	f := &q.finding
	if f.Verdict == Inconclusive {
		return
	}
	p := f.Reproduce
	head := q.count(like(p))
	if head.Hits == 0 {
		p = q.after()
	}
	base := q.onBase(p)
	f.Base = tally(base.Count)
	more := false
	switch {
	case base.change != "":
		f.Origin, f.Change = Introduced, base.change
	case head.Hits == 0:
		// Without a failure to compare, the base can only show that the test is new.
		more = base.Runs == 0 && q.Tests[q.Test].Changed
		if base.Hits > base.foreign {
			f.Origin = PreExisting
		}
	case base.foreign >= 2 && base.foreign == base.Hits:
	case f.Verdict == Flaky:
		more = q.compareFlakes(p, head, base)
	default:
		more = q.compareFailures(p, head, base)
	}
	if f.Origin == PreExisting && f.Cause == CauseMissingSetup && len(f.Culprits) > 0 {
		// This shows other pull requests, which share base trials, that the failure is not real.
		p = q.after(f.Culprits...)
		p.DefaultOrder = q.suite.Reordered
		other := q.onBase(p)
		more = other.Runs == 0 && other.change == ""
	}
	if p.Base = true; more && q.HasBase {
		q.want(p)
	}
}

func (q *inquiry) onBase(p Plan) baseRuns {
	var b baseRuns
	match := like(p)
	for i := range q.seen {
		s := &q.seen[i]
		if !s.Base || len(s.Flip) > 0 {
			continue
		}
		if s.Absent && s.own && (s.Void == "" || s.Void == CauseNotRun) {
			b.change = NewTest
			return b
		}
		// A pass on another host says nothing about a failure on this one.
		if !s.ran() || !match(s) || !s.failed && !q.here(s) && q.finding.Verdict != Flaky {
			continue
		}
		b.Add(s.failed)
		if s.failed && !q.familiar(s.signature) {
			b.foreign++
		}
		if !s.failed && q.finding.Cause != CauseMissingSetup && slices.ContainsFunc(q.finding.Culprits, func(id TestID) bool {
			return !q.Tests[id].Import && !slices.ContainsFunc(s.Results, func(r Result) bool { return r.Test == id && r.Outcome != NotRun })
		}) {
			b.change = NewCulprit
		}
	}
	return b
}

// familiar says that a signature could be that of the failure under study.
func (q *inquiry) familiar(signature string) bool {
	others := map[string]bool{}
	for _, s := range q.runs {
		if s.failed && s.signature != q.Signature {
			others[s.signature] = true
		}
	}
	return signature == q.Signature || others[signature] || len(others) > 1
}

// compareFailures decides the origin of a failure that the plan brings about
// at will, and says whether it needs another base trial.
func (q *inquiry) compareFailures(p Plan, head stats.Count, base baseRuns) (more bool) {
	f := &q.finding
	enough, limit := 3, q.originRuns(p)
	if p.Kind != KindAlone || q.estimate(p) > q.share/10 {
		enough = 2
	}
	same := base.Hits - base.foreign
	switch {
	case base.Hits == 0 && base.Runs >= stats.MissesToRuleOut(head, 0.03), stats.Fisher(head, base.Count) < 0.02:
		f.Origin = Introduced
		return false
	case same > 0 && (base.Misses() == 0 || head.Misses() > 0):
		f.Origin = PreExisting
		return same < enough && base.Runs < limit
	case base.Hits == 0 && base.Runs > 0 && head.Misses() == 0:
		f.Origin = Introduced
	case same > 0 && base.Runs >= min(limit, 10):
		f.Origin = PreExisting
		return false
	}
	return base.Runs < limit
}

// compareFlakes compares two failure rates, running whichever commit has fewer
// trials, and says whether that is the base.
func (q *inquiry) compareFlakes(p Plan, head stats.Count, base baseRuns) (more bool) {
	f := &q.finding
	chance := stats.Fisher(head, base.Count)
	same := base.Hits - base.foreign
	if chance < 0.01 {
		f.Origin, f.Change = Introduced, MadeFlaky
		return false
	}
	if same > 0 {
		f.Origin = PreExisting
	}
	alike := same >= 2 && chance > 0.2
	limit := q.originRuns(p)
	tooRare := base.Runs >= limit/2 && head.Hits*limit < 4*head.Runs
	if alike || tooRare || base.Runs >= limit || !q.HasBase {
		return false
	}
	onBase := p
	onBase.Base = true
	if head.Runs < base.Runs && q.refusal(&onBase) == "" {
		q.want(p)
		return false
	}
	return true
}
