package framework

import (
	"bytes"
	"maps"
	"slices"

	"github.com/retrial-ci/retrial/internal/framework/logtext"
)

const (
	// maxHeldBytes bounds the lines that are kept. Beyond it ranks are read as they interleave.
	maxHeldBytes = 64 << 20
	heldLineCost = 48
)

// ranks untangles the output of a launcher's processes. The first rank is read as it
// comes, and the others are held until the step ends.
type ranks struct {
	first int
	held  map[int][]heldLine
	bytes int
}

type heldLine struct {
	number int
	text   []byte
}

func (r *ranks) hold(number int, line logtext.Line) bool {
	if line.Rank == logtext.NoRank {
		return false
	}
	if r.held == nil {
		r.first, r.held = line.Rank, map[int][]heldLine{}
	}
	if line.Rank == r.first {
		return false
	}
	if r.bytes > maxHeldBytes {
		// What is held would end in mid-test, which reads as a crash.
		clear(r.held)
		return false
	}
	r.bytes += len(line.Text) + heldLineCost
	r.held[line.Rank] = append(r.held[line.Rank], heldLine{number, bytes.Clone(line.Text)})
	return true
}

// take returns each held rank's lines, and forgets them.
func (r *ranks) take() [][]heldLine {
	var streams [][]heldLine
	for _, rank := range slices.Sorted(maps.Keys(r.held)) {
		streams = append(streams, r.held[rank])
	}
	*r = ranks{}
	return streams
}

// mergeRank folds another rank's runs into those found, so that a test has failed if it did on any rank.
func mergeRank(found, other []Found) []Found {
	next := 0
	for _, rank := range other {
		at := slices.IndexFunc(found[next:], func(f Found) bool { return f.Framework == rank.Framework && sharesTests(f.Run, rank.Run) })
		if at < 0 {
			found = append(found, rank)
			continue
		}
		into := &found[next+at]
		index := make(map[Test]int, len(into.Results))
		for i, result := range into.Results {
			index[result.Test] = i
		}
		for _, result := range rank.Results {
			into.add(index, result)
		}
		into.addFacts(rank.Run)
		next += at + 1
	}
	return found
}

// sharesTests says whether two runs may be of one command. A quiet rank that passed names no test.
func sharesTests(a, b Run) bool {
	return a.Partial || b.Partial || len(a.Results) == 0 || len(b.Results) == 0 || a.Results[0].Test == b.Results[0].Test
}
