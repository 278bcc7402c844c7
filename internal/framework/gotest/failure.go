package gotest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"github.com/retrial-ci/retrial/internal/framework"
)

const maxEntryBytes = 2000

// entry is what one call of t.Log or t.Error printed.
type entry struct {
	file string
	line int
	text []byte
}

// testOutput picks a test's failure out of its output. Errors look like logs there,
// so it takes the first entry that reads like a comparison, or else the last.
type testOutput struct {
	excerpt          framework.Excerpt
	last, comparison *entry
	// indent is the depth of the last entry, whose further lines are deeper.
	indent int
}

var comparisonWords = regexp.MustCompile(`(?i)\b(want|wanted|expected|error trace|mismatch|race detected)\b`)

// line says whether the text was part of an entry.
func (o *testOutput) line(text []byte) bool {
	o.excerpt.Add(text)
	if len(text) > 0 && text[0] != ' ' && text[0] != '\t' {
		// With -v an entry follows any output that has no line end.
		before, _, _ := bytes.Cut(text, []byte(".go:"))
		if at := bytes.LastIndex(before, []byte("    ")); at > 0 && len(before) < len(text) {
			text = text[at:]
		}
	}
	trimmed := bytes.TrimLeft(text, " \t")
	indent := len(text) - len(trimmed)
	switch {
	case indent == 0:
		return false
	case o.last != nil && indent > o.indent:
		if len(o.last.text) < maxEntryBytes {
			o.last.text = append(append(o.last.text, '\n'), trimmed[:min(len(trimmed), maxEntryBytes)]...)
		}
		return true
	}
	file, rest, _ := bytes.Cut(trimmed, []byte(".go:"))
	digits, message, _ := bytes.Cut(rest, []byte(":"))
	line, err := strconv.Atoi(string(digits))
	if err != nil || bytes.IndexByte(file, ' ') >= 0 {
		return false
	}
	o.closeEntry()
	o.last = &entry{file: string(file) + ".go", line: line, text: bytes.Clone(message[:min(len(message), maxEntryBytes)])}
	o.indent = indent
	return true
}

func (o *testOutput) closeEntry() {
	if o.comparison == nil && o.last != nil && comparisonWords.Match(o.last.text) {
		o.comparison = o.last
	}
}

func (o *testOutput) String() string {
	if o == nil {
		return ""
	}
	return o.excerpt.String()
}

func (o *testOutput) report(test string) framework.Report {
	levels := strings.Split(test, "/")
	report := framework.Report{Excerpt: o.String(), Params: levels[1:], Key: levels[0]}
	if o == nil || o.last == nil {
		if _, diff, ok := strings.Cut(report.Excerpt, "got:\n"); ok {
			report.Message = "got:\n" + diff
		}
		return report
	}
	o.closeEntry()
	chosen := o.comparison
	if chosen == nil {
		chosen = o.last
	}
	report.File, report.Line = chosen.file, chosen.line
	report.Message = strings.TrimSpace(strings.ToValidUTF8(string(chosen.text), ""))
	if _, message, ok := strings.Cut(report.Message, "\nError:"); ok { // testify
		message, _, _ = strings.Cut(message, "\nTest:")
		report.Message = strings.TrimSpace(message)
	}
	report.Key, _, _ = strings.Cut(report.Message, "\n")
	report.Key = strings.ReplaceAll(report.Key, test, "")
	return report
}
