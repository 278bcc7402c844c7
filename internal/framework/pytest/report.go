package pytest

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/framework/python"
)

// block is the report of one failure, in any --tb style.
type block struct {
	title     string
	excerpt   framework.Excerpt
	traceback python.Traceback
	// testFile is the file of the outermost frame.
	testFile string
	// source is the marked statement of a long entry, whose place comes after it.
	source string
	// native says that the traceback is Python's own, and inError that the last line began with "E".
	native, inError, used bool
	// crashed is the id that xdist says a worker died in.
	crashed string
}

var (
	placeLine   = regexp.MustCompile(`^([^\s:>][^:]*\.\w+):(\d+):(?: (.*))?$`)
	crashLine   = regexp.MustCompile(`^worker '(?:gw\d+)' crashed while running ['"](.+)['"]$`)
	errorTitle  = regexp.MustCompile(`^(?:ERROR at (?:setup|teardown) of |\[doctest\] )`)
	subtestPart = regexp.MustCompile(`^([^\s\[]+(?:\[.*?\])?) [(\[].*$`)
)

func (s *session) reportLine(text []byte) {
	if title, ok := ruleTitle(text, '_'); ok && strings.Trim(title, "_ ") != "" && (!s.captured || looksLikeTitle(title)) {
		s.block, s.captured = nil, false
		if s.section == inFailures {
			s.block = &block{title: errorTitle.ReplaceAllString(title, "")}
			s.blocks = append(s.blocks, s.block)
			s.titles[s.block.title] = true
		}
		return
	}
	if title, ok := ruleTitle(text, '-'); ok {
		s.captured = s.captured && !strings.HasPrefix(title, "generated ") || strings.HasPrefix(title, "Captured ")
	}
	switch {
	case s.block != nil:
		if s.block.excerpt.Add(text); !s.captured {
			s.block.line(text)
		}
	case s.section == inFailures:
		s.oneLiner(text)
	}
}

// looksLikeTitle tells the next report's rule from one that a test printed.
func looksLikeTitle(title string) bool {
	first, _, _ := strings.Cut(title, " ")
	return first == title || errorTitle.MatchString(title) || strings.Contains(strings.ToLower(first), "test") || first == "ERROR"
}

func (s *session) oneLiner(text []byte) {
	match := placeLine.FindSubmatch(text)
	if match == nil || len(match[3]) == 0 {
		return
	}
	single := &block{}
	single.excerpt.Add(text)
	line, _ := strconv.Atoi(string(match[2]))
	single.traceback.AddFrame(python.Frame{File: string(match[1]), Line: line})
	single.traceback.AddMessage(match[3])
	s.oneLiners, s.captured = append(s.oneLiners, single), false
}

func (b *block) line(text []byte) {
	wasInError := b.inError
	b.inError = hasPrefix(text, "E ") || string(text) == "E"
	switch {
	case b.native || hasPrefix(text, "Traceback (most recent call last)"):
		b.native = true
		b.traceback.Line(text)
		if frame, ok := python.ParseFrame(text); ok && strings.HasPrefix(b.title, frame.Function) {
			b.testFile = frame.File
		}
	case b.inError:
		if !wasInError {
			b.traceback.Message = nil // An exception raised in handling another comes last.
		}
		b.traceback.AddMessage(bytes.TrimSpace(text[1:]))
	case hasPrefix(text, ">"):
		b.source = string(bytes.TrimSpace(text[1:]))
	case hasPrefix(text, "[XPASS(strict)]"), hasPrefix(text, "Expected:"), hasPrefix(text, "UNEXPECTED EXCEPTION"):
		b.traceback.AddMessage(text)
	case hasPrefix(text, "worker '"):
		if match := crashLine.FindSubmatch(text); match != nil {
			b.crashed = string(match[1])
		}
	case hasPrefix(text, "    "):
		if frames := b.traceback.Frames; len(frames) > 0 && frames[len(frames)-1].Function != "" && frames[len(frames)-1].Source == "" {
			frames[len(frames)-1].Source = string(bytes.TrimSpace(text))
		}
	default:
		b.place(text)
	}
}

// place reads "file.py:12: in function", which starts a short entry, or "file.py:12: Error", which ends a long one.
func (b *block) place(text []byte) {
	match := placeLine.FindSubmatch(text)
	if match == nil {
		return
	}
	frame := python.Frame{File: string(match[1]), Source: b.source}
	frame.Line, _ = strconv.Atoi(string(match[2]))
	if function, ok := bytes.CutPrefix(match[3], []byte("in ")); ok {
		frame.Function, frame.Source = string(function), ""
	}
	b.source, b.testFile = "", cmp.Or(b.testFile, frame.File)
	b.traceback.AddFrame(frame)
}

func (b *block) failure(id, summary string) *framework.Failure {
	if b.crashed != "" {
		return python.Stopped(framework.Crash, functionOf(id), "an xdist worker crashed while running this test", b.excerpt.String())
	}
	report := b.traceback.Report()
	report.Excerpt = b.excerpt.String()
	if report.Message == "" {
		report.Message = summary
	}
	return newFailure(id, report)
}

func newFailure(id string, report framework.Report) *framework.Failure {
	if _, params := splitParams(id); params != "" {
		params = params[1 : len(params)-1]
		report.Params = append([]string{params}, strings.Split(params, "-")...)
	}
	switch {
	case strings.HasPrefix(report.Message, "Failed: Timeout >"), strings.HasPrefix(report.Message, "Failed: Timeout (>"):
		report.Kind = framework.Hang
	case report.File == "":
		// A message that is cut short or missing is too little to join two functions' failures.
		kind, _, _ := strings.Cut(strings.TrimPrefix(report.Message, "AssertionError: "), " ")
		report.Key = functionOf(id) + " " + kind[:min(len(kind), len("assert"))]
	}
	return framework.NewFailure(report)
}

