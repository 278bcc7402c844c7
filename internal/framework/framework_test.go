package framework

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"mvdan.cc/sh/v3/shell"
	"pgregory.net/rapid"

	"github.com/retrial-ci/retrial/classifier"
)

func sign(file string, line int, message string, params ...string) string {
	return NewFailure(Report{File: file, Line: line, Message: message, Params: params}).Signature
}

func TestSignaturesIgnoreWhatVaries(t *testing.T) {
	for _, pair := range [][2]string{
		{"bad pointer 0x7ffd5e2c", "bad pointer 0xabcdefab"},
		{"took 950ms at 2026-01-02T03:04:05Z", "took 1.25s at 2026-11-12T13:14:15Z"},
		{"at Mon Jan 2 15:04:05", "at Tue Feb 13 01:02:03"},
		{"request 123e4567-e89b-12d3-a456-426614174000 lost", "request aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee lost"},
		{"error -1.5e-07 exceeds 0.1", "error 12 exceeds 0.25"},
		{"got [1, 2, 3]", "got [nan]"},
		{"open /tmp/TestA123/001/x.db: denied", "open /home/ci/work/y.db: denied"},
		{"no tmpab_cdxyz here", "no tmp0q1w2e3r here"},
		{"device mlx5_0:1 down", "device mlx5_1:2 down"},
	} {
		if sign("/ci/a.py", 0, pair[0]) != sign("../elsewhere/a.py", 0, pair[1]) {
			t.Errorf("%q and %q are signed apart", pair[0], pair[1])
		}
	}
	if sign("a.py", 0, "parse(low) on cuda", "low", "cuda") != sign("a.py", 0, "parse(high) on cuda", "high", "cpu") {
		t.Error("the test's parameters are in the signature")
	}
}

func TestSignaturesTellFailuresApart(t *testing.T) {
	first := sign("a.go", 7, "got 1, want 2")
	moved := sign("a.go", 9, "got 1, want 2")
	if first == moved || !Alike(first, moved) {
		t.Errorf("%s and %s should differ in the line alone", first, moved)
	}
	crash := NewFailure(Report{Kind: Crash, File: "a.go", Line: 7, Message: "got 1, want 2"}).Signature
	for _, other := range []string{sign("b.go", 7, "got 1, want 2"), sign("a.go", 7, "out of memory"), crash, ""} {
		if Alike(first, other) {
			t.Errorf("%s is like %s", other, first)
		}
	}
}

func TestFailuresAreBounded(t *testing.T) {
	var output strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&output, "line %d %s\n", i, strings.Repeat("é", i%300))
	}
	failure := NewFailure(Report{Message: strings.Repeat("é", 1000), Excerpt: output.String()})
	if len(failure.Message) > 610 || len(failure.Excerpt) > 4100 || !utf8.ValidString(failure.Message+failure.Excerpt) {
		t.Errorf("a message of %d bytes and an excerpt of %d", len(failure.Message), len(failure.Excerpt))
	}
	for _, want := range []string{"line 0 ", "[…]", "line 9999 "} {
		if !strings.Contains(failure.Excerpt, want) {
			t.Errorf("the excerpt lacks %q", want)
		}
	}
}

func TestQuoteSurvivesTheShell(t *testing.T) {
	words := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("a-= '\"$`\\*{},~#;é")), 0, 6, -1), 1, 4)
	for seed := range 500 {
		args := words.Example(seed)
		if got, err := shell.Fields(Quote(args...), nil); err != nil || !slices.Equal(got, args) {
			t.Fatalf("%q is quoted as %s, which reads as %q, %v", args, Quote(args...), got, err)
		}
	}
}

func TestFlags(t *testing.T) {
	args := strings.Fields("-j4 --jobs 5 --jobserver x --jobs=6 -v")
	if value, found := Flag(args, "-j", "--jobs"); value != "6" || !found {
		t.Errorf("value %q", value)
	}
	if got := Quote(WithoutSwitch(WithoutFlag(args, "-j", "--jobs"), "-v")...); got != "--jobserver x" {
		t.Errorf("left %s", got)
	}
	if env := Setenv([]string{"A=1", "AB=2", "A=3"}, "A", "4"); !slices.Equal(env, []string{"AB=2", "A=4"}) || Getenv(env, "A") != "4" {
		t.Errorf("environment %q", env)
	}
}

func oneResult(name string, outcome classifier.Outcome) Run {
	return Run{Results: []Result{{Test: Test{Name: name}, Outcome: outcome, Start: 1, End: 2}}}
}

func TestMergeKeepsOrderAndTheWorstOutcome(t *testing.T) {
	results := Merge("x", oneResult("a", classifier.Failed), oneResult("b", classifier.Passed), oneResult("a", classifier.Passed)).Results
	if len(results) != 2 || results[0].Outcome != classifier.Failed || results[1].Start <= results[0].End {
		t.Errorf("got %+v", results)
	}
}

func TestTogetherRunsAtOnce(t *testing.T) {
	meeting := make(chan string)
	run, err := Together(t.Context(), "x",
		func(context.Context) (Run, error) { meeting <- "b"; return oneResult("a", classifier.Passed), nil },
		func(context.Context) (Run, error) { return oneResult(<-meeting, classifier.Passed), nil })
	if err != nil || !run.Parallel || len(run.Results) != 2 || run.Results[1].Lane != 1 || run.Results[1].Start >= run.Results[0].End {
		t.Errorf("got %+v, %v", run, err)
	}
}
