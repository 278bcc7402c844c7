package seed

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/retrial-ci/retrial/internal/framework"
)

func scan(t *testing.T, log string) Set {
	t.Helper()
	s := Set{}
	if err := s.Scan(strings.NewReader(log)); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestLinesThatNameASeed(t *testing.T) {
	for line, want := range map[string]Set{
		"2026-02-22T14:20:58.0963715Z DATA_SEED=48213": {"DATA_SEED": {"48213"}},
		"Using random seed: 7.":                        {"seed": {"7"}},
		"train --data-seed 0xbeef --seed=5":            {"data-seed": {"0xbeef"}, "seed": {"5"}},
		`{"seed": 901, "n": 3}`:                        {"seed": {"901"}},
		"Set seed to 555":                              {"seed": {"555"}},
		"seeded 500 rows":                              {},
		"Test #3: test_seed 0.01 sec":                  {},
		"test_seed.py::test_seed[3] PASSED":            {},
		"--- PASS: TestSeed (0.00s)":                   {},
		"seed: 3rd":                                    {},
	} {
		if diff := cmp.Diff(want, scan(t, line)); diff != "" {
			t.Errorf("%s:\n%s", line, diff)
		}
	}
}

func TestSeedsOfTheFrameworkOrOfOneTestAreLeftOut(t *testing.T) {
	log := "data_seed: 5511\nUsing --randomly-seed=8822\nt[seed=7733] PASSED\nseed = 6644\nJOB_SEED=9955\n"
	run := framework.Run{Seeds: map[string]string{"randomly": "8822"}, Results: []framework.Result{
		{Test: framework.Test{Name: "t[seed=7733]"}},
		{Failure: &framework.Failure{Excerpt: "seed = 6644\nJOB_SEED=9955"}},
	}}
	got, err := InCI(strings.NewReader(log), []framework.Run{run})
	if diff := cmp.Diff(Set{"data_seed": {"5511"}, "JOB_SEED": {"9955"}}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestDifferences(t *testing.T) {
	for name, c := range map[string]struct{ ci, rerun, lost string }{
		"pinned":                    {"seed: 5511", "seed: 5511", ""},
		"pinned under another name": {"seed: 5511", "DATA_SEED=5511", ""},
		"drawn again":               {"seed: 5511", "seed: 8822", "5511"},
		"small, and drawn again":    {"seed: 7", "seed: 9", "7"},
		"captured but not used":     {"seed: 5511", "DATA_SEED=5511\nseed: 8822", "5511"},
		"never shown":               {"seed: 5511", "", "5511"},
		"a constant, never shown":   {"seed: 42", "", ""},
		"one of two pinned":         {"seed: 5511\nseed: 8822", "seed: 5511", "8822"},
	} {
		var want []string
		if c.lost != "" {
			want = []string{"seed: CI had seed " + c.lost + ", which the reruns do not"}
		}
		if diff := cmp.Diff(want, Differences(scan(t, c.ci), scan(t, c.rerun)), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestUnaccounted(t *testing.T) {
	given := scan(t, "PYTHONHASHSEED=0\nFIXED_SEED=8675309\nLOGGED_SEED=5511\nDRAWN_SEED=8822")
	got := Unaccounted(given, scan(t, "seed: 5511"), "export FIXED_SEED=8675309")
	if len(got) != 1 || !strings.Contains(got[0], "DRAWN_SEED") {
		t.Errorf("got %q, want only DRAWN_SEED", got)
	}
}
