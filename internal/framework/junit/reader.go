package junit

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
)

// reader turns a report's tokens into results.
type reader struct {
	decoder *xml.Decoder
	input   *limitedInput
	// open holds the names of the elements that have not ended.
	open    []string
	rooted  bool
	current *testCase
	results []framework.Result
	seconds float64
}

// testCase is a <testcase> that is being read.
type testCase struct {
	framework.Result
	depth   int
	skipped bool
	// fault is the first <failure> or <error>, and inFault says that it is open.
	fault   *xml.StartElement
	inFault bool
	details framework.Excerpt
	output  framework.Excerpt
}

func (r *reader) read() error {
	for {
		token, err := r.decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && r.rooted:
			return nil
		case errors.Is(err, io.EOF):
			return ErrNotReport
		case err != nil:
			return err
		}
		r.input.token = 0
		switch token := token.(type) {
		case xml.StartElement:
			if err := r.start(token); err != nil {
				return err
			}
		case xml.EndElement:
			r.end()
		case xml.CharData:
			r.text(token)
		}
	}
}

func (r *reader) start(element xml.StartElement) error {
	name := element.Name.Local
	switch {
	case len(r.open) == MaxDepth:
		return fmt.Errorf("the JUnit report nests elements deeper than the limit of %d", MaxDepth)
	case len(r.open) == 0 && !isSuite(name):
		return ErrNotReport
	case len(r.open) == 0:
		r.rooted = true
		r.seconds += seconds(element)
	case name == "testcase" && len(r.results) == MaxTests:
		return fmt.Errorf("the JUnit report has more than the limit of %d tests", MaxTests)
	case name == "testcase":
		r.finishCase()
		r.current = newCase(element, len(r.open))
	case r.current != nil && len(r.open) == r.current.depth+1:
		r.current.child(element)
	}
	r.open = append(r.open, name)
	return nil
}

func (r *reader) end() {
	r.open = r.open[:len(r.open)-1]
	switch {
	case r.current == nil:
	case len(r.open) == r.current.depth:
		r.finishCase()
	case len(r.open) == r.current.depth+1:
		r.current.inFault = false
	}
}

func (r *reader) finishCase() {
	if r.current != nil {
		r.results = append(r.results, r.current.result())
		r.current = nil
	}
}

func (r *reader) text(text []byte) {
	c := r.current
	if c == nil || c.fault == nil || len(r.open) <= c.depth+1 {
		return
	}
	into := &c.details
	if !c.inFault {
		if !strings.HasPrefix(r.open[c.depth+1], "system-") {
			return
		}
		into = &c.output
	}
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		into.Add(bytes.TrimRight(line, "\r\n"))
	}
}

func newCase(element xml.StartElement, depth int) *testCase {
	c := &testCase{depth: depth}
	c.Test = Identify(attribute(element, "classname"), attribute(element, "name"))
	c.Seconds = seconds(element)
	c.Outcome = classifier.Passed
	switch attribute(element, "status") {
	case "notrun", "disabled", "skipped":
		c.Outcome = classifier.Skipped
	case "fail", "failed":
		c.Outcome = classifier.Failed
	}
	if attribute(element, "result") == "skipped" {
		c.Outcome = classifier.Skipped
	}
	return c
}

// child notes what a case holds. A <flakyFailure> or <rerunFailure> is an attempt that did not count.
func (c *testCase) child(element xml.StartElement) {
	switch element.Name.Local {
	case "failure", "error":
		if c.fault == nil {
			fault := element.Copy()
			c.fault, c.inFault = &fault, true
		}
	case "skipped":
		c.skipped = true
	}
}

func (c *testCase) result() framework.Result {
	switch {
	case c.skipped:
		// Beside a failure, this marks one that was expected.
		c.Outcome = classifier.Skipped
	case c.fault != nil:
		c.Outcome = classifier.Failed
		c.Failure = failure(*c.fault, c.details.String(), c.output.String())
	case c.Outcome == classifier.Failed:
		c.Failure = framework.NewFailure(framework.Report{})
	}
	return c.Result
}

func attribute(element xml.StartElement, name string) string {
	for _, attr := range element.Attr {
		if attr.Name.Local == name {
			return attr.Value
		}
	}
	return ""
}

// seconds reads 1.5, 1,234.5 and 1,5.
func seconds(element xml.StartElement) float64 {
	text := strings.TrimSpace(cmp.Or(attribute(element, "time"), "0"))
	if strings.Contains(text, ".") {
		text = strings.ReplaceAll(text, ",", "")
	}
	value, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > math.MaxInt32 {
		return 0
	}
	return value
}
