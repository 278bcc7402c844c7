package framework

import (
	"bytes"
	"strings"
)

const (
	excerptHead     = 1500
	excerptTail     = 2500
	maxExcerptLine  = 400
	excerptOmission = "[…]\n"
)

// Excerpt keeps the first and last lines of a test's output, 4 kB in all. The zero
// value is empty. Add does not allocate once the buffers have grown.
type Excerpt struct {
	head, tail []byte
	omitted    bool
}

// Add appends a line, which has no line end.
func (e *Excerpt) Add(line []byte) {
	end := "\n"
	if len(line) > maxExcerptLine {
		line, end = line[:maxExcerptLine], "…\n"
	}
	if len(e.tail) == 0 && len(e.head)+len(line) < excerptHead {
		e.head = append(append(e.head, line...), end...)
		return
	}
	if len(e.tail) > 4*excerptTail {
		e.trim()
	}
	e.tail = append(append(e.tail, line...), end...)
}

// Reset empties the excerpt and keeps its buffers.
func (e *Excerpt) Reset() {
	e.head, e.tail, e.omitted = e.head[:0], e.tail[:0], false
}

// String returns the kept lines, with a mark where some were left out.
func (e *Excerpt) String() string {
	e.trim()
	gap := ""
	if e.omitted {
		gap = excerptOmission
	}
	return strings.ToValidUTF8(strings.Trim(string(e.head)+gap+string(e.tail), "\n"), "")
}

func (e *Excerpt) trim() {
	if len(e.tail) <= excerptTail {
		return
	}
	kept := e.tail[len(e.tail)-excerptTail:]
	kept = kept[bytes.IndexByte(kept, '\n')+1:]
	e.tail, e.omitted = append(e.tail[:0], kept...), true
}

func boundExcerpt(text string) string {
	if len(text) <= excerptHead+excerptTail+2*len(excerptOmission) {
		return strings.Clone(strings.Trim(text, "\n"))
	}
	var excerpt Excerpt
	for line := range strings.SplitSeq(text, "\n") {
		excerpt.Add([]byte(line))
	}
	return excerpt.String()
}

// Tail is a Parser that finds no runs and keeps an excerpt of all it sees, to
// explain a command that reported nothing.
type Tail struct{ Excerpt }

// Line implements Parser.
func (t *Tail) Line(_ int, text []byte) bool {
	t.Add(text)
	return false
}

// End implements Parser.
func (*Tail) End(FailureKind) []Found { return nil }
