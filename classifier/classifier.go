// Package classifier decides which trial to run next and what the trials show.
package classifier

import "slices"

// Next returns the trial to run. It returns false when nothing more is worth
// running or nothing fits the budget.
func Next(e Evidence) (Plan, bool) {
	spent := 0.0
	for _, t := range e.Trials {
		spent += t.Seconds
	}
	for i := range e.Failures {
		if _, p := examine(e, i); p != nil && spent < e.Budget {
			p.Host, p.Suite = e.Host, e.Failures[i].Suite
			return *p, true
		}
	}
	return Plan{}, false
}

// Findings returns one finding for each of e.Failures, in the same order.
func Findings(e Evidence) []Finding {
	out := make([]Finding, len(e.Failures))
	for i := range out {
		out[i], _ = examine(e, i)
	}
	return out
}

func examine(e Evidence, i int) (Finding, *Plan) {
	v := e.Failures[i]
	alone := Plan{Kind: KindAlone, Suite: v.Suite, Tests: []TestID{v.Test}}
	f := Finding{Verdict: Inconclusive, Cause: CauseBudget, Origin: OriginUnknown, Group: i, Reproduce: alone}
	if v.Suite < 0 || v.Suite >= len(e.Suites) {
		return f, nil
	}
	var left []TestID
	for _, r := range e.Suites[v.Suite].CI {
		if r.Test == v.Test {
			break
		}
		left = append(left, r.Test)
	}
	voids, confirmed := 0, false
	for n, t := range e.Trials {
		if t.Suite != v.Suite || t.Kind != KindSuite && !slices.Equal(t.Tests[max(len(t.Tests)-1, 0):], alone.Tests) {
			continue
		}
		f.Trials = append(f.Trials, n)
		at := slices.IndexFunc(t.Results, func(r Result) bool { return r.Test == v.Test })
		if t.Void != "" || at < 0 || t.Results[at].Outcome != Passed && t.Results[at].Outcome != Failed {
			voids++
			continue
		}
		failed := t.Results[at].Outcome == Failed
		switch {
		case t.Base:
			f.Base.add(failed)
		case t.Kind == KindAlone:
			f.Alone.add(failed)
		case t.Kind == KindSuite:
			f.Suite.add(failed)
		default:
			left = slices.DeleteFunc(left, func(id TestID) bool { return slices.Contains(t.Tests, id) != failed })
			if failed {
				f.Reproduce, confirmed = t.Plan, len(t.Tests) == 2
			}
		}
	}
	switch {
	case voids > 2:
		f.Cause = CauseNotRun
		return f, nil
	case f.Alone.Runs < 8:
		return f, &alone
	case f.Suite.Runs < 2:
		return f, &Plan{Kind: KindSuite}
	case f.Alone.passed() == 0:
		f.Verdict, f.Cause = Real, CauseDeterministic
	case f.Alone.Failed > 0 || f.Suite.Failed == 0:
		rate := f.Alone.Rate()
		f.Verdict, f.Cause, f.Rate = Flaky, CauseIntermittent, &rate
		if f.Alone.Failed == 0 {
			f.Cause = CauseNotReproduced
		}
	case confirmed:
		f.Verdict, f.Cause, f.Culprits = OrderDependent, CausePolluter, f.Reproduce.Tests[:1]
	default:
		f.Verdict, f.Cause = OrderDependent, CauseUnknown
		if len(left) > 0 {
			return f, &Plan{Kind: KindSubset, Tests: append(slices.Clone(left[len(left)/2:]), v.Test)}
		}
	}
	f.Confidence, f.Settled = 0.95, true
	if e.HasBase && f.Verdict != Flaky {
		if f.Base.Runs == 0 {
			p := f.Reproduce
			p.Base = true
			return f, &p
		}
		if f.Origin = Introduced; f.Base.Failed > 0 {
			f.Origin = PreExisting
		}
	}
	return f, nil
}
