package catch2

import (
	"encoding/xml"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/framework/native"
)

// element is any element of the XML reporter that is small enough to read whole.
type element struct {
	File    string  `xml:"filename,attr"`
	Line    int     `xml:"line,attr"`
	Macro   string  `xml:"type,attr"`
	Success bool    `xml:"success,attr"`
	Skips   int     `xml:"skips,attr"`
	Seconds float64 `xml:"durationInSeconds,attr"`
	Text    string  `xml:",chardata"`

	Original, Expanded, Exception, FatalErrorCondition, StdOut, StdErr string
}

// reader follows the XML reporter, which writes each case's opening tag before it
// runs the case. So a report that ends early still names the test that was running.
type reader struct {
	run     framework.Run
	current *testCase
}

func readReport(report io.Reader, unfinished framework.FailureKind, output string) framework.Run {
	r := reader{run: framework.Run{Framework: name}}
	decoder := xml.NewDecoder(report)
	for {
		token, err := decoder.Token()
		if start, ok := token.(xml.StartElement); ok {
			err = r.read(decoder, start)
		}
		if err != nil {
			break
		}
	}
	if c := r.current; c != nil {
		result := c.result(classifier.Failed)
		if c.failures == 0 {
			result.Failure = native.Unfinished(unfinished, c.name, output)
		}
		r.run.Results = append(r.run.Results, result)
	}
	return r.run
}

func (r *reader) read(decoder *xml.Decoder, start xml.StartElement) error {
	switch start.Name.Local {
	case "Catch2TestRun":
		r.seed(attribute(start, "rng-seed"))
	case "Randomness":
		r.seed(attribute(start, "seed"))
	case "TestCase":
		r.current = &testCase{name: attribute(start, "name")}
	case "Expression", "Exception", "FatalErrorCondition", "Failure", "Info", "OverallResult":
		var e element
		if err := decoder.DecodeElement(&e, &start); err != nil || r.current == nil {
			return err
		}
		r.take(start.Name.Local, e)
	}
	return nil
}

func (r *reader) seed(seed string) {
	if _, err := strconv.ParseUint(seed, 10, 32); err == nil {
		r.run.Seeds = map[string]string{seedKey: seed}
	}
}

func attribute(start xml.StartElement, key string) string {
	for _, attr := range start.Attr {
		if attr.Name.Local == key {
			return attr.Value
		}
	}
	return ""
}

func (r *reader) take(tag string, e element) {
	a := assertion{file: e.File, line: e.Line}
	switch tag {
	case "OverallResult":
		r.finish(e)
		return
	case "Info":
		r.quote(e.Text)
		return
	case "Expression":
		// CHECKED_IF and CHECK_NOFAIL report a false expression without failing.
		if e.Success || strings.HasPrefix(e.Macro, "CHECKED_") || strings.HasSuffix(e.Macro, "_NOFAIL") {
			return
		}
		a.expression, a.expansion = e.Macro+"( "+strings.TrimSpace(e.Original)+" )", strings.TrimSpace(e.Expanded)
		a.exception, a.signal = lastLine(e.Exception), lastLine(e.FatalErrorCondition)
	case "Exception":
		a.exception = lastLine(e.Text)
	case "FatalErrorCondition":
		a.signal = lastLine(e.Text)
	case "Failure":
		a.message = lastLine(e.Text)
	}
	r.current.fail(a)
	r.quote(fmt.Sprintf("%s:%d: FAILED:", a.file, a.line), a.expression, a.expansion, e.Exception, e.FatalErrorCondition, e.Text)
}

// lastLine is what the console's parser can tell from the INFO messages before it.
func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}

func (r *reader) quote(texts ...string) {
	for _, text := range texts {
		for line := range strings.Lines(strings.TrimSpace(text)) {
			r.current.excerpt.Add([]byte(strings.TrimSuffix(line, "\n")))
		}
	}
}

// finish counts an expected failure as skipped: it is no pass, even if CI's log made it look like a failure.
func (r *reader) finish(e element) {
	c, outcome := r.current, classifier.Passed
	switch {
	case !e.Success || c.signal != "":
		outcome = classifier.Failed
		if c.failures == 0 {
			c.first.message = "no assertion failed in a test that should fail, or that must have assertions"
		}
		r.quote(e.StdOut, e.StdErr)
	case e.Skips > 0 || c.failures > 0:
		outcome = classifier.Skipped
	}
	c.seconds = e.Seconds
	r.run.Results, r.current = append(r.run.Results, c.result(outcome)), nil
}