// explain gives each failed test its report, and makes a test of each report that has none.
func (s *session) explain() {
	byTitle := map[string][]*block{}
	for _, b := range s.blocks {
		byTitle[b.title] = append(byTitle[b.title], b)
		if b.crashed != "" {
			byTitle[headline(b.crashed)] = append(byTitle[headline(b.crashed)], b)
		} else if match := subtestPart.FindStringSubmatch(b.title); match != nil {
			byTitle[match[1]] = append(byTitle[match[1]], b)
		}
	}
	failed := slices.DeleteFunc(slices.Clone(s.tests), func(test *testCase) bool { return test.outcome != classifier.Failed })
	slices.SortStableFunc(failed, func(a, b *testCase) int { return cmp.Compare(a.summarized, b.summarized) })
	for i, test := range failed {
		b := pick(byTitle[headline(test.id)], test.id)
		if b == nil && len(s.oneLiners) == len(failed) {
			b = s.oneLiners[i]
		}
		switch {
		case b != nil:
			test.failure = b.failure(test.id, test.summary)
		case test.doubtful && s.totals != nil && (s.totals.failed == 0 || len(s.blocks) > 0):
			test.outcome = classifier.Passed
		case strings.Contains(test.summary, "crashed while running"):
			test.failure = python.Stopped(framework.Crash, functionOf(test.id), test.summary, "")
		default:
			test.failure = newFailure(test.id, framework.Report{Message: test.summary})
		}
	}
	s.addUnnamed(byTitle, failed)
}

// pick returns a test's report among those with its title, which other files may share.
func pick(blocks []*block, id string) *block {
	at := slices.IndexFunc(blocks, func(b *block) bool { return !b.used && b.testFile == fileOf(id) })
	if at < 0 {
		at = slices.IndexFunc(blocks, func(b *block) bool { return !b.used })
	}
	if at < 0 {
		return nil
	}
	blocks[at].used = true
	return blocks[at]
}

// addUnnamed rebuilds ids from the reports, where a quiet log has no short summary.
func (s *session) addUnnamed(byTitle map[string][]*block, failed []*testCase) {
	for _, test := range failed {
		for _, b := range byTitle[headline(test.id)] {
			b.used = b.used || test.summarized > 0 || test.start > 0 || b.testFile == fileOf(test.id)
		}
	}
	for _, b := range s.blocks {
		if strings.HasPrefix(b.title, "ERROR collecting ") {
			s.uncollected.Add([]byte(b.title + "\n" + strings.Join(b.traceback.Message, "\n")))
			continue
		}
		if b.used || b.testFile == "" && b.crashed == "" || s.section == inSummary && s.totals != nil && len(failed) >= s.totals.failed {
			continue
		}
		names, params := splitParams(b.title)
		names, _, _ = strings.Cut(names, " ")
		id := cmp.Or(b.crashed, s.relative(b.testFile)+"::"+strings.ReplaceAll(names, ".", "::")+params)
		if test := s.test(id); test.failure == nil {
			test.outcome, test.failure = classifier.Failed, b.failure(id, "")
		}
	}
}

// relative turns a path in a traceback into that of an id.
func (s *session) relative(file string) string {
	if !path.IsAbs(file) {
		return file
	}
	if s.file != "" && strings.HasSuffix(file, "/"+s.file) {
		return s.file
	}
	if s.rootdir == "" {
		return file
	}
	return strings.TrimPrefix(file, s.rootdir+"/")
}

// blame fails the tests that were running when the output stopped.
func (s *session) blame(unfinished framework.FailureKind) {
	if s.death.hang {
		unfinished = framework.Hang
	} else if s.death.message != "" {
		unfinished = framework.Crash
	}
	var running []*testCase
	for _, test := range s.tests {
		if test.outcome == classifier.NotRun && (s.parallel || test == s.current) {
			running = append(running, test)
		}
	}
	if frame := s.death.frame; s.current == nil && s.death.inPytest && frame.File != "" {
		// A stack names neither the class nor the parameters. The driver finds the test by its function.
		running = append(running, s.test(s.relative(frame.File)+"::"+frame.Function))
	}
	for _, test := range running {
		test.outcome = classifier.Failed
		test.failure = python.Stopped(unfinished, functionOf(test.id), s.death.message, s.output.String())
	}
}

func (s *session) run(unfinished framework.FailureKind) framework.Run {
	s.explain()
	if s.interrupted || s.totals == nil && s.section == inProgress {
		s.blame(unfinished)
	}
	run := framework.Run{Framework: name, Total: s.total, Seeds: s.seeds, Parallel: s.parallel, BuildError: s.uncollected.String()}
	inOrder := 0
	for _, test := range s.tests {
		if test.outcome == classifier.NotRun {
			continue
		}
		if test.start > 0 {
			inOrder++
			test.end = cmp.Or(test.end, s.events+1)
		}
		run.Results = append(run.Results, framework.Result{
			Test:    framework.Test{Framework: name, Name: test.id},
			Outcome: test.outcome, Lane: test.lane, Start: test.start, End: test.end, Failure: test.failure,
		})
	}
	run.Partial = inOrder < len(run.Results) || inOrder == 0 && s.total > 0 || !s.announced
	if s.totals != nil {
		run.Seconds, run.Total = s.totals.seconds, cmp.Or(s.total, s.totals.ran)
		run.Partial = inOrder < len(run.Results) || inOrder < min(s.totals.ran, run.Total)
	}
	return run
}
