package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

const (
	// maxFlips bounds the trials spent on one failure's variables.
	maxFlips = 30
	// passesToBlame is how often a test must pass before a variable or host is blamed.
	passesToBlame = 3
)

// flipResult is what flipping a group of variables did to a real failure.
type flipResult int

const (
	flipUntried flipResult = iota
	flipUseless
	flipCures
	// flipBreaks means that the run failed in a new way, which may hide a cure.
	flipBreaks
)

// findVariable looks for the one variable whose other value makes the test pass.
func (q *inquiry) findVariable() {
	var names []string
	for _, name := range q.suite.Variables {
		if !slices.Contains(names, name) && len(names) < 256 {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		q.narrowFlip(names, false)
	}
}

// narrowFlip halves a group until one variable is left, and says whether the
// search ends here. A group that is known to cure need not be run.
func (q *inquiry) narrowFlip(names []string, cures bool) (done bool) {
	result, count, total := q.flipped(names)
	single := len(names) == 1
	switch {
	case result == flipUntried && (single || !cures), result == flipCures && single && count.Runs < passesToBlame:
		p := q.after()
		p.Flip = slices.Clone(names)
		if total < maxFlips {
			q.want(p)
		}
		return true
	case result == flipCures && single:
		q.finding.Cause, q.finding.Variable = CauseEnvironment, names[0]
		return true
	case result == flipUseless || single:
		return false
	}
	likelier, rest := names[:len(names)/2], names[len(names)/2:]
	if q.narrowFlip(likelier, false) {
		return true
	}
	first, _, _ := q.flipped(likelier)
	return q.narrowFlip(rest, result != flipBreaks && first == flipUseless)
}

// flipped sums up the trials with just these variables flipped, and counts those with any.
func (q *inquiry) flipped(names []string) (result flipResult, count stats.Count, total int) {
	lost, broken := 0, false
	for i := range q.seen {
		s := &q.seen[i]
		if !s.own || s.Base || !q.here(s) || len(s.Flip) == 0 {
			continue
		}
		if total++; !slices.Equal(s.Flip, names) {
			continue
		}
		switch {
		case s.Void == CauseInfrastructure:
			lost++
		case !s.ran() || s.failed && s.signature != q.Signature && q.steadyAlone(s.signature):
			broken = true
		default:
			count.Add(s.failed)
		}
	}
	switch {
	case count.Hits > 0:
		result = flipUseless
	case broken || lost >= 2:
		result = flipBreaks
	case count.Runs > 0:
		result = flipCures
	}
	return result, count, total
}

// steadyAlone says that the test always fails alone in one way, which is not the given one.
func (q *inquiry) steadyAlone(other string) bool {
	usual := q.first(func(s *sighting) bool { return isAlone(s) && s.failed })
	return usual != nil && usual.signature != other &&
		q.first(func(s *sighting) bool { return isAlone(s) && s.failed && s.signature != usual.signature }) == nil
}
