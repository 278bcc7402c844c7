package template

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
)

// maxLine is how much of a line the patterns see.
const maxLine = 16 << 10

var errorLine = regexp.MustCompile(`(?im)^.*(error|assert|exception|panic|fatal|expected).*$`)

// rule gives the outcome that a line reports. NotRun stands for a start.
type rule struct {
	pattern
	outcome classifier.Outcome
}

type parser struct {
	spec  Spec
	rules []rule

	first, events int
	results       []framework.Result
	index         map[framework.Test]int
	running       int
	parallel      bool
	// output is what was printed since the last line that matched.
	output framework.Excerpt
}

// NewParser returns a parser that reads a log by the spec's patterns.
func NewParser(spec Spec) (framework.Parser, error) {
	p := &parser{spec: spec, index: map[framework.Test]int{}}
	var problems []error
	for _, r := range []struct {
		key, text string
		outcome   classifier.Outcome
	}{
		{"failed", spec.Failed, classifier.Failed}, {"skipped", spec.Skipped, classifier.Skipped},
		{"passed", spec.Passed, classifier.Passed}, {"started", spec.Started, classifier.NotRun},
	} {
		if r.text != "" {
			compiled, err := compile(r.key, r.text)
			p.rules, problems = append(p.rules, rule{compiled, r.outcome}), append(problems, err)
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return p, nil
}

// Line implements framework.Parser.
func (p *parser) Line(number int, text []byte) bool {
	text = text[:min(len(text), maxLine)]
	for _, r := range p.rules {
		if !bytes.Contains(text, r.literal) {
			continue
		}
		if groups := r.FindSubmatch(text); groups != nil && len(bytes.TrimSpace(groups[1])) > 0 {
			p.first = cmp.Or(p.first, number)
			p.record(string(bytes.TrimSpace(groups[1])), r.outcome, text)
			p.output.Reset()
			return true
		}
	}
	p.output.Add(text)
	return false
}

// record keeps a test's last attempt, so that a pass on the driver's own retry is no failure.
func (p *parser) record(id string, outcome classifier.Outcome, line []byte) {
	p.events++
	test := p.spec.identify(id)
	i, seen := p.index[test]
	if !seen {
		i, p.index[test] = len(p.results), len(p.results)
		p.results = append(p.results, framework.Result{Test: test})
	}
	result := &p.results[i]
	if result.Outcome == classifier.NotRun {
		p.running--
	}
	switch outcome {
	case classifier.NotRun:
		p.running++
		p.parallel = p.parallel || p.running > 1
		result.Start, result.Failure = cmp.Or(result.Start, p.events), nil
	case result.Outcome:
		return // A summary repeats the result.
	case classifier.Failed:
		result.Failure = p.failure(id, string(line))
	default:
		result.Failure = nil
	}
	if result.Outcome = outcome; result.Start > 0 {
		result.End = p.events
	}
}

// failure takes its message from the last line of output that looks like an error.
// Without one, the last line of all still keeps failures with different causes apart.
func (p *parser) failure(id, line string) *framework.Failure {
	output := p.output.String()
	report := framework.Report{Message: line, Key: strings.ReplaceAll(line, id, "#"), Excerpt: output + "\n" + line}
	if found := errorLine.FindAllString(output, -1); found != nil {
		report.Message, report.Key = found[len(found)-1], ""
	} else if said := strings.TrimSpace(output); said != "" {
		report.Message = said[strings.LastIndexByte(said, '\n')+1:]
		report.Key = strings.ReplaceAll(report.Message, id, "#")
	}
	return framework.NewFailure(report)
}

// End implements framework.Parser.
func (p *parser) End(unfinished framework.FailureKind) []framework.Found {
	for i := range p.results {
		if result := &p.results[i]; result.Outcome == classifier.NotRun {
			result.Outcome, result.End = classifier.Failed, p.events+1
			result.Failure = framework.NewFailure(framework.Report{Kind: unfinished, Excerpt: p.output.String()})
		}
	}
	found := framework.Found{Run: framework.Run{Framework: p.spec.framework(), Results: p.results, Parallel: p.parallel}, Line: p.first}
	*p = parser{spec: p.spec, rules: p.rules, index: map[framework.Test]int{}}
	if len(found.Results) == 0 {
		return nil
	}
	return []framework.Found{found}
}
