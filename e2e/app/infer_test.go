package app_test

import (
	"testing"

	"github.com/retrial-ci/retrial/e2e/harness"
	"github.com/retrial-ci/retrial/internal/fakegithub"
	"github.com/retrial-ci/retrial/internal/testtool"
)

func TestARepositoryWithoutConfigurationGetsItsVerdict(t *testing.T) {
	testtool.Need(t, "ctest")
	w := start(t)
	const build, test = "mkdir build && cp tests.cmake build/CTestTestfile.cmake", "cd build && ctest --output-on-failure"
	pull := w.OpenPull("acme/solver", fakegithub.Files{
		"tests.cmake": `add_test(sum sh -c "test $PRECISION = double && test ! -e ../bug")` + "\n",
		".github/workflows/ci.yml": `on: pull_request
jobs:
  gpu-tests:
    runs-on: [self-hosted, gpu]
    steps:
      - uses: actions/checkout@v4
      - run: ` + build + `
      - run: ` + test + `
        env: {PRECISION: double}
`,
	}, bug())
	job := harness.Job(build, test)
	job.Steps[1].Env = map[string]string{"PRECISION": "double"}
	w.StartRunner(harness.CIHost)
	w.FailCI(pull, job)
	// The base passes only if the set-up and the variable were both replayed.
	wantBug(t, w.Finished(pull))
}
