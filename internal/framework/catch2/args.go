package catch2

import (
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
)

// adjust sets every flag of a selection but its tests.
func adjust(job framework.Job, selection framework.Selection) framework.Job {
	if seed := job.Seeds[seedKey]; seed != "" {
		job.Args = append(framework.WithoutFlag(job.Args, "--rng-seed"), "--rng-seed", seed)
	}
	if selection.Kind == classifier.KindDefaultOrder || selection.DefaultOrder {
		job.Args = append(framework.WithoutFlag(job.Args, "--order"), "--order", "decl")
	}
	if selection.Kind == classifier.KindDefaultOrder || !selection.Whole() {
		job.Args = framework.WithoutFlag(job.Args, "--shard-count", "--shard-index")
		job.Env = framework.Unsetenv(job.Env, "TEST_TOTAL_SHARDS", "TEST_SHARD_INDEX")
	}
	if !selection.Whole() {
		job.Args = framework.WithoutFlag(withoutSpecs(job.Args), "-f", "--input-file", "-x", "--abortx")
		job.Args = framework.WithoutSwitch(job.Args, "-a", "--abort")
		job.Env = framework.Unsetenv(job.Env, "TESTBRIDGE_TEST_ONLY")
	}
	return job
}

// withoutSpecs drops the names, patterns and tags that select tests.
func withoutSpecs(args []string) []string {
	kept := []string{args[0]}
	for i := 1; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			continue
		}
		kept = append(kept, args[i])
		if i+1 < len(args) && takesValue(args[i], args[i+1]) {
			i++
			kept = append(kept, args[i])
		}
	}
	return kept
}

// takesValue guesses from the next argument for a flag that the program has added.
func takesValue(flag, next string) bool {
	switch {
	case strings.ContainsAny(flag, "=:"), strings.Trim(flag, "-sbeia#") == "", slices.Contains([]string{
		"--success", "--break", "--nothrow", "--invisibles", "--abort", "--filenames-as-tags",
		"--skip-benchmarks", "--benchmark-no-analysis", "--allow-running-no-tests",
	}, flag):
		return false
	case slices.Contains([]string{"-c", "--section", "-n", "--name", "-p", "--path-filter", "-g", "--generator-index"}, flag):
		return true
	default:
		return !strings.ContainsAny(next, "[*~ ")
	}
}

func withoutReporters(args []string) []string {
	return framework.WithoutFlag(args, "-r", "--reporter", "-o", "--out")
}

// spec selects a test by name. Catch2 ignores case, and a star at either end stays a wildcard.
func spec(test string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `,`, `\,`, `"`, `\"`).Replace(test) + `"`
}

// bareSpec leaves the quotes off a name that needs none.
func bareSpec(test string) string {
	if strings.ContainsAny(test, `\,"[]~`) || strings.HasPrefix(test, "-") {
		return spec(test)
	}
	return test
}
