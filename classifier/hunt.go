package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/search"
	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// maxCandidates is how many of the remaining candidates a finding lists.
const maxCandidates = 10

// hunt is one search for the tests whose company changes the failed test's outcome.
type hunt struct {
	*inquiry
	// cause is what finding them would prove.
	cause Cause
	pool  []TestID
	// whole counts the changed outcome in the runs that gave rise to the hunt.
	whole stats.Count
	// absent is the prior probability that the pool does not hold the cause.
	absent       float64
	defaultOrder bool
}

// hit says that a run shows the outcome that the culprits bring about.
func (h *hunt) hit(s *sighting) bool { return s.failed != (h.cause == CauseMissingSetup) }

func (h *hunt) plan(tests []TestID) Plan {
	p := h.after(tests...)
	p.Beside, p.DefaultOrder = h.cause == CauseConcurrent, h.defaultOrder
	return p
}

// run records the culprits, or wants the next subset and records who is left.
func (h *hunt) run() search.State {
	h.pool = h.withoutCrashers(h.pool)
	row := h.arrange(h.pool)
	problem := h.problem(row)
	if h.followHints() {
		return search.Found
	}
	step := search.Next(problem)
	if step.State == search.Probing && !h.want(h.plan(row.tests(step.Members))) {
		step.State = search.Starved
	} else if step.State == search.Starved {
		h.starved = true
	}
	f := &h.finding
	f.Candidates, f.Remaining = nil, 0
	if h.detailed && len(h.pool) > 0 {
		counts, likeliest := search.Left(problem, maxCandidates)
		if len(counts) > 1 {
			f.Search = counts[1:]
		}
		if step.State == search.Probing || step.State == search.Starved {
			f.Remaining = counts[len(counts)-1]
			for _, m := range likeliest {
				f.Candidates = append(f.Candidates, row.pool[row.places[m]])
			}
		}
	}
	if step.State == search.Found {
		h.name(row.tests(step.Members))
	}
	return step.State
}

func (h *hunt) problem(r row) search.Problem {
	p := search.Problem{
		Weights: r.weights, Seconds: make([]float64, len(r.pool)),
		Start: h.estimate(h.after()), Limit: h.left,
		Whole: h.whole, Empty: h.count(isAlone), Absent: h.absent, SingleOnly: h.cause == CauseConcurrent,
	}
	if h.cause == CauseMissingSetup {
		p.Empty = p.Empty.Inverse()
	}
	prices := h.pricesOf(h.Suite)
	member := make([]int32, len(h.Tests))
	for m, place := range r.places {
		member[r.pool[place]] = int32(m + 1)
		p.Seconds[m] = h.testSeconds(prices, r.pool[place])
	}
	for _, s := range h.runs {
		if !s.own || s.Kind != KindSubset || s.Beside != p.SingleOnly || s.DefaultOrder != h.defaultOrder {
			continue
		}
		run := search.Run{Hit: h.hit(s), Proof: h.proof(s), Members: make([]int, 0, len(s.Tests)-1)}
		for _, id := range s.Tests[:len(s.Tests)-1] {
			if h.hasTest(id) && member[id] > 0 {
				run.Members = append(run.Members, int(member[id]-1))
			}
		}
		// A hit in other company may be that company's doing.
		if !run.Hit || len(run.Members) == len(s.Tests)-1 {
			p.Runs = append(p.Runs, run)
		}
	}
	return p
}

// proof is how far a hit confirms a subset: not at all unless its tests really
// ran in time to matter, and by half when the failure is not the one seen in CI.
func (h *hunt) proof(s *sighting) float64 {
	const largest = 16
	if len(s.Tests) > largest || !h.hit(s) {
		return 0
	}
	results := s.Results[:s.at]
	if s.Beside || h.suite.Parallel {
		results = s.Results
	}
	for _, id := range s.Tests[:len(s.Tests)-1] {
		ran := func(r Result) bool { return r.Test == id && r.Outcome != NotRun }
		if !h.hasTest(id) || !h.Tests[id].Import && !slices.ContainsFunc(results, ran) {
			return 0
		}
	}
	if s.failed && s.signature != h.Signature && h.steady() {
		return 0.5
	}
	return 1
}

// try runs a guess until it is confirmed, or has missed too often to be right.
func (h *hunt) try(tests []TestID) (confirmed bool) {
	p := h.plan(tests)
	var c stats.Count
	proof, match := 0.0, like(p)
	for _, s := range h.runs {
		if match(s) {
			c.Add(h.hit(s))
			proof += h.proof(s)
		}
	}
	alone := h.count(isAlone)
	if h.cause == CauseMissingSetup {
		alone = alone.Inverse()
	}
	if proof >= 2 && (alone.Hits == 0 || stats.Fisher(c, alone) < 0.01) {
		return true
	}
	if c.Misses() < (c.Hits+1)*stats.MissesToRuleOut(h.whole.Plus(stats.Count{Runs: 1, Hits: 1}), 0.1) && c.Hits < 8 {
		h.want(p)
	}
	return false
}

// followHints tries the culprits of other failures before any search.
func (h *hunt) followHints() bool {
	const maxHints = 3
	tried := 0
	for _, hint := range h.hints {
		stranger := func(id TestID) bool { return !h.Tests[id].Import && !slices.Contains(h.pool, id) }
		if hint.suite != h.Suite || hint.cause != h.cause || slices.ContainsFunc(hint.culprits, stranger) {
			continue
		}
		if h.try(hint.culprits) {
			h.name(hint.culprits)
			return true
		}
		if tried++; tried == maxHints {
			break
		}
	}
	return false
}

// name records confirmed culprits, or their module where loading it is enough.
func (h *hunt) name(culprits []TestID) {
	if t := h.Tests[culprits[0]]; len(culprits) == 1 && !t.Import && h.cause != CauseConcurrent &&
		t.File != "" && t.File != h.Tests[h.Test].File {
		at := slices.IndexFunc(h.suite.Imports, func(id TestID) bool { return h.hasTest(id) && h.Tests[id].File == t.File })
		if at >= 0 && h.try(h.suite.Imports[at:at+1]) {
			culprits = []TestID{h.suite.Imports[at]}
		}
	}
	f := &h.finding
	f.Cause, f.Culprits, f.Confidence = h.cause, culprits, max(f.Confidence, 0.995)
	f.Candidates, f.Remaining = nil, 0
	if h.cause != CauseMissingSetup {
		f.Reproduce = h.plan(culprits)
	}
}
