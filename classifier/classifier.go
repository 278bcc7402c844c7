// Package classifier decides which trial to run next and what the trials show.
//
// It is pure: Next and Findings keep no state and depend only on the evidence,
// so an investigation can resume from its stored trials anywhere. They accept
// any values, and ignore what refers to tests or suites that do not exist.
package classifier

import "cmp"

const (
	// maxTrials ends an investigation whose trials cost nothing and settle nothing.
	maxTrials = 3000
	// maxRequested bounds one request.
	maxRequested = 1000
)

// Next returns the trial to run. It returns false when nothing more is worth
// running or nothing fits the budget. Requests come first, whatever the budget.
// A plan names a host other than e.Host only when nothing is left to do there.
func Next(e Evidence) (Plan, bool) {
	l := newLedger(&e)
	if p, ok := l.requested(); ok {
		return p, true
	}
	if l.planned >= maxTrials {
		return Plan{}, false
	}
	var best *wish
	for _, w := range investigate(l, false).wishes {
		if best == nil || l.before(w, best) {
			best = w
		}
	}
	if best == nil {
		return Plan{}, false
	}
	return best.plan, true
}

// Findings returns one finding for each of e.Failures, in the same order. It
// may be called at any moment: what the trials do not yet show is Inconclusive.
func Findings(e Evidence) []Finding {
	return investigate(newLedger(&e), true).grouped()
}

// stage ranks what a trial is for. Every failure gets its verdict before any
// gets the costlier details.
type stage int

const (
	stageVerdict stage = iota
	stageOrigin
	stageCause
	stageHost
)

// wish is a trial that one failure wants next.
type wish struct {
	plan  Plan
	stage stage
	// spent is the time that the failure's own trials have taken.
	spent float64
}

// before says that a goes ahead of b, which was wished for earlier. Failures
// within their share of the budget are served in order, so that what one finds
// helps the next; beyond it, whoever has had least goes first.
func (l *ledger) before(a, b *wish) bool {
	rank := func(w *wish) (away, over int, total float64) {
		if w.plan.Host != l.Host {
			away = 1
		}
		if sum := w.spent + w.plan.Estimate; sum > l.share {
			over, total = 1, sum
		}
		return away, over, total
	}
	awayA, overA, totalA := rank(a)
	awayB, overB, totalB := rank(b)
	return cmp.Or(awayA-awayB, overA-overB, cmp.Compare(totalA, totalB), int(a.stage-b.stage)) < 0
}

// requested returns the next trial that a person asked for.
func (l *ledger) requested() (Plan, bool) {
	for _, r := range l.Requests {
		p := Plan{Kind: r.Kind, Suite: r.Suite, Host: l.Host, Request: r.ID}
		if r.Kind == KindAlone && l.hasTest(r.Test) {
			p.Tests = []TestID{r.Test}
		} else if r.Kind != KindSuite {
			continue
		}
		if r.ID != "" && l.hasSuite(r.Suite) && l.owes(r) {
			p.Estimate = l.estimate(p)
			return p, true
		}
	}
	return Plan{}, false
}

func (l *ledger) owes(r Request) bool {
	done := 0
	var trouble setbacks
	for i := range l.Trials {
		t := &l.Trials[i]
		// One command may ask for several tests under one id.
		if t.Request != r.ID || t.Kind != r.Kind || t.Suite != r.Suite || r.Kind == KindAlone && target(&t.Plan) != r.Test {
			continue
		}
		trouble.note(t.Void)
		if t.Void == "" {
			done++
		}
	}
	return trouble.cause == "" && done < min(max(r.Times, 1), maxRequested)
}
