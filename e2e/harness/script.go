package harness

import (
	"fmt"
	"strings"

	"github.com/retrial-ci/retrial/internal/fakegithub"
)

// RunTests is the test command of a Project.
const RunTests = "./run-tests"

// runTests runs the named functions of tests.sh, or all of them, in one shell.
const runTests = `#!/bin/bash
. ./tests.sh
[ "$1" = --list ] && { printf '%s\n' $TESTS; exit; }
[ $# = 0 ] && set -- $TESTS
status=0
for test; do
  declare -F "$test" >/dev/null || continue
  echo "RUN $test"
  if "$test"; then echo "PASS $test"; else echo "FAIL $test"; status=1; fi
done
exit $status
`

const driver = `    test: ./run-tests
    driver:
      run: ./run-tests {tests}
      list: ./run-tests --list
      started: '^RUN (\S+)'
      passed: '^PASS (\S+)'
      failed: '^FAIL (\S+)'
`

// Test is a shell function. The tests of one trial share a shell, so a variable can pollute.
type Test struct{ Name, Body string }

// Project is a test suite whose trials take milliseconds.
type Project struct {
	// Config is YAML for the top of retrial.yml, and Job YAML for its one job, neither indented.
	Config, Job string
	Tests       []Test
}

// Files returns the whole project, with its retrial.yml.
func (p Project) Files() fakegithub.Files {
	var config, script strings.Builder
	config.WriteString(p.Config + "\njobs:\n  - match: '*'\n" + driver)
	for line := range strings.Lines(p.Job) {
		config.WriteString("    " + line)
	}
	for _, test := range p.Tests {
		fmt.Fprintf(&script, "TESTS+=' %[1]s'\n%[1]s() {\n%[2]s\n}\n", test.Name, test.Body)
	}
	return fakegithub.Files{".github/retrial.yml": config.String() + "\n", "run-tests": runTests, "tests.sh": script.String()}
}
