package lit

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
)

const stars = "********************"

type parser struct {
	// statusOnly keeps the tests' output out of messages and signatures.
	statusOnly bool
	// workers is that of the latest run.
	workers int
	found   []framework.Found
	*run
}

// run is the output of one lit command.
type run struct {
	framework.Found
	index map[framework.Test]int
	// latest is the test of the last line, or whose output is being quoted.
	latest  *output
	quoting bool
	// group is the code of the summary's list that is being read.
	group      string
	summarised bool
	listed     map[framework.Test]bool
}

// NewParser returns a parser for lit's console output.
func NewParser() framework.Parser { return &parser{} }

func (p *parser) Line(number int, text []byte) bool {
	if p.run != nil && p.latest != nil && p.quote(text) {
		return true
	}
	if p.run != nil && p.group != "" && p.member(text) {
		return true
	}
	trimmed := bytes.TrimLeft(text, " ")
	switch {
	case bytes.HasPrefix(trimmed, []byte("-- Testing: ")):
		p.header(number, string(trimmed[len("-- Testing: "):]))
		return true
	case len(text) == 0 || text[0] < 'A' || text[0] > 'Z':
		return false
	case text[len(text)-1] == ')':
		return p.verdict(number, text)
	case bytes.HasSuffix(text, []byte("):")):
		return p.heading(number, text)
	case p.run != nil && bytes.HasPrefix(text, []byte("Testing Time: ")):
		p.Seconds, _ = strconv.ParseFloat(strings.TrimSuffix(string(text[len("Testing Time: "):]), "s"), 64)
		p.summarised = true
		return true
	}
	return false
}

// quote takes the output that -v and -a print after a result, up to a line of stars.
func (p *parser) quote(text []byte) bool {
	switch {
	case p.quoting && string(text) == stars:
		p.describe()
	case p.quoting:
		p.latest.add(text)
	case bytes.HasPrefix(text, []byte(stars+" TEST '")):
		p.quoting = true
	case bytes.HasPrefix(text, []byte("Exit Code: ")), string(text) == "Script:":
		p.quoting = true
		p.latest.add(text)
	default:
		p.describe()
		return false
	}
	return true
}

func (p *parser) describe() {
	if result := &p.Results[p.index[p.latest.test]]; result.Outcome == classifier.Failed && result.Failure == nil {
		result.Failure = p.latest.failure(p.statusOnly)
	}
	p.latest, p.quoting = nil, false
}

// header reads "8 of 9 tests, 2 workers --".
func (p *parser) header(number int, text string) {
	p.close()
	count, _, _ := strings.Cut(text, " ")
	_, workers, _ := strings.Cut(text, ", ")
	workers, _, _ = strings.Cut(workers, " ")
	p.open(number)
	p.Total, _ = strconv.Atoi(count)
	p.workers, _ = strconv.Atoi(workers)
	p.Parallel = p.workers > 1
}

func (p *parser) open(number int) {
	if p.run == nil {
		p.run = &run{index: map[framework.Test]int{}, listed: map[framework.Test]bool{}}
		p.Framework, p.run.Line = name, number
	}
}

// verdict reads "FAIL: Suite :: path (3 of 9)".
func (p *parser) verdict(number int, text []byte) bool {
	code, rest, _ := bytes.Cut(text, []byte(": "))
	counter := bytes.LastIndex(rest, []byte(" ("))
	if outcomeOf(string(code)) == "" || counter < 0 {
		return false
	}
	test, named := parseName(string(rest[:counter]))
	_, total, counted := bytes.Cut(rest[counter:], []byte(" of "))
	if !named || !counted {
		return false
	}
	if p.run != nil && p.summarised {
		p.close()
	}
	p.open(number)
	if p.Total == 0 {
		p.Total, _ = strconv.Atoi(string(total[:bytes.IndexAny(total, ",)")]))
	}
	p.record(test, string(code))
	return true
}

// record keeps the worst outcome of a test that two inputs name.
func (p *parser) record(test framework.Test, code string) {
	i, known := p.index[test]
	if !known {
		i, p.index[test] = len(p.Results), len(p.Results)
		p.Results = append(p.Results, framework.Result{Test: test})
	}
	if p.Results[i].Outcome != classifier.Failed {
		p.Results[i].Outcome = outcomeOf(code)
	}
	p.latest = &output{test: test, code: code}
}

// heading reads "Failed Tests (2):".
func (p *parser) heading(number int, text []byte) bool {
	label, _, _ := bytes.Cut(text, []byte(" Tests ("))
	code := codeOf(string(label))
	if code == "" {
		return false
	}
	p.open(number)
	p.group, p.summarised = code, true
	return true
}

func (p *parser) member(text []byte) bool {
	test, ok := parseName(string(bytes.TrimLeft(text, " ")))
	if !ok || text[0] != ' ' {
		p.group = ""
		return false
	}
	p.listed[test] = true
	p.record(test, p.group)
	p.describe()
	return true
}

func (p *parser) close() {
	if p.run == nil {
		return
	}
	if p.latest != nil {
		p.describe()
	}
	if len(p.listed) > 0 {
		// GoogleTest programs run in shards, and the summary names the tests that failed in them.
		p.Results = slices.DeleteFunc(p.Results, func(result framework.Result) bool {
			return result.Outcome == classifier.Failed && !p.listed[result.Test] && strings.Contains(result.Name, "./")
		})
	}
	p.Partial = len(p.Results) < p.Total || p.Total == 0
	if len(p.Results) > 0 || p.Total > 0 {
		p.found = append(p.found, p.Found)
	}
	p.run = nil
}

// End cannot name a test that is still running: lit prints nothing when one starts.
func (p *parser) End(framework.FailureKind) []framework.Found {
	p.close()
	found := p.found
	p.found = nil
	return found
}

func parseName(full string) (framework.Test, bool) {
	suite, path, ok := strings.Cut(full, " :: ")
	return framework.Test{Framework: name, Scope: suite, Name: path}, ok && path != ""
}

func fullName(test framework.Test) string { return test.Scope + " :: " + test.Name }

func outcomeOf(code string) classifier.Outcome {
	switch code {
	case "PASS", "FLAKYPASS", "XFAIL":
		return classifier.Passed
	case "FAIL", "XPASS", "UNRESOLVED", "TIMEOUT":
		return classifier.Failed
	case "UNSUPPORTED":
		return classifier.Skipped
	default:
		return ""
	}
}

// codeOf reads a summary's label, in today's words or those before LLVM 11.
func codeOf(label string) string {
	switch label {
	case "Failed", "Failing":
		return "FAIL"
	case "Unexpectedly Passed", "Unexpected Passing":
		return "XPASS"
	case "Unresolved":
		return "UNRESOLVED"
	case "Timed Out":
		return "TIMEOUT"
	case "Unsupported":
		return "UNSUPPORTED"
	case "Passed", "Passed With Retry", "Expectedly Failed", "Expected Failing":
		return "PASS"
	default:
		return ""
	}
}
