package classifier

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
)

const (
	// Up to few failures in a suite each get an inquiry of their own.
	few = 6
	// maxLeads bounds the inquiries in one investigation; the rest is inferred or unsampled.
	maxLeads = 40
	// maxShares is the most parts that the budget is divided into.
	maxShares = 8
	// trialsPerLead is roughly what an inquiry takes, in trials alone.
	trialsPerLead = 16
)

// investigation hands the failures out to inquiries and collects what they want and find.
type investigation struct {
	*ledger
	detailed bool
	findings []Finding
	// done marks the failures that have their finding; inSuite lists each suite's failures in CI's order.
	done    []bool
	inSuite map[int][]int
	// leader is, for a failure whose finding is another's, that failure.
	leader map[int]int
	hints  []hint
	wishes []*wish
}

func investigate(l *ledger, detailed bool) *investigation {
	v := &investigation{
		ledger: l, detailed: detailed, findings: make([]Finding, len(l.Failures)),
		done: make([]bool, len(l.Failures)), inSuite: map[int][]int{}, leader: map[int]int{},
	}
	leads, reserved := 0, 0.0
	for _, i := range v.queue() {
		if v.done[i] {
			continue
		}
		f := l.Failures[i]
		reserved += trialsPerLead * l.estimate(Plan{Kind: KindAlone, Suite: f.Suite, Tests: []TestID{f.Test}})
		room := leads < few || leads < maxLeads && reserved <= seconds(l.Budget)
		if !room && (leads >= 2*maxLeads || !v.hasOwnTrials(f)) {
			continue
		}
		leads++
		v.lead(i, room)
	}
	for i, f := range l.Failures {
		if !v.done[i] && detailed {
			v.record(i, l.open(f, l.home(f)))
			v.findings[i].Unsampled = true
		}
	}
	return v
}

func (v *investigation) hasOwnTrials(f Failure) bool {
	return slices.ContainsFunc(v.sightings[subject{f.Suite, f.Test}], func(s sighting) bool { return s.own && !s.Shared })
}

// queue orders the failures for sampling: each suite's first two, where a chain
// of failures starts, then one for each signature, the commonest first and
// spread evenly over the run, then the rest.
func (v *investigation) queue() []int {
	for i, f := range v.Failures {
		if v.hasSuite(f.Suite) && v.hasTest(f.Test) {
			v.inSuite[f.Suite] = append(v.inSuite[f.Suite], i)
		} else {
			v.findings[i] = Finding{Verdict: Inconclusive, Cause: CauseNotRun, Origin: OriginUnknown, Settled: true}
			v.done[i] = true
		}
	}
	type entry struct{ failure, tier, size, spread int }
	var entries []entry
	for suite, list := range v.inSuite {
		v.sortByCI(suite, list)
		sizes := map[string]int{}
		for _, i := range list {
			sizes[v.Failures[i].Signature]++
		}
		for n, i := range list {
			signature := v.Failures[i].Signature
			e := entry{failure: i, tier: 2, spread: int(bits.Reverse32(uint32(n)) >> 1)}
			if n < 2 || len(list) <= few {
				e.tier, e.spread = 0, n
			} else if sizes[signature] > 0 {
				e.tier, e.size = 1, sizes[signature]
			}
			sizes[signature] = 0
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(a.tier-b.tier, b.size-a.size, a.spread-b.spread, a.failure-b.failure)
	})
	queue := make([]int, len(entries))
	for n, e := range entries {
		queue[n] = e.failure
	}
	return queue
}

func (v *investigation) sortByCI(suite int, failures []int) {
	if len(failures) < 2 {
		return
	}
	place := make(map[TestID]int, len(failures))
	for at, r := range v.Suites[suite].CI {
		if v.hasTest(r.Test) && v.failed[r.Test] {
			place[r.Test] = at
		}
	}
	slices.SortStableFunc(failures, func(a, b int) int { return place[v.Failures[a].Test] - place[v.Failures[b].Test] })
}

// lead runs one failure's inquiry and extends its finding to the failures like it.
func (v *investigation) lead(i int, room bool) {
	q := v.inquire(v.Failures[i], v.hints, v.detailed)
	many := len(v.inSuite[q.Suite]) > few
	q.finding.Unsampled = many && q.finding.Cause == CauseBudget && q.wish == nil && q.own == 0
	v.record(i, q)
	if q.wish != nil && room {
		v.wishes = append(v.wishes, q.wish)
	}
	f := &q.finding
	known := func(h hint) bool { return h.suite == q.Suite && slices.Equal(h.culprits, f.Culprits) }
	if len(f.Culprits) > 0 && !slices.ContainsFunc(v.hints, known) {
		v.hints = append(v.hints, hint{q.Suite, f.Cause, f.Culprits})
	}
	if many {
		g := group{investigation: v, lead: q, index: i}
		g.gather()
	}
}

func (v *investigation) record(i int, q *inquiry) {
	v.done[i] = true
	if v.detailed {
		v.findings[i] = q.finding
		v.findings[i].Trials = q.bearing()
	}
}

// grouped gives each finding the index of the first with the same cause.
func (v *investigation) grouped() []Finding {
	first := map[string]int{}
	for i := range v.findings {
		source := i
		if leader, ok := v.leader[i]; ok {
			source = leader
		}
		f := &v.findings[source]
		mark := v.Failures[source].Signature
		if len(f.Culprits) > 0 || f.Variable != "" {
			mark = ""
		}
		key := fmt.Sprintf("%s %s %s %s %v %q %q %t %q", f.Verdict, f.Cause, f.Origin, f.Change, f.Culprits, f.Variable, f.FailsOn, f.Unsampled, mark)
		if _, ok := first[key]; !ok {
			first[key] = i
		}
		v.findings[i].Group = first[key]
	}
	return v.findings
}
