package classifier

import (
	"math/bits"
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// samples is how many members of a group are checked before the rest is inferred.
const samples = 3

// group extends one inquiry's finding to the failures that seem to share its cause.
type group struct {
	*investigation
	lead  *inquiry
	index int
}

// member is a failure that may belong to a group.
type member struct {
	*inquiry
	index int
	// checked says that its own trials agree with the group.
	checked bool
	// unexcused says that it has yet to be seen failing on the base, as the lead was.
	unexcused bool
}

type agreement int

const (
	agrees agreement = iota
	differs
	// pending means that a trial is wanted; untestable, that none can run.
	pending
	untestable
)

func (g *group) gather() {
	q, f := g.lead, &g.lead.finding
	alike := func(m Failure) bool { return m.Signature == q.Signature }
	anyone := func(Failure) bool { return true }
	switch {
	case q.wish != nil && !f.Settled && q.wish.stage != stageHost:
		// Whatever fails after a disturbed test may have the same cause, so it
		// waits for the answer, unless that takes more than its share.
		if f.Alone.Failed == 0 && q.spent+q.wish.plan.Estimate <= 2*q.share {
			alike = anyone
		}
		g.hold(g.members(alike))
	case f.Verdict == Inconclusive:
		// What kept one test from running need not keep the next.
		if f.Cause != CauseNotRun {
			g.hold(g.members(alike))
		}
	default:
		// A poisoned process fails in many ways, so a polluter's group is not bound to one signature.
		if f.Cause != CausePolluter || !g.adopt(g.downstream(g.members(anyone))) {
			g.adopt(g.members(alike))
		}
	}
}

// members lists the suite's open failures that match, in CI's order.
func (g *group) members(match func(Failure) bool) []member {
	var list []member
	for _, i := range g.inSuite[g.lead.Suite] {
		if f := g.Failures[i]; !g.done[i] && match(f) && !slices.Contains(g.lead.finding.Culprits, f.Test) {
			list = append(list, member{inquiry: g.open(f, g.lead.host), index: i})
		}
	}
	return list
}

// downstream keeps the members that CI started after the culprits.
func (g *group) downstream(list []member) []member {
	ci := g.lead.suite.CI
	last := -1
	for at := range ci {
		if slices.Contains(g.lead.finding.Culprits, ci[at].Test) {
			last = at
		}
	}
	earlier := map[TestID]bool{}
	for _, r := range ci[:last+1] {
		if r.Outcome == Failed {
			earlier[r.Test] = true
		}
	}
	return slices.DeleteFunc(list, func(m member) bool { return earlier[m.Test] })
}

// hold leaves members inconclusive, in the lead's group if that is too.
func (g *group) hold(list []member) {
	f := &g.lead.finding
	for _, m := range list {
		if f.Verdict == Inconclusive && m.Signature == g.lead.Signature {
			m.finding.Cause, m.finding.Settled, m.finding.Inferred = f.Cause, f.Settled, true
			m.finding.Unsampled = f.Unsampled
			g.leader[m.index] = g.index
		}
		g.record(m.index, m.inquiry)
	}
}

// adopt checks a sample of the members and, if it agrees, infers the finding
// for all whose own trials do not speak against it.
func (g *group) adopt(list []member) bool {
	list = slices.DeleteFunc(list, g.contradicts)
	outcome, odd := g.sample(list)
	if outcome == differs {
		return false
	}
	list = slices.DeleteFunc(list, func(m member) bool { return odd[m.index] })
	if outcome == agrees && g.lead.finding.Cause == CausePolluter {
		list, outcome = g.sift(list)
	}
	if f := &g.lead.finding; f.Verdict == Real && f.Origin == PreExisting {
		list = g.excuse(list)
	}
	checked := slices.ContainsFunc(list, func(m member) bool { return m.checked })
	if outcome == pending && !checked {
		g.hold(list)
		return true
	}
	for _, m := range list {
		// Where no member could be checked, only the lead's own signature is evidence enough.
		if checked || m.Signature == g.lead.Signature {
			g.inherit(m, outcome != pending)
		}
	}
	return true
}

// contradicts says that the trials which a member already has rule the lead's verdict out.
func (g *group) contradicts(m member) bool {
	f := &g.lead.finding
	alone, suite := m.count(isAlone), m.count(isSuite)
	switch {
	case f.Verdict == Real:
		return m.first(func(s *sighting) bool { return !s.failed }) != nil
	case f.Verdict == Flaky:
		// Flakiness is never inferred for a test that has not itself passed in its CI company.
		return m.first(func(s *sighting) bool { return isSuite(s) && !s.failed && !s.Mismatch }) == nil ||
			alone.Runs > 0 && alone.Misses() == 0 || m.failedElsewhere()
	case f.Cause == CauseMissingSetup:
		return alone.Misses() > 0
	}
	return alone.Hits > 0 || suite.Runs > 0 && suite.Hits == 0
}

// sample checks members from all over the list, and returns those that differ.
func (g *group) sample(list []member) (agreement, map[int]bool) {
	odd := map[int]bool{}
	good := 0
	width := bits.Len(uint(len(list)))
	for n := 0; n < 1<<width && good < samples; n++ {
		at := len(list) - 1 - int(bits.Reverse(uint(n))>>(bits.UintSize-width))
		if at < 0 {
			continue
		}
		m := &list[at]
		switch g.check(m.inquiry) {
		case agrees:
			m.checked = true
			good++
		case differs:
			if odd[m.index] = true; len(odd) >= good+2 {
				return differs, nil
			}
		case pending:
			g.wishes = append(g.wishes, m.wish)
			return pending, odd
		case untestable:
			return untestable, odd
		}
	}
	return agrees, odd
}

// check repeats the lead's deciding trials on a member.
func (g *group) check(m *inquiry) agreement {
	f := &g.lead.finding
	failsAlone := f.Verdict == Real || f.Cause == CauseMissingSetup
	tries := 1
	if f.Verdict == Flaky {
		tries = 4
	}
	outcome := m.expect(m.after(), failsAlone, tries)
	p := m.after(f.Culprits...)
	switch {
	case outcome != agrees:
	case len(f.Culprits) > 0:
		p.Beside, p.DefaultOrder = f.Cause == CauseConcurrent, failsAlone && m.suite.Reordered
		if !failsAlone {
			tries = min(stats.MissesToRuleOut(g.lead.count(like(f.Reproduce)), 0.1), 10)
		}
		outcome = m.expect(p, !failsAlone, tries)
	case f.Variable != "":
		p.Flip = []string{f.Variable}
		outcome = m.expect(p, false, 1)
	}
	return outcome
}

// expect looks for one outcome of a plan within a number of tries.
func (q *inquiry) expect(p Plan, failure bool, tries int) agreement {
	match := like(p)
	for i := range q.seen {
		s := &q.seen[i]
		if s.Base || !q.here(s) || !match(s) || !slices.Equal(s.Flip, p.Flip) {
			continue
		}
		if s.ran() && s.failed == failure {
			return agrees
		}
		if s.Void != CauseInfrastructure || len(p.Flip) > 0 {
			tries--
		}
	}
	switch {
	case tries <= 0:
		return differs
	case q.reachable(q.Failure, p.Host) && q.want(p):
		return pending
	}
	return untestable
}

// sift runs all of a polluter's victims in one trial without it. Whatever fails
// there has another cause, and leaves the group.
func (g *group) sift(list []member) ([]member, agreement) {
	if len(list) <= samples {
		return list, agrees
	}
	last := list[len(list)-1]
	var tests []TestID
	for _, m := range list {
		tests = append(tests, m.Test)
	}
	p := last.after(last.distinct(tests)...)
	culprit := func(id TestID) bool { return slices.Contains(g.lead.finding.Culprits, id) }
	for i := range last.seen {
		s := &last.seen[i]
		if s.Kind != KindSubset || s.Base || s.Void != "" || len(s.Tests) < len(p.Tests) || slices.ContainsFunc(s.Tests, culprit) {
			continue
		}
		return slices.DeleteFunc(list, func(m member) bool {
			return m.first(func(r *sighting) bool { return r.index == s.index && r.failed }) != nil
		}), agrees
	}
	if last.reachable(last.Failure, p.Host) && g.estimate(p) <= g.left/2 && last.want(p) {
		last.wish.stage = stageCause
		g.wishes = append(g.wishes, last.wish)
		return list, pending
	}
	return list, untestable
}

// excuse runs the members together on the base commit, since a change can break
// more tests in the way that one was broken before. Those that pass there, or are new, leave the group.
func (g *group) excuse(list []member) []member {
	var kept, unseen []member
	anyNew := false
	for _, m := range list {
		onBase := func(match func(sighting) bool) bool {
			return slices.ContainsFunc(m.seen, func(s sighting) bool { return s.Base && len(s.Flip) == 0 && match(s) })
		}
		switch {
		case onBase(func(s sighting) bool { return s.failed && m.familiar(s.signature) }):
			kept = append(kept, m)
		case onBase(func(s sighting) bool { return s.own && s.Absent }):
			anyNew = true
		case !onBase(func(s sighting) bool { return s.ran() }):
			m.unexcused = true
			unseen = append(unseen, m)
		}
	}
	if len(unseen) == 0 || anyNew {
		return kept
	}
	var tests []TestID
	for _, m := range unseen {
		tests = append(tests, m.Test)
	}
	last := unseen[len(unseen)-1]
	p := last.after(last.distinct(tests)...)
	if p.Base = true; g.HasBase && last.wish == nil && last.reachable(last.Failure, p.Host) && last.want(p) {
		last.wish.stage = stageOrigin
		g.wishes = append(g.wishes, last.wish)
	}
	return append(kept, unseen...)
}

// inherit gives a member the lead's finding, with its own counts.
func (g *group) inherit(m member, settled bool) {
	f := g.lead.finding
	f.Alone, f.Suite, f.Base, f.Search = m.finding.Alone, m.finding.Suite, Tally{}, nil
	f.Inferred, f.Settled = true, f.Settled && settled
	if m.unexcused {
		f.Origin = OriginUnknown
	}
	if !m.checked {
		f.Confidence = min(f.Confidence, 0.95)
	}
	if f.Verdict == Flaky {
		all := m.count(isAlone).Plus(m.count(isSuite))
		rate := tally(all).Rate()
		if f.Rate, f.Cause = &rate, CauseIntermittent; all.Hits == 0 {
			f.Cause = CauseNotReproduced
		}
	}
	if n := len(f.Reproduce.Tests); n > 0 {
		f.Reproduce.Tests = append(slices.Clone(f.Reproduce.Tests[:n-1]), m.Test)
		if len(f.Culprits) == 0 && n > 1 {
			f.Reproduce = m.whole(KindSuite)
		}
	}
	m.finding = f
	g.leader[m.index] = g.index
	g.record(m.index, m.inquiry)
}
